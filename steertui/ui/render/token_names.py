"""Name single tokens on the screen, including those that have no text to quote."""

import re

from steertui.common.text import printable
from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply

_PARTIAL = "part of a character"


def token_name(reply: Reply, index: int) -> str:
    """Name one of the steered lane's tokens."""
    if text := reply.texts[STEERED][index]:
        return _quoted(text)
    if reply.endings[STEERED] == "end" and index == len(reply.ids[STEERED]) - 1:
        return "end of the reply"
    reading = reply.reading(index)
    return _PARTIAL if reading and _id_piece(reply, index) in dict(reading.steered) else "a token without text"


def piece_name(piece: str, short: bool = False) -> str:
    """Name one of a reading's likeliest tokens. The log gives a part of a character as its id, such as `<15107>`."""
    if re.fullmatch(r"<\d+>", piece):
        return "part of char" if short else _PARTIAL
    return _quoted(piece)


def is_written(piece: str, reply: Reply, index: int) -> bool:
    """Say whether one of a reading's likeliest tokens is the one that the steered lane wrote."""
    return piece in (reply.texts[STEERED][index], _id_piece(reply, index))


def _id_piece(reply: Reply, index: int) -> str:
    return f"<{reply.ids[STEERED][index]}>"


def _quoted(text: str) -> str:
    """Quote a token's text, with signs for its line breaks and tabs."""
    return "‘" + printable(text).replace("\n", "↵").replace("\t", "⇥") + "’"
