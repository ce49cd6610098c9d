"""Read an SAE from any publisher's file layout. docs/exchange.md lists the layouts."""

import json
import re
from pathlib import Path
from typing import Any, get_args
from weakref import WeakValueDictionary

import numpy as np

from steertui.common import files
from steertui.common.errors import UserError
from steertui.common.jobs import ProgressCallback
from steertui.inputs import tensor_files
from steertui.model.backends.interface import Floats
from steertui.saes.feature import Feature, Scaling
from steertui.saes.locate import layer_in, locate
from steertui.saes.sae import Sae

MAX_BYTES = 20_000_000_000

_OPEN: WeakValueDictionary[str, Sae] = WeakValueDictionary()
_NEEDED: dict[str, Sae] = {}
"""The SAEs that a top-k feature has been clamped with, by digest. The token loop must not have to read one twice."""

Arrays = dict[str, Floats]


def load(typed: str, report: ProgressCallback = lambda doing, progress: None) -> Sae:
    path, source = locate(typed, report)
    report("Reading the SAE", None)
    arrays, _ = tensor_files.read(path, MAX_BYTES)
    if "encoder_linear.weight" in arrays:
        read = _goodfire
    elif "w_enc" in arrays:
        read = _gemma
    else:
        read = _saelens if path.suffix == ".safetensors" else _qwen
    try:
        sae = read(path, source, arrays)
    except KeyError as error:
        raise UserError(f"{source} is in no SAE layout that steertui knows: it lacks {error}.") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"The parts of {source} don't make an SAE ({error}).") from None
    features = sae.encoder.shape[:1]
    matrices_ok = sae.encoder.ndim == 2 and sae.encoder.shape == sae.decoder.shape
    if not (matrices_ok and sae.bias.shape == sae.threshold.shape == features and 0 <= (sae.top or 0) <= features[0]):
        raise UserError(f"The tensors of {source} have shapes that don't make an SAE.")
    _OPEN[sae.digest] = sae
    return sae


def is_loaded(feature: Feature) -> bool:
    """Tell whether `of` would give the feature's SAE at once."""
    return feature.digest in _NEEDED


def sae_of(feature: Feature, report: ProgressCallback = lambda doing, progress: None) -> Sae:
    """Return the SAE that a feature came from, and keep it in memory."""
    if feature.digest not in _NEEDED:
        try:
            sae = _OPEN.get(feature.digest) or load(feature.sae, report)
        except UserError as error:
            raise UserError(f"Clamping or ablating a top-k feature takes its whole SAE. {error}") from None
        if sae.digest != feature.digest:
            raise UserError(f"{feature.sae} is no longer the SAE that feature {feature.index} came from.")
        _NEEDED[feature.digest] = sae
    return _NEEDED[feature.digest]


def _named_layer(source: str, name: str) -> int:
    if (layer := layer_in(name)) is None:
        raise UserError(f"Can't tell which layer {source} reads. Keep the name that it was published under.")
    return layer


def _settings(path: Path) -> Any:
    try:
        return json.loads(files.read_text(path, 1_000_000))
    except (json.JSONDecodeError, RecursionError):
        raise UserError(f"{path} is not JSON.") from None


def _not_residual(source: str, point: str) -> UserError:
    return UserError(
        f"{source} reads {point}, and a fader pushes a layer's output. Pick an SAE of the residual stream."
    )


def _qwen(path: Path, source: str, arrays: Arrays) -> Sae:
    encoder, layer = arrays["W_enc"], _named_layer(source, path.name)
    if not (top := re.findall(r"L0_(\d+)", str(path))):
        raise UserError(f"Can't tell the k of {source}. Keep it in a folder whose name has it, as in L0_50.")
    bias = arrays["b_enc"]
    return Sae(source, layer, layer, encoder, arrays["W_dec"].T, bias, np.zeros_like(bias), int(top[-1]))


def _goodfire(path: Path, source: str, arrays: Arrays) -> Sae:
    layer, bias = _named_layer(source, path.name), arrays["encoder_linear.bias"]
    encoder, decoder = arrays["encoder_linear.weight"], arrays["decoder_linear.weight"].T
    return Sae(source, layer, layer, encoder, decoder, bias, np.zeros_like(bias))


def _gemma(path: Path, source: str, arrays: Arrays) -> Sae:
    settings = _settings(path.with_name("config.json")) if path.with_name("config.json").exists() else {}
    point, kind = settings.get("hf_hook_point_in") or "", path.parent.parent.name
    residual = re.fullmatch(r".*layers\.\d+\.output", point) if point else kind.startswith("resid_post")
    if not residual or settings.get("hf_hook_point_out") not in (None, point):
        raise _not_residual(source, point or f"what its folder calls {kind}")
    layer = _named_layer(source, point or path.parent.name)
    threshold = np.maximum(arrays["threshold"], 0)
    return Sae(source, layer, layer, arrays["w_enc"].T, arrays["w_dec"], arrays["b_enc"], threshold)


def _saelens(path: Path, source: str, arrays: Arrays) -> Sae:
    encoder: Any = arrays["W_enc"].T
    decoder: Any = arrays["W_dec"]
    bias: Any
    threshold: Any
    settings = _settings(path.with_name("cfg.json"))
    settings |= settings.get("metadata") or {}
    point = settings.get("hook_name") or settings["hook_point"]
    residual = re.fullmatch(r"blocks\.\d+\.hook_resid_(pre|post)|.*layers\.\d+", point)
    if not residual or point.endswith(".0.hook_resid_pre"):
        raise _not_residual(source, point)
    named_layer = _named_layer(source, point)

    # Before version 6 the activation function was a setting of the standard architecture.
    function = settings.get("activation_fn_str") or settings.get("activation_fn")
    extras = settings.get("activation_fn_kwargs") or {}
    kind = function if function not in (None, "relu") else settings.get("architecture", "standard")
    scaling: Any = settings.get("normalize_activations") or "none"
    if kind not in ("standard", "jumprelu", "topk", "gated") or extras.get("signed"):
        raise UserError(f"{source} is of the kind {kind}. steertui reads standard, jumprelu, topk and gated SAEs.")
    has_scaling_factors = any((array != 1).any() for name, array in arrays.items() if "scaling_f" in name)
    if scaling not in get_args(Scaling) or has_scaling_factors:
        raise UserError(
            f"{source} scales its input or output in a way that steertui can't repeat. Fold that into its weights."
        )

    if kind == "gated":  # Its gate and its magnitude share a direction, which makes it a threshold.
        gain, bias = np.exp(arrays["r_mag"]), arrays["b_mag"]
        encoder, threshold = encoder * gain[:, None], bias - gain * arrays["b_gate"]
    else:
        bias = arrays["b_enc"]
        threshold = arrays["threshold"] if kind == "jumprelu" else np.zeros_like(bias)
    if settings.get("apply_b_dec_to_input", True):
        bias = bias - encoder @ arrays["b_dec"]
    if kind == "topk" and settings.get("rescale_acts_by_decoder_norm"):
        norms = np.linalg.norm(decoder, axis=1)
        encoder, bias, decoder = encoder * norms[:, None], bias * norms, decoder / np.where(norms, norms, 1)[:, None]
    if (settings.get("model_from_pretrained_kwargs") or {}).get("center_writing_weights"):
        encoder = encoder - encoder.mean(1, keepdims=True)  # It was trained on activations less their own mean.
    top = int(settings.get("k") or extras["k"]) if kind == "topk" else None
    layer = named_layer - 1 if point.endswith("_pre") else named_layer
    return Sae(source, layer, named_layer, encoder, decoder, bias, np.maximum(threshold, 0), top, scaling)
