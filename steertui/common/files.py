"""Read the files that users write, and replace ours atomically."""

import io
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from steertui.common import notices, paths
from steertui.common.errors import UserError, cannot_write

_REPLACING = threading.RLock()
_DRAFTS: list[Path] = []


def read_text(path: Path, limit: int, newline: str | None = None) -> str:
    """Read a UTF-8 file of at most `limit` bytes. `newline` is as in `open`."""
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_large else file.read(limit + 1)  # A pipe or a device has no size to go by.
        if too_large or len(data) > limit:
            raise UserError(f"{path} is larger than the limit of {limit:,} bytes.")
        if b"\0" in data:  # UTF-16 without a byte order mark would pass for UTF-8.
            raise _not_utf8(path, data[: data.index(b"\0")])
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline=newline).read()
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error.object[: error.start]) from None
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from None


def _not_utf8(path: Path, before: bytes) -> UserError:
    line = before.count(b"\n") + 1
    in_excel = ' In Excel, choose the type "CSV UTF-8".' if path.suffix.lower() in (".csv", ".tsv", ".txt") else ""
    return UserError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.{in_excel}")


def set_aside(path: Path, folder: Path | None = None) -> Path:
    """Copy a file that is about to be replaced into `replaced/`, beside it or in `folder`. Give the copy's path."""
    copy = (folder or path.parent) / "replaced" / f"{path.stem}-{path.stat().st_mtime_ns}{path.suffix}"
    replace(copy, path.read_bytes())
    return copy


def check_report_folder(folder: Path, names: Sequence[str], is_report: Callable[[bytes], bool], kind: str) -> None:
    """Refuse to replace anything but an earlier report, which `is_report` recognises by the first of its files."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. A report is a folder: name another.")
    first_file = folder / names[0]
    holds_report = first_file.is_file() and is_report(first_file.read_bytes())
    if not holds_report and (taken := [name for name in names if (folder / name).exists()]):
        raise UserError(f"{folder / taken[0]} exists, and is not from an earlier {kind}. Name another folder.")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes from changing a file between our reading it and replacing it."""
    from filelock import FileLock

    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_name(f".{path.name}.lock")))
        except OSError as error:
            raise UserError(cannot_write(path, error)) from None
        yield


def export(path: Path, data: bytes) -> None:
    """Replace a file that is meant for others too. A new one gets the permissions that the umask allows."""
    replace(path, data, mode=0o666)


def export_keeping(path: Path, data: bytes) -> None:
    """Export to a name that the user typed. A file that has the name may be their own, so a copy of it is kept."""
    with suppress(OSError):  # The export itself says what is wrong with the path.
        if path.is_file() and path.read_bytes() != data:
            notices.show(f"{path} existed. Its earlier content is kept as {set_aside(path, paths.home())}.")
    export(path, data)


def replace(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Write a file so that a reader, or a crash, finds all of the old content or all of the new.

    A new file gets `mode`, less the umask. One that exists keeps its permissions, and a link to it stays a link.
    """
    try:
        with _REPLACING:
            target = Path(os.path.realpath(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f".draft-{secrets.token_hex(8)}")
            _DRAFTS.append(draft)
            try:
                with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                    if target.is_file():
                        draft.chmod(target.stat().st_mode & 0o777)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(target)
            finally:
                with suppress(OSError):
                    _DRAFTS.pop().unlink()
    except OSError as error:
        raise UserError(cannot_write(path, error)) from None


def stop_replacing(timeout: float) -> None:
    """Let a replacement that is under way finish before the process ends, and keep other threads from starting one."""
    _REPLACING.acquire(timeout=timeout)
    for draft in list(_DRAFTS):  # If a slow disk outlasts the timeout, the file keeps its old content.
        draft.unlink(missing_ok=True)
