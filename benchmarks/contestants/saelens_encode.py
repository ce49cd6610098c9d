"""Run SAELens on SAEs in every layout. It saves its own kinds, and reads the others' with its loaders."""

import json
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import sae_lens
import torch
from sae_lens.loading import pretrained_sae_loaders as loaders

root, hidden = Path(sys.argv[1]), 2 * torch.randn(200, 32)
size = {"d_in": 32, "d_sae": 96}
saes: dict[str, Any] = {}
kinds: dict[str, tuple[str, dict[str, Any]]] = {
    "standard": ("StandardSAE", {}),
    "standard, bias kept": ("StandardSAE", {"apply_b_dec_to_input": False}),
    "standard, constant norm": ("StandardSAE", {"normalize_activations": "constant_norm_rescale"}),
    "jumprelu": ("JumpReLUSAE", {}),
    "gated": ("GatedSAE", {}),
    "topk": ("TopKSAE", {"k": 5}),
    "topk, layer norm": ("TopKSAE", {"k": 5, "normalize_activations": "layer_norm"}),
    "topk, rescaled": ("TopKSAE", {"k": 5, "rescale_acts_by_decoder_norm": True}),
}
for name, (kind, settings) in kinds.items():
    sae = getattr(sae_lens, kind)(getattr(sae_lens, f"{kind}Config")(**size, **settings))
    sae.cfg.metadata.hook_name = "blocks.1.hook_resid_post"
    for weight in sae.parameters():
        weight.data.normal_(0, 0.3)
    sae.save_model(root / name)
    saes[str(root / name)] = sae

for loader, repo, name, local in json.loads((root / "published.json").read_text()):

    def download(repo_id: str, filename: str, local: str = local, **_: object) -> str:
        return str(Path(local).with_name(Path(filename).name) if filename.endswith(".json") else local)

    shapes = {"w_enc": [32, 96], "w_dec": [96, 32]}
    with (
        patch.object(loaders, "hf_hub_download", download),
        patch.object(loaders, "get_safetensors_tensor_shapes", return_value=shapes),
    ):
        config, state, _ = getattr(loaders, loader)(repo, name, cfg_overrides=size)
    saes[local] = sae_lens.SAE.from_dict(loaders.handle_config_defaulting(config))
    saes[local].load_state_dict(state)

results = {}
with torch.no_grad():
    for path, sae in saes.items():
        fired = sae.encode(hidden)
        decoded = sae.decode(fired)
        sae.encode(hidden)  # Decoding uses up what encoding noted of the input's scale.
        results[path] = fired, decoded - sae.decode(torch.zeros_like(fired))
torch.save({"hidden": hidden, "found": results}, root / "saelens.pt")
