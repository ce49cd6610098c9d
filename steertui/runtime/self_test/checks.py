"""One check for each promise. A check raises if its promise is broken, and otherwise says what it saw."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from steertui.common import files, notices, paths
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.common.text import counted
from steertui.concepts.prompt_sets import normalised
from steertui.directions import prepare
from steertui.directions.storage import store
from steertui.engine.lanes import STEERED
from steertui.engine.record.events import Event, TokenGenerated
from steertui.engine.record.transcript import Reply
from steertui.evaluate.confirm import confirm
from steertui.evaluate.goal import FEWEST_PROMPTS, Goal
from steertui.evaluate.goal_trials import open_goal
from steertui.evaluate.tune import tune
from steertui.inputs import tensor_files
from steertui.model.backends.interface import Floats
from steertui.model.model import Model
from steertui.model.sources import local_code
from steertui.runtime.runtime import Runtime
from steertui.runtime.self_test import reference
from steertui.runtime.self_test.subject import FADER, STRONG, expect, fresh_runtime, generate_at, lane_ids, request
from steertui.sessions import reader
from steertui.sessions.verify import verify
from steertui.steering import pushes
from steertui.steering.state import LIMIT, Setting

_MOVED_AT = 4
_ROUNDING = 1e-4
"""The least divergence that a log can tell from none."""


def live(model: Model) -> str:
    with fresh_runtime(model) as runtime:
        reply = runtime.conversation.start(request())
        while runtime.conversation.busy:
            if len(reply.tokens) == _MOVED_AT:
                runtime.steering.set({FADER: STRONG})
            runtime.step()
    expect(len(reply.ids[STEERED]) > _MOVED_AT, f"The reply ended before the fader was to move, at token {_MOVED_AT}.")
    logged = [index for index, state in reply.schedule if state.active()]
    expect(logged == [_MOVED_AT], f"A fader moved before token {_MOVED_AT} is logged at tokens {logged}.")
    expect(reply.ids[STEERED][:_MOVED_AT] == lane_ids(reply, "plain")[:_MOVED_AT], "Tokens before the move changed.")
    # Rows of one batch may round differently, so the divergence before the move is not always 0.
    before = max(_divergence(reply, index) for index in range(_MOVED_AT))
    after = _divergence(reply, _MOVED_AT)
    figures = f"divergence {before:.4f} before it, {after:.4f} at it"
    expect(after > 10 * max(before, _ROUNDING), f"A move did not take effect at the next token: {figures}.")
    return f"A move in mid-reply took effect at the next token: {figures}."


def precise(model: Model) -> str:
    with fresh_runtime(model) as runtime:
        at_zero = generate_at(runtime, Setting())
        expect(
            at_zero.ids[STEERED] == lane_ids(at_zero, "plain"), "At strength 0 the steered lane is not the plain one."
        )
        logits = _plain_logits(model, at_zero)
        pushed = generate_at(runtime, STRONG)
        expect(np.array_equal(logits, _plain_logits(model, at_zero)), "After a push the plain model's logits differ.")
        follow_up = request("And the evening?")
        second = generate_at(runtime, Setting(), replace(follow_up, parent=pushed.id))
        history = tuple(runtime.conversation.transcript.history(pushed))
    with fresh_runtime(model) as runtime:
        from_text = generate_at(runtime, Setting(), replace(follow_up, history=history))
    same = second.ids == from_text.ids and second.reading(0) == from_text.reading(0)
    expect(same, "A push in one turn reached the next turn other than through its text.")
    seen = "Strength 0 is the plain model, and a push leaves no trace."
    if reason := reference.reason_to_skip(model):
        return f"{seen} Skipped the comparison with transformers' generate: {reason}."
    ours, theirs = at_zero.ids[STEERED], reference.greedy_tokens(model, at_zero)
    agreed = len(os.path.commonprefix([ours, theirs]))
    expect(ours == theirs, f"The plain lane differs from transformers' generate at token {agreed}.")
    return f"{seen} All {len(ours)} tokens equal those of transformers' generate."


def honest(model: Model) -> str:
    with fresh_runtime(model) as runtime:
        _check_control_lane(runtime)
        _check_scoring(runtime)
    return "The control gets a random push of the same size. A score has its control and interval, from unseen prompts."


def reproducible(model: Model) -> str:
    sampled = replace(request(temperature=0.8, seed=7), moves={_MOVED_AT: {FADER: Setting(1.0)}})
    runs = []
    for _ in range(2):
        with fresh_runtime(model) as runtime:
            runs.append([generate_at(runtime, Setting(1.0)), generate_at(runtime, Setting(), sampled)])
            path = runtime.conversation.path
    for kind, first, again in zip(("greedy", "seeded"), *runs, strict=True):
        expect(first.ids == again.ids, f"The same {kind} request gave other tokens the second time.")
    expect(not runs[0][0].started.options.sampling().temperature, "Decoding is not greedy by default.")
    unpushed = {tuple(ids[:_MOVED_AT]) for ids in runs[0][1].ids}
    expect(len(unpushed) == 1, "Lanes that were not pushed drew different tokens.")
    assert path
    transcript = reader.read(path).transcript
    expect([reply.ids for reply in transcript.replies] == [reply.ids for reply in runs[1]], "The log has other tokens.")
    for reply in transcript.replies:
        for finding in run_to_end(verify(model, transcript, reply)):
            expect(False, f"The session does not verify: {finding}.")
    return "A greedy and a seeded reply gave the same tokens again, and their session verifies."


def local(model: Model, network_calls: Sequence[str]) -> str:
    """`network_calls` is being added to, and holds those that were made so far."""
    with fresh_runtime(model) as runtime:
        generate_at(runtime, STRONG)
    folder = paths.home() / "untrusted"
    expect(not _runs_pickle(folder / "pickle"), "Reading a .pt file ran the code in it.")
    expect(not _runs_model_code(folder / "model"), "Reading a model's configuration ran the code that came with it.")
    names = ", ".join(sorted(set(network_calls)))
    expect(not network_calls, f"The network was used: {counted(len(network_calls), 'call')} of {names}.")
    return "No Python code used the network. Neither a pickle nor a model's own code was run."


def nothing_lost(model: Model) -> str:
    unlogged: list[int] = []

    def show(event: Event) -> None:
        if isinstance(event, TokenGenerated) and not _is_in_log(event, runtime.conversation.path):
            unlogged.append(event.index)

    with fresh_runtime(model, show) as runtime:
        reply = generate_at(runtime, Setting(1.0))
        stored = runtime.directions.concept_and_stored(FADER)[1]
    expect(
        not unlogged, f"{counted(len(unlogged), 'token was', 'tokens were')} shown before being in the session file."
    )

    path = paths.home() / "replaced-twice"
    files.replace(path, b"old")
    inode = path.stat().st_ino
    files.replace(path, b"new")
    expect(path.read_bytes() == b"new" and path.stat().st_ino != inode, "A file was not replaced atomically.")

    with notices.sent_to(lambda notice: None):
        prepare.save_tuned(stored, 0, 1.25)
        prepare.save_tuned(stored, 0, 2.5)
    kept = [store.read(file).provenance.tuned for file in store.set_aside_files()]
    expect((0, 1.25) in kept, "Tuning a direction again overwrote the earlier tuning.")
    return (
        f"All {len(reply.tokens)} tokens were logged before they were shown. Files are replaced atomically, and an "
        "earlier tuning is kept."
    )


def _divergence(reply: Reply, index: int) -> float:
    reading = reply.reading(index)
    assert reading, f"token {index} has no reading"
    return reading.divergence


def _plain_logits(model: Model, reply: Reply) -> Floats:
    return model.backend.batch().forward([reply.started.prompt_ids]).logits


def _check_control_lane(runtime: Runtime) -> None:
    # A model can shrug off a strong random push for a few tokens, but not the strongest.
    for setting in (STRONG, Setting(LIMIT)):
        reply = generate_at(runtime, setting)
        if lane_ids(reply, "control") != lane_ids(reply, "plain"):
            break
    expect(lane_ids(reply, "control") != lane_ids(reply, "plain"), "No push changes the control lane.")
    expect(lane_ids(reply, "control") != reply.ids[STEERED], "The control lane is the steered lane.")
    direction = runtime.steering.state.directions[FADER]
    push = pushes.control(runtime.steering.state, reply.started.options.seed)
    expect(list(push) == [direction.layer], "The control is pushed at other layers than the steered lane.")
    vector = np.asarray(push[direction.layer])
    size = float(np.linalg.norm(vector)) / (setting.value * direction.class_gap)
    expect(abs(size - 1) < 1e-3, f"The control's push is {size:.3f} times the size of the steered lane's.")
    cosine = vector @ np.frombuffer(direction.vector, "<f4") / np.linalg.norm(vector)
    expect(abs(cosine) < 0.9, "The control's push is not random: it lies along the direction.")


def _check_scoring(runtime: Runtime) -> None:
    """Run a very small tuning and its confirmation. Then try to confirm on the prompts that were tuned on."""
    concept, stored = runtime.directions.concept_and_stored(FADER)
    for_verdict = concept.verdict_prompts()
    used = {normalised(prompt) for prompt in (*concept.building_prompts(), *concept.calibration_prompts())}
    expect(not used & set(map(normalised, for_verdict)), "A fader's verdict uses prompts that shaped the fader.")
    tuning = [{"prompt": prompt} for prompt in concept.calibration_prompts()[:2]]
    unseen = [{"prompt": prompt} for prompt in for_verdict[:FEWEST_PROMPTS]]
    options, layer = request().options.changed(max_tokens=8), stored.direction().layer
    # Checking that replies answer could download the sentence encoder, and this test uses no network.
    goal = Goal(FADER, concept, options, unseen, tuning, layers=(layer,), strengths=(2.0,), must_answer=False)
    with open_goal(runtime.model, goal, stored) as trials:
        state = trials.state(layer, run_to_end(tune(trials)).winner.strength)
        confirmation = run_to_end(confirm(trials, state, random=2))
    for lane in ("steered", "control"):
        score = getattr(confirmation.answer, lane)
        mean = fmean(reply.judgement.score for reply in confirmation.replies[lane])
        expect(abs(score.mean - mean) < 1e-6, f"The {lane} score is not the mean of that lane's replies.")
        expect(score.low <= score.mean <= score.high and score.low < score.high, f"The {lane} score has no interval.")
    with open_goal(runtime.model, replace(goal, confirmation=tuning), stored) as trials, suppress(UserError):
        run_to_end(confirm(trials, state, random=2))
        expect(False, "A confirmation accepted prompts that tuning had seen.")


class _MakesFolder:
    """Unpickling one of these makes a folder, which is harmless and easy to see."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __reduce__(self) -> tuple[object, ...]:
        return os.makedirs, (str(self._path),)


def _runs_pickle(folder: Path) -> bool:
    folder.mkdir(parents=True)
    torch.save(_MakesFolder(folder / "ran"), folder / "vector.pt")
    with suppress(UserError):
        tensor_files.read(folder / "vector.pt", 1_000_000)
    return (folder / "ran").exists()


def _runs_model_code(folder: Path) -> bool:
    folder.mkdir(parents=True)
    config = {"model_type": "steertui_self_test", "auto_map": {"AutoConfig": "own_code.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own_code.py").write_text(f"import os\nos.makedirs({str(folder / 'ran')!a})\n")
    with suppress(Exception):  # Whichever way it is refused, all that counts is whether the code ran.
        local_code.config_of(folder)
    return (folder / "ran").exists()


def _is_in_log(token: TokenGenerated, path: Path | None) -> bool:
    """Look in the file itself, as a reader would after a crash."""
    lines = [json.loads(line) for line in path.read_bytes().splitlines()] if path else []
    logged = [(line["index"], tuple(line["texts"])) for line in lines if line["type"] == "token"]
    return (token.index, token.texts) in logged
