import itertools

import numpy as np
import pytest

from steertui.common.jobs import run_to_end
from steertui.concepts import prompt_sets
from steertui.concepts.concept import Concept
from steertui.directions import prepare
from steertui.directions.calibration.calibrate import calibrate
from steertui.directions.manager import DirectionManager
from steertui.directions.reports import report
from steertui.inputs.yaml_file import read_yaml
from steertui.steering.state import Setting, Steering
from steertui.trials.cache import Cache
from tests import support


@pytest.fixture
def concept(concept_file):
    concept_file.write_text(concept_file.read_text() + "scorer: {keywords: [happy]}\n")
    return read_yaml(concept_file, Concept)


def calibrated(model, concept, monkeypatch, answer, layer=1, saved=None):
    """Stand in for the model with `answer(layer, strength, real)`, which gives a text and whether it breaks down.
    Easing halves a push, and `strength` is what is left of it."""
    stored = run_to_end(prepare.build_and_store(model, concept))
    built = stored.by_layer

    def reply(prompt, push):
        layer, vector = next(iter(push.items()), (0, built.vectors[0] * 0))
        along = vector @ built.vectors[layer] / built.class_gap[layer]
        strength = round(float(np.linalg.norm(vector) / built.class_gap[layer]), 3)
        real = abs(along) > 0.99 * strength
        return answer(layer, strength * np.sign(along) if real else strength, real)

    support.script_trials(monkeypatch, reply)
    return run_to_end(calibrate(model, concept, stored, layer, Cache(saved)))


def test_the_layer_is_the_one_with_good_replies_and_the_ranges_end_where_they_break(model, concept, monkeypatch):
    def answer(layer, strength, real):
        # Layer 2 says the word at every strength, but only ever in a loop.
        turned = real and (strength > 1 if layer == 1 else layer == 2)
        return "happy" if turned else "so-so", not -1.1 < strength < 2.4 or layer == 2

    saved = {}
    found = calibrated(model, concept, monkeypatch, answer, layer=None, saved=saved)
    assert (found.layer, found.recommended, found.verdict) == (1, 4.0, "works")
    assert -1.1 < found.range[0] < 0 and found.range[1] == 2.2 and found.eased_range[1] == 4.0
    tested = {it.case.prompt for samples in saved.values() for it in samples if it.case.seed is not None}
    assert len(tested) == 12 and not tested & set(prompt_sets.CALIBRATION) and found.tokens == 256


@pytest.mark.parametrize(("needed", "most", "recommended"), [(4.5, 9, 10.0), (1, 1.5, 2.6), (1, 9, 5.0)])
def test_the_recommended_strength_has_the_most_good_replies(model, concept, monkeypatch, needed, most, recommended):
    def answer(layer, strength, real):
        return "happy" if real and strength >= needed else "so-so", abs(strength) > most

    assert calibrated(model, concept, monkeypatch, answer).recommended == recommended


def test_a_trait_that_plain_replies_have_is_pushed_away(model, concept, monkeypatch):
    found = calibrated(
        model, concept, monkeypatch, lambda layer, strength, real: ("ok" if strength < 0 else "happy", 0)
    )
    assert found.recommended < 0 and found.verdict == "works"


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (lambda layer, strength, real: ("happy" if strength else "so-so", False), "without this push too"),
        (lambda layer, strength, real: ("happy" if strength else "so-so", not real), "without this push too"),
        (lambda layer, strength, real: ("happy" if real else "so-so", real), "12 of 12 replies broke down"),
        (lambda layer, strength, real: ("so-so", False), "12 of 12 replies lacked the trait"),
    ],
    ids=["any push does it", "the control merely breaks", "only in a loop", "no trait"],
)
def test_no_effect_is_found_unless_good_replies_beat_control_and_plain(model, concept, monkeypatch, answer, advice):
    found = calibrated(model, concept, monkeypatch, answer)
    assert found.verdict == "no effect found" and advice in report.advice(found.evidence)


def test_replies_that_leave_their_prompt_do_not_work(model, concept, monkeypatch):
    monkeypatch.setattr("steertui.scoring.meaning.answers", lambda encoder, prompt, reply: False)
    found = calibrated(model, concept, monkeypatch, lambda layer, strength, real: ("happy" if real else "so-so", 0))
    assert found.verdict == "no effect found" and "no longer answered" in report.advice(found.evidence)


def test_without_the_encoder_calibration_says_what_it_could_not_check(model, concept, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("STEERTUI_ENCODER", str(tmp_path))
    found = calibrated(model, concept, monkeypatch, lambda layer, strength, real: ("happy" if real else "so-so", 0))
    assert found.verdict == "works" and found.evidence.faults.off_prompt is None
    assert "nothing checks that a reply answers" in capsys.readouterr().err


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
    assert statuses[-1].stage == "building" and statuses[-1].progress < 1


@pytest.mark.parametrize(("breaks", "most"), [(bool, 0), (lambda strength: not 0 <= strength < 1.1, 1.0)])
def test_a_side_on_which_nothing_is_fluent_has_no_range(model, concept, monkeypatch, breaks, most):
    found = calibrated(model, concept, monkeypatch, lambda layer, strength, real: ("so-so", breaks(strength)))
    assert found.range[0] == found.eased_range[0] == 0 and 0.5 * most <= found.range[1] <= most
