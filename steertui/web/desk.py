"""Serve the presenter's desk. A desk keeps no state: each open one is sent what has changed in the service."""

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
from steertui.steering.state import Setting, moving_mode
from steertui.web.guard import RefusalError, read_json, require_key

_FRAME_SECONDS = 0.05
_RESCAN_SECONDS = 0.5
"""The time between looks at the files that say which faders and presets there are."""


class _Change(msgspec.Struct, forbid_unknown_fields=True):
    faders: dict[str, Setting] = {}
    zero: bool = False
    stop: bool = False
    system: Annotated[str, msgspec.Meta(max_length=20_000)] | None = None
    paused: bool | None = None
    recall: str | None = None  # The name of a preset to apply.
    keep: str | None = None  # The name under which to save the faders as a preset.


def routes(service: Service, key: str) -> APIRouter:
    async def check_key(request: Request) -> None:
        require_key(request, key)

    router = APIRouter(prefix="/admin", dependencies=[Depends(check_key)])

    @router.post("/change")
    async def apply_change(request: Request) -> Response:
        change = await read_json(request, _Change)
        if unknown_names := change.faders.keys() - set(service.names()):
            raise RefusalError(400, str(unknown("direction", min(unknown_names), service.names())))
        if change.recall is not None:
            with _refuse_user_errors():
                service.apply_preset(presets.find(change.recall))
        service.steering.update(lambda state: (state.zeroed() if change.zero else state).with_settings(change.faders))
        for name in change.faders:
            service.select_at_desk(name)
        if change.system is not None:
            service.options = msgspec.structs.replace(service.options, system=change.system.strip())
        if change.paused is not None:
            service.visitor_queue.pause(change.paused)
        if change.stop:
            service.visitor_queue.stop()
        if change.keep is not None:
            with _refuse_user_errors():
                service.save_preset(change.keep)
        return Response(status_code=204)

    @router.get("/watch")
    async def watch(follow: int | None = None) -> StreamingResponse:
        async def lines() -> AsyncIterator[bytes]:
            view = _View(service, follow)
            while True:
                if changes := dict(view.changes()):
                    yield msgspec.json.encode(changes) + b"\n"
                await asyncio.sleep(_FRAME_SECONDS)

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    return router


@contextmanager
def _refuse_user_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise RefusalError(400, str(error)) from None


class _View:
    """Remembers what one desk has been sent, and works out what to send it next."""

    def __init__(self, service: Service, follow: int | None) -> None:
        self._service, self._follow = service, follow
        self._sent: dict[str, object] = {}
        self._reply: Reply | None = None
        self._tokens_sent: list[int] = []
        self._names: list[str] = []
        self._presets: list[presets.Preset] = []
        self._scanned_at = -math.inf

    def changes(self) -> Iterator[tuple[str, object]]:
        service, setup = self._service, self._service.setup
        if time.monotonic() - self._scanned_at > _RESCAN_SECONDS:
            self._names, self._scanned_at = service.names(), time.monotonic()
            with suppress(UserError):  # Saving or recalling one says what is wrong.
                self._presets = presets.read()
        followed = [visitor for visitor in service.visitor_queue.recent if self._follow in (None, visitor.number)]
        visitors = {reply: visitor for visitor in followed if (reply := visitor.reply)}
        newest = max(visitors, key=lambda reply: reply.started.time, default=None)
        if newest and newest is not self._reply:
            self._reply = newest
            self._tokens_sent = [0] * len(newest.ids)
            yield "reply", {"who": str(visitors[newest]), "message": newest.started.message}
        model = f"{short_name(setup.model)} · {setup.device} · {setup.precision}" if setup else "No model is loaded"
        settings = service.steering.state.settings
        fields = {
            "lanes": self._lanes(),
            "model": model,
            "faders": [self._fader(name) for name in self._names],
            "presets": [(preset.name, str(preset), preset.faders == settings) for preset in self._presets],
            "system": service.options.system,
            "paused": service.visitor_queue.paused,
            "visitors": self._visitors(),
            "problem": service.problem,
            "endings": [describe(ending) if ending else "…" for ending in self._reply.endings] if self._reply else [],
        }
        yield from ((name, value) for name, value in fields.items() if value != self._sent.get(name))
        self._sent = dict(fields)
        tokens = [self._new_tokens(self._reply, lane) for lane in range(len(self._reply.ids))] if self._reply else []
        if any(tokens):
            yield "tokens", tokens

    def _lanes(self) -> list[tuple[str, str]]:
        """Give each lane's title and caption: those of the reply in view, or else those that the next one will have."""
        started = self._reply.started if self._reply else None
        shown = started.lanes if started else lanes.of_reply(self._service.options.lanes)
        return [
            (lane.definition.title, started.caption(lane) if started else lane.definition.caption) for lane in shown
        ]

    def _new_tokens(self, reply: Reply, lane: int) -> list[object]:
        """Give the tokens not yet sent. That needs no lock: the worker only appends, and a token's text comes last."""
        first, end = self._tokens_sent[lane], len(reply.texts[lane])
        self._tokens_sent[lane] = end
        return [(reply.texts[lane][index], tint.tint(reply, lane, index)) for index in range(first, end)]

    def _fader(self, name: str) -> dict[str, object]:
        state, status = self._service.steering.state, self._service.statuses.get(name)
        direction = state.directions.get(name)
        mode = moving_mode(direction, state.setting(name))
        low, high = direction.scale(eased=mode == "ease") if direction else PROVISIONAL_RANGE
        label: str
        if not direction:
            label = status.stage if status and status.stage != "waiting" else "not built yet"
        elif status and status.stage == "held":
            label = "updates at 0"
        elif not any(direction.fluent(eased=True)):
            label = "never fluent"
        else:
            label = direction.verdict if direction.calibrated else "provisional"
        basics = {"name": name, "colour": tint.colour(name), "status": label, "setting": state.setting(name)}
        return basics | {
            "range": direction.fluent(eased=mode == "ease") if direction else PROVISIONAL_RANGE,
            "moving": mode,
            "scale": (low, high),
            "step": fader_steps.fine_step(min(-low, high)),
            "poles": direction and direction.poles,
        }

    def _visitors(self) -> list[object]:
        queue = self._service.visitor_queue
        doing = {request.visitor: f"waiting ({place})" for place, request in enumerate(queue.waiting, 1)}
        if current := queue.current:
            doing[current.visitor] = "writing"
        rows: list[object] = []
        for visitor in reversed(queue.recent):
            row = {"number": visitor.number, "who": str(visitor), "message": visitor.message[:120]}
            rows.append(row | {"doing": doing.get(visitor, "")})
        return rows
