"""From logits to the scores whose maximum is the next token."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from steertui.engine.options import Options


class Sampler:
    def __init__(self, options: Options, texts: Sequence[Sequence[int]], device: torch.device) -> None:
        """`texts` holds the tokens that each row has read so far."""
        self._options = options
        longest = max(map(len, texts))
        self._seen = torch.tensor([[*text, *[text[0]] * (longest - len(text))] for text in texts], device=device)

    def scores(self, logits: Tensor, index: int) -> Tensor:
        """[rows, vocabulary], in the unit of logits."""
        options, scores = self._options, logits
        if (penalty := options.repetition_penalty) != 1:
            # As in transformers: tokens of the prompt count as repeats too.
            seen = logits.gather(1, self._seen)
            scores = logits.scatter(1, self._seen, torch.where(seen < 0, seen * penalty, seen / penalty))
        if options.temperature:
            # The maximum of logits plus Gumbel noise is a draw from their softmax. All rows share the noise,
            # and it depends on the token's index alone, so lanes and branches differ only by steering.
            noise = np.random.RandomState([options.seed, index]).gumbel(size=scores.shape[1])
            scores = scores + options.temperature * torch.from_numpy(noise).float().to(scores.device)
        return scores

    def saw(self, tokens: Sequence[int]) -> None:
        self._seen = torch.cat((self._seen, self._seen.new_tensor(tokens)[:, None]), dim=1)
