"""Choose each row's next token from its logits: the penalties, the cuts, the draw, and then the highest score."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from steertui.engine import cuts
from steertui.engine.options import Options
from steertui.model.backends.interface import Floats

OVERFLOW = "The model's output overflowed to NaN. Lower the strength, or try --dtype float32."


class Sampler:
    def __init__(self, options: Options, prompts: Sequence[Sequence[int]]) -> None:
        self._options, self._sampling = options, options.sampling()
        self._prompt_length = longest = max(map(len, prompts))
        # A short prompt is padded with its own first token, which is a repeat already.
        self._seen = np.array([[*ids, *[ids[0]] * (longest - len(ids))] for ids in prompts])

    def penalise(self, logits: Floats, pushed: Sequence[bool]) -> Floats:
        """Give the scores after the penalties. `pushed` says which rows the loop guard acts in."""
        options, scores = self._options, logits  # [rows, vocabulary]
        replies = self._seen[:, self._prompt_length :]
        if options.repetition_penalty != 1:
            scores = _penalised(scores, self._seen, [options.repetition_penalty])
        if options.loop_guard != 1 and any(pushed):
            by_row = [options.loop_guard if is_pushed else 1.0 for is_pushed in pushed]
            scores = _penalised(scores, replies, by_row)
        if options.additive_penalties():
            counts = np.array([np.bincount(reply, minlength=scores.shape[1]) for reply in replies], np.float32)
            frequency, presence = np.float32(options.frequency_penalty), np.float32(options.presence_penalty)
            scores = scores - counts * frequency - np.sign(counts) * presence
        return scores

    def draw(self, scores: Floats, index: int) -> Floats:
        """Turn penalised scores into those whose maximum is the next token. A token that is cut gets -inf."""
        if not self._sampling.temperature:
            return scores
        drawn = _with_noise(scores, self._options, index)
        if self._sampling.cuts():
            lowest = np.array([cuts.lowest_kept(row, self._sampling) for row in scores])
            drawn[scores < lowest[:, None]] = -np.inf
        return drawn

    def add_tokens(self, tokens: Sequence[Sequence[int]]) -> None:
        """Note the tokens that each row has added to its reply."""
        self._seen = np.hstack((self._seen, np.array(tokens, int)))


def could_be_chosen(token: int, scores: Floats, options: Options, index: int, rounding: float) -> bool:
    """Say whether a token could win if rounding moved one row's penalised scores by this much against each other.

    Rounding can also carry a token over the edge of a cut: this one into the draw, or the ones that beat it out of it.
    """
    sampling = options.sampling()
    drawn = _with_noise(scores, options, index) if sampling.temperature else scores
    ahead = drawn - drawn[token] > rounding
    if not (sampling.temperature and sampling.cuts()):
        return bool(np.isfinite(drawn[token]) and not ahead.any())
    if not cuts.kept_if_moved(token, scores, sampling, rounding):
        return False
    rivals = np.flatnonzero(ahead & (scores >= cuts.lowest_kept(scores, sampling)))
    return not any(cuts.kept_if_moved(rival, scores, sampling, -rounding) for rival in rivals.tolist())


def choose(scores: Floats) -> tuple[list[int], list[bool]]:
    """Give each row's token, and whether its score is a finite number. A NaN counts as the largest."""
    best = scores.argmax(1)
    return best.tolist(), np.isfinite(scores[range(len(best)), best]).tolist()


@np.errstate(all="ignore")
def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def likeliest(log_probabilities: Floats, count: int) -> list[int]:
    """Give that many of one row's likeliest tokens, from the likeliest down."""
    top: list[int] = np.argpartition(log_probabilities, -count)[-count:].tolist() if count else []
    return sorted(top, key=lambda token: (-log_probabilities[token], token))


@np.errstate(all="ignore")
def _with_noise(scores: Floats, options: Options, index: int) -> Floats:
    # The maximum of logits plus Gumbel noise is a draw from their softmax. All rows share the noise,
    # and it depends on the token's index alone, so lanes and branches differ only by steering.
    noise = np.random.RandomState([options.seed, index]).gumbel(size=scores.shape[-1])
    return scores + np.float32(options.sampling().temperature) * np.asarray(noise, np.float32)


@np.errstate(all="ignore")
def _penalised(scores: Floats, tokens: NDArray[np.int64], penalties: Sequence[float]) -> Floats:
    """Lower the scores of each row's `tokens`, by the rule of transformers' repetition penalty."""
    seen = np.take_along_axis(scores, tokens, 1)
    penalty = np.array(penalties, np.float32)[:, None]
    result = scores.copy()
    np.put_along_axis(result, tokens, np.where(seen < 0, seen * penalty, seen / penalty), 1)
    return result
