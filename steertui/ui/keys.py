"""Every command and its keys. The bindings, the footer, the help and the palette all come from here."""

from collections.abc import Iterable
from dataclasses import dataclass

from textual.binding import Binding, BindingType


@dataclass(frozen=True)
class Command:
    keys: str
    """As Textual names them, with commas between."""
    action: str
    title: str


def bindings(commands: Iterable[Command], priority: bool = False) -> list[BindingType]:
    return [Binding(it.keys, it.action, it.title, priority=priority, id=it.action) for it in commands]


_SIGNS = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "shift+left": "shift+←",
    "shift+right": "shift+→",
    "asterisk": "*",
    "comma": ",",
    "full_stop": ".",
    "semicolon": ";",
    "right_parenthesis": ")",
    "equals_sign": "=",
    "minus": "-",
    "plus": "+",
    "slash": "/",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "escape": "esc",
}


def shown(keys: str) -> str:
    return "  ".join(_SIGNS.get(key, key) for key in keys.split(","))


FADERS = (
    Command("up", "select(-1)", "Select the fader above"),
    Command("down", "select(1)", "Select the fader below"),
    Command("left", "nudge(-1, False)", "Lower the strength a little"),
    Command("right", "nudge(1, False)", "Raise the strength a little"),
    Command("comma,shift+left", "nudge(-1, True)", "Lower it by half its fluent range"),
    Command("full_stop,shift+right", "nudge(1, True)", "Raise it by half its fluent range"),
    Command("equals_sign", "type_value", "Type a strength: =1.5, then enter"),
    Command("asterisk", "tuned", "Set the strength that `steertui tune` saved"),
    Command("0", "zero", "Zero this fader, back to adding"),
    Command("right_parenthesis", "zero_all", "Zero all faders"),
    Command("slash", "mode", "Add, clamp or ablate"),
    Command("semicolon", "mute", "Mute or unmute this fader"),
)
PANES = (
    Command("pageup", "page(-1)", "Scroll up"),
    Command("pagedown", "page(1)", "Scroll down"),
    Command("ctrl+t", "inspect", "Inspect tokens with a cursor"),
    Command("ctrl+g", "tint", "Tint by strength or by divergence"),
    Command("ctrl+y", "copy", "Copy the reply"),
    Command("f6", "next_tab", "Next tab, on a narrow screen"),
    Command("f8", "export", "Export the session"),
)
CHAT = (
    Command("escape", "back", "Stop the reply, or leave the cursor or sweep"),
    Command("ctrl+r", "regenerate", "Regenerate the reply"),
    Command("ctrl+n", "new_chat", "New chat"),
    Command("ctrl+b", "branch", "Switch to the reply's next branch"),
    Command("ctrl+o", "sessions", "Sessions: replay, search, rename, delete"),
    Command("f2", "new_direction", "New direction"),
    Command("ctrl+f", "features", "SAE features: by label, on a text, or on the token under the cursor"),
    Command("f3", "settings", "Settings: system prompt, sampling, scope, thinking"),
    Command("f4", "pick_model", "Pick a model"),
    Command("f5", "sweep", "Sweep: the last prompt at five strengths"),
    Command("f7", "check", "Is this real? Test the fader against 19 random directions"),
)
CURSOR = (
    Command("left", "cursor(-1)", "Previous token"),
    Command("right", "cursor(1)", "Next token"),
    Command("left_square_bracket", "cursor(-10)", "Ten tokens back"),
    Command("right_square_bracket", "cursor(10)", "Ten tokens on"),
    Command("home", "cursor_to_edge(False)", "First token"),
    Command("end", "cursor_to_edge(True)", "Last token"),
    Command("minus", "nudge(-1, False)", "Lower the strength a little"),
    Command("plus", "nudge(1, False)", "Raise the strength a little"),
    Command("enter", "rewind", "Write on from this token, as a new branch"),
)
REPLAY = (
    Command("space", "play", "Play or pause"),
    Command("left", "step(-1)", "One token back"),
    Command("right", "step(1)", "One token on"),
    Command("comma,shift+left", "scrub(-1)", "Scrub back"),
    Command("full_stop,shift+right", "scrub(1)", "Scrub on"),
    Command("home", "scrub(-100)", "Go to the start"),
    Command("end", "scrub(100)", "Go to the end"),
    Command("p", "change(False)", "Previous steering change"),
    Command("n", "change(True)", "Next steering change"),
    Command("left_square_bracket", "turn(False)", "Previous turn"),
    Command("right_square_bracket", "turn(True)", "Next turn"),
    Command("minus,down", "speed(-1)", "Slower"),
    Command("plus,equals_sign,up", "speed(1)", "Faster"),
    Command("r", "resume", "Resume as a live chat, from this reply"),
    Command("escape,q", "leave", "Leave the replay"),
)
DESK = (
    Command("ctrl+s", "pause", "Pause or resume the visitors' queue"),
    Command("ctrl+l", "follow", "Follow the visitor in view, or everyone again"),
    Command("f12", "links", "Show and copy the links to the pages"),
)
SESSIONS = (
    Command("slash", "sessions", "Search"),
    Command("escape,q", "leave", "Leave the list"),
)
APP = (
    Command("f1", "help", "Help"),
    Command("f9", "switch_theme", "Light or dark theme"),
    Command("ctrl+q,ctrl+c", "quit", "Quit"),
)

# The footer shows as many of these as fit, from the first on.
Hints = tuple[tuple[str, str], ...]
CHAT_HINTS: Hints = (
    ("↑↓", "direction"), ("←→", "strength"), ("0", "zero"), ("esc", "stop"), (", .", "big steps"),
    ("ctrl+t", "inspect"), ("f5", "sweep"), ("f7", "is it real?"), ("ctrl+r", "regenerate"), ("f2", "new direction"),
    ("ctrl+o", "sessions"),
)  # fmt: skip
CURSOR_HINTS = (
    ("←→", "token"), ("- +", "strength"), ("enter", "write on"), ("esc", "leave"), ("↑↓", "direction"),
    ("ctrl+f", "features"), ("[ ]", "ten tokens"), ("ctrl+b", "branch"), ("ctrl+g", "tint"),
)  # fmt: skip
DESK_HINTS = (
    ("↑↓", "direction"), ("←→", "strength"), (")", "zero all"), ("ctrl+s", "pause"), ("ctrl+l", "follow"),
    ("f3", "system prompt"), ("f12", "links"),
)  # fmt: skip
SWEEP_HINTS = (("esc", "stop, then back"), ("↑↓", "direction"), ("f5", "sweep again"), ("pgup pgdn", "scroll"))
SESSION_HINTS = (("enter", "replay"), ("r", "rename"), ("d", "delete"), ("/", "search"), ("esc", "back"))
REPLAY_HINTS = (
    ("space", "play"), ("←→", "step"), ("n", "next change"), ("esc", "leave"), (", .", "scrub"), ("- +", "speed"),
    ("ctrl+t", "inspect"), ("r", "resume"), ("[ ]", "turn"), ("ctrl+g", "tint"), ("f8", "export"),
)  # fmt: skip
