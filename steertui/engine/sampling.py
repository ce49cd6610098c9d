"""From logits to the scores whose maximum is the next token."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from steertui.engine.options import Options


class Sampler:
    def __init__(self, options: Options, prompts: Sequence[Sequence[int]], device: torch.device) -> None:
        self._options = options
        self._prompt_length = longest = max(map(len, prompts))
        # A short prompt is padded with its own first token, which is a repeat already.
        self._seen = torch.tensor([[*ids, *[ids[0]] * (longest - len(ids))] for ids in prompts], device=device)

    def scores(self, logits: Tensor, index: int, pushed: Sequence[bool]) -> Tensor:
        """Give [rows, vocabulary], in the unit of logits. `pushed` says which rows the loop guard acts in."""
        options, scores = self._options, logits
        if options.repetition_penalty != 1:
            scores = _penalised(scores, self._seen, options.repetition_penalty)
        if options.loop_guard != 1 and any(pushed):
            by_row = scores.new_tensor([[options.loop_guard if is_pushed else 1.0] for is_pushed in pushed])
            scores = _penalised(scores, self._seen[:, self._prompt_length :], by_row)
        if options.temperature:
            # The maximum of logits plus Gumbel noise is a draw from their softmax. All rows share the noise,
            # and it depends on the token's index alone, so lanes and branches differ only by steering.
            noise = np.random.RandomState([options.seed, index]).gumbel(size=scores.shape[1])
            scores = scores + options.temperature * torch.from_numpy(noise).float().to(scores.device)
        return scores

    def saw(self, tokens: Sequence[Sequence[int]]) -> None:
        """Note the tokens that each row has added to its reply."""
        self._seen = torch.cat((self._seen, self._seen.new_tensor(tokens)), dim=1)


def _penalised(scores: Tensor, tokens: Tensor, penalty: float | Tensor) -> Tensor:
    """Lower the scores of each row's `tokens`, by the rule of transformers' repetition penalty."""
    seen = scores.gather(1, tokens)
    return scores.scatter(1, tokens, torch.where(seen < 0, seen * penalty, seen / penalty))
