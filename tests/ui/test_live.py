import threading
from contextlib import closing

import numpy as np
import pytest
import torch
from textual import events

from steertui.common.jobs import run_to_end
from steertui.common.text import printable
from steertui.concepts.concept_reader import find_concept
from steertui.directions import prepare
from steertui.engine.options import Options
from steertui.model.setup import LoadOptions
from steertui.runtime import steerable_model
from steertui.sessions import reader
from steertui.steering.state import Setting, parse_setting
from steertui.ui.dialogs.model_picker import ModelPicker
from tests.support import Chat, ask, records, screen_text, shows, until, values_of, watching


def written(app, tokens=None, replies=1):
    """Wait until the newest of so many replies has so many tokens, or has ended."""

    def there():
        all_replies = app.live.live_state.transcript.replies
        last = all_replies[-1] if len(all_replies) == replies else None
        return (
            last and app.live.live_state.path and (all(last.endings) if tokens is None else len(last.tokens) == tokens)
        )

    return until(there)


def strengths(app):
    return {name: it.value * it.on for name, it in app.live.steering.state.settings.items()}


async def test_keys_in_mid_reply_land_on_the_next_token_in_the_log(running, gate, cli):
    async with running() as (app, pilot):
        gate.hold_at(0)
        for token, keys in {5: ["H", "i", "enter"], 9: ["right", "right"], 14: ["semicolon"]}.items():
            await pilot.press(*keys)
            gate.hold_at(token)
            await written(app, token)
        await pilot.press("0")
        gate.hold_at(None)
        await written(app)
        await shows(app, "joy +0.5")
        path = app.live.live_state.path
    assert [(it["index"], it["settings"]) for it in records(path, "state")] == [
        (0, {}),
        (5, {"joy": {"value": 0.5, "on": True, "mode": "add"}}),
        (9, {"joy": {"value": 0.5, "on": False, "mode": "add"}}),
        (14, {}),
    ]
    assert cli("replay", path, "--verify").status == 0


async def test_the_screen_answers_keys_while_the_model_loads(running, monkeypatch):
    release, load = threading.Event(), steerable_model.load
    monkeypatch.setattr(steerable_model, "load", lambda *arguments: release.wait(30) and load(*arguments))
    async with running(loaded=False) as (app, pilot):
        await pilot.press("full_stop", *"early", "enter")
        await shows(app, "+1.0")
        assert app.live.live_state.setup is None
        release.set()
        await written(app)
        assert values_of(app.live.live_state.head.active_at(1)) == {"joy": 1.0}


async def test_background_work_gives_way_to_chat(running):
    async with running(background=True) as (app, pilot):
        await shows(app, "provisional")
        await pilot.press("enter")
        await written(app)
        assert len(app.live.live_state.head.tokens) == 20
        await until(lambda: app.live.steering.state.directions["joy"].calibrated)


async def test_fader_keys_work_only_while_the_box_is_empty(running):
    async with running() as (app, pilot):
        await pilot.press(*"=-1.25", "enter", "down", "full_stop")
        assert strengths(app) == {"joy": -1.25, "pirate": 1.0}
        await pilot.press(*"a,0.", "left", "ctrl+j", "x")
        assert (app.live.prompt.text, strengths(app)) == ("a,0\nx.", {"joy": -1.25, "pirate": 1.0})
        await pilot.press("tab", "right_parenthesis")
        assert strengths(app) == {}


async def test_a_strength_that_is_no_number_changes_nothing(running):
    async with running() as (app, pilot):
        await pilot.press(*"=nan", "enter")
        await shows(app, "finite number")
        assert strengths(app) == {}


async def test_the_mouse_selects_sets_and_mutes(running):
    async with running() as (app, pilot):
        await pilot.click("#faders", offset=(39, 2))
        assert app.live.controls.selected == "pirate" and strengths(app)["pirate"] > 0
        await pilot.click("#faders", offset=(3, 2), button=3)
        assert strengths(app) == {"pirate": 0}
        assert app.focused is app.live.prompt


async def test_stop_regenerate_a_second_turn_and_a_new_chat(running, gate):
    async with running() as (app, pilot):
        gate.hold_at(4)
        await pilot.press("enter")
        await written(app, 4)
        await pilot.press(*"next", "enter")
        assert app.live.prompt.text == "next"
        await pilot.press("escape")
        await shows(app, "■ stopped")
        gate.hold_at(None)
        await pilot.press("ctrl+r")
        await written(app, replies=2)
        await pilot.press("enter")
        await written(app, replies=3)
        first = app.live.live_state.path
        await pilot.press("ctrl+n", "enter")
        await written(app)
        await pilot.press("ctrl+y")
        assert app.live.live_state.path != first and app.clipboard
    assert [it.started.parent for it in reader.read(first).transcript.replies] == [None, None, 1]


async def test_a_second_terminal_moves_the_fader_and_a_broken_file_does_not(running, gate, cli, home):
    async with running() as (app, pilot):
        gate.hold_at(6)
        await pilot.press("enter")
        await written(app, 6)
        cli("control", "set", "pirate=1.5")
        await shows(app, "+1.5")
        (home / "control.json").write_text('{\n"pirate": Infinity}')
        await until(lambda: any("line 2" in it.message for it in app._notifications))
        gate.hold_at(None)
        await written(app)
        assert [values_of(app.live.live_state.head.active_at(index)) for index in (5, 6, 19)] == [
            {},
            *[{"pirate": 1.5}] * 2,
        ]


async def test_markup_and_escape_sequences_stay_text(running):
    async with running() as (app, pilot):
        app.post_message(events.Paste("[/INST] [b]x[/ \x1b[2J\r\nsecond"))
        await shows(app, "second")
        await pilot.press("enter")
        await written(app)
        await shows(app, "you  [/INST] [b]x[/ ␛[2J")
        await pilot.press("ctrl+o", "d")
        await shows(app, "Delete “[/INST] [b]x[/")


async def test_a_prompt_that_is_too_long_comes_back_to_the_box(running):
    async with running() as (app, pilot):
        app.live.prompt.text = message = "x y " * 600 + "z"
        await pilot.press("enter")
        await shows(app, "too long for the context")
        assert app.live.prompt.text == message


async def test_after_a_failed_load_the_user_picks_another_model(running, folder, tmp_path):
    (tmp_path / "empty").mkdir()
    async with running(load_options=LoadOptions(str(tmp_path / "empty")), loaded=False) as (app, pilot):
        await shows(app, "★ recommended")
        assert isinstance(app.screen, ModelPicker) and "config.json" in screen_text(app)
        app.focused.value = str(folder)
        await pilot.press("enter")
        await until(lambda: app.live.live_state.setup)


async def test_one_sentence_makes_a_new_fader_which_then_eases(running, lenient, monkeypatch):
    def every_pair(pairs, trait, encoder):
        yield 1.0
        return list(pairs)

    monkeypatch.setattr("steertui.directions.building.describe._with_trait", every_pair)
    async with running(background=True) as (app, pilot):
        await until(lambda: app.live.live_state.setup)
        await pilot.press("f2", *"joy", "tab", *"loud", "enter")
        await shows(app, "already")
        app.screen.query("Input").first().value = "noise"
        await pilot.press("enter")
        await shows(app, "▸noise")
        steering = app.live.steering
        await until(lambda: "noise" in steering.state.directions and steering.state.directions["noise"].calibrated)
        await pilot.press("right")
        assert steering.state.setting("noise").mode == "ease"
        await pilot.press("left", "=", "2", "enter")
        assert steering.state.setting("noise") == Setting(2)
        await pilot.press("*", "enter")
        assert steering.state.setting("noise") == Setting(steering.state.directions["noise"].recommended, mode="ease")
        await written(app)
        await pilot.press("ctrl+t")
        await shows(app, "of the strength")


async def test_a_reply_that_a_push_took_off_its_topic_gets_a_warning(running, monkeypatch):
    steered_then_plain = iter([False, True])
    monkeypatch.setattr("steertui.scoring.meaning.answers", lambda encoder, prompt, text: next(steered_then_plain))
    monkeypatch.setattr("steertui.engine.shadow._breakdown", lambda *token: None)
    async with running() as (app, pilot):
        await pilot.press("=", "9", "enter", "enter")
        await shows(app, "has left the question")
        await pilot.press("0", "ctrl+r")
        await until(lambda: "has left the question" not in screen_text(app))


async def test_settings_reach_the_next_reply(running):
    async with running() as (app, pilot):
        await pilot.press("f3", *"Be.", "tab", "x", "enter")
        await shows(app, "not a whole number")
        await pilot.press("backspace", "7", "tab", "tab", *"0.5", "tab", "tab", *"0.9")
        await pilot.press(*["tab"] * 5, "space", "enter", "enter")
        await written(app)
        options = app.live.live_state.head.started.options
        assert (options.system, options.max_tokens, options.temperature, options.scope) == ("Be.", 7, 0.5, "all")
        assert (options.top_k, options.top_p, app.live.service.options.top_k) == (0, 0.9, None)


@pytest.mark.parametrize(("typed", "limit"), [("512", 8192), ("40", 40)])
async def test_turning_thinking_on_raises_only_the_usual_token_limit(running, typed, limit):
    async with running() as (app, pilot):
        await pilot.press("f3", "tab", *typed, *["tab"] * 10, "space", "enter")
        await until(lambda: app.live.service.options.thinking)
        assert app.live.service.options.max_tokens == limit


async def test_the_cursor_inspects_rewinds_and_switches_branches(running):
    async with running() as (app, pilot):
        await pilot.press("enter")
        await written(app)
        await pilot.press("ctrl+t", "left_square_bracket", "left")
        await shows(app, "Token 8")
        assert "unsteered" in screen_text(app)
        app.live.steering.set({"joy": Setting(90)})
        await pilot.press("enter")
        await written(app, replies=2)
        await shows(app, "branch 2 of 2 › from token 8")
        await shows(app, "starts with 8 tokens of the steered reply")
        first, branch = app.live.live_state.transcript.replies
        shared = "".join(printable(branch.text(count=8)).split())
        panes = (app.live.chat, app.live.side_lanes["control"])
        assert [shared in "".join("".join(it.text for it in pane.lines).split()) for pane in panes] == [True, False]
        assert branch.ids[0][:8] == first.ids[0][:8] and branch.ids[0][8] != first.ids[0][8]
        await pilot.press("ctrl+g")
        await shows(app, "divergence ")
        await pilot.press("ctrl+b")
        assert app.live.live_state.head is first


async def test_one_key_sweeps_and_the_conversation_stays_as_it_was(running):
    async with running() as (app, pilot):
        await pilot.press("f5")
        await shows(app, "no direction yet")
        await pilot.press("right", "enter")
        await written(app)
        await pilot.press("f5")
        await written(app, replies=2)
        await shows(app, "random -")
        await pilot.press("escape")
        assert app.live.live_state.shown is app.live.live_state.transcript.replies[0]


@pytest.mark.parametrize(("size", "plain"), [((80, 24), False), ((120, 36), True), ((200, 50), True)])
async def test_the_control_is_in_sight_at_every_size(running, size, plain):
    async with running(size) as (app, pilot):
        await pilot.pause()
        assert "─ Random control" in screen_text(app) and ("─ Plain" in screen_text(app)) == plain
        await pilot.press("f6", "f9")
        await shows(app, "─ Plain")
        assert "─ Random control" in screen_text(app)
        assert not app.current_theme.dark
        await pilot.press("f1")
        await shows(app, "Select the fader above")


async def test_the_control_stays_beside_the_reply_while_a_token_is_inspected(running):
    async with running((80, 24)) as (app, pilot):
        await pilot.press("enter")
        await written(app)
        await pilot.press("f6", "ctrl+t")
        await shows(app, "unsteered odds")
        assert "─ Random control" in screen_text(app) and "▸joy" in screen_text(app)


async def test_the_palette_runs_a_command(running):
    async with running() as (app, pilot):
        await pilot.press("ctrl+p", *"Raise it by")
        await until(lambda: "Raise it by a big step" in screen_text(app) and "New chat" not in screen_text(app))
        await app.workers.wait_for_complete()
        await pilot.press("enter")
        await until(lambda: strengths(app) == {"joy": 1.0})


async def test_one_key_asks_whether_a_fader_is_real(running):
    async with running() as (app, pilot):
        await pilot.press("f7")
        await shows(app, "isn't built yet")
        await pilot.press("escape", "right")
        await until(lambda: "joy" in app.live.steering.state.directions)
        await pilot.press("f7")
        await shows(app, "No effect found")
        assert "strength +0.25" in screen_text(app) and "of 19 random directions" in screen_text(app)


async def test_a_saved_tuning_is_one_key_away(running, model):
    prepare.save_tuned(run_to_end(prepare.build_and_store(model, find_concept("joy")[0])), 1, -1.75)
    async with running() as (app, pilot):
        await shows(app, "* tuned -1.75")
        await pilot.press("asterisk")
        assert (strengths(app), app.live.steering.state.directions["joy"].layer) == ({"joy": -1.75}, 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda hidden: torch.empty(2**60, dtype=torch.uint8), "Out of memory"),
        (lambda hidden: bytearray(2**60), "Out of memory"),
        (lambda hidden: np.concatenate([hidden[:1] * np.nan, hidden[1:] * 0]), "overflowed"),
    ],
    ids=["torch's memory", "Python's memory", "NaN"],
)
async def test_a_fault_in_mid_reply_ends_that_reply_and_the_chat_goes_on(running, gate, cli, fault, message):
    async with running() as (app, pilot):
        gate.hold_at(6)
        await pilot.press("full_stop", "enter")
        await written(app, 6)
        with watching(app.live.service._scheduler.runtime.model, 0, lambda hidden, push: fault(hidden)):
            gate.hold_at(None)
            await shows(app, message)
        await shows(app, "ended by an error")
        await pilot.press("H", "enter")
        await written(app, replies=2)
        path = app.live.live_state.path
    replies = reader.read(path).transcript.replies
    assert [(len(it.ids[0]), it.endings[0]) for it in replies] == [(6, "error"), (20, "limit")]
    assert cli("replay", path, "--verify").status == 0


async def test_the_message_box_says_what_to_try_next(running, gate):
    async with running() as (app, pilot):
        gate.hold_at(3)
        for key, advice in {"enter": "push this reply toward joy", "right": "for more", "escape": "ctrl+r"}.items():
            await pilot.press(key)
            await shows(app, advice)
            await written(app, 3)


async def test_no_screen_fails_in_a_tiny_window(running):
    async with running((3, 3)) as (app, pilot):
        for key in ("f1", "f2", "f3", "f4", "ctrl+f", "ctrl+k", "ctrl+o", "ctrl+p"):
            await pilot.press(key, "down", "pagedown")
            assert app.screen is not app.live and app.screen.size == (40, 16)
            await pilot.press("escape")
        await pilot.resize_terminal(80, 24)
        await shows(app, "Type a message")


async def test_a_paste_is_undone_and_stays_text_in_any_field(running):
    async with running() as (app, pilot):
        for text in ("x" * 500_001, "line\n" * 30):
            app.post_message(events.Paste(text))
        await shows(app, "line")
        assert app.live.prompt.text == "line\n" * 30
        await pilot.press("ctrl+z", "f2", "tab", "tab", "tab")
        app.post_message(events.Paste("~no_such_user/\x1b[2J.csv"))
        await pilot.press("enter")
        await shows(app, "Can't read ~no_such_user/␛[2J.csv")
        assert app.live.prompt.text == ""


async def test_a_smaller_window_keeps_the_end_and_the_selected_fader_in_sight(running):
    async with running((200, 50), options=Options(max_tokens=400)) as (app, pilot):
        await pilot.press("up", "enter")
        await written(app)
        await shows(app, "token limit")
        await pilot.resize_terminal(80, 24)
        await until(lambda: app.live.has_class("-narrow") and screen_text(app).count("■ reached the token") == 2)
        await shows(app, "▸stl")


async def test_a_message_stays_text_and_never_gives_its_toast_a_time_below_zero(running):
    async with running() as (app, _):
        app.live.notify("[/b] \x1b[2J")
        await shows(app, "[/b] ␛[2J")
        (note,) = app._notifications
        note.raised_at -= 60
        assert note.has_expired and note.time_left > 0


@pytest.mark.parametrize("first", ["a message", "a session"])
async def test_switching_model_and_regenerating_while_one_loads(running, folder, folder_of, model, monkeypatch, first):
    with closing(Chat(model)) as chat:
        chat.write(ask())
        path = chat.path
    arrived, may_end, load = threading.Event(), threading.Event(), steerable_model.load_model

    def slow(load_options, report):
        loaded = load(load_options, report)
        arrived.set()
        may_end.wait(30)
        return loaded

    monkeypatch.setattr(steerable_model, "load_model", slow)
    async with running(loaded=False) as (app, pilot):
        await until(arrived.is_set)
        if first == "a session":
            session = reader.read(path)
            app.live.resume(session, session.transcript.replies[0])
        else:
            await pilot.press("H", "i", "enter")
        await pilot.press("ctrl+r", "f4")
        await until(lambda: isinstance(app.screen, ModelPicker))
        app.screen.query_one("Input").value = other = str(folder_of("qwen3"))
        await pilot.press("enter")
        await until(lambda: app.screen is app.live)
        await pilot.press("ctrl+r")
        may_end.set()
        await until(lambda: app.live.live_state.setup and app.live.live_state.setup.model == other)
        assert ("Hi" in app.live.prompt.text) == (first == "a message")
        await pilot.press("G", "o", "enter")
        await written(app)
        assert app.live.live_state.head.started.setup.model == other


async def test_a_rule_outlasts_a_change_of_mode_and_a_pass_through_zero(running):
    async with running() as (app, pilot):
        app.live.steering.set({"joy": parse_setting("0.01 ramp 0-20")})
        seen = []
        for key in ("slash", "slash", "left"):
            await pilot.press(key)
            seen.append(str(app.live.steering.state.setting("joy")))
        assert seen == [f"{it} ramp 0-20" for it in ("ease +0.01", "+0.01", "0.0")]
