"""What was asked for, and what was loaded. Both are plain values that need no torch."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from msgspec import Struct

Dtype: TypeAlias = Literal["auto", "float32", "bfloat16", "float16"]


@dataclass(frozen=True)
class Choice:
    model: str
    device: str = "auto"
    dtype: Dtype = "auto"
    revision: str | None = None


class Setup(Struct, frozen=True):
    """All that decides which tokens a model writes, apart from its input."""

    model: str
    revision: str
    template: str
    """A digest of the chat template."""
    device: str
    dtype: Dtype
    kernel: str
    processor: str
    threads: int
    torch: str
    transformers: str
