"""The token pane: what is known about the token under the cursor."""

import itertools
import math
from collections.abc import Iterator

from rich.style import Style
from rich.text import Text

from steertui.common.text import printable
from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply
from steertui.sessions import tint
from steertui.ui.panes.pane import Pane
from steertui.ui.render.fader_line import strength_in_words
from steertui.ui.render.lines import strips, wrapped
from steertui.ui.render.palette import Palette
from steertui.ui.render.token_names import is_written, piece_name, token_name
from steertui.ui.render.view import View

_DIFFERENCES = ((0.05, "barely differ"), (0.5, "differ a little"), (math.inf, "differ a lot"))
"""The words for a divergence below each limit, in nats."""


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
        self.caption(
            f"Token {index} · {token_name(reply, index)}", f"no. {reply.ids[STEERED][index]} in the vocabulary"
        )
        facts = _facts(reply, index, self.room, view.palette)
        self.put(strips([line for fact in facts for line in wrapped(fact, self.room)]))


def _facts(reply: Reply, index: int, width: int, palette: Palette) -> Iterator[Text]:
    def listed(label: str, values: dict[str, str], empty: str) -> Text:
        parts = [Text(printable(f"{name} {value}"), palette.ink(tint.colour(name))) for name, value in values.items()]
        return Text.assemble((f"{label} ", palette.muted), Text("  ").join(parts) or empty)

    active = reply.active_at(index)
    gains = {name: f", giving {gain:.0%}" for name, gain in reply.gains_at(index).items()}
    pushes = {name: strength_in_words(setting) + gains.get(name, "") for name, setting in active.items()}
    yield listed("pushed by", pushes, "nothing")
    if not (reading := reply.reading(index)):
        return
    half = (width - 2) // 2
    yield Text(f"{'steered odds':<{half + 2}}unsteered odds", palette.muted + Style(bold=True))
    for pair in itertools.zip_longest(reading.steered, reading.shadow, fillvalue=("", 0.0)):
        cells = []
        for piece, probability in pair:
            style = "bold" if is_written(piece, reply, index) else ""
            cell = Text.assemble((f"{probability:>4.0%} ", palette.muted), (piece_name(piece, short=True), style))
            cell.truncate(half, overflow="ellipsis", pad=True)
            cells.append(cell)
        yield Text("  ").join(cells)
    differ = next(words for limit, words in _DIFFERENCES if reading.divergence < limit)
    yield Text.assemble(f"the odds {differ} ", (f"(KL {reading.divergence:.2f})", palette.muted))
    along, used = reply.along(index), reply.used()
    order = sorted(along, key=lambda name: name not in used)
    yield listed(
        "trait in this token (±0.5 is like its examples)", {name: f"{along[name]:+.2f}" for name in order}, "(not read)"
    )
