"""The samples and the small templates here are model-written, after each family's own chat template."""

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from steertui.model.chat.chat_format import ChatFormat, TextStream
from steertui.model.chat.messages import Message, Tool, ToolCall, ToolChat
from steertui.model.chat.tool_formats import FORMATS
from tests import tiny

TOOLS = (Tool("find", "Finds.", {"properties": {"zip": {"type": "string"}, "days": {"type": "array"}}}), Tool("now"))
FIND, NOW = ToolCall("find", {"zip": "8001", "days": [1, {"all": True}]}), ToolCall("now", {})
ARGUMENTS = '{"zip": "8001", "days": [1, {"all": true}]}'
AS_JSON = f'{{"name": "find", "arguments": {ARGUMENTS}}}'
REPLIES = [
    ("hermes", f'So.\n<tool_call>\n{AS_JSON}\n</tool_call>\n<tool_call>{{"name": "now"}}</tool_call>', [FIND, NOW]),
    (
        "qwen xml",
        '<tool_call>\n<function=find>\n<parameter=zip>\n8001\n</parameter>\n<parameter=days>\n[1, {"all": true}]\n'
        "</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=now>\n</function>\n</tool_call>",
        [FIND, NOW],
    ),
    ("granite", f'<|tool_call|>[{AS_JSON}, {{"name": "now", "arguments": "{{}}"}}]', [FIND, NOW]),
    ("granite", f" [{AS_JSON}]", [FIND]),
    ("mistral list", f"[TOOL_CALLS] [{AS_JSON}]", [FIND]),
    ("mistral", f"[TOOL_CALLS]find[ARGS]{ARGUMENTS}[TOOL_CALLS]now[CALL_ID]abcdefghi[ARGS]{{}}", [FIND, NOW]),
    ("llama", AS_JSON.replace("arguments", "parameters"), [FIND]),
    ("llama", '{"name": "Ann", "age": 3}', []),
    (
        "gemma",
        '<|tool_call>call:find{days:[1,{all:true}],zip:<|"|>8001<|"|>}<tool_call|><|tool_call>call:now{}<tool_call|>',
        [FIND, NOW],
    ),
    (
        "gemma",
        '<|tool_call>call:now{a:<|"|><|"|>,b:<|"|>c: "d"<|"|>}<tool_call|>',
        [ToolCall("now", {"a": "", "b": 'c: "d"'})],
    ),
    (
        "harmony",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.find "
        f"<|constrain|>json<|message|>{ARGUMENTS}",
        [FIND],
    ),
    (
        "hermes",
        '<tool_call>{"name": "now", "arguments": {"a": "<tool_call>"}}',
        [ToolCall("now", {"a": "<tool_call>"})],
    ),
    ("hermes", '<tool_call>{"name": "now", "arguments": {"a": NaN}}', []),
    ("hermes", '<tool_call>{"name": "now", "arguments": {"a": "\\ud800"}}', []),
    ("hermes", "<tool_call>" + "[" * 5000, []),
]
CALLS_IN_TEMPLATES = {
    "hermes": "<tool_call>{{ f | tojson }}</tool_call>",
    "qwen xml": "<tool_call>\n<function={{ f.name }}>\n<parameter=text>\n{{ f.arguments.text }}\n</parameter>",
    "mistral list": "[TOOL_CALLS][{{ f | tojson }}]",
    "mistral": "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}",
    "llama": '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }} }',
    "gemma": "<|tool_call>call:{{ f.name }}{ text:{{ f.arguments.text }} }<tool_call|>",
    "harmony": "to=functions.{{ f.name }}<|message|>{{ f.arguments | tojson }}",
    None: "<tool_call>{{ f.name }}<arg_value>{{ f.arguments.text }}</arg_value></tool_call>",
}


@pytest.mark.parametrize(("name", "reply", "calls"), REPLIES, ids=range(len(REPLIES)))
def test_each_familys_calls_are_read(name, reply, calls):
    assert FORMATS[name].calls_in(reply, TOOLS) == calls


@given(
    sample=st.sampled_from(REPLIES[:-1]), start=st.integers(0, 200), length=st.integers(0, 200), new=st.text(max_size=3)
)
def test_a_damaged_reply_gives_only_calls_of_tools_on_offer(sample, start, length, new):
    name, reply, _ = sample
    calls = FORMATS[name].calls_in(reply[:start] + new + reply[start + length :], TOOLS)
    assert all(call.name in ("find", "now") and call.arguments_json().startswith("{") for call in calls)


@pytest.mark.parametrize("name", CALLS_IN_TEMPLATES)
def test_a_templates_format_is_known_by_how_it_writes_a_call(name):
    calls = "{% for m in messages %}{% for f in m.tool_calls | map(attribute='function') %}"
    calls += CALLS_IN_TEMPLATES[name] + "{% endfor %}{% endfor %}"
    tool_format = ChatFormat(tiny.tokenizer("{{ (tools or []) | tojson }}" + tiny.CHATML + calls, False)).tool_format
    assert (tool_format and tool_format.start) == (name and FORMATS[name].start)
    assert ChatFormat(tiny.tokenizer(tiny.CHATML + calls, False)).tool_format is None


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("HuggingFaceTB/SmolLM3-3B", f"<tool_call>\n{AS_JSON}\n</tool_call>"),
        ("ibm-granite/granite-3.3-2b-instruct", f"<|tool_call|>[{AS_JSON}]"),
    ],
    ids=["smol3b", "granite2b"],
)
def test_real_templates_that_leave_calls_out_still_get_them(name, written):
    chat = ChatFormat(transformers.AutoTokenizer.from_pretrained(name))
    messages = (Message("user", "Where?"), Message("assistant", "", (FIND,)), Message("tool", "Zurich", result_of=FIND))
    prompt = chat.decode(chat.prompt("", "Be brief.", tool_chat=ToolChat(TOOLS, messages)), special=True)
    instructions, _, rest = prompt.partition("Where?")
    assert all(text in instructions for text in ("Be brief.", "Finds.", chat.tool_format.openers[0]))
    assert rest.index(written) < rest.index("Zurich")
    text = "".join(map(TextStream(chat, chat.tool_format.openers).add, chat.encode(written)))
    assert text == written and chat.tool_format.calls_in(text, TOOLS) == [FIND]
