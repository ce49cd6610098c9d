"""The stage shows the room a reply, and gives it no way to steer or to read more."""

import io
import json
from contextlib import closing

import numpy as np
import pytest
import segno
from PIL import Image
from playwright.sync_api import expect

from steertui.cli.serve import show_qr_code
from steertui.sessions.markdown_html import render
from steertui.web.presenter import fader_view
from steertui.web.server import Server
from tests.support import ask, wait, write
from tests.web.browser import shows_reply

LINK = "http://192.168.1.7:8765/"


def dark_squares(link):
    """The link's QR code, with the quiet zone of four squares that scanners need."""
    return np.pad(np.array(segno.make_qr(link).matrix, bool), 4)


def test_each_key_opens_only_its_own_page(served):
    stage_keyed = {"authorization": f"Bearer {served.server.stage.key}"}
    for headers in ({}, {"authorization": "Bearer null"}, served.keyed):
        assert [served.http.get(it, headers=headers).status_code for it in ("/stage", "/stage/watch")] == [401] * 2
    assert served.http.get("/admin/watch", headers=stage_keyed).status_code == 401
    assert served.http.post("/admin/change", json={"paused": True}, headers=stage_keyed).status_code == 401
    assert served.http.get(served.server.stage.link).status_code == 200
    assert f"Stage     {served.url}{served.server.stage.link}" in served.server.links().splitlines()


def test_the_stage_is_sent_nothing_but_the_latest_visitors_reply(served, folder):
    def sent():
        headers = {"authorization": f"Bearer {served.server.stage.key}"}
        return json.dumps(next(served.stream("GET", "/stage/watch", headers=headers)[1]))

    served.change(system="Instructions")
    served.say("Earlier"), served.say("Latest")
    body = {"model": folder.name, "messages": [{"role": "user", "content": "From a program"}]}
    assert served.http.post("/v1/chat/completions", json=body).status_code == 200
    served.change(paused=True)
    served.send("Waiting")
    assert "Latest" in (frame := sent())
    assert [it for it in (served.key, "Instructions", "Earlier", "From a program", "Waiting") if it in frame] == []
    served.change(stage_shows_chats=False)
    assert "Latest" not in (frame := sent()) and "blocks" not in frame


def test_the_stage_opens_from_the_desk_with_large_lanes_the_faders_in_use_and_no_key_or_control(served, open_page):
    desk = open_page(f"/admin?key={served.key}", 1920, 1080)
    with desk.context.expect_page() as opened:
        desk.get_by_role("link", name="Open the stage").click()
    stage = opened.value
    served.change(faders={"joy": {"value": 9}, "pirate": {"value": 1, "on": False}})
    served.say("Hello")
    reply = served.sessions()["Hello"].transcript.replies[0]
    expect(stage.locator("article h2 span")).to_have_text(["Steered", "Random control"])
    for number, lane in enumerate(stage.locator(".lane").all()):
        shows_reply(stage, lane, render(reply.text(number)))
        assert lane.evaluate("it => parseFloat(getComputedStyle(it).fontSize)") >= 48
    steered, control = (it.bounding_box() for it in stage.locator("article").all())
    assert steered["y"] == control["y"] and steered["x"] + steered["width"] < control["x"]
    expect(stage.locator(".fader p:first-child")).to_have_text(["joy +9.0"])
    assert stage.url == f"{served.url}/stage" and stage.locator("a, button, input, select, textarea").count() == 0
    assert served.key not in stage.content() + stage.evaluate("JSON.stringify([sessionStorage, localStorage])")
    assert stage.evaluate("opener") is None
    expect(stage.get_by_text("--host 0.0.0.0")).to_be_visible()
    assert stage.get_by_text("--host 0.0.0.0").evaluate("it => it.getClientRects().length") == 1
    desk.get_by_role("button", name="Hide chats").click()
    expect(stage.locator("#message")).to_be_empty()
    desk.get_by_role("button", name="Show chats").click()
    shows_reply(stage, stage.locator(".lane").first, render(reply.text()))
    served.restart()
    expect(stage.get_by_role("alert")).to_contain_text("Open the stage from the desk")


def test_the_control_claims_a_push_only_once_there_is_one(served, open_page, gate):
    stage = open_page(served.server.stage.link)
    gate.hold_at(3)
    served.send()
    expect(stage.locator("h2 small").last).to_have_text("no push yet, so the same")
    served.change(faders={"joy": {"value": 9}})
    gate.hold_at(None)
    expect(stage.locator("h2 small").last).to_have_text("a push of the same size")
    shows_reply(stage, stage.locator(".lane").first, render(served.sessions()["Hello"].transcript.replies[0].text()))


def test_the_stage_draws_the_qr_code_of_the_visitors_link(served, open_page, monkeypatch):
    monkeypatch.setattr(Server, "addresses", [LINK.rstrip("/")])
    stage = open_page(served.server.stage.link)
    expect(stage.locator("#link")).to_have_text(LINK)
    wanted = dark_squares(LINK)
    picture = Image.open(io.BytesIO(stage.get_by_role("img").screenshot())).convert("L")
    assert np.array_equal(np.array(picture.resize(wanted.shape, Image.Resampling.NEAREST)) < 128, wanted)


def test_the_command_draws_the_qr_code_unless_no_phone_could_use_it(capsys):
    show_qr_code(LINK)
    _, caption, *rows = capsys.readouterr().err.rstrip("\n").split("\n")
    drawn = [[character in dark for character in row] for row in rows for dark in ("█▀", "█▄")]
    assert LINK in caption and np.array_equal(drawn[:-1], dark_squares(LINK))
    with closing(Server("127.0.0.1", 0)) as server:
        show_qr_code(server.public_link)
    assert "--host 0.0.0.0" in (said := capsys.readouterr().err) and "█" not in said


def test_beside_a_reply_stand_the_pushes_that_wrote_it_whatever_the_faders_are_now(served, open_page, gate):
    stage, desk = open_page(served.server.stage.link), open_page(f"/admin?key={served.key}")
    on_stage, on_desk = stage.locator(".fader p:first-child"), desk.locator("#pushes")
    served.change(faders={"joy": {"value": 1.2, "mode": "ease", "rule": {"ramp": [0, 4]}}})
    expect(on_stage).to_have_text(["joy ease +1.2 ramp 0-4"])
    gate.hold_at(5)
    served.send()
    wait(lambda: (reply := served.service.visitor_queue.recent[0].reply) and len(reply.tokens) == 5)
    served.change(faders={"joy": {"value": 2, "rule": None}, "pirate": {"value": 0.5, "mode": "clamp"}})
    gate.hold_at(None)
    served.sessions()
    served.change(zero=True, faders={"french": {"value": 3}})
    expect(desk.locator(".fader", has_text="french").locator("output")).to_have_text("+3")
    pushes = ["joy ease +1.2 ramp 0-4 → +2.0", "pirate 0 → clamp +0.5"]
    expect(on_stage).to_have_text(pushes)
    expect(on_desk).to_have_text(f"This reply was steered with {', '.join(pushes)}")
    served.change(stage_shows_chats=False)
    expect(on_stage).to_have_text(["french +3.0"])


def test_the_desk_names_the_strengths_that_a_program_brought(served, folder, open_page):
    desk = open_page(f"/admin?key={served.key}")
    served.change(faders={"pirate": {"value": 1}})
    body = {"model": folder.name, "prompt": "Hi", "strengths": {"joy": "ease:2"}}
    served.http.post("/v1/completions", json=body, headers=served.keyed)
    expect(desk.locator("#pushes")).to_have_text("This reply was steered with joy ease +2.0")


@pytest.mark.parametrize(
    ("how", "labels"),
    [
        ({"max_tokens": 1}, []),
        ({"max_tokens": 1, "scope": "last"}, ["+1.0"]),
        ({"at": {1: {"a": 2}}}, ["+2.0"]),
        ({"at": {3: {"a": 0}, 16: {"a": 5}}}, ["+1.0 → 0"]),
        ({"at": {2: {"a": 2}, 3: {"a": -4}, 4: {"a": 3}, 5: {"a": 2}, 6: {"a": 0.5}}}, ["+1.0 → … → -4.0 → … → +0.5"]),
    ],
)
def test_only_a_setting_that_pushed_a_token_is_named_and_a_long_drag_is_shortened(model, how, labels):
    assert [push["label"] for push in fader_view.pushes_of(write(model, ask(**how), a=1))] == labels
