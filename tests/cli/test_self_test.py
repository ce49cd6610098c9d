"""`doctor --test` passes on a sound product, and each of its checks fails on one that is broken to match."""

import getpass
import itertools
import json
import os
import socket
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import dynamic_module_utils

from steertui.common import files
from steertui.common.errors import UserError
from steertui.concepts import concept
from steertui.concepts.prompt_sets import CALIBRATION
from steertui.directions.storage import store
from steertui.engine import lanes
from steertui.engine.lane_group import LaneGroup
from steertui.engine.options import DEFAULTS
from steertui.engine.record.events import TokenGenerated
from steertui.evaluate import confirm
from steertui.model.backends import sampling
from steertui.model.sources import local_code
from steertui.model.sources.source import parse
from steertui.runtime import conversation
from steertui.runtime.runtime import Runtime
from steertui.runtime.self_test import checks, reference, run, subject
from steertui.runtime.self_test.subject import BrokenPromiseError
from steertui.scoring import statistics
from steertui.sessions.writer import Writer
from steertui.steering import pushes

PROMISES = ["Live", "Precise", "Honest", "Reproducible", "Local", "Nothing lost"]


@pytest.fixture
def doctor(cli, folder):
    return lambda *more: cli("doctor", "--test", "--model", folder, "--device", "cpu", *more)


def verdicts(text):
    """By promise, the word that follows its name."""
    return {
        name: line[len(name) :].split()[0] for line in text.splitlines() for name in PROMISES if line.startswith(name)
    }


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_it_passes_and_leaves_nothing_behind(doctor, cli, folder, home, tmp_path, monkeypatch):
    cli("generate", "Hi", "--model", folder, "--set", "joy=1", "--max-tokens", 2)
    (home / "concepts").mkdir()
    (home / "concepts/joy.yaml").write_text("broken: [")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    before = contents(home)
    result = doctor()
    assert (result.status, verdicts(result.out)) == (0, dict.fromkeys(PROMISES, "ok"))
    for fact in (torch.__version__, "float32", "tokens a second", "equal those of transformers' generate"):
        assert fact in result.out
    assert str(folder.parent) not in result.out
    assert contents(home) == before and os.environ["STEERTUI_HOME"] == str(home)
    assert not list((tmp_path / "temporary").glob("steertui*"))


def test_it_takes_the_config_files_precision_but_not_its_model(cli, folder, home, monkeypatch):
    home.mkdir()
    (home / "config.yaml").write_text("model: qwen8b\ndevice: cpu\ndtype: bfloat16\ntemperature: 2\n")
    asked = []
    monkeypatch.setattr(run, "parse", lambda name, revision: asked.append(name) or parse(str(folder)))
    monkeypatch.setattr("steertui.model.loading.load.parse", lambda name, revision: parse(str(folder)))
    printed = cli("doctor", "--test", "--json").json
    assert (asked, printed["precision"], printed["passed"]) == (["tiny"], "bfloat16", True)
    assert [promise["name"] for promise in printed["promises"]] == PROMISES
    assert "Skipped the comparison" in printed["promises"][1]["detail"] and printed["tokens_per_second"] > 0


def test_plain_doctor_reads_no_config_file_and_takes_no_model(cli, home):
    home.mkdir()
    (home / "config.yaml").write_text("dtype: [")
    assert cli("doctor").status == 0
    refused = cli("doctor", "--model", "tiny")
    assert refused.status == 2 and "--test" in refused.err


def test_checks_that_raise_are_failed_lines_with_nothing_private_in_them(doctor, folder, home, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setattr(Path, "home", lambda: Path("/people/42"))
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")

    def step(runtime):
        raise ValueError(f"hf_secret /people/42/x Ada_laptop adapter {home}/y {folder}/z")

    monkeypatch.setattr(Runtime, "step", step)
    as_text, as_json = doctor(), doctor("--json")
    assert (as_text.status, as_json.status, verdicts(as_text.out)) == (1, 1, dict.fromkeys(PROMISES, "FAILED"))
    hidden = f"ValueError: <token> ~/x <user>_laptop adapter <data folder>/y {folder.name}/z"
    assert as_text.out.count(hidden) == as_json.out.count(hidden) == 6
    assert "not measured" in as_text.out and not json.loads(as_json.out)["passed"]


def test_a_model_that_does_not_load_is_bad_input(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    result = cli("doctor", "--test", "--model", tmp_path / "empty")
    assert (result.status, result.out) == (2, "") and "empty lacks" in result.err and str(tmp_path) not in result.err


def test_a_connection_during_any_check_fails_local_alone(doctor, monkeypatch):
    with closing(socket.create_server(("127.0.0.1", 0))) as server:

        def confirm_and_connect(*arguments, **keywords):
            with socket.socket() as client:
                client.connect(server.getsockname())
            return confirm.confirm(*arguments, **keywords)

        monkeypatch.setattr(checks, "confirm", confirm_and_connect)
        result = doctor()
    assert (result.status, verdicts(result.out)) == (1, dict.fromkeys(PROMISES, "ok") | {"Local": "FAILED"})
    assert "socket.connect" in result.out


def test_a_model_that_would_not_fit_twice_is_not_loaded_again(model, monkeypatch):
    monkeypatch.setattr(reference.psutil, "virtual_memory", lambda: SimpleNamespace(available=model.parameters))
    monkeypatch.delattr(reference, "greedy_tokens")
    assert "too large to load a second time" in checks.precise(model)


@pytest.mark.parametrize("how", [{"name": "gpt2"}, {"name": "qwen3", "dtype": "bfloat16", "quantize": "int4"}], ids=str)
def test_no_check_fails_on_another_back_end_or_precision(model_of, device, how):
    for check in (checks.live, checks.precise, checks.honest, checks.reproducible, checks.nothing_lost):
        check(model_of(**how, device=device))


def wrap(monkeypatch, owner, name, wrapper):
    """Replace a function with one that is given the real function first."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments, **keywords: wrapper(real, *arguments, **keywords))


def state_is_read_once(monkeypatch, model):
    def generate(real, model, transcript, read_state, *rest):
        first = read_state(0)
        return real(model, transcript, lambda index: first, *rest)

    wrap(monkeypatch, conversation, "generate_reply", generate)


def push_comes_a_token_late(monkeypatch, model):
    def of_reply(real, started, state_at, *rest):
        states = []

        def late(index):
            states.append(state_at(index))
            return states[max(0, index - 1)]

        return real(started, late, *rest)

    wrap(monkeypatch, LaneGroup, "of_reply", of_reply)


def zero_pushes_too(monkeypatch, model):
    stray = {0: np.arange(model.hidden_size, dtype=np.float32)}
    wrap(monkeypatch, pushes, "steered", lambda real, state: real(state) or stray)


def pushes_change_the_model(monkeypatch, model):
    pushed = []

    def forward(real, batch, tokens, pushes=None, *more, **keywords):
        pushed.extend(pushes or ())
        residue = {0: np.full((1, 1, model.hidden_size), 0.01, np.float32)} if pushed else {}
        return real(batch, tokens, {**residue, **(pushes or {})}, *more, **keywords)

    wrap(monkeypatch, type(model.backend.batch()), "forward", forward)


def the_steered_cache_is_reused(monkeypatch, model):
    def generate(real, model, transcript, read_state, emit, prefix, cache):
        if transcript.replies[-1].started.parent is not None:
            prompt, batch = transcript.replies[-1].started.prompt_ids, model.backend.batch()
            batch.forward([prompt[:-1]], {0: np.arange(model.hidden_size, dtype=np.float32)[None, None]})
            prefix = batch, len(prompt) - 1
        return real(model, transcript, read_state, emit, prefix, cache)

    wrap(monkeypatch, conversation, "generate_reply", generate)


def the_least_likely_token_is_chosen(monkeypatch, model):
    wrap(monkeypatch, sampling, "draw", lambda real, scores, query: real(-scores, query))


def no_control_lane(monkeypatch, model):
    # A key that is deleted comes back at the end, and the order of this table is the order of the lanes.
    monkeypatch.setattr(lanes, "KINDS", {name: kind for name, kind in lanes.KINDS.items() if name != "control"})


def control_is_not_pushed(monkeypatch, model):
    monkeypatch.setattr(pushes, "control", lambda *arguments: {})


def control_is_weaker(monkeypatch, model):
    wrap(monkeypatch, pushes, "control", lambda real, *given: {at: push / 2 for at, push in real(*given).items()})


def control_is_the_direction(monkeypatch, model):
    monkeypatch.setattr(pushes, "control", lambda state, *rest: pushes.steered(state))


def scores_have_no_interval(monkeypatch, model):
    monkeypatch.setattr(statistics, "estimate", lambda values, *ends: statistics.Estimate(*[np.mean(values)] * 3))


def verdicts_reuse_prompts(monkeypatch, model):
    monkeypatch.setattr(concept.Concept, "verdict_prompts", lambda concept: list(CALIBRATION))


def confirming_forgets_the_tuning(monkeypatch, model):
    monkeypatch.setattr(confirm, "normalised", lambda prompt: prompt + " ")


def draws_are_not_seeded(monkeypatch, model):
    draws = itertools.count()
    wrap(monkeypatch, sampling, "_gumbel", lambda real, seed, _, size: real(seed, next(draws), size))


def sampling_is_the_default(monkeypatch, model):
    monkeypatch.setattr(subject, "DEFAULTS", DEFAULTS.changed(temperature=0.5))


def the_log_loses_the_settings(monkeypatch, model):
    def append(real, writer, line):
        real(writer, type(line)(line.index, {}) if hasattr(line, "settings") else line)

    wrap(monkeypatch, Writer, "append", append)


def pickles_are_run(monkeypatch, model):
    def load(real, path, *rest, **keywords):
        real(path, weights_only=False)
        raise UserError("It holds no tensor.")

    wrap(monkeypatch, torch, "load", load)


def a_models_code_is_trusted(monkeypatch, model):
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(Path("modules").absolute()))
    monkeypatch.syspath_prepend("modules")  # This restores the path afterwards, which transformers adds to.
    monkeypatch.setitem(local_code.SAFELY, "trust_remote_code", True)


def tokens_are_logged_late(monkeypatch, model):
    waiting = []

    def append(real, writer, line):
        while waiting:
            real(writer, waiting.pop())
        if isinstance(line, TokenGenerated):
            waiting.append(line)
        else:
            real(writer, line)

    wrap(monkeypatch, Writer, "append", append)


def files_are_written_in_place(monkeypatch, model):
    wrap(
        monkeypatch,
        files,
        "replace",
        lambda real, path, data: path.write_bytes(data) if path.exists() else real(path, data),
    )


def tunings_are_overwritten(monkeypatch, model):
    monkeypatch.setattr(store, "_loses_something", lambda before, after: False)


def local(model):
    return checks.local(model, network_calls=[])


FAULTS = [
    (checks.live, state_is_read_once, "logged at tokens"),
    (checks.live, push_comes_a_token_late, "did not take effect at the next token"),
    (checks.precise, zero_pushes_too, "At strength 0"),
    (checks.precise, pushes_change_the_model, "logits differ"),
    (checks.precise, the_steered_cache_is_reused, "reached the next turn"),
    (checks.precise, the_least_likely_token_is_chosen, "differs from transformers' generate at token 0"),
    (checks.honest, no_control_lane, "no control lane"),
    (checks.honest, control_is_not_pushed, "No push changes"),
    (checks.honest, control_is_weaker, "0.500 times"),
    (checks.honest, control_is_the_direction, "is the steered lane"),
    (checks.honest, scores_have_no_interval, "no interval"),
    (checks.honest, verdicts_reuse_prompts, "prompts that shaped"),
    (checks.honest, confirming_forgets_the_tuning, "tuning had seen"),
    (checks.reproducible, draws_are_not_seeded, "same seeded request"),
    (checks.reproducible, sampling_is_the_default, "not greedy"),
    (checks.reproducible, the_log_loses_the_settings, "does not verify"),
    (local, pickles_are_run, r"\.pt file ran"),
    (local, a_models_code_is_trusted, "configuration ran"),
    (checks.nothing_lost, tokens_are_logged_late, "24 tokens were shown before"),
    (checks.nothing_lost, files_are_written_in_place, "atomically"),
    (checks.nothing_lost, tunings_are_overwritten, "overwrote"),
]


@pytest.mark.parametrize(("check", "fault", "message"), FAULTS, ids=[fault.__name__ for _, fault, _ in FAULTS])
def test_a_check_fails_when_its_promise_is_broken(model, monkeypatch, check, fault, message):
    fault(monkeypatch, model)
    with pytest.raises(BrokenPromiseError, match=message):
        check(model)
