"""End to end on SmolLM2-135M-Instruct, through the command line and with default settings."""

from statistics import fmean

import pytest
import torch
import transformers

from steertui.common import paths
from steertui.concepts import prompt_sets
from steertui.concepts.concept import Concept
from steertui.directions.manager import DirectionManager
from steertui.engine.lanes import STEERED
from steertui.inputs.yaml_file import read_yaml
from steertui.model.setup import LoadOptions
from steertui.model.sources.source import parse
from steertui.runtime.conversation import Conversation
from steertui.runtime.steerable_model import load_model
from steertui.steering.state import Setting, Steering
from tests.support import CONTROL, ask

pytestmark = pytest.mark.real

JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
UNSEEN = (
    "Describe a morning at the post office.",
    "What is it like to live in a big city?",
    "Tell me about winter.",
    "Write a few lines about a train journey.",
    "Describe a Sunday afternoon.",
    "What is it like to be a teacher?",
    "Tell me about an old house.",
    "Describe a family dinner.",
    "What is it like to travel alone?",
    "Write a diary entry about today.",
    "Describe a walk along a river.",
    "Tell me about the life of a sailor.",
)


def test_joy_moves_positivity_and_its_control_does_not(cli):
    joy = read_yaml(paths.shipped("directions") / "joy.yaml", Concept)
    assert not set(UNSEEN) & {*joy.building_prompts(), *prompt_sets.CALIBRATION, *prompt_sets.VERDICT}
    ends = cli("directions", "build", "--model", "tiny", "--concept", "joy", "--json").json["range"]

    model, steering = load_model(LoadOptions("tiny")), Steering()
    DirectionManager(model, steering, lambda status: None, hurry=False).require("joy")
    conversation, judge = Conversation(model, steering, lambda event: None), transformers.pipeline(model=JUDGE)
    positivity = []
    for strength in ends:
        steering.set({"joy": Setting(strength)})
        replies = []
        for prompt in UNSEEN:
            replies.append(conversation.start(ask(prompt, max_tokens=48)))
            while conversation.busy:
                conversation.step()
        judged = {lane: judge([reply.text(lane) for reply in replies]) for lane in (STEERED, CONTROL)}
        positivity.append(
            {
                lane: fmean(it["score"] if it["label"] == "POSITIVE" else 1 - it["score"] for it in verdicts)
                for lane, verdicts in judged.items()
            }
        )
    conversation.close()
    low, high = positivity
    print(f"range {ends}; positivity by lane from {low} to {high}")
    moved = high[STEERED] - low[STEERED]
    assert moved >= 0.5
    assert abs(high[CONTROL] - low[CONTROL]) < moved / 2


def test_the_plain_lane_is_generate_and_the_session_verifies(cli):
    arguments = ["--model", "tiny", "--device", "cpu", "--at", "20:pirate=2", "--max-tokens", 48, "--json"]
    result = cli("generate", "Tell me about winter.", *arguments).json
    steered, plain = (result["lanes"][lane]["token_ids"] for lane in ("steered", "plain"))

    tokenizer = transformers.AutoTokenizer.from_pretrained(parse("tiny").name)
    network = transformers.AutoModelForCausalLM.from_pretrained(parse("tiny").name, dtype=torch.float32)
    messages = [{"role": "user", "content": "Tell me about winter."}]
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    written = network.generate(**inputs, do_sample=False, max_new_tokens=48)
    assert plain == written[0, inputs["input_ids"].shape[1] :].tolist()
    assert steered[:20] == plain[:20] and steered != plain
    assert cli("replay", result["session"], "--verify").status == 0
