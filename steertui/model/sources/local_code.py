"""Read a model's configuration and weights so that transformers runs no code from the hub.

`trust_remote_code=False` covers only a model's own code. Where the `kernels` package is installed, a configuration
can also make transformers fetch and run kernels: by naming one for attention, or by how its weights are quantized.
"""

import logging
from pathlib import Path
from typing import Any

import transformers
from transformers.utils import import_utils

from steertui.common.errors import UserError
from steertui.model.sources.folder import SAFELY

# transformers can unpack these quantization methods into plain weights while it loads them.
_UNPACKABLE = ("mxfp4", "fp8")


def silence_transformers() -> None:
    """Turn off its warnings and progress bars, which would tear the screen."""
    transformers.logging.set_verbosity(logging.CRITICAL)
    transformers.logging.disable_progress_bar()


def config_of(folder: Path) -> Any:
    config: Any = transformers.AutoConfig.from_pretrained(folder, **SAFELY)
    config._attn_implementation = config._experts_implementation = None  # This reaches its sub-configurations too.
    for part in (config, config.get_text_config(decoder=True)):
        if quantization := getattr(part, "quantization_config", None):
            method = quantization.get("quant_method")
            if method in _UNPACKABLE:
                quantization["dequantize"] = True
            elif import_utils.is_kernels_available():
                raise UserError(
                    f"Its weights are quantized by {method}, for which transformers may fetch and run kernels from the "
                    "hub. Name the unquantized model, and use --quantize."
                )
    return config


def module_of(
    auto_class: Any, folder: Path, config: Any, dtype: Any, device: str, mapped: bool = False
) -> tuple[Any, list[str]]:
    """Load a module, and name the weights that its files lack. transformers fills those with random numbers.

    With `mapped`, weights may stay in their files until `copy_from_files` is called.
    """
    # transformers would apply an adapter in the folder by itself, unless it looks for one elsewhere.
    options = SAFELY | {"weights_only": True, "adapter_kwargs": {"subfolder": "no adapter"}}
    module, loading = auto_class.from_pretrained(
        folder, config=config, dtype=dtype, device_map=device, output_loading_info=True, **options
    )
    if not mapped:
        copy_from_files(module)
    return module, sorted(loading["missing_keys"])


def copy_from_files(module: Any) -> None:
    """Copy the weights into memory. transformers leaves them mapped, so they would change when a file is written."""
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.is_cpu:
            tensor.data = tensor.data.clone()
