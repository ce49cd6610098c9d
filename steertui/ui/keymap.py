"""Which keys run each command, once the user's changes are applied and checked."""

import re
from collections.abc import Iterable, Mapping, Sequence

from textual.binding import Binding
from textual.keys import Keys, format_key, key_to_character

from steertui.common.errors import UserError, unknown
from steertui.ui import keys

_USUAL = {it.name: tuple(it.keys.split(",")) for group in keys.GROUPS.values() for it in group}
_WHILE_TYPING = (*keys.CHAT, *keys.PANES, *keys.DESK, *keys.APP)
_EDITING = ("left", "right", "up", "down", "home", "end", "delete")
# The cursor's keys hide the faders' on purpose.
_TOGETHER = (
    (*_WHILE_TYPING, *keys.FADERS),
    (*_WHILE_TYPING, *keys.CURSOR),
    (*_WHILE_TYPING, *keys.LIST),
    (*keys.PANES, *keys.APP, *keys.REPLAY),
)
_FIXED = {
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
_NAMED = {it.value for it in Keys} | set(_FIXED)


class Keymap:
    def __init__(self, changes: Mapping[str, Sequence[str]] | None = None) -> None:
        """`changes` holds the keys of some commands, as a user spells them."""
        self.changed = {name: _checked(name, typed) for name, typed in (changes or {}).items()}
        self._keys = _USUAL | self.changed
        for together in _TOGETHER:
            owners: dict[str, str] = {}
            for name, key in ((it.name, key) for it in together for key in self._keys[it.name]):
                if (owner := owners.setdefault(key, name)) != name:
                    raise UserError(f"{_shown(key)} would run both `{owner}` and `{name}`. Give one another key.")

    def __getitem__(self, name: str) -> str:
        """A command's first key, as the screen names it."""
        return _shown(self._keys[name][0])

    def every(self, name: str) -> list[str]:
        return [_shown(key) for key in self._keys[name]]

    def command(self, key: str, among: Iterable[keys.Command]) -> str | None:
        return next((it.name for it in among if key in self._keys[it.name]), None)

    def hint(self, names: str) -> str:
        shown = [self[name] for name in names.split()]
        return ("" if set(shown) <= set("←→↑↓") else " ").join(shown)


def _shown(key: str) -> str:
    held, plus, last = key.rpartition("+")
    return held + plus + (last if last in ("enter", "delete") else format_key(last))


def _checked(name: str, typed: Sequence[str]) -> tuple[str, ...]:
    if name not in _USUAL:
        raise unknown("command", name, _USUAL)
    found = tuple(dict.fromkeys(_key(name, it.strip()) for it in typed))
    for key in (it for it in found if it not in _USUAL[name]):
        if key in _FIXED:
            raise UserError(f"`{name}` can't have {key}, which {_FIXED[key]}.")
        if key == "space" and any(it.name == name for it in (*keys.FADERS, *keys.CURSOR)):
            raise UserError(f"`{name}` can't have space, which lets a message begin with a fader's key.")
        if any(it.name == name for it in _WHILE_TYPING) and (key in _EDITING or _types(key)):
            raise UserError(f"`{name}` works while you type, so {_shown(key)} won't do. Use ctrl or a function key.")
    return found


def _types(key: str) -> bool:
    return key == "space" or len(format_key(key)) == 1 or (key_to_character(key) or "\0").isprintable()


def _key(name: str, typed: str) -> str:
    """Textual's name for a key. A letter by itself keeps its case, since that says whether shift is held."""
    if len(typed) == 1 and typed not in _SPELLINGS:
        return "comma" if typed == "," else next(iter(Binding.make_bindings([(typed, "")]))).key
    *held, last = (_SPELLINGS.get(it, it) for it in re.split(r"\s*[+-]\s*", typed.lower()))
    key = "+".join([*sorted(held), last])
    if held == ["shift"] and re.fullmatch("[a-z]", last):
        return last.upper()
    if key in _NAMED or (held == ["alt"] and re.fullmatch("[a-z]", last)):
        return key
    if not held and len(sign := format_key(key)) == 1:  # A sign by its name, such as comma.
        return _key(name, sign)
    raise UserError(f"`{name}`: {typed!r} is no key. Write one such as f10, ctrl+e, pgup, j or '?'.")
