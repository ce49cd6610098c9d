import functools
import itertools
import shutil
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import transformers
from msgspec import structs
from transformers.utils import chat_template_utils

from steertui.api.arguments import checked_options
from steertui.common.jobs import run_to_end
from steertui.engine.options import DEFAULTS
from steertui.engine.planning import plan
from steertui.engine.record.transcript import Transcript
from steertui.engine.requests import RewindRequest
from steertui.model.backends import sampling
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.chat.thinking import parts
from steertui.model.setup import LoadOptions
from steertui.runtime import conversation
from steertui.runtime.runtime import Runtime
from steertui.runtime.steerable_model import load_model
from steertui.runtime.visitors.handler import VisitorHandler
from steertui.runtime.visitors.queue import RequestQueue
from steertui.runtime.visitors.requests import TextAdded, Visitor, VisitorRequest
from steertui.scoring.judge import Judge
from steertui.sessions import consistency, export, reader
from steertui.sessions.earlier_prompts import as_logged
from steertui.trials.runner import Runner
from steertui.trials.trial import Trial
from tests import tiny
from tests.support import Chat, ask, findings, records, rewrite, state

ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"

# These have the quirks of the real templates that bear on thinking.
GRANITE = (
    "{% if messages[0].role != 'system' %}<|start|>system\nHelp."
    "{% if thinking %} Use <think></think> and <response></response>.{% endif %}<|end|>\n{% endif %}" + tiny.CHATML
)
GEMMA = (
    "{% if enable_thinking %}<|think|>{% endif %}{% for m in messages %}<|turn>{{ m.role }}\n{{ m.content }}<turn|>\n"
    "{% endfor %}<|turn>model\n{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}"
)
HARMONY = (
    "{% for m in messages %}<|start|>{{ m.role }}{% if m.role == 'assistant' %}" + FINAL + "{% else %}<|message|>"
    "{% endif %}{{ m.content }}<|end|>{% endfor %}<|start|>assistant"
)
# By family: its template, its special tokens, and a whole reply that thinks "hmm" and answers "Yes < no.".
FAMILIES = {
    "granite": (GRANITE, [], "<think>hmm</think><response>Yes < no.</response><|end|>"),
    "gemma": (
        GEMMA,
        ["<|think|>", "<|turn>", "<turn|>", "<|channel>", "<channel|>"],
        "<|channel>thought\nhmm<channel|>Yes < no.<turn|>",
    ),
    "harmony": (
        HARMONY,
        ["<|channel|>", "<|message|>", "<|return|>"],
        f"{ANALYSIS}hmm{NEXT}{FINAL}Yes < no.<|return|>",
    ),
    "mistral": (tiny.TOLD_TO_THINK, ["[THINK]", "[/THINK]"], "[THINK]hmm[/THINK]Yes < no.<|end|>"),
    "cohere": (
        tiny.CHATML + "{% if not enable_thinking %}<|START_THINKING|><|END_THINKING|>{% endif %}",
        ["<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"],
        "<|START_THINKING|>hmm<|END_THINKING|><|START_RESPONSE|>Yes < no.<|END_RESPONSE|><|end|>",
    ),
    "always open": (tiny.ALWAYS_THINKS, ["<think>", "</think>"], "hmm</think>Yes < no.<|end|>"),
    "special tags": (tiny.THINKING, ["<think>", "</think>"], "<think>\nhmm\n</think>\n\nYes < no.<|end|>"),
}
TEXTS = [
    ("think", "\n<think>a < b</think>\n\nYes.", "a < b", "Yes."),
    ("think", "<b>Use <think>.", "", "<b>Use <think>."),
    ("think", "<response>Yes.</response>", "", "<response>Yes.</response>"),
    ("granite", "<think>hmm</think>\n<response>\nYes.</response>\n", "hmm", "Yes."),
    ("granite", "<think>hmm</think>Yes.", "hmm", "Yes."),
    ("granite", "<response>Close it with </response> there.</response>", "", "Close it with </response> there."),
    ("granite3.2", "Here is my thought process:Here it is.Here is my response:\nYes.", "Here it is.", "Yes."),
    ("granite3.2", "Here's my thought process:hmm Here's my response: Yes.", "hmm ", "Yes."),
    ("granite3.2", "Here is my cat.", "", "Here is my cat."),
    ("gemma", "<|channel>thought\nhmm<channel|>Yes.", "\nhmm", "Yes."),
    ("gemma", "Yes.", "", "Yes."),
    ("mistral", "[THINK]a [b][/THINK]Yes.", "a [b]", "Yes."),
    ("cohere", "<|START_THINKING|>hmm<|END_THINKING|><|START_TEXT|>Yes.<|END_TEXT|>", "hmm", "Yes."),
    ("seed", "<seed:think>hmm</seed:think>Yes.", "hmm", "Yes."),
    ("harmony", f"{ANALYSIS}hmm{NEXT}{FINAL}Yes.", "hmm", "Yes."),
    ("harmony", f"{ANALYSIS}hmm{NEXT}<|channel|>final <|constrain|>json<|message|>[]", "hmm", "[]"),
    ("harmony", f"{ANALYSIS}a{NEXT}{ANALYSIS}b{NEXT}{FINAL}Yes.", f"a{NEXT}{ANALYSIS}b", "Yes."),
    ("harmony", "<|channel|>commentary to=python<|message|>1 + 1", "1 + 1", ""),
    ("harmony", f"{FINAL}Yes.", "", "Yes."),
    ("harmony", f"Yes.{NEXT}{ANALYSIS}hmm", "", "Yes."),
    ("harmony", "<|channel|>" + "arr " * 20, "arr " * 20, ""),
]


@pytest.mark.parametrize(("markers", "text", "thinking", "answer"), TEXTS, ids=range(len(TEXTS)))
def test_a_text_is_split_and_no_beginning_of_it_shows_what_is_later_taken_back(markers, text, thinking, answer):
    assert [text[part] for part in parts(text, markers, False, unfinished=False)] == [thinking, answer]
    for length in range(len(text) + 1):
        so_far = text[:length]
        if markers == "harmony" and so_far.count("<") > so_far.count(">"):
            continue  # Its markers are single tokens.
        thought, answered = (so_far[part] for part in parts(so_far, markers, False, unfinished=True))
        assert thinking.startswith(thought) and answer.startswith(answered), so_far
    assert (thought, answered) == (thinking, answer)


@pytest.fixture(scope="module")
def family_model(folder_of, tmp_path_factory):
    @functools.cache
    def model(family):
        template, special, _ = FAMILIES[family]
        folder = shutil.copytree(folder_of("llama"), tmp_path_factory.mktemp("family") / "model")
        tokenizer = tiny.tokenizer(template, pieces=family == "gemma")
        tokenizer.add_tokens(special, special_tokens=True)
        tokenizer.save_pretrained(folder)
        network = transformers.AutoModelForCausalLM.from_pretrained(folder)
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        network.generation_config = transformers.GenerationConfig(eos_token_id=1)
        network.save_pretrained(folder)
        return load_model(LoadOptions(str(folder), "cpu"))

    return model


@pytest.fixture
def dictate(monkeypatch):
    """Make every reply of a model the given text."""

    def dictated(model, text):
        ids = model.chat.encode(text)

        def draw(scores, query):
            scores = scores.copy()
            scores[ids[min(query.index, len(ids) - 1)]] = 1e4
            return scores

        monkeypatch.setattr(sampling, "draw", draw)

    return dictated


@pytest.mark.parametrize("family", FAMILIES)
def test_the_thinking_is_apart_in_stdout_json_and_exports(cli, family_model, dictate, family):
    model = family_model(family)
    dictate(model, FAMILIES[family][2])
    arguments = ["generate", "Hi", "--model", model.setup.model, "--thinking", "--max-tokens", 99]
    streamed, result = cli(*arguments), cli(*arguments, "--json").json
    assert streamed.out == "Yes < no.\n" and "hmm" in streamed.err and "<" not in streamed.err
    lanes = {(lane["thinking"], lane["text"], lane["ending"]) for lane in result["lanes"].values()}
    assert lanes == {("hmm", "Yes < no.", "end")}
    assert cli("replay", result["session"], "--export", "page.html").status == 0
    assert Path("page.html").read_text().count('</div>\n<div class="text">Yes &lt; no.</div>') == 3


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_answer_reaches_the_next_turn_and_both_turns_verify(family_model, dictate, family):
    model = family_model(family)
    dictate(model, FAMILIES[family][2])
    with closing(Chat(model)) as chat:
        chat.write(ask(thinking=True, max_tokens=99))
        second = chat.write(ask("More.", parent=0, thinking=True, max_tokens=99))
        transcript = reader.read(chat.path).transcript
    assert second.started.prompt_ids == model.chat.prompt("More.", "", [(ask().message, "Yes < no.")], thinking=True)
    assert findings(model, transcript) == [[], []]
    assert export.markdown(transcript).count("Thinking:") == 6


@pytest.mark.parametrize("family", FAMILIES)
def test_a_visitor_gets_no_thinking_and_no_marker_wherever_the_reply_is_cut(family_model, dictate, family):
    model, text = family_model(family), FAMILIES[family][2]
    dictate(model, text)
    for max_tokens in range(1, len(model.chat.encode(text)) + 1):
        queue, updates = RequestQueue(lambda: None), []
        options = functools.partial(ask(thinking=True).options.changed, max_tokens=max_tokens)
        handler = VisitorHandler(Runtime(model), queue, options, lambda event: None)
        queue.join(VisitorRequest(Visitor("API", ""), "Hi", updates.append))
        while handler.step():
            pass
        sent = "".join(update.text for update in updates if isinstance(update, TextAdded))
        assert "Yes < no.".startswith(sent)
    assert sent == "Yes < no."


@pytest.mark.parametrize("flags", [[], ["--thinking"]])
def test_a_whole_answer_that_only_begins_like_a_marker_is_printed(cli, model, dictate, flags):
    dictate(model, "<<|end|>")
    assert cli("generate", "Is 1 < or > 2?", "--model", model.setup.model, *flags).out == "<\n"


def test_markers_that_only_the_vocabulary_has_are_kept_and_split():
    tokenizer = tiny.tokenizer(tiny.INST, pieces=False)
    tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    chat, text = ChatFormat(tokenizer), "[THINK]hmm[/THINK]Yes."
    assert (
        chat.reply_text(chat.encode(text)) == text and text[parts(text, chat.markers(False), False, False)[1]] == "Yes."
    )


def test_a_trial_is_judged_only_by_the_answer_of_a_model_that_thinks_unasked(model, dictate):
    dictate(model, "<think>hmm</think>Yes.<|end|>")
    judge = Judge(lambda prompt, reply: float(reply == "Yes."), "", None)
    assert run_to_end(Runner(model, DEFAULTS, watch=True).traits([Trial("Hi")], judge)) == [(1, 0)]


def test_harmony_without_thinking_starts_in_the_final_channel(family_model):
    chat = family_model("harmony").chat
    assert chat.decode(chat.prompt("Hi"), special=True).endswith(f"<|start|>assistant{FINAL}")
    assert chat.decode(chat.prompt("Hi", thinking=True), special=True).endswith("<|start|>assistant")


def test_granite_is_asked_to_think_under_a_system_prompt_too(family_model):
    chat = family_model("granite").chat
    thinking, not_thinking = (chat.decode(chat.prompt("Hi", "Be brief.", thinking=on)) for on in (True, False))
    assert "<think>" in thinking and "user\nBe brief.\n\nHi" in thinking
    assert not_thinking == "system\nBe brief.\nuser\nHi\nassistant\n"
    assert (chat.markers(thinking=True), chat.markers(thinking=False)) == ("granite", "think")


@pytest.mark.parametrize(
    ("template", "can_think"),
    [
        (tiny.DATED, False),
        (None, False),
        ("{% set answer = messages[-1].content.split('</think>')[-1] %}" + tiny.CHATML, True),
        *((template, True) for template, _, _ in FAMILIES.values()),
    ],
    ids=range(3 + len(FAMILIES)),
)
def test_a_template_has_a_thinking_mode_if_it_has_a_switch_or_knows_the_markers(template, can_think):
    assert ChatFormat(tiny.tokenizer(template, False)).can_think == can_think


@pytest.mark.parametrize(
    ("family", "text", "answer"),
    [
        ("granite", "<think>hmm</think><response>Yes < no.</response>", "<response>Yes < no.</response>"),
        ("gemma", "thought\nhmmYes < no.", "thought\nhmmYes < no."),
        ("harmony", "analysishmm", "analysishmm"),
        ("mistral", "hmmYes < no.", "hmmYes < no."),
    ],
)
def test_replies_that_were_logged_without_their_markers_verify_and_branch_as_they_were(
    family_model, dictate, monkeypatch, family, text, answer
):
    def plan_without_markers(model, *arguments):
        logged = {"markers": "think" if family == "mistral" else None, "steertui": "", "prompt_version": 1}
        earlier = as_logged(model, structs.replace(plan(model, *arguments), **logged))
        return structs.replace(plan(earlier, *arguments), **logged)

    model = family_model(family)
    dictate(model, FAMILIES[family][2])
    with closing(Chat(model)) as chat:
        with monkeypatch.context() as patch:
            patch.setattr(conversation, "plan", plan_without_markers)
            first = chat.write(ask(thinking=True, max_tokens=99))
            second = chat.write(ask("More.", parent=0, max_tokens=99))
        branch = chat.write(RewindRequest(0, 2))
        chat.write(ask("Again.", parent=1, thinking=True, max_tokens=99))
        transcript = reader.read(chat.path).transcript
    assert first.text() == branch.text() == text
    assert answer in model.chat.decode(second.started.prompt_ids)
    assert "Use <think>" not in model.chat.decode(first.started.prompt_ids)
    assert not model.chat.decode(second.started.prompt_ids, special=True).endswith(FINAL)
    assert findings(model, transcript) == [[]] * 4


def test_a_log_that_names_other_markers_does_not_verify(cli, model):
    with closing(Chat(model)) as chat:
        chat.write(ask())
        path = chat.path
    lines = records(path)
    lines[1]["markers"] = "granite"
    rewrite(path, lines)
    assert "wrong about the markers" in cli("replay", path, "--verify").out


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "asks_to_think", "reply", "end"),
    [
        ("HuggingFaceTB/SmolLM3-3B", "Mode: /think", "<think>\nhmm\n</think>\nYes.", "<|im_end|>"),
        (
            "ibm-granite/granite-3.3-2b-instruct",
            "between <think></think>",
            "<think>hmm</think><response>Yes.</response>",
            "<|end_of_text|>",
        ),
    ],
    ids=["smol3b", "granite2b"],
)
def test_real_templates_think_when_asked_and_verify_on_a_later_day(model, monkeypatch, name, asks_to_think, reply, end):
    class NextYear(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=400)

    chat = ChatFormat(transformers.AutoTokenizer.from_pretrained(name))
    model, transcript = replace(model, chat=chat), Transcript()
    assert chat.can_think and chat.turn_end() == set(chat.encode(end))
    for thinking, system, history in itertools.product([False, True], ["", "Be brief."], [(), (("First.", "Yes."),)]):
        request = replace(ask("Second.", thinking=thinking, system=system), history=history)
        started = plan(model, transcript, request, state())
        transcript.apply(started)
        prompt = chat.decode(started.prompt_ids, special=True)
        assert (asks_to_think in prompt) == thinking and not started.starts_thinking
        assert all(text in prompt for text in (system, *itertools.chain(*history), "Second."))

    ids = chat.encode(reply + end)
    for count in range(len(ids) + 1):
        text = chat.reply_text(ids[:count])
        thought, answer = (text[part] for part in parts(text, chat.markers(thinking=True), False, unfinished=True))
        assert "hmm".startswith(thought.strip()) and "Yes.".startswith(answer)
    assert (thought.strip(), answer) == ("hmm", "Yes.")

    today = chat.prompt("Hi")
    monkeypatch.setattr(chat_template_utils, "datetime", NextYear)
    assert chat.prompt("Hi") != today
    assert {consistency.wrong_prompt(model, transcript, logged) for logged in transcript.replies} == {""}


def test_a_gguf_without_sampling_keys_thinks_with_the_settings_of_qwen3s_model_card(cli, gguf_of):
    arguments = ["generate", "Hi", "--model", gguf_of("experts"), "--max-tokens", 1, "--json"]
    thinking, plain = (cli(*arguments, *flags).json["options"] for flags in (["--thinking"], []))
    assert [thinking[name] for name in ("temperature", "top_p", "top_k")] == [0.6, 0.95, 20]
    assert plain["temperature"] == 0


@pytest.mark.parametrize(
    ("flags", "config", "limit"),
    [([], "", 512), (["--thinking"], "", 8192), ([], "thinking: yes", 8192), (["--thinking"], "max_tokens: 512", 512)],
)
def test_thinking_gets_more_tokens_unless_a_limit_is_given(cli, model, dictate, home, flags, config, limit):
    dictate(model, "<|end|>")
    home.mkdir(exist_ok=True)
    (home / "config.yaml").write_text(config)
    result = cli("generate", "Hi", "--model", model.setup.model, "--json", *flags)
    assert result.json["options"]["max_tokens"] == limit


def test_thinking_gets_more_tokens_in_python_too():
    limits = [checked_options(DEFAULTS, {"thinking": True} | it).max_tokens for it in ({}, {"max_tokens": 512})]
    assert limits == [8192, 512]
