"""Fit a small top-k SAE on the model's activations for three concepts' replies, and steer with its features.

For each concept it takes the feature whose mean differs most between the two sides, and calibrates it.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import find_concept
from steertui.directions import prepare
from steertui.directions.exchange.sae_features import Features
from steertui.directions.reports import report
from steertui.directions.storage import store
from steertui.model.activations import each_token
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model

FEATURES, TOP, STEPS = 256, 8, 1000
CONCEPTS = ("french", "chinese", "pirate")
DEPTH = 0.4


def _fit(hidden: torch.Tensor) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    mean, size = hidden.mean(0), hidden.std(0).norm()
    inputs, start = (hidden - mean) / size, torch.nn.functional.normalize(torch.randn(FEATURES, hidden.shape[1]))
    encoder, decoder, bias = (tensor.requires_grad_() for tensor in (start.T.clone(), start, torch.zeros(FEATURES)))
    optimizer = torch.optim.Adam([encoder, decoder, bias], 2e-3)
    for _ in range(STEPS):
        batch = inputs[torch.randint(len(inputs), (256,))]
        top = (batch @ encoder + bias).topk(TOP)
        rebuilt = torch.zeros(256, FEATURES).scatter(1, top.indices, top.values.relu()) @ decoder
        optimizer.zero_grad()
        error = (rebuilt - batch).square().sum(1).mean()
        error.backward()
        optimizer.step()
        decoder.data /= decoder.data.norm(dim=1, keepdim=True)
    print(f"{len(inputs):,} tokens, {FEATURES} features, top {TOP}: {1 - error.item():.0%} of the variance explained")
    return {"W_enc": encoder.data.contiguous(), "W_dec": decoder.data, "b_enc": bias.data * size, "b_dec": mean}


def run(model: str) -> None:
    loaded, concepts = load_model(LoadOptions(model)), {name: find_concept(name)[0] for name in CONCEPTS}
    layer, chat = int(DEPTH * loaded.layer_count), loaded.chat

    def activations(texts: list[str]) -> np.ndarray:
        jobs = (each_token(loaded, (*chat.start_token(), *chat.encode(text)), [layer]) for text in texts)
        return np.concatenate([run_to_end(job)[0, 1:] for job in jobs])

    sides = {name: [activations(side) for side in concept.sides()] for name, concept in concepts.items()}
    with tempfile.TemporaryDirectory() as folder:
        all_tokens = torch.from_numpy(np.concatenate([side for both in sides.values() for side in both]))
        save_file(_fit(all_tokens), Path(folder, "sae_weights.safetensors"))
        settings = {"architecture": "topk", "k": TOP, "metadata": {"hook_name": f"blocks.{layer}.hook_resid_post"}}
        Path(folder, "cfg.json").write_text(json.dumps(settings))
        features = Features.open(loaded, folder, None, lambda doing, progress: None)
    for name, concept in concepts.items():
        high, low = (features.sae.encode(side).mean(0) for side in sides[name])
        stored = run_to_end(features.add(int((high - low).argmax()), f"sae_{name}", concept))
        stored = run_to_end(prepare.calibrate_and_store(loaded, concept, stored))
        print(report.overview(stored, store.path_of(stored)), end="\n\n", flush=True)
