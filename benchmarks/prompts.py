"""Time `generate --prompts` on 64 prompts, against a loop over `generate` in a shell and in Python."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import PROMPTS
from steertui import api

TOKENS = 64
_MANNERS = ("", " Be brief.", " Use plain words.", " Give details.", " Be warm.", " Be exact.", " Be vivid.", " Go on.")
_COMMANDS_TIMED = 4


def run(model: str) -> None:
    prompts = [prompt + manner for manner in _MANNERS for prompt in PROMPTS]
    loaded = api.load(model)
    loaded.generate(prompts[0], {"joy": 1}, max_tokens=2)  # This builds the direction.
    command = [sys.executable, "-m", "steertui", "generate", "--model", model, "--set", "joy=1", "--json"]

    def call(*arguments: str) -> None:
        subprocess.run([*command, "--max-tokens", str(TOKENS), *arguments], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prompts.txt").write_text("\n".join(prompts))
        table = _seconds(lambda: call("--prompts", f"{folder}/prompts.txt", "--out", f"{folder}/replies.csv"))
    some = sum(_seconds(call, prompt) for prompt in prompts[:_COMMANDS_TIMED])
    batch = _seconds(lambda: loaded.generate_many(prompts, {"joy": 1}, max_tokens=TOKENS))
    loop = _seconds(lambda: [loaded.generate(prompt, {"joy": 1}, max_tokens=TOKENS) for prompt in prompts])
    print("| from | one at a time | together | gain |\n|---|---|---|---|")
    for name, alone, together in (("a shell", some * len(prompts) / _COMMANDS_TIMED, table), ("Python", loop, batch)):
        print(f"| {name} | {alone:.0f} s | {together:.0f} s | {alone / together:.1f} |")


def _seconds(work: Callable[..., object], *arguments: str) -> float:
    began = time.monotonic()
    work(*arguments)
    return time.monotonic() - began
