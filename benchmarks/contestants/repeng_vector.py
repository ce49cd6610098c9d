"""Train a vector with repeng, save it, and generate under it. Arguments: the model, a folder with task.json."""

import json
import sys
from pathlib import Path
from typing import Any

import repeng
import torch
import transformers

folder = Path(sys.argv[2])
task = json.loads((folder / "task.json").read_text())
tokenizer: Any = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
base_model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
model = repeng.ControlModel(base_model, task["layers"])
vector = repeng.ControlVector.train(model, tokenizer, [repeng.DatasetEntry(*pair) for pair in task["pairs"]])
vector.export_gguf(folder / "repeng.gguf")
model.set_control(vector, task["strength"])
replies = [
    model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=task["tokens"])[0, len(prompt) :].tolist()
    for prompt in task["prompts"]
]
(folder / "replies.json").write_text(json.dumps(replies))
