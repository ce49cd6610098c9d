import pickle
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from steertui.common.errors import UserError
from steertui.directions.exchange import vector_files
from steertui.directions.storage import store
from steertui.engine import batches
from steertui.sessions import reader
from tests.support import script_trials

VECTOR = np.random.default_rng(0).standard_normal(32).astype(np.float32)


@pytest.fixture
def run(cli, folder):
    return lambda *arguments: cli(*arguments, "--model", folder, "--device", "cpu")


def as_repeng_writes(path, by_layer, architecture="controlvector"):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_string("controlvector.model_hint", "llama")
    writer.add_uint32("controlvector.layer_count", len(by_layer))
    for layer, vector in by_layer.items():
        writer.add_tensor(f"direction.{layer}", vector)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def pushes(path):
    parts = store.read(Path(path)).direction().parts()
    return {it.layer: it.class_gap * np.frombuffer(it.vector, "<f4") for it in parts}


READERS = {
    "gguf": lambda path: {int(it.name.removeprefix("direction.")): it.data for it in gguf.GGUFReader(path).tensors},
    "safetensors": lambda path: {int(name.removeprefix("direction.")): it for name, it in load_file(path).items()},
    "npy": lambda path: {layer: it for layer, it in enumerate(np.load(path)) if it.any()},
    "pt": lambda path: {layer: it.numpy() for layer, it in enumerate(torch.load(path, weights_only=True)) if it.any()},
}


@pytest.mark.parametrize(("suffix", "layers"), [("gguf", "1-2"), ("safetensors", "2"), ("npy", "0,3"), ("pt", "1")])
def test_an_export_holds_the_push_and_steers_the_same_when_imported(lenient, run, concept_file, suffix, layers):
    built = run("directions", "build", "--concept", concept_file, "--layer", layers, "--json").json
    said = run("directions", "export", "mood", "--to", f"mood.{suffix}", "--strength", -2)
    assert "llama.cpp" in said.out and "prompt too" in said.out
    found, expected = READERS[suffix](f"mood.{suffix}"), pushes(built["path"])
    assert sorted(found) == built["layers"] == sorted({int(it) for it in layers.replace("-", ",").split(",")})
    assert all(np.allclose(found[layer], -2 * expected[layer], atol=1e-6) for layer in found)

    back = run("directions", "import", f"mood.{suffix}", "--name", "Back", "--json").json
    assert (back["layers"], back["calibrated"], back["verdict"]) == (built["layers"], True, "untested")
    assert back["range"][0] < 0 < back["range"][1]
    ours, theirs = (
        run("generate", "Hi", "--set", it, "--max-tokens", 12, "--json").json for it in ("mood=-2", "back=1")
    )
    assert ours["lanes"]["steered"] == theirs["lanes"]["steered"] != theirs["lanes"]["plain"]
    assert run("replay", theirs["session"], "--verify").status == 0


def test_a_files_layers_can_be_chosen_and_a_concept_gives_it_a_verdict(lenient, run, concept_file):
    as_repeng_writes("all.gguf", {layer: VECTOR * layer for layer in (1, 2, 3)})
    found = run(
        "directions", "import", "all.gguf", "--name", "x", "--layer", "2-3", "--concept", concept_file, "--json"
    ).json
    assert {layer: it.tolist() for layer, it in pushes(found["path"]).items()} == {
        layer: pytest.approx((VECTOR * layer).tolist(), abs=1e-5) for layer in (2, 3)
    }
    assert found["evidence"]["prompts"] == 12
    assert "the vector as given" in run("directions", "show", "x").out


def test_an_import_serves_every_precision_and_never_destroys_an_earlier_one(run, home):
    for name, vector in (("one.pt", VECTOR), ("two.pt", -VECTOR)):
        torch.save(torch.tensor(vector).half()[None], name)
        assert run("directions", "import", name, "--name", "x", "--layer", 1).status == 0
    (earlier,) = home.glob("directions/*/replaced/*")
    assert pushes(earlier)[1] == pytest.approx(VECTOR, abs=2e-3)
    session = run("generate", "Hi", "--set", "x=clamp:2", "--quantize", "int8", "--max-tokens", 3, "--json").json[
        "session"
    ]
    assert reader.read(Path(session)).transcript.replies[0].used() == ["x"]
    assert "A concept is called joy" in run("directions", "import", "one.pt", "--name", "joy", "--layer", 1).err


class Payload:
    def __reduce__(self):
        return open, ("ran", "w")


def cut(path, write):
    write(path)
    Path(path).write_bytes(Path(path).read_bytes()[:-40])


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npy", lambda it: np.save(it, VECTOR[:16]), "32 wide"),
        ("a.npy", lambda it: np.save(it, VECTOR[:1]), "32 wide"),
        ("a.npy", lambda it: np.save(it, np.ones((6, 32))), "6 rows, and this model has 4 layers"),
        ("a.npy", lambda it: np.save(it, VECTOR), "Give --layer"),
        ("a.npy", lambda it: np.save(it, np.zeros((4, 32))), "only zeros"),
        ("a.npy", lambda it: np.save(it, np.full((4, 32), 1e30)), "too large"),
        ("a.npy", lambda it: np.save(it, VECTOR * np.nan), "NaN"),
        ("a.npy", lambda it: np.save(it, np.array([Payload()])), "could run code"),
        ("a.npy", lambda it: cut(it, lambda it: np.save(it, VECTOR)), "cut short"),
        ("a.pt", lambda it: torch.save(Payload(), it), "could run code"),
        ("a.pt", lambda it: Path(it).write_bytes(pickle.dumps(Payload(), 2)), "could run code"),
        ("a.pt", lambda it: torch.save({"a": "text"}, it), "holds no vector"),
        ("a.pt", lambda it: torch.save(torch.ones(1).expand(10**6, 10**6), it), "far larger than the file"),
        ("a.pt", lambda it: cut(it, lambda it: torch.save(torch.ones(32), it)), "cut short"),
        (
            "a.gguf",
            lambda it: as_repeng_writes(it, {1: VECTOR, 7: VECTOR}),
            "layer 7, and this model has layers 0 to 3",
        ),
        ("a.gguf", lambda it: as_repeng_writes(it, {1: VECTOR}, "llama"), "not a control vector"),
        ("a.gguf", lambda it: cut(it, lambda it: as_repeng_writes(it, {1: VECTOR})), "cut short"),
        ("a.safetensors", lambda it: save_file({"direction.1": VECTOR}, it, {"steertui.layers": "9"}), "of 9 layers"),
        ("a.safetensors", lambda it: save_file({"v": VECTOR, "w": VECTOR}, it), "2 tensors"),
        ("a.safetensors", lambda it: cut(it, lambda it: save_file({"v": VECTOR}, it)), "cut short"),
        ("a.bin", lambda it: Path(it).touch(), "must end in"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause_and_leaves_nothing(run, home, name, write, message):
    write(name)
    result = run("directions", "import", name, "--name", "x")
    assert result.status == 2 and message in result.err
    assert not Path("ran").exists() and not list(home.glob("directions/*/*"))


def test_layer_0_cant_go_to_llama_cpp(run):
    np.save("a.npy", VECTOR)
    run("directions", "import", "a.npy", "--name", "x", "--layer", 0)
    assert "can't push at layer 0" in run("directions", "export", "x", "--to", "x.gguf").err


@settings(max_examples=150)
@given(st.sampled_from(["gguf", "npy", "safetensors"]), st.integers(0, 200), st.binary(min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused(suffix, at, junk):
    path = Path(f"a.{suffix}")
    {"gguf": as_repeng_writes, "npy": lambda it, _: np.save(it, VECTOR)}.get(
        suffix, lambda it, _: save_file({"direction.1": VECTOR}, it)
    )(path, {1: VECTOR})
    path.write_bytes(path.read_bytes()[:at] + junk + path.read_bytes()[at + len(junk) :])
    try:
        assert vector_files.read(path).pushes_by_layer(4, 32, "1")[1].shape == (32,)
    except UserError as error:
        assert path.name in str(error)


@pytest.mark.parametrize(("key", "value"), [("glp.mode", "project"), ("glp.hook_point", "ffn_out_pre_residual")])
def test_a_control_vector_that_is_not_added_to_a_layers_output_is_refused(cli, folder, tmp_path, key, value):
    (tmp_path / "v.gguf").write_bytes(
        vector_files._gguf({"direction.1": np.ones(32, np.float32)}, {key: value}, "llama")
    )
    result = cli("directions", "import", "v.gguf", "--model", folder, "--name", "theirs")
    assert result.status == 2 and f"{key}: {value}" in result.err


@pytest.mark.parametrize("flags", [[], ["--strength", "Recommended"]])
def test_the_default_export_is_the_strongest_that_holds_as_other_tools_apply_it(run, concept_file, monkeypatch, flags):
    built = run("directions", "build", "--concept", concept_file, "--skip-calibration", "--json").json
    (one,) = pushes(built["path"]).values()

    def reply(prompt, push):
        return "Fine", sum(map(np.linalg.norm, push.values())) > 1.1 * np.linalg.norm(one) and "office" in prompt

    def as_other_tools(model, batch, options, *more):
        assert (options.scope, options.loop_guard, options.repetition_penalty) == ("all", 1, 1)
        return run_batch(model, batch, options, *more)

    script_trials(monkeypatch, reply)
    run_batch = batches.run
    monkeypatch.setattr(batches, "run", as_other_tools)
    said = run("directions", "export", "mood", "--to", "mood.npy", *flags)
    assert "At +1.0, 12 of 12 replies read well" in said.err and "at strength +1.0" in said.out
    assert np.allclose(np.load("mood.npy")[built["layer"]], one)


def test_an_export_refuses_a_setting_that_is_not_steady(run):
    for typed in ("ease:1.2", "clamp:1", "2 ramp 20"):
        assert (
            "An exported push is steady" in run("directions", "export", "joy", "--to", "x.npy", "--strength", typed).err
        )
