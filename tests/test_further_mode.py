"""A kind of push is one entry in `modes.MODES`. These tests add one, and change nothing else."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from msgspec import structs

from steertui import api
from steertui.steering import modes
from steertui.steering.fader import Fader
from steertui.steering.modes.mode import Mode
from steertui.steering.state import Setting
from tests import tiny
from tests.support import PROMPT, direction, records, rewrite

FLOOR = Mode(
    "floor",
    "keep above",
    "It is only kept from falling below this level",
    target=lambda projection, strength, part: np.maximum(projection, part.midpoint + strength * part.class_gap),
)


@pytest.fixture(autouse=True)
def floor(monkeypatch):
    monkeypatch.setitem(modes.MODES, "floor", FLOOR)


@pytest.fixture
def run(cli, folder, concept_file):
    cli("directions", "build", "--model", folder, "--concept", concept_file, "--skip-calibration")
    return lambda *arguments: cli(*arguments, "--model", folder, "--device", "cpu")


def test_a_chat_is_what_a_hook_gives_and_its_log_verifies(run, cli, folder):
    result = run("generate", PROMPT, "--set", "mood=floor:1.5", "--max-tokens", 12, "--loop-guard", 1, "--json").json
    session, lanes = Path(result["session"]), result["lanes"]
    built, network = api.load(folder).build("mood", calibrate=False), tiny.network(folder)
    unit, least = torch.tensor(built.vector), records(session, "direction")[0]["midpoint"] + 1.5 * built.class_gap
    network.model.layers[built.layer].register_forward_hook(
        lambda module, inputs, it: it + (least - it @ unit).clamp(min=0)[..., None] * unit * (it.shape[1] == 1)
    )
    written = network.generate(
        torch.tensor([result["prompt_ids"]]), do_sample=False, max_new_tokens=12, repetition_penalty=1.0
    )
    assert lanes["steered"]["token_ids"] == written[0, -12:].tolist()
    assert len({tuple(lane["token_ids"]) for lane in lanes.values()}) == 3
    assert api.read_session(session)[0].schedule == {0: {"mood": "floor +1.5"}}
    assert "all 36 tokens match" in cli("replay", session, "--verify").out
    assert [cli("replay", session, "--export", f"out.{kind}").status for kind in ("html", "md", "csv")] == [0] * 3
    lines = records(session)
    next(line for line in lines if line["type"] == "state")["settings"]["mood"]["mode"] = "add"
    rewrite(session, lines)
    assert cli("replay", session, "--verify").status == 1


def test_a_batch_gives_the_replies_of_chats(run, folder):
    model, prompts, how = api.load(folder), [PROMPT, "Hello"], {"strengths": {"mood": "floor:2"}, "max_tokens": 8}
    alone = [lane.text for prompt in prompts for lane in model.generate(prompt, **how).lanes.values()]
    assert [row["text"] for row in model.generate_many(prompts, **how)] == alone


def test_it_is_calibrated_and_confirmed(run, concept_file, lenient):
    concept_file.write_text(concept_file.read_text() + "mode: floor\nscorer: {pattern: e}\n")
    built = run("directions", "build", "--concept", concept_file, "--json").json
    assert built["recommended"].startswith("floor:") and built["evidence"]["prompts"] == 12
    prompts = [f"Describe town {number}." for number in range(5)]
    goal = {"concept": "mood", "tuning": ["Hello"], "confirmation": prompts, "target": 0.5, "max_tokens": 8}
    Path("goal.yaml").write_text(yaml.safe_dump(goal))
    found = json.loads(run("confirm", "goal.yaml", "--set", "mood=recommended", "--json").out)
    assert (found["settings"]["mood"].split()[0], len(found["random"])) == ("floor", 19)
    assert found["strength"] == float(built["recommended"].removeprefix("floor:"))


def test_a_fader_that_is_calibrated_in_it_is_off_when_stepped_back_to_0():
    calibrated = structs.replace(direction(), recommended=1.0, recommended_as="floor")
    there = Fader(calibrated, Setting()).nudged(1, coarse=False)
    assert there.mode == "floor" and Fader(calibrated, there).nudged(-1, coarse=False) == Setting()
    assert Fader(direction(), there).nudged(-1, coarse=False) == Setting(0, mode="floor")
