"""Compute the log-probability of given answers to a prompt, under each of many pushes. Nothing is generated."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.engine.options import Options
from steertui.model.backends.interface import Batch, Floats
from steertui.model.backends.sampling import log_softmax
from steertui.model.model import Model
from steertui.steering.pushes import Push, for_batch

Tokens = tuple[int, ...]
_ROWS = 64


def answer_tokens(model: Model, options: Options, answer: str, prompt: str = "") -> Tokens:
    """Return an answer's tokens. One that follows a word, and not the template or a bracket, gets a space first."""
    runs_on = (options.raw or not model.chat.has_template) and not prompt[-1:].isspace()
    before = options.prefill or ("a" if runs_on else "\n")
    joins = before[-1].isspace() or before[-1] in "([{\"'" or answer[:1].isspace()
    return model.chat.encode(answer if joins else f" {answer}")


class AnswerScorer:
    """Scores the answers to one prompt after another. The start that all of `prompts` share is read once."""

    def __init__(self, model: Model, options: Options, prompts: Sequence[Tokens]) -> None:
        self._model, self._options = model, options
        self._shared: Sequence[int] = os.path.commonprefix([prompt[: self._unpushed(prompt)] for prompt in prompts])
        self._root: Batch | None = None

    def score(
        self, prompt: Tokens, answers: Sequence[Tokens], pushes: Sequence[Sequence[Push]]
    ) -> Job[NDArray[np.float64]]:
        """Find log-probabilities as [rows, answers]. `pushes` is in groups that have to share a batch, as a clamp and
        its control do, and has a row for each push."""
        model = self._model
        if (length := len(prompt) + max(map(len, answers))) > model.context:
            raise UserError(
                f"A prompt and its answer take {length:,} tokens, and the model reads {model.context:,} at most."
            )
        if self._root is None:
            self._root = model.backend.batch()
            yield from self._read(self._root, self._shared)
        head = self._unpushed(prompt)
        start = self._root.fork([0]) if self._shared else model.backend.batch()
        yield from self._read(start, prompt[len(self._shared) : head])
        # In transformers, each row has its own copy of the cache, and each answer another.
        most = _ROWS if model.backend.shares_cache else min(_ROWS, model.batch_tokens // (2 * length))
        groups = max(1, min(most, model.max_rows) // max(map(len, pushes)))
        results = []
        for first in range(0, len(pushes), groups):
            rows = [push for group in pushes[first : first + groups] for push in group]
            batch = start.fork([0] * len(rows)) if head else model.backend.batch()
            logits = self._rest_of_prompt(batch, prompt, head, rows)
            results.append(self._answers(batch, logits, answers, [{}] * len(rows) if self._options.positions else rows))
            yield min(1.0, (first + groups) / len(pushes))
        return np.concatenate(results)

    def _unpushed(self, prompt: Tokens) -> int:
        """Return the number of a prompt's first tokens that every row shares. The last one is needed for its logits."""
        return min((len(prompt) - 1, *self._options.pushed_positions(len(prompt))))

    def _read(self, batch: Batch, tokens: Sequence[int]) -> Job[None]:
        for at in range(0, len(tokens), self._model.chunk):
            batch.forward([tokens[at : at + self._model.chunk]], logits=False)
            yield 0.0

    def _rest_of_prompt(self, batch: Batch, prompt: Tokens, head: int, rows: Sequence[Push]) -> Floats:
        pushed, stride = self._options.pushed_positions(len(prompt)), max(1, 512 // len(rows))
        for at in range(head, len(prompt), stride):
            columns = range(at, min(at + stride, len(prompt)))
            by_layer = for_batch(
                [rows if column in pushed else [{}] * len(rows) for column in columns], self._model.hidden_size
            )
            logits = batch.forward(
                [prompt[at : at + stride]] * len(rows), by_layer, logits=columns.stop == len(prompt)
            ).logits
        return logits

    def _answers(
        self, batch: Batch, logits: Floats, answers: Sequence[Tokens], rows: Sequence[Push]
    ) -> NDArray[np.float64]:
        """Feed in the tokens that the answers begin with once, and then each answer's own."""
        by_layer = for_batch([rows], self._model.hidden_size)
        shared = len(os.path.commonprefix([answer[:-1] for answer in answers]))
        totals = np.zeros((len(rows), len(answers)))
        for token in answers[0][:shared]:
            totals += log_softmax(logits)[:, [token]]
            logits = batch.forward([[token]] * len(rows), by_layer).logits
        after_shared = log_softmax(logits)
        for number, answer in enumerate(answers):
            totals[:, number] += after_shared[:, answer[shared]]
            own = batch.fork(range(len(rows))) if len(answer) > shared + 1 else batch
            for token, following in zip(answer[shared:], answer[shared + 1 :], strict=False):
                totals[:, number] += log_softmax(own.forward([[token]] * len(rows), by_layer).logits)[:, following]
        return totals
