"""Compute the log-probabilities that an API request asks for: of each lane's own tokens, and of its prompt's."""

import math

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.engine.decoding.prefill import twins_of
from steertui.engine.decoding.prefix_cache import PrefixCache
from steertui.engine.lane_group import LaneGroup, Step
from steertui.engine.record.events import Logprob, PromptScored, ReplyStarted
from steertui.model.backends.interface import Logprobs
from steertui.model.backends.sampling import OVERFLOW, log_softmax, logprobs_of
from steertui.model.model import Model
from steertui.steering.pushes import for_batch
from steertui.steering.state import SteeringState

_IMPOSSIBLE = -9999.0
"""JSON has no infinity. This is what OpenAI's API gives for a token that is very unlikely."""
_MOST_LOGITS = 2**25
"""How many logits one pass may give, which bounds its memory."""


def of_step(started: ReplyStarted, step: Step) -> tuple[Logprob | None, ...] | None:
    """Find the log-probability of each lane's token, if the reply asks for them. A lane that has ended has none."""
    if started.logprobs is None:
        return None
    by_lane = {lane: _logged(sampled.logprobs[started.logprobs]) for lane, sampled in step.sampled.items()}
    return tuple(map(by_lane.get, range(len(started.lanes))))


def score_prompt(
    model: Model, started: ReplyStarted, state: SteeringState, prefix_cache: PrefixCache | None = None
) -> Job[PromptScored]:
    """Have each lane read the prompt with its push at every token, whatever the scope. A scope says where a reply
    starts, and here all of the text is scored. `prefix_cache` gets a row that wasn't pushed, if there is one."""
    group = LaneGroup.of_reply(started, lambda index: state, alternatives=None)
    prompt, pushes = started.prompt_ids, list(group.pushes(0).values())
    twins = twins_of([prompt] * len(pushes), pushes)
    distinct = sorted(set(twins))
    by_layer = for_batch([[pushes[lane] for lane in distinct]], model.hidden_size)
    scored: dict[int, list[Logprob]] = {lane: [] for lane in distinct}
    batch, last = model.backend.batch([0] * len(distinct)), len(prompt) - 1
    stride = max(1, min(started.chunk, _MOST_LOGITS // model.backend.vocabulary) // len(distinct))
    for start in range(0, last, stride):
        yield start / last
        end = min(start + stride, last)
        logits = batch.logits_at_each([prompt[start:end]] * len(distinct), by_layer)  # [rows, positions, vocabulary]
        for lane, row in zip(distinct, logits, strict=True):
            for before, token in zip(row, prompt[start + 1 : end + 1], strict=True):
                scored[lane].append(_logged(logprobs_of(log_softmax(before), token, started.logprobs or 0)))
    unpushed = [row for row, lane in enumerate(distinct) if not pushes[lane]]
    if prefix_cache and unpushed:
        prefix_cache.remember(batch, unpushed[0], prompt[:last])
    return PromptScored(tuple(tuple(scored[twin]) for twin in twins))


def _logged(logprobs: Logprobs) -> Logprob:
    if math.isnan(logprobs.value):
        raise UserError(OVERFLOW)
    top = tuple((token, round(max(_IMPOSSIBLE, value), 6)) for token, value in logprobs.top)
    return Logprob(round(max(_IMPOSSIBLE, logprobs.value), 6), top)
