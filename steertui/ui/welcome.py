"""What the live screen says to guide the user: how to begin, what it is waiting for, and what to try next."""

import re

from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from steertui.engine.events import STEERED
from steertui.engine.requests import Ask
from steertui.text import bar, one_line
from steertui.ui.feed import Feed
from steertui.ui.keymap import Keymap
from steertui.ui.lines import paragraph, said
from steertui.ui.look import Look
from steertui.ui.mixer import Mixer
from steertui.ui.view import View

SUGGESTIONS = (
    "Describe a rainy Monday morning in the city.",
    "What is it like to spend a day in a library?",
    "Tell me a story about a cat on a train.",
)
_WIDE = 60
_STRONG = 0.6
"""The share of its fluent range from which a push usually shows."""


def below(feed: Feed, unbuilt: list[str], links: str, keymap: Keymap, width: int, look: Look) -> list[Strip]:
    """The lines under the conversation."""
    lines: list[Strip] = []
    if isinstance(feed.pending, Ask) and not feed.setup:
        lines += [*said("you", feed.pending.message, width, look), Strip([])]
    elif not feed.shown and not feed.guest:
        # This screen may be on a projector, and whoever reads the key can steer.
        public = re.sub(r"\?key=\S+", f"  ({keymap['links']} shows its key)", links)
        serving = f"Visitors' replies appear here, and your faders steer them.\n\n{public}\n"
        lines += paragraph(serving, width) if links else _beginning(keymap, width, look)
    if progress := feed.progress:
        lines += paragraph(f"{progress.doing}…", width, look.warning)
        if progress.share is not None:
            lines += paragraph(f"{bar(progress.share, min(30, width - 5))} {progress.share:.0%}", width, look.warning)
    elif not feed.setup:
        lines += paragraph(f"No model is loaded. Press {keymap['pick_model']} to pick one.", width, look.warning)
    elif feed.writing and unbuilt:
        lines += paragraph(f"The next token waits for {unbuilt[0]} to be built…", width, look.warning)
    return lines


def advice(view: View, mixer: Mixer, keymap: Keymap) -> str:
    """What the empty message box says."""
    reply, name, setting = view.reply, one_line(mixer.selected), mixer.setting
    if view.cursor is not None:
        return f"Set the faders; {keymap['rewind']} writes on from the cursor"
    if not reply or reply.started.sweep:
        return "Type a message"
    if view.running and reply.writing:
        more, less = (keymap["lower"], keymap["raise"])[:: 1 if setting.value < 0 else -1]
        if not mixer.pushing:
            return f"Tap {more} now to push this reply toward {name}"
        if (reading := reply.reading(view.count - 1)) and reading.breakdown:
            return f"Too strong. Ease off with {less}, or press {keymap['zero']}"
        if setting.active and setting.mode == "add" and mixer.reach < _STRONG:
            return f"Tinted text is steered. Nothing yet? Tap {more} for more"
        return "Does the control turn too? If not, the direction is the likely cause"
    if mixer.pushing != reply.active_at(len(reply.ids[STEERED])):
        return f"Type a message, or press {keymap['regenerate']} to write the last reply under these faders"
    return "Type a message"


def _beginning(keymap: Keymap, width: int, look: Look) -> list[Strip]:
    def key(name: str) -> tuple[str, Style]:
        return name, look.accent + Style(bold=True)

    steps = Text.assemble(
        "Each fader below pushes the model toward a trait, from inside, as it writes.\n\n",
        *("1. Press ", key("enter"), " to ask the question here.\n"),
        *("2. In mid-reply, tap ", key(keymap["raise"]), " five times or so.\n"),
        "3. Compare with the random control.\n",
    )
    lines = paragraph(steps, width)
    for number, suggestion in enumerate(SUGGESTIONS[: None if width >= _WIDE else 1]):
        click = Style(meta={"@click": f"screen.suggest({number})"})
        lines += paragraph(Text.assemble(("› ", look.accent), (suggestion, click)), width)
    return [*lines, Strip([])]
