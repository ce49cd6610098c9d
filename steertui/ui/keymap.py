"""Work out which keys run each command, by checking the user's changes and applying them to the defaults."""

import re
from collections.abc import Iterable, Mapping, Sequence

from textual.binding import Binding
from textual.keys import Keys, format_key, key_to_character

from steertui.common.errors import UserError, unknown
from steertui.ui import keys

_DEFAULT_KEYS = {command.name: tuple(command.keys.split(",")) for group in keys.GROUPS.values() for command in group}
_WHILE_TYPING = (*keys.CHAT, *keys.PANES, *keys.DESK, *keys.APP)
_WHILE_EMPTY = (*keys.FADERS, *keys.PACE, keys.EDIT_MESSAGE, keys.QR_CODE)
_EDITING = ("left", "right", "up", "down", "home", "end", "delete")
# No two commands of a group may share a key. The cursor's keys hide the faders' on purpose, so those are in two groups.
_ACTIVE_TOGETHER = (
    (*_WHILE_TYPING, *_WHILE_EMPTY),
    (*_WHILE_TYPING, *keys.RECALLED),
    (*_WHILE_TYPING, *keys.CURSOR),
    (*_WHILE_TYPING, *keys.LIST),
    (*keys.PANES, *keys.APP, *keys.REPLAY),
)
_RESERVED = {
    "enter": "sends",
    "ctrl+j": "starts a new line",
    "tab": "moves the focus",
    "backspace": "deletes",
    "ctrl+c": "always quits",
    "ctrl+m": "reaches the app as enter",
    "ctrl+i": "reaches the app as tab",
    "ctrl+h": "reaches the app as backspace",
}
_SPELLINGS = {"esc": "escape", "pgup": "pageup", "pgdn": "pagedown", "del": "delete", "return": "enter"}
_SPELLINGS |= {"control": "ctrl", "option": "alt", "←": "left", "→": "right", "↑": "up", "↓": "down"}
_KEY_NAMES = {key.value for key in Keys} | set(_RESERVED)


class Keymap:
    def __init__(self, changes: Mapping[str, Sequence[str]] | None = None) -> None:
        """`changes` holds the keys of some commands, as a user spells them."""
        self.changed = {name: _checked_keys(name, typed) for name, typed in (changes or {}).items()}
        self._keys = _DEFAULT_KEYS | self.changed
        for group in _ACTIVE_TOGETHER:
            taken = {key for command in group for key in self.changed.get(command.name, ())}
            for name in (command.name for command in group if command.gives_way and command.name not in self.changed):
                self._keys[name] = tuple(key for key in self._keys[name] if key not in taken)
            owners: dict[str, str] = {}
            for name in (command.name for command in group):
                for key in self._keys[name]:
                    if (owner := owners.setdefault(key, name)) != name:
                        raise UserError(f"{_label(key)} would run both `{owner}` and `{name}`. Give one another key.")

    def __getitem__(self, name: str) -> str:
        """Name a command's first key for the screen. One that has none left is in the command palette."""
        return _label((self._keys[name] or self._keys["command_palette"])[0])

    def keys_of(self, name: str) -> list[str]:
        return [_label(key) for key in self._keys[name]]

    def command(self, key: str, among: Iterable[keys.Command]) -> str | None:
        return next((command.name for command in among if key in self._keys[command.name]), None)

    def hint(self, names: str) -> str:
        """Name the first key of each command in a space-separated list, or nothing if one has no key."""
        if not all(self._keys.get(name, name) for name in names.split()):
            return ""
        labels = [self[name] if name in self._keys else name for name in names.split()]
        return ("" if set(labels) <= set("←→↑↓") else " ").join(labels)


def _label(key: str) -> str:
    modifiers, plus, last = key.rpartition("+")
    return modifiers + plus + (last if last in ("enter", "delete") else format_key(last))


def _checked_keys(name: str, typed: Sequence[str]) -> tuple[str, ...]:
    if name not in _DEFAULT_KEYS:
        raise unknown("command", name, _DEFAULT_KEYS)
    parsed = tuple(dict.fromkeys(_parse_key(name, spelling.strip()) for spelling in typed))
    for key in (key for key in parsed if key not in _DEFAULT_KEYS[name]):
        if key in _RESERVED:
            raise UserError(f"`{name}` can't have {key}, which {_RESERVED[key]}.")
        if key == "space" and any(command.name == name for command in (*keys.FADERS, *keys.CURSOR)):
            raise UserError(f"`{name}` can't have space, which lets a message begin with a fader's key.")
        works_while_typing = any(command.name == name for command in (*_WHILE_TYPING, *keys.RECALLED))
        if works_while_typing and (key in _EDITING or _types_a_character(key)):
            raise UserError(f"`{name}` works while you type, so {_label(key)} won't do. Use ctrl or a function key.")
    return parsed


def _types_a_character(key: str) -> bool:
    return key == "space" or len(format_key(key)) == 1 or (key_to_character(key) or "\0").isprintable()


def _parse_key(name: str, typed: str) -> str:
    """Find Textual's name for a key. A letter by itself keeps its case, since that says whether shift is held."""
    if len(typed) == 1 and typed not in _SPELLINGS:
        return "comma" if typed == "," else next(iter(Binding.make_bindings([(typed, "")]))).key
    *modifiers, last = (_SPELLINGS.get(part, part) for part in re.split(r"\s*[+-]\s*", typed.lower()))
    key = "+".join([*sorted(modifiers), last])
    if modifiers == ["shift"] and re.fullmatch("[a-z]", last):
        return last.upper()
    if key in _KEY_NAMES or (modifiers == ["alt"] and re.fullmatch("[a-z]", last)):
        return key
    if not modifiers and len(symbol := format_key(key)) == 1:  # The user named a symbol, such as "comma".
        return _parse_key(name, symbol)
    raise UserError(f"`{name}`: {typed!r} is no key. Write one such as f10, ctrl+e, pgup, j or '?'.")
