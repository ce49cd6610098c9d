"""Send thirty visitors at once, in rounds, to the real `steertui serve`. Every third presses Stop."""

import asyncio
import json
import random
import secrets
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass

import httpx2
import psutil

from benchmarks.common import PROMPTS
from steertui.sessions import reader
from steertui.sessions.writer import folder

VISITORS, ROUNDS, TOKENS = 30, 4, 32


@dataclass
class Request:
    message: str
    text: str = ""
    outcome: str = "lost"
    seconds: float = 0.0


async def _send(http: httpx2.AsyncClient, request: Request, leaves: str) -> None:
    began, pieces, chat = time.perf_counter(), 0, {"chat": secrets.token_urlsafe(18)}
    async with http.stream("POST", "/chat", json=chat | {"message": request.message}) as response:
        request.seconds = time.perf_counter() - began
        if response.status_code != 200:
            request.outcome = (
                f"refused, {response.status_code}: {json.loads(await response.aread())['error']['message']}"
            )
            return
        async for line in response.aiter_lines():
            update = json.loads(line)
            if "text" in update:
                request.text += update["text"]
                pieces += 1
            if "end" in update or "problem" in update:
                request.outcome = "answered" if "end" in update else update["problem"]
            elif leaves and (pieces > 5 or (leaves == "in the queue" and "place" in update)):
                await asyncio.sleep(0 if pieces else 1)
                await http.post("/chat/stop", json=chat)
                request.outcome = f"left {leaves}"
                return


async def _round(address: str, number: int) -> list[Request]:
    requests = [Request(f"I am guest {number}-{at}. {PROMPTS[at % len(PROMPTS)]}") for at in range(VISITORS)]
    leaving = ["", "", "in the queue", "", "", "in mid-reply"] * (VISITORS // 6)
    random.Random(number).shuffle(leaving)
    async with httpx2.AsyncClient(base_url=address, timeout=600, trust_env=False) as http:
        await asyncio.gather(*(_send(http, *pair) for pair in zip(requests, leaving, strict=True)))
    return requests


def _wrong(requests: list[Request]) -> int:
    """Count the requests whose text is not that of their own session. One that left has only the start of it."""
    replies = (reply for path in folder().glob("*.jsonl") for reply in reader.read(path).transcript.replies)
    logged = {reply.started.message: reply.text() for reply in replies}
    wrong = 0
    for request in requests:
        length = None if request.outcome == "answered" else len(request.text)
        wrong += logged.get(request.message, "")[:length] != request.text
    return wrong


def run(model: str) -> None:
    # Calibration would come and go in the memory's figures, so the server is told that there is none to do.
    script = (
        "from steertui.directions.manager import DirectionManager; DirectionManager.next_idle_job = lambda *_: None\n"
        "from steertui.__main__ import main; main()"
    )
    command = [sys.executable, "-c", script, "serve", "--model", model, "--port", "0", "--max-tokens", str(TOKENS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            address, process = server.stdout.readline().split()[1], psutil.Process(server.pid)
            subprocess.run([sys.executable, "-m", "steertui", "control", "set", "joy=2"], check=True)
            httpx2.post(f"{address}chat", json={"message": PROMPTS[0]}, timeout=600, trust_env=False)
            print(f"after one visitor: {process.memory_info().rss / 1e6:.0f} MB, {process.num_fds()} open files")
            for number in range(ROUNDS):
                began, requests = time.perf_counter(), asyncio.run(_round(address, number))
                time.sleep(2)
                outcomes = dict(Counter(request.outcome for request in requests))
                slowest = max(request.seconds for request in requests)
                print(
                    f"round {number}, {time.perf_counter() - began:.0f} s: {outcomes}; "
                    f"{_wrong(requests)} with a wrong text; slowest status {slowest:.2f} s; "
                    f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_fds()} open files",
                    flush=True,
                )
        finally:
            server.kill()
