import subprocess
import sys
from contextlib import closing

import pytest
from msgspec import structs

from steertui.sessions import index, reader
from steertui.sessions.player import Player
from steertui.steering.state import Setting, SteeringState
from tests.support import Chat, ask, direction, screen_text, shows, until


@pytest.fixture
def path(model):
    with closing(Chat(model)) as chat:
        first = chat.write(ask(at={4: {"a": 1.75}, 9: {"a": 0}}))
        chat.write(ask("The second turn.", first.id))
        return chat.path


async def test_faders_move_as_they_did(running, path):
    async with running(browse=True, session=reader.read(path)) as (app, pilot):
        await pilot.press("right", "home", "n")
        await shows(app, " +1.75 ")
        assert app.screen.player.count == 5
        await pilot.press("left", "ctrl+t")
        await shows(app, "Token 3")
        assert "+1.75" not in screen_text(app)
        await pilot.press("right_square_bracket")
        await shows(app, "The second turn.")
        await pilot.press("plus", "space")
        await until(lambda: app.screen.player.position == app.screen.player.last)
        assert app.live is None


async def test_scrolling_up_reaches_every_turn_in_order(running, model):
    with closing(Chat(model)) as chat:
        for turn in range(30):
            chat.write(ask(f"Turn {turn}.", turn - 1 if turn else None, max_tokens=2))
        session = reader.read(chat.path)
    async with running(browse=True, session=session) as (app, pilot):
        await pilot.press("right", "end")
        await shows(app, "Turn 29.")
        seen = []
        for _ in range(12):
            seen += [turn for turn in range(29, -1, -1) if f"Turn {turn}." in screen_text(app)]
            await pilot.press("pageup")
            await pilot.pause()
        assert list(dict.fromkeys(seen)) == list(range(29, -1, -1))


async def test_a_session_resumes_as_a_live_chat_in_the_same_file(running, path, cli):
    async with running(browse=True, session=reader.read(path)) as (app, pilot):
        await pilot.press("end", "r")
        await until(lambda: app.live and app.live.live_state.path == path)
        await pilot.press(*"Third", "enter")
        await until(lambda: len(app.live.live_state.transcript.replies) == 3 and not app.live.live_state.generating)
    assert [it.started.parent for it in reader.read(path).transcript.replies] == [None, 0, 1]
    assert cli("replay", path, "--verify").status == 0


@pytest.mark.parametrize("name", ["theirs", "joy"])
async def test_a_colleagues_session_goes_on_with_the_vectors_in_its_log(running, model, tmp_path, name):
    theirs = structs.replace(direction(), name=name)
    with closing(Chat(model)) as chat:
        chat.steering.update(lambda state: SteeringState({name: Setting(3)}, {name: theirs}))
        first = chat.write(ask())
        sent = chat.path.rename(tmp_path / "sent.jsonl")
    async with running(browse=True, session=reader.read(sent)) as (app, pilot):
        await pilot.press("end", "r")
        await until(lambda: app.live and app.live.live_state.path)
        await pilot.press("ctrl+r")
        await until(lambda: len(app.live.live_state.transcript.replies) == 2 and not app.live.live_state.generating)
        assert app.live.live_state.transcript.replies[1].ids[0] == first.ids[0] != first.ids[2]
        await shows(app, name)
        assert "failed" not in screen_text(app)
        app.live.controls.select(name)
        await pilot.press("question_mark")
        await shows(app, "came with a session")
        assert "as soon as the model is free" not in screen_text(app)


def test_a_resumed_chat_gets_the_pace_of_the_flag_or_else_the_config_file(cli, home, monkeypatch):
    paces = []
    monkeypatch.setattr("steertui.cli.replay.open_app", lambda launch: paces.append(launch.pace) or 0)
    home.mkdir()
    (home / "config.yaml").write_text("pace: 3")
    statuses = [cli("replay", "demo", *flags).status for flags in ([], ["--pace", 0], ["--pace", 0.01])]
    assert (statuses, paces) == ([0, 0, 2], [3, 0])


async def test_a_session_stays_whole_if_its_models_folder_now_holds_one_of_another_size(running, model, monkeypatch):
    monkeypatch.setattr("steertui.runtime.steerable_model.load", lambda *_: model)
    async with running(browse=True, session=reader.read(index.find("demo"))) as (app, pilot):
        await pilot.press("end", "r")
        await shows(app, "another size")
        await pilot.press("H", "enter")
        await until(lambda: app.live.live_state.path and app.live.live_state.head.tokens)
    assert [it.summary.prompt for it in index.entries() if not it.shipped].count("H") == 1


async def test_the_list_searches_renames_and_deletes_only_after_a_yes(running, path):
    async with running(browse=True) as (app, pilot):
        await shows(app, "favourite season")
        await pilot.press("slash", *"nothing")
        await shows(app, "Nothing matches")
        await pilot.press("escape", "r", *"Kept", "enter")
        await shows(app, "Kept")
        assert index.find("Kept") == path
        await pilot.press("d", "enter")
        assert path.exists()
        await pilot.press("d", "y")
        await until(lambda: "Kept" not in screen_text(app))
        assert not path.exists()


async def test_export_never_overwrites_a_file(running, path, tmp_path):
    async with running(browse=True, session=reader.read(path)) as (app, pilot):
        await pilot.press("f8", *"a.md", "enter", "f8", *"a.md", "enter")
        await shows(app, "Choose another")
    assert "The second turn." in (tmp_path / "a.md").read_text()


def test_the_shipped_recordings_open_and_the_demo_moves_a_fader_in_mid_reply():
    assert len([it for it in index.entries() if it.shipped and it.summary]) >= 2
    player = Player(reader.read(index.find("demo")).transcript)
    player.jump(player.changes, forward=True)
    assert 1 < player.count < len(player.reply.tokens)


def test_playing_the_demo_imports_no_torch():
    script = """
import asyncio, sys
import steertui.cli.main
from steertui.model.setup import LoadOptions
from steertui.sessions import index, reader
from steertui.ui.app import SteerApp
from steertui.ui.launch import Launch

async def play():
    launch = Launch(LoadOptions(""), browse=True, session=reader.read(index.find("demo")))
    async with SteerApp(launch).run_test() as pilot:
        await pilot.press("end", "ctrl+t", "ctrl+g")

asyncio.run(play())
sys.exit(bool({"torch", "transformers", "huggingface_hub"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
