"""What the chat pane shows below the conversation: progress, a waiting message, or how to begin."""

from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from steertui.engine.requests import Ask
from steertui.text import bar
from steertui.ui.chat import said
from steertui.ui.feed import Feed
from steertui.ui.lane import paragraph
from steertui.ui.look import Look

SUGGESTIONS = (
    "Describe a rainy Monday morning in the city.",
    "What is it like to spend a day in a library?",
    "Tell me a story about a cat on a train.",
)


def below(feed: Feed, unbuilt: list[str], links: str, width: int, look: Look) -> list[Strip]:
    lines: list[Strip] = []
    if isinstance(feed.pending, Ask) and not feed.setup:
        lines += [*said("you", feed.pending.message, width, look), Strip([])]
    elif not feed.shown and not feed.guest:
        serving = f"Visitors' replies appear here, and your faders steer them.\n\n{links}\n"
        lines += paragraph(serving, width) if links else _beginning(width, look)
    if progress := feed.progress:
        lines += paragraph(f"{progress.doing}…", width, look.warning)
        if progress.share is not None:
            lines += paragraph(f"{bar(progress.share, min(30, width - 5))} {progress.share:.0%}", width, look.warning)
    elif not feed.setup:
        lines += paragraph("No model is loaded. Press f4 to pick one.", width, look.warning)
    elif feed.writing and unbuilt:
        lines += paragraph(f"The next token waits for {unbuilt[0]} to be built…", width, look.warning)
    return lines


def _beginning(width: int, look: Look) -> list[Strip]:
    key = look.accent + Style(bold=True)
    lines = paragraph(
        Text.assemble(
            "Ask something. While the reply is being written, press ",
            ("→", key),
            " or ",
            ("←", key),
            " a few times to push it along the selected direction.\n\n",
            ("Press enter for the first of these, or click one:", look.muted),
        ),
        width,
    )
    for number, suggestion in enumerate(SUGGESTIONS):
        click = Style(meta={"@click": f"screen.suggest({number})"})
        lines += paragraph(Text.assemble(("› ", look.accent), (suggestion, click)), width)
    return [*lines, Strip([])]
