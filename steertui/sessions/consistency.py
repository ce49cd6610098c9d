"""Check that what a log shows agrees with its token ids. This needs a model's tokenizer, but never runs the model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from steertui.engine.asking import with_request
from steertui.engine.prompts import prompt_of, text_stream
from steertui.engine.record.events import Ending, ReplyStarted
from steertui.engine.record.transcript import Reply, Transcript
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.chat.messages import as_plain_chat
from steertui.model.model import Model

_KEPT_BY_A_BRANCH = (
    *("message", "options", "parent", "history", "left_out", "prompt_ids"),
    *("starts_thinking", "markers", "asked", "tool_chat", "ids_given", "easing", "prompt_version"),
)


@dataclass(frozen=True)
class Finding:
    """One way in which a logged reply differs from what the model gives."""

    reply: int
    problem: str
    lane: str = ""
    index: int = 0
    margin: float = math.inf
    """The gap in logits between the model's choice and the logged token."""
    near_tie: bool = False

    def __str__(self) -> str:
        where = f", {self.lane} lane, token {self.index}" if self.lane else ""
        return f"reply {self.reply}{where}: {self.problem}"


def wrong_sizes(model: Model, reply: Reply) -> str:
    """Say why this model can't have generated the reply, if that is plain from its sizes."""
    longest = reply.started.longest_prompt()
    largest = max(max(ids, default=0) for ids in (*reply.started.prompts(), *reply.ids))
    if largest >= model.backend.vocabulary:
        return f"token id {largest} is not in this model's vocabulary"
    if longest + len(reply.tokens) > model.context or longest >= model.context:
        return "it is longer than this model's context"
    for _, state in reply.schedule:
        for name, direction in state.directions.items():
            if not direction.fits(model.layer_count, model.hidden_size):
                return f"the direction {name} doesn't fit this model"
            for part in direction.parts():
                if not abs(np.linalg.norm(np.frombuffer(part.vector, "<f4")) - 1) < 2e-3:
                    return f"the vector of {name} isn't of unit length, so its strengths aren't the ones shown"
    return ""


def wrong_prompt(model: Model, transcript: Transcript, reply: Reply) -> str:
    """Make the prompt again from the message, the system prompt and the earlier turns, and say if it differs."""
    started, parent = reply.started, transcript.parent(reply)
    if started.fork:
        trunk = transcript.replies[started.fork.reply].started
        changed = [name for name in _KEPT_BY_A_BRANCH if getattr(started, name) != getattr(trunk, name)]
        return f"it is a branch of reply {trunk.id}, but has another `{changed[0]}`" if changed else ""
    if parent and started.history:
        return "it has earlier messages of its own, which only a first turn can"
    if started.tool_chat and as_plain_chat(started.tool_chat.messages) != (started.history, started.message):
        return "the logged message or earlier turns are not those of the logged chat with tools"
    if parent and (started.tool_chat or started.ids_given):
        return "it has a whole prompt of its own, which only a first turn can"
    history = transcript.history(parent) if parent else started.history
    if started.left_out > (len(history) if parent else 0):
        return "it leaves out more turns than there are"
    longest_message = with_request(started.message, started.asked.request if started.asked else "")
    if parent and started.left_out > parent.started.left_out and (context := started.setup.context):
        options, one_more = started.options, history[started.left_out - 1 :]
        longer = prompt_of(model.chat, options, longest_message, one_more)
        if len(longer) <= context - context // 4 and model.chat.has_template:
            return "it says that the context was full, but the turns that it leaves out would have fitted"
    history = history[started.left_out :]
    if started.prompt_ids not in _possible_prompts(model.chat, started, started.message, history):
        return "the logged message, system prompt or earlier turns are not what the logged prompt tokens say"
    if started.asked and not any(lane.definition.asks for lane in started.lanes):
        return "it has a request, but no lane that asks"
    if started.asked and started.asked.prompt_ids not in _possible_prompts(
        model.chat, started, longest_message, history
    ):
        return "the logged request is not what the asked lane's prompt tokens say"
    if started.starts_thinking != model.chat.opens_thinking(started.prompt_ids):
        return "the log is wrong about whether the reply starts inside its thinking"
    if started.markers not in (None, model.chat.markers(started.options.thinking)):
        return "the log is wrong about the markers that set the thinking apart"
    return ""


def _possible_prompts(
    chat: ChatFormat, started: ReplyStarted, message: str, history: Sequence[tuple[str, str]]
) -> Iterator[tuple[int, ...]]:
    options = started.options
    if started.ids_given:
        if message == chat.prompt_text(started.prompt_ids) and not (history or options.system or options.prefill):
            yield started.prompt_ids
        return
    if not chat.has_template and not started.markers:
        # Formats 1 and 2 gave a model without a template these labels.
        lines = [f"System: {options.system}"] if options.system else []
        for asked, replied in history:
            lines += [f"User: {asked}", f"Assistant: {replied}"]
        yield chat.encode("\n".join([*lines, f"User: {message}", "Assistant:"]), special=True)
        return
    # A template may hold the local date or time, and the log doesn't say which time zone that was in.
    local = started.time.astimezone()
    zones = [started.time + timedelta(minutes=15 * quarter) for quarter in range(-12 * 4, 14 * 4 + 1)]
    for now in (local, local - timedelta(seconds=1), *zones):
        yield prompt_of(chat, options, message, history, now, started.tool_chat)


def wrong_gain(reply: Reply) -> Finding | None:
    """Find a token whose gains are not the ones that the readings before it call for."""
    easer = reply.started.easer()
    for index in range(len(reply.tokens)):
        due = {} if reply.started.sweep else reply.state_at(index).gains(easer, index)
        if due != (logged := reply.gains_at(index)):
            return Finding(
                reply.id, f"the log has the gains {logged}, but its readings call for {due}", "steered", index
            )
        reply.ease_by(easer, index)
    return None


def wrong_texts(model: Model, reply: Reply) -> Iterator[Finding]:
    """Find logged text that is not the text of its tokens. The tokens are verified, but a replay shows the text."""
    for lane, (ids, texts) in enumerate(zip(reply.ids, reply.texts, strict=True)):
        stream = text_stream(model.chat, reply.started)
        for index, (token, text) in enumerate(zip(ids, texts, strict=True)):
            if (real := stream.add(token)) != text:
                problem = f"the log shows {text!r}, but its token ({token}) reads {real!r}"
                yield Finding(reply.id, problem, str(reply.started.lanes[lane]), index)
                break


def wrong_endings(model: Model, reply: Reply) -> Iterator[Finding]:
    """Find lanes that were cut off but are logged as finished, or the other way round."""
    started = reply.started
    for lane, (ids, logged) in enumerate(zip(reply.ids, reply.endings, strict=True)):
        possible: tuple[Ending, ...] = ("stopped", "cut", "error")
        if len(ids) > reply.first and ids[-1] in model.end_tokens:
            possible = ("end",)
        elif len(ids) == started.options.max_tokens:
            possible = ("limit",)
        elif started.longest_prompt() + len(ids) == started.setup.context:
            possible = ("context",)
        elif started.setup.context is None:  # Format 1 didn't record it.
            possible += ("context",)
        # A log that failed between a lane's last token and its ending closes that lane with an error.
        if logged not in (*possible, "error", None):
            problem = f"the log says that it ended by `{logged}`, but its tokens say `{possible[0]}`"
            yield Finding(reply.id, problem, str(started.lanes[lane]), len(ids))
