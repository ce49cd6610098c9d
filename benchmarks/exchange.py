"""Check vectors and SAEs against the real tools. It needs `make peers`, and llama.cpp's `llama-server` on the PATH."""

import importlib
import json
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import torch

from benchmarks.common import PROMPTS
from benchmarks.shape import folder_of
from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import find_concept
from steertui.directions import prepare
from steertui.directions.exchange import imports, vector_files
from steertui.directions.storage.stored_direction import Origin
from steertui.engine.lanes import STEERED
from steertui.engine.options import Options
from steertui.engine.requests import MessageRequest
from steertui.model.backends.sampling import log_softmax
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.runtime.runtime import Runtime
from steertui.runtime.steerable_model import load_model
from steertui.saes import layouts
from steertui.saes.sae import scaled
from steertui.steering.state import Setting, Steering

STRENGTH, TOKENS = 2.0, 32


def run(model: str) -> None:
    loaded = load_model(LoadOptions(str(folder_of(model)), dtype="float32"))
    with tempfile.TemporaryDirectory() as folder:
        _repeng(loaded, Path(folder))
        _llama_cpp(loaded, Path(folder))
        _saelens(Path(folder))


def _peer(environment: str, module: str, *arguments: object) -> str:
    command = [f".peers/{environment}/bin/python", "-m", f"benchmarks.contestants.{module}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return done.stdout


def _repeng(model: Model, folder: Path) -> None:
    middle, prompts = model.layer_count // 2, [model.chat.prompt(prompt) for prompt in PROMPTS]
    layers, pairs = list(range(middle - 2, middle + 3)), list(zip(*find_concept("joy")[0].sides(), strict=True))
    task = {"layers": layers, "pairs": pairs, "prompts": prompts, "strength": 5 * STRENGTH, "tokens": TOKENS}
    (folder / "task.json").write_text(json.dumps(task))
    _peer("repeng", "repeng_vector", model.setup.model, folder)
    pushes = vector_files.read(folder / "repeng.gguf").pushes_by_layer(
        model.layer_count, model.hidden_size, ",".join(map(str, layers))
    )
    run_to_end(imports.store_import(model, imports.ImportedVector("theirs", Origin("import", "repeng.gguf"), pushes)))
    runtime = Runtime(model, Steering(), lambda event: None, lambda status: None)
    runtime.directions.require("theirs")
    runtime.steering.set({"theirs": Setting(5 * STRENGTH)})
    ours = [runtime.generate(MessageRequest(prompt, Options(scope="all", max_tokens=TOKENS))) for prompt in PROMPTS]
    theirs = json.loads((folder / "replies.json").read_text())
    same = sum(reply.ids[STEERED] == ids for reply, ids in zip(ours, theirs, strict=True))
    plain = sum(reply.ids[-1] == ids for reply, ids in zip(ours, theirs, strict=True))
    print(f"repeng's vector at layers {layers}: {same} of {len(ours)} replies are repeng's own; of the plain, {plain}")


def _llama_cpp(model: Model, folder: Path) -> None:
    """Compare llama.cpp's log-probabilities under our export with ours under that push and under its neighbours."""
    stored = run_to_end(prepare.build_and_store(model, find_concept("joy")[0]))
    prompts = [model.chat.prompt(prompt) for prompt in PROMPTS]
    vector_files.export(stored, STRENGTH, folder / "ours.gguf", model.model_type)
    weights = _peer("llama", "to_gguf", model.setup.model).strip()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", weights, "--control-vector", str(folder / "ours.gguf"), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            theirs = [_likeliest(server, port, prompt) for prompt in prompts]
        finally:
            server.kill()
    layer = stored.direction().layer
    push = np.float32(STRENGTH * stored.by_layer.class_gap[layer]) * stored.by_layer.vectors[layer]
    print("| steertui pushes | mean difference from llama.cpp, in the 20 likeliest tokens' log-probabilities |")
    for shift, scale in ((0, 1.0), (-1, 1.0), (1, 1.0), (0, 0.95), (0, 1.05), (0, 0.0)):
        errors = []
        for prompt, top in zip(prompts, theirs, strict=True):
            ours = log_softmax(
                model.backend.batch().forward([prompt], {layer + shift: np.float32(scale) * push}).logits[0]
            )
            errors += [abs(float(ours[token["id"]]) - token["logprob"]) for token in top]
        print(f"| layer {layer + shift}, {scale:g} times the size | {np.mean(errors):.4f} |")


def _likeliest(server: "subprocess.Popen[bytes]", port: int, prompt: tuple[int, ...]) -> Any:
    request = {"prompt": prompt, "n_predict": 1, "n_probs": 20, "temperature": 0, "cache_prompt": False}
    while server.poll() is None:
        try:
            answer = httpx2.post(f"http://127.0.0.1:{port}/completion", json=request, timeout=120, trust_env=False)
            if answer.status_code != 503:
                return answer.json()["completion_probabilities"][0]["top_logprobs"]
        except httpx2.ConnectError:
            pass
        time.sleep(0.5)
    sys.exit("llama-server ended.")


def _saelens(folder: Path) -> None:
    sae_files = importlib.import_module("tests.sae_files")

    qwen, gemma, goodfire = (
        layouts.load(make(folder)[0]).source for make in (sae_files.qwen, sae_files.gemma, sae_files.goodfire)
    )
    published = [
        ("qwen_scope_sae_huggingface_loader", f"Qwen/{Path(qwen).parent.name}", "layer1.sae.pt", qwen),
        (
            "gemma_3_sae_huggingface_loader",
            "google/gemma-scope-2-1b-it",
            "resid_post/layer_1_width_16k_l0_medium",
            gemma,
        ),
        (
            "get_goodfire_huggingface_loader",
            "Goodfire/Llama-3.1-8B-Instruct-SAE-l19",
            "Llama-3.1-8B-Instruct-SAE-l19.pth",
            goodfire,
        ),
    ]
    (folder / "published.json").write_text(json.dumps(published))
    _peer("saelens", "saelens_encode", folder)
    results = torch.load(folder / "saelens.pt", weights_only=True)
    hidden = results["hidden"].numpy()
    for path, (fired, output) in results["found"].items():
        sae = layouts.load(path)
        ours = sae.encode(hidden)
        decoded = ours @ sae.decoder * scaled(hidden, sae.scaling)[1][:, None]
        worst = [float(np.abs(mine - peer.numpy()).max()) for mine, peer in ((ours, fired), (decoded, output))]
        print(f"SAELens, {Path(path).name}: activations differ by {worst[0]:.0e} at most, outputs by {worst[1]:.0e}")
