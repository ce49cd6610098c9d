"""The presenter's desk. It keeps no state: each open one is sent what has changed in the studio's."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Request
from fastapi.responses import Response, StreamingResponse

from steertui.common.errors import UserError, unknown
from steertui.engine import lanes
from steertui.engine.transcript import Reply, describe
from steertui.model.catalog import short_name
from steertui.runtime.service import Service
from steertui.sessions import tint
from steertui.steering import fader_steps, presets
from steertui.steering.direction import PROVISIONAL_RANGE
from steertui.steering.state import Setting
from steertui.web.guard import RefusalError, read_json, require_key

_FRAME = 0.05
_RESCAN = 0.5
"""Seconds between looks at the files that say which faders and presets there are."""


class _Change(msgspec.Struct, forbid_unknown_fields=True):
    faders: dict[str, Setting] = {}
    zero: bool = False
    stop: bool = False
    system: Annotated[str, msgspec.Meta(max_length=20_000)] | None = None
    paused: bool | None = None
    recall: str | None = None
    keep: str | None = None
    """These two name a preset."""


def routes(service: Service, key: str) -> APIRouter:
    async def keyed(request: Request) -> None:
        require_key(request, key)

    router = APIRouter(prefix="/admin", dependencies=[Depends(keyed)])

    @router.post("/change")
    async def change(request: Request) -> Response:
        asked = await read_json(request, _Change)
        if strange := asked.faders.keys() - set(service.names()):
            raise RefusalError(400, str(unknown("direction", min(strange), service.names())))
        if asked.recall is not None:
            with _refusing():
                service.recall(presets.find(asked.recall))
        service.steering.update(lambda state: (state.zeroed() if asked.zero else state).with_settings(asked.faders))
        for name in asked.faders:
            service.select(name)
        if asked.system is not None:
            service.options = msgspec.structs.replace(service.options, system=asked.system.strip())
        if asked.paused is not None:
            service.visitor_queue.pause(asked.paused)
        if asked.stop:
            service.visitor_queue.stop()
        if asked.keep is not None:
            with _refusing():
                service.save_preset(asked.keep)
        return Response(status_code=204)

    @router.get("/watch")
    async def watch(follow: int | None = None) -> StreamingResponse:
        async def lines() -> AsyncIterator[bytes]:
            view = _View(service, follow)
            while True:
                if changes := dict(view.changes()):
                    yield msgspec.json.encode(changes) + b"\n"
                await asyncio.sleep(_FRAME)

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    return router


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise RefusalError(400, str(error)) from None


class _View:
    """What one desk has been sent."""

    def __init__(self, service: Service, follow: int | None) -> None:
        self._service, self._follow = service, follow
        self._sent: dict[str, object] = {}
        self._reply: Reply | None = None
        self._counts: list[int] = []
        self._names: list[str] = []
        self._presets: list[presets.Preset] = []
        self._scanned = -math.inf

    def changes(self) -> Iterator[tuple[str, object]]:
        service, setup = self._service, self._service.setup
        if time.monotonic() - self._scanned > _RESCAN:
            self._names, self._scanned = service.names(), time.monotonic()
            with suppress(UserError):  # Saving or recalling one says what is wrong.
                self._presets = presets.read()
        replies = [
            (it, reply)
            for it in service.visitor_queue.recent
            if self._follow in (None, it.number) and (reply := it.reply)
        ]
        if replies and (newest := max(replies, key=lambda it: it[1].started.time))[1] is not self._reply:
            visitor, self._reply = newest
            self._counts = [0] * len(self._reply.ids)
            yield "reply", {"who": str(visitor), "message": self._reply.started.message}
        now = {
            "lanes": [(kind.title, kind.caption) for kind in lanes.KINDS.values()],
            "model": f"{short_name(setup.model)} · {setup.device} · {setup.precision}"
            if setup
            else "No model is loaded",
            "faders": [self._fader(name) for name in self._names],
            "presets": [(it.name, str(it), it.faders == service.steering.state.settings) for it in self._presets],
            "system": service.options.system,
            "paused": service.visitor_queue.paused,
            "visitors": self._visitors(),
            "problem": service.problem,
            "endings": [describe(it) if it else "…" for it in self._reply.endings] if self._reply else [],
        }
        yield from ((name, it) for name, it in now.items() if it != self._sent.get(name))
        self._sent = dict(now)
        if (reply := self._reply) and any(tokens := [self._tokens(reply, lane) for lane in range(len(reply.ids))]):
            yield "tokens", tokens

    def _tokens(self, reply: Reply, lane: int) -> list[object]:
        """The worker only ever appends, and a token's text comes last."""
        first, end = self._counts[lane], len(reply.texts[lane])
        self._counts[lane] = end
        return [(reply.texts[lane][index], tint.tint(reply, lane, index)) for index in range(first, end)]

    def _fader(self, name: str) -> dict[str, object]:
        state, status = self._service.steering.state, self._service.statuses.get(name)
        direction = state.directions.get(name)
        low, high = direction.scale if direction else PROVISIONAL_RANGE
        about: str
        if not direction:
            about = status.stage if status and status.stage != "waiting" else "not built yet"
        elif status and status.stage == "held":
            about = "updates at 0"
        elif not any(direction.range):
            about = "never fluent"
        else:
            about = direction.verdict if direction.calibrated else "provisional"
        shown = {"name": name, "colour": tint.colour(name), "status": about, "setting": state.setting(name)}
        return shown | {
            "range": direction.range if direction else PROVISIONAL_RANGE,
            "scale": (low, high),
            "step": fader_steps.fine_step(min(-low, high)),
            "poles": direction and direction.poles,
        }

    def _visitors(self) -> list[object]:
        visitor_queue = self._service.visitor_queue
        doing = {it.visitor: f"waiting ({place})" for place, it in enumerate(visitor_queue.waiting, 1)}
        doing |= {current.visitor: "writing"} if (current := visitor_queue.current) else {}
        return [
            {"number": it.number, "who": str(it), "message": it.message[:120], "doing": doing.get(it, "")}
            for it in reversed(visitor_queue.recent)
        ]
