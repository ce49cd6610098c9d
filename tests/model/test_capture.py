import numpy as np
import pytest
import torch

from steertui.model.activations import Example, capture
from tests import tiny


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
        expected = torch.stack(states[1:-1])[:, 0, len(example.context) :].mean(1)
        np.testing.assert_allclose(means[index][:-1], expected, atol=2e-4, rtol=1e-3)
