"""`steertui tune` searches for the setting that serves a goal, and `steertui confirm` confirms it on other prompts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

from cyclopts import Parameter

from steertui.cli import flags
from steertui.common import paths
from steertui.common.errors import UserError, unknown
from steertui.common.jobs import run_to_end
from steertui.common.text import printable
from steertui.concepts import concept_files
from steertui.model.setup import LoadOptions
from steertui.steering.state import Steering, SteeringState, best_setting, parse_wanted, setting_at

if TYPE_CHECKING:
    from steertui.cli.headless import Progress, ReplyPrinter
    from steertui.evaluate.goal_trials import GoalTrials
    from steertui.evaluate.runs import Cell

GoalName: TypeAlias = Annotated[str, flags.names_or_paths(paths.shipped_goals)]


def tune(
    goal: GoalName,
    /,
    *,
    model: flags.Model,
    save: bool = False,
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Search for the layer and strength that serve a goal best. After an interruption it resumes.

    Args:
        goal: A goal file, or a shipped goal's name, such as pirate.
        save: Give the fader the winner's layer and strength, unless its present setting scores better.
    """
    from steertui.cli.headless import Progress, print_json

    progress = Progress()
    with _open_goal(goal, loading.of(model), progress) as (trials, _):
        from steertui.evaluate import summary
        from steertui.evaluate.tune import present_setting
        from steertui.evaluate.tune import tune as search

        tuning = run_to_end(search(trials), partial(progress, f"Tuning {trials.goal.name}"))
        job = present_setting(trials, trials.stored.direction())
        present = run_to_end(job, partial(progress, "Scoring the present setting")) if save else None
    if json:
        print_json({"winner": tuning.winner, "present": present, "cells": tuning.cells, "run": str(trials.path)})
    else:
        print(summary.tuning_text(tuning, trials.goal.mode))
    if save:
        progress.say(_save(trials, tuning.winner, present))


def _save(trials: "GoalTrials", winner: "Cell", present: "Cell | None") -> str:
    """Save a winner that is no worse than what the fader has, and say what became of it."""
    from steertui.directions import prepare
    from steertui.evaluate import summary

    goal, name = trials.goal, trials.goal.concept.name
    setting, before = setting_at(winner.strength, goal.mode), best_setting(trials.stored.direction())
    table = f"\n{summary.beside_present((winner, setting), (present, before))}\n" if present and before else ""
    if winner.advantage <= 0:
        return f"{table}There is no winner to save, so the fader stays as it was."
    if present and present.advantage > winner.advantage:
        return f"{table}The present setting does better on the tuning prompts, so the fader stays as it was."
    concept_files.save(name, goal.concept_text)
    prepare.save_tuned(trials.stored, winner.layer, winner.strength, goal.mode)
    scope = f" It was tuned in {goal.options.where()}, so use it in that." if goal.options.pushes_prompt else ""
    calibrated = trials.stored.at_one_layer().direction(winner.layer).calibrated
    advice = "" if calibrated else " Its range and verdict are unknown there until `steertui directions build` has run."
    return f"{table}Saved: {name} is at layer {winner.layer}, and * sets it to {setting}.{scope}{advice}"


def confirm(
    goal: GoalName,
    /,
    *,
    model: flags.Model,
    set_: Annotated[Sequence[str], Parameter(name="--set", show_default=False), flags.A_FADER] = (),
    random: int = 19,
    report: Path | None = None,
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> int:
    """Test a goal's tuned winner, or any setting, on its confirmation prompts. Exits with 1 if the goal is missed.

    Args:
        goal: A goal file, or a shipped goal's name. Without --set, `steertui tune` must have run it on this model.
        set_: NAME=X tests a fader as it stands, in place of the winner. X is as for `generate`. Repeatable.
        random: How many random directions it must outrank: 19 or more.
        report: The folder for the Markdown report, its figures and every reply. By default it is in your data folder.
    """
    from steertui.cli.headless import Progress, print_json

    if not 19 <= random <= 999:
        raise UserError(f"--random is from 19 to 999, not {random}: outranking fewer proves too little.")
    known = concept_files.fader_names()
    progress, tuning = Progress(), None
    with _open_goal(goal, loading.of(model), progress) as (trials, printer):
        from steertui.evaluate import summary
        from steertui.evaluate.confirm import confirm as run_confirmation
        from steertui.evaluate.report import check_folder, write_report
        from steertui.evaluate.tune import search_key

        if report:
            check_folder(report)
        if set_:
            state = _typed_state(flags.assignments(set_, {*known, trials.goal.concept.name}), trials, printer)
        elif tuning := trials.run.tunings.get(search_key(trials)):
            state = trials.state(tuning.winner.layer, tuning.winner.strength)
        else:
            command = f"steertui tune {goal} --model {model}"
            raise UserError(f"{goal} isn't tuned on this model, or has changed since. Run: {command}")
        job = run_confirmation(trials, state, random)
        result = run_to_end(job, partial(progress, f"Confirming {trials.goal.name}"))
    key = search_key(trials) if tuning else trials.runner.key(state)
    folder = report or trials.path.with_name(f"{trials.goal.concept.name}-{trials.goal.name}-{key[:8]}")
    report_path = write_report(result, tuning, folder)
    if json:
        print_json(summary.confirmation_data(result) | {"report": str(report_path), "run": str(trials.path)})
    else:
        print(printable(summary.confirmation_text(result)), end="\n\n")
        print(summary.verdict(result), summary.outcome(result), printable(f"Report: {report_path}"), sep="\n")
    return 0 if result.met else 1


def _typed_state(typed: Mapping[str, str], trials: "GoalTrials", printer: "ReplyPrinter") -> SteeringState:
    """Set the faders as typed. The goal's concept stands in for any other of its name."""
    from steertui.concepts.prompt_sets import normalised
    from steertui.engine.requests import MessageRequest

    runtime, goal = printer.runtime, trials.goal
    runtime.steering.set(runtime.resolve({name: parse_wanted(value) for name, value in typed.items()}))
    printer.prepare(runtime.prepare(MessageRequest("")))
    if not (state := runtime.steering.state).active():
        raise UserError("With these settings nothing pushes, so there is nothing to confirm.")
    for name in state.active():
        concept, _ = runtime.directions.concept_and_stored(name)
        used = concept.used_prompts()
        if seen := [row["prompt"] for row in goal.confirmation if normalised(row["prompt"]) in used]:
            raise UserError(f"{name} is built or calibrated on {seen[0][:80]!r}, so that prompt can't confirm it.")
    return state


@contextmanager
def _open_goal(
    typed: str, load_options: LoadOptions, progress: "Progress"
) -> Iterator[tuple["GoalTrials", "ReplyPrinter"]]:
    from steertui.cli.headless import ReplyPrinter
    from steertui.evaluate.goal import read_goal

    path, shipped = paths.from_user(typed), paths.shipped_goals()
    if not path.suffix and not path.is_file():
        if typed.lower() not in shipped:
            raise UserError(f"{unknown('goal', typed, shipped)} A goal file's path works too.")
        path = shipped[typed.lower()]
    goal = read_goal(path)
    printer = ReplyPrinter(load_options, Steering(), progress, stream=False)
    runtime, concept = printer.runtime, goal.concept

    from steertui.directions import prepare
    from steertui.evaluate.goal_trials import check_goal, open_goal

    check_goal(runtime.model, goal)
    try:
        stored = run_to_end(prepare.for_goal(runtime.model, concept), partial(progress, f"Building {concept.name}"))
        runtime.directions.install(concept, stored)
        settings = (setting_at(1, goal.mode), best_setting(stored.direction()))
        printer.prepare({setting.meter for setting in settings if setting and setting.meter} - {concept.name})
        with open_goal(runtime.model, goal, stored, report=progress) as trials:
            trials.meters = runtime.steering.state.directions
            yield trials, printer
    except KeyboardInterrupt:
        progress.say("Stopped. The finished trials are kept: run the command again to go on.")
        raise
    finally:
        progress.clear()
