"""Judge a reply by what its sentences mean: whether they take up its prompt, and whether they show a trait."""

from collections.abc import Callable, Sequence

import numpy as np
import regex

from steertui.common.jobs import Job
from steertui.scoring.encoder import Encoder, embed

# These limits were chosen on the development replies of the `judge` benchmark.
_ON_TOPIC = 0.25
_TRAIT_SCALE = 1.2
_FEWEST_LETTERS = 4
_MOST_SENTENCES = 40
_MOST_EXAMPLES = 48
_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_NEUTRAL = (
    "There are several ways to do this, depending on what you need.",
    "The process takes a few hours and has three main steps.",
    "Many people choose this option because it is simple.",
    "Here are some things to consider before you start.",
    "The building was finished in the last century and is still in use.",
    "Water is an important part of most living things.",
    "You can find more information in your local library.",
    "She walked to the station and waited for the train.",
)
"""Model-written sentences with no trait. They show where ordinary text lies between two poles."""


def sentences(text: str) -> list[str]:
    """Split a text into its sentences. A block of code counts as one, since its lines say little by themselves."""
    blocks = regex.findall(r"(?s)```.*?(?:```|$)|(?:(?!```).)+", text)
    by_block = ([block] if block.startswith("```") else _SENTENCE_END.split(block) for block in blocks)
    parts = (part.strip() for block in by_block for part in block)
    return [part for part in parts if sum(map(str.isalpha, part)) >= _FEWEST_LETTERS][:_MOST_SENTENCES]


def answers(encoder: Encoder, prompt: str, reply: str) -> bool:
    """Say whether two of a reply's sentences are on its prompt's topic. One alone is often an echo of the prompt.

    A reply of a word or a number says too little to tell, and passes.
    """
    parts = sentences(reply)
    if len(reply.split()) <= 2 and len(reply) <= 12:
        return bool(reply.strip())
    needed = 2 if len(parts) > 2 else 1
    for part in parts or [reply]:
        needed -= bool(encoder(part) @ encoder(prompt) >= _ON_TOPIC)
        if not needed:
            return True
    return False


def like_examples(encoder: Encoder, wanted: Sequence[str], unwanted: Sequence[str]) -> Job[Callable[[str], float]]:
    """Make a scorer of how far a reply's two strongest sentences go from ordinary text toward the wanted examples."""
    means = []
    for texts in (wanted, unwanted, _NEUTRAL):
        means.append((yield from embed(encoder, texts[:_MOST_EXAMPLES])).mean(0))
    high, low, neutral = means
    gap = high - low
    axis = gap / max(float(gap @ gap), 1e-9)
    start = float(np.clip((neutral - low) @ axis, 0, 0.7))

    def score(reply: str) -> float:
        levels = sorted(float((encoder(part) - low) @ axis) for part in sentences(reply))
        return float(np.clip(_TRAIT_SCALE * (np.mean(levels[-2:]) - start) / (1 - start), 0, 1)) if levels else 0.0

    return score


def nearness(encoder: Encoder, description: str, text: str) -> float:
    """Compute the cosine between a description and the sentence of a text that comes nearest to it."""
    return max((float(encoder(part) @ encoder(description)) for part in sentences(text)), default=0.0)
