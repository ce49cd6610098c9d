"""A bordered pane that shows ready-made lines, and draws only the visible ones."""

from collections.abc import Sequence

from rich.segment import Segment
from rich.style import Style
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from steertui.common.text import one_line


class Pane(ScrollView, can_focus=False, inherit_bindings=False):
    class Resized(Message):
        """The pane's lines need to be wrapped again."""

    def __init__(self, title: str, id: str, follow: bool = False) -> None:
        """With `follow`, the pane keeps its end in sight unless the user has scrolled away from it."""
        super().__init__(id=id)
        self.lines: Sequence[Strip] = []
        self._follow = follow
        self._base_style, self._width = Style(), 0
        self._height = 0
        """The height when the lines were last put. An end that was in sight then stays in sight in a smaller window."""
        self._captions = ("", "")
        self.caption(title)

    @property
    def room(self) -> int:
        """The width that lines may have, which is 0 while the pane is hidden."""
        return self.scrollable_content_region.width if self.display else 0

    def caption(self, title: str, subtitle: str = "") -> None:
        if (title, subtitle) != self._captions:
            self._captions = title, subtitle
            self.border_title, self.border_subtitle = Content(one_line(title)), Content(one_line(subtitle))

    def put(self, lines: Sequence[Strip]) -> None:
        """Replace the pane's lines, and repaint only the visible rows that changed."""
        if lines == self.lines and self.size.height == self._height:
            return
        following = self._follow and self.scroll_y >= len(self.lines) - max(self._height, self.size.height)
        self._height = self.size.height
        top, visible = self.scroll_offset.y, range(self.size.height)
        before = [self.line(top + y) for y in visible]
        resized = len(lines) != len(self.lines)
        self.lines = lines
        if resized and self.styles.is_auto_height:
            self.virtual_size = Size(0, len(lines))
        elif resized:  # Assigning it would lay out and paint the whole screen.
            self.set_reactive(ScrollView.virtual_size, Size(0, len(lines)))
            self._scroll_update(self.virtual_size)
        if (following or self.scroll_y > self.max_scroll_y) and self.scroll_y != self.max_scroll_y:
            self.go_to(self.max_scroll_y)
        if changed := [y for y in visible if before[y] != self.line(top + y)]:
            self.refresh(Region(0, changed[0], self.size.width, changed[-1] + 1 - changed[0]))

    def go_to(self, line: float) -> None:
        self.scroll_to(y=line, animate=False, force=True, immediate=True)

    def page(self, pages: int) -> None:
        self.go_to(self.scroll_y + pages * max(1, self.size.height - 2))

    def reveal(self, line: int) -> None:
        """Scroll just enough to show a line."""
        self.go_to(max(line - self.size.height + 1, min(self.scroll_y, line)))

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def line(self, number: int) -> Strip:
        return self.lines[number] if number < len(self.lines) else Strip([])

    def render_lines(self, crop: Region) -> list[Strip]:
        # Working these out for each line takes longer than drawing the line.
        self._base_style, self._width = self.rich_style, self.size.width
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        # Strips are slow to make, so the segments are styled and padded first, and only one strip is made.
        segments = list(Segment.apply_style(self.line(y + self.scroll_offset.y), self._base_style))
        return Strip(Segment.adjust_line_length(segments, self._width, self._base_style), self._width)
