"""Draw a QR code in a terminal."""

import itertools

import segno

_BLOCKS = {(False, False): " ", (True, False): "▀", (False, True): "▄", (True, True): "█"}


def draw(link: str) -> str:
    """Return the code with two squares in each cell. The blocks are its dark squares, so show it black on white."""
    rows = [[bool(dark) for dark in row] for row in segno.make_qr(link).matrix_iter()]
    pairs = itertools.zip_longest(rows[::2], rows[1::2], fillvalue=[False] * len(rows))
    return "\n".join("".join(_BLOCKS[cell] for cell in zip(upper, lower, strict=True)) for upper, lower in pairs)
