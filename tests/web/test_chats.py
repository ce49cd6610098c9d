"""Chats outlive their connections, and the server."""

import hashlib
import json

import pytest

from steertui.runtime.conversation import Conversation
from steertui.sessions.markdown_html import render
from steertui.web.visitor import chat_files, chats
from tests.support import wait

SECRET, ID = "s" * 24, "i" * 24


def text_of(lines):
    return "".join(it.get("text", "") for it in lines)


def test_a_message_that_comes_again_is_answered_once_even_after_a_restart(served):
    served.change(paused=True)
    streams = [served.send("Hello", SECRET, id=ID)[1] for _ in range(2)]
    served.change(paused=False)
    texts = [text_of(lines) for lines in streams]
    (reply,) = served.sessions()["Hello"].transcript.replies
    served.restart()
    assert [*texts, text_of(served.send("Hello", SECRET, id=ID)[1])] == [reply.text()] * 3
    assert len(served.sessions()["Hello"].transcript.replies) == 1


def test_a_reply_that_a_restart_cut_comes_back_as_far_as_it_got_and_the_session_verifies(served, gate, cli):
    gate.hold_at(6)
    next(it for it in served.send("Hello", SECRET)[1] if "text" in it)
    wait(lambda: len(served.service.visitor_queue.current.visitor.reply.tokens) == 6)
    served.restart()
    gate.hold_at(None)
    *lines, last = served.read(SECRET)[1]
    assert last == {"problem": "The reply was interrupted."}
    served.say("More", SECRET)
    session = served.sessions()["Hello"]
    cut, more = session.transcript.replies
    assert (text_of(lines), len(cut.tokens), more.started.parent) == (cut.text(), 6, 0)
    assert cli("replay", session.path, "--verify").status == 0


def test_a_file_of_format_1_opens_and_a_deleted_session_takes_its_turns_along(served, home):
    _, text = served.say()
    session = served.sessions()["Hello"].path
    turns = [{"id": ID, "session": name, "reply": 0} for name in (session.name, "deleted.jsonl", session.name)]
    file = home / "visitors" / f"{hashlib.sha256(SECRET.encode()).hexdigest()}.json"
    file.write_text(json.dumps({"format": 1, "turns": turns}))
    assert next(served.read(SECRET)[1]) == {"chat": SECRET, "earlier": [["Hello", render(text)]], "message": "Hello"}


def test_a_chat_is_for_whoever_has_its_secret_which_is_not_stored(served):
    served.say("Private", SECRET)
    file = chat_files.path(SECRET)
    assert SECRET not in f"{file}{file.read_text()}" and file.stat().st_mode & 0o777 == 0o600
    assert list(served.read("t" * 24)[1]) == [{"chat": "t" * 24, "earlier": [], "message": None}]
    assert served.read("")[0].status_code == 400


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{"format": 2}', "Upgrade steertui"),
        ("{", "is damaged"),
        ('{"format": 1, "turns": [{"id": "a", "session": "../other.jsonl", "reply": 0}]}', "is damaged"),
    ],
)
def test_a_file_that_cant_be_read_is_left_as_it_is_and_the_presenter_is_told(served, content, problem):
    file = chat_files.path(SECRET)
    file.parent.mkdir(parents=True)
    file.write_text(content)
    response = served.http.post("/chat", json={"chat": SECRET, "message": "Hi"})
    assert (response.status_code, file.read_text()) == (409, content) and file.name not in response.text
    assert problem in served.service.problem


def test_a_chat_that_cant_be_stored_is_still_answered(served, home):
    (home / "visitors").touch()
    assert served.say()[1] and "won't come back after a restart" in served.service.problem


def test_a_chat_that_left_the_memory_comes_back_with_its_count_of_turns(served, monkeypatch):
    monkeypatch.setattr(chats, "_MOST_IN_MEMORY", 1)
    monkeypatch.setattr(chats, "MAX_TURNS", 1)
    (first, text), _ = served.say("One"), served.say("Two")
    assert text_of(served.read(first)[1]) == text
    assert served.send("More", first)[0].status_code == 413


@pytest.mark.parametrize("cause", ["another model", "a failed reply"])
def test_a_chat_that_goes_on_in_a_new_session_still_reads_its_earlier_turns(
    served, folder_of, model_of, monkeypatch, cli, cause
):
    _, text = served.say("One", SECRET)
    name = "qwen2" if cause == "another model" else "llama"
    if cause == "another model":
        served.folder = folder_of(name)
        served.restart()
    else:
        with monkeypatch.context() as failing:
            failing.setattr(Conversation, "start", lambda *_: 1 / 0)
            assert "problem" in list(served.send("Lost", SECRET)[1])[-1]
    _, second = served.say("Two", SECRET)
    served.say("Three", SECRET)
    session, chat = served.sessions()["Two"], model_of(name).chat
    assert [reply.started.prompt_ids for reply in session.transcript.replies] == [
        chat.prompt("Two", "", [("One", text)]),
        chat.prompt("Three", "", [("One", text), ("Two", second)]),
    ]
    assert cli("replay", session.path, "--verify").status == 0


def test_of_earlier_turns_that_dont_fit_a_new_session_takes_the_latest(served, folder_of):
    messages = ["zq" * 400, "qz" * 400, "Short"]  # The context holds only one of the long ones.
    for message in messages:
        served.say(message, SECRET)
    served.folder = folder_of("qwen2")
    served.restart()
    served.say("Next", SECRET)
    assert [message for message, _ in served.sessions()["Next"].transcript.replies[0].started.history] == messages[1:]
