"""Choose each row's next token from its logits: the penalties, the truncation, the draw, and then the highest score."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from steertui.model.backends import truncation
from steertui.model.backends.interface import Floats, Logprobs, Mismatch, RowQuery, Sampled, TokenQuery

OVERFLOW = "The model's output overflowed to NaN. Lower the strength, or try --dtype float32."


@np.errstate(all="ignore")
def sample(logits: Floats, query: TokenQuery) -> list[Sampled]:
    """Answer a query from the logits [rows, vocabulary]."""

    @cache
    def choice(row: int) -> tuple[int | None, Floats, Floats]:
        scores = penalised(logits[row], query.rows[row], query)
        drawn = draw(scores, query)
        best = int(drawn.argmax())  # A NaN counts as the largest.
        return best if np.isfinite(drawn[best]) else None, scores, drawn

    @cache
    def log_probabilities(row: int) -> Floats:
        return log_softmax(logits[row])

    results: list[Sampled] = []
    for number, row in enumerate(query.rows):
        divergence, mismatch = 0.0, None
        if row.follows is None:
            token, scores, drawn = choice(row.source)
            if token is not None and row.given not in (None, token):
                if query.rounding is not None:
                    near_tie = query.rounding > 0 and could_be_chosen(row.given, scores, query, query.rounding)
                    mismatch = Mismatch(token, float(drawn[token] - drawn[row.given]), near_tie)
                token = row.given
        else:
            token = results[row.follows].token
            if any(row.alternatives):
                followed = log_probabilities(row.follows)
                divergence = float(np.nansum(np.exp(followed) * (followed - log_probabilities(number))))
        logprobs = {
            count: logprobs_of(log_probabilities(number), token, count)
            for count in row.alternatives
            if token is not None
        }
        results.append(Sampled(token, logprobs, divergence, mismatch))
    return results


def penalised(logits: Floats, row: RowQuery, query: TokenQuery) -> Floats:
    """Apply the penalties to one row's logits."""
    scores = _less_likely(logits, [*row.prompt, *row.reply], query.repetition_penalty)
    scores = _less_likely(scores, row.reply, row.loop_guard)
    if query.frequency_penalty or query.presence_penalty:
        counts = np.bincount(np.array(row.reply, int), minlength=len(scores)).astype(np.float32)
        frequency, presence = np.float32(query.frequency_penalty), np.float32(query.presence_penalty)
        scores = scores - counts * frequency - np.sign(counts) * presence
    return scores


def draw(scores: Floats, query: TokenQuery) -> Floats:
    """Turn one row's penalised scores into those whose maximum is the next token. A truncated token gets -inf."""
    drawn = _with_noise(scores, query)
    if query.sampling.temperature and query.sampling.truncations():
        drawn[scores < np.float64(truncation.lowest_kept(scores, query.sampling))] = -np.inf
    return drawn


def could_be_chosen(token: int, scores: Floats, query: TokenQuery, rounding: float) -> bool:
    """Say whether a token could win if rounding moved one row's penalised scores by this much against each other.

    Rounding can also carry a token over the truncation's edge: this one into the draw, or those that beat it out of it.
    """
    sampling, drawn = query.sampling, _with_noise(scores, query)
    ahead = drawn - drawn[token] > rounding
    if not (sampling.temperature and sampling.truncations()):
        return bool(np.isfinite(drawn[token]) and not ahead.any())
    if not truncation.kept_if_moved(token, scores, sampling, rounding):
        return False
    rivals = np.flatnonzero(ahead & (scores >= truncation.lowest_kept(scores, sampling)))
    return not any(truncation.kept_if_moved(rival, scores, sampling, -rounding) for rival in rivals.tolist())


@np.errstate(all="ignore")
def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def logprobs_of(log_probabilities: Floats, token: int, count: int) -> Logprobs:
    """Pick out a token's log-probability, and `count` of the likeliest tokens from the likeliest down."""
    top: list[int] = np.argpartition(log_probabilities, -count)[-count:].tolist() if count else []
    top.sort(key=lambda other: (-log_probabilities[other], other))
    return Logprobs(float(log_probabilities[token]), [(other, float(log_probabilities[other])) for other in top])


def _with_noise(scores: Floats, query: TokenQuery) -> Floats:
    # The maximum of logits plus Gumbel noise is a draw from their softmax. All rows share the noise,
    # and it depends on the token's index alone, so lanes and branches differ only by steering.
    if not (temperature := query.sampling.temperature):
        return scores
    return scores + np.float32(temperature) * _gumbel(query.seed, query.index, len(scores))


@lru_cache(maxsize=1)
def _gumbel(seed: int, index: int, vocabulary: int) -> Floats:
    return np.asarray(np.random.RandomState([seed, index]).gumbel(size=vocabulary), np.float32)


def _less_likely(scores: Floats, tokens: Sequence[int], penalty: float) -> Floats:
    """Lower the scores of these tokens, by the rule of transformers' repetition penalty."""
    if penalty == 1:
        return scores
    result, ids = scores.copy(), np.array(tokens, int)
    result[ids] = np.where(scores[ids] < 0, scores[ids] * np.float32(penalty), scores[ids] / np.float32(penalty))
    return result
