"""Pushes that are trained by gradient descent, with the weights frozen."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from steertui import api
from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import read_concept
from steertui.directions import prepare
from steertui.directions.building import training
from steertui.directions.storage import store
from steertui.model import gradients
from steertui.model.backends.sampling import log_softmax
from steertui.model.planning import hardware
from steertui.steering import pushes
from steertui.steering.state import Setting, SteeringState
from tests import support, tiny


@pytest.fixture
def trained_file(tmp_path):
    path = tmp_path / "mood.yaml"
    path.write_text(f"{support.CONCEPT}\nmethod: Trained\n")
    return path


def loss(model, prompts, replies, by_layer):
    """The back end's own forward pass, one reply and one token at a time."""
    nats = []
    for prompt, reply in zip(prompts, replies, strict=True):
        batch = model.backend.batch()
        batch.forward([prompt], logits=False)
        for token, following in pairwise(reply):
            nats.append(-log_softmax(batch.forward([[token]], by_layer).logits[0].astype(float))[following])
    return np.mean(nats)


@pytest.mark.parametrize("name", tiny.ARCHITECTURES)
def test_the_gradient_is_the_slope_of_the_back_ends_loss(model_of, name):
    model = model_of(name)
    prompts = [model.chat.prompt("Hello"), model.chat.prompt("Tell me about your favourite season.")]
    replies = [(20, 21, 22, 23, 24), (30, 31, 32)]
    push = np.random.RandomState(0).standard_normal(model.hidden_size).astype(np.float32) / 10
    network = gradients.network_of(model)
    read = network.read(prompts)
    network.gradients(read, replies[::-1], {1: push})  # This must leave the prompts' cache as it was.
    slope = network.gradients(read, replies, {1: push})[1]
    step = 0.002 * slope / np.linalg.norm(slope)
    rise = loss(model, prompts, replies, {1: push + step}) - loss(model, prompts, replies, {1: push - step})
    assert rise / 0.004 == pytest.approx(np.linalg.norm(slope), rel=0.03)


def test_training_makes_the_turning_replies_likelier_and_repeats(model, trained_file):
    concept = read_concept(trained_file)[0]
    by_layer = run_to_end(prepare.build_and_store(model, concept)).by_layer
    parts = run_to_end(training.train(model, "mood", by_layer, 2))
    assert parts == run_to_end(training.train(model, "mood", by_layer, 2)) and 2 not in [part.layer for part in parts]
    own = {2: training.STRENGTH * by_layer.class_gap[2] * by_layer.vectors[2]}
    added = {part.layer: training.STRENGTH * part.class_gap * np.frombuffer(part.vector, "<f4") for part in parts}
    prompts = [model.chat.prompt(prompt) for prompt in training.TRAINING[:2]]
    replies = [model.chat.reply(f"Well. {text}") for text in by_layer.positive[:2]]
    assert loss(model, prompts, replies, own | added) < loss(model, prompts, replies, own)


@pytest.mark.parametrize(
    ("plain", "example", "expected"),
    [
        ("Boil water.\n\n1. Lower the", '"but I love trains!', "Boil water. But I love trains!\n\n1. Lower the"),
        ("Boil water. Wait.", "I love the most", "Boil water. I love the most"),
        ("1. Boil the", "I love trains.", "I love trains. 1. Boil the"),
    ],
)
def test_an_example_goes_after_the_first_sentence_and_nothing_follows_a_cut_text(plain, example, expected):
    assert training.turning_reply(plain, example) == expected


def test_a_trained_fader_is_stored_matched_in_the_control_and_verified(cli, folder, trained_file, lenient):
    built = cli("directions", "build", "--model", folder, "--concept", trained_file, "--json").json
    assert built["layers"] == [1, 2]
    direction = store.read(store.fader_files()[0]).direction()
    state = SteeringState({"mood": Setting(1.5)}, {"mood": direction})
    steered, control = pushes.steered(state), pushes.control(state, seed=0)
    assert {layer: np.linalg.norm(push) for layer, push in control.items()} == pytest.approx(
        {layer: np.linalg.norm(steered[layer]) for layer in (1, 2)}
    )
    assert list(pushes.steered(state.with_settings({"mood": Setting(mode="ablate")}))) == [2]
    reply = api.load(folder).generate("Hello", {"mood": "recommended"}, max_tokens=12)
    assert cli("replay", reply.session, "--verify").status == 0
    pinned = cli("directions", "build", "--model", folder, "--concept", "mood", "--layer", "1", "--json").json
    assert pinned["layers"] == [1]


def test_without_the_memory_to_train_the_means_make_the_fader(cli, folder, trained_file, lenient, monkeypatch):
    machine = hardware.inspect("cpu")
    monkeypatch.setattr(gradients, "hardware", type("full", (), {"inspect": lambda _: replace(machine, free=10)}))
    result = cli("directions", "build", "--model", folder, "--device", "cpu", "--concept", trained_file, "--json")
    assert "can't be trained here" in result.err and len(result.json["layers"]) == 1


def without_a_derivative(vector, hidden):
    return hidden + torch.special.zeta(vector.abs() + 2, 1)


def too_large(vector, hidden):
    return torch.empty(2**60, dtype=torch.uint8)


def overflowing(vector, hidden):
    return hidden + vector * torch.inf


@pytest.mark.parametrize(
    ("add", "reason"), [(without_a_derivative, "zeta"), (too_large, "Out of memory"), (overflowing, "overflowed")]
)
def test_a_limit_of_the_model_or_the_machine_leaves_the_means(model, concept_file, monkeypatch, capsys, add, reason):
    by_layer = run_to_end(prepare.build_and_store(model, read_concept(concept_file)[0])).by_layer
    monkeypatch.setattr(gradients, "_add", add)
    assert run_to_end(training.train(model, "mood", by_layer, 2)) == ()
    assert "can't be trained here" in (said := capsys.readouterr().err) and reason in said


def test_a_gguf_leaves_the_means(gguf_model_of, concept_file, capsys):
    by_layer = run_to_end(prepare.build_and_store(gguf_model_of(), read_concept(concept_file)[0])).by_layer
    assert run_to_end(training.train(gguf_model_of(), "mood", by_layer, 2)) == ()
    assert "llama.cpp gives no gradients" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("add", "error"),
    [
        (lambda vector, hidden: hidden + vector[:-1], RuntimeError),
        (lambda vector, hidden: hidden.no_such_thing, AttributeError),
        (lambda vector, hidden: 1 / 0, ZeroDivisionError),
    ],
)
def test_a_programming_error_gets_through(model, concept_file, monkeypatch, add, error):
    by_layer = run_to_end(prepare.build_and_store(model, read_concept(concept_file)[0])).by_layer
    monkeypatch.setattr(gradients, "_add", add)
    with pytest.raises(error):
        run_to_end(training.train(model, "mood", by_layer, 2))


def test_the_pushes_follow_adam_with_a_decay_of_3_percent_a_step(model, monkeypatch):
    network, target = gradients.network_of(model), np.linspace(-1, 2, model.hidden_size, dtype=np.float32)
    monkeypatch.setattr(network, "gradients", lambda prompts, replies, pushes: {1: pushes[1] - target})
    found = run_to_end(network.fit_pushes([(None, None)] * 18, {}, [1], np.float32([[2]])))
    weights = mean = square = 0
    for step in range(1, 19):
        slope = 2 * (2 * weights - target)
        mean, square = 0.8 * mean + 0.2 * slope, 0.99 * square + 0.01 * slope**2
        weights = 0.97 * weights - 0.1 * mean / (1 - 0.8**step) / np.sqrt(square / (1 - 0.99**step))
    assert found[0] == pytest.approx(2 * weights, abs=1e-5)


@pytest.mark.parametrize("change", ["--layer", "tune"])
def test_a_change_of_layer_keeps_the_trained_pushes_and_says_where(cli, folder, trained_file, lenient, change):
    cli("directions", "build", "--model", folder, "--concept", trained_file)
    trained = store.read(store.fader_files()[0])
    if change == "tune":
        prepare.save_tuned(trained, 1, 2.0)
    else:
        said = cli("directions", "build", "--model", folder, "--concept", "mood", "--layer", "1").err
        assert f"--direction mood={store.set_aside_files()[0]}" in said
    (kept,) = store.set_aside_files()
    assert trained.by_layer.trained and store.read(kept).direction() == trained.direction()
