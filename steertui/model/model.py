"""A loaded model, whichever back end runs it."""

from dataclasses import dataclass
from pathlib import Path

from steertui.model.backends.interface import Backend
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.sampling_settings import GREEDY, SamplingSettings
from steertui.model.setup import Setup
from steertui.model.sources.folder import LoadedFiles


def chunk_for(parameters: float, device: str) -> int:
    """Choose the tokens per forward pass of a prefill. This bounds how long a stop or a chat waits for the model."""
    return max(48, min(512, int(1e11 / parameters))) if device == "cpu" else 1024


@dataclass(frozen=True)
class Model:
    backend: Backend
    chat: ChatFormat
    setup: Setup
    hidden_size: int
    context: int
    end_tokens: frozenset[int]
    parameters: float
    model_type: str
    batch_tokens: int
    """How many tokens, over all its rows, a background job may keep in the key-value cache."""
    folder: Path
    """Where its files are."""
    files: LoadedFiles
    sampling: SamplingSettings = GREEDY
    """The settings that the model's makers publish. Only a reply that thinks takes them."""
    fingerprint: tuple[float, ...] = ()
    """See `fingerprint.py`. It is empty if the embeddings weren't found."""
    max_rows: int = 1024
    """The most rows that a batch should have."""

    @property
    def layer_count(self) -> int:
        return self.backend.layer_count

    @property
    def chunk(self) -> int:
        return chunk_for(self.parameters, self.setup.device)

    @property
    def batch_rows(self) -> int:
        """Limit the number of rows that a background job may generate at once."""
        quick = max(8, min(64, int(7e9 / self.parameters) * 8)) if self.setup.device == "cpu" else 64
        return min(quick, self.max_rows)
