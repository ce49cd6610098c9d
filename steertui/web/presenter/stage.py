"""Serve the stage, which is the page for a projector. Its own key lets it watch, and nothing else."""

import secrets
from collections.abc import Callable, Iterator

import segno
from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from steertui.runtime.service import Service
from steertui.steering.fader import Fader
from steertui.web import live_stream
from steertui.web.guard import RefusalError, has_key, is_loopback
from steertui.web.live_stream import Changes, Frame
from steertui.web.presenter import fader_view
from steertui.web.presenter.reply_view import ReplyView


class Stage:
    def __init__(self, public_link: Callable[[], str | None]) -> None:
        """`public_link` gives the visitors' link, or None if no other device can open it."""
        self._public_link = public_link
        self.key = secrets.token_urlsafe(18)
        self.link = f"/stage?key={self.key}"
        self.shows_chats = True

    def routes(self, service: Service) -> APIRouter:
        router = APIRouter(prefix="/stage")

        @router.get("/watch")
        async def watch(request: Request) -> StreamingResponse:
            if not has_key(request, self.key):
                raise RefusalError(401, "This needs the stage's key. It is in the link that steertui printed.")
            # Of a computer's several addresses, the one that the presenter chose is likeliest to be the room's.
            link = self._public_link() if is_loopback(request.url.hostname or "") else str(request.base_url)
            return live_stream.respond(self._frames(service, link))

        return router

    def _frames(self, service: Service, link: str | None) -> Iterator[Frame]:
        invitation = link and {"link": link, "code": segno.make_qr(link).svg_data_uri(light="white")}
        changes, reply_view = Changes(), ReplyView(("steered", "control"))
        while True:
            queue, state = service.visitor_queue, service.steering.state
            # Only the visitor's page tells its users that their chats may be shown, so API requests stay off the stage.
            visitors = [visitor for visitor in queue.recent if visitor.kind == "visitor" and self.shows_chats]
            of_reply = reply_view.changes(visitors, service.options)
            if reply_view.reply:
                faders = fader_view.pushes_of(reply_view.reply)
            else:
                faders = [fader_view.describe(name, Fader.of(state, name)) for name in state.active()]
            yield changes.among({"invitation": invitation, "faders": faders, "waiting": len(queue.waiting)}) | of_reply
