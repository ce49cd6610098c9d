"""The token pane: what is known about the token under the cursor."""

import itertools
from collections.abc import Iterator

from rich.style import Style
from rich.text import Text

from steertui.common.text import printable
from steertui.engine.lanes import STEERED
from steertui.engine.transcript import Reply
from steertui.sessions import tint
from steertui.ui.panes.pane import Pane
from steertui.ui.render.fader_line import strength_in_words
from steertui.ui.render.lines import quoted, strips, wrapped
from steertui.ui.render.palette import Palette
from steertui.ui.render.view import View


class InspectorPane(Pane):
    def __init__(self) -> None:
        super().__init__("Token", "inspector")

    def show(self, view: View) -> None:
        reply, index = view.reply, view.cursor
        if not self.room:
            return
        if not reply or index is None or index >= len(reply.ids[STEERED]):
            self.caption("Token")
            self.put(strips([Text("No token yet.", view.palette.muted)]))
            return
        self.caption(f"Token {index} · {quoted(reply.texts[STEERED][index])}", f"id {reply.ids[STEERED][index]}")
        facts = _facts(reply, index, self.room, view.palette)
        self.put(strips([line for fact in facts for line in wrapped(fact, self.room)]))


def _facts(reply: Reply, index: int, width: int, palette: Palette) -> Iterator[Text]:
    def listed(label: str, values: dict[str, str], empty: str) -> Text:
        parts = [Text(printable(f"{name} {value}"), palette.ink(tint.colour(name))) for name, value in values.items()]
        return Text.assemble((f"{label} ", palette.muted), Text("  ").join(parts) or empty)

    active = reply.active_at(index)
    eased_to = {name: f", giving {share:.0%}" for name, share in reply.shares_at(index).items()}
    pushes = {name: strength_in_words(setting) + eased_to.get(name, "") for name, setting in active.items()}
    yield listed("pushed by", pushes, "nothing")
    if not (reading := reply.reading(index)):
        return
    half = (width - 2) // 2
    yield Text(f"{'steered odds':<{half + 2}}unsteered odds", palette.muted + Style(bold=True))
    generated = reply.texts[STEERED][index]
    for pair in itertools.zip_longest(reading.steered, reading.shadow, fillvalue=("", 0.0)):
        cells = []
        for piece, probability in pair:
            style = "bold" if piece == generated else ""
            cell = Text.assemble((f"{probability:>4.0%} ", palette.muted), (quoted(piece), style))
            cell.truncate(half, overflow="ellipsis", pad=True)
            cells.append(cell)
        yield Text("  ").join(cells)
    yield Text.assemble(("the odds diverge by ", palette.muted), f"{reading.divergence:.2f} nats")
    along, used = reply.along(index), reply.used()
    order = sorted(along, key=lambda name: name not in used)
    yield listed(
        "trait in this token (±0.5 is like its examples)", {name: f"{along[name]:+.2f}" for name in order}, "(not read)"
    )
