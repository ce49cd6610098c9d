"""What a user built, pinned, tuned or imported is never overwritten, and never silently out of reach."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import find_concept
from steertui.directions import prepare
from steertui.directions.manager import DirectionManager
from steertui.directions.storage import store
from steertui.model.sources import revision
from steertui.steering.state import Steering
from tests import support
from tests.support import records


@pytest.fixture
def own(folder, tmp_path):
    """A copy of the model that a test may change."""
    return Path(shutil.copytree(folder, tmp_path / "own"))


@pytest.fixture
def other_file(tmp_path):
    (tmp_path / "other.yaml").write_text(support.CONCEPT.replace("wonderful", "a friend").replace("awful", "a town"))
    return tmp_path / "other.yaml"


def build(cli, folder, concept, *more):
    return cli("directions", "build", "--model", folder, "--concept", concept, "--json", *more)


def used(cli, folder, name, *more):
    """The direction that a run gets, and what the run says."""
    result = cli("generate", "Hi", "--model", folder, "--set", f"{name}=1", "--max-tokens", 2, "--json", *more)
    (direction,) = records(Path(result.json["session"]), "direction")
    return direction, result.err


def imported(cli, folder, name="theirs"):
    np.save("vector.npy", np.random.default_rng(0).standard_normal(32).astype(np.float32))
    return cli("directions", "import", "vector.npy", "--model", folder, "--name", name, "--layer", 2, "--json").json


def test_another_file_for_one_run_leaves_the_stored_direction_alone(cli, folder, concept_file, other_file):
    path = Path(build(cli, folder, concept_file, "--layer", 0).json["path"])
    before, first = path.read_bytes(), used(cli, folder, "mood")[0]
    assert used(cli, folder, "mood", "--direction", f"mood={other_file}")[0]["vector"] != first["vector"]
    assert "Building" not in used(cli, folder, "mood", "--direction", f"mood={other_file}")[1]
    assert path.read_bytes() == before and used(cli, folder, "mood")[0] == first


def test_a_borrowed_name_does_not_become_the_shipped_concepts_direction(cli, folder, other_file):
    used(cli, folder, "joy", "--direction", f"joy={other_file}")
    assert "isn't built yet" in cli("directions", "export", "joy", "--model", folder, "--to", "joy.npy").err


def test_a_second_concept_of_the_same_name_keeps_the_first_in_reach(cli, folder, concept_file, other_file):
    built, first = build(cli, folder, concept_file, "--layer", 0).json, used(cli, folder, "mood")[0]
    (flag,) = re.findall(r"--direction (.*)", build(cli, folder, other_file, "--layer", 1).err)
    assert used(cli, folder, "mood")[0]["layer"] == 1
    assert used(cli, folder, "mood", "--direction", *shlex.split(flag))[0] == first
    assert [it["layer"] for it in cli("directions", "list", "--json").json["kept"]] == [0]
    assert build(cli, folder, concept_file).json == built


def test_a_pinned_layer_stays_until_it_is_rebuilt_and_is_then_kept(cli, folder, concept_file):
    pinned = build(cli, folder, concept_file, "--layer", "0,3").json
    assert build(cli, folder, concept_file).json == pinned
    assert len(build(cli, folder, concept_file, "--rebuild").json["layers"]) == 1
    assert [it["layers"] for it in cli("directions", "list", "--json").json["kept"]] == [[0, 3]]


@pytest.mark.parametrize("how", ["built", "pinned", "tuned", "cached"])
def test_a_new_builder_makes_only_untouched_shipped_directions_again(model, concept_file, monkeypatch, how):
    concept, text = find_concept(str(concept_file) if how == "built" else "joy")
    record = run_to_end(prepare.build_and_calibrate(model, concept, text, "0" if how == "pinned" else None))
    if how == "tuned":
        prepare.save_tuned(record, record.calibration.layer, 1.5)
    path = store.path_of(record)
    before = path.read_bytes()
    monkeypatch.setattr(prepare, "BUILDER", prepare.BUILDER + 1)
    steering = Steering()
    manager = DirectionManager(model, steering, lambda status: None, hurry=True)
    manager.add(concept.name)
    assert steering.state.directions[concept.name].calibrated
    while name := manager.next_idle_job([concept.name]):
        manager.step(name)
    if how == "cached":
        assert store.read(path).provenance.builder == prepare.BUILDER
        (path,) = store.set_aside_files()
    assert path.read_bytes() == before


@pytest.mark.parametrize("change", ["pin", "tune", "another concept"])
def test_a_calibration_that_ends_after_the_users_own_change_leaves_it(
    cli, model, folder, concept_file, other_file, change
):
    concept, text = find_concept(str(concept_file))
    record = run_to_end(prepare.build_and_calibrate(model, concept, text, None, calibrate=False))
    slow = prepare.calibrate_and_store(model, concept, record)
    next(slow)
    if change == "tune":
        prepare.save_tuned(record, 0, 1.5)
    else:
        assert build(cli, folder, concept_file if change == "pin" else other_file, "--layer", 0).status == 0
    path = store.path_for(model.setup, "mood")
    theirs = path.read_bytes()
    run_to_end(slow)
    assert path.read_bytes() == theirs


def test_a_build_that_ends_after_a_tuning_leaves_it(model, concept_file):
    concept = find_concept(str(concept_file))[0]
    slow = prepare.build_and_store(model, concept)
    next(slow)
    prepare.save_tuned(run_to_end(prepare.build_and_store(model, concept)), 0, 1.5)
    assert run_to_end(slow).direction().tuned == prepare.find_stored(model, concept).direction().tuned == 1.5


RESAVED = {
    "a newline": lambda text: text + "\n",
    "one line": lambda text: json.dumps(dict(reversed(json.loads(text).items()))),
    "a default left out": lambda text: json.dumps({k: v for k, v in json.loads(text).items() if k != "head_dim"}),
    "a newer transformers": lambda text: json.dumps(json.loads(text) | {"transformers_version": "9.0.0"}),
}


@pytest.mark.parametrize("resave", RESAVED)
def test_saving_a_config_again_or_moving_the_folder_loses_nothing(cli, own, concept_file, resave):
    build(cli, own, concept_file, "--layer", 0)
    imported(cli, own)
    before = [used(cli, own, name)[0] for name in ("mood", "theirs")]
    (own / "config.json").write_text(RESAVED[resave]((own / "config.json").read_text()))
    moved = own.rename(own.with_name("moved"))
    assert [used(cli, moved, name)[0] for name in ("mood", "theirs")] == before
    assert len(cli("directions", "list", "--model", moved, "--json").json["directions"]) == 2


def test_directions_stored_under_the_digest_of_an_untidy_config_are_found(cli, own, monkeypatch, home):
    (own / "config.json").write_text(RESAVED["one line"]((own / "config.json").read_text()))
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(
            "steertui.model.sources.revision._tidy", lambda config: (own / "config.json").read_bytes()
        )
        imported(cli, own)
    shutil.rmtree(home / "models")
    assert used(cli, own, "theirs")[0]["layer"] == 2


def test_other_weights_in_the_folder_never_get_the_earlier_vector_and_the_user_is_told(
    cli, own, folder_of, concept_file
):
    build(cli, own, concept_file, "--layer", 0)
    path = imported(cli, own)["path"]
    shutil.copy(folder_of(seed=1) / "model.safetensors", own)
    for name in ("mood", "theirs"):
        for command in (["show", name], ["export", name, "--to", "out.npy"]):
            result = cli("directions", *command, "--model", own)
            assert result.status == 2 and "earlier state of the model" in result.err
    assert "You imported, pinned or tuned mood, theirs" in used(cli, own, "mood")[1]
    export = ("directions", "export", path, "--model", own, "--to", "out.npy")
    assert "give --strength a number" in cli(*export).err and cli(*export, "--strength", 1).status == 0


def test_a_concept_cannot_hide_an_import(cli, folder, concept_file):
    imported(cli, folder, "mood")
    assert "is called mood already" in build(cli, folder, concept_file).err


def test_a_damaged_file_is_set_aside_before_it_is_built_over(cli, folder, concept_file):
    path = Path(build(cli, folder, concept_file, "--layer", 0).json["path"])
    path.write_bytes(cut := path.read_bytes()[:-4])
    used(cli, folder, "mood")
    assert [it.read_bytes() for it in store.set_aside_files()] == [cut]


def test_one_changed_weight_is_a_new_revision_even_where_no_sample_sees_it(own):
    weights = own / "model.safetensors"
    weights.write_bytes(bytes(2**25))
    before = revision.of_folder(own, tuple)
    with weights.open("r+b") as file:
        file.seek(5000)
        file.write(b"\1")
    assert before != revision.of_folder(own, tuple) == revision.of_folder(own, tuple)
    weights.write_bytes(bytes(2**25))
    assert revision.of_folder(own, tuple) == before


@pytest.mark.parametrize("changed", ["template", "concept"])
def test_export_refuses_a_vector_that_the_fader_no_longer_has(cli, own, concept_file, other_file, home, changed):
    build(cli, own, concept_file, "--layer", 0)
    if changed == "template":
        (own / "chat_template.jinja").write_text("Be brief. " + (own / "chat_template.jinja").read_text())
    else:
        shutil.copy(other_file, home / "concepts/mood.yaml")
    assert "isn't built yet" in cli("directions", "export", "mood", "--model", own, "--to", "out.npy").err


def test_export_gives_the_vector_of_the_precision_that_the_model_gets(cli, folder, concept_file):
    build(cli, folder, concept_file, "--layer", 0, "--quantize", "int4")
    export = ("directions", "export", "mood", "--model", folder, "--to", "out.npy")
    assert "as built in int4" in cli(*export).out
    assert f"after layer {used(cli, folder, 'mood')[0]['layer']} (provisional)" in cli(*export).out


def test_an_export_keeps_the_file_whose_name_it_takes(cli, folder, concept_file, home):
    build(cli, folder, concept_file, "--layer", 0)
    used(cli, folder, "mood")
    for command, name in (
        (("directions", "export", "mood", "--model", folder, "--to"), "mine.npy"),
        (("replay", "last", "--export"), "mine.csv"),
    ):
        Path(name).write_text(name)
        assert "earlier content is kept" in cli(*command, name).err
    assert sorted(path.read_text() for path in (home / "replaced").iterdir()) == ["mine.csv", "mine.npy"]
