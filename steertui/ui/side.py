"""The panes beside the chat: the same reply in the control lane and in the plain lane."""

from steertui.engine.events import CONTROL, PLAIN
from steertui.engine.transcript import Reply
from steertui.ui.lane import LaneDrawing, paragraph
from steertui.ui.pane import Pane
from steertui.ui.view import View

_ABOUT = {
    CONTROL: (
        "Random control",
        "The same reply under a random push of the same size. If it turns too, the direction isn't the cause.",
    ),
    PLAIN: ("Plain", "The same reply with no push at all."),
}


class SidePane(Pane):
    def __init__(self, lane: int, id: str) -> None:
        super().__init__(_ABOUT[lane][0], id, follow=True)
        self._lane = lane
        self._drawing: tuple[Reply, LaneDrawing] | None = None

    def show(self, view: View) -> None:
        if not (width := self.room):
            return
        if not view.reply or view.reply.started.sweep:
            self.put(paragraph(_ABOUT[self._lane][1], width, view.look.muted))
            return
        if not self._drawing or self._drawing[0] is not view.reply:
            self._drawing = view.reply, LaneDrawing(view.reply, self._lane)
            self.put([])
        self.put(self._drawing[1].draw(view, width))
