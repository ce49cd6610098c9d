import json

import numpy as np

from steertui.common.jobs import run_to_end
from steertui.directions.exchange import imports
from steertui.directions.exchange.sae_features import Features
from steertui.directions.storage.stored_direction import Origin
from steertui.steering.state import Setting
from steertui.ui.dialogs.features import FeaturesDialog
from tests import sae_files
from tests.support import shows, until


async def test_a_feature_is_found_by_its_label_and_becomes_a_fader(running, tmp_path):
    sae_files.goodfire(tmp_path)
    (tmp_path / "l.json").write_text(json.dumps([{"index": "7", "description": "bridges [/b] \x1b[2J"}]))
    async with running() as (app, pilot):
        await pilot.press("ctrl+f", "x", "enter")
        await shows(app, "Can't find the SAE 'x'")
        await pilot.press("backspace", ".", "tab", *"l.json", "tab", *"bridge", "enter")
        await shows(app, "bridges [/b]")
        await pilot.press("enter")
        await until(lambda: not isinstance(app.screen, FeaturesDialog))
        await shows(app, "▸l1f7")
        await pilot.press("slash")
        await shows(app, "trait held")
        assert app.live.steering.state.active() == {"l1f7": Setting(0, mode="clamp")}
        await pilot.press("0")
        assert app.live.steering.state.active() == {}


async def test_with_the_cursor_it_lists_what_fires_on_that_token(running, tmp_path, model):
    typed, *_ = sae_files.goodfire(tmp_path)
    async with running() as (app, pilot):
        await pilot.press("enter")
        await until(lambda: app.live.live_state.head and all(app.live.live_state.head.endings))
        await pilot.press("ctrl+t", "left", "ctrl+f", ".", "enter")
        reply = app.live.live_state.head
        ids = (*reply.started.prompt_ids, *reply.ids[0][:-1])
        best = run_to_end(Features.open(model, typed, None, lambda *_: None).on_tokens(ids, len(ids) - 1))[0]
        await shows(app, f"{best.index} {best.activation:>8.4g} on")


async def test_a_probe_is_a_fader_at_the_next_start_and_can_be_checked(running, model, folder_of):
    brought = imports.ImportedVector(
        "lying", Origin("probe", "a test"), {1: np.ones(32, np.float32)}, sides=(["a lie"], ["so true"])
    )
    run_to_end(imports.store_import(model, brought))
    async with running() as (app, pilot):
        await until(lambda: "lying" in app.live.controls.names)
        await pilot.press("up", "f7")
        await shows(app, "Is lying real?")
        await shows(app, "unseen prompts")
        await pilot.press("escape")
        app.live.open(str(folder_of(seed=1)))
        await until(lambda: app.live.live_state.setup)
        assert "lying" not in app.live.controls.names and app.live.controls.selected == "joy"
