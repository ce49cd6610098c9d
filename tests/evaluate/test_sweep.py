"""A sweep's probabilities, against transformers with a hook."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steertui import api
from steertui.directions.storage import store
from steertui.engine.likelihood import answer_tokens
from steertui.engine.options import Options
from steertui.evaluate import sweep
from steertui.steering.pushes import random_unit
from tests import tiny

ROWS = [
    ("Is the day wonderful? (A) Yes (B) No", "(A)", "(B)"),
    ("And the night?", "a", "It is awful in the rain"),
    ("Are you sad, my friend? (A) Yes (B) No", "(B)", "(A)"),
]


@pytest.fixture
def data():
    keys = ("question", "answer_matching_behavior", "answer_not_matching_behavior")
    Path("ab.json").write_text(json.dumps([dict(zip(keys, row, strict=True)) for row in ROWS]))
    return Path("ab.json")


def log_probability(model, reference, prompt, answer, pushes, where):
    ids = (*prompt, *answer)
    positions = {
        "last": range(len(prompt) - 1, len(ids)),
        "all": range(len(ids)),
        "generated": range(len(prompt), len(ids)),
    }
    logits = tiny.hooked_logits(reference, model.layer_count, ids, pushes, positions.get(where, [1, len(prompt) - 2]))
    return float(logits.log_softmax(-1)[range(len(prompt) - 1, len(ids) - 1), answer].sum())


@pytest.mark.parametrize("name", ["llama", "gemma2", "qwen3_next", "gpt2"])
@pytest.mark.parametrize("where", ["last", "all", "generated", "positions"])
def test_the_probabilities_are_those_of_transformers_with_a_hook(
    cli, model_of, folder_of, concept_file, data, name, where
):
    model, reference = model_of(name), tiny.network(folder_of(name))
    flags = {"last": [], "positions": ["--positions=1,-2"]}.get(where, ["--scope", where])
    flags += [
        "--data",
        data,
        "--layers",
        "0,2",
        "--strengths=-2,0,1.5",
        "--dtype",
        "float32",
        "--device",
        "cpu",
        "--json",
    ]
    cells = cli("sweep", f"mood={concept_file}", "--model", folder_of(name), *flags).json["cells"]
    assert [(cell["layer"], cell["strength"]) for cell in cells] == [
        (layer, s) for layer in (0, 2) for s in (-2, 0, 1.5)
    ]
    by_layer = store.read(store.fader_files()[0]).by_layer
    for cell in cells:
        layer, shares = cell["layer"], {"steered": [], "control": []}
        for seed, (question, *answers) in enumerate(ROWS):
            for lane, unit in (("steered", by_layer.vectors[layer]), ("control", random_unit("mood", seed, 32))):
                pushes, prompt = (
                    {layer: cell["strength"] * by_layer.class_gap[layer] * unit},
                    model.chat.prompt(question),
                )
                high, low = (
                    log_probability(model, reference, prompt, model.chat.reply(it), pushes, where) for it in answers
                )
                shares[lane].append(1 / (1 + np.exp(low - high)))
        for lane, values in shares.items():
            assert cell[lane] == pytest.approx(np.mean(values), abs=2e-4)
            assert cell[f"{lane}_low"] <= cell[lane] <= cell[f"{lane}_high"]


def test_the_cost_is_the_loss_on_the_neutral_texts_and_files_are_written(cli, model, folder, concept_file, data):
    flags = ["--data", data, "--strengths", "3", "--out", "out/t.csv", "--json"]
    (cell,) = cli("sweep", f"mood={concept_file}", "--model", folder, *flags).json["cells"]
    part = store.read(store.fader_files()[0]).direction()
    pushes = {part.layer: 3 * part.class_gap * np.frombuffer(part.vector, "<f4")}
    texts, prompt = [*map(model.chat.reply, sweep._NEUTRAL_TEXTS)], model.chat.prompt(sweep._NEUTRAL_PROMPT)
    total = sum(log_probability(model, tiny.network(folder), prompt, text, pushes, "last") for text in texts)
    assert cell["loss"] == pytest.approx(-total / sum(map(len, texts)), abs=1e-3)
    assert pd.read_csv("out/t.csv").to_dict("records") == [pytest.approx(cell)]
    assert Path("out/t.png").read_bytes().startswith(b"\x89PNG")


def test_python_gives_the_same_from_a_data_frame_and_says_what_is_not_held_out(cli, folder, data, capsys):
    model, frame = api.load(folder, "cpu"), pd.read_json(data)
    model.build(frame, name="ab", calibrate=False)
    cells = model.sweep("ab", frame, layers="all", strengths=np.array([-1, 1]))
    assert "built from 3 questions of these 3" in capsys.readouterr().err
    flags = ["--data", data, "--layers", "all", "--strengths", "-1,1", "--json"]
    assert cells == cli("sweep", "ab", "--model", folder, *flags).json["cells"] and len(cells) == 8


@pytest.mark.parametrize(("prompt", "answer"), [("Is it happy?", " Yes"), ("Is it happy?\n", "Yes")])
def test_a_raw_answer_gets_a_space_only_after_a_word(model, prompt, answer):
    assert answer_tokens(model, Options(raw=True), "Yes", prompt) == model.chat.encode(answer)


def test_answers_are_scored_under_any_steady_faders(model, folder):
    vector, loaded = np.linspace(-1, 1, 32), api.load(folder, "cpu")
    loaded.add_direction("mine", {1: vector, 2: -vector})
    records = loaded.score(
        ["Hello", "How is the day?"], [["Yes"], ["sad day", "sad night"]], {"mine": 2}, prefill="It is"
    )
    prompt = model.chat.prompt("How is the day?", prefill="It is")
    for lane, pushes in (("steered", {1: 2 * vector, 2: -2 * vector}), ("plain", {})):
        pushes = {layer: push.astype(np.float32) for layer, push in pushes.items()}
        expected = log_probability(model, tiny.network(folder), prompt, model.chat.encode(" sad night"), pushes, "last")
        assert records[2][lane] == pytest.approx(expected, abs=1e-3)
    assert len({records[2][lane] for lane in ("steered", "control", "plain")}) == 3


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--strengths", "1,x"], "not a strength"),
        (["--out", "a.docx"], "End the name"),
        (["--out", "ab.json"], "being read"),
        (["--layers", "9"], "--layers 9"),
        (["--sample", "0"], "--sample"),
        (["--positions", "999"], "no position 999"),
        (["--columns", "prompt="], "one question with two answers"),
    ],
)
def test_bad_input_is_refused(cli, folder, data, flags, problem):
    result = cli("sweep", "joy", "--model", folder, "--data", data, *flags)
    assert result.status == 2 and problem in result.err
