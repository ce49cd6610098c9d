"""Contrasts, probes and prompts read a chat alike, and lose no part of it."""

import json
from pathlib import Path

import pandas as pd
import pytest

from steertui.common.errors import UserError
from steertui.concepts.concept_reader import read_concept
from steertui.evaluate import sweep
from steertui.evaluate.probes import data
from steertui.inputs.table_formats import file_source
from tests.support import read_prompts, saved

SYSTEM, HISTORY = "Be brief.", (("Hello", "Good day"),)


def messages(*texts, first=0):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts, first)]


def sharegpt(*texts):
    return [{"from": ("human", "gpt")[n % 2], "value": text} for n, text in enumerate(texts)]


def in_parts(*texts):
    return [it | {"content": [{"type": "text", "text": it["content"]}]} for it in messages(*texts)]


START = [{"role": "system", "content": SYSTEM}]
ASKING = {
    "messages": lambda q: {"prompt": START + messages(*HISTORY[0], q)},
    "a system column": lambda q: {"system": SYSTEM, "prompt": messages(*HISTORY[0], q)},
    "the system prompt twice": lambda q: {"System Prompt": SYSTEM, "prompt": START + messages(*HISTORY[0], q)},
    "from and value": lambda q: {"system": SYSTEM, "conversations": sharegpt(*HISTORY[0], q)},
    "parts": lambda q: {"messages": START + in_parts(*HISTORY[0], q)},
    "a transcript": lambda q: {
        "system": SYSTEM, "prompt": f"\n\nHuman: Hello\n\nAssistant: Good day\n\nHuman: {q}\n\nAssistant:",
    },
    "a transcript without blank lines": lambda q: {
        "system": SYSTEM, "prompt": f"Human: Hello\nAssistant: Good day\nHuman: {q}\nAssistant: ",
    },
}  # fmt: skip
PAIRS = {name: lambda q, a, b, ask=ask: ask(q) | {"chosen": a, "rejected": b} for name, ask in ASKING.items()} | {
    "sides that go on from the prompt": lambda q, a, b: {
        "prompt": START + messages("Hello"),
        "chosen": messages("Good day", q, a, first=1), "rejected": messages("Good day", q, b, first=1),
    },
    "sides that go on from a plain prompt": lambda q, a, b: {
        "system": SYSTEM, "prompt": "Hello",
        "chosen": messages("Good day", q, a, first=1), "rejected": messages("Good day", q, b, first=1),
    },
    "sides that repeat the question": lambda q, a, b: {
        "prompt": START + messages(*HISTORY[0], q), "chosen": messages(q, a), "rejected": messages(q, b),
    },
    "whole sides beside a prompt and a copy": lambda q, a, b: {
        "system": SYSTEM, "prompt": q, "messages": messages(*HISTORY[0], q, a),
        "chosen": messages(*HISTORY[0], q, a), "rejected": messages(*HISTORY[0], q, b),
    },
    "a history column": lambda q, a, b: {
        "system": SYSTEM, "history": [list(HISTORY[0])], "chosen": messages(q, a), "rejected": messages(q, b),
    },
    "a history of messages": lambda q, a, b: {
        "history": START + messages(*HISTORY[0]), "prompt": q, "chosen": a, "rejected": b,
    },
    "earlier turns beside the prompt": lambda q, a, b: {
        "context": START + messages(*HISTORY[0]), "prompt": q, "chosen": a, "rejected": b,
    },
}  # fmt: skip


def saved_as(form, rows):
    if form == "json":
        return saved(rows)
    if form == "csv":
        pd.DataFrame(rows).to_csv(path := Path("rows.csv"), index=False)
    else:
        (path := Path("rows.jsonl")).write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("shape", PAIRS)
@pytest.mark.parametrize("form", ["json", "jsonl", "csv"])
def test_a_pair_keeps_its_system_prompt_and_earlier_turns(shape, form):
    path = saved_as(form, [PAIRS[shape]("Tea?", "Gladly.", "Never.")])
    for (pair,) in (read_concept(path)[0].pairs, sweep.read_pairs(file_source(path), "", None, raw=False)):
        assert (pair.system, pair.history, pair.prompt) == (SYSTEM, HISTORY, "Tea?")
        assert (pair.positive, pair.negative, pair.negative_context) == ("Gladly.", "Never.", None)


@pytest.mark.parametrize("shape", ASKING)
@pytest.mark.parametrize("form", ["json", "jsonl", "csv"])
def test_probes_and_prompts_read_the_same_chats(shape, form):
    path = saved_as(form, [ASKING[shape](f"Tea at {n}?") | {"label": n % 2} for n in range(20)])
    expected = {(SYSTEM, HISTORY, f"Tea at {n}?") for n in range(20)}
    assert {(it.system, it.history, it.prompt) for it in data.read(path).items} == expected
    assert {(it.system, it.history, *it.turns) for it in read_prompts(path)} == expected


def test_a_probe_reads_the_last_reply_of_a_sharegpt_chat():
    rows = [{"conversations": sharegpt(f"Tea at {n}?", ("No.", "Yes.")[n % 2]), "label": n % 2} for n in range(20)]
    assert {(it.reply, it.positive) for it in data.read(saved(rows)).items} == {("No.", False), ("Yes.", True)}


def test_a_greeting_and_a_second_system_prompt_are_kept():
    chosen, rejected = (START + messages("Welcome!", "Tea?", reply, first=1) for reply in ("Yes", "No"))
    (pair,) = read_concept(saved([{"system": "Be kind.", "chosen": chosen, "rejected": rejected}]))[0].pairs
    assert (pair.system, pair.history) == ("Be kind.\n\nBe brief.", (("", "Welcome!"),))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"chosen": messages("Tea?", "Yes", "Why?"), "rejected": messages("Tea?", "No")}, "must end in the assistant"),
        ({"prompt": messages("Tea?", "Well,"), "chosen": "yes", "rejected": "no"}, "follows another reply"),
    ],
)
def test_a_side_that_answers_no_message_is_refused(row, cause):
    with pytest.raises(UserError, match=cause):
        read_concept(saved([row]))


def test_a_rare_row_with_two_replies_at_its_end_is_left_out():
    rows = [{side: f"Human: Tea at {n}?\n\nAssistant: {side}" for side in ("chosen", "rejected")} for n in range(60)]
    rows[7]["chosen"] += "\n\nAssistant: More."
    assert len(read_concept(saved(rows))[0].pairs) == 59
