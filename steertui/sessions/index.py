"""List, find, rename and delete the sessions on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from steertui.common import paths
from steertui.common.errors import UserError, unknown
from steertui.sessions.format import Summary, summarise
from steertui.sessions.reader import read
from steertui.sessions.writer import Writer, folder, lock_session

_TAIL_BYTES = 4096
_SUMMARY = msgspec.json.Decoder(Summary)


@dataclass(frozen=True)
class Entry:
    path: Path
    summary: Summary | None
    """It is None for a file that doesn't open. Opening that file says why."""
    shipped: bool = False

    def matches(self, query: str) -> bool:
        """Say whether each word of the query is in its name, date, model, title, first prompt or directions."""
        text = self.path.stem
        if summary := self.summary:
            text += f" {summary.time.astimezone():%Y-%m-%d %H:%M} {summary.model}"
            text += f" {summary.title} {summary.prompt} {summary.directions}"
        return all(word in text.casefold() for word in query.casefold().split())


def entry(path: Path) -> Entry:
    return Entry(path, _summary(path))


def entries() -> list[Entry]:
    """List the user's sessions, newest first, and then the shipped recordings."""
    own = [entry(path) for path in _files(folder())[::-1]]
    return own + [Entry(path, _summary(path), shipped=True) for path in _files(paths.shipped("sessions"))]


def by_name() -> dict[str, Path]:
    return {path.stem: path for directory in (paths.shipped("sessions"), folder()) for path in _files(directory)}


def find(name: str) -> Path:
    """Find a session by its path, its name, the start of its name, its title, or `last`."""
    if Path(name).is_file():
        return Path(name)
    if name == "last" and (own := _files(folder())):
        return max(own, key=lambda path: path.stat().st_mtime_ns)
    by_stem = by_name()
    if path := by_stem.get(name.removesuffix(".jsonl")):
        return path
    titles = {listed.path: listed.summary.title for listed in entries() if listed.summary and listed.summary.title}
    matches = [path for stem, path in by_stem.items() if stem.startswith(name) or titles.get(path) == name]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UserError(f"{len(matches)} sessions match {name!r}. `steertui replay --list` gives their names.")
    not_found = unknown("session", name, [*titles.values(), *list(by_stem)[:8]])
    raise UserError(f"{not_found} A session file's path works too.")


def rename(path: Path, title: str) -> None:
    writer, session = Writer.reopen(path)
    try:
        writer.append(summarise(session.transcript, title))
    finally:
        writer.close()


def delete(path: Path) -> None:
    lock = lock_session(path)
    try:
        path.unlink(missing_ok=True)
    finally:
        lock.release()


def _files(directory: Path) -> list[Path]:
    names = os.listdir(directory) if directory.is_dir() else []  # noqa: PTH208 (sorting paths is ten times slower)
    return [directory / name for name in sorted(names) if name.endswith(".jsonl")]


def _summary(path: Path) -> Summary | None:
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            last = file.read().rstrip().rpartition(b"\n")[2]
        try:
            return _SUMMARY.decode(last)
        except (msgspec.DecodeError, ValueError):  # It is being written, or its writer died.
            session = read(path)
            return summarise(session.transcript, session.title)
    except (OSError, UserError):
        return None
