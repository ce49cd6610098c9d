"""What the user wrote reaches the model, whatever its chat template is like."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import transformers
from msgspec import structs

from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.concepts.concept import Concept
from steertui.directions import prepare
from steertui.directions.building.examples import examples_of
from steertui.directions.storage import listing
from steertui.inputs.yaml_file import read_yaml
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from tests import gguf_writer, tiny
from tests.support import records, rewrite

TOY = Path(__file__).parents[1] / "stored" / "toy"
EARLIER = Path(__file__).with_name("earlier_prompts")
"""Logs that e08c4cf wrote with the toy model, each under the template of its name, and `BOS` from a GGUF of it."""
CHAT = (
    "<|start|>system\nBe brief.<|end|>\n<|start|>user\nOne<|end|>\n<|start|>assistant\nTwo<|end|>\n<|start|>user\nThree"
)
OPEN = "<|end|>\n<|start|>assistant\n"


def text_of(template, *conversation, **options):
    chat = ChatFormat(tiny.tokenizer(template, pieces=False))
    return chat.decode(chat.prompt(*conversation, **options), special=True)


@pytest.mark.parametrize(
    "template",
    [tiny.IN_PARTS, tiny.USER_IN_PARTS, tiny.CHATML.replace("m.content", "m.content[0]['text'] + ''")],
    ids=["every role", "only the user", "fails on a text"],
)
def test_a_template_that_reads_lists_of_parts_gets_the_whole_chat(template):
    assert text_of(template, "Three", "Be brief.", [("One", "Two")]) == CHAT + OPEN


def test_a_template_that_loses_the_message_is_refused_at_load(cli, tmp_path):
    result = cli("generate", "Hi", "--model", tiny.with_template(TOY, tmp_path / "it", tiny.NO_MESSAGE))
    assert result.status == 2 and "leaves the user's message out" in result.err


def test_a_system_prompt_that_would_take_the_messages_place_goes_into_it():
    assert text_of("{{ messages[0].content }}>", "Hi", "Be brief.") == "Be brief.\n\nHi>"


def test_earlier_turns_that_the_template_would_lose_are_refused():
    with pytest.raises(UserError, match="leaves earlier turns out"):
        text_of("{{ messages[-1].content }}>", "Three", "Be brief.", [("One", "Two")])


@pytest.mark.parametrize(
    ("template", "thinking", "answering"),
    [
        (tiny.ALWAYS_THINKS, "<think>\n", "<think>\n\n</think>\n\n"),
        (tiny.CHATML + "<|START_THINKING|>", "<|START_THINKING|>", "<|START_THINKING|><|END_THINKING|>"),
        (tiny.TOLD_TO_THINK, "", "[THINK][/THINK]"),
        (tiny.THINKING, "", "<think>\n\n</think>\n\n"),
        (tiny.CHATML, "", ""),
    ],
    ids=range(5),
)
def test_a_prefill_comes_after_the_thinking_and_thinking_gets_the_templates_own_prompt(template, thinking, answering):
    assert text_of(template, "Is <think> a tag?", prefill="Well").endswith(f"a tag?{OPEN}{answering}Well")
    assert text_of(template, "Hi", thinking=True).endswith(f"Hi{OPEN}{thinking}")


def test_a_model_that_its_default_system_prompt_tells_to_think_is_told_so_under_the_users_too():
    assert "First [THINK]plan[/THINK].<|end|>\n<|start|>user\nBe brief.\n\nHi" in text_of(
        tiny.TOLD_TO_THINK, "Hi", "Be brief.", thinking=True
    )


def test_a_concepts_examples_are_read_as_answers(tmp_path, concept_file):
    model = load_model(LoadOptions(str(tiny.with_template(TOY, tmp_path / "it", tiny.ALWAYS_THINKS))))
    example = run_to_end(examples_of(model, read_yaml(concept_file, Concept)))[0][0][0]
    assert model.chat.decode(example.context + example.span).endswith("</think>\n\nThe day is wonderful!")


@pytest.mark.parametrize(
    ("template", "add_bos", "count"),
    [(tiny.CHATML, True, 1), (tiny.DATED, True, 1), (tiny.CHATML, False, 0)],
    ids=range(3),
)
def test_a_gguf_prompt_starts_with_one_bos_if_the_file_asks_for_it(gguf_of, tmp_path, template, add_bos, count):
    folder = tiny.with_template(TOY, tmp_path / "it", template)
    path = gguf_writer.convert(folder, tmp_path / "it.gguf", change=lambda it: it.add_add_bos_token(add_bos))
    own = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": "Hi"}], add_generation_prompt=True, return_dict=False
    )
    assert load_model(LoadOptions(str(path))).chat.prompt("Hi") == (0,) * count + tuple(it for it in own if it != 0)


@pytest.mark.parametrize("name", ["IN_PARTS", "NO_MESSAGE", "ALWAYS_THINKS", "TOLD_TO_THINK", "BOS"])
def test_a_log_whose_prompt_was_made_the_earlier_way_verifies_and_only_as_such(cli, request, tmp_path, name):
    model = tiny.with_template(TOY, tmp_path / "it", getattr(tiny, name, tiny.CHATML))
    if name == "BOS":
        request.getfixturevalue("gguf_of")
        model = gguf_writer.convert(model, tmp_path / "it.gguf")
    log = Path(shutil.copy(EARLIER / f"{name}.jsonl", tmp_path))
    assert cli("replay", log, "--verify", "--model", model).status == 0
    if name != "NO_MESSAGE":
        rewrite(log, [line | {"prompt_version": 2} if line["type"] == "reply" else line for line in records(log)])
        assert "not what the logged prompt tokens say" in cli("replay", log, "--verify", "--model", model).out


@pytest.mark.parametrize("name", ["IN_PARTS", "ALWAYS_THINKS", "TOLD_TO_THINK"])
def test_directions_that_were_built_on_other_prompts_are_not_used(name):
    earlier = records(EARLIER / f"{name}.jsonl", "reply")[0]["setup"]["template"]
    assert ChatFormat(tiny.tokenizer(getattr(tiny, name), pieces=False)).digest.startswith(f"{earlier}+")


def test_a_ggufs_direction_from_before_it_got_its_bos_is_listed_as_out_of_use(gguf_of, concept_file, cli):
    options = LoadOptions(str(gguf_of("experts")))
    model = load_model(options)
    earlier = replace(model, setup=structs.replace(model.setup, template=model.setup.template.removesuffix("+bos")))
    for it in (model, earlier):
        run_to_end(prepare.build_and_store(it, read_yaml(concept_file, Concept)))
    in_use, kept = listing.stored_directions(options)
    assert [[it.provenance.setup for it in group.values()] for group in (in_use, kept)] == [
        [model.setup],
        [earlier.setup],
    ]
