"""A long reply must be fluent to its end: a good start doesn't make up for a bad stretch."""

from contextlib import closing
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.fluency import REPLIES, LabelledReply
from steertui.common import paths
from steertui.scoring import fluency
from steertui.scoring.fluency import STRETCH, breakdown
from steertui.sessions import reader
from tests.support import Chat, ask, findings, records, rewrite


@given(st.integers(0, 300), st.integers(1, 300))
def test_a_bad_stretch_is_found_wherever_it_lies(before, after):
    length = before + STRETCH + after
    surprise = [0.5] * before + [2.4] * STRETCH + [0.5] * after
    assert breakdown("", range(length), surprise) == "salad"
    looping = [*range(10, 10 + before), *[1, 2, 3, 4] * (STRETCH // 4), *range(1000, 1000 + after)]
    assert breakdown("", looping, [0.5] * length) == "loop"
    assert breakdown("", range(length), [0.5] * length) is None


def test_a_brief_surprise_such_as_a_turn_to_another_language_is_no_breakdown():
    assert breakdown("", range(256), [1.0] * 100 + [12.0] * 5 + [1.0] * 151) is None
    assert breakdown("", range(STRETCH), [2.4] * STRETCH) is None


def test_the_labelled_replies_that_check_the_rule_share_no_prompt_with_those_that_chose_it():
    replies = msgspec.json.Decoder(LabelledReply).decode_lines(REPLIES.read_bytes())
    check, development = ({it.prompt for it in replies if it.split == split} for split in ("check", "development"))
    assert check and development and not check & development


@pytest.fixture
def warned(model, monkeypatch):
    """Generate a reply in which only a long stretch can break down, and give the indices of its warnings."""
    monkeypatch.setattr(fluency, "breakdown", lambda *reply: None)

    def generate(**options):
        with closing(Chat(replace(model, end_tokens=frozenset()), a=1)) as chat:
            reply = chat.write(ask(max_tokens=STRETCH + 3, **options))
        return [index for index in range(STRETCH + 3) if reply.reading(index).breakdown]

    return generate


def test_the_warning_looks_at_the_last_stretch_of_a_greedy_reply(warned):
    assert warned() == [STRETCH, STRETCH + 1, STRETCH + 2]
    assert warned(temperature=1.0) == []


def test_a_log_from_before_the_stretches_were_checked_still_verifies(warned, model):
    warned()
    (path,) = paths.home().rglob("*.jsonl")
    lines, endless = records(path), replace(model, end_tokens=frozenset())
    for line in lines:
        if line["type"] == "token" and line["reading"]:
            line["reading"]["breakdown"] = None
    rewrite(path, lines)
    assert "marks the reply as fluent" in str(findings(endless, reader.read(path).transcript))
    next(line for line in lines if line["type"] == "reply").pop("steertui")
    rewrite(path, lines)
    assert findings(endless, reader.read(path).transcript) == [[]]
