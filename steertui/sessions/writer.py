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
    """The log can't take a record, so nothing more may be shown."""


def folder() -> Path:
    return paths.home() / "sessions"


class Writer:
    def __init__(self, path: Path, lock: FileLock, length: int) -> None:
        self.path = path
        self._lock = lock
        self._length = length
        self._torn = True
        flags = os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._file = os.open(path, flags)

    @classmethod
    def create(cls, first: LogLine) -> "Writer":
        return cls._holding(_line(Header(VERSION, __version__)) + _line(first))

    @classmethod
    def _holding(cls, content: bytes) -> "Writer":
        """A new file, which is there with all of this or not at all."""
        path = folder() / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.jsonl"
        with _logging(path), ExitStack() as undo:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            undo.callback((lock := lock_session(path)).release)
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
            return cls._holding(_upgraded(session)), session
        lock = lock_session(path)
        try:
            session = read(path)
            length = session.length
            if session.version < VERSION:
                files.replace(path, content := _upgraded(session))
                length = len(content)
            with _logging(path):
                writer = cls(path, lock, length)
                os.lseek(writer._file, length - 1, os.SEEK_SET)
                if os.read(writer._file, 1) != b"\n":
                    writer._write(b"\n")
        except UserError:
            lock.release()
            raise
        return writer, session

    def append(self, record: LogLine) -> None:
        """When this returns, the record outlives the process."""
        self._write(_line(record))

    def sync(self) -> None:
        """Make the records outlive the machine too."""
        with _logging(self.path):
            os.fsync(self._file)

    def close(self) -> None:
        os.close(self._file)
        self._lock.release()
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()

    def _write(self, data: bytes) -> None:
        with _logging(self.path):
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
    """Its whole records, under a header that stops an earlier steertui from misreading the ones to come."""
    records = session.path.read_bytes()[: session.length].partition(b"\n")[2]
    return _line(Header(VERSION, __version__)) + records.rstrip() + b"\n"


def _line(record: LogLine) -> bytes:
    return msgspec.json.encode(record) + b"\n"


@contextmanager
def _logging(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LogError(cannot_write(f"the session to {path}", error)) from None
