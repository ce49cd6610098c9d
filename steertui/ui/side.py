"""The panes beside the chat: the same reply in the control lane and in the plain lane."""

from steertui.engine.events import CONTROL, PLAIN
from steertui.engine.transcript import Reply
from steertui.ui.lane import LaneDrawing
from steertui.ui.lines import paragraph
from steertui.ui.pane import Pane
from steertui.ui.view import View

_ABOUT = {
    CONTROL: (
        "Random control",
        "Any big push changes a reply. So here the same reply gets a push of the same size in a random direction."
        "\n\nIf only the chat turns, the direction is the likely cause.",
        "a push of the same size",
    ),
    PLAIN: ("Plain", "The same reply with no push at all.", "no push"),
}


class SidePane(Pane):
    def __init__(self, lane: int, id: str) -> None:
        super().__init__(_ABOUT[lane][0], id, follow=True)
        self._lane = lane
        self._drawing: tuple[Reply, LaneDrawing] | None = None

    def show(self, view: View) -> None:
        if not (width := self.room):
            return
        title, about, brief = _ABOUT[self._lane]
        if not view.reply or view.reply.started.sweep:
            self.caption(title)
            self.put(paragraph(about, width, view.look.muted))
            return
        self.caption(title, brief if self._lane == PLAIN or view.reply.used() else "no push yet, so the same")
        if not self._drawing or self._drawing[0] is not view.reply:
            self._drawing = view.reply, LaneDrawing(view.reply, self._lane)
            self.put([])
        self.put(self._drawing[1].draw(view, width))
