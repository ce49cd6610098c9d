"""The visitor's page loses neither a message nor a reply."""

from playwright.sync_api import expect

from steertui.sessions.markdown_html import render
from tests.support import wait
from tests.web.browser import PHONE, finished, send, shows_reply


def shows_the_logged_chat(served, page, *messages):
    finished(page)
    (session,) = served.sessions().values()
    replies = session.transcript.replies
    assert [(it.started.message, len(it.tokens)) for it in replies] == [(message, 20) for message in messages]
    assert [it.started.parent for it in replies] == [None, *range(len(messages) - 1)]
    expect(page.locator(".you")).to_have_text(list(messages))
    for number, reply in enumerate(replies):
        shows_reply(page, page.locator(".bot").nth(number), render(reply.text()))
    expect(page.get_by_label("Message")).to_have_value("")


def test_a_reload_keeps_the_place_in_the_queue_and_then_the_reply(served, open_page, gate):
    served.change(paused=True)
    visitor, behind = open_page("/", *PHONE), open_page("/")
    send(visitor, "Hello")
    expect(visitor.get_by_role("status")).to_have_text("You are next.")
    send(behind, "Me too")
    expect(behind.get_by_role("status")).to_contain_text("number 2")
    visitor.reload()
    expect(visitor.get_by_role("status")).to_have_text("You are next.")
    behind.get_by_role("button", name="Stop").click()
    expect(behind.get_by_label("Message")).to_have_value("Me too")
    behind.reload()
    expect(behind.get_by_label("Message")).to_have_value("Me too")
    gate.hold_at(6)
    served.change(paused=False)
    expect(visitor.locator(".bot")).not_to_be_empty()
    visitor.reload()
    expect(visitor.locator(".bot")).not_to_be_empty()
    gate.hold_at(None)
    shows_the_logged_chat(served, visitor, "Hello")


def test_a_reload_before_the_server_has_the_message_still_sends_it(served, open_page):
    visitor = open_page("/")
    visitor.route("**/chat", lambda route: route.abort())
    send(visitor, "Hello")
    expect(visitor.get_by_role("status")).to_contain_text("Trying again")
    visitor.goto("about:blank")
    visitor.unroute("**/chat")
    visitor.goto(served.url)
    shows_the_logged_chat(served, visitor, "Hello")


def test_two_taps_on_send_send_once_and_stop_nothing(served, open_page, gate):
    visitor = open_page("/", *PHONE)
    gate.hold_at(3)
    visitor.get_by_label("Message").fill("Hello")
    box = visitor.get_by_role("button", name="Send").bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for _ in range(2):
        visitor.touchscreen.tap(*spot)
    expect(visitor.locator(".bot")).not_to_be_empty()
    visitor.touchscreen.tap(*spot)
    gate.hold_at(None)
    shows_the_logged_chat(served, visitor, "Hello")


def test_after_a_restart_the_chat_comes_back_and_a_waiting_message_is_answered(served, open_page):
    visitor = open_page("/")
    send(visitor, "First")
    finished(visitor)
    served.change(paused=True)
    send(visitor, "Second")
    expect(visitor.get_by_role("status")).to_have_text("You are next.")
    served.restart()
    wait(lambda: served.service.visitor_queue.waiting)
    served.change(paused=False)
    shows_the_logged_chat(served, visitor, "First", "Second")
    served.restart()
    new_tab = visitor.context.new_page()
    new_tab.goto(served.url)
    shows_the_logged_chat(served, new_tab, "First", "Second")


def test_a_new_chat_frees_the_model_and_leaves_the_old_one_behind(served, open_page, gate):
    visitor = open_page("/")
    gate.hold_at(3)
    send(visitor, "Old")
    expect(visitor.locator(".bot")).not_to_be_empty()
    visitor.get_by_role("button", name="New chat").click()
    wait(lambda: not served.service.visitor_queue.current)
    gate.hold_at(None)
    send(visitor, "New")
    finished(visitor)
    expect(visitor.locator(".you")).to_have_text(["New"])
    assert set(served.sessions()) == {"Old", "New"}
