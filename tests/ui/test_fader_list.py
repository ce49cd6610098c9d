"""Searching, hiding, reordering, renaming and deleting faders."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events

from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.concepts import concept_files
from steertui.concepts.concept_reader import find_concept
from steertui.directions import prepare
from steertui.directions.exchange import imports
from steertui.directions.storage import fader_files, store
from steertui.directions.storage.stored_direction import Origin
from steertui.steering import fader_order, presets
from steertui.steering.fader_order import FaderOrder
from steertui.steering.state import Setting, parse_setting
from steertui.ui.panes.faders import faders_in_view
from tests.support import CONCEPT, screen_text, shows, until

NAMES = list("abcdefghijkl")


def in_pane(app):
    return [line.text[1:].split()[0] for line in app.live.faders.lines]


def tune(model, name):
    prepare.save_tuned(run_to_end(prepare.build_and_store(model, find_concept(name)[0])), 1, -1.75)


@pytest.fixture
def mood(model):
    """A fader of the user's own, which has been tuned."""
    concept_files.save("mood", f"# My note.\n{CONCEPT}".encode())
    tune(model, "mood")


@given(st.sets(st.sampled_from(NAMES)), st.integers(1, 14), st.integers(-3, 20), st.sampled_from(NAMES))
def test_the_rows_hold_the_selected_fader_and_those_in_use_in_order(in_use, rows, top, selected):
    shown, _ = faders_in_view(NAMES, in_use, rows, top, selected)
    assert shown == sorted(shown) and len(shown) == min(rows, len(NAMES)) and selected in shown
    assert len(in_use & set(shown)) >= min(len(in_use), rows - 1)


@given(st.permutations(NAMES), st.integers(0, 12), st.sampled_from(NAMES), st.sampled_from(NAMES))
def test_a_fader_that_is_moved_takes_the_others_place_and_the_rest_keep_their_order(saved, length, name, past):
    order = FaderOrder(order=("on_another_model", *saved[:length]))
    before = order.sorted(NAMES)
    moved = order.moved(name, past, before)
    after = moved.sorted(NAMES)
    assert after.index(name) == before.index(past) and moved.order[0] == "on_another_model"
    assert [it for it in after if it != name] == [it for it in before if it != name]


async def test_faders_in_use_stay_in_view_among_dozens(running):
    for number in range(40):
        concept_files.save(f"mood{number:02}", CONCEPT.encode())
    async with running((80, 24)) as (app, pilot):
        await pilot.press("right", "ctrl+d", *"OD 27", "enter", "right", *["down"] * 5)
        assert in_pane(app) == ["joy", "mood27", "mood31", "mood32"]
        app.live.faders.post_message(events.MouseScrollDown(None, 1, 1, 0, 0, 0, False, False, False))
        await until(lambda: in_pane(app) == ["joy", "mood27", "mood32", "mood33"])
        app.live.steering.set(dict.fromkeys(("code", "stl", "mood39"), Setting(1, on=False)))
        await until(lambda: in_pane(app) == ["joy", "code", "stl", "mood27", "mood32", "mood39"])
        assert "─ Random control" in screen_text(app) and "Type a message" in screen_text(app)


async def test_the_order_and_the_hidden_faders_outlast_a_restart(running):
    async with running() as (app, pilot):
        await pilot.press("ctrl+d", "down", "h", "down", "right_square_bracket", "slash", *"stl", "down", "t", "escape")
    saved = json.loads(fader_order.path().read_text())
    assert (saved["format"], saved["order"][:4], saved["hidden"]) == (1, ["stl", "joy", "poetic", "pirate"], ["joy"])
    async with running() as (app, pilot):
        await until(lambda: in_pane(app)[:3] == ["stl", "poetic", "pirate"])
        assert app.live.controls.selected == "stl"
        app.live.steering.set({"joy": Setting(1)})
        await until(lambda: in_pane(app)[:2] == ["stl", "joy"])


@pytest.mark.parametrize(("text", "message"), [('{"format": 2}', "Upgrade"), ('{"format": 1, "order": [', "damaged")])
async def test_an_order_that_does_not_open_is_reported_and_never_written_over(running, home, text, message):
    home.mkdir()
    fader_order.path().write_text(text)
    async with running() as (app, pilot):
        await until(lambda: any(message in it.message for it in app._notifications))
        await pilot.press("ctrl+d", "down", "h", "escape")
        assert in_pane(app)[0] == "joy" and fader_order.path().read_text() == text


async def test_a_renamed_fader_keeps_its_tuning_its_place_and_its_presets(running, mood, cli, folder):
    presets.save("both", {"mood": Setting(1), "joy": parse_setting("2 while mood>0.5")})
    async with running() as (app, pilot):
        await pilot.press("ctrl+d", *"mood", "down", "t", "enter", "ctrl+d", "down", "r", *"joy", "enter")
        await shows(app, "called joy already")
        await pilot.press("ctrl+u", *"No", "enter")
        await until(lambda: app.live.controls.selected == "no")
        await pilot.press("escape")
        await shows(app, "* tuned -1.75")
        assert in_pane(app)[0] == "no" and "mood" not in [
            *app.live.controls.fader_list.names,
            *app.live.service.names(),
        ]
    assert str(presets.find("both")) == "no +1.0, joy +2.0 while no>0.5"
    assert concept_files.available()["no"].read_text() == f"# My note.\n{CONCEPT}".replace("name: mood", 'name: "no"')
    assert [it["name"] for it in cli("directions", "list", "--model", folder, "--json").json["directions"]] == ["no"]


async def test_a_fader_that_is_renamed_out_of_a_search_stays_in_the_list(running, mood):
    async with running() as (app, pilot):
        await pilot.press("ctrl+d", *"mood", "down", "r", *"temper", "enter")
        await shows(app, "mood is now called temper")
        await pilot.pause()
        assert app.screen.query_one("Input").value == ""
        await pilot.press("enter")
        assert app.screen is app.live and app.live.controls.selected == "temper"


def test_renaming_carries_every_models_direction_and_leaves_a_shipped_one_as_it_is(model, model_of):
    models = model, model_of("qwen3")
    for each in models:
        tune(each, "pirate")
    fader_files.rename("pirate", "sailor")
    for each in models:
        old, new = (prepare.find_stored(each, find_concept(name)[0]).direction() for name in ("pirate", "sailor"))
        assert (new.name, new.vector, new.tuned, old.tuned) == ("sailor", old.vector, -1.75, -1.75)
    with pytest.raises(UserError, match="only be hidden"):
        fader_files.delete("pirate")


def test_an_imported_vector_is_renamed_and_deleted(model):
    pushes = {1: np.ones(model.hidden_size, "float32")}
    vector = imports.ImportedVector("theirs", Origin("import", "a.gguf"), pushes)
    before = run_to_end(imports.store_import(model, vector)).direction()
    fader_files.rename("theirs", "mine")
    assert concept_files.fader_names() - concept_files.available().keys() == store.imported_names() == {"mine"}
    fader_files.delete("mine")
    assert "mine" not in concept_files.fader_names() | store.imported_names()
    assert [store.read(path).direction().vector for path in store.set_aside_files()] == [before.vector]


async def test_deleting_needs_a_yes_and_keeps_the_files(running, mood, home):
    presets.save("Moody", {"mood": Setting(1)})
    async with running() as (app, pilot):
        await pilot.press("ctrl+d", "down", "d")
        await shows(app, "joy comes with steertui")
        await pilot.press("slash", *"mood", "enter", "right", "ctrl+d", "down", "d")
        await shows(app, "mood is in use")
        await pilot.press("escape", "0", "ctrl+d", "down", "d")
        await shows(app, "“Moody”")
        await pilot.press("enter")
        assert "mood" in concept_files.available()
        await pilot.press("d", "y")
        await shows(app, "Deleted mood")
        await pilot.press("escape", "enter")
        await shows(app, "token limit")
        assert "mood" not in [*app.live.controls.fader_list.names, *app.live.steering.state.directions]
    assert [path.read_text() for path in home.glob("concepts/replaced/*")] == [f"# My note.\n{CONCEPT}"]
    assert -1.75 in [store.read(path).direction().tuned for path in store.set_aside_files()]


async def test_a_fader_from_a_file_on_the_command_line_is_left_alone(running, concept_file):
    async with running(extra={"mood": concept_file}) as (app, pilot):
        await pilot.press("ctrl+d", "down", "r")
        await shows(app, "comes from --direction")


async def test_a_search_puts_a_faders_exact_name_before_longer_ones(running):
    for name in ("joy_ride", "oy"):
        concept_files.save(name, CONCEPT.encode())
    async with running() as (app, pilot):
        await pilot.press("ctrl+d", *"oy", "enter")
        await until(lambda: app.live.controls.selected == "oy")
