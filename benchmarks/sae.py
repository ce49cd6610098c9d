"""Fit a small top-k SAE on the model's reading of the shipped concepts' replies, and steer with one of its features.

The feature is the one with the highest median over a French sentence that the SAE never saw.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from benchmarks.common import PROMPTS, write
from steertui.directions import prepare, report, store
from steertui.directions.saes.features import Features
from steertui.directions.source import find_concept
from steertui.engine.hooks import load_steerable
from steertui.engine.options import Options
from steertui.engine.requests import Ask
from steertui.engine.state import Setting, Steering, SteeringState
from steertui.evaluate import scorers
from steertui.evaluate.statistics import estimate
from steertui.model.capture import each_token
from steertui.model.setup import Choice
from steertui.studio.bench import Bench
from steertui.work import finish

FEATURES, TOP, STEPS = 256, 8, 1000
CONCEPTS = ("joy", "french", "chinese", "pirate", "poetic", "formal")
SENTENCE = "Nous irons demain au bord du lac, si le temps le permet et que les enfants sont sages."


def _fit(hidden: torch.Tensor) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    mean, size = hidden.mean(0), hidden.std(0).norm()
    inputs, start = (hidden - mean) / size, torch.nn.functional.normalize(torch.randn(FEATURES, hidden.shape[1]))
    encoder, decoder, bias = (it.requires_grad_() for it in (start.T.clone(), start, torch.zeros(FEATURES)))
    optimizer = torch.optim.Adam([encoder, decoder, bias], 2e-3)
    for _ in range(STEPS):
        some = inputs[torch.randint(len(inputs), (256,))]
        top = (some @ encoder + bias).topk(TOP)
        rebuilt = torch.zeros(256, FEATURES).scatter(1, top.indices, top.values.relu()) @ decoder
        optimizer.zero_grad()
        (error := (rebuilt - some).square().sum(1).mean()).backward()
        optimizer.step()
        decoder.data /= decoder.data.norm(dim=1, keepdim=True)
    print(f"{len(inputs):,} tokens, {FEATURES} features, top {TOP}: {1 - error.item():.0%} of the variance explained")
    return {"W_enc": encoder.data.contiguous(), "W_dec": decoder.data, "b_enc": bias.data * size, "b_dec": mean}


def run(model: str) -> None:
    loaded, french = load_steerable(Choice(model)), find_concept("french")[0]
    layer, chat = french.first_layer(len(loaded.layers)), loaded.chat
    texts = [text for name in CONCEPTS for side in find_concept(name)[0].sides() for text in side]
    hidden = [finish(each_token(loaded, (*chat.opening(), *chat.encode(it)), [layer]))[0, 1:] for it in texts]
    # A few tokens soak up attention, and are hundreds of times as long as the rest.
    every = np.concatenate(hidden)
    lengths = np.linalg.norm(every, axis=1)
    with tempfile.TemporaryDirectory() as folder:
        save_file(
            _fit(torch.from_numpy(every[lengths < 5 * np.median(lengths)])), Path(folder, "sae_weights.safetensors")
        )
        settings = {"architecture": "topk", "k": TOP, "metadata": {"hook_name": f"blocks.{layer}.hook_resid_post"}}
        Path(folder, "cfg.json").write_text(json.dumps(settings))
        features = Features.open(loaded, folder, None, lambda doing, share: None)
    sentence = finish(each_token(loaded, (*chat.opening(), *chat.encode(SENTENCE)), [layer]))[0, 1:]
    record = finish(features.add(int(np.median(features.sae.encode(sentence), axis=0).argmax()), concept=french))
    record = finish(prepare.calibrated(loaded, french, record))
    print(report.overview(record, store.path_of(record)))

    direction = record.direction()
    clamp = Setting(direction.range[1], mode="clamp")
    bench = Bench(
        loaded,
        Steering(SteeringState({direction.name: clamp}, {direction.name: direction})),
        lambda event: None,
        lambda status: None,
    )
    replies = [write(bench, Ask(it, Options(max_tokens=32, seed=seed))) for seed, it in enumerate(PROMPTS)]
    for lane, about in enumerate(replies[0].started.lanes):
        scores = scorers.named(scorers.ScorerSpec(language="fr"))([it.text(lane) for it in replies])
        print(f"{clamp}, {about}: {estimate(scores)}  {replies[0].text(lane)!r}")
