"""Keep the finished replies of `generate --prompts` until its table is whole.

A journal belongs to one table and one set of settings. Each reply in it is filed under a digest of its own prompt and
options, so it is found again only where it would be generated again.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct

from steertui.common import files, notices, paths
from steertui.common.digest import digest
from steertui.common.errors import UserError, cannot_write
from steertui.engine.record.events import Ending

T = TypeVar("T")
FORMAT = 2


class LaneResult(Struct, frozen=True):
    lane: str
    text: str
    thinking: str
    ending: Ending | None
    tokens: int


Results = dict[str, list[LaneResult]]
"""The lanes of each reply, by its digest."""


class _Versioned(Struct):
    format: int


class Batch(_Versioned):
    """One line of the journal."""

    time: datetime
    """When the run began. A template that holds the date goes on with this one."""
    settings: dict[str, str]
    """A digest of each setting that all the replies share."""
    replies: Results


def key(value: object) -> str:
    return digest(value, length=24)


def folder() -> Path:
    return paths.home() / "unfinished"


@contextmanager
def opened(out: Path, settings: Mapping[str, str]) -> Iterator[Path]:
    """Lock the journal of this table under these settings. Say so if a stopped run of the table had other ones."""
    table = key(os.fsencode(out.resolve()))
    path = folder() / f"{table}-{key(settings)}.jsonl"
    if not path.exists():
        files.replace(path, b"")
    try:
        with FileLock(path.with_name(f".{table}.lock"), timeout=0):
            stopped = sorted(folder().glob(f"{table}-*.jsonl"), key=os.path.getmtime, reverse=True)
            theirs = next((batch.settings for other in stopped for batch in read(other, Batch)), None)
            if theirs and not path.stat().st_size:
                changed = ", ".join(f"`{name}`" for name in settings if theirs.get(name) != settings[name])
                notices.show(f"The stopped run of {out} had another {changed or 'setting'}, so this one starts again.")
            try:
                yield path
            finally:
                if path.exists() and not path.stat().st_size:
                    path.unlink()
    except Timeout:
        raise UserError("Another steertui is generating this very table. Wait for it to end.") from None


def read(path: Path, kind: type[T]) -> Sequence[T]:
    """Read a journal's lines, and cut off a last one that a crash has left unfinished."""
    batches: list[Any] = []
    length = 0
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        for line in path.read_bytes().split(b"\n")[:-1]:
            if (found := msgspec.json.decode(line, type=_Versioned).format) > FORMAT:
                raise UserError(f"{path} has format {found}, and this steertui reads up to {FORMAT}. Upgrade steertui.")
            batches.append(msgspec.json.decode(line, type=kind))
            length += len(line) + 1
    if length < path.stat().st_size:
        os.truncate(path, length)
    return batches


def append(path: Path, batch: Batch) -> None:
    try:
        with path.open("ab") as file:
            file.write(msgspec.json.encode(batch) + b"\n")
    except OSError as error:
        raise UserError(cannot_write(path, error)) from None
