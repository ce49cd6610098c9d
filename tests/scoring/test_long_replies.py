"""A long reply must be fluent to its end: a good start doesn't make up for a bad stretch."""

from contextlib import closing
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.judge import REPLIES, LabelledReply
from steertui.common import paths
from steertui.scoring import fluency
from steertui.scoring.fluency import STRETCH, breakdown_anywhere
from steertui.sessions import reader
from tests.support import Chat, ask, findings, records, rewrite


def verdict(*parts):
    """Each part is a token's text, its surprise, and how many such tokens there are. No token repeats."""
    pieces, surprise = zip(*((piece, nats) for piece, nats, count in parts for _ in range(count)), strict=True)
    return breakdown_anywhere("", range(len(pieces)), pieces, surprise)


@given(st.integers(0, 300), st.integers(1, 300))
def test_a_bad_stretch_is_found_wherever_it_lies(before, after):
    assert verdict((" word", 0.5, before), ("gib", 2.4, STRETCH), (" word", 0.5, after)) == "salad"
    looping = [*range(10, 10 + before), *[1, 2, 3, 4] * 12, *range(1000, 1000 + STRETCH + after)]
    assert breakdown_anywhere("", looping, [" word"] * len(looping), [0.5] * len(looping)) == "loop"


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([(" moonlit", 2.4, 256)], id="a surprising choice of real words"),
        pytest.param([("слов", 1.0, 256)], id="a language whose words take many tokens"),
        pytest.param([("海", 2.4, 256)], id="a script without spaces"),
        pytest.param([(" word", 1.0, 100), ("mot", 12.0, 2), (" mot", 1.0, 150)], id="a turn to another language"),
    ],
)
def test_what_is_only_unusual_is_no_breakdown(parts):
    assert verdict(*parts) is None


def test_the_labelled_replies_that_check_the_rule_share_no_prompt_with_those_that_chose_it():
    replies = msgspec.json.Decoder(LabelledReply).decode_lines(REPLIES.read_bytes())
    check, development = ({it.prompt for it in replies if it.split == split} for split in ("check", "development"))
    assert check and development and not check & development


@pytest.fixture
def warned(model, monkeypatch):
    """Generate a reply in which only a long stretch can break down, and give the indices of its warnings."""
    monkeypatch.setattr(fluency, "breakdown", lambda *reply: None)
    monkeypatch.setattr(fluency, "_continues_word", lambda *pieces: True)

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
