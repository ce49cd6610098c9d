from tests.support import shows, until


async def test_the_card_shows_a_direction_and_tints_a_text(running):
    async with running(size=(80, 24)) as (app, pilot):
        await pilot.press("question_mark")
        await shows(app, "joy isn't built yet")
        await pilot.press("escape", "equals_sign", *"2 ramp 0-9", "enter")
        await until(lambda: "joy" in app.live.steering.state.directions)
        await shows(app, "ramp 0-9")
        await pilot.press("question_mark")
        await shows(app, "Suppresses")
        await pilot.press(*"A [/] day", "enter")
        await shows(app, "highest: ")
