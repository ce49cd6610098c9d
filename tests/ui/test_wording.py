"""What the screen says about tokens and faders, in words that need no manual."""

import pytest
from msgspec.structs import replace

from steertui.directions.manager import DirectionManager
from steertui.directions.status import BuildStatus
from steertui.engine.record.events import Reading, packed
from steertui.engine.record.transcript import Reply, TokenInfo
from steertui.runtime.fader_status import fader_status
from steertui.sessions import index, reader
from steertui.steering.fader import Fader
from steertui.steering.state import Setting
from steertui.ui.render.fader_line import fader_line
from steertui.ui.render.palette import DARK, Palette
from tests.support import direction, screen_text, shows
from tests.ui.test_live import written


def reply_with_a_split_character():
    """“Hi” and an emoji of two tokens, and then the end token."""
    started = reader.read(index.find("demo")).transcript.replies[0].started
    likeliest = [((piece, 0.9),) for piece in ("Hi", "<6>", "<7>", "<|im_end|>")]
    tokens = [TokenInfo(0, packed(Reading(0.03, 0.1, odds, odds, {}, None))) for odds in likeliest]
    lanes = len(started.lanes)
    return Reply(started, [[5, 6, 7, 2]] * lanes, [["Hi", "", "🙂", ""]] * lanes, ["end"] * lanes, tokens)


async def test_the_cursor_opens_on_text_and_names_tokens_that_have_none(running):
    async with running((120, 50)) as (app, pilot):
        app.live.live_state.head = reply_with_a_split_character()
        await pilot.press("ctrl+t")
        await shows(app, "Token 2 · ‘🙂’")
        await pilot.press("left")
        await shows(app, "Token 1 · part of a character")
        for words in ("90% part of char", "no. 6 in the vocabulary", "the odds barely differ (KL 0.03)"):
            assert words in screen_text(app)
        await pilot.press("end")
        await shows(app, "Token 3 · end of the reply")


@pytest.mark.parametrize(
    ("poles", "along", "word"),
    [
        (("Seaborn", "NumPy"), -0.5, "Seaborn"),
        (("Seaborn", "NumPy"), 0.0, "–"),
        (("Seaborn", "NumPy"), -2.2, "–"),
        (None, 2.2, "toward"),
        (None, -0.3, "away"),
    ],
)
def test_the_meter_names_only_a_side_that_the_text_is_near_and_stands_apart_from_the_status(poles, along, word):
    fader = Fader(replace(direction("a"), poles=poles, calibrated=True, verdict="no effect found"), Setting())
    line = fader_line("a", fader, fader_status(fader, None, None), along, False, 78, Palette(DARK.name))
    assert line.text.endswith(f"0.0  {word:<7}  no effect found") and line.cell_length <= 78


def test_a_percentage_says_what_it_counts():
    fader = Fader(replace(direction("a"), calibrated=False), Setting())
    status = fader_status(fader, BuildStatus("a", "calibrating", 0.47), None)
    assert (status.label, status.explanation) == ("provisional", "Usable now. Finding its best strength: 47% done")


async def test_the_lower_edge_explains_easing_and_the_star_of_a_fader_without_an_effect(running):
    async with running((80, 24)) as (app, pilot):
        fader = replace(direction("joy"), calibrated=True, verdict="no effect found", recommended=1.0)
        app.live.steering.update(lambda state: state.with_direction(fader))
        await shows(app, "Even *, its best try, didn't beat random")
        assert "recommended" not in screen_text(app)
        await pilot.press("asterisk")
        await shows(app, "up to: less as the trait shows")


async def test_the_advice_fits_several_faders_and_a_reply_that_waits_for_a_build(running, gate, monkeypatch):
    async with running() as (app, pilot):
        gate.hold_at(3)
        await pilot.press("right", "down", "right", "enter")
        await written(app, 3)
        await shows(app, "2 faders push at once")
        monkeypatch.setattr(DirectionManager, "step", lambda manager, name: None)
        await pilot.press("down", "right")
        await shows(app, "The reply waits for a build")
