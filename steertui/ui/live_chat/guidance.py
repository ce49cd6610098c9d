"""What the live screen says to guide the user: how to begin, what it is waiting for, and what to try next."""

from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from steertui.common.text import bar, one_line
from steertui.engine.lanes import STEERED
from steertui.engine.requests import MessageRequest
from steertui.runtime.pace import FULL_SPEED, READING_SPEED
from steertui.ui import keys
from steertui.ui.keymap import Keymap
from steertui.ui.live_chat.fader_controls import FaderControls
from steertui.ui.live_chat.message_recall import MessageRecall
from steertui.ui.live_chat.pace_controls import PaceControls
from steertui.ui.live_chat.state import LiveState
from steertui.ui.render.lines import message_lines, paragraph
from steertui.ui.render.palette import Palette
from steertui.ui.render.token_names import is_written, piece_name, token_name
from steertui.ui.render.view import View

SUGGESTIONS = (
    "Describe a rainy Monday morning in the city.",
    "What is it like to spend a day in a library?",
    "Tell me a story about a cat on a train.",
)
_WIDE = 60
_STRONG = 0.6
"""The reach from which a push usually shows."""


def below_chat(
    live_state: LiveState, unbuilt: list[str], links: str, keymap: Keymap, width: int, palette: Palette
) -> list[Strip]:
    """Draw the lines under the conversation: a welcome, a message that waits for the model, or what is in progress."""
    lines: list[Strip] = []
    if isinstance(live_state.pending, MessageRequest) and not live_state.setup:
        lines += [*message_lines("you", live_state.pending.message, width, palette), Strip([])]
    elif not live_state.shown and not live_state.visitor:
        lines += _invitation(links, keymap, width) if links else _welcome(keymap, width, palette)
    if job := live_state.progress:
        lines += paragraph(f"{job.doing}…", width, palette.warning)
        if job.progress is not None:
            lines += paragraph(f"{bar(job.progress, min(30, width - 5))} {job.progress:.0%}", width, palette.warning)
    elif not live_state.setup:
        lines += paragraph(f"No model is loaded. Press {keymap['pick_model']} to pick one.", width, palette.warning)
    elif live_state.generating and unbuilt:
        lines += paragraph(f"The next token waits for {unbuilt[0]} to be built…", width, palette.warning)
    return lines


def hints(view: View, pace: PaceControls, serving: bool) -> keys.Hints:
    """Choose the footer's hints for when the faders have the keys."""
    if view.cursor is not None:
        return keys.CURSOR_HINTS
    if view.reply and view.reply.started.sweep:
        return keys.SWEEP_HINTS
    if pace.applies:
        return keys.PAUSED_HINTS if pace.paused else keys.WRITING_HINTS
    if serving:
        return keys.DESK_HINTS
    return keys.CHAT_HINTS if view.reply else keys.WELCOME_HINTS


def box_title(view: View, recall: MessageRecall, pace: PaceControls, keymap: Keymap) -> str:
    """Choose the title of the message box: where a recalled message will go, or else how fast replies come."""
    if turn := recall.branches_from:
        number = len(view.transcript.path(turn))
        return f"Editing message {number}, as a new branch · {keymap['branch']} sends it next instead"
    if recall.active:
        branch = f" · {keymap['branch']} makes it a branch" if recall.turn else ""
        return f"An earlier message, to send next{branch}"
    if pace.paused:
        return "Writing the next token…" if pace.stepping else _paused_title(view)
    if pace.just_sped_up:
        return f"From now on, full speed. {keymap['pause']} pauses a reply, and {keymap['slow_down']} slows it"
    return f"Replies come at {pace_in_words(pace.rate)}" if pace.rate else ""


def pace_in_words(rate: float) -> str:
    return {FULL_SPEED: "full speed", READING_SPEED: "reading speed"}.get(rate, f"{rate:g} tokens/s")


def advice(view: View, controls: FaderControls, paused: bool, unbuilt: list[str], keymap: Keymap) -> str:
    """Choose the advice that the empty message box shows."""
    reply, name, setting = view.reply, one_line(controls.selected), controls.fader.setting
    if view.cursor is not None:
        return f"Set the faders; {keymap['rewind']} writes on from the cursor"
    if paused:
        return f"Move a fader, then press {keymap['step']}: the change lands on the very next token"
    if not reply or reply.started.sweep:
        return "Type a message"
    if view.running and reply.generating:
        lower_key, raise_key = keymap["lower"], keymap["raise"]
        more, less = (lower_key, raise_key) if setting.value < 0 else (raise_key, lower_key)
        if not controls.pushing:
            return f"Tap {more} now to push this reply toward {name}"
        if unbuilt:
            return f"The reply waits for a build. {keymap['zero_all']} zeroes all faders, and it goes on"
        too_strong = (reading := reply.reading(view.count - 1)) and reading.breakdown
        if (count := len(controls.pushing)) > 1:
            outcome = "which is too strong" if too_strong else "so their effects mix"
            return f"{count} faders push at once, {outcome}. {keymap['zero_all']} zeroes them all"
        if too_strong:
            return f"Too strong. Ease off with {less}, or press {keymap['zero']}"
        if setting.active and setting.adds and controls.fader.reach < _STRONG:
            return f"Tinted text is steered. Nothing yet? Tap {more} for more"
        return "Does the control turn too? If not, the direction is the likely cause"
    if controls.pushing != reply.active_at(len(reply.ids[STEERED])):
        return f"Type a message, or press {keymap['regenerate']} to write the last reply under these faders"
    if len(view.transcript.branches(reply)) > 1:
        return f"Type a message, or press {keymap['branch']} to see this reply's other branches"
    if reply.used():
        return f"Type a message. {keymap['scroll_up']} reads back, and {keymap['check']} tests if the effect is real"
    return f"Type a message, or move a fader and press {keymap['regenerate']} to steer this reply"


def _paused_title(view: View) -> str:
    """Name the last token, and the unsteered model's favourite if a push has led to another."""
    reply, last = view.reply, view.count - 1
    if not reply or not reply.generating or not (reading := reply.reading(last)):
        return "Paused"
    unsteered = reading.shadow[0][0]
    differs = reply.pushed_by(last) and not is_written(unsteered, reply, last)
    title = f"Paused after {token_name(reply, last)}"
    return f"{title} · unsteered, the likeliest was {piece_name(unsteered)}" if differs else title


def _invitation(links: str, keymap: Keymap, width: int) -> list[Strip]:
    """This screen may be on a projector, so it has only the first link, the visitors', which holds no key."""
    visitors = links.partition("\n")[0]
    keys_for_more = f"{keymap['qr_code']} shows it as a QR code, and {keymap['links']} shows the other links."
    text = f"Visitors' replies appear here, and your faders steer them.\n\n{visitors}\n\n{keys_for_more}"
    return [*paragraph(text, width), Strip([])]


def _welcome(keymap: Keymap, width: int, palette: Palette) -> list[Strip]:
    def key(name: str) -> tuple[str, Style]:
        return name, palette.accent + Style(bold=True)

    steps = Text.assemble(
        "A fader pushes the model toward a trait, from inside, as it writes.\n",
        "\n" if width >= _WIDE else "",
        *("1. Press ", key("enter"), " to ask the question.\n"),
        *("2. In mid-reply, tap ", key(keymap["raise"]), " a few times.\n"),
        "3. Compare with the random control.\n",
    )
    lines = paragraph(steps, width)
    for number, suggestion in enumerate(SUGGESTIONS if width >= _WIDE else SUGGESTIONS[:1]):
        click = Style(meta={"@click": f"screen.suggest({number})"})
        lines += paragraph(Text.assemble(("› ", palette.accent), (suggestion, click)), width)
    return [*lines, Strip([])]
