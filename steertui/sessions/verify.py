"""Compute a logged reply again, from the log alone, and compare every token of every lane."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from steertui.engine.lanes import run_lanes
from steertui.engine.loop import Step
from steertui.engine.transcript import Reply
from steertui.model.chat import TextStream
from steertui.model.load import Model
from steertui.model.setup import Setup
from steertui.work import Work

# How far, in logits, rounding alone can move one token's score against another's. docs/measurements.md
# has the measured figures.
_NEAR_TIE = {"float32": 0.01, "float16": 0.1, "bfloat16": 1.0}


@dataclass(frozen=True)
class Finding:
    reply: int
    problem: str
    lane: str = ""
    index: int = 0
    margin: float = math.inf
    """In logits, between the model's choice and the logged token."""
    near_tie: bool = False

    def __str__(self) -> str:
        where = f", {self.lane} lane, token {self.index}" if self.lane else ""
        return f"reply {self.reply}{where}: {self.problem}"


def differences(logged: Setup, here: Setup) -> list[str]:
    """A model's name or folder is left out, since its revision says what it is. So is the limit on its context."""
    names = [name for name in Setup.__struct_fields__ if name not in ("model", "context")]
    pairs = {name: (getattr(logged, name), getattr(here, name)) for name in names}
    return [f"{name}: {then} in the log, {now} here" for name, (then, now) in pairs.items() if then != now]


def verify(model: Model, reply: Reply) -> Work[list[Finding]]:
    """Each lane is fed its logged tokens, so one difference doesn't hide or cause the ones after it."""
    if problem := _unfit(model, reply):
        return [Finding(reply.id, problem)]
    logged, here = reply.started.setup, model.setup
    tolerance = max(_NEAR_TIE.get(it.dtype, 0) for it in (logged, here)) if differences(logged, here) else -1.0
    findings: list[Finding] = []
    length = len(reply.tokens)
    reached = [reply.first] * len(reply.ids)
    for step in run_lanes(model, reply.started, reply.state_at, reply.ids) if length > reply.first else ():
        if not isinstance(step, Step):
            yield 0.0
            continue
        for lane, token in step.tokens.items():
            reached[lane] += 1
            if step.index < len(reply.ids[lane]) and (chosen := step.chosen[lane]) != token:
                margin = float(step.scores[lane, chosen] - step.scores[lane, token])
                problem = (
                    f"the log has {model.chat.piece(token)!r} ({token}), but the model writes "
                    f"{model.chat.piece(chosen)!r} ({chosen}), by {margin:.3g} logits"
                )
                findings.append(
                    Finding(reply.id, problem, str(reply.started.lanes[lane]), step.index, margin, margin <= tolerance)
                )
        yield (step.index + 1) / length
        if step.index + 1 >= length:
            break
    for lane, ids in enumerate(reply.ids):
        if reached[lane] < len(ids):
            findings.append(
                Finding(reply.id, "the log goes on past its end", str(reply.started.lanes[lane]), reached[lane])
            )
    if all(finding.near_tie for finding in findings):
        findings += _misspelt(model, reply)
    return findings


def _unfit(model: Model, reply: Reply) -> str:
    """Why this model can't have written the reply, if that is plain without running it."""
    prompt = reply.started.prompt_ids
    vocabulary = model.network.vocabulary
    if (largest := max(max(ids, default=0) for ids in (prompt, *reply.ids))) >= vocabulary:
        return f"token id {largest} is not in this model's vocabulary"
    if len(prompt) + len(reply.tokens) > model.context or len(prompt) >= model.context:
        return "it is longer than this model's context"
    for _, state in reply.schedule:
        for direction in state.directions.values():
            if (
                max(it.layer for it in direction.parts()) >= len(model.layers)
                or len(direction.vector) != 4 * model.width
            ):
                return f"the direction {direction.name} doesn't fit this model"
    chat = model.chat
    read = "".join(chat.decode(prompt, special=True).split())
    for typed in (reply.started.message, reply.started.options.system):
        if "".join(chat.decode(chat.encode(typed), special=True).split()) not in read:
            return "the logged message or system prompt is not what the logged prompt tokens say"
    return ""


def _misspelt(model: Model, reply: Reply) -> Iterator[Finding]:
    """A replay shows the logged text, so that has to be the text of the tokens that were checked."""
    for lane, (ids, texts) in enumerate(zip(reply.ids, reply.texts, strict=True)):
        stream = TextStream(model.chat)
        for index, (token, text) in enumerate(zip(ids, texts, strict=True)):
            if (real := stream.add(token)) != text:
                problem = f"the log shows {text!r}, but its token ({token}) reads {real!r}"
                yield Finding(reply.id, problem, str(reply.started.lanes[lane]), index)
                break
