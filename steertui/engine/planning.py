"""Turn a request into the start of a reply: its prompt, its lanes, and what fits in the context."""

import dataclasses
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from steertui import __version__
from steertui.common.errors import UserError
from steertui.engine import asking, lanes
from steertui.engine.options import Options
from steertui.engine.prompts import prompt_of
from steertui.engine.record.events import Asked, Fork, ReplyStarted
from steertui.engine.record.transcript import Transcript
from steertui.engine.requests import MessageRequest, Request, RewindRequest
from steertui.model.chat.chat_format import PROMPT_VERSION, PromptError
from steertui.model.model import Model
from steertui.model.sampling_settings import GREEDY
from steertui.steering import easing
from steertui.steering.state import SteeringState

_MAX_CHARACTERS_PER_TOKEN = 32


class TooLongError(PromptError):
    """The prompt doesn't fit in the model's context."""


def plan(model: Model, transcript: Transcript, request: Request, state: SteeringState) -> ReplyStarted:
    earlier = request.reply if isinstance(request, RewindRequest) else request.parent
    if earlier is not None and earlier >= len(transcript.replies):
        raise UserError("The reply that this goes on from is not in the open session.")
    if isinstance(request, RewindRequest):
        return _branch(model, transcript, request)
    _check_steady(request, state)
    options = request.options
    if options.raw or not (request.tool_chat and model.chat.tool_format):
        request = dataclasses.replace(request, tool_chat=None)
    reply_lanes = lanes.of_sweep(request.sweep.strengths) if request.sweep else lanes.of_reply(options.lanes)
    if request.prompt_ids or request.tool_chat:  # These may not end in a message that a request could follow.
        reply_lanes = tuple(lane for lane in reply_lanes if not lane.definition.asks)
    plain_request = (
        asking.request_for(state, request.moves) if any(lane.definition.asks for lane in reply_lanes) else ""
    )
    # Every lane sees the same earlier turns, so the longer message decides how many fit.
    longest, history, left_out = _prompt_that_fits(model, transcript, request, plain_request)
    prompt = prompt_of(model.chat, options, request.message, history, request.now) if plain_request else longest
    options.pushed_positions(len(prompt))  # This checks them.
    # Greedy thinking tends to loop.
    defaults = model.sampling if options.thinking and model.chat.can_think else GREEDY
    return ReplyStarted(
        id=len(transcript.replies),
        time=datetime.now(UTC),
        parent=request.parent,
        message=request.message,
        options=options.with_sampling(options.sampling(defaults)),
        setup=model.setup,
        prompt_ids=prompt,
        chunk=model.chunk,
        left_out=left_out,
        starts_thinking=model.chat.opens_thinking(prompt),
        lanes=reply_lanes,
        sweep=request.sweep.name if request.sweep else None,
        history=request.history,
        steertui=__version__,
        markers=model.chat.markers(options.thinking),
        not_given=options.sampling_not_given(),
        asked=Asked(plain_request, longest) if plain_request else None,
        tool_chat=request.tool_chat,
        ids_given=bool(request.prompt_ids),
        logprobs=request.logprobs,
        scores_prompt=request.scores_prompt,
        easing=easing.USUAL,
        prompt_version=PROMPT_VERSION,
    )


def check_length(model: Model, prompt: Sequence[int]) -> None:
    if len(prompt) >= model.context:
        raise _too_long(model, f"{len(prompt):,} tokens")


def longest_prompt(model: Model, options: Options) -> int:
    """Return the length past which earlier turns are dropped, to leave room for a reply."""
    return model.context - min(options.max_tokens, model.context // 4)


def _too_long(model: Model, size: str) -> TooLongError:
    return TooLongError(
        f"The prompt is too long for the context: it has {size}, and the model reads {model.context:,} tokens at most, "
        "reply included. Shorten it."
    )


def _check_steady(request: MessageRequest, state: SteeringState) -> None:
    """Refuse a fader that varies from token to token, where the request has no reply for it to vary along."""
    if request.options.positions and (later := [token for token in request.moves if token]):
        raise UserError(
            f"A move at token {min(later)} would do nothing, since with positions the reply isn't pushed. "
            "Leave out one of the two."
        )
    for name, setting in state.with_settings(request.moves.get(0, {})).active().items():
        if request.sweep and request.sweep.name != name and setting.varies:
            raise UserError(f"A sweep's pushes are steady, and that of {name} varies. Mute it, or have it only add.")
        if request.options.positions and setting.varies:
            raise UserError(f"A push at chosen positions is steady, and {name} is at {setting}. Give it a number.")
        if request.scores_prompt and setting.varies:
            advice = "Give it a plain number, as `steertui control set NAME=2` does."
            raise PromptError(
                f"A prompt is scored under a steady push, and a fader eases or has a rule. {advice}", "echo"
            )


def _branch(model: Model, transcript: Transcript, request: RewindRequest) -> ReplyStarted:
    trunk = transcript.replies[request.reply].started
    if trunk.setup.revision != model.setup.revision:
        raise UserError("That reply was written by another revision of the model. Regenerate it first.")
    if trunk.longest_prompt() + request.token >= model.context:
        raise UserError(f"That token lies past the {model.context:,} that fit now. Start with a larger --context.")
    # Off the fused path, taking in many tokens in one pass rounds differently from generating them. In 16 bits that
    # flips tokens, so there the kept tokens go in one at a time, as they were generated.
    exact = model.backend.batch_invariant or model.setup.dtype == "float32"
    stride = max(1, model.chunk // (len(trunk.lanes) + 1)) if exact else 1
    return replace(
        trunk,
        id=len(transcript.replies),
        time=datetime.now(UTC),
        setup=model.setup,
        steertui=__version__,
        fork=Fork(request.reply, request.token, stride),
        logprobs=None,
        scores_prompt=False,
    )


def _prompt_that_fits(
    model: Model, transcript: Transcript, request: MessageRequest, plain_request: str
) -> tuple[tuple[int, ...], Sequence[tuple[str, str]], int]:
    """Find the prompt, the earlier turns in it, and how many of the first turns had to go to leave room for a reply."""
    options = request.options
    if request.prompt_ids:
        check_length(model, request.prompt_ids)
        return request.prompt_ids, (), 0
    if not request.message.strip():
        raise UserError("The message is empty.")
    try:
        byte_count = len((request.message + options.system + options.prefill).encode())
    except UnicodeEncodeError:
        raise UserError("The message is not valid Unicode text.") from None
    if byte_count > model.context * _MAX_CHARACTERS_PER_TOKEN:
        raise _too_long(model, f"{byte_count:,} bytes")

    parent = None if request.parent is None else transcript.replies[request.parent]
    history = transcript.history(parent) if parent else request.history
    max_length = longest_prompt(model, options)
    left_out = parent.started.left_out if parent else 0
    message = asking.with_request(request.message, plain_request)
    while True:
        prompt = prompt_of(model.chat, options, message, history[left_out:], request.now, request.tool_chat)
        if len(prompt) <= max_length or left_out >= len(history) or request.history:
            break
        left_out += 1
    check_length(model, prompt)
    return prompt, history[left_out:], left_out
