"""Keep a model's quantized matrices on disk, so that only its first start has to quantize them."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from steertui.common import files, paths
from steertui.common.errors import UserError
from steertui.model.backends.fused.matrix import Matrix, blank
from steertui.model.setup import KERNEL_VERSION, Precision
from steertui.model.sources.folder import stamp

_ROOM_TO_LEAVE = 5e9
"""A matrix is not kept if that would leave fewer bytes than this free on the disk."""
_TENSORS = ("values", "ranges", "bias")


class MatrixCache:
    """A folder with a file for each matrix. Any file may be missing or damaged, and is then made again."""

    def __init__(self, weight_files: Sequence[Path], precision: Precision) -> None:
        source = hashlib.sha256(bytes(weight_files[0].parent)).hexdigest()[:16]
        model = paths.cache() / "quantized" / f"{source}-{precision.quantize}-{precision.dtype}"
        self._folder = model / f"{stamp(weight_files)}-{KERNEL_VERSION}"
        for earlier in self._folder.parent.glob("*"):
            if earlier != self._folder:  # The weights in that folder have changed since.
                shutil.rmtree(earlier, ignore_errors=True)

    def get(self, name: str, quantize: Callable[[], Matrix]) -> Matrix:
        path = self._folder / f"{name}.safetensors"
        with suppress(OSError, SafetensorError, KeyError, ValueError):
            return _read(path)
        matrix = quantize()
        with suppress(OSError, UserError):  # Without a place to keep it, the next start is merely slower.
            self._folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self._folder).free > _ROOM_TO_LEAVE + matrix.values.nbytes:
                tensors = {key: tensor for key in _TENSORS if (tensor := getattr(matrix, key)) is not None}
                files.replace(path, save(tensors, {"shape": f"{matrix.kind} {matrix.outputs} {matrix.inputs}"}))
        return matrix


def _read(path: Path) -> Matrix:
    with safe_open(path, "pt") as file:
        kind, outputs, inputs = map(int, (file.metadata() or {})["shape"].split())
        mapped = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    # The copies are aligned and lie in huge pages, which the kernels read faster than a mapped file.
    tensors = {key: blank(tensor.shape, tensor.dtype).copy_(tensor) for key, tensor in mapped.items()}
    return Matrix(kind, outputs, inputs, tensors["values"], tensors["ranges"], tensors.get("bias"))
