import json

import pytest

from steertui.common import paths
from steertui.directions import prepare
from tests.support import CONCEPT


@pytest.fixture
def build_all(cli, folder, home, tmp_path, monkeypatch):
    """Runs the command on two shipped concepts and one of the user's."""
    for path in (tmp_path / "shipped/a.yaml", tmp_path / "shipped/b.yaml", home / "concepts/own.yaml"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(CONCEPT)
    monkeypatch.setattr(paths, "shipped", lambda folder: tmp_path / "shipped")
    return lambda *more: cli("directions", "build", "--model", folder, "--all", *more)


def test_every_concept_is_calibrated_and_a_pinned_layer_stays(build_all, cli, folder, home):
    cli("directions", "build", "--model", folder, "--concept", "b", "--layer", 0)
    built = build_all("--json").json["directions"]
    assert [(entry["name"], entry["calibrated"]) for entry in built] == [("a", True), ("b", True), ("own", True)]
    assert built[1]["layer"] == 0
    assert built == cli("directions", "list", "--json").json["directions"]
    assert [line.split()[0] for line in build_all().out.splitlines()] == ["name", "a", "b", "own"]
    assert [path.name for path in (home / "concepts").iterdir()] == ["own.yaml"]


def test_it_goes_on_where_it_was_stopped(build_all, monkeypatch):
    build, calibrate, calls = prepare.build, prepare.calibrate, []

    def noted_build(model, concept, *more):
        calls.append(f"build {concept.name}")
        return build(model, concept, *more)

    def calibrate_until_b(model, concept, *more):
        calls.append(f"calibrate {concept.name}")
        if calls[-2:] == ["build b", "calibrate b"]:
            raise KeyboardInterrupt
        return calibrate(model, concept, *more)

    monkeypatch.setattr(prepare, "build", noted_build)
    monkeypatch.setattr(prepare, "calibrate", calibrate_until_b)
    with pytest.raises(KeyboardInterrupt):
        build_all()
    calls.clear()
    assert build_all().status == 0
    assert calls == ["calibrate b", "build own", "calibrate own"]


def test_a_broken_concept_is_named_and_the_rest_are_built(build_all, home):
    (home / "concepts/a.yaml").write_text("name: a\npairs: 3\n")
    result = build_all("--json")
    printed = json.loads(result.out)
    assert (result.status, list(printed["failed"])) == (2, ["a"])
    assert [entry["name"] for entry in printed["directions"]] == ["b", "own"]
    assert "a.yaml" in result.err


@pytest.mark.parametrize("words", ["", "--all --concept joy", "--all --layer 1", "--all --rebuild"])
def test_it_takes_one_concept_or_all_of_them(cli, words):
    result = cli("directions", "build", "--model", "nowhere", *words.split())
    assert result.status == 2 and "--all" in result.err and "nowhere" not in result.err
