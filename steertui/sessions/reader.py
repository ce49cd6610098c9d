"""Read a session file."""

import gc
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Union, get_args

import msgspec

from steertui.common.errors import UserError
from steertui.engine.record.events import ReplyStarted
from steertui.engine.record.transcript import Transcript
from steertui.sessions.earlier_formats import LoggedReply
from steertui.sessions.format import VERSION, Header, LogLine, Summary

MAX_BYTES = 2_000_000_000
MAX_LINE = 100_000_000
MAX_DIRECTIONS = 2000
MAX_KEPT = 20_000_000
"""The most tokens, over all lanes, that branches may share. They take memory, but no room in the file."""

_DECODER: msgspec.json.Decoder[LogLine] = msgspec.json.Decoder(
    Union[tuple(LoggedReply if kind is ReplyStarted else kind for kind in get_args(LogLine))]  # noqa: UP007
)


class _Version(msgspec.Struct, tag="session"):
    format: int


@dataclass(frozen=True)
class Session:
    path: Path
    transcript: Transcript
    title: str
    length: int
    """The number of bytes up to the end of the last whole line."""
    notice: str
    """The warning to show if a torn last line was dropped."""
    version: int
    summary: Summary | None
    """What a list of sessions shows of it, if that is the file's last line."""


def read(path: Path) -> Session:
    # The collector would walk the growing transcript again and again, and finds nothing to free in it.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _read(path)
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from None
    finally:
        if collecting:
            gc.enable()


def _read(path: Path) -> Session:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
    transcript = Transcript()
    title = notice = ""
    kept_tokens = 0
    summary = None
    with path.open("rb", buffering=1 << 20) as file:
        first = file.readline(4096)
        version = check_version(path, first)
        length = len(first)
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), b""), 2):
            if len(line) > MAX_LINE:
                raise UserError(f"{path}, line {number} is longer than the limit of {MAX_LINE:,} bytes.")
            try:
                log_line = None if line.isspace() else _DECODER.decode(line)
                if isinstance(log_line, Summary):
                    title = log_line.title
                elif isinstance(log_line, Header):
                    raise ValueError("a second session starts here")
                elif log_line:
                    transcript.apply(log_line.upgraded() if isinstance(log_line, LoggedReply) else log_line)
            except (msgspec.DecodeError, ValueError, UserError, RecursionError) as error:
                if line.endswith(b"\n"):
                    raise UserError(
                        f"{path}, line {number} is damaged: {str(error).rstrip('.')}. "
                        "A copy that ends before that line will open."
                    ) from None
                notice = f"The last line of {path.name} (line {number}) was torn, and is left out."
                break
            length += len(line)
            if log_line:
                summary = log_line if isinstance(log_line, Summary) else None
            if isinstance(log_line, ReplyStarted) and log_line.fork:
                kept_tokens += log_line.fork.token * len(log_line.lanes)
            if kept_tokens > MAX_KEPT or len(transcript.directions) > MAX_DIRECTIONS:
                raise UserError(
                    f"{path}, line {number}: this is past the limit of {MAX_DIRECTIONS:,} directions, or of "
                    f"{MAX_KEPT:,} tokens that branches share. A copy that ends before that line will open."
                )
    if not transcript.replies:
        raise UserError(f"{path} holds no reply.")
    return Session(path, transcript, title, length, notice, version, summary)


def check_version(path: Path, first_line: bytes) -> int:
    try:
        version = msgspec.json.decode(first_line.decode("utf-8-sig"), type=_Version).format
    except (msgspec.DecodeError, ValueError):
        raise UserError(f"{path}, line 1: this is not a steertui session.") from None
    if not 1 <= version <= VERSION:
        raise UserError(
            f"{path} has session format {version}, and this steertui reads up to {VERSION}. Upgrade steertui."
        )
    return version
