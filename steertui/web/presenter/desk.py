"""Serve the presenter's desk. A desk keeps no state: each open one is sent what has changed in the service."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Depends, Request
from fastapi.responses import Response, StreamingResponse

from steertui.common.errors import UserError, unknown
from steertui.engine.record.transcript import Reply
from steertui.model.sources.catalog import short_name
from steertui.runtime.fader_status import direction_status
from steertui.runtime.service import Service
from steertui.runtime.visitors.queue import RequestQueue
from steertui.steering import fader_order, presets
from steertui.steering.fader import Fader
from steertui.steering.modes import MODES
from steertui.steering.rules import Rule
from steertui.steering.state import LIMIT, Setting, SteeringState
from steertui.web import live_stream
from steertui.web.guard import read_json, refusing, require_key
from steertui.web.live_stream import Changes, Frame
from steertui.web.presenter import fader_view
from steertui.web.presenter.reply_view import ReplyView
from steertui.web.presenter.room import Room
from steertui.web.presenter.stage import Stage

_RESCAN_SECONDS = 0.5
"""The time between looks at the files that say which faders and presets there are."""


class _Stop(msgspec.Struct, forbid_unknown_fields=True):
    """What the presenter had in view: a visitor's reply, or without one, their message in the queue."""

    visitor: int
    reply: int | None = None


class _Move(msgspec.Struct, forbid_unknown_fields=True):
    """A fader's new setting. Its rule stays, unless one is given, or null to remove it."""

    value: Annotated[float, msgspec.Meta(ge=-LIMIT, le=LIMIT)] = 0.0
    on: bool = True
    mode: str = "add"
    rule: Rule | msgspec.UnsetType | None = msgspec.UNSET


class _Change(msgspec.Struct, forbid_unknown_fields=True):
    faders: dict[str, _Move] = {}
    zero: bool = False
    stop: list[_Stop] = []
    system: Annotated[str, msgspec.Meta(max_length=20_000)] | None = None
    paused: bool | None = None
    pace: float | None = None
    stage_shows_chats: bool | None = None
    reset: Literal["restore", "dismiss"] | None = None  # What to do about the settings that a restart has reset.
    recall: str | None = None  # The name of a preset to apply.
    keep: str | None = None  # The name under which to save the faders as a preset.


def routes(service: Service, key: str, stage: Stage, room: Room) -> APIRouter:
    async def check_key(request: Request) -> None:
        require_key(request, key)

    router = APIRouter(prefix="/admin", dependencies=[Depends(check_key)])

    @router.post("/change")
    async def apply_change(request: Request) -> Response:
        change = await read_json(request, _Change)
        with refusing():
            _apply(change, service, stage, room)
        return Response(status_code=204)

    @router.get("/watch")
    async def watch(follow: int | None = None) -> StreamingResponse:
        return live_stream.respond(_frames(service, stage, room, follow))

    return router


def _apply(change: _Change, service: Service, stage: Stage, room: Room) -> None:
    if unknown_names := change.faders.keys() - set(service.names()):
        raise unknown("direction", min(unknown_names), service.names())
    if change.pace is not None:
        service.visitor_queue.pace.set_rate(change.pace)
    if change.reset == "restore":
        room.restore()
    elif change.reset == "dismiss":
        room.dismiss()
    if change.recall is not None:
        service.apply_preset(presets.find(change.recall))
    service.steering.update(lambda state: _moved(state, change))
    for name in change.faders:
        service.select_at_desk(name)
    if change.system is not None:
        service.options = service.options.changed(system=change.system.strip())
    if change.paused is not None:
        service.visitor_queue.pause(change.paused)
    if change.stage_shows_chats is not None:
        stage.shows_chats = change.stage_shows_chats
        room.save()
    for seen in change.stop:
        _stop(service.visitor_queue, seen)
    if change.keep is not None:
        service.save_preset(change.keep)


def _moved(state: SteeringState, change: _Change) -> SteeringState:
    moves = dict.fromkeys(state.settings if change.zero else (), _Move()) | change.faders
    for name, move in moves.items():
        if move.mode not in MODES:
            raise unknown("mode", move.mode, MODES)
        if move.rule is not msgspec.UNSET:
            state = state.with_settings({name: Setting(rule=move.rule or msgspec.UNSET)})
        setting = Fader.of(state, name).moved(move.value, move.mode)
        state = state.with_settings({name: msgspec.structs.replace(setting, on=move.on)})
    return state


def _stop(queue: RequestQueue, seen: _Stop) -> None:
    """Stop what the presenter saw. If the queue has moved on since, that is over, and nothing else is stopped."""
    for request in queue.places():
        reply = request.visitor.reply
        if seen == _Stop(request.visitor.number, reply.id if reply and reply.generating else None):
            queue.stop(request)


def _frames(service: Service, stage: Stage, room: Room, follow: int | None) -> Iterator[Frame]:
    changes, reply_view = Changes(), ReplyView()
    names, settable, saved, scanned_at = list[str](), set[str](), list[presets.Preset](), -math.inf
    while True:
        if time.monotonic() - scanned_at > _RESCAN_SECONDS:
            names, settable, scanned_at = _fader_names(service), service.settable(), time.monotonic()
            with suppress(UserError):  # Saving or recalling one says what is wrong.
                saved = presets.read()
        setup, state, queue = service.setup, service.steering.state, service.visitor_queue
        model = f"{short_name(setup.model)} · {setup.device} · {setup.precision}" if setup else "No model is loaded"
        followed = (visitor for visitor in queue.recent if follow in (None, visitor.number))
        of_reply = reply_view.changes(followed, service.options)
        fields: Frame = {
            "model": model,
            "pushes": _pushes(reply_view.reply) if reply_view.reply else "",
            "modes": [
                (mode.name, mode.title, mode.explanation, mode.takes_strength, not mode.target)
                for mode in MODES.values()
            ],
            "faders": [_fader(name, Fader.of(state, name), service) for name in names],
            "presets": [
                (preset.name, str(preset), preset.faders == state.settings, sorted(preset.faders.keys() - settable))
                for preset in saved
            ],
            "system": service.options.system,
            "paused": queue.paused,
            "pace": queue.pace.rate,
            "reset": room.what_was_reset(),
            "visitors": _visitors(queue),
            "stage": {"link": stage.link, "shows_chats": stage.shows_chats},
            "problem": service.problem,
        }
        yield changes.among(fields) | of_reply


def _fader(name: str, fader: Fader, service: Service) -> Frame:
    status = direction_status(fader, service.statuses.get(name))
    # A desk may be ahead of the server, so it is told where a move leads from each mode.
    moving = {mode: Fader(fader.direction, msgspec.structs.replace(fader.setting, mode=mode)).mode for mode in MODES}
    return fader_view.describe(name, fader) | {"status": status.phrase or status.label, "moving": moving}


def _pushes(reply: Reply) -> str:
    pushes = ", ".join(f"{push['name']} {push['label']}" for push in fader_view.pushes_of(reply))
    return f"This reply was steered with {pushes}" if pushes else "Nothing has pushed this reply."


def _fader_names(service: Service) -> list[str]:
    """List the faders in the app's order. Those that it hides come last, since one may be in use."""
    try:
        order = fader_order.read()
    except UserError:  # The app says what is wrong with the file.
        return service.names()
    return sorted(order.sorted(service.names()), key=lambda name: name in order.hidden)


def _visitors(queue: RequestQueue) -> list[Frame]:
    """List the visitors in the order in which they are answered, and then the others, latest first."""
    places = {request.visitor: place for request, place in queue.places().items()}
    return [
        {"number": visitor.number, "who": str(visitor), "message": visitor.message[:120]}
        | ({"place": places[visitor]} if visitor in places else {"place": None, "outcome": visitor.outcome})
        for visitor in dict.fromkeys([*places, *reversed(queue.recent)])
    ]
