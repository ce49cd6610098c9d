import asyncio
from contextlib import closing

import httpx2

from steertui.sessions import reader
from steertui.web.server import Server
from tests.support import screen_text, shows, until, values_of


async def test_the_app_is_the_desk_for_the_visitors_page(running, gate):
    with closing(Server("127.0.0.1", 0)) as server:
        async with (
            running(links=server.links()) as (app, pilot),
            httpx2.AsyncClient(base_url=server.addresses[0], trust_env=False, timeout=60) as http,
        ):
            server.start(service := app.live.service)
            await shows(app, server.addresses[0])
            gate.hold_at(5)
            await pilot.press("ctrl+s")
            first = asyncio.create_task(http.post("/chat", json={"message": "First [/b]"}))
            await shows(app, "paused · 1 waiting")
            await pilot.press("ctrl+s")
            await shows(app, "First [/b]")
            await until(lambda: len(service.visitor_queue.current.visitor.reply.tokens) == 5)
            await pilot.press("full_stop", "ctrl+l")
            gate.hold_at(None)
            await first
            await http.post("/chat", json={"message": "Second"})
            await shows(app, "Visitor 1 · followed")
            reply = reader.read(service.visitor_queue.recent[0].path).transcript.replies[0]
            assert [(at, values_of(it.settings)) for at, it in reply.schedule] == [(0, {}), (5, {"joy": 1.0})]

            body, keyed = {"faders": {"pirate": {"value": -1.25}}}, {"authorization": f"Bearer {server.key}"}
            await http.post("/admin/change", json=body, headers=keyed)
            await shows(app, "-1.25")
            await pilot.press("H", "i", "enter")
            await shows(app, "you  Hi")
            assert "Visitor 1" not in screen_text(app) and app.live.live_state.head.started.parent is None


async def test_a_program_is_steered_from_its_first_token_until_a_scope_is_chosen_in_the_app(running, folder):
    with closing(Server("127.0.0.1", 0)) as server:
        async with (
            running(links=server.links()) as (app, pilot),
            httpx2.AsyncClient(base_url=server.addresses[0], trust_env=False, timeout=60) as http,
        ):
            server.start(service := app.live.service)
            scopes = []
            for toggles in (False, True, True):
                await pilot.press("f3")
                await shows(app, "steer the prompt too")
                await pilot.press(*["tab"] * 10, *["space"] * toggles, "enter")
                await http.post("/v1/completions", json={"model": folder.name, "prompt": "Hi", "max_tokens": 1})
                scopes.append(service.visitor_queue.recent[-1].reply.started.options.scope)
            assert scopes == ["last", "all", "generated"]
