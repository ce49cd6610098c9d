import itertools

import numpy as np
import pytest

from steertui.common.jobs import run_to_end
from steertui.directions import prepare, prompt_sets
from steertui.directions.calibration.calibrate import calibrate
from steertui.directions.concept import Concept
from steertui.directions.manager import DirectionManager
from steertui.engine import completions
from steertui.inputs.yaml_file import read_yaml
from steertui.steering.state import Setting, Steering


@pytest.fixture
def concept(concept_file):
    concept_file.write_text(concept_file.read_text() + "scorer: {keywords: [happy]}\n")
    return read_yaml(concept_file, Concept)


def pretend(monkeypatch, built, answer, surprise=lambda strength: 1.0):
    """Stand in for the model with `answer(layer, strength, real)`, which gives a text and whether it loops."""

    def reply(trial):
        layer, vector = next(iter(trial.push.items()), (0, built.vectors[0] * 0))
        along = vector @ built.vectors[layer] / built.class_gap[layer]
        strength = round(float(np.linalg.norm(vector) / built.class_gap[layer]), 3)
        real = abs(along) > 0.99 * strength
        text, loops = answer(layer, strength * np.sign(along) if real else strength, real)
        return completions.Completion(text, (7,) * 20 if loops else tuple(range(20)), (surprise(strength),) * 20)

    def run(model, some, options):
        yield 0.0
        return [reply(trial) for trial in some]

    monkeypatch.setattr(completions, "complete", run)


def test_the_layer_is_the_one_that_turns_fluent_text_and_the_range_ends_where_it_loops(model, concept, monkeypatch):
    def answer(layer, strength, real):
        # Layer 2 says the word at every strength, but only ever in a loop.
        turned = real and (strength > 1 if layer == 1 else layer == 2)
        return "happy" if turned else "so-so", not -1.1 < strength < 2.4 or layer == 2

    built, notes = run_to_end(prepare.build_and_store(model, concept)).by_layer, {}
    pretend(monkeypatch, built, answer)
    found = run_to_end(calibrate(model, concept, built, None, notes, lambda: None))
    assert (found.layer, found.range, found.verdict) == (1, (-1.0, 2.2), "works")
    tested = {probe.prompt for probe in notes if probe.seed is not None}
    assert len(tested) == 12 and not tested & set(prompt_sets.CALIBRATION)


def test_a_strength_at_which_every_reply_is_about_to_break_is_out_of_range(model, concept, monkeypatch):
    built = run_to_end(prepare.build_and_store(model, concept)).by_layer
    pretend(monkeypatch, built, lambda *push: ("so-so", False), lambda strength: 2.7 if strength > 2.4 else 1.0)
    low, high = run_to_end(calibrate(model, concept, built, 1, {}, lambda: None)).range
    assert 1.5 < -low == high < 2.4


@pytest.mark.parametrize(
    "answer",
    [
        lambda layer, strength, real: ("happy" if strength else "so-so", False),
        lambda layer, strength, real: ("happy", not real),
    ],
    ids=["any push does it", "the control merely breaks"],
)
def test_no_effect_is_found_unless_the_direction_beats_both_control_and_plain(model, concept, monkeypatch, answer):
    built = run_to_end(prepare.build_and_store(model, concept)).by_layer
    pretend(monkeypatch, built, answer)
    assert run_to_end(calibrate(model, concept, built, 1, {}, lambda: None)).verdict == "no effect found"


def test_calibration_resumes_after_a_restart_and_ends_the_same(model, concept):
    record = run_to_end(prepare.build_and_store(model, concept))
    whole = len(list(prepare.calibrate_and_store(model, concept, record)))
    expected = prepare.find_stored(model, concept).calibration
    list(itertools.islice(prepare.calibrate_and_store(model, concept, record), whole * 3 // 4))
    assert len(list(prepare.calibrate_and_store(model, concept, record))) < whole / 2
    assert prepare.find_stored(model, concept).calibration == expected


def test_a_fader_is_provisional_at_once_and_never_changes_while_in_use(model, concept_file):
    steering = Steering()
    manager = DirectionManager(model, steering, lambda status: None, hurry=False)
    manager.add("mood", concept_file)
    manager.require("mood")
    provisional = steering.state.directions["mood"]
    assert (provisional.calibrated, provisional.verdict) == (False, "untested")
    steering.set({"mood": Setting(1)})
    while name := manager.next_idle_job(["mood"]):
        manager.step(name)
        manager.apply_waiting()
    assert steering.state.directions["mood"] is provisional
    steering.set({"mood": Setting(0)})
    manager.apply_waiting()
    assert steering.state.directions["mood"].calibrated


def test_the_selected_fader_is_calibrated_before_others_are_built(model):
    steering = Steering()
    manager = DirectionManager(model, steering, lambda status: None, hurry=False)
    for name in ("joy", "pirate"):
        manager.add(name)
    while manager.next_idle_job(["pirate"]) == "pirate":
        manager.step("pirate")
        manager.apply_waiting()
    assert [(it.name, it.calibrated) for it in steering.state.directions.values()] == [("pirate", True)]


def test_a_slow_build_offers_a_direction_before_it_is_done(model, monkeypatch):
    monkeypatch.setattr(prepare, "_PATIENCE", 0)
    steering, statuses = Steering(), []
    manager = DirectionManager(model, steering, statuses.append, hurry=True)
    manager.add("joy")
    while not steering.state.directions:
        manager.step("joy")
    assert statuses[-1].stage == "building" and statuses[-1].share < 1


@pytest.mark.parametrize(("breaks", "fluent"), [(bool, (0, 0)), (lambda strength: not 0 <= strength < 1.1, (0, 1.0))])
def test_a_side_on_which_nothing_is_fluent_has_no_range(model, concept, monkeypatch, breaks, fluent):
    built = run_to_end(prepare.build_and_store(model, concept)).by_layer
    pretend(monkeypatch, built, lambda layer, strength, real: ("happy", breaks(strength)))
    found = run_to_end(calibrate(model, concept, built, 1, {}, lambda: None))
    assert found.range == fluent and (found.verdict == "untested") == (fluent == (0, 0))
