"""Store which logged replies make up each visitor's chat. docs/presenting.md has the format.

A chat's file is named by a hash of its secret, and holds none of its text. So deleting a session deletes its turns.
"""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from steertui.common import files, paths
from steertui.engine.record.events import Count
from steertui.engine.record.transcript import Reply
from steertui.sessions import reader, writer
from steertui.steering import versioned_json

FORMAT = 1


class LoggedTurn(msgspec.Struct, frozen=True):
    id: str
    """The name that the visitor's page gave the message."""
    session: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+\.jsonl$")]
    reply: Count

    @property
    def path(self) -> Path:
        return writer.folder() / self.session


class _File(msgspec.Struct):
    format: int
    turns: tuple[LoggedTurn, ...] = ()


def path(secret: str) -> Path:
    return paths.home() / "visitors" / f"{hashlib.sha256(secret.encode()).hexdigest()}.json"


def save(secret: str, turns: Sequence[LoggedTurn]) -> None:
    files.replace(path(secret), msgspec.json.encode(_File(FORMAT, tuple(turns))) + b"\n")


def read(secret: str) -> Iterator[tuple[LoggedTurn, Reply]]:
    """Read the turns of a chat whose sessions are still there, each with its reply."""
    turns = versioned_json.read(path(secret), _File(FORMAT), FORMAT).turns
    sessions = {log: reader.read(log).transcript.replies for log in {turn.path for turn in turns} if log.exists()}
    for turn in turns:
        if turn.reply < len(replies := sessions.get(turn.path, [])):
            yield turn, replies[turn.reply]
