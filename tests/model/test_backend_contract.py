"""What every back end must do, checked through its interface alone. To add a back end, add it to `any_path`."""

import numpy as np
import pytest
import torch

from steertui.model.backends.interface import RowQuery, TokenQuery
from steertui.model.backends.sampling import sample
from steertui.model.backends.transformers.push_hooks import find
from steertui.model.sampling_settings import SamplingSettings
from tests import tiny

TOKENS = np.random.default_rng(0).integers(4, 300, (3, 20)).tolist()
PUSH = np.random.default_rng(1).standard_normal((3, 1, 32)).astype(np.float32) * [[[3]], [[0]], [[-2]]]
PUSH = PUSH.astype(np.float32)


@pytest.fixture
def backend(any_path):
    return any_path.backend


@pytest.fixture
def close(any_path):
    """Whether two results differ only by the rounding of this precision."""
    most = 1e-4 if any_path.setup.dtype == "float32" else 0.05
    return lambda found, expected: np.linalg.norm(found - expected) <= most * np.linalg.norm(expected)


def test_logits_and_layers_are_those_of_transformers_with_a_plain_hook(any_model):
    network = tiny.network(any_model.setup.model)
    expected = {}
    for layer, block in enumerate(find(network, any_model.layer_count)):

        def hook(module, inputs, output, layer=layer):
            hidden = tiny.stream(output)
            hidden += torch.from_numpy(PUSH) * (layer == 1)
            expected[layer] = hidden.numpy().copy()

        block.register_forward_hook(hook)
    with torch.no_grad():
        logits = network(torch.tensor(TOKENS)).logits[:, -1]
    output = any_model.backend.batch().forward(TOKENS, {1: PUSH}, range(any_model.layer_count))
    np.testing.assert_allclose(output.logits, logits, atol=2e-3)
    for layer, hidden in expected.items():
        np.testing.assert_allclose(output.layers[layer], hidden, atol=2e-3)


def test_it_gives_float32_arrays_of_just_what_was_asked_for(backend):
    output = backend.batch().forward(TOKENS, capture=[0, 3])
    assert (output.logits.shape, output.logits.dtype) == ((3, backend.vocabulary), np.float32)
    assert {layer: (it.shape, it.dtype) for layer, it in output.layers.items()} == dict.fromkeys(
        (0, 3), ((3, 20, 32), np.float32)
    )
    assert not backend.batch().forward(TOKENS, logits=False).logits.size


def test_capturing_changes_nothing_and_a_later_pass_leaves_an_output_alone(backend):
    first = [row[:1] for row in TOKENS]
    batch = backend.batch()
    output = batch.forward(first, capture=[2])
    hidden = output.layers[2].copy()
    batch.forward([row[1:2] for row in TOKENS], capture=[2])
    assert np.array_equal(output.logits, backend.batch().forward(first).logits)
    assert np.array_equal(output.layers[2], hidden)


def test_a_push_reaches_only_its_own_rows_and_its_own_pass(backend):
    plain = backend.batch().forward(TOKENS).logits
    pushed = backend.batch().forward(TOKENS, {1: PUSH}).logits
    assert [np.array_equal(*rows) for rows in zip(plain, pushed, strict=True)] == [False, True, False]
    assert np.array_equal(backend.batch().forward(TOKENS).logits, plain)


def test_a_push_may_be_computed_from_the_layers_output(backend):
    seen = []
    computed = backend.batch().forward(TOKENS, {1: lambda hidden: seen.append(hidden.copy()) or PUSH}).logits
    assert np.array_equal(computed, backend.batch().forward(TOKENS, {1: PUSH}).logits)
    assert np.array_equal(seen[0], backend.batch().forward(TOKENS, capture=[1]).layers[1])


def test_a_push_that_fails_leaves_the_back_end_usable(backend):
    plain = backend.batch().forward(TOKENS).logits
    with pytest.raises(ZeroDivisionError):
        backend.batch().forward(TOKENS, {1: lambda hidden: 1 / 0})
    assert np.array_equal(backend.batch().forward(TOKENS).logits, plain)


def test_a_text_may_be_cut_into_passes_and_padded(backend, close):
    batch, rows = backend.batch([0, 5]), [TOKENS[0], [7] * 5 + TOKENS[1][:15]]
    for start, end in ((0, 9), (9, 19), (19, 20)):
        logits = batch.forward([row[start:end] for row in rows]).logits
    assert close(logits[0], backend.batch().forward([TOKENS[0]]).logits[0])
    assert close(logits[1], backend.batch().forward([TOKENS[1][:15]]).logits[0])


def test_logits_at_each_position_are_those_of_transformers(any_model):
    with torch.no_grad():
        expected = tiny.network(any_model.setup.model)(torch.tensor(TOKENS)).logits
    np.testing.assert_allclose(any_model.backend.batch().logits_at_each(TOKENS), expected, atol=2e-3)


def test_logits_at_each_position_are_those_of_a_pass_that_ends_there(backend, close):
    push = PUSH * (np.arange(20, dtype=np.float32) % 3)[:, None]  # [rows, positions, hidden size]
    batch = backend.batch()
    found = [
        batch.logits_at_each([row[start:end] for row in TOKENS], {1: push[:, start:end]})
        for start, end in ((0, 1), (1, 9), (9, 19))
    ]
    assert [(part.shape, part.dtype) for part in found] == [
        ((3, count, backend.vocabulary), np.float32) for count in (1, 8, 10)
    ]
    found.append(batch.forward([row[19:] for row in TOKENS], {1: push[:, 19:]}).logits[:, None])
    for end in (1, 5, 9, 19, 20):
        expected = backend.batch().forward([row[:end] for row in TOKENS], {1: push[:, :end]}).logits
        assert close(np.concatenate(found, axis=1)[:, end - 1], expected)


def test_a_fork_copies_rows_and_leaves_the_batch_alone(backend, close):
    batch = backend.batch()
    batch.forward([row[:15] for row in TOKENS], logits=False)
    forked = batch.fork([2, 2]).forward([TOKENS[2][15:], TOKENS[0][15:]]).logits
    whole = backend.batch().forward(TOKENS).logits
    assert close(forked[0], whole[2]) and not close(forked[1], whole[2])
    assert close(batch.forward([row[15:] for row in TOKENS]).logits, whole)


def test_a_prefix_is_offered_only_where_it_changes_no_bit(any_path, backend):
    batch = backend.batch()
    batch.forward(TOKENS, logits=False)
    prefix = batch.prefix(1, 12)
    assert (prefix is not None) == (batch.reusable(12) == 12) == any_path.backend.batch_invariant
    if prefix:
        assert np.array_equal(prefix.forward([TOKENS[1][12:]]).logits, backend.batch().forward([TOKENS[1]]).logits)


def test_a_step_gives_the_tokens_and_readings_of_its_own_logits(backend):
    rows = [
        RowQuery(0, None, None, (), TOKENS[0], 1.3, {3}),
        RowQuery(1, None, 7, (), (), 1.0, {0}),
        RowQuery(2, 0, None, (), (), 1.0, {3}),
    ]
    query = TokenQuery(rows, 4, 9, SamplingSettings(temperature=0.8, top_k=50), 1.0, 0.0, 0.0, 0.0)
    output = backend.batch().forward(TOKENS, {1: PUSH}, [2])
    sampled, layers = backend.batch().step(TOKENS, {1: PUSH}, [2], query)
    assert sampled == sample(output.logits, query) and np.array_equal(layers[2], output.layers[2])
    assert [it.token for it in sampled[1:]] == [7, sampled[0].token] and sampled[2].divergence > 0
