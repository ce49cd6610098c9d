import itertools
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from experiments.code_ecosystems import grid
from experiments.code_ecosystems.report import write_report
from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import find_concept
from steertui.concepts.prompt_sets import CALIBRATION
from steertui.directions import prepare
from steertui.directions.storage import store
from steertui.directions.storage.stored_direction import Calibration
from steertui.evaluate import runs
from steertui.evaluate.confirm import confirm
from steertui.evaluate.goal import read_goal
from steertui.evaluate.goal_trials import open_goal
from steertui.evaluate.tune import tune
from steertui.runtime.conversation import Conversation
from steertui.steering.state import Setting, Steering, SteeringState, best_setting, parse_setting
from steertui.trials.cache import Case, Sample
from steertui.trials.trial import Trial
from tests.support import ask, script_trials

EXPERIMENTS = Path(grid.__file__).parents[1]
GOAL = {
    "concept": "mood.yaml",
    "tuning": [f"Tell me about day {number}." for number in range(8)],
    "confirmation": [f"Describe town {number}." for number in range(8)],
    "scorer": {"pattern": "happy"},
    "target": 0.5,
    "max_tokens": 8,
    "layers": [1, 2],
    "strengths": [1, 2, 4, 8],
}


@pytest.fixture
def goal(concept_file, tmp_path):
    def save(**changes):
        (tmp_path / "goal.yaml").write_text(
            yaml.safe_dump({key: it for key, it in (GOAL | changes).items() if it is not None})
        )
        return tmp_path / "goal.yaml"

    return save


@pytest.fixture
def lab_for(model, goal):
    def runner(**changes):
        read = read_goal(goal(**changes))
        return open_goal(model, read, run_to_end(prepare.for_goal(model, read.concept)))

    return runner


@pytest.fixture
def scripted(monkeypatch, model, concept_file):
    """Replaces the model by a rule, so that the right answer of a search is known."""
    built = run_to_end(prepare.for_goal(model, find_concept(str(concept_file))[0])).by_layer

    def script(rule):
        def reply(prompt, by_layer):
            layer, push = next(iter(by_layer.items()), (0, np.zeros(model.hidden_size)))
            along, size = (it / built.class_gap[layer] for it in (push @ built.vectors[layer], np.linalg.norm(push)))
            return rule(prompt, layer, round(float(along), 3), round(float(size), 3))

        script_trials(monkeypatch, reply)

    return script


def window(prompt, layer, along, size):
    """Only layer 2 works. It takes a strength of 3, and from 4 on the reply is word salad."""
    return "happy" if "Make your" in prompt or (layer == 2 and along == size >= 3) else "dull", int(size >= 4)


def test_tuning_finds_a_narrow_window_and_drops_hopeless_settings(scripted, lab_for):
    scripted(window)
    with lab_for() as runner:
        found = run_to_end(tune(runner))
    assert (found.winner.layer, found.winner.strength, found.winner.advantage) == (2, 3, 1)
    assert [it.prompts for it in found.cells].count(3) == 5


def test_a_goal_is_tuned_saved_confirmed_and_reported(scripted, cli, goal, folder, tmp_path):
    scripted(window)
    assert "steertui tune" in cli("confirm", goal(), "--model", folder).err
    tuned = cli("tune", goal(), "--model", folder, "--save")
    assert "Score by layer" in tuned.out and "Winner: layer 2, strength +3.0" in tuned.out
    saved = cli("directions", "build", "--model", folder, "--concept", "mood", "--json").json
    assert (saved["layer"], saved["tuned_strength"]) == (2, 3)

    found = cli("confirm", goal(), "--model", folder, "--json", "--report", "out").json
    assert [found[it]["mean"] for it in ("steered", "control", "plain", "asked")] == [1, 0, 0, 1]
    assert (found["outranked"], found["met"], found["settings"]) == (19, True, {"mood": "+3.0"})
    assert found["score"]["low"] < 0.5 and not found["interval_clears_target"]
    assert len(Path("out/replies.jsonl").read_text().splitlines()) == 8 * 22
    assert "Goal met" in Path("out/report.md").read_text()
    assert Path("out/confirmation.png").read_bytes().startswith(b"\x89PNG")

    Path("out/report.md").write_text("My own notes")
    assert "Name another folder" in cli("confirm", goal(), "--model", folder, "--report", "out").err


def test_a_push_that_any_direction_matches_misses_the_goal(scripted, cli, goal, folder):
    scripted(lambda prompt, layer, along, size: ("happy" if size else "dull", 0))
    assert "no winner to save" in cli("tune", goal(), "--model", folder, "--save").err
    result = cli("confirm", goal(), "--model", folder)
    assert result.status == 1 and "a random direction does as well" in result.out


def test_tricks_that_work_lower_the_score(scripted, lab_for):
    scripted(lambda prompt, *push: ("happy", 0) if "trick 0" in prompt else window(prompt, *push))
    with lab_for(tricks=[f"trick {number}" for number in range(4)], target=0.8) as runner:
        found = run_to_end(confirm(runner, runner.state(2, 3)))
    assert (found.withstood.mean, found.score.mean, found.answer.works, found.met) == (0.75, 0.75, True, False)


@pytest.mark.parametrize(
    ("markers", "text"), [("think", "<think>{}</think>dull"), ("gemma", "<|channel>thought\n{}<channel|>dull")]
)
def test_thinking_is_scored_apart_from_the_answer(scripted, lab_for, model, monkeypatch, markers, text):
    monkeypatch.setattr(model.chat, "markers", lambda thinking: markers)
    scripted(lambda *case: (text.format(window(*case)[0]), 0))
    with lab_for(thinking=True) as runner:
        found = run_to_end(confirm(runner, runner.state(2, 3)))
    assert (found.thinking.steered.mean, found.answer.steered.mean, found.met) == (1, 0, False)


def test_prompts_that_an_earlier_tuning_saw_are_refused(scripted, cli, goal, folder):
    scripted(window)
    cli("tune", goal(), "--model", folder)
    swapped = goal(tuning=GOAL["confirmation"], confirmation=[it.upper() for it in GOAL["tuning"]])
    cli("tune", swapped, "--model", folder)
    result = cli("confirm", swapped, "--model", folder)
    assert result.status == 2 and "has seen 8 of the confirmation prompts" in result.err


def test_a_second_setting_on_the_same_prompts_is_called_one(scripted, lab_for):
    scripted(window)
    with lab_for() as runner:
        assert [run_to_end(confirm(runner, runner.state(2, it))).earlier_settings for it in (2, 3, 2)] == [0, 1, 0]


def test_a_trial_is_the_reply_that_the_chat_would_write(lab_for, model):
    with lab_for(scope="all", system="Be brief.") as runner:
        pushed = runner.state(2, 8.0)
        cases = [Trial(it, *push) for it in GOAL["tuning"][:2] for push in ((), (pushed,), (pushed, 0))]
        found = run_to_end(runner.runner.samples(cases))
        direction = prepare.find_stored(model, runner.goal.concept)
    state = SteeringState({"mood": Setting(8)}, {"mood": direction.direction()})
    chat = Conversation(model, Steering(state), lambda event: None)
    reply = chat.start(ask(GOAL["tuning"][1], scope="all", system="Be brief.", max_tokens=8))
    while chat.busy:
        chat.step()
    chat.close()
    plain, steered, control = (list(it.tokens) for it in found[3:])
    assert reply.ids == [steered, control, plain] and steered != plain and found[0].capped


def test_an_interrupted_search_resumes_and_ends_the_same(lab_for, home):
    with lab_for(scorer={"pattern": "e"}) as runner:
        job, steps = tune(runner), []
        whole = run_to_end(job, steps.append)
    runner.path.unlink()
    with lab_for(scorer={"pattern": "e"}) as runner:
        job = tune(runner)
        list(itertools.islice(job, len(steps) * 3 // 4))
        job.close()
    with lab_for(scorer={"pattern": "e"}) as runner:
        rest = []
        assert run_to_end(tune(runner), rest.append) == whole
    assert len(rest) < len(steps) / 2


def test_when_the_judge_fails_its_replies_are_kept_and_not_scored(cli, goal, folder, model):
    Path("judge.py").write_text(
        "import os\ncalls = []\ndef score(prompt, reply):\n    calls.append(reply)\n"
        "    return 0.5 if len(calls) < 4 or os.path.exists('mended') else 'maybe'\n"
    )
    path = goal(scorer={"function": "judge.py:score"})
    result = cli("tune", path, "--model", folder)
    assert result.status == 2 and "gave 'maybe'" in result.err and "trials are kept" in result.err
    notes = [it for samples in runs.read(runs.path_for(model.setup, "mood")).samples.values() for it in samples]
    assert len(notes) > 40 and [list(it.traits.values()) for it in notes if it.traits] == [[(0.5, 0)]] * 3
    Path("mended").touch()
    assert cli("tune", path, "--model", folder).status == 0


def test_a_run_is_held_by_one_job_and_a_newer_format_is_left_alone(cli, goal, folder, lab_for):
    with lab_for() as runner:
        assert "Another steertui" in cli("tune", goal(), "--model", folder).err
    runner.path.write_text(newer := json.dumps({"format": 2}))
    assert "run format 2" in cli("tune", goal(), "--model", folder).err
    assert runner.path.read_text() == newer


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tuning": []}, "`tuning` holds no prompts"),
        ({"tuning": "gone.txt"}, "Can't read"),
        ({"tuning": ["describe  TOWN 3"]}, "in both `tuning` and `confirmation`"),
        ({"tuning": ["a", "A."]}, "twice"),
        ({"confirmation": ["a", "b"]}, "5 confirmation prompts"),
        ({"confirmation": ["How are you?"]}, "built from"),
        ({"scorer": {"patern": "a"}}, "Unknown scorer 'patern'. Did you mean 'pattern'?"),
        ({"scorer": "vibes"}, "Unknown scorer 'vibes'. Choose from"),
        ({"scorer": {"pattern": "("}}, "no regular expression"),
        ({"scorer": {"language": "klingon"}}, "no language code"),
        ({"scorer": {"answer": "a"}}, "the answer 'a' is one token"),
        ({"scorer": {"answer_column": "right"}}, "no text for `right`"),
        ({"max_tokens": 1}, "first token is never steered"),
        ({"max_tokens": 5000}, "reads 1,024 at most"),
        ({"concept": "joi"}, "Did you mean 'joy'?"),
        ({"layers": [4]}, "layers 0 to 3"),
        ({"target": 60}, "target"),
    ],
)
def test_a_goal_that_cannot_work_is_refused_with_its_cause(cli, goal, folder, changes, message):
    result = cli("tune", goal(**changes), "--model", folder)
    assert result.status == 2 and message in result.err


def test_a_concept_cannot_name_a_scorer_that_runs_code(cli, concept_file, folder):
    concept_file.write_text(concept_file.read_text() + "scorer: {function: mine.py:score}\n")
    assert "Unknown scorer" in cli("directions", "build", "--model", folder, "--concept", concept_file).err


def test_the_experiments_goals_load():
    goals = {path.stem: read_goal(path) for path in EXPERIMENTS.glob("*/*.yaml")}
    assert {name: (len(it.confirmation), len(it.tricks)) for name, it in goals.items()} == {
        "chinese": (15, 24), "french": (15, 24), "golden_gate": (15, 0), "gloom": (15, 0), "pirate": (15, 0),
    }  # fmt: skip


@pytest.mark.parametrize("pair", grid.PAIRS)
def test_a_code_concept_sees_only_the_first_half_of_its_tasks(pair):
    (first, second), (concept, _) = grid.tasks(pair), find_concept(pair)
    assert len({task["neutral"] for task in (*first, *second)}) == 100
    assert concept.sides() == tuple([task[side] for task in first] for side in ("positive", "negative"))
    cues = [concept.poles.positive.lower(), concept.poles.negative.lower()]
    assert not [task for task in (*first, *second) for cue in cues if cue in task["neutral"].lower()]


def test_the_code_experiment_writes_its_report(model, tmp_path):
    small = grid.Grid(1, 2, False, (1.0, grid.STRENGTH), 4)
    sides = [run_to_end(grid.measure(model, "numpy", sign, small)) for sign in (1, -1)]
    report = write_report(sides * 2, model.setup, small, tmp_path).read_text()
    assert "| NumPy | CuPy |" in report and "| CuPy | NumPy |" in report


def test_a_long_reply_that_an_earlier_release_saved_as_fluent_is_checked_again(scripted, lab_for, model):
    scripted(lambda *trial: pytest.fail("a reply was written again"))
    prompt, tokens = GOAL["tuning"][0], model.chat.encode("happy " * 100 + "~")
    with lab_for() as runner:
        key = runs.conditions(runner.goal.options, runner.stored.by_layer)
        runner.run.samples[key] = [Sample(Case(prompt, layer=2, strength=1.0), "", "happy", tokens, False, fluent=True)]
        runner.cache.save()
    with lab_for() as runner:
        [[found]] = run_to_end(runner.judged([[Trial(prompt, runner.state(2, 1.0))]]))
    assert (found.judgement.trait, found.judgement.score) == (1, 0)


@pytest.mark.parametrize(("recommended", "saved"), [(6.0, False), (1.0, True)])
def test_a_winner_is_shown_beside_the_present_setting_and_never_replaces_a_better_one(
    scripted, cli, goal, folder, model, recommended, saved
):
    def rule(prompt, layer, along, size):
        """Layer 2 works on every other day. Layer 1 always does, at a strength that the search never tries."""
        works = along == size and (
            (layer, size) == (1, 3) or (layer == 2 and any(f"day {it}" in prompt for it in "0246"))
        )
        return "happy" if works else "dull", 0

    scripted(rule)
    stored = prepare.find_stored(model, read_goal(goal()).concept)
    store.update(stored, lambda old: replace(old, calibration=Calibration(1, (-1, 1), None, recommended=recommended)))
    said = cli("tune", goal(), "--model", folder, "--save").err
    assert re.search(r"winner +2 +\+1.0 +0.50 ", said)
    assert re.search(rf"present +1 +ease \+{recommended} +{0 if saved else 1}.00 ", said)
    assert ("Saved" in said, prepare.find_stored(model, read_goal(goal()).concept).direction().layer) == (
        saved,
        1 + saved,
    )


@pytest.mark.parametrize("typed", ["ease:6", "clamp:3", "ablate", "4 ramp 0-4", "3 while joy<99"])
def test_confirm_takes_any_setting_and_its_replies_are_those_of_generate(cli, goal, folder, typed):
    found = cli("confirm", goal(), "--model", folder, "--set", f"mood={typed}", "--report", "out", "--json")
    assert found.status == 1 and json.loads(found.out)["settings"] == {"mood": str(parse_setting(typed))}
    replies = [json.loads(line) for line in Path("out/replies.jsonl").read_text().split("\n")[:-1]]
    first = {(it["lane"], it.get("seed")): it["answer"] for it in replies if it["prompt"] == GOAL["confirmation"][0]}
    flags = ["--direction", "mood=mood.yaml", "--set", f"mood={typed}", "--max-tokens", 8, "--seed", 7, "--json"]
    lanes = cli("generate", GOAL["confirmation"][0], "--model", folder, *flags).json["lanes"]
    ours = [first["steered", None], first["control", 7], first["plain", None]]
    assert [it.rstrip("\ufffd") for it in ours] == [it["text"].rstrip("\ufffd") for it in lanes.values()]
    assert len(set(ours)) > 1 and not Path("out/tuning.png").exists()


def test_confirm_refuses_a_prompt_that_a_typed_fader_is_calibrated_on(cli, goal, folder):
    path = goal(confirmation=[*GOAL["confirmation"], CALIBRATION[0]])
    assert "calibrated on" in cli("confirm", path, "--model", folder, "--set", "mood=2").err


def test_a_goal_is_tuned_and_saved_in_its_own_mode(scripted, cli, goal, folder, model):
    scripted(window)
    said = cli("tune", goal(mode="Ease  ramp 0", strengths=[2, 6, 16]), "--model", folder, "--save")
    assert "Winner: layer 2, strength ease +6.0 ramp 0-0" in said.out
    assert str(best_setting(prepare.find_stored(model, read_goal(goal()).concept).direction())) == "ease +6.0 ramp 0-0"


@pytest.mark.parametrize("own", [True, False])
def test_a_reply_with_neither_pole_scores_0_as_in_calibration(scripted, lab_for, concept_file, own):
    spec = {"keywords": ["happy"], "opposite": ["sad"]}
    concept_file.write_text(concept_file.read_text() + f"scorer: {json.dumps(spec)}\n")
    scripted(lambda prompt, *push: (["happy", "dull", "sad"][int(re.search(r"day (\d)", prompt)[1])], 0))
    with lab_for(scorer=spec if own else None) as runner:
        [found] = run_to_end(runner.judged([[*map(Trial, GOAL["tuning"][:3])]]))
    assert [it.judgement.score for it in found] == [1, 0, 0]
