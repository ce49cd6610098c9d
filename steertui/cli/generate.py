"""`steertui generate` prints one steered reply, without the app."""

from collections.abc import Collection, Sequence
from contextlib import closing
from typing import Annotated

from cyclopts import Parameter

from steertui.cli import flags
from steertui.common.errors import UserError
from steertui.directions import concept_files
from steertui.steering.state import Setting, Steering, parse_wanted


def generate(
    prompt: str,
    /,
    *,
    model: flags.Model,
    direction: flags.Directions = (),
    set_: Annotated[Sequence[str], Parameter(name="--set", show_default=False), flags.A_FADER] = (),
    at: Annotated[Sequence[str], Parameter(show_default=False)] = (),
    control: flags.Control = None,
    json: flags.Json = False,
    generation: flags.GenerationFlags = flags.USUAL,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Write one steered reply to stdout, and log it with its control and plain lanes.

    Args:
        prompt: The message to send.
        set_: NAME=X sets a fader from the start. X is a number, recommended, ease:X, clamp:X or ablate. Repeatable.
        at: TOKEN:NAME=X moves a fader; that token is the first that may differ. Repeatable.
    """
    from steertui.cli.headless import Progress, ReplyPrinter, print_json
    from steertui.engine.lanes import STEERED
    from steertui.engine.requests import MessageRequest
    from steertui.engine.transcript import describe
    from steertui.steering.control_watcher import ControlWatcher

    if not prompt.strip():
        raise UserError("The prompt is empty.")
    options = generation.options()
    extra = flags.extra_faders(direction)

    def known() -> set[str]:
        return {*extra, *concept_files.fader_names()}

    wanted, wanted_moves = _wanted(set_, known()), _moves(at, known())
    steering, progress = Steering(), Progress()
    with closing(ControlWatcher(control, steering, known, progress.say)) as watcher:
        steering.set({name: setting for name, setting in wanted.items() if setting})
        watcher.start()
        printer = ReplyPrinter(loading.of(model), steering, progress, stream=not json)
        for name, path in extra.items():
            printer.runtime.directions.add(name, path)
        steering.set(printer.runtime.resolve({name: None for name, setting in wanted.items() if not setting}))
        moves = {token: printer.runtime.resolve(move) for token, move in wanted_moves.items()}
        request = MessageRequest(prompt, options, moves=moves)
        printer.prepare([*extra, *wanted, *printer.runtime.prepare(request)])
        with closing(printer.runtime.conversation) as conversation:
            reply = printer.generate(request, side_lanes=json or options.lanes is not None)
            session = str(conversation.path)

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
        progress.say(f"\nRandom control{cut}: {reply.thinking_and_answer(control_lane)[1]}\n")
    if reply.started.asked and (asked_lane := reply.lane_of("asked")):
        progress.say(f'Simply asked, "{reply.started.asked.request}": {reply.thinking_and_answer(asked_lane)[1]}\n')
    progress.say(f"{reply.tokens_per_second():.1f} tok/s. Session: {session}")


def _wanted(typed: Sequence[str], known: Collection[str]) -> dict[str, Setting | None]:
    return {name: parse_wanted(value) for name, value in flags.assignments(typed, known).items()}


def _moves(typed: Sequence[str], known: Collection[str]) -> dict[int, dict[str, Setting | None]]:
    moves: dict[int, dict[str, Setting | None]] = {}
    for argument in typed:
        token, colon, assignment = argument.partition(":")
        if not colon or not token.strip().isdecimal() or len(token) > 9:
            raise UserError(f"Expected --at TOKEN:NAME=X, such as 20:joy=1.5, not {argument!r}.")
        moves.setdefault(int(token), {}).update(_wanted([assignment], known))
    return moves
