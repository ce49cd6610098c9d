"""The one kind of error that users see as a message and never as a traceback."""

import difflib
import errno
from collections.abc import Iterable


class UserError(Exception):
    """An error whose message says what is wrong, where, and what to do."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """Make the error for a name that isn't among `known`. It suggests the nearest name, if any is near."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name.lower(), names, n=1):
        return UserError(f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?")
    return UserError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names) or 'none yet'}.")


def cannot_write(path: object, error: OSError) -> str:
    """Name the cause of a failed write, and the way out that suits it."""
    advice = ""
    if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        advice = " The folder is read-only for you. Make it writable, or name another: STEERTUI_HOME for data."
    elif error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        advice = " Make room, and try again."
    return f"Can't write {path}: {error.strerror}.{advice}"


def explain(error: Exception) -> str:
    """Describe any error in one line, for places that must carry on whatever went wrong."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno == errno.EROFS:
        return cannot_write(error.filename or "a file", error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, MemoryError) or "out of memory" in first_line or "allocate memory" in first_line:
        return "Out of memory. Close other programs, start a new chat, or pick a smaller model."
    return f"{type(error).__name__}: {first_line}"
