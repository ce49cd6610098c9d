"""Make text and numbers fit to show."""

import re
from collections.abc import Sequence

# Control characters are commands to a terminal, and bidirectional overrides reorder what is around them.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SIGNS = {chr(code): chr(0x2400 + code) for code in range(0x20)} | {"\x7f": "␡"}


def printable(text: str) -> str:
    """Swap each control character for a visible sign. The length stays, so offsets stay valid."""
    return _UNSAFE.sub(lambda match: _SIGNS.get(match[0], "␦"), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def as_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@'＝＋－＠")) or text.startswith(("\t", "\n")) else text


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def signed(value: float) -> str:
    """Format a strength as faders show it: +1.5, -0.25, 0.0."""
    if value == 0:
        return "0.0"
    return f"{value:+.1f}" if round(value, 1) == value else f"{value:+.4g}"


def bar(fraction: float, width: int) -> str:
    full = round(max(0.0, min(1.0, fraction)) * width)
    return "█" * full + "░" * (width - full)


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """Make a table of our own words and numbers. Nothing is escaped, so a user's or a model's text goes in `fenced`."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def fenced(text: str) -> str:
    """Put a text in a Markdown block in which nothing is markup."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"
