"""The asked lane gets no push, and a message that ends in a plain request for the trait."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs
from playwright.sync_api import expect

from steertui import api
from steertui.common import paths
from steertui.engine.asking import request_for
from steertui.engine.requests import RewindRequest
from steertui.sessions import reader
from steertui.steering.state import Setting
from tests.support import PLAIN, PROMPT, Chat, ask, findings, records, rewrite, screen_text, shows, state, until, write
from tests.ui.conftest import running  # noqa: F401
from tests.web.conftest import served  # noqa: F401
from tests.web.test_pages import CHROMIUM, open_page  # noqa: F401

ALL = "steered,control,plain,asked"
ASKED = 3


def worded(steering_state):
    directions = {
        name: structs.replace(direction, requests=(f"Less {name}.", f"More {name}."))
        for name, direction in steering_state.directions.items()
    }
    return replace(steering_state, directions=directions)


def chat_with(model, **strengths):
    chat = Chat(model, **strengths)
    chat.steering.update(worded)
    return closing(chat)


@pytest.mark.parametrize(
    ("settings", "moves", "request_text"),
    [
        ({"b": Setting(-1), "a": Setting(2)}, {}, "More a. Less b."),
        ({"a": Setting(2)}, {0: {"a": Setting(-1)}}, "Less a."),
        ({}, {9: {"a": Setting(-1)}, 4: {"a": Setting(1), "c": Setting(-0.5, mode="clamp")}}, "More a. Less c."),
        ({"a": Setting(2, on=False), "b": Setting(1, mode="ablate"), "c": Setting(mode="clamp")}, {}, ""),
    ],
)
def test_the_request_follows_the_faders(settings, moves, request_text):
    assert request_for(worded(state()).with_settings(settings), moves) == request_text


@pytest.mark.parametrize("scope", ["generated", "all"])
def test_it_is_the_plain_reply_to_the_longer_message_and_changes_no_other_lane(any_model, scope):
    with chat_with(any_model, a=3) as chat:
        reply = chat.write(ask(lanes=ALL, scope=scope))
    assert reply.ids[ASKED] == write(any_model, ask(f"{PROMPT}\n\nMore a.")).ids[PLAIN]
    assert reply.ids[:ASKED] == write(any_model, ask(scope=scope), a=3).ids


@pytest.mark.parametrize("stock", [False, True])
def test_later_turns_branches_and_a_full_context_verify(model_of, stock):
    model = model_of(context=128, stock=stock)
    with chat_with(model, a=3) as chat:
        first = chat.write(ask(lanes=ALL))
        assert chat.write(ask(lanes=ALL)).ids == first.ids == chat.write(RewindRequest(0, 0)).ids
        chat.write(RewindRequest(0, 5))
        for _ in range(3):
            last = chat.write(ask("And then?", chat.transcript.replies[-1].id, lanes=ALL, max_tokens=200))
        path = chat.path
    assert last.started.left_out and set(last.endings) == {"context"}
    assert findings(model, reader.read(path).transcript) == [[]] * 7


def test_a_log_with_another_request_fails(cli, model):
    with chat_with(model, a=3) as chat:
        chat.write(ask(lanes=ALL))
        path = chat.path
    lines = records(path)
    lines[1]["asked"]["request"] = "Less a."
    rewrite(path, lines)
    result = cli("replay", path, "--verify")
    assert result.status == 1 and "the logged request is not" in result.out


def test_generate_prints_it_and_exports_name_its_request(cli, folder):
    command = ("generate", "Hi", "--model", folder, "--set", "joy=-2", "--max-tokens", 8)
    assert list(cli(*command, "--json").json["lanes"]) == ["steered", "control", "plain"]
    assert list(cli(*command, "--json", "--lanes", "Asked").json["lanes"]) == ["steered", "control", "asked"]
    assert 'Simply asked, "Make your reply gloomy."' in cli(*command, "--lanes", ALL).err
    cli("replay", "last", "--export", "out.md")
    assert "Make your reply gloomy." in Path("out.md").read_text()
    refused = cli(*command, "--lanes", "askd")
    assert refused.status == 2 and "asked" in refused.err


@pytest.mark.parametrize("typed", ["plain, asked", "[Plain, asked]"])
def test_the_config_file_chooses_the_lanes(cli, folder, typed):
    paths.config().parent.mkdir(parents=True, exist_ok=True)
    paths.config().write_text(f"lanes: {typed}\n")
    assert ",".join(cli("generate", "Hi", "--model", folder, "--max-tokens", 2, "--json").json["lanes"]) == ALL


def test_a_concept_without_ask_is_asked_for_by_its_pole(folder, concept_file):
    model = api.load(folder)
    model.build(concept_file, calibrate=False)
    reply = model.generate("Hi", {"mood": 1}, lanes=["asked"], max_tokens=8)
    assert reply.lanes["asked"] == model.generate("Hi\n\nMake your reply happy.", max_tokens=8).lanes["plain"]


async def test_the_settings_give_it_a_pane(running):  # noqa: F811
    async with running((200, 50)) as (app, pilot):
        await shows(app, "Random control")
        assert "Simply asked" not in screen_text(app)
        await pilot.press("f3")
        await pilot.click(app.screen.query("_Checkbox").last())
        app.screen.query("Input").first().focus()
        await pilot.press("enter")
        await shows(app, "the message asks in")
        await pilot.press("right")
        await until(lambda: app.live.steering.state.active())
        await pilot.press("enter")
        await shows(app, "Make your reply joyful.")


@pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium on the PATH")
def test_it_is_on_the_desk_while_it_is_chosen(served, open_page):  # noqa: F811
    desk = open_page(f"/admin?key={served.key}")
    usual = served.service.options
    for options, tokens in ((usual.changed(lanes="asked"), 20), (usual, 0)):
        served.service.options = options
        served.say()
        expect(desk.locator("article", has_text="Simply asked").locator(".lane span")).to_have_count(tokens)
    expect(desk.locator("article", has_text="Plain").locator(".lane span")).to_have_count(20)
