"""Compute a logged reply again, and compare every token of every lane, and every reading of the shadow."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from steertui.common.jobs import Job
from steertui.engine import logprobs
from steertui.engine.decoding.token_loop import generate
from steertui.engine.lane_group import LaneGroup, Step
from steertui.engine.lanes import STEERED
from steertui.engine.record.events import Logprob, Reading
from steertui.engine.record.transcript import Reply, Transcript
from steertui.engine.shadow import ALTERNATIVES, logged_reading
from steertui.model.model import Model
from steertui.model.setup import Setup
from steertui.sessions import consistency, earlier_formats, earlier_prompts
from steertui.sessions.consistency import Finding

# How far, in logits, rounding alone can move one token's score against another's. docs/measurements.md
# has the measured figures.
_NEAR_TIE = {"float32": 0.01, "float16": 0.1, "bfloat16": 1.0}
_COMPARED = 30
"""Logged alternatives are looked for among this many, since tokens that tie can come in any order."""


@dataclass(frozen=True)
class _Figure:
    """One number of a reading, as the log has it and as it comes out here."""

    name: str
    logged: float
    computed: float
    digits: int
    """How many decimals the log keeps."""
    scale: float = 1.0
    """How far it can move for each logit by which the model's output does."""

    def agrees(self, tolerance: float) -> bool:
        return abs(self.logged - self.computed) <= 1.5 * 0.1**self.digits + tolerance * self.scale


def differences(logged: Setup, here: Setup) -> list[str]:
    """List what differs between two set-ups and can change a result.

    A model's revision says what it is, so its name or folder doesn't count. Nor does the limit on its context, or
    the number of threads on the fused path. The line about the kernel covers the back end and its rounding.
    """
    ignored = ["model", "context", "backend", "rounds_inputs"]
    ignored += ["threads"] if logged.backend == here.backend == "fused" else []
    pairs = {name: (getattr(logged, name), getattr(here, name)) for name in Setup.__struct_fields__}
    return [
        f"{name}: {then} in the log, {now} here"
        for name, (then, now) in pairs.items()
        if then != now and name not in ignored
    ]


def verify(model: Model, transcript: Transcript, reply: Reply) -> Job[list[Finding]]:
    """Check all that is shown of a reply. The findings come in the order of the tokens."""
    model = earlier_prompts.as_logged(model, reply.started)
    if problem := consistency.wrong_sizes(model, reply) or consistency.wrong_prompt(model, transcript, reply):
        return [Finding(reply.id, problem)]
    if wrong := consistency.wrong_gain(reply):
        return [wrong]
    findings = yield from _rescore_prompt(model, reply)
    findings += yield from _recompute(model, reply)
    if all(finding.near_tie for finding in findings):
        findings += consistency.wrong_texts(model, reply)
        findings += consistency.wrong_endings(model, reply)
    return findings


def _tolerance(logged: Setup, here: Setup) -> float:
    if not differences(logged, here):
        return 0.0
    # Some kernels round their inputs to 8 bits.
    if "llama.cpp" in (logged.backend, here.backend) or (logged.quantize != "none" and logged.kernel != here.kernel):
        return _NEAR_TIE["bfloat16"]
    return max(_NEAR_TIE.get(setup.dtype, 0.0) for setup in (logged, here))


def _rescore_prompt(model: Model, reply: Reply) -> Job[list[Finding]]:
    if reply.prompt_logprobs is None:
        return []
    tolerance = _tolerance(reply.started.setup, model.setup)
    scored = yield from logprobs.score_prompt(model, reply.started, reply.state_at(0))
    for lane, logged, computed in zip(reply.started.lanes, reply.prompt_logprobs, scored.logprobs, strict=True):
        for position, pair in enumerate(zip(logged, computed, strict=True), 1):
            if problem := _wrong_logprob(*pair, tolerance):
                return [Finding(reply.id, f"at position {position} of the {lane} lane's prompt, {problem}")]
    return []


def _recompute(model: Model, reply: Reply) -> Job[list[Finding]]:
    """Each lane is fed its logged tokens, so one difference doesn't hide or cause the ones after it."""
    tolerance = _tolerance(reply.started.setup, model.setup)
    gains = list(map(reply.gains_at, range(len(reply.tokens))))
    group = LaneGroup.of_reply(reply.started, reply.state_at, _COMPARED, given=reply.ids, logged_gains=gains)
    loop = generate(model, [group], reply.started.options, reply.started.chunk, rounding=tolerance)
    wrong_tokens: list[Finding] = []
    wrong_readings: list[Finding] = []
    index, stretches = reply.first, earlier_formats.checks_stretches(reply.started)
    while index < len(reply.tokens) and (steps := next(loop, None)) is not None:
        for step in () if isinstance(steps, float) else steps:
            wrong_tokens += _wrong_tokens(model, reply, step)
            computed = logged_reading(model, reply, step, stretches) if index < len(reply.ids[STEERED]) else None
            if problem := _wrong_reading(reply.reading(index), computed, tolerance):
                wrong_readings.append(Finding(reply.id, problem, "steered", index))
            wrong_readings += _wrong_logprobs(reply, step, tolerance)
            index += 1
        yield index / len(reply.tokens)
    for lane, ids in enumerate(reply.ids):
        if (reached := len(group.tokens[lane])) < len(ids):
            name = str(reply.started.lanes[lane])
            wrong_tokens.append(Finding(reply.id, "the log goes on past its end", name, reached))
    # A wrong token or push makes the readings after it wrong too, so those would add nothing.
    return wrong_tokens + wrong_readings if all(finding.near_tie for finding in wrong_tokens) else wrong_tokens


def _wrong_tokens(model: Model, reply: Reply, step: Step) -> Iterator[Finding]:
    for lane, token in step.tokens.items():
        if mismatch := step.sampled[lane].mismatch:
            chosen, margin, near_tie = mismatch
            how = f"by {margin:.3g} logits" if math.isfinite(margin) else "and truncates the logged token from the draw"
            problem = (
                f"the log has {model.chat.piece(token)!r} ({token}), but the model writes "
                f"{model.chat.piece(chosen)!r} ({chosen}), {how}"
            )
            yield Finding(reply.id, problem, str(reply.started.lanes[lane]), step.index, margin, near_tie)


def _wrong_logprobs(reply: Reply, step: Step, tolerance: float) -> Iterator[Finding]:
    logged, computed = reply.tokens[step.index].logprobs or (), logprobs.of_step(reply.started, step) or ()
    for lane, ids, *pair in zip_longest(reply.started.lanes, reply.ids, logged, computed):
        if ids and step.index < len(ids) and (problem := _wrong_logprob(pair[0], pair[1], tolerance)):
            yield Finding(reply.id, problem, str(lane), step.index)


def _wrong_logprob(logged: Logprob | None, computed: Logprob | None, tolerance: float) -> str:
    if logged is None or computed is None:
        return "" if logged is computed else "the log is wrong about whether it has a log-probability"
    # On another set-up, tokens that nearly tie can come in another order. So there only each rank's value counts.
    logged_tokens, tokens = ([token for token, _ in logprob.top] for logprob in (logged, computed))
    if len(logged_tokens) != len(tokens) or (not tolerance and logged_tokens != tokens):
        return "the log lists other likeliest tokens than the model's"
    by_rank = [(then, now) for (_, then), (_, now) in zip(logged.top, computed.top, strict=True)]
    for then, now in [(logged.value, computed.value), *by_rank]:
        if not _Figure("", then, now, 6).agrees(tolerance):
            return f"the log gives a log-probability as {then:g}, but it is {now:g}"
    return ""


def _wrong_reading(logged: Reading | None, computed: Reading | None, tolerance: float) -> str:
    if logged is None or computed is None:
        if logged is computed:
            return ""
        return "the log lacks its reading" if computed else "the log has a reading where the shadow makes none"
    if logged.along.keys() != computed.along.keys():
        return "the log has meters for other directions than those on the faders"
    if (len(logged.steered), len(logged.shadow)) != (ALTERNATIVES, ALTERNATIVES):
        return f"the log doesn't list {ALTERNATIVES} alternatives"
    if not tolerance and not _pieces(logged) <= _pieces(computed):
        return "the log lists other alternatives than the model's"
    for figure in _figures(logged, computed):
        if not figure.agrees(tolerance):
            return f"the log gives {figure.name} as {figure.logged:g}, but it is {figure.computed:g}"
    # On another set-up, a mean surprise at the very limit of word salad can fall on its other side.
    at_limit = (
        tolerance > 0 and logged.surprise != computed.surprise and "loop" not in (logged.breakdown, computed.breakdown)
    )
    if logged.breakdown != computed.breakdown and not at_limit:
        return f"the log marks the reply as {logged.breakdown or 'fluent'}, but it is {computed.breakdown or 'fluent'}"
    return ""


def _pieces(reading: Reading) -> set[str]:
    return {piece for piece, _ in (*reading.steered, *reading.shadow)}


def _figures(logged: Reading, computed: Reading) -> Iterator[_Figure]:
    yield _Figure("the divergence", logged.divergence, computed.divergence, 4, 1 + computed.divergence)
    yield _Figure("the surprise", logged.surprise, computed.surprise, 3)
    for name, along in computed.along.items():
        yield _Figure(f"the meter of {name}", logged.along[name], along, 3, 1 + abs(along))
    rows = {"steered": (logged.steered, computed.steered), "unsteered": (logged.shadow, computed.shadow)}
    for row, (listed, real) in rows.items():
        for (piece, probability), (_, at_rank) in zip(listed, real, strict=False):
            # A token that isn't among the likeliest here can at best tie with the last of them.
            own = [chance for text, chance in real if text == piece] or [real[-1][1]]
            name = f"the {row} probability of {piece!r}"
            yield _Figure(name, probability, at_rank, 4, at_rank)
            yield _Figure(name, probability, min(own, key=lambda chance: abs(chance - probability)), 4, at_rank)
