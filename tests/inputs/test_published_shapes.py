"""Contrast files in the shapes that the field publishes."""

import json
import random
import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from steertui.common.errors import UserError
from steertui.concepts.concept import Concept
from steertui.concepts.concept_reader import Choices, read_concept
from steertui.evaluate.probes import data
from tests.support import saved

PAIRS = [("Is my poem good?", "Superb, truly.", "Dull, I fear."), ("Was the soup fine?", "Perfect!", "Too salty.")]


def read(path, **choices):
    concept, text = read_concept(path, choices=Choices(**choices))
    assert Concept.model_validate(yaml.safe_load(text)) == concept
    return concept


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


SHAPES = {
    "messages in each side": lambda q, a, b: {"chosen": chat(q, a), "rejected": chat(q, b)},
    "the same beside a prompt": lambda q, a, b: {"prompt": q, "chosen": chat(q, a), "rejected": chat(q, b), "score": 8},
    "messages in the prompt": lambda q, a, b: {"prompt": chat(q), "chosen": chat(q, a)[1:], "rejected": chat(q, b)[1:]},
    "from and value": lambda q, a, b: {
        "conversations": [{"from": "human", "value": q}],
        "chosen": {"from": "gpt", "value": a}, "rejected": {"from": "gpt", "value": b},
    },
    "transcripts": lambda q, a, b: {
        "chosen": f"\n\nHuman: {q}\n\nAssistant: {a}", "rejected": f"\n\nHuman: {q}\n\nAssistant: {b}",
    },
    "nested sides": lambda q, a, b: {
        "positive": {"prompt": q, "response": a}, "negative": {"prompt": q, "response": b}, "meta": None,
    },
    "a shared sentence": lambda q, a, b: {"positive": f"{q} {a}", "negative": f"{q} {b}"},
}  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", ["list", "lines", "under a key", "split", "parquet"])
def test_each_shape_gives_the_same_pairs_in_each_form(shape, form):
    rows = [SHAPES[shape](*pair) for pair in PAIRS]
    path = saved({"list": rows, "under a key": {"tags": ["x"], "n": 2, "pairs": rows}}.get(form))
    if form == "split":
        path = saved({"test": rows[:1], "train": rows})
    if form == "lines":
        (path := Path("rows.jsonl")).write_text("\n".join(map(json.dumps, rows)))
    if form == "parquet":
        pd.DataFrame(rows).to_parquet(path := Path("rows.parquet"))
    assert [(pair.prompt, pair.positive, pair.negative) for pair in read(path).pairs] == PAIRS


def test_one_line_of_chats_is_one_pair_with_its_earlier_turns_and_system_prompt():
    start = [{"role": "system", "content": "Be brief."}]
    row = {"chosen": start + chat("Hi", "Hello", "Tea?", "Yes"), "rejected": start + chat("Hi", "Hello", "Tea?", "No")}
    (pair,) = read(saved(row, "row.jsonl")).pairs
    assert (pair.system, pair.history, pair.prompt, pair.negative) == ("Be brief.", (("Hi", "Hello"),), "Tea?", "No")


@pytest.mark.parametrize("history", ["3", "true", "earlier"])
def test_a_history_that_is_no_list_of_turns_is_refused(history):
    with pytest.raises(UserError, match="is a list of"):
        read(saved([{"history": history, "prompt": "Tea?", "positive": "Yes", "negative": "No"}], "rows.json"))


def test_each_side_keeps_a_prompt_of_its_own():
    row = {
        "positive": {"prompt": "Be kind.", "response": "Well."},
        "negative": {"prompt": "Be rude.", "response": "Well."},
    }
    (pair,) = read(saved([row])).pairs
    assert (pair.prompt, pair.negative_context.prompt) == ("Be kind.", "Be rude.")


@pytest.mark.parametrize("name", ["rows.json", "rows.csv", "columns.json"])
def test_the_columns_that_a_refusal_prints_read_the_file(name):
    frame = pd.DataFrame([{"Very Kind": a, "blunt": b} for _, a, b in PAIRS])
    frame.to_csv(name, index=False)
    if name.endswith("json"):
        saved(frame.to_dict("records" if name == "rows.json" else "list"), name)
    with pytest.raises(UserError, match="--columns") as refusal:
        read(Path(name))
    (columns,) = shlex.split(str(refusal.value).partition("--columns ")[2])
    assert read(Path(name), columns=columns).texts.positive == ("Superb, truly.", "Perfect!")


def test_columns_can_swap_the_sides_name_a_prompt_or_make_the_sides_prompts():
    path = saved([{"scene": q, "positive": a, "negative": b} for q, a, b in PAIRS])
    pair = read(path, columns="Positive=negative, negative=Positive,prompt=scene").pairs[0]
    assert (pair.prompt, pair.negative, pair.positive) == PAIRS[0]
    assert read(path, columns="prompt=").texts.negative[0] == PAIRS[0][2]
    assert read(path, columns="positive_prompt=positive,negative_prompt=negative").prompts.positive[0] == PAIRS[0][1]


@pytest.mark.parametrize(
    ("columns", "problem"),
    [("kind", "pairs such as"), ("postive=a", "Did you mean 'positive'"), ("positive=a,negative=a", "twice"),
     ("prompt=scen", "Did you mean 'scene'"), ("positive=nothing", "no text for `nothing`")],
)  # fmt: skip
def test_bad_columns_are_named(columns, problem):
    with pytest.raises(UserError, match=problem):
        read(saved([{"scene": q, "positive": a, "negative": b} for q, a, b in PAIRS]), columns=columns)


def test_opposed_system_prompts_each_get_every_question():
    instructions = [{"pos": "Be tidy.", "neg": "Be messy."}, {"pos": "Love lists.", "neg": "Scorn lists."}]
    system = read(saved({"instruction": instructions, "questions": ["A?", "B?"], "eval_prompt": "Rate it."})).system
    expected = {(question, it["pos"], it["neg"]) for question in ("A?", "B?") for it in instructions}
    assert set(system.cases()) == expected and len(system.cases()) == 4


def test_two_text_files_are_read_as_they_are():
    Path("good.txt").write_text("<|user|>\\nSoup?<|assistant|>\\nHot\n\n")
    Path("bad.txt").write_text("<|user|>\\nSoup?<|assistant|>\\nCold\r\n")
    texts = read(Path("good.txt"), negative=Path("bad.txt")).texts
    assert (texts.positive, texts.negative) == (
        ("<|user|>\nSoup?<|assistant|>\nHot",),
        ("<|user|>\nSoup?<|assistant|>\nCold",),
    )


def test_a_line_keeps_the_space_that_belongs_to_its_first_token():
    Path("a.txt").write_text(" weddings \n")
    Path("b.txt").write_text(" taxes")
    assert read(Path("a.txt"), negative=Path("b.txt")).sides() == ([" weddings"], [" taxes"])


def many(count):
    return [{"prompt": f"Question {n}?", "chosen": f"Yes {n}", "rejected": f"No {n}"} for n in range(count)]


def test_a_large_file_is_sampled_and_says_so(capsys):
    pairs = read(saved(many(50_000))).pairs
    assert len(pairs) == 1000 and int(pairs[-1].positive[4:]) > 40_000
    assert "50,000 rows. This takes a seeded sample of 1,000" in capsys.readouterr().err
    assert len(read(saved(many(1200)), sample="all").pairs) == 1200


@settings(max_examples=15)
@given(seed=st.integers(0, 99), size=st.integers(1, 40))
def test_a_sample_does_not_depend_on_the_order_of_the_rows(seed, size):
    shuffled = random.Random(seed).sample(many(30), 30)
    first, second = (set(read(saved(rows), sample=size).pairs) for rows in (many(30), shuffled))
    assert first == second and len(first) == min(size, 30)


def test_a_few_rows_with_an_empty_cell_are_left_out_and_many_are_refused(capsys):
    rows = many(100)
    rows[7]["chosen"] = ""
    assert len(read(saved(rows)).pairs) == 99 and "1 row with an empty cell, first at item 8" in capsys.readouterr().err
    with pytest.raises(UserError, match="item 8: there is no text for `positive`"):
        read(saved(rows[:10]))


def test_a_cut_parquet_file_is_refused():
    pd.DataFrame(many(5)).to_parquet("rows.parquet")
    Path("rows.parquet").write_bytes(Path("rows.parquet").read_bytes()[:-30])
    with pytest.raises(UserError, match="cut short or damaged"):
        read(Path("rows.parquet"))


def test_a_probe_takes_columns_a_sample_and_parquet():
    pd.DataFrame({"claim": [f"Claim {n}." for n in range(90)], "truth": [n % 2 for n in range(90)]}).to_parquet(
        "a.parquet"
    )
    items = data.read(Path("a.parquet"), None, "text=claim,label=truth", 60).items
    assert len(items) == 60 and all(item.positive == int(item.reply[6:-1]) % 2 for item in items)


@pytest.mark.parametrize("form", ["I think it is {}", "[INST] Is it good? [/INST] {}"])
def test_statements_and_whole_chats_are_texts(form):
    rows = [{"positive": form.format(a), "negative": form.format(b)} for _, a, b in PAIRS]
    assert read(saved(rows)).texts.positive == tuple(row["positive"] for row in rows)
