import re
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from steertui import api


@pytest.mark.real
def test_the_documented_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert len(blocks) == 4 and names["again"] == names["reply"]


def test_capture_gives_the_layers_outputs(folder, model):
    ids = torch.tensor([[0, *model.chat.encode("The day is awful.")]])
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = torch.cat(network(ids, output_hidden_states=True).hidden_states).detach()[[3, 1], 1:]
    assert np.allclose(api.load(folder, "cpu").capture("The day is awful.", layers=[2, 0]), expected, atol=1e-3)


def test_a_built_direction_steers_at_its_layer_and_each_call_starts_afresh(folder, concept_file):
    model = api.load(folder, "cpu")
    assert model.build(concept_file, layer=1).layer == 1
    pushed, plain = model.generate("Hi", {"mood": 9}, max_tokens=8), model.generate("Hi", max_tokens=8)
    assert pushed.lanes["steered"] != pushed.lanes["plain"] == plain.lanes["steered"]


@pytest.mark.parametrize(
    "how", [{"strengths": {"jo": 1}}, {"strengths": {"joy": 1e9}}, {"max_token": 3}, {"scope": "x"}]
)
def test_bad_input_raises_a_user_error(folder, how):
    with pytest.raises(api.UserError):
        api.load(folder, "cpu").generate("Hi", **how)
