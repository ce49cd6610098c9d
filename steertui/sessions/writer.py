"""Append to a session file. One writer at a time holds a file."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from steertui import __version__
from steertui.common import files, paths
from steertui.common.errors import UserError, cannot_write
from steertui.sessions.format import VERSION, Header, LogLine
from steertui.sessions.reader import Session, read


class LogError(UserError):
    """The log can't take a line, so nothing more may be shown."""


def folder() -> Path:
    return paths.home() / "sessions"


class Writer:
    def __init__(self, path: Path, lock: FileLock, length: int) -> None:
        self.path = path
        self._lock = lock
        self._length = length
        self._torn = True
        self._file = os.open(path, os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0))

    @classmethod
    def create(cls, first: LogLine) -> "Writer":
        return cls._with_content(_encoded(Header(VERSION, __version__)) + _encoded(first))

    @classmethod
    def _with_content(cls, content: bytes) -> "Writer":
        """Create a file that appears with all of this content or not at all."""
        path = folder() / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.jsonl"
        with _as_log_error(path), ExitStack() as undo:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = lock_session(path)
            undo.callback(lock.release)
            try:
                files.replace(path, content)
            except UserError as error:
                raise LogError(str(error)) from None
            writer = cls(path, lock, len(content))
            undo.pop_all()
        return writer

    @classmethod
    def reopen(cls, path: Path) -> tuple["Writer", Session]:
        """Go on with a session. One that lies elsewhere, such as a colleague's, is copied and left as it is."""
        if path.resolve().parent != folder().resolve():
            session = read(path)
            return cls._with_content(_upgraded(session)), session
        lock = lock_session(path)
        try:
            session = read(path)
            length = session.length
            if session.version < VERSION:
                content = _upgraded(session)
                files.replace(path, content)
                length = len(content)
            with _as_log_error(path):
                writer = cls(path, lock, length)
                os.lseek(writer._file, length - 1, os.SEEK_SET)
                if os.read(writer._file, 1) != b"\n":
                    writer._write(b"\n")
        except UserError:
            lock.release()
            raise
        return writer, session

    def append(self, log_line: LogLine) -> None:
        """When this returns, the line outlives the process."""
        self._write(_encoded(log_line))

    def sync(self) -> None:
        """Make the lines outlive the machine too."""
        with _as_log_error(self.path):
            os.fsync(self._file)

    def close(self) -> None:
        os.close(self._file)
        self._lock.release()
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()

    def _write(self, data: bytes) -> None:
        with _as_log_error(self.path):
            if self._torn:
                os.ftruncate(self._file, self._length)
            self._torn = True
            written = 0
            while written < len(data):
                written += os.write(self._file, data[written:])
            self._length += written
            self._torn = False


def lock_session(path: Path) -> FileLock:
    """Take the lock on a session. The system frees it when its process dies."""
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]
    lock = FileLock(paths.home() / "locks" / name, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"{path.name} is open in a running steertui. Close it there first.") from None
    except OSError as error:
        raise LogError(cannot_write(lock.lock_file, error)) from None
    return lock


def _upgraded(session: Session) -> bytes:
    """Return a session's whole lines, under a header that stops an earlier steertui from misreading those to come."""
    lines = session.path.read_bytes()[: session.length].partition(b"\n")[2]
    return _encoded(Header(VERSION, __version__)) + lines.rstrip() + b"\n"


def _encoded(log_line: LogLine) -> bytes:
    return msgspec.json.encode(log_line) + b"\n"


@contextmanager
def _as_log_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LogError(cannot_write(f"the session to {path}", error)) from None
