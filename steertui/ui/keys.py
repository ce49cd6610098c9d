"""Every command and its default keys. The bindings, the footer, the help, the palette and docs/keys.md follow this."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from textual.binding import Binding, BindingType


@dataclass(frozen=True)
class Command:
    name: str
    """The command's name in the config file."""
    keys: str
    """The default keys as Textual names them, separated by commas."""
    title: str
    gives_way: bool = False
    """Whether it gives up a default key that the config file gives to another command, where others refuse that.

    Set it on each new command, so that a config file which was valid stays valid.
    """


def bindings(commands: Iterable[Command], priority: bool = True) -> list[BindingType]:
    return [Binding(cmd.keys, f"run({cmd.name!r})", cmd.title, priority=priority, id=cmd.name) for cmd in commands]


FADERS = (
    Command("fader_above", "up", "Select the fader above"),
    Command("fader_below", "down", "Select the fader below"),
    Command("lower", "left", "Lower the strength a little"),
    Command("raise", "right", "Raise the strength a little"),
    Command("lower_more", "comma,shift+left", "Lower it by a big step"),
    Command("raise_more", "full_stop,shift+right", "Raise it by a big step"),
    Command("type_strength", "equals_sign", "Type a strength, up to ±100"),
    Command("tuned", "asterisk", "Set the recommended strength, or the tuned one"),
    Command("zero", "0", "Zero this fader, back to adding"),
    Command("zero_all", "right_parenthesis", "Zero all faders"),
    Command("mode", "slash", "Next mode: how the fader pushes"),
    Command("mute", "semicolon", "Mute or unmute this fader"),
    Command("card", "question_mark", "What is this direction? Show its card"),
    Command("previous_preset", "less_than_sign", "Previous preset"),
    Command("next_preset", "greater_than_sign", "Next preset"),
    Command("find_fader", "ctrl+d", "Find, hide, reorder, rename or delete faders", gives_way=True),
)
PACE = (
    Command("pause", "space", "Pause the reply, or go on", gives_way=True),
    Command("step", "enter", "In a pause, write one more token", gives_way=True),
    Command("slow_down", "minus", "Slow the pace of replies", gives_way=True),
    Command("speed_up", "plus", "Quicken the pace, up to full speed", gives_way=True),
)
EDIT_MESSAGE = Command("edit_message", "ctrl+e", "Recall a message, to edit it and send it again", gives_way=True)
RECALLED = (
    Command("older_message", "up", "Recall the message before it", gives_way=True),
    Command("newer_message", "down", "Recall the message after it", gives_way=True),
)
CHAT = (
    Command("stop", "escape", "Stop the reply, or leave the cursor or sweep"),
    Command("regenerate", "ctrl+r", "Regenerate the reply"),
    Command("new_chat", "ctrl+n", "New chat"),
    Command("branch", "ctrl+b", "Switch to the reply's next branch"),
    Command("sessions", "ctrl+o", "Sessions: replay, search, rename, delete"),
    Command("presets", "ctrl+k", "Presets: keep the faders under a name, or recall them"),
    Command("new_direction", "f2", "New direction"),
    Command("features", "ctrl+f", "SAE features: by label, on a text, or on a token"),
    Command("settings", "f3", "Settings: system prompt, pace, sampling, thinking"),
    Command("pick_model", "f4", "Pick a model"),
    Command("sweep", "f5", "Reply sweep: the last prompt at five strengths"),
    Command("check", "f7", "Is this real? Test against 19 random directions"),
)
PANES = (
    Command("scroll_up", "pageup", "Scroll up"),
    Command("scroll_down", "pagedown", "Scroll down"),
    Command("inspect", "ctrl+t", "Inspect tokens with a cursor"),
    Command("tint", "ctrl+g", "Tint by strength, or by divergence from unsteered"),
    Command("copy", "ctrl+y", "Copy the reply"),
    Command("next_tab", "f6", "Show the next lane under the control, on a narrow screen"),
    Command("export", "f8", "Export the session"),
)
CURSOR = (
    Command("previous_token", "left", "Previous token"),
    Command("next_token", "right", "Next token"),
    Command("ten_back", "left_square_bracket", "Ten tokens back"),
    Command("ten_on", "right_square_bracket", "Ten tokens on"),
    Command("first_token", "home", "First token"),
    Command("last_token", "end", "Last token"),
    Command("cursor_lower", "minus", "Lower the strength a little"),
    Command("cursor_raise", "plus", "Raise the strength a little"),
    Command("rewind", "enter", "Write on from this token, as a new branch"),
)
DESK = (
    Command("pause_queue", "ctrl+s", "Pause or resume the visitors' queue"),
    Command("follow", "ctrl+l", "Follow the visitor in view, or everyone again"),
    Command("links", "f12", "Show and copy the links to the pages"),
)
QR_CODE = Command("qr_code", "number_sign", "Show the QR code of the visitors' link", gives_way=True)
REPLAY = (
    Command("play", "space", "Play or pause"),
    Command("step_back", "left", "One token back"),
    Command("step_on", "right", "One token on"),
    Command("scrub_back", "comma,shift+left", "Scrub back"),
    Command("scrub_on", "full_stop,shift+right", "Scrub on"),
    Command("to_start", "home", "Go to the start"),
    Command("to_end", "end", "Go to the end"),
    Command("previous_change", "p", "Previous steering change"),
    Command("next_change", "n", "Next steering change"),
    Command("previous_turn", "left_square_bracket", "Previous turn"),
    Command("next_turn", "right_square_bracket", "Next turn"),
    Command("slower", "minus,down", "Slower"),
    Command("faster", "plus,equals_sign,up", "Faster"),
    Command("resume", "r", "Resume as a live chat, from this reply"),
    Command("leave", "escape,q", "Leave the replay"),
)
LIST = (
    Command("open", "enter", "Replay the session"),
    Command("search", "slash", "Search"),
    Command("rename", "r", "Rename the session"),
    Command("delete", "d,delete", "Delete the session"),
)
APP = (
    Command("command_palette", "ctrl+p", "Search the commands"),
    Command("help", "f1", "Help"),
    Command("theme", "f9", "Next theme: dark, light, or the terminal's colours"),
    Command("quit", "ctrl+q", "Quit"),
)
GROUPS = {
    "Faders": FADERS,
    "While a reply is written": PACE,
    "Chat": CHAT,
    "Earlier messages": (EDIT_MESSAGE, *RECALLED),
    "Panes": PANES,
    "With the token cursor": CURSOR,
    "With --serve": (*DESK, QR_CODE),
    "In a replay": REPLAY,
    "In the list of sessions": LIST,
    "Anywhere": APP,
}

Hints: TypeAlias = tuple[tuple[str, str], ...]
"""Pairs of space-separated command names, or fixed keys, and a label. The footer shows as many as fit."""

_DIRECTION, _STRENGTH = ("fader_above fader_below", "fader"), ("lower raise", "strength")
_ZERO, _FIND, _BIG_STEPS = ("zero", "zero"), ("find_fader", "all faders"), ("lower_more raise_more", "big steps")
_PACE = ("slow_down speed_up", "pace")
_EXPLORING: Hints = (
    ("sweep", "sweep"), ("check", "is it real?"), ("presets", "presets"), ("card", "what is it?"),
    ("new_direction", "new fader"), ("sessions", "sessions"),
)  # fmt: skip
WELCOME_HINTS: Hints = (_DIRECTION, _STRENGTH, _ZERO, _FIND, _BIG_STEPS, *_EXPLORING)
CHAT_HINTS: Hints = (
    _DIRECTION, _STRENGTH, ("regenerate", "again"), ("edit_message", "edit"), _ZERO, ("inspect", "inspect"), _FIND,
    *_EXPLORING,
)  # fmt: skip
WRITING_HINTS: Hints = (
    _STRENGTH, ("pause", "pause"), _PACE, _ZERO, ("stop", "stop"), _DIRECTION, _BIG_STEPS,
    ("tuned", "recommended"),
)  # fmt: skip
PAUSED_HINTS: Hints = (
    ("step", "one token"), ("pause", "go on"), _STRENGTH, _PACE, _DIRECTION, _ZERO, ("stop", "stop"),
    ("inspect", "inspect"),
)  # fmt: skip
TYPING_HINTS: Hints = (("enter", "send"), ("ctrl+j", "new line"), ("tab", "to the faders"))
EDITING_HINTS: Hints = (("enter", "confirm"), ("stop", "cancel"))
RECALLED_HINTS: Hints = (("enter", "send"), ("older_message newer_message", "other messages"), ("stop", "cancel"))
CURSOR_HINTS: Hints = (
    ("previous_token next_token", "token"), ("cursor_lower cursor_raise", "strength"), ("rewind", "write on"),
    ("stop", "leave"), _DIRECTION, ("features", "features"), ("ten_back ten_on", "ten tokens"), ("branch", "branch"),
    ("tint", "tint"),
)  # fmt: skip
DESK_HINTS: Hints = (
    _DIRECTION, _STRENGTH, ("qr_code", "QR code"), ("pause_queue", "pause queue"), ("zero_all", "zero all"),
    ("presets", "presets"), ("follow", "follow"), ("settings", "system prompt"), ("links", "links"),
)  # fmt: skip
SWEEP_HINTS: Hints = (
    ("stop", "stop, then back"), _DIRECTION, ("sweep", "sweep again"), ("scroll_up scroll_down", "scroll"),
)  # fmt: skip
LIST_HINTS: Hints = (("open", "replay"), ("rename", "rename"), ("delete", "delete"), ("search", "search"))
REPLAY_HINTS: Hints = (
    ("play", "play"), ("step_back step_on", "step"), ("next_change", "next fader move ◆"), ("leave", "leave"),
    ("scrub_back scrub_on", "scrub"), ("slower faster", "speed"), ("inspect", "inspect"), ("resume", "resume"),
    ("previous_turn next_turn", "turn"), ("tint", "tint"), ("export", "export"),
)  # fmt: skip
