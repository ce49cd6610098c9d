"""Read and write the control file, a JSON object of strengths that any program may write."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import structs

from steertui.common import files, paths
from steertui.common.errors import UserError, unknown
from steertui.steering.modes import MODES
from steertui.steering.state import Setting, parse_setting, parse_strength

_MAX_BYTES = 1_000_000
_EXAMPLE = '{"joy": 1.5}'


class Receipt(msgspec.Struct):
    """What `steertui control` leaves beside the file, to say which faders its last write meant to move.

    Without it, a value left in the file yesterday, or changed since by a key, would come back with every
    write, and setting a fader to the value that the file already holds would do nothing.
    """

    text: str
    names: list[str] | None
    """None stands for all faders."""


def default_path() -> Path:
    return paths.home() / "control.json"


def read_text(path: Path) -> str:
    return files.read_text(path, _MAX_BYTES) if path.exists() else ""


def parse(path: Path, text: str) -> dict[str, Setting]:
    try:
        # Objects become tuples of pairs, so that a name given twice isn't lost.
        entries = json.loads(text if text.strip() else "{}", object_pairs_hook=tuple, parse_int=float)
    except json.JSONDecodeError as error:
        advice = f"Write JSON such as {_EXAMPLE}, with no comments and no comma at the end."
        raise UserError(f"{path}, line {error.lineno}: {error.msg}. {advice}") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply. Write JSON such as {_EXAMPLE}.") from None
    if not isinstance(entries, tuple):
        raise UserError(f"{path}, line 1: expected an object of strengths, such as {_EXAMPLE}.")
    settings: dict[str, Setting] = {}
    for key, value in entries:
        name = key.strip().lower()
        with _naming_line(path, text, name):
            if name in settings:
                raise UserError(f"{name!r} is given twice.")
            settings[name] = _setting(value)
    return settings


def check_names(path: Path, text: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            with _naming_line(path, text, name):
                raise unknown("direction", name, known)


def write(path: Path, changes: Mapping[str, Setting], zero_others: bool = False) -> None:
    path = path.resolve()
    with files.locked(path):
        text = dump(changes if zero_others else parse(path, read_text(path)) | dict(changes)) + "\n"
        files.replace(_receipt_path(path), msgspec.json.encode(Receipt(text, None if zero_others else list(changes))))
        files.replace(path, text.encode())


def dump(settings: Mapping[str, Setting]) -> str:
    entries = {}
    for name, setting in settings.items():
        fields = msgspec.to_builtins(setting) | ({"rule": str(setting.rule)} if setting.rule else {})
        entries[name] = setting.value if setting == Setting(setting.value) else fields
    return json.dumps(entries, ensure_ascii=False)


def receipt(path: Path, text: str) -> Receipt | None:
    """Find the receipt for this content, if `steertui control` wrote it."""
    try:
        stored = msgspec.json.decode(_receipt_path(path).read_bytes(), type=Receipt)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
    return stored if stored.text == text else None


def _receipt_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.receipt")


def _setting(value: object) -> Setting:
    if isinstance(value, str):
        return parse_setting(value)
    fields = {key.lower(): field for key, field in value} if isinstance(value, tuple) else {"value": value}
    if isinstance(mode := fields.get("mode"), str):
        fields["mode"] = mode.strip().lower()
        if mode.strip().lower() in MODES and not MODES[mode.strip().lower()].takes_strength:
            fields.setdefault("value", 0.0)
    if unknown_keys := fields.keys() - set(Setting.__struct_fields__):
        raise unknown("key", min(unknown_keys), Setting.__struct_fields__)
    if not isinstance(fields.get("value"), float | str):
        raise UserError(f"expected a number, as in {_EXAMPLE}.")
    rule = fields.pop("rule", None)
    try:
        setting = msgspec.convert(fields | {"value": parse_strength(str(fields["value"]))}, Setting)
    except msgspec.ValidationError:
        raise UserError(f"`on` is true or false, and `mode` is one of {', '.join(MODES)}.") from None
    return structs.replace(setting, rule=parse_setting(f"{setting} {rule}").rule) if rule else setting


@contextmanager
def _naming_line(path: Path, text: str, name: str) -> Iterator[None]:
    """Put the line of an entry before any error about it."""
    try:
        yield
    except UserError as error:
        matches = [*re.finditer(rf'"\s*{re.escape(name)}\s*"\s*:', text, re.IGNORECASE)]
        line = text.count("\n", 0, matches[-1].start()) + 1 if matches else 1
        raise UserError(f"{path}, line {line}: {error}") from None
