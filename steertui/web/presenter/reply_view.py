"""Show a visitor's reply on a page as it grows: its lanes as tinted HTML, and how each has ended."""

from collections.abc import Collection, Iterable

from steertui.engine import lanes
from steertui.engine.options import Options
from steertui.engine.record.transcript import Reply, describe
from steertui.runtime.visitors.requests import Visitor
from steertui.sessions import pushed, tint
from steertui.sessions.markdown_html import GrowingMarkdown, Span
from steertui.web.live_stream import Changes, Frame


class ReplyView:
    """Works out what to send one page next. It needs no lock: the worker only appends, and a token's text last."""

    def __init__(self, kinds: Collection[str] = lanes.KINDS) -> None:
        """`kinds` are the kinds of lane that the page shows."""
        self._kinds = kinds
        self._changes = Changes()
        self.reply: Reply | None = None
        self._lanes: list[_LaneView] = []

    def changes(self, visitors: Iterable[Visitor], options: Options) -> Frame:
        """Follow the newest reply that any of these visitors has. Without one, show the lanes that `options` give."""
        owners = {reply: visitor for visitor in visitors if (reply := visitor.reply)}
        reply = max(owners, key=lambda reply: reply.started.time, default=None)
        all_lanes = reply.started.lanes if reply else lanes.of_reply(options.lanes)
        shown = {number: lane for number, lane in enumerate(all_lanes) if lane.kind in self._kinds}
        if reply is not self.reply:
            self.reply, self._changes = reply, Changes()
            self._lanes = [_LaneView(reply, number) for number in shown] if reply else []
        titles = [lane.definition.title for lane in shown.values()]
        captions = [pushed.caption(reply, lane) if reply else lane.definition.caption for lane in shown.values()]
        if not reply:
            return self._changes.among({"reply": {"lanes": titles}, "captions": captions, "writing": False})
        visitor = owners[reply]
        about = {"id": reply.id, "visitor": visitor.number, "who": str(visitor), "message": reply.started.message}
        endings = [describe(ending) if (ending := reply.endings[number]) else None for number in shown]
        fields = {
            "reply": about | {"lanes": titles},
            "captions": captions,
            "writing": reply.generating,
            "endings": endings,
        }
        blocks = [lane.new_blocks() for lane in self._lanes]
        return self._changes.among(fields) | ({"blocks": blocks} if any(map(any, blocks)) else {})


class _LaneView:
    def __init__(self, reply: Reply, lane: int) -> None:
        self._reply, self._lane = reply, lane
        self._text = ""
        self._spans: list[Span] = []
        self._thinking_and_answer = GrowingMarkdown(), GrowingMarkdown()

    def new_blocks(self) -> list[tuple[int, list[str]] | None]:
        """Render what has changed in the thinking, and in the answer."""
        reply, lane = self._reply, self._lane
        growing = not reply.endings[lane]
        for piece in reply.texts[lane][len(self._spans) :]:
            shade = tint.tint(reply, lane, len(self._spans))
            # The pages' content policy forbids a style attribute, so their script sets the colour.
            attributes = f' data-tint="{tint.css(shade)}"' if shade else ""
            self._spans.append(Span(len(self._text), len(self._text) + len(piece), attributes))
            self._text += piece
        parts = zip(self._thinking_and_answer, reply.parts(self._text, lane, growing), strict=True)
        return [markdown.update(self._text[part], self._spans, part.start) for markdown, part in parts]
