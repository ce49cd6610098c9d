"""Thirty visitors at once, in rounds, against the real `steertui serve`. Every third drops out."""

import asyncio
import json
import random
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
class Visit:
    message: str
    text: str = ""
    outcome: str = "lost"
    seconds: float = 0.0


async def _visit(http: httpx2.AsyncClient, visit: Visit, leaves: str) -> None:
    began, pieces = time.perf_counter(), 0
    async with http.stream("POST", "/chat", json={"message": visit.message}) as response:
        visit.seconds = time.perf_counter() - began
        if response.status_code != 200:
            visit.outcome = f"refused, {response.status_code}: {json.loads(await response.aread())['error']['message']}"
            return
        async for line in response.aiter_lines():
            update = json.loads(line)
            visit.text, pieces = visit.text + update.get("text", ""), pieces + ("text" in update)
            if "end" in update or "problem" in update:
                visit.outcome = "answered" if "end" in update else update["problem"]
            elif leaves == "in the queue" and "place" in update:
                await asyncio.sleep(1)
                visit.outcome = f"left {leaves}"
                return
            elif leaves and pieces > 5:
                visit.outcome = f"left {leaves}"
                return


async def _round(address: str, number: int) -> list[Visit]:
    visits = [Visit(f"I am guest {number}-{at}. {PROMPTS[at % len(PROMPTS)]}") for at in range(VISITORS)]
    leaving = ["", "", "in the queue", "", "", "in mid-reply"] * (VISITORS // 6)
    random.Random(number).shuffle(leaving)
    async with httpx2.AsyncClient(base_url=address, timeout=600, trust_env=False) as http:
        await asyncio.gather(*(_visit(http, *it) for it in zip(visits, leaving, strict=True)))
    return visits


def _wrong(visits: list[Visit]) -> int:
    """Those whose text is not that of their own session."""
    logged = {
        it.started.message: it.text()
        for path in folder().glob("*.jsonl")
        for it in reader.read(path).transcript.replies
    }
    return sum(
        logged.get(it.message, "")[: None if it.outcome == "answered" else len(it.text)] != it.text for it in visits
    )


def run(model: str) -> None:
    # Calibration would come and go in the memory's figures, so the server is told that there is none to do.
    script = (
        "from steertui.directions.manager import DirectionManager; DirectionManager.next = lambda *_: None\n"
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
                began, visits = time.perf_counter(), asyncio.run(_round(address, number))
                time.sleep(2)
                outcomes, slowest = dict(Counter(it.outcome for it in visits)), max(it.seconds for it in visits)
                print(
                    f"round {number}, {time.perf_counter() - began:.0f} s: {outcomes}; "
                    f"{_wrong(visits)} with a wrong text; slowest status {slowest:.2f} s; "
                    f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_fds()} open files",
                    flush=True,
                )
        finally:
            server.kill()
