"""Generate many replies, each under a push of its own, as rows of the token loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct, structs

from steertui.common.jobs import Job, subjob
from steertui.engine.decoding.token_loop import Row, Step, generate
from steertui.engine.options import Options
from steertui.engine.sampling import log_softmax
from steertui.engine.shadow import surprise_at
from steertui.model.model import Model
from steertui.scoring.fluency import STRETCH, breakdown_anywhere, stretch_breakdown
from steertui.steering import easing, meter
from steertui.steering.direction import Direction
from steertui.steering.pushes import Push, scaled


@dataclass(frozen=True)
class CompletionRequest:
    prompt: tuple[int, ...]
    push: Push = field(default_factory=dict)
    shadow: bool = False
    """Whether to spend a second row on how surprising the reply is to the unsteered model."""
    given: tuple[int, ...] = ()
    """A reply to feed in, in place of generating one. Its surprise is then measured by this row itself."""
    eased: tuple[Direction, float] | None = None
    """The direction and the strength of the push, if it is to be eased. That needs a shadow."""
    shares: tuple[float, ...] = ()
    """The share of the push that each token gets, so that a control can match an eased reply. The last one stays."""
    give_up: bool = False
    """Whether to stop the reply once a stretch of it has broken down."""


class Completion(Struct, frozen=True):
    text: str
    tokens: tuple[int, ...]
    """The reply's tokens, without the end token."""
    surprise: tuple[float, ...]
    """Each token's negative log-probability to the shadow. Empty if there was no shadow."""
    fluent: bool
    """Whether it reads as language to its end. Without a shadow, only a loop or a broken character is noticed."""
    shares: tuple[float, ...] = ()
    """The share of an eased push that each token got."""


def complete(
    model: Model, requests: Sequence[CompletionRequest], options: Options, rows: int | None = None
) -> Job[list[Completion]]:
    results: list[Completion] = []
    for batch in batches(model, requests, options, rows):
        done = len(results) / len(requests)
        results += yield from subjob(_batch(model, batch, options), done, done + len(batch) / len(requests))
    return results


def check_fluency(model: Model, requests: Sequence[CompletionRequest], options: Options, rows: int) -> Job[list[bool]]:
    """Have the unsteered model read each request's `given` reply, and say whether it is fluent to its end."""
    longest = structs.replace(options, max_tokens=max(len(request.given) for request in requests))
    return [completion.fluent for completion in (yield from complete(model, requests, longest, rows))]


def batches(
    model: Model, requests: Sequence[CompletionRequest], options: Options, rows: int | None = None
) -> Iterator[list[CompletionRequest]]:
    """Give batches with a bounded cache and at most `rows` rows: by default, few enough to give way to a chat soon."""
    batch: list[CompletionRequest] = []
    for request in requests:
        count = sum(2 if member.shadow else 1 for member in (*batch, request))
        length = max(len(member.prompt) for member in (*batch, request)) + options.max_tokens
        if batch and (count > (rows or model.batch_rows) or count * length > model.batch_tokens):
            yield batch
            batch = []
        batch.append(request)
    if batch:
        yield batch


class _Draft:
    """A reply that is being generated."""

    def __init__(self, model: Model, request: CompletionRequest, options: Options, shadow_row: int | None) -> None:
        self._model, self._request, self.shadow_row = model, request, shadow_row
        self._easer = easing.Easer(easing.USUAL, options.temperature, options.pushes_prompt)
        self._tokens: list[int] = []
        self._pieces: list[str] = []
        self._surprise: list[float] = []
        self._shares: list[float] = []
        self.done = False

    def push(self, index: int) -> Push:
        request = self._request
        if self.done or not (request.eased or request.shares):
            return request.push
        if request.eased:
            direction, strength = request.eased
            share = self._easer.gain(direction.name, strength, index)
            self._shares.append(share)
        else:
            share = request.shares[min(index, len(request.shares) - 1)]
        return scaled(request.push, share)

    def add(self, token: int, step: Step) -> None:
        request = self._request
        self._tokens.append(token)
        self._pieces.append(self._model.chat.piece(token))
        if self.shadow_row is not None:
            self._surprise.append(surprise_at(log_softmax(step.output.logits[self.shadow_row]), token))
        if request.eased:
            direction, levels = request.eased[0], {}
            if step.index:
                hidden = step.output.layers[direction.layer][self.shadow_row, -1]
                levels[direction.name] = meter.level(direction, hidden)
            self._easer.add(token, self._surprise[-1], levels, {direction.name: direction})
        self.done = len(self._tokens) == len(request.given)
        if request.give_up and len(self._tokens) > STRETCH:
            last = slice(-STRETCH, None)
            self.done = bool(stretch_breakdown(self._tokens[last], self._pieces[last], self._surprise[last]))

    def finished(self) -> Completion:
        text = self._model.chat.reply_text(self._tokens)
        fluent = bool(text.strip()) and not breakdown_anywhere(text, self._tokens, self._pieces, self._surprise)
        return Completion(text, tuple(self._tokens), tuple(self._surprise), fluent, tuple(self._shares))


def _batch(model: Model, requests: Sequence[CompletionRequest], options: Options) -> Job[list[Completion]]:
    rows = [Row(request.prompt, given=request.given) for request in requests]
    drafts = []
    for number, request in enumerate(requests):
        shadow_row = number if request.given else None
        if request.shadow:
            shadow_row = len(rows)
            rows.append(Row(request.prompt, follows=number))
        drafts.append(_Draft(model, request, options, shadow_row))

    def steer(index: int) -> list[Push]:
        return [*(draft.push(index) for draft in drafts), *({} for _ in rows[len(drafts) :])]

    meter_layers = {request.eased[0].layer for request in requests if request.eased}
    dropped: set[int] = set()
    for step in generate(model, rows, options, steer, model.chunk, capture=lambda index: meter_layers, dropped=dropped):
        if not isinstance(step, Step):
            yield 0.0
            continue
        for number, token in step.tokens.items():
            if token not in model.end_tokens:
                drafts[number].add(token, step)
        for number, draft in enumerate(drafts):
            if draft.done or number in step.ended:
                draft.done = True
                dropped |= {number} if draft.shadow_row is None else {number, draft.shadow_row}
        yield (step.index + 1) / options.max_tokens
    return [draft.finished() for draft in drafts]
