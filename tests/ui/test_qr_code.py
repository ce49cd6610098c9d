import pytest
import segno

from tests.support import screen_text, shows

LONGEST = "http://[2001:db8:1111:2222:3333:4444:5555:6666]:65535/"


def dark_modules(app):
    """Read the code off the screen by its colours, as a camera would."""
    region, rows = app.screen.query_one("#code").region, []
    for line in app.screen._compositor.render_strips()[region.y : region.bottom]:
        cells = [(glyph, part.style) for part in line.crop(region.x, region.right) for glyph in part.text]
        for inked in ("▀█", "▄█"):
            colours = [(style.color if glyph in inked else style.bgcolor).get_truecolor() for glyph, style in cells]
            rows.append([{(0, 0, 0): 1, (255, 255, 255): 0}[colour] for colour in colours])
    return rows


@pytest.mark.parametrize("theme", ["dark", "light", "terminal", "NO_COLOR"])
async def test_the_whole_code_is_black_on_white_at_80_by_24(running, monkeypatch, theme):
    if theme == "NO_COLOR":
        monkeypatch.setenv(theme, "1")
    launch = {"links": f"Visitors  {LONGEST}\nDesk  /admin?key=secret", "visitors_link": LONGEST, "public": True}
    async with running((80, 24), loaded=False, **launch) as (app, pilot):
        app.theme = app.theme if theme == "NO_COLOR" else theme
        await shows(app, "Visitors")
        assert "secret" not in screen_text(app)
        await pilot.press("number_sign")
        await shows(app, "Scan the code")
        assert dark_modules(app)[:-1] == [list(row) for row in segno.make_qr(LONGEST).matrix_iter(border=4)]
        assert "secret" not in screen_text(app) and "Only this computer" not in screen_text(app)


async def test_it_says_when_no_phone_can_reach_the_link(running):
    async with running((80, 24), loaded=False, links="…", visitors_link="http://127.0.0.1:8765/") as (app, pilot):
        await pilot.press("number_sign")
        await shows(app, "Only this computer")


async def test_without_a_server_its_key_is_typed(running):
    async with running(loaded=False) as (app, pilot):
        await pilot.press("number_sign")
        assert app.live.prompt.text == "#"
