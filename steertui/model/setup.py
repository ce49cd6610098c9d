"""The options for loading a model, and the setup that was loaded. Both are plain values that need no torch."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from msgspec import Struct

Dtype: TypeAlias = Literal["auto", "float32", "bfloat16", "float16"]
Quantize: TypeAlias = Literal["auto", "none", "int8", "int4"]

KERNEL_VERSION = 1
"""Raise it whenever a change to steertui's own kernels or quantization can change a bit of a result."""


@dataclass(frozen=True)
class LoadOptions:
    model: str
    device: str = "auto"
    dtype: Dtype = "auto"
    revision: str | None = None
    quantize: Quantize = "auto"
    context: int | None = None
    round_inputs: bool = True
    """Whether quantized weights take their inputs in 8 bits, where the processor is faster that way."""
    force_transformers: bool = False
    """Whether to run transformers' own code even for a model that the fused back end can run."""
    logged_revision: str = ""
    """To verify a log, the revision that it names. The model then loads as it did when the log was written."""


@dataclass(frozen=True)
class Precision:
    dtype: Dtype
    quantize: Quantize
    gguf: str = ""

    def __str__(self) -> str:
        return self.gguf or (self.dtype if self.quantize == "none" else self.quantize)


class Setup(Struct, frozen=True):
    """Everything that decides which tokens a model generates, apart from its input."""

    model: str
    revision: str
    template: str
    """A digest of the chat template. See `ChatFormat.digest`."""
    device: str
    dtype: Dtype
    kernel: str
    processor: str
    threads: int
    torch: str
    transformers: str
    quantize: Quantize = "none"
    context: int | None = None
    """The limit in tokens. Session format 1 didn't record it."""
    kernel_version: int = 1
    """See KERNEL_VERSION. Session formats 1 and 2 didn't record it, and always used version 1."""
    gguf: str = ""
    """For a GGUF model, its file's precision, such as Q4_K_M. `dtype` is then that of its cache."""
    backend: str = ""
    rounds_inputs: bool = False
    """These two are the back end's. Older files lack them, and `sessions/earlier_formats.py` fills them in for logs."""

    @property
    def precision(self) -> Precision:
        return Precision(self.dtype, self.quantize, self.gguf)
