"""Load a text classifier from the hub or a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from steertui.common.errors import UserError, explain
from steertui.common.jobs import ProgressCallback
from steertui.model.sources import hub, local_code
from steertui.model.sources.folder import SAFELY
from steertui.model.sources.source import parse


def load_classifier(
    model: str, device: str, report: ProgressCallback
) -> tuple[list[str], Callable[[str], list[float]]]:
    """Return the classifier's labels, and a function that gives each label's probability for a text."""
    name = parse(model).name
    folder = Path(name) if Path(name).is_dir() else hub.cached(name)
    if not folder:
        planned = hub.plan(name)
        folder = hub.download(planned, lambda progress: report(planned.announcement, progress))
    local_code.silence_transformers()
    try:
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **SAFELY)
        auto_class = transformers.AutoModelForSequenceClassification
        network, missing = local_code.module_of(auto_class, folder, local_code.config_of(folder), torch.float32, device)
    except Exception as error:  # Every architecture and file format fails in its own way.
        raise UserError(f"Can't load {name} as a text classifier. {explain(error)}") from None
    if missing:
        raise UserError(f"{name} is not a trained classifier: it has no weights for {missing[0]}.")
    config = network.eval().config
    max_tokens = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512))
    independent = config.num_labels == 1 or config.problem_type == "multi_label_classification"

    @torch.inference_mode()
    def classify(text: str) -> list[float]:
        inputs = tokenizer(text, truncation=True, max_length=max_tokens, return_tensors="pt").to(device)
        logits = network(**inputs).logits[0]
        return list((logits.sigmoid() if independent else logits.softmax(0)).tolist())

    return [config.id2label[index] for index in range(config.num_labels)], classify
