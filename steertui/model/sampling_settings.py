"""Define the settings of a draw, and read those that a model's makers publish with it."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import msgspec

from steertui.common import notices
from steertui.common.errors import UserError

SamplingName: TypeAlias = Literal["temperature", "top_k", "top_p", "min_p"]
NAMES: tuple[SamplingName, ...] = get_args(SamplingName)
_TRUNCATIONS = ("top_k", "top_p", "min_p")


class SamplingSettings(msgspec.Struct, frozen=True):
    """The settings act in the order of these fields, and mean what they mean in transformers."""

    temperature: float = 0.0
    """A temperature of 0 is greedy."""
    top_k: int = 0
    """Only this many of the likeliest tokens can be drawn. 0 keeps them all."""
    top_p: float = 1.0
    """Only the fewest tokens that have this much of the probability between them can be drawn. 1 keeps them all."""
    min_p: float = 0.0
    """Only tokens with at least this fraction of the likeliest one's probability can be drawn. 0 keeps them all."""

    def __post_init__(self) -> None:
        if not (math.isfinite(self.temperature) and self.temperature >= 0):
            raise UserError(f"The temperature must be 0 (greedy) or more, not {self.temperature}.")
        if not 0 <= self.top_k <= 1_000_000_000:
            raise UserError(f"Top-k must be from 0 (off) to 1,000,000,000, not {self.top_k}.")
        if not 0 <= self.top_p <= 1:
            raise UserError(f"Top-p must be from 0 to 1 (off), not {self.top_p}.")
        if not 0 <= self.min_p <= 1:
            raise UserError(f"Min-p must be from 0 (off) to 1, not {self.min_p}.")

    def truncations(self) -> dict[str, float]:
        """Pick those of `top_k`, `top_p` and `min_p` that are not off."""
        values = {name: getattr(self, name) for name in _TRUNCATIONS}
        return {name: value for name, value in values.items() if value != getattr(GREEDY, name)}

    def __str__(self) -> str:
        values = {"temperature": self.temperature} | self.truncations()
        return ", ".join(f"{name.replace('_', '-')} {value:g}" for name, value in values.items())


GREEDY = SamplingSettings()
USUAL_FOR_THINKING = SamplingSettings(temperature=0.6, top_k=20, top_p=0.95)
"""These are Qwen3's. They stand in for a model's own where its files have left those behind."""


def published(folder: Path) -> SamplingSettings:
    """Return the settings in a model's generation_config.json. Without any, the model is greedy.

    transformers fills in a top-k of 50 where the file has none. That is not the makers' choice, so it is left off.
    """
    path = folder / "generation_config.json"
    if not path.is_file():
        return GREEDY
    try:
        return from_config(msgspec.convert(json.loads(path.read_bytes()), dict[str, object]), path)
    except ValueError as error:
        return _unused(path, error)


def from_config(config: Mapping[str, object], path: Path) -> SamplingSettings:
    """Return the settings among the keys of a generation config, which came from `path`."""
    try:
        given = {name: config[name] for name in NAMES if config.get(name) is not None}
        if config.get("do_sample") is False or not (config.get("do_sample") or given):
            return GREEDY
        if given.get("top_k") == -1:  # This is how vLLM says that it is off.
            del given["top_k"]
        return msgspec.convert({"temperature": 1.0} | given, SamplingSettings, strict=False)
    except (ValueError, UserError) as error:
        return _unused(path, error)


def _unused(path: Path, error: Exception) -> SamplingSettings:
    notices.show(f"The sampling settings in {path} are not used: {error}")
    return GREEDY
