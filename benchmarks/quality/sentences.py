"""Make a fader from each sentence, and give it a verdict as calibration does. The fluent ranges are left out."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.directions import prepare
from steertui.directions.building.describe import describe
from steertui.directions.building.training import train
from steertui.directions.calibration import calibrate
from steertui.directions.calibration.trial_replies import Replies, TrialReplies
from steertui.directions.storage import new_concept
from steertui.directions.trial import Trial
from steertui.model.model import Model


def measure(model: Model, sentences: Sequence[str], keep: Callable[[dict[str, object]], None]) -> None:
    print("| sentence | pairs | usable after | setting | verdict | good replies |\n|---|---|---|---|---|---|")
    saved: Replies = {}
    for number, sentence in enumerate(sentences):
        began = time.monotonic()
        try:
            concept, _ = run_to_end(describe(model, new_concept.described(f"sentence{number}", sentence)))
        except UserError as error:
            print(f"| {sentence} | | | | {error} | |", flush=True)
            continue
        stored = run_to_end(prepare.build_and_store(model, concept))
        seconds = time.monotonic() - began
        by_layer, layer = stored.by_layer, stored.provenance.provisional_layer
        if concept.method == "trained":
            by_layer = replace(by_layer, trained=run_to_end(train(model, concept.name, by_layer, layer)))
        saved = {key: reply for key, reply in saved.items() if not key[0].strength}  # The plain replies stay the same.
        replies = TrialReplies(model, concept, by_layer, saved, lambda: None)
        run_to_end(replies.measure_baselines())
        layer, _, best = run_to_end(
            calibrate.recommend(replies, concept, by_layer, layer if by_layer.trained else None)
        )
        prompts = concept.verdict_prompts()[: calibrate.VERDICT_PROMPTS]
        evidence = run_to_end(calibrate.gather_evidence(replies, layer, best, prompts))
        verdict = "works" if evidence.works else "no effect found"
        good = f"{evidence.steered.mean * len(prompts):.0f} of {len(prompts)}"
        print(
            f"| {sentence} | {len(concept.pairs or ())} | {seconds:.0f} s | {best} | {verdict} | {good} |", flush=True
        )
        trials = [Trial(prompt, layer, best, eased=True) for prompt in prompts]
        for trial, judgement in zip(trials, run_to_end(replies.judged(trials, replies.tokens)), strict=True):
            labels = {"trait": judgement.shows, "answers": judgement.answers, "readable": judgement.readable}
            text = saved[trial, replies.tokens].text
            keep({"concept": sentence, "lane": "steered", "prompt": trial.prompt, "reply": text, **labels})
