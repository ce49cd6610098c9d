"""A direction's card, combinations of directions, and other libraries' vector files."""

import json
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch

from steertui import api
from steertui.common.errors import UserError
from steertui.directions.exchange import combine, vector_files
from steertui.directions.storage import store
from tests import tiny

A, B, C = np.random.default_rng(0).standard_normal((3, 32)).astype(np.float32)


@pytest.fixture
def faders(folder):
    model = api.load(folder, "cpu")
    for name, vector, layer in (("a", A, 1), ("b-2", B, 1), ("c", C, 2)):
        model.add_direction(name, vector, layer)
    return model


def cosine(left, right):
    return float(left @ right / np.linalg.norm(left) / np.linalg.norm(right))


def test_the_card_has_the_logit_lens_the_cosines_and_the_meter(cli, folder, model, faders):
    flags = ["directions", "show", "a", "--model", folder, "--text", "A sad [/] day"]
    card, network = cli(*flags, "--json").json, tiny.network(folder)
    order = network.lm_head(network.model.norm(torch.tensor(A))).argsort().tolist()
    assert [piece for piece, _ in card["promotes"]] == [model.chat.piece(token) for token in order[:-13:-1]]
    assert [piece for piece, _ in card["suppresses"]] == [model.chat.piece(token) for token in order[:12]]
    assert card["cosines"] == {"b-2": pytest.approx(cosine(A, B), abs=1e-4)}
    pieces, levels = zip(*card["text"], strict=True)
    np.testing.assert_allclose(levels, faders.capture("A sad [/] day", [1])[0] @ A / (A @ A), atol=2e-3)
    assert "".join(pieces) == "A sad [/] day" and "\nA sad [/] day\n" in cli(*flags).out


def pushes_of(result):
    parts = store.read(Path(result.json["path"])).direction().parts()
    return {part.layer: part.class_gap * np.frombuffer(part.vector, "<f4") for part in parts}


def test_a_combination_adds_what_its_faders_would(cli, folder, faders, lenient):
    flags = ["--model", folder, "--json"]
    mixed = pushes_of(cli("directions", "combine", "mix", "-a-0.5*b-2 + 2 C", *flags))
    np.testing.assert_allclose([mixed[1], mixed[2]], [-A - 0.5 * B, 2 * C], atol=1e-5)
    rest = pushes_of(cli("directions", "combine", "rest", "a", "--without", "b-2", *flags))
    np.testing.assert_allclose(rest[1], A - (A @ B) / (B @ B) * B, atol=1e-5)
    for expression, problem in (
        (["a - a"], "cancel"),
        (["a", "--without", "a"], "cancel"),
        (["a", "--without", "c"], "no vector for layer 1"),
    ):
        assert problem in cli("directions", "combine", "bad", *expression, *flags).err


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("", "Can't read"),
        ("joy +", "Can't read"),
        ("joy * pirate", "Can't read"),
        ("joy pirate", "Can't read"),
        ("2*jo", "Did you mean"),
    ],
)
def test_a_bad_expression_is_refused(expression, problem):
    with pytest.raises(UserError, match=problem):
        combine.parse(expression, {"joy", "pirate"})


def save_steering_vector(path, layer_type="decoder_block"):
    module = types.ModuleType("steering_vectors.steering_vector")
    module.SteeringVector = type("SteeringVector", (), {"__module__": module.__name__})
    vector = module.SteeringVector()
    vector.layer_activations, vector.layer_type = {1: torch.tensor(A), -2: torch.tensor(B)}, layer_type
    with pytest.MonkeyPatch.context() as patch:
        for name in ("steering_vectors", module.__name__):
            patch.setitem(sys.modules, name, module)
        torch.save(vector, path)


BY_LAYER = {"1": A.tolist(), "2": B.tolist()}
FILES = {
    "a.json": lambda path: path.write_text(
        json.dumps({"layer_vectors": BY_LAYER, "metadata": {"n": 4, "best": [1, 2]}})
    ),
    "a.svec": lambda path: path.write_text(json.dumps({"directions": BY_LAYER, "explained_variances": {"1": 0.5}})),
    "a.npz": lambda path: np.savez(path, layer_1=A, layer_2=B),
    "nested.pt": lambda path: torch.save({"vectors": {1: torch.tensor(A), 2: torch.tensor(B)}, "name": "x"}, path),
    "hidden_states.pt": lambda path: torch.save(torch.tensor(np.stack([C, 0 * C, A, B, C])), path),
    "steering_vectors.pt": save_steering_vector,
}


@pytest.mark.parametrize("name", FILES)
def test_other_libraries_files_give_their_vectors_by_layer(name):
    FILES[name](Path(name))
    pushes = vector_files.read(Path(name)).pushes_by_layer(4, 32, None)
    assert list(pushes) == [1, 2] and np.array_equal([pushes[1], pushes[2]], [A, B])


def test_a_lone_vector_goes_to_the_layer_that_its_file_names():
    Path("a.json").write_text(json.dumps({"vector": A.tolist(), "layer_idx": 3}))
    assert list(vector_files.read(Path("a.json")).pushes_by_layer(4, 32, None)) == [3]


def test_vectors_that_are_in_doubt_or_act_elsewhere_are_refused():
    save_steering_vector(Path("mlp.pt"), "mlp")
    Path("two.json").write_text(json.dumps({"happy": BY_LAYER, "sad": BY_LAYER}))
    Path("none.json").write_text('{"a": "b"}')
    np.savez("objects.npz", a=np.array([{}]))
    for name, problem in (
        ("mlp.pt", "layer_type: mlp"),
        ("two.json", "4 tensors"),
        ("none.json", "no vector"),
        ("objects.npz", "pickle"),
    ):
        with pytest.raises(UserError, match=problem):
            vector_files.read(Path(name)).pushes_by_layer(4, 32, None)
