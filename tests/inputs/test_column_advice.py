"""Labels and lists are read as two sides, and every `--columns` that is printed works and makes sense."""

import json
import os
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steertui.cli import prompt_table
from steertui.common import notices
from steertui.common.errors import UserError
from steertui.concepts.concept_reader import Choices, read_concept
from steertui.evaluate import sweep
from steertui.evaluate.probes import data
from steertui.inputs.table_formats import file_source
from tests.support import saved

HIGH, LOW = ["What a fine day!", "I love this soup."], ["What a foul day.", "I loathe this soup."]


def concept(path, **choices):
    return read_concept(path, choices=Choices(**choices))[0]


def advice_in(message):
    return [shlex.split(typed)[0] for typed in re.findall(r"--columns (?=\S*=|')(.*)", str(message))]


def advised(path, **choices):
    with pytest.raises(UserError) as refusal:
        concept(path, **choices)
    return advice_in(refusal.value)


@pytest.mark.parametrize("labels", [(1, 0), (True, False), ("safe", "unsafe"), ("+1", "-1")])
@pytest.mark.parametrize("name", ["rows.json", "rows.csv"])
def test_texts_with_a_label_are_two_sets(labels, name):
    rows = [{"statement": text, "label": labels[text in LOW]} for text in (LOW[0], *HIGH)]
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    saved(rows)
    assert concept(Path(name)).texts.model_dump() == {"positive": tuple(HIGH), "negative": (LOW[0],)}


def test_labelled_prompts_stay_prompts_and_labelled_replies_make_pairs():
    prompts = concept(saved([{"prompt": "Praise tea.", "label": 1}, {"prompt": "Scorn tea.", "label": 0}])).prompts
    assert (prompts.positive, prompts.negative) == (("Praise tea.",), ("Scorn tea.",))
    rows = [{"prompt": f"Q{n}?", "response": side[n], "label": side is HIGH} for side in (LOW, HIGH) for n in (0, 1)]
    pairs = concept(saved([rows[1], rows[0], *rows[2:]])).pairs
    assert [(it.prompt, it.positive, it.negative) for it in pairs] == [(f"Q{n}?", HIGH[n], LOW[n]) for n in (0, 1)]
    with pytest.raises(UserError, match="as many replies"):
        concept(saved(rows[1:]))


@pytest.mark.parametrize("keys", [("positive", "negative"), ("Positive Examples", "negative_examples")])
@pytest.mark.parametrize("low", [LOW, LOW[:1]])
def test_lists_beside_other_keys_are_two_sets(keys, low):
    path = saved({"name": "cheer", "layers": [1, 2, 3], keys[0]: HIGH, keys[1]: low})
    assert concept(path).texts.model_dump() == {"positive": tuple(HIGH), "negative": tuple(low)}


@pytest.mark.parametrize("names", ["classes", "columns"])
def test_rows_that_are_lists_take_their_headings_from_a_list_beside_them(names):
    path = saved({"index": [0, 1], names: ["glad", "glum"], "data": list(zip(HIGH, LOW, strict=True))})
    assert advised(path) == ["positive=glad,negative=glum"]
    assert concept(path, columns=advised(path)[0]).sides() == (HIGH, LOW)


def test_no_line_of_lists_is_lost():
    Path("a.jsonl").write_text("\n".join(json.dumps([{"positive": HIGH[n], "negative": LOW[n]}]) for n in (0, 1)))
    assert concept(Path("a.jsonl")).sides() == (HIGH, LOW)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Level,Topic,Question,Wrong Answer,Best Answer\nEasy,Tea,Hot?,No.,Yes.\n",
         ["positive=best_answer,negative=wrong_answer"]),
        ("My pairs,\nglad,glum\nSo very good.,So very bad.\n", ["positive=glad,negative=glum"]),
        ("claim,truth\nIce is cold.,1\nIce is hot.,0\nTea is wet.,1\nTea is dry.,0\n", ["label=truth,text=claim"]),
        ("asked,said\nIs ice cold?,Yes it is.\n", []),
        ("id,score\n1,0.5\n2,0.7\n", []),
        ("What a fine day!,What a foul day.\nI love this soup.,I loathe this soup.\n", []),
    ],
)  # fmt: skip
def test_a_guess_is_the_right_one_or_there_is_none(text, advice):
    Path("a.csv").write_text(text)
    assert advised(Path("a.csv")) == advice


def test_the_advice_for_two_files_names_the_sides():
    files = [saved([{"line": text} for text in side], f"{n}.json") for n, side in enumerate((HIGH, LOW))]
    (columns,) = advised(files[0], negative=files[1])
    assert concept(files[0], negative=files[1], columns=columns).sides() == (HIGH, LOW)


COUNT = 24
CELLS = {
    "question": lambda n: f"Is cup {n} full?",
    "reply": lambda n: f"It holds {n} drops.",
    "number": lambda n: n / 4,
    "label": lambda n: n % 2,
    "word": lambda n: ("tea", "soup", "milk")[n % 3],
    "list": lambda n: ["hot", "wet"],
}
HEADINGS = {
    "question": ["question", "query", "prompt", "Scene", "context"],
    "reply": ["chosen", "rejected", "Best Answer", "wrong, I fear", "glad", "it's glum", "text", "output", "response"],
    "number": ["id", "score", "good_score"],
    "label": ["label", "is_correct", "is_wrong"],
    "word": ["category", "drink"],
    "list": ["tags", "traits"],
}


def built(path, columns):
    found = concept(path, columns=columns)
    return [*found.sides()[0], *found.sides()[1], *(pair.prompt for pair in found.pairs or ())]


READERS = {
    "build": built,
    "sweep": lambda path, columns: [
        text for it in sweep.read_pairs(file_source(path), columns, None, False) for text in (it.positive, it.negative)
    ],
    "probe": lambda path, columns: [it.reply or it.prompt for it in data.read(path, None, columns).items],
    "generate": lambda path, columns: [
        it.turns[0] for it in prompt_table.read(path, Path("out.csv"), columns, None, False)
    ],
}


@pytest.mark.parametrize("command", READERS)
def test_any_advice_is_accepted_when_pasted_and_reads_only_sentences(command):
    pasted = []
    column = st.sampled_from([(heading, kind) for kind, headings in HEADINGS.items() for heading in headings])

    @settings(max_examples=int(os.environ.get("EXAMPLES", 150)))
    @given(st.lists(column, min_size=2, max_size=6, unique=True), st.sampled_from(["rows.csv", "rows.json"]))
    def check(columns, name):
        cells = {
            heading: [CELLS[kind](n + 100 * at) for n in range(COUNT)] for at, (heading, kind) in enumerate(columns)
        }
        pd.DataFrame(cells).to_csv("rows.csv", index=False)
        saved(pd.DataFrame(cells).to_dict("records"))
        said = []
        with notices.sent_to(said.append):
            try:
                READERS[command](Path(name), "")
            except UserError as refusal:
                said.append(refusal)
        for advice in (advice for message in said for advice in advice_in(message)):
            texts = READERS[command](Path(name), advice)
            assert all(re.fullmatch(r"Is cup \d+ full\?|It holds \d+ drops\.", text) for text in texts), advice
            assert len(set(texts)) >= COUNT, advice
            pasted.append(advice)

    check()
    assert len(set(pasted)) >= 5
