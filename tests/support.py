"""Small tools that tests in several folders share."""

import asyncio
import json
import time
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from steertui.common.jobs import run_to_end
from steertui.engine import batches
from steertui.engine.lane_group import ShadowReading, Step
from steertui.engine.options import DEFAULTS
from steertui.engine.requests import MessageRequest
from steertui.inputs import prompt_files
from steertui.inputs.table_formats import file_source
from steertui.inputs.tables import read_table
from steertui.model.backends.interface import Logprobs, Sampled
from steertui.runtime.conversation import Conversation
from steertui.scoring import fluency
from steertui.sessions.verify import verify
from steertui.steering.direction import Direction
from steertui.steering.state import Setting, Steering, SteeringState

CONTROL, PLAIN = 1, 2
PROMPT = "Tell me about your favourite season."
CONCEPT = """\
name: mood
description: Happy against sad.
poles: {negative: sad, positive: happy}
pairs:
  - {prompt: "How is the day?", positive: "The day is wonderful!", negative: "The day is awful."}
  - {prompt: "How are you?", positive: "I am happy, my friend!", negative: "I am sad in the rain."}
  - {prompt: "Describe the town.", positive: "A happy small town!", negative: "An awful, sad town."}
  - {prompt: "And the night?", positive: "Wonderful and happy!", negative: "Sad, sad and awful."}
"""


def direction(name="a", layer=1, gap=4.0, seed=0, width=32):
    vector = np.random.default_rng(seed).standard_normal(width).astype("<f4")
    vector /= np.linalg.norm(vector)
    return Direction(name, layer, gap, 0.25, (-2.0, 2.0), None, "untested", False, vector.tobytes())


def state(**strengths):
    """Directions a and b share layer 1, and c is on layer 2."""
    directions = [direction("a"), direction("b", gap=3.0, seed=1), direction("c", layer=2, seed=2)]
    return SteeringState({name: Setting(it) for name, it in strengths.items()}, {it.name: it for it in directions})


def ask(message=PROMPT, parent=None, at=None, sweep=None, **options):
    moves = {index: {name: Setting(it) for name, it in move.items()} for index, move in (at or {}).items()}
    return MessageRequest(message, DEFAULTS.changed(**{"max_tokens": 16, **options}), parent, moves, sweep)


class Chat(Conversation):
    """A conversation that writes on the test's own thread."""

    def __init__(self, model, show=lambda event: None, resume=None, **strengths):
        self.steering = Steering(state(**strengths))
        super().__init__(model, self.steering, show, resume)

    def write(self, request, tokens=None):
        """With `tokens`, the reply is left open once it has that many."""
        reply = self.start(request)
        while self.busy and len(reply.tokens) != tokens:
            self.step()
        return reply


def write(model, request=None, **strengths):
    with closing(Chat(model, **strengths)) as chat:
        return chat.write(request or ask())


def values_of(settings):
    return {name: it.value for name, it in settings.items()}


def logits_of(model, tokens=tuple(range(5, 45))):
    return torch.from_numpy(model.backend.batch().forward([tokens]).logits)


def records(path, kind=None):
    lines = [json.loads(line) for line in path.read_bytes().splitlines()]
    return [line for line in lines if kind in (None, line["type"])]


def rewrite(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def wait(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


async def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.02)


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def shows(app, text):
    try:
        await until(lambda: text in screen_text(app), 20)
    except AssertionError:
        raise AssertionError(f"{text!r} is not on the screen:\n{screen_text(app)}") from None


def findings(model, transcript):
    """What verifying finds, for each reply."""
    return [run_to_end(verify(model, transcript, reply)) for reply in transcript.replies]


def read_rows(path, columns):
    return read_table(path, columns).rows


def read_prompts(path, chosen=None, raw=False):
    return prompt_files.read(file_source(path), prompt_files.wanted_columns(chosen, "test", raw))[1]


def saved(tree, name="rows.json"):
    Path(name).write_text(json.dumps(tree))
    return Path(name)


@contextmanager
def watching(model, layer, see):
    """In each forward pass, call `see` with a layer's output and its push. What it returns is the push instead."""
    kind = type(model.backend.batch())
    name = "_run" if hasattr(kind, "_run") else "forward"  # Every pass of llama.cpp goes through the first.
    forward = getattr(kind, name)

    def watched(batch, tokens, pushes=None, *more, **keywords):
        def push(hidden):
            own = (pushes or {}).get(layer, np.float32(0))
            added = np.broadcast_to(own(hidden) if callable(own) else own, hidden.shape)
            instead = see(hidden.copy(), added)
            return added if instead is None else instead

        return forward(batch, tokens, {**(pushes or {}), layer: push}, *more, **keywords)

    with mock.patch.object(kind, name, watched):
        yield


def script_trials(monkeypatch, rule):
    """Stand in for the model in every trial. `rule(prompt, push)` gives a reply's text, and whether it breaks down.

    The push is that of the second token, where easing halves it.
    """

    def run(model, batch, options, chunk, on_step):
        for group in batch:
            group.pushes(0)
            by_row = group.pushes(1)
            for lane, tokens in zip(group.lanes, group.tokens, strict=True):
                text, breaks = ("", False) if lane.given else rule(model.chat.decode(lane.prompt), by_row[lane])
                tokens += lane.given or model.chat.encode(text + "~" * bool(breaks))
                lane.sampled = Sampled(tokens[-1], {0: Logprobs(-1, [])} if lane.alternatives else {}, 0, None)
            reading = ShadowReading(None, Logprobs(-1, []), 0, {}) if group.rows != group.lanes else None
            on_step(group, Step(1, {0: group.lanes[0].sampled}, {0: 0}, {}, group._gains, reading))
        yield 1.0

    monkeypatch.setattr(batches, "run", run)
    monkeypatch.setattr(fluency, "breakdown_anywhere", lambda text, ids, pieces, surprise: "~" in text and surprise)
