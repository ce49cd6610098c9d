"""Read the files that users write, and replace ours atomically."""

import io
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from steertui.errors import UserError

_REPLACING = threading.RLock()
_DRAFTS: list[Path] = []


def read_text(path: Path, limit: int) -> str:
    """The text of a UTF-8 file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)  # A pipe or a device has no size to go by.
        if len(data) > limit:
            raise UserError(f"{path} is larger than the limit of {limit:,} bytes.")
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from None


def set_aside(path: Path, name: str) -> None:
    """Copy a file that is about to be replaced into `replaced/` beside it, as `name` with the time it was saved."""
    stem, _, suffix = name.rpartition(".")
    replace(path.parent / "replaced" / f"{stem}-{path.stat().st_mtime_ns}.{suffix}", path.read_bytes())


def check_report_folder(folder: Path, names: Sequence[str], ours: Callable[[bytes], bool], kind: str) -> None:
    """An earlier report may be replaced, but nothing else. `ours` tells one by the first of its files."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. A report is a folder: name another.")
    earlier = (first := folder / names[0]).is_file() and ours(first.read_bytes())
    if not earlier and (taken := [name for name in names if (folder / name).exists()]):
        raise UserError(f"{folder / taken[0]} exists, and is not from an earlier {kind}. Name another folder.")


def locked(path: Path) -> AbstractContextManager[object]:
    """Keeps other processes from changing a file between our reading it and replacing it."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


def replace(path: Path, data: bytes) -> None:
    """Write a file so that a reader, or a crash, finds all of the old content or all of the new."""
    try:
        with _REPLACING:
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
            _DRAFTS.append(Path(draft))
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(descriptor)
                Path(draft).replace(path)
            finally:
                _DRAFTS.pop().unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Can't write {path}: {error.strerror}.") from None


def stop_replacing(timeout: float) -> None:
    """Before the process ends: let a file that is being replaced finish, and keep other threads from starting one."""
    _REPLACING.acquire(timeout=timeout)
    for draft in list(_DRAFTS):  # On a slow disk, the old content stays.
        draft.unlink(missing_ok=True)
