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
    assert len(blocks) == 5 and names["again"] == names["reply"]


def test_capture_gives_the_layers_outputs(folder, model):
    ids = torch.tensor([[0, *model.chat.encode("The day is awful.")]])
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = torch.cat(network(ids, output_hidden_states=True).hidden_states).detach()[[3, 1], 1:]
    assert np.allclose(api.load(folder, "cpu").capture("The day is awful.", layers=[2, 0]), expected, atol=1e-3)


def test_capturing_many_texts_gives_each_ones_mean_or_last_token(folder):
    model, texts, prompts = api.load(folder, "cpu"), ["The day is awful.", "Hi"], ["How is it?", "Hello, my friend"]
    means, lasts = model.capture_many(texts, [3, 0]), model.capture_many(texts, prompts=prompts, tokens="last")
    for number, (text, prompt) in enumerate(zip(texts, prompts, strict=True)):
        assert np.allclose(means[number], model.capture(text, [3, 0]).mean(1), atol=1e-4)
        assert np.allclose(lasts[number], model.capture(text, prompt=prompt)[:, -1], atol=1e-4)


def test_a_notebook_gets_tinted_lanes_in_which_text_stays_text(folder):
    model = api.load(folder, "cpu")
    model.add_direction("mine", torch.ones(32, requires_grad=True), layer=1)
    html = model.generate("<img src=x>", {"mine": 2}, max_tokens=8, prefill="<script>")._repr_html_()
    assert "<img" not in html and "<script" not in html and "Random control" in html and "background:#" in html


def test_a_built_direction_steers_at_its_layer_and_each_call_starts_afresh(folder, concept_file):
    model = api.load(folder, "cpu")
    assert model.build(concept_file, layer=1).layer == 1
    pushed, plain = model.generate("Hi", {"mood": 9}, max_tokens=8), model.generate("Hi", max_tokens=8)
    assert pushed.lanes["steered"] != pushed.lanes["plain"] == plain.lanes["steered"]


BAD_CALLS = """
model.generate("Hi", {"jo": 1})
model.generate("Hi", {"joy": 1e9})
model.generate("Hi", {"joy": None})
model.generate("Hi", {1: 1})
model.generate("Hi", ["joy"])
model.generate("Hi", at={-1: {"joy": 1}})
model.generate("Hi", at={"3": {"joy": 1}})
model.generate("Hi", at={3: 1})
model.generate("Hi", at=[3])
model.generate("Hi", max_token=3)
model.generate("Hi", max_tokens="3")
model.generate("Hi", max_tokens=2.5)
model.generate("Hi", scope="x")
model.generate("Hi", system=3)
model.generate("Hi", seed=0.5)
model.generate("Hi", thinking="no")
model.generate("Hi", temperature="hot")
model.generate(None)
model.generate(["Hi"])
model.generate(chr(0xD83D))
model.capture(None)
model.capture(chr(0xD83D))
model.capture("Hi", layers=1)
model.capture("Hi", layers=[0.5])
model.capture("Hi", layers=[9])
model.capture("Hi", prompt=3)
model.tokens(3)
model.capture_many("Hi")
model.capture_many(["Hi", ""])
model.capture_many(["Hi"], prompts=["a", "b"])
model.capture_many(["Hi"], tokens="first")
model.generate_many([])
model.generate_many([chr(0xD83D)])
model.score(["Hi"], ["Yes"])
model.score(["Hi"], [["Yes"]], temperature=1)
model.score(["Hi"], [["Yes"]], {"joy": "ease:2"})
model.add_direction("v", [1.0, 2.0], 1)
model.add_direction("v", "text", 1)
model.add_direction("v", [float("nan")] * 32, 1)
model.add_direction("v", [1.0] * 32)
model.add_direction("joy", [1.0] * 32, 1)
model.sweep("joy", [])
model.sweep("joy", [1])
model.sweep("jo", [{"prompt": "a", "positive": "b", "negative": "c"}])
model.build([{"positive": "a", "negative": "b"}])
model.build("joy", method=3)
model.build(None)
model.build("joy", layer=1.5)
model.build("x" * 5000)
api.load(None)
api.load("")
api.load(folder, device=0)
api.load(folder, dtype=[])
api.load(folder, context=0)
api.load(folder, context="long")
api.read_session(None)
api.read_session("x" * 5000)
""".strip().splitlines()


@pytest.mark.parametrize("call", BAD_CALLS)
def test_bad_input_raises_a_user_error(folder, call):
    model = api.load(folder, "cpu")
    with pytest.raises(api.UserError):
        eval(call, {"api": api, "model": model, "folder": folder})


def test_numpys_numbers_are_as_good_as_pythons(folder):
    model = api.load(folder, "cpu")
    reply = model.generate("Hi", at={np.int64(2): {"joy": np.float32(2)}}, max_tokens=np.int64(4), temperature=0)
    assert reply.schedule == {0: {}, 2: {"joy": 2}}
    assert model.capture("Hi", layers=np.arange(2)).shape[0] == 2


@pytest.mark.real
def test_a_first_word_with_an_enormous_activation_stays_out_of_the_mean():
    model = api.load("tiny", "cpu", "float32")
    (tokens,) = model.capture("Snow, ice and frost.", [18])
    assert np.linalg.norm(tokens[0]) > 20 * np.linalg.norm(tokens[1])
    assert np.allclose(model.capture_many(["Snow, ice and frost."], [18])[0, 0], tokens[1:].mean(0), atol=1e-3)
