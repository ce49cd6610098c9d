"""A pane beside the chat, which shows the same reply in one of its side lanes."""

from steertui.engine.lanes import KINDS
from steertui.engine.record.transcript import Reply
from steertui.sessions import pushed
from steertui.ui.panes.pane import Pane
from steertui.ui.render.lane import LaneDrawing
from steertui.ui.render.lines import paragraph
from steertui.ui.render.view import View


class SideLanePane(Pane):
    def __init__(self, kind: str) -> None:
        super().__init__(KINDS[kind].title, kind, follow=True)
        self._kind = kind
        self._drawing: tuple[Reply, LaneDrawing] | None = None

    def show(self, view: View, more: str = "") -> None:
        """`more` says how to see the lanes that have no room."""
        if not (width := self.room):
            return
        kind, reply = KINDS[self._kind], view.reply
        title = f"{kind.title} · {more}" if more else kind.title
        if not reply or reply.started.sweep or (lane := reply.lane_of(self._kind)) is None:
            self.caption(title)
            self.put(paragraph(kind.explanation, width, view.palette.muted))
            return
        self.caption(title, pushed.caption(reply, reply.started.lanes[lane]))
        if not self._drawing or self._drawing[0] is not reply:
            self._drawing = reply, LaneDrawing(reply, lane)
            self.put([])
        self.put(self._drawing[1].draw(view, width))
