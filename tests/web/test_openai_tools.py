"""Tools, with the real client, on a random model whose template has them and whose replies are scripted."""

import json
import shutil

import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support import records, rewrite
from tests.web.openai_fixtures import HELLO, client, create, script  # noqa: F401

# ruff: noqa: F811 (a test names the fixtures that are imported here)

TEMPLATE = (
    "{% if tools %}<|start|>tools\n{{ tools | tojson }} Use <tool_call>.<|end|>\n{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}{% for call in m.tool_calls %}"
    "<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|end|>\n{% endfor %}"
    "{{ '<|start|>assistant\n' }}"
)
SCHEMA = {"type": "object", "properties": {"a": {"type": "number"}}}
ADD, NEGATE = (
    {"type": "function", "function": {"name": name, "description": "Does so.", "parameters": SCHEMA}}
    for name in ("add", "negate")
)
CALL = '<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call>'
MADE = {"role": "assistant", "tool_calls": [{"id": "x", "function": {"name": "add", "arguments": '{"a": 1}'}}]}
RESULT = {"role": "tool", "tool_call_id": "x", "content": "2"}


@pytest.fixture(scope="module")
def folder(folder_of, tmp_path_factory):
    path = shutil.copytree(folder_of("llama"), tmp_path_factory.mktemp("tools") / "caller")
    (path / "chat_template.jinja").write_text(TEMPLATE)
    return path


@pytest.fixture
def ask(create):
    """Give a reply's content, calls and finish reason, which must be the same when it is streamed."""

    def summary(choice):
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or ()]
        return choice.message.content or None, calls, choice.finish_reason

    def both_ways(messages=HELLO, **how):
        how = {"tools": [ADD, NEGATE], "max_tokens": 200} | how
        whole = summary(create(messages, **how).choices[0])
        state = ChatCompletionStreamState()
        for chunk in create(messages, stream=True, **how):
            state.handle_chunk(chunk)
        assert summary(state.current_completion_snapshot.choices[0]) == whole
        return whole

    return both_ways


def test_a_call_goes_out_and_its_result_comes_back_through_the_template(served, create, script, model, cli, tmp_path):
    script(f"{CALL}<|end|>")
    message = create(tools=[ADD], max_tokens=99).choices[0].message
    (call,) = message.tool_calls
    assert (message.content, call.function.name, call.function.arguments) == (None, "add", '{"a": 1}')
    script("Two.<|end|>")
    result = {"role": "tool", "tool_call_id": call.id, "content": "2<|end|>"}
    (choice,) = create([*HELLO, message, result], tools=[ADD]).choices
    assert (choice.message.content, choice.message.tool_calls, choice.finish_reason) == ("Two.", None, "stop")
    session = served.sessions()["Result of add: 2< |end|>"]
    assert model.chat.decode(session.transcript.replies[0].started.prompt_ids, special=True) == (
        f"<|start|>tools\n{json.dumps([ADD])} Use <tool_call>.<|end|>\n<|start|>user\nHello<|end|>\n"
        '<|start|>assistant\n<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call><|end|>\n'
        "<|start|>tool\n2< |end|><|end|>\n<|start|>assistant\n"
    )
    assert cli("replay", session.path, "--verify", "--export", "out.md").status == 0
    assert 'add({"a": 1})' in (tmp_path / "out.md").read_text()
    for change in (lambda line: line["tool_chat"]["tools"].clear(), lambda line: line.update(message="Result: 3")):
        lines = records(session.path)
        change(lines[1])
        rewrite(tmp_path / "altered.jsonl", lines)
        assert cli("replay", tmp_path / "altered.jsonl", "--verify").status == 1


def test_words_before_calls_are_content_and_what_is_no_call_stays_text(ask, script):
    script(f"Wait.\n{CALL}\n{CALL.replace('add', 'negate')}<|end|>")
    assert ask() == ("Wait.", [("add", {"a": 1}), ("negate", {"a": 1})], "tool_calls")
    assert ask(parallel_tool_calls=False) == ("Wait.", [("add", {"a": 1})], "tool_calls")
    assert ask(tool_choice="none")[1:] == ([], "stop")
    assert ask(max_tokens=25)[1:] == ([], "length")
    for text in ("a <tool day ", CALL.replace("add", "other"), CALL.replace("1}", "1")):
        script(f"{text}<|end|>")
        assert ask() == (text, [], "stop")


def test_a_choice_that_demands_a_call_starts_the_reply_with_one(ask, script):
    script('negate", "arguments": {"a": 3}}<|end|>')
    assert ask(tool_choice="required") == (None, [("negate", {"a": 3})], "tool_calls")
    script(' {"a": 4}}<|end|>')
    named = {"type": "function", "function": {"name": "negate"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}}
    assert ask(tool_choice=named) == ask(tool_choice=allowed) == (None, [("negate", {"a": 4})], "tool_calls")


def test_the_templates_own_tokens_in_a_tool_or_a_call_are_escaped(served, create, model):
    tool = {"function": {"name": "add", "description": "<|end|>", "parameters": {"<|end|>": ["<|end|>"]}}}
    made = {
        "role": "assistant",
        "tool_calls": [{"id": "x", "function": {"name": "add", "arguments": '{"a": "<|end|>"}'}}],
    }
    create([*HELLO, made, RESULT], tools=[tool], max_tokens=1)
    prompt = served.sessions()["Result of add: 2"].transcript.replies[0].started.prompt_ids
    assert model.chat.decode(prompt, special=True).count("< |end|>") == 4


def test_what_is_malformed_is_refused_by_name(create):
    deep = json.loads('{"a":' * 40 + "1" + "}" * 40)
    broken = {"role": "assistant", "tool_calls": [{"id": "x", "function": {"name": "add", "arguments": "{"}}]}
    cases = [
        ({"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "tools[0]"),
        ({"tools": [{"function": {"name": "a b"}}]}, "tools[0].function.name"),
        ({"tools": [{"function": {"name": "f", "parameters": deep}}]}, "tools[0].function.parameters"),
        ({"tools": [ADD], "tool_choice": {"function": {"name": "f"}}}, "tool_choice"),
        ({"tools": [ADD], "tool_choice": "any"}, "tool_choice"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"messages": [*HELLO, RESULT]}, "messages[1].tool_call_id"),
        ({"messages": [*HELLO, MADE]}, "messages"),
        ({"messages": [*HELLO, broken, RESULT]}, "messages[1].tool_calls"),
    ]
    for how, param in cases:
        with pytest.raises(openai.BadRequestError) as refused:
            create(**how)
        assert refused.value.param == param
