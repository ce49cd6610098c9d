"""The one-line bars: the header, the footer's hints, and the replay's timeline."""

from dataclasses import dataclass
from functools import lru_cache

from rich.style import Style
from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from steertui.common.text import one_line
from steertui.model.setup import Setup
from steertui.model.sources.catalog import short_name
from steertui.sessions.player import Player
from steertui.ui import keys
from steertui.ui.keymap import Keymap
from steertui.ui.render.lines import strips
from steertui.ui.render.palette import Palette

_DTYPES = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}


class Bar(Widget):
    ALLOW_SELECT = False
    text = Text()

    def put(self, text: Text) -> None:
        if text != self.text:
            self.text = text
            self.refresh()

    def render_line(self, y: int) -> Strip:
        return strips([self.text])[0].apply_style(self.rich_style).adjust_cell_length(self.size.width, self.rich_style)


class Header(Bar):
    def show(self, setup: Setup | None, speed: float, state: Text, palette: Palette) -> None:
        left = Text.assemble(("steertui", palette.accent + Style(bold=True)))
        decimals = 1 if speed < 20 else 0
        right = Text.assemble((f" {speed:.{decimals}f} tokens/s  " if speed else " ", palette.muted), state)
        room = max(1, self.size.width - right.cell_len)
        if setup:
            facts = f" · {one_line(setup.device)} · {_DTYPES.get(str(setup.precision), setup.precision)}"
            if context := setup.context:
                facts += f" · {f'{context // 1024}k' if context % 1024 == 0 else context} context"
            name = f"   {one_line(short_name(setup.model))}"
            left.append(name if len(left) + len(name + facts) <= room else name.removesuffix("-Instruct"))
            while facts and len(left) + len(facts) > room:
                facts = facts.rpartition(" · ")[0]
            left.append(facts, palette.muted)
        left.truncate(room, overflow="ellipsis", pad=True)
        self.put(left + right)


class Hints(Bar):
    def show(self, hints: keys.Hints, keymap: Keymap, palette: Palette) -> None:
        self.put(_hints(hints, keymap, self.size.width, palette))


@lru_cache(maxsize=8)
def _hints(hints: keys.Hints, keymap: Keymap, width: int, palette: Palette) -> Text:
    """Draw as many hints as fit. Those for the command palette and the help, which lead to the rest, always show."""

    def hint(names: str, label: str) -> Text:
        return Text.assemble((keymap.hint(names), palette.accent + Style(bold=True)), (f" {label}  ", palette.muted))

    line = Text()
    always = hint("command_palette", "commands") + hint("help", "help")
    for names, label in hints:
        if keymap.hint(names) and len(line) + len(hint(names, label)) + len(always) - 2 <= width:
            line += hint(names, label)
    return line + always


class Timeline(Bar):
    @dataclass
    class Scrubbed(Message):
        progress: float

    _LEFT, _RIGHT = 9, 26  # The labels on each side of the track take this many cells.

    def show(self, player: Player, palette: Palette) -> None:
        width = max(2, self.size.width - self._LEFT - self._RIGHT)

        def cell(position: int) -> int:
            return round(position / max(1, player.last) * (width - 1))

        head = cell(player.position)
        marks = dict.fromkeys(map(cell, player.turns), "┃") | dict.fromkeys(map(cell, player.changes), "◆")
        marks[head] = "●"
        track = "".join(marks.get(x, "━" if x < head else "─") for x in range(width))
        state = f"{'▶' if player.playing else '‖'} {player.speed:g}×".ljust(self._LEFT)
        where = f" reply {player.reply.id + 1}/{len(player.turns)} · token {player.count}"
        self.put(Text.assemble(state, (track[: head + 1], palette.accent), (track[head + 1 :] + where, palette.muted)))

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.capture_mouse()
        self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self.app.mouse_captured is self:
            width = max(2, self.size.width - self._LEFT - self._RIGHT)
            self.post_message(self.Scrubbed((event.get_content_offset_capture(self).x - self._LEFT) / (width - 1)))

    def on_mouse_up(self) -> None:
        self.release_mouse()
