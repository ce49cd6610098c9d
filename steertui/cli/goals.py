"""`steertui tune` searches for the setting that serves a goal, and `steertui confirm` confirms it on other prompts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

from steertui.cli import flags
from steertui.common import paths
from steertui.common.errors import UserError, unknown
from steertui.common.jobs import run_to_end
from steertui.common.text import printable, signed
from steertui.model.setup import LoadOptions

if TYPE_CHECKING:
    from steertui.cli.headless import Progress
    from steertui.directions.storage.stored_direction import StoredDirection
    from steertui.evaluate.trial_runner import TrialRunner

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
        save: Make the winner the fader's layer and its tuned strength.
    """
    from steertui.cli.headless import Progress, print_json

    progress = Progress()
    with _open_goal(goal, loading.of(model), progress) as (runner, stored):
        from steertui.concepts import concept_files
        from steertui.directions import prepare
        from steertui.evaluate import summary
        from steertui.evaluate.tune import tune as search

        tuning = run_to_end(search(runner), lambda share: progress(f"Tuning {runner.goal.name}", share))
    winner, name = tuning.winner, runner.goal.concept.name
    if json:
        print_json({"winner": winner, "cells": tuning.cells, "run": str(runner.path)})
    else:
        print(summary.tuning_text(tuning))
    if save and winner.gain <= 0:
        progress.say("There is no winner to save, so the fader stays as it was.")
    elif save:
        concept_files.save(name, runner.goal.concept_text)
        prepare.save_tuned(stored, winner.layer, winner.strength)
        scope = (
            f" It was tuned in {runner.goal.options.where()}, so use it in that."
            if runner.goal.options.pushes_prompt
            else ""
        )
        progress.say(f"Saved: {name} is at layer {winner.layer}, and * sets it to {signed(winner.strength)}.{scope}")


def confirm(
    goal: GoalName,
    /,
    *,
    model: flags.Model,
    random: int = 19,
    report: Path | None = None,
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> int:
    """Test a goal's tuned winner on its confirmation prompts. Exits with 1 if the goal is missed.

    Args:
        goal: A goal that `steertui tune` has run on this model.
        random: How many random directions it must outrank: 19 or more.
        report: The folder for the Markdown report, its figures and every reply. By default it is in your data folder.
    """
    from steertui.cli.headless import Progress, print_json

    if not 19 <= random <= 999:
        raise UserError(f"--random is from 19 to 999, not {random}: outranking fewer proves too little.")
    progress = Progress()
    with _open_goal(goal, loading.of(model), progress) as (runner, _):
        from steertui.evaluate import summary
        from steertui.evaluate.confirm import confirm as run_confirmation
        from steertui.evaluate.report import check_folder, write_report
        from steertui.evaluate.tune import search_key

        if report:
            check_folder(report)
        if not (tuning := runner.run.tunings.get(search_key(runner))):
            command = f"steertui tune {goal} --model {model}"
            raise UserError(f"{goal} isn't tuned on this model, or has changed since. Run: {command}")
        job = run_confirmation(runner, tuning.winner.layer, tuning.winner.strength, random)
        result = run_to_end(job, lambda share: progress(f"Confirming {runner.goal.name}", share))
    folder = report or runner.path.with_name(f"{runner.goal.concept.name}-{runner.goal.name}-{search_key(runner)[:8]}")
    report_path = write_report(result, tuning, folder)
    if json:
        print_json(summary.confirmation_data(result) | {"report": str(report_path), "run": str(runner.path)})
    else:
        print(printable(summary.confirmation_text(result)), end="\n\n")
        print(summary.verdict(result), summary.outcome(result), printable(f"Report: {report_path}"), sep="\n")
    return 0 if result.met else 1


@contextmanager
def _open_goal(
    typed: str, load_options: LoadOptions, progress: "Progress"
) -> Iterator[tuple["TrialRunner", "StoredDirection"]]:
    from steertui.cli.headless import load
    from steertui.evaluate.goal import read_goal

    path, shipped = paths.from_user(typed), paths.shipped_goals()
    if not path.suffix and not path.is_file():
        if typed.lower() not in shipped:
            raise UserError(f"{unknown('goal', typed, shipped)} A goal file's path works too.")
        path = shipped[typed.lower()]
    goal = read_goal(path)
    model = load(load_options, progress)

    from steertui.directions import prepare
    from steertui.evaluate.trial_runner import check_goal, open_runner

    check_goal(model, goal)
    try:
        job = prepare.for_goal(model, goal.concept)
        stored = run_to_end(job, lambda share: progress(f"Building {goal.concept.name}", share))
        with open_runner(model, goal, stored.by_layer, report=progress) as runner:
            yield runner, stored
    except KeyboardInterrupt:
        progress.say("Stopped. The finished trials are kept: run the command again to go on.")
        raise
    finally:
        progress.clear()
