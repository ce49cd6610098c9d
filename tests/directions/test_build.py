from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.concepts.concept import Concept
from steertui.directions import prepare
from steertui.directions.building.build import build, summarise
from steertui.directions.storage import store
from steertui.inputs.yaml_file import read_yaml
from tests import tiny


@pytest.fixture
def concept(concept_file):
    return read_yaml(concept_file, Concept)


def expected(model, sides):
    """The difference of means at layer 1. Each side is a list of (tokens, how many of the last count)."""
    network = tiny.network(model.setup.model)

    def mean(ids, count):
        with torch.no_grad():
            return network(torch.tensor([ids]), output_hidden_states=True).hidden_states[2][0, -count:].mean(0)

    positive, negative = (torch.stack([mean(*it) for it in side]).mean(0) for side in sides)
    return (positive - negative).numpy()


def push(built):
    return built.vectors[1] * built.class_gap[1]


def test_pairs_give_the_difference_of_means_over_the_replies(model, concept):
    chat = model.chat
    sides = [
        [
            (chat.prompt(pair.prompt) + chat.encode(it), len(chat.encode(it)))
            for pair, it in zip(concept.pairs, side, strict=True)
        ]
        for side in concept.sides()
    ]
    np.testing.assert_allclose(push(run_to_end(build(model, concept))), expected(model, sides), atol=1e-3)


def test_prompt_sets_give_the_difference_of_means_over_the_last_tokens(model):
    prompts = {
        "positive": ["a happy day", "wonderful", "my friend"],
        "negative": ["sad", "awful rain"],
        "last_tokens": 3,
    }
    concept = Concept(name="sets", prompts=prompts)
    sides = [[(model.chat.prompt(text), 3) for text in side] for side in concept.sides()]
    np.testing.assert_allclose(push(run_to_end(build(model, concept))), expected(model, sides), atol=1e-3)


def test_system_prompts_have_the_model_write_both_sides(model):
    system = {"positive": "Be happy.", "negative": "Be sad.", "questions": ["How is the day?", "And the night?"]}
    network, sides = tiny.network(model.setup.model), []
    for side in ("positive", "negative"):
        prompts = [torch.tensor([model.chat.prompt(it, system[side])]) for it in system["questions"]]
        written = [network.generate(it, do_sample=False, repetition_penalty=1.0, max_new_tokens=32) for it in prompts]
        sides.append([(it[0].tolist(), 32) for it in written])
    built = run_to_end(build(model, Concept(name="told", system=system)))
    np.testing.assert_allclose(push(built), expected(model, sides), atol=1e-3)


def test_d_prime_is_held_out_so_noise_shows_no_separation():
    positive, negative = np.random.default_rng(0).standard_normal((2, 32, 20, 500)).astype(np.float32)
    # In sample, these two clouds of noise lie about 5.6 standard deviations apart.
    assert abs(summarise("noise", positive, negative, ([], [])).d_prime.mean()) < 0.3
    positive[..., 0] += 20
    assert summarise("signal", positive, negative, ([], [])).d_prime.mean() == pytest.approx(20, rel=0.1)


def test_sides_that_are_the_same_to_the_model_are_refused():
    same = np.ones((4, 2, 8), np.float32)
    with pytest.raises(UserError, match="the same to this model"):
        summarise("same", same, same, ([], []))


def test_a_stored_direction_serves_only_the_same_concept_model_and_precision(model, model_of, concept):
    record = run_to_end(prepare.build_and_store(model, concept))
    assert prepare.find_stored(model, concept).direction() == record.direction()
    assert prepare.find_stored(model, concept.model_copy(update={"pairs": concept.pairs[1:]})) is None
    assert prepare.find_stored(model_of(seed=1), concept) is None
    assert prepare.find_stored(model_of(dtype="bfloat16"), concept) is None


def test_a_direction_from_another_model_of_the_same_width_is_refused(model, model_of, concept):
    path = store.path_of(run_to_end(prepare.build_and_store(model, concept)))
    with pytest.raises(UserError, match="direction for another model"):
        prepare.from_file(model_of(seed=1), "mood", path)


def test_damaged_foreign_and_newer_files_are_refused(model, concept, tmp_path):
    record = run_to_end(prepare.build_and_store(model, concept))
    path = store.path_of(record)
    store.update(
        record, lambda _: replace(record, by_layer=replace(record.by_layer, vectors=record.by_layer.vectors * np.nan))
    )
    with pytest.raises(UserError, match="damaged"):
        store.read(path)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(UserError, match="not a whole direction"):
        store.read(path)
    save_file({"v": np.ones(1)}, path)
    with pytest.raises(UserError, match="not a steertui direction"):
        store.read(path)
    save_file({"v": np.ones(1)}, path, {"steertui": "{}", "format": "5"})
    with pytest.raises(UserError, match="direction format 5"):
        prepare.find_stored(model, concept)


def test_one_pair_of_texts_is_read_at_its_own_tokens(model):
    concept = Concept(name="pair", texts={"positive": [" happy day"], "negative": [" "]})
    sides = [[((0, *model.chat.encode(side[0])), len(model.chat.encode(side[0])))] for side in concept.sides()]
    np.testing.assert_allclose(push(run_to_end(build(model, concept))), expected(model, sides), atol=1e-3)


@pytest.mark.parametrize(("tokens", "kept"), [("last", " is {} today"), ("first-different", " is {}")])
def test_the_token_that_is_read_can_be_chosen(model, tokens, kept):
    pair = {"prompt": "Hello", "positive": "The day is happy today", "negative": "The day is sad today"}
    ids = [model.chat.prompt("Hello") + model.chat.encode("The day" + kept.format(it)) for it in ("happy", "sad")]
    built = run_to_end(build(model, Concept(name="one", pairs=[pair], tokens=tokens)))
    np.testing.assert_allclose(push(built), expected(model, [[(it, 1)] for it in ids]), atol=1e-3)


def test_the_means_take_in_the_examples_that_are_not_kept(model, concept, monkeypatch):
    whole = run_to_end(build(model, concept))
    monkeypatch.setattr("steertui.directions.building.build._KEPT", 2)
    np.testing.assert_allclose(push(run_to_end(build(model, concept))), push(whole), atol=1e-4)


@pytest.mark.parametrize("count", [6, 40])
def test_pca_and_logistic_regression_are_those_of_scikit_learn(count):
    positive, negative = np.random.default_rng(0).standard_normal((2, count, 1, 10)).astype(np.float32)
    positive += np.arange(10, dtype=np.float32) / 4
    inputs, centres = np.concatenate([positive, negative])[:, 0], np.tile((positive + negative)[:, 0] / 2, (2, 1))
    regression = LogisticRegression(C=0.1).fit(scale(inputs.astype(float)), [1] * count + [0] * count)
    for method, vector in (
        ("pca", PCA(1).fit(inputs - centres).components_[0]),
        ("logistic", regression.coef_[0] / inputs.std(0)),
    ):
        built = summarise("x", positive, negative, ([], []), method)
        assert abs(built.vectors[0] @ vector) / np.linalg.norm(vector) == pytest.approx(1, abs=1e-4)
        assert built.class_gap[0] == pytest.approx((positive - negative).mean(0)[0] @ built.vectors[0], rel=1e-4)


def test_the_choices_are_recorded_and_make_another_direction(cli, folder, concept_file, lenient):
    flags = ["directions", "build", "--model", folder, "--concept", concept_file, "--layer", "1", "--json"]
    usual, chosen = cli(*flags).json, cli(*flags, "--name", "other", "--method", "PCA", "--tokens", "last").json
    assert (usual["method"], chosen["name"], chosen["method"], chosen["tokens"]) == ("mean", "other", "pca", "last")
    assert "by PCA at their last token" in cli("directions", "show", "other", "--model", folder).out
    assert "'mean', 'pca', 'logistic' or 'trained'" in cli(*flags, "--method", "svm").err
