"""Store which logged replies make up each visitor's chat. docs/presenting.md has the format.

A chat's file is named by a hash of its secret, and holds none of its text. So deleting a session deletes its turns.
"""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from steertui.common import files, paths
from steertui.common.errors import UserError
from steertui.engine.events import Count
from steertui.engine.transcript import Reply
from steertui.sessions import reader, writer

FORMAT = 1
_MAX_BYTES = 1_000_000


class LoggedTurn(msgspec.Struct, frozen=True):
    id: str
    """The name that the visitor's page gave the message."""
    session: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+\.jsonl$")]
    reply: Count

    @property
    def path(self) -> Path:
        return writer.folder() / self.session


class _Version(msgspec.Struct):
    format: int


class _File(_Version):
    turns: list[LoggedTurn]


def path(secret: str) -> Path:
    return paths.home() / "visitors" / f"{hashlib.sha256(secret.encode()).hexdigest()}.json"


def save(secret: str, turns: Sequence[LoggedTurn]) -> None:
    files.replace(path(secret), msgspec.json.encode(_File(FORMAT, list(turns))) + b"\n")


def read(secret: str) -> Iterator[tuple[LoggedTurn, Reply]]:
    """Give the turns of a chat whose sessions are still there, each with its reply."""
    file = path(secret)
    if not file.exists():
        return
    text = files.read_text(file, _MAX_BYTES)
    try:
        if not 1 <= (version := msgspec.json.decode(text, type=_Version).format) <= FORMAT:
            raise UserError(f"{file} has format {version}, and this steertui reads up to {FORMAT}. Upgrade steertui.")
        turns = msgspec.json.decode(text, type=_File).turns
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{file} is damaged ({error}).") from None
    sessions = {log: reader.read(log).transcript.replies for log in {turn.path for turn in turns} if log.exists()}
    for turn in turns:
        if turn.reply < len(replies := sessions.get(turn.path, [])):
            yield turn, replies[turn.reply]
