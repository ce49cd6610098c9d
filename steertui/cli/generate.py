"""`steertui generate` prints one steered reply, or writes a table of many, without the app."""

from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from steertui.cli import flags
from steertui.common.errors import UserError
from steertui.concepts import concept_files
from steertui.steering.state import Setting, Steering, parse_wanted

if TYPE_CHECKING:
    from steertui.cli.headless import Progress
    from steertui.engine.record.transcript import Reply


def generate(
    prompt: str | None = None,
    /,
    *,
    model: flags.Model,
    prompts: Path | None = None,
    out: Path | None = None,
    columns: flags.Columns = "",
    sample: flags.Sample = None,
    direction: flags.Directions = (),
    set_: Annotated[Sequence[str], Parameter(name="--set", show_default=False), flags.A_FADER] = (),
    at: Annotated[Sequence[str], Parameter(show_default=False)] = (),
    control: flags.Control = None,
    json: flags.Json = False,
    generation: flags.GenerationFlags = flags.USUAL,
    reading: flags.PromptFlags = flags.TEMPLATED,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Write one steered reply to stdout, and log it with its control and plain lanes. Or write a table of many.

    Args:
        prompt: The message to send.
        prompts: In place of one prompt, a file of them. After a stop, the same command goes on.
        out: The table for every lane of every prompt: .csv, .tsv, .json, .jsonl or .parquet.
        columns: The columns of --prompts, as in prompt=query,system=persona.
        set_: NAME=X sets a fader from the start. X is a number, recommended, ease:X, clamp:X or ablate, and perhaps
            then a rule: ramp 0-20, fade 40-80, while NAME>0.5. Repeatable.
        at: TOKEN:NAME=X moves a fader; that token is the first that may differ. Repeatable.
    """
    from steertui.cli import prompt_table
    from steertui.cli.headless import Progress, ReplyPrinter
    from steertui.engine.requests import MessageRequest
    from steertui.steering.control_watcher import ControlWatcher

    if (prompt is None) == (prompts is None):
        raise UserError("Give one prompt, or a file of them with --prompts.")
    if prompts is None and (out or columns or sample):
        raise UserError("--out, --columns and --sample go with --prompts.")
    if prompts and (out is None or control):
        raise UserError("--prompts needs --out TABLE, and takes no --control: every prompt gets the same faders.")
    if prompt is not None and not prompt.strip():
        raise UserError("The prompt is empty.")
    options = reading.added_to(generation.options())
    extra = flags.extra_faders(direction)

    def known() -> set[str]:
        return {*extra, *concept_files.fader_names()}

    wanted, wanted_moves = _wanted(set_, known()), _moves(at, known())
    rows = prompt_table.read(prompts, out, columns, sample, options.raw) if prompts and out else []
    steering, progress = Steering(), Progress()
    with closing(ControlWatcher(control, steering, known, progress.say)) as watcher:
        steering.set({name: setting for name, setting in wanted.items() if setting})
        if not rows:
            watcher.start()
        printer = ReplyPrinter(loading.of(model), steering, progress, stream=not json)
        for name, path in extra.items():
            printer.runtime.directions.add(name, path)
        steering.set(printer.runtime.resolve({name: None for name, setting in wanted.items() if not setting}))
        moves = {token: printer.runtime.resolve(move) for token, move in wanted_moves.items()}
        request = MessageRequest(prompt or "", options, moves=moves)
        printer.prepare([*extra, *wanted, *printer.runtime.prepare(request)])
        if out:
            prompt_table.write(printer.runtime, rows, request, out, progress, json)
            return
        with closing(printer.runtime.conversation) as conversation:
            reply = printer.generate(request, side_lanes=json or options.lanes is not None)
            session = str(conversation.path)
    _report(reply, session, progress, json)


def _report(reply: "Reply", session: str, progress: "Progress", json: bool) -> None:
    from steertui.cli.headless import print_json
    from steertui.engine.lanes import STEERED
    from steertui.engine.record.transcript import describe

    if json:
        lanes = {}
        for number, lane in enumerate(reply.started.lanes):
            thinking, answer = reply.thinking_and_answer(number)
            ending = reply.endings[number]
            lanes[lane.kind] = {"text": answer, "token_ids": reply.ids[number], "thinking": thinking, "ending": ending}
        result = {
            "session": session,
            "tokens_per_second": round(reply.tokens_per_second(), 2),
            "lanes": lanes,
            "prompt_ids": reply.started.prompt_ids,
            "asked": reply.started.asked,
            "options": reply.started.options,
            "setup": reply.started.setup,
        }
        print_json(result)
        return
    if ending_note := describe(reply.endings[STEERED]):
        progress.say(f"({ending_note})")
    if reply.used() and (control_lane := reply.lane_of("control")):
        cut = " (cut short)" if reply.endings[control_lane] == "cut" else ""
        progress.say(f"\nRandom control{cut}: {reply.whole_answer(control_lane)}\n")
    if reply.started.asked and (asked_lane := reply.lane_of("asked")):
        progress.say(f'Simply asked, "{reply.started.asked.request}": {reply.whole_answer(asked_lane)}\n')
    progress.say(f"{reply.tokens_per_second():.1f} tok/s. Session: {session}")


def _wanted(typed: Sequence[str], known: Collection[str]) -> dict[str, Setting | None]:
    wanted = {name: parse_wanted(value) for name, value in flags.assignments(typed, known).items()}
    flags.check_meters(wanted.values(), known)
    return wanted


def _moves(typed: Sequence[str], known: Collection[str]) -> dict[int, dict[str, Setting | None]]:
    moves: dict[int, dict[str, Setting | None]] = {}
    for argument in typed:
        token, colon, assignment = argument.partition(":")
        if not colon or not token.strip().isdecimal() or len(token) > 9:
            raise UserError(f"Expected --at TOKEN:NAME=X, such as 20:joy=1.5, not {argument!r}.")
        moves.setdefault(int(token), {}).update(_wanted([assignment], known))
    return moves
