from steertui.sessions import reader
from tests.support import screen_text, shows
from tests.ui.test_live import written


async def send(app, pilot, *messages):
    for message in messages:
        replies = len(app.live.live_state.transcript.replies)
        await pilot.press(*message, "enter")
        await written(app, replies=replies + 1)


def turns(app):
    return [(it.started.message, it.started.parent) for it in reader.read(app.live.live_state.path).transcript.replies]


async def test_an_edited_message_is_a_branch_beside_the_turn_that_it_came_from(running, cli):
    async with running() as (app, pilot):
        await send(app, pilot, "A", "B", "C")
        await pilot.press("ctrl+e", "up", "up", "up", "down")
        await shows(app, "Editing message 2, as a new branch")
        assert app.live.prompt.text == "B" and "you  C" not in screen_text(app)
        await pilot.press("2", "up", "end")  # Once it is edited, an arrow must not replace it.
        await send(app, pilot, "!", "D")
        assert turns(app) == [("A", None), ("B", 0), ("C", 1), ("B2!", 0), ("D", 3)]
        await pilot.press("ctrl+b")
        await shows(app, "you  C")
        assert cli("replay", app.live.live_state.path, "--verify").status == 0


async def test_a_recalled_message_can_be_the_next_one_in_this_chat_or_a_new_one(running):
    async with running() as (app, pilot):
        await pilot.press("ctrl+e")
        await shows(app, "haven't sent a message")
        await send(app, pilot, " =A", "B")
        await pilot.press("ctrl+e", "ctrl+e", "ctrl+b")
        await send(app, pilot, "")
        assert turns(app)[-1] == ("=A", 1)
        await pilot.press("ctrl+n", "ctrl+e", "up")
        await send(app, pilot, "")
        assert turns(app) == [("B", None)]


async def test_cancelling_goes_back_to_the_chats_end_and_a_draft_is_never_replaced(running):
    async with running() as (app, pilot):
        await send(app, pilot, "A", "B")
        await pilot.press("ctrl+e", "up", "escape", "x", "home", "ctrl+e", "y", "tab", "ctrl+e")
        await shows(app, "Send or clear your message first")
        assert app.live.prompt.text == "xy"
        await pilot.press("enter")
        await send(app, pilot, "")
        assert turns(app)[-1] == ("xy", 1)


async def test_an_edit_that_is_refused_comes_back_and_is_still_a_branch(running):
    async with running() as (app, pilot):
        await send(app, pilot, "A", "B")
        await pilot.press("ctrl+e")
        app.live.prompt.text = message = "x y " * 600 + "z"
        await pilot.press("enter")
        await shows(app, "too long for the context")
        assert app.live.prompt.text == message
        app.live.prompt.text = "Short"
        await send(app, pilot, "")
        assert turns(app)[-1] == ("Short", 0)
