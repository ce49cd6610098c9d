"""Write a session as Markdown, one HTML page or a CSV of tokens, in which text stays text. Or copy its log."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping
from html import escape
from pathlib import Path

from steertui.common import files
from steertui.common.errors import UserError
from steertui.common.text import as_cell, counted, fenced, one_line, printable, signed
from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply, Transcript, describe
from steertui.sessions import markdown_html, reader, tint
from steertui.steering.state import Setting

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.55 system-ui, sans-serif }
body { max-width: 84rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.5rem 0 0 } h3 { margin: 0 0 .4rem; font-size: .95rem }
.text { white-space: pre-wrap; overflow-wrap: anywhere }
.note { opacity: .7; font-size: .9rem; margin: .2rem 0 }
.message { border-left: 3px solid #8886; padding-left: .8rem; margin: .8rem 0; font-weight: 600 }
.lanes { display: grid; gap: .8rem; grid-template-columns: repeat(auto-fit, minmax(min(17rem, 100%), 1fr)) }
.lanes.sweep { grid-template-columns: repeat(2, minmax(0, 1fr)) }
section { border: 1px solid #8885; border-radius: .5rem; padding: .8rem }
span[title] { border-bottom: 1px dotted; cursor: pointer }
/* A touch screen shows no title. This bar does, and it lies inside the window wherever the text is. */
span[title]:hover::after {
  content: "Pushed by " attr(title); position: fixed; inset: auto 0 0; padding: .6rem 1rem; pointer-events: none;
  background: CanvasText; color: Canvas; font: 1rem/1.4 system-ui, sans-serif; text-align: center; white-space: normal;
}
"""


def export(transcript: Transcript, log: Path | None, path: Path) -> None:
    """Export a session in the format that the suffix of `path` names. `log` is the session's own file."""
    if path.suffix.lower() == ".jsonl":
        _copy(log, path)
        return
    writers: dict[str, Callable[[Transcript], str]] = {".md": markdown, ".html": page, ".csv": table}
    if not (writer := writers.get(path.suffix.lower())):
        raise UserError(f"Can't tell the format from {path.name!r}. End the name in .jsonl, .html, .md or .csv.")
    # Excel reads a CSV as UTF-8 only if it starts with a byte order mark.
    files.export_keeping(path, writer(transcript).encode("utf-8-sig" if writer is table else "utf-8"))


def _copy(log: Path | None, path: Path) -> None:
    if not log:
        raise UserError("To copy this session's log, open it from the list of sessions.")
    if path.exists():
        raise UserError(f"{path} exists, and may be another session. Choose another name.")
    length = reader.read(log).length  # A reply may be under way.
    files.export(path, log.read_bytes()[:length])


def markdown(transcript: Transcript) -> str:
    blocks = ["# steertui session"]
    for reply in transcript.replies:
        blocks += [f"## {_heading(reply)}", fenced("\n".join(_facts(reply)))]
        blocks += ["### Message", fenced(reply.started.message)]
        for lane in range(len(reply.ids)):
            thinking, answer = reply.thinking_and_answer(lane)
            blocks.append(f"### {_lane_title(reply, lane)}")
            if thinking:
                blocks += ["Thinking:", fenced(thinking)]
            blocks.append(fenced(answer))
    return "\n\n".join(blocks) + "\n"


def page(transcript: Transcript) -> str:
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>steertui session</title>',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<style>{_STYLE}{markdown_html.STYLESHEET.read_text('utf-8')}</style><h1>steertui session</h1>",
        '<p class="note">Tinted text was written under a push; point at it or tap it for the strengths. The random '
        "control got a random push of the same size at the same tokens. The plain lane got none.</p>",
    ]
    for reply in transcript.replies:
        parts.append(f"<h2>{_heading(reply)}</h2>")
        parts += [f'<p class="note text">{_html(fact)}</p>' for fact in _facts(reply)]
        parts.append(f'<div class="message text">{_html(reply.started.message)}</div>')
        parts.append('<div class="lanes sweep">' if reply.started.sweep else '<div class="lanes">')
        for lane in range(len(reply.ids)):
            text, spans = reply.text(lane), _tints(reply, lane)
            thinking, answer = (markdown_html.render(text, spans, part) for part in reply.parts(text, lane))
            parts.append(f'<section class="markdown"><h3>{_lane_title(reply, lane)}</h3>')
            if thinking:
                parts.append(f'<div class="thinking">{thinking}</div>')
            parts.append(f"{answer}</section>")
        parts.append("</div>")
    return "\n".join(parts) + "\n</html>\n"


def fragment(reply: Reply) -> str:
    """Return one reply's lanes side by side, for a notebook. Inline styles can't leak into its page."""
    box = "flex:1 1 14rem;border:1px solid #8885;border-radius:.5rem;padding:.6rem"
    text = "white-space:pre-wrap;overflow-wrap:anywhere"
    lanes = []
    for lane in range(len(reply.ids)):
        whole, spans = reply.text(lane), _tints(reply, lane)
        thinking, answer = (markdown_html.plain(whole[part], spans, part.start) for part in reply.parts(whole, lane))
        thought = f'<div style="{text};opacity:.7;font-style:italic">{thinking}</div>' if thinking else ""
        start = f"<b>{_html(reply.started.options.prefill)}</b>"
        lanes.append(
            f'<div style="{box}"><b>{_lane_title(reply, lane)}</b>{thought}'
            f'<div style="{text}">{start}{answer}</div></div>'
        )
    # These classes keep MathJax from taking a text between dollar signs for a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p style="{text}"><b>{_html(reply.started.message)}</b></p>'
        f'<div style="display:flex;flex-wrap:wrap;gap:.6rem">{"".join(lanes)}</div></div>'
    )


def table(transcript: Transcript) -> str:
    """Return a CSV with a row for each token of each lane. The shadow's readings stand on the steered lane's rows."""
    names = sorted(transcript.directions)
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    columns = [one_line(f"{column}_{name}") for column in ("strength", "along") for name in names]
    states = (state for reply in transcript.replies for _, state in reply.schedule)
    with_mode = sorted({name for state in states for name, setting in state.active().items() if setting.mode != "add"})
    columns += [one_line(f"mode_{name}") for name in with_mode]
    writer.writerow(["reply", "lane", "token", "token_id", "text", "divergence", "surprise", *columns, "message"])
    for reply in transcript.replies:
        for lane, spec in enumerate(reply.started.lanes):
            for index, (token, text) in enumerate(zip(reply.ids[lane], reply.texts[lane], strict=True)):
                pushed = spec.definition.push != "none" or index < reply.first
                active = reply.active_at(index, lane) if pushed else {}
                gains = reply.gains_at(index)
                reading = reply.reading(index) if lane == STEERED else None
                along = reply.along(index) if reading else {}
                measured = (reading.divergence, reading.surprise) if reading else ("", "")
                numbers = [
                    *(round(active[name].value * gains.get(name, 1), 8) if name in active else 0 for name in names),
                    *(along.get(name, "") for name in names),
                    *(active[name].mode if name in active else "" for name in with_mode),
                ]
                message = as_cell(reply.started.message) if lane == index == 0 else ""
                writer.writerow([reply.id, str(spec), index, token, as_cell(text), *measured, *numbers, message])
    return out.getvalue()


def _heading(reply: Reply) -> str:
    """Replies count from 1 here, as in the player."""
    started = reply.started
    if started.fork:
        return f"Reply {reply.id + 1}: a branch of reply {started.fork.reply + 1} from token {started.fork.token}"
    after = "" if started.parent is None else f", after reply {started.parent + 1}"
    return f"Reply {reply.id + 1}{': a sweep' if started.sweep else ''}{after}"


def _facts(reply: Reply) -> Iterator[str]:
    setup, options = reply.started.setup, reply.started.options
    when = f"{reply.started.time:%Y-%m-%d %H:%M %Z}"
    yield f"{setup.model} at {setup.revision[:12]}, {setup.device}, {setup.precision}, {when}"
    yield f"{options.where().capitalize()}, {options.sampling()}, seed {options.seed}, {options.penalties()}"
    if options.system:
        yield f"System prompt: {options.system}"
    if options.raw:
        yield "The message was given as it is, with no chat template."
    if options.prefill:
        yield f"Each reply was started with: {options.prefill}"
    for asked, replied in reply.started.history:
        yield from (f"Earlier message: {asked}", f"Earlier reply: {replied}")
    if reply.started.asked:
        yield f"The asked lane's message ended in: {reply.started.asked.request}"
    if reply.started.sweep:
        yield f"Swept direction: {reply.started.sweep}"
    if reply.started.left_out:
        yield f"The context was full, so the model did not see the first {counted(reply.started.left_out, 'turn')}."
    before: dict[str, Setting] = {}
    moves = []
    for index, state in reply.acting_schedule():
        if (strengths := state.active()) != before:
            moves.append(f"from token {index}: {_strengths(strengths)}")
            before = strengths
    if moves:
        yield f"Schedule: {'; '.join(moves)}"


def _strengths(strengths: Mapping[str, Setting]) -> str:
    return ", ".join(f"{name} {setting}" for name, setting in strengths.items()) or "no push"


def _push_in_words(reply: Reply, lane: int, index: int) -> str:
    if tint.push_kind(reply, lane, index) == "random":
        return "a random direction, as hard as the steered lane"
    gains = reply.gains_at(index)
    return ", ".join(
        f"{name} {signed(round(setting.value * gains[name], 4))} ({gains[name]:.0%} of {setting})"
        if name in gains and setting.adds
        else f"{name} {setting}"
        for name, setting in reply.active_at(index, lane).items()
    )


def _lane_title(reply: Reply, lane: int) -> str:
    spec, ending = reply.started.lanes[lane], describe(reply.endings[lane])
    title = spec.definition.title + ("" if spec.strength is None else f" {reply.swept_setting(lane)}")
    return f"{title} ({ending})" if ending else title


def _html(text: str) -> str:
    return escape(printable(text))


def _tints(reply: Reply, lane: int) -> list[markdown_html.Span]:
    spans, offset = [], 0
    for first, last in tint.runs(reply, lane, len(reply.tokens)):
        start, offset = offset, offset + sum(map(len, reply.texts[lane][first:last]))
        if offset > start and (shade := tint.tint(reply, lane, first)):
            title = _html(_push_in_words(reply, lane, first))
            spans.append(markdown_html.Span(start, offset, f' style="background:{tint.css(shade)}" title="{title}"'))
    return spans
