from contextlib import closing

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from steertui.model.backends import sampling
from steertui.model.chat.chat_format import ChatFormat, TextStream
from steertui.model.chat.token_bytes import token_bytes
from tests import tiny
from tests.support import Chat, ask, findings

FORMATS = [ChatFormat(tiny.tokenizer(tiny.CHATML, pieces)) for pieces in (False, True)]


def test_a_prompt_never_has_two_bos_tokens(any_model):
    template = any_model.chat.tokenizer.chat_template
    assert any_model.chat.prompt("Hi").count(0) == (not template or "bos_token" in template)


def test_the_system_prompt_reaches_the_model_even_where_the_template_refuses_or_drops_it(any_model):
    chat = any_model.chat
    text = chat.decode(chat.prompt("second", "Be brief.", [("first", "")]))
    assert text.index("Be brief.") < text.index("first") < text.index("second")


def test_thinking_is_off_unless_asked_for(model_of):
    chat = model_of("qwen3").chat
    assert chat.decode(chat.prompt("Hi")).endswith("</think>\n\n")
    assert "think" not in chat.decode(chat.prompt("Hi", thinking=True))


def test_a_template_that_opens_the_thinking_is_noticed():
    chat = ChatFormat(tiny.tokenizer(tiny.CHATML + "<think>\n", False))
    assert chat.opens_thinking(chat.prompt("Hi", thinking=True))
    assert not FORMATS[0].opens_thinking(FORMATS[0].prompt("Hi"))


def test_the_token_that_closes_a_turn_ends_a_reply():
    assert FORMATS[0].turn_end() == {tiny.SPECIAL.index("<|end|>")}


@pytest.mark.parametrize("chat", FORMATS, ids=["bytes", "pieces"])
@given(text=st.text(st.sampled_from("the day a\n季节é🙂"), max_size=30))
def test_streamed_text_is_the_whole_text_and_never_half_a_character(chat, text):
    ids, stream = chat.encode(text), TextStream(chat)
    assert "".join(map(stream.add, ids)) == chat.decode(ids)


def test_a_lone_token_keeps_its_leading_space():
    chat = FORMATS[1]
    assert chat.piece(chat.encode("the day")[-1]) == " day"


def test_a_model_without_a_template_gets_the_text_as_typed(cli, folder_of, model_of):
    result = cli("generate", "The day is", "--model", folder_of("gpt2"), "--max-tokens", 2, "--json")
    assert result.json["prompt_ids"] == model_of("gpt2").chat.tokenizer.encode("The day is")
    assert "no chat template" in result.err


@pytest.mark.parametrize("chat", FORMATS, ids=["bytes", "pieces"])
@given(text=st.text(st.sampled_from("the day季节é🙂"), max_size=12), kept=st.integers(0, 40))
def test_a_reply_that_is_cut_anywhere_is_a_start_of_its_text(chat, text, kept):
    ids = chat.encode(text)
    assert chat.decode(ids).startswith(chat.reply_text(ids[:kept]))


@pytest.mark.parametrize("chat", FORMATS, ids=["bytes", "pieces"])
@given(text=st.text(max_size=12).map(lambda text: f"the {text}".replace("▁", "")))
def test_the_bytes_of_a_texts_tokens_are_its_bytes(chat, text):
    assume(chat.decode(chat.encode(text)) == text)
    assert b"".join(token_bytes(chat, token) for token in chat.encode(text)).lstrip(b" ") == text.encode()


@pytest.mark.parametrize("options", [{"raw": True}, {"prefill": "I"}])
def test_a_reply_that_continues_a_text_keeps_its_leading_space(model_of, monkeypatch, options):
    model = model_of("phi3")
    day = model.chat.encode("the day")[-1]
    monkeypatch.setattr(sampling, "draw", lambda scores, query: scores + 1000 * (np.arange(len(scores)) == day))
    with closing(Chat(model)) as chat:
        assert chat.write(ask(max_tokens=2, **options)).text() == " day day"
        assert chat.write(ask(max_tokens=2)).text() == "day day"
    assert findings(model, chat.transcript) == [[], []]
