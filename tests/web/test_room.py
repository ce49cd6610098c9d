"""A restart in the middle of a talk loses nothing, and one for another purpose inherits nothing."""

import itertools
import json
import time
from types import SimpleNamespace

import pytest

from steertui.runtime import pace
from steertui.runtime.visitors import queue
from steertui.web.presenter import room
from tests.support import values_of, wait


def send(served, name):
    return served.send(name, name * 24, id=name.lower() * 24)


def desk(served):
    return next(served.stream("GET", "/admin/watch", headers=served.keyed)[1])


def queued(served):
    return "".join(request.message for request in served.service.visitor_queue.waiting)


def ask_api(served, folder):
    body = {"model": folder.name, "messages": [{"role": "user", "content": "Program"}]}
    assert served.http.post("/v1/chat/completions", json=body).status_code == 200
    return served.sessions()["Program"].transcript.replies[0]


@pytest.fixture
def file(served, home):
    return home / "rooms" / f"{served.http.base_url.port}.json"


def test_waiting_messages_get_their_places_back_and_wait_for_the_presenter(served, folder):
    served.change(paused=True, system="Be brief.", faders={"joy": {"value": 9}})
    for name in "ABC":
        send(served, name)
    for order, places in (("CDB", "BCD"), ("DCBA", "ABCD")):
        served.restart()
        for name in order:
            send(served, name)
        assert queued(served) == places and desk(served)["paused"]
    assert "before the restart" in served.service.problem
    program = ask_api(served, folder)
    assert (program.started.options.system, program.used(), queued(served)) == ("", [], "ABCD")
    served.change(reset="restore", paused=False)
    wait(lambda: not queued(served))
    replies = [served.sessions()[name].transcript.replies[0] for name in "ABCD"]
    assert replies == sorted(replies, key=lambda reply: reply.started.time)
    assert [(reply.started.options.system, reply.used()) for reply in replies] == [("Be brief.", ["joy"])] * 4


def test_if_nothing_was_reset_the_queue_goes_on_by_itself_in_its_order(served, gate, monkeypatch):
    timers = []
    monkeypatch.setattr(queue.threading, "Timer", lambda _, go_on: SimpleNamespace(start=lambda: timers.append(go_on)))
    gate.hold_at(3)
    for name in "ABC":
        send(served, name)
    wait(lambda: queued(served) == "BC")
    served.restart()
    gate.hold_at(None)
    (_, last), _ = send(served, "C"), send(served, "B")
    assert queued(served) == "BC"
    timers.pop()()
    assert list(last)[-1] == {"end": "length"}


def test_a_new_start_takes_its_flags_and_only_offers_the_old_settings(served, folder):
    served.change(paused=True, system="Old.")
    served.restart(system="New.")
    served.say()
    assert ask_api(served, folder).started.options.system == "New."
    assert desk(served)["reset"] == ["the system prompt “Old.”", "the queue's pause"]
    served.change(reset="dismiss")
    served.restart()
    assert desk(served)["reset"] == []


def test_on_another_day_only_hiding_the_chats_is_remembered(served, file):
    served.change(stage_shows_chats=False)
    assert json.loads(file.read_text())["hides_chats"]
    served.stop()
    stored = {"hides_chats": True, "settings": {"system": "Old.", "paused": True}, "waiting": ["a" * 24]}
    file.write_text(json.dumps({"format": room.FORMAT, "time": 0, **stored}))
    served.restart()
    assert "still hidden" in served.service.problem
    assert list(send(served, "A")[1])[-1] == {"end": "length"}
    assert (desk(served)["reset"], served.server.stage.shows_chats) == ([], False)
    served.change(stage_shows_chats=True)
    served.restart()
    assert served.server.stage.shows_chats


@pytest.mark.parametrize("content", ["{", '{"format": 2}', '{"format": 1, "settings": {"pace": -1}}'])
def test_a_file_that_cant_be_read_hides_the_chats_and_is_left_as_it_is(served, file, content):
    served.stop()
    file.parent.mkdir(parents=True)
    file.write_text(content)
    served.restart()
    assert str(file) in served.service.problem and not served.server.stage.shows_chats
    served.change(stage_shows_chats=True)
    assert file.read_text() == content


def test_only_a_message_that_is_queued_takes_a_number(served, monkeypatch):
    chat, _ = served.say()
    served.restart()
    served.read(chat)
    with monkeypatch.context() as loading:
        loading.setattr(served.service, "setup", None)
        assert send(served, "A")[0].status_code == 503
    served.change(paused=True)
    monkeypatch.setattr(queue, "MAX_WAITING", 1)
    assert [send(served, name)[0].status_code for name in "AAB"] == [200, 200, 429]
    monkeypatch.setattr(queue, "MAX_WAITING", 2)
    send(served, "B")
    assert [visitor["who"] for visitor in desk(served)["visitors"]] == ["Visitor 1", "Visitor 2"]


def test_the_pace_holds_back_the_tokens_of_a_page_and_not_those_of_the_api(served, folder, monkeypatch):
    clock = SimpleNamespace(now=0, looks=itertools.count())
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: (next(clock.looks), clock.now)[1]))
    assert served.http.post("/admin/change", json={"pace": -1}, headers=served.keyed).status_code == 400
    served.change(pace=1)
    assert len(ask_api(served, folder).tokens) == 20
    _, lines = served.send()
    next(line for line in lines if "text" in line)
    reply = served.service.visitor_queue.current.visitor.reply
    for length in (1, 2):
        wait(lambda length=length: len(reply.tokens) >= length)
        looks = next(clock.looks)
        wait(lambda looks=looks: next(clock.looks) > looks + 20)
        assert len(reply.tokens) == length
        clock.now += length == 1
    served.change(pace=0)
    assert list(lines)[-1] == {"end": "length"}


def test_a_second_restart_offers_the_saved_faders_with_those_that_were_moved_since(served):
    served.change(faders={"joy": {"value": 1}, "pirate": {"value": 2}})
    served.restart()
    served.change(faders={"joy": {"value": 3}, "french": {"value": 4}})
    served.restart()
    assert desk(served)["reset"] == ["the faders (french +4.0, joy +3.0, pirate +2.0)"]


def test_a_saved_fader_that_this_start_lacks_stays_on_offer(served, file):
    served.stop()
    file.parent.mkdir(parents=True)
    faders = {"joy": {"value": 1}, "gone": {"value": 2}}
    file.write_text(json.dumps({"format": 1, "time": time.time(), "settings": {"faders": faders}}))
    served.restart()
    served.change(reset="restore")
    assert values_of(served.service.steering.state.settings) == {"joy": 1} and "gone" in served.service.problem
    assert desk(served)["reset"] == ["the faders (gone +2.0)"]
