"""What an earlier release stored still opens. stored/README.md describes the samples."""

import hashlib
import json
import shutil
import time
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from steertui.common.jobs import run_to_end
from steertui.directions.storage import store
from steertui.engine import batches
from steertui.engine.options import DEFAULTS
from steertui.evaluate.probes import report as probe_report
from steertui.model.backends.llama import installation
from steertui.model.planning import usual_precision
from steertui.model.setup import LoadOptions, Setup
from steertui.runtime import confirm_fader
from steertui.runtime.runtime import Runtime
from steertui.runtime.service import Service
from steertui.runtime.steerable_model import load_model
from steertui.sessions import index, reader, writer
from steertui.sessions.earlier_formats import resumed_options
from steertui.sessions.format import VERSION
from steertui.steering import fader_order
from steertui.steering.state import Setting
from steertui.trials.runner import Runner
from steertui.web.presenter.room import Room
from steertui.web.presenter.stage import Stage
from steertui.web.visitor import chat_files
from tests.support import Chat, ask, records

STORED = Path(__file__).with_name("stored")
TOY = STORED / "toy"
RELEASES = ["0.1.0", "0.3.0", "0.4.0"]
OLDER = RELEASES[:2]
TUNED = {"0.1.0": 3, "0.3.0": 3, "0.4.0": 4}
SESSIONS = sorted(STORED.glob("*/sessions/*.jsonl"))


def model_in(path):
    return records(path, "reply")[0]["setup"]["model"]


@pytest.fixture(params=RELEASES)
def release(request, home):
    shutil.copytree(STORED / request.param, home)
    return request.param


@pytest.mark.parametrize("path", SESSIONS, ids=lambda path: path.stem)
def test_a_session_opens_whole_and_keeps_its_records_when_it_goes_on(path, cli):
    writer.folder().mkdir(parents=True)
    path = shutil.copy(path, writer.folder() / "old.jsonl")
    before, session = records(path), reader.read(path)
    assert sum(len(it.tokens) - it.first for it in session.transcript.replies) == len(records(path, "token"))
    assert [cli("replay", path, "--export", f"old.{kind}").status for kind in ("html", "md", "csv")] == [0] * 3
    writer.Writer.reopen(path)[0].close()
    assert session.version <= reader.read(path).version == VERSION and records(path)[1:] == before[1:]


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, id=path.stem, marks=[pytest.mark.real] * ("SmolLM2" in model_in(path))) for path in SESSIONS],
)
def test_a_session_verifies(path, cli):
    if model_in(path).endswith(".gguf") and not installation.is_installed():
        pytest.skip("needs the `llama` extra")
    shutil.copytree(TOY, "toy-base", ignore=shutil.ignore_patterns("*.jinja"))
    here = {"/models/toy": TOY, "/models/toy-base": "toy-base", "/models/toy.gguf": STORED / "toy.gguf"}
    result = cli("replay", path, "--verify", *(["--model", here[model_in(path)]] if model_in(path) in here else []))
    assert result.status == 0 and "revision" not in result.out, result.out


def test_a_session_goes_on_with_new_kernels_and_still_verifies(release, cli):
    path = index.find("A chat with branches" if release in OLDER else "Eased, trained and ruled")
    with closing(Chat(load_model(LoadOptions(str(TOY), "cpu", quantize="int4")), resume=path, a=3)) as chat:
        chat.write(ask("More.", parent=1))
    assert cli("replay", path, "--verify", "--model", TOY).status == 0


def test_the_old_default_penalty_does_not_outlive_its_session():
    started = reader.read(SESSIONS[0]).transcript.replies[0].started
    assert (started.options.repetition_penalty, started.options.loop_guard) == (1.15, 1)
    assert resumed_options(started, DEFAULTS) == DEFAULTS.changed(system="Be brief.", max_tokens=8)


def test_a_tuned_direction_is_used_as_it_is(release, cli, home):
    (path,) = home.glob("directions/toy-*/mood.safetensors")
    before = path.read_bytes()
    (listed,) = [
        it for it in cli("directions", "list", "--model", TOY, "--json").json["directions"] if it["name"] == "mood"
    ]
    written = cli("generate", "Hi", "--model", TOY, "--set", "mood=2", "--max-tokens", 4, "--json")
    (logged,) = records(Path(written.json["session"]), "direction")
    assert (logged["layer"], logged["tuned"]) == (listed["layer"], listed["tuned_strength"]) == (1, TUNED[release])
    assert cli("directions", "build", "--model", TOY, "--concept", "mood", "--json").json == listed
    assert path.read_bytes() == before


def test_a_run_confirms_from_its_kept_replies(release, cli, monkeypatch):
    monkeypatch.setattr(batches, "run", lambda *arguments: pytest.fail("a reply was written again"))
    result = cli("confirm", STORED / "goal.yaml", "--model", TOY)
    assert result.status == 1 and f"mood at layer 1, strength +{TUNED[release]}.0" in result.out
    assert "other setting" not in result.out and cli("confirm", STORED / "goal.yaml", "--model", TOY).out == result.out


@pytest.mark.parametrize("release", ["0.4.0"], indirect=True)
def test_an_eased_and_trained_fader_confirms_from_its_kept_replies(release, monkeypatch):
    runtime = Runtime(load_model(LoadOptions(str(TOY), "cpu")))
    runtime.directions.require("drill")
    monkeypatch.setattr(confirm_fader, "_PROMPTS", 5)
    monkeypatch.setattr(Runner, "_keep", lambda *arguments: pytest.fail("a reply was written again"))
    found = run_to_end(confirm_fader.confirm_fader(runtime, "drill", Setting(1.0, mode="ease"), DEFAULTS))
    assert "drill at layer 2, strength ease +1.0" in found.evidence and "other setting" not in found.evidence


@pytest.mark.parametrize("release", ["0.3.0"], indirect=True)
def test_imports_probes_and_presets_open(release, cli, home):
    assert "mood -1.5, theirs clamp +0.5" in cli("presets", "list").out
    arguments = ["--set", "theirs=3", "--set", "happy=3", "--max-tokens", 8, "--json"]
    lanes = cli("generate", "Hi", "--model", TOY, *arguments).json["lanes"]
    assert lanes["steered"] != lanes["plain"]
    (report,) = home.glob("probes/*/probe.json")
    probe_report.check_folder(report.parent)
    assert json.loads(report.read_text())["format"] == probe_report.FORMAT


@pytest.mark.parametrize("release", ["0.4.0"], indirect=True)
def test_a_trained_direction_and_one_at_several_layers_push_as_their_sessions_did(release, cli):
    logged = {it["name"]: it for it in records(index.find("Eased, trained and ruled"), "direction")}
    sets = ["--set", "drill=recommended", "--set", "spread=1", "--set", "theirs=ablate"]
    written = cli("generate", "Hi", "--model", TOY, *sets, "--max-tokens", 4, "--json").json
    now = {it["name"]: it for it in records(Path(written["session"]), "direction")}
    assert now["drill"]["trained"] and now["spread"]["others"]
    for name, direction in now.items():
        assert {key: direction[key] for key in logged[name]} == logged[name]


@pytest.mark.parametrize("release", ["0.4.0"], indirect=True)
def test_the_small_files_open(release, cli, home):
    assert "mood ease +3.0, drill +2.0 ramp 0-20 while mood<0.5, theirs ablate" in cli("presets", "list").out
    assert cli("control", "show").json == {"mood": {"value": 2, "on": True, "mode": "ease"}}
    assert (fader_order.read().order, fader_order.read().hidden) == (("drill", "joy"), ("stl",))
    ((_, reply),) = chat_files.read("s" * 24)
    assert (reply.started.message, reply.started.options.system) == ("Hello", "Be brief.")
    usual = usual_precision.recorded("/models/toy", "cpu", LoadOptions("/models/toy"))
    assert str(usual) == "float32"


@pytest.mark.parametrize("release", ["0.4.0"], indirect=True)
def test_a_room_is_offered_again(release, home, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: json.loads((home / "rooms/8765.json").read_text())["time"])
    with (
        closing(Service(lambda event: None, {}, DEFAULTS)) as service,
        closing(Room(service, Stage(str), 8765)) as room,
    ):
        room.restore()
        assert (service.options.system, str(service.steering.state.setting("mood"))) == (
            "Be brief.",
            "ease +2.0 ramp 0-5",
        )


def test_directions_and_runs_stay_in_their_folder_and_quantized_ones_get_another():
    old = next(records(path, "reply")[0]["setup"] for path in SESSIONS if "SmolLM2" in model_in(path))
    key = hashlib.sha256(repr((old["model"], old["revision"], "float32", old["template"])).encode()).hexdigest()[:12]
    folders = [store.path_for(msgspec.convert(old | it, Setup), "joy").parent.name for it in ({}, {"quantize": "int4"})]
    assert folders == [f"SmolLM2-135M-Instruct-float32-{key}", f"SmolLM2-135M-Instruct-int4-{key}"]
