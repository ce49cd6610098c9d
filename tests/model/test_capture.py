import numpy as np
import pytest
import torch

from steertui.model.activations import Example, capture
from tests import tiny
from tests.support import watching


@pytest.mark.parametrize("chunk", [1, 20, 1000])
def test_means_are_those_of_each_example_alone_at_any_batch_size(any_model, chunk):
    shared = (0, *range(20, 30))
    examples = [
        Example((*shared, 40, 41), (50, 51, 52)),
        Example((*shared, 40, 41), (53,)),
        Example((*shared, 42, 43), (54, 55)),
        Example(shared, tuple(range(60, 75))),
    ]
    means = {index: mean for found in capture(any_model, examples, chunk) for index, mean in found.items()}
    network = tiny.network(any_model.setup.model)
    for index, example in enumerate(examples):
        with torch.no_grad():
            states = network(torch.tensor([example.context + example.span]), output_hidden_states=True).hidden_states
        # Entry i + 1 is the output of layer i. The last has been through the final norm.
        expected = torch.stack([*map(tiny.stream, states[1:-1])])[:, 0, len(example.context) :].mean(1)
        np.testing.assert_allclose(means[index][:-1], expected, atol=2e-4, rtol=1e-3)


def test_an_enormous_token_stays_out_of_the_mean_even_alone_in_its_pass(model, monkeypatch):
    monkeypatch.setattr("steertui.model.model.chunk_for", lambda parameters, device: 4)
    span = (50, 51, 52, 53)
    with watching(model, 0, lambda hidden, push: np.float32(1e4 * (hidden.shape[1] == 1))):
        longer, shorter = (list(capture(model, [Example((0, 9), it)], 4))[-1][0] for it in ((*span, 54), span))
    assert np.array_equal(longer, shorter)
