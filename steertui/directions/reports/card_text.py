"""Draw a direction's card, for the terminal and for the app."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text

from steertui.common.text import printable

if TYPE_CHECKING:
    from steertui.directions.reports.card import Card

_BARS = "▁▂▃▄▅▆▇█"
_STANDS_OUT = 0.5
"""A token is marked if its reading is this fraction of the way from the text's median to its furthest one."""
_MOST_COSINES, _MOST_EXTREMES = 12, 4


def summary(card: "Card") -> Text:
    cosines = [f"{name} {cosine:+.2f}" for name, cosine in card.cosines.items()][:_MOST_COSINES]
    rows = {
        "Promotes, as the output layer reads it": _pieces(card.promotes),
        "Suppresses": _pieces(card.suppresses),
        f"Cosines with the other faders, at layer {card.layer}": ", ".join(cosines) or "No other is built there.",
    }
    return Text("\n").join(Text.assemble((title, "bold"), f"\n{printable(line)}") for title, line in rows.items())


def small_curves(card: "Card") -> Text:
    """Draw each statistic as a bar for each layer, with the fader's own layer marked."""
    lines = [Text("By layer, from the first to the last", "bold")] if card.curves else []
    for title, values in card.curves.items():
        bars = "".join(_BARS[round(max(0, value) / max(*values, 1e-9) * (len(_BARS) - 1))] for value in values)
        lines.append(Text(f"{title:<17}{bars} {values[card.layer]:.3g}"))
    if lines:
        lines.append(Text(f"{'':<{17 + card.layer}}▲ layer {card.layer}"))
    return Text("\n").join(lines)


def tinted(card: "Card", colour: str) -> Text:
    """Draw the text with the tokens that lie furthest along the direction marked, and name the extremes."""
    levels = sorted(level for _, level in card.text)
    median = levels[len(levels) // 2]
    reach = max(levels[-1] - median, median - levels[0], 1e-6)
    text = Text.assemble(("Underlined tokens lie far along it, and dim ones far against it", "bold"), "\n")
    for piece, level in card.text:
        fraction = (level - median) / reach
        style = Style(
            color=colour if fraction > _STANDS_OUT / 2 else None,
            underline=fraction > _STANDS_OUT,
            dim=fraction < -_STANDS_OUT,
        )
        text.append(printable(piece), style)
    ranked = sorted(card.text, key=lambda entry: -entry[1])
    for title, end in (("highest", ranked), ("lowest", ranked[::-1])):
        text.append(
            printable(
                f"\n{title}: " + ", ".join(f"{_quoted(piece)} {level:+.2f}" for piece, level in end[:_MOST_EXTREMES])
            )
        )
    return text


def _pieces(tokens: Sequence[tuple[str, float]]) -> str:
    return " ".join(_quoted(piece) for piece, _ in tokens)


def _quoted(piece: str) -> str:
    """A token's own space gets a sign, so that a line never breaks inside it."""
    return repr(piece).replace(" ", "␣")
