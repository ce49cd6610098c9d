"""With the real client. Its types are generated from the API's published schema, and here it enforces them."""

import numpy as np
import openai
import pytest

from steertui.engine.lanes import STEERED
from steertui.steering import pushes
from tests import tiny
from tests.support import PLAIN, records, rewrite
from tests.web.openai_fixtures import HELLO, client, create, script  # noqa: F401

# ruff: noqa: F811 (a test names the fixtures that are imported here)


def text(completion):
    return completion.choices[0].message.content


def test_the_model_is_listed_and_another_is_not_found(client, folder):
    assert [it.id for it in client.models.list()] == [client.models.retrieve(folder.name).id] == [folder.name]
    with pytest.raises(openai.NotFoundError) as refused:
        client.chat.completions.create(model="gpt-4", messages=HELLO)
    assert refused.value.code == "model_not_found"


def test_streamed_or_not_it_is_the_logged_reply_under_the_desks_faders(served, create, cli):
    served.change(faders={"joy": {"value": 9}})
    whole = create(max_completion_tokens=12)
    (session,) = served.sessions().values()
    reply = session.transcript.replies[0]
    *chunks, last = create(max_tokens=12, stream=True, stream_options={"include_usage": True})
    assert (
        text(whole) == reply.text() == "".join(it.choices[0].delta.content or "" for it in chunks) != reply.text(PLAIN)
    )
    assert [it.choices[0].finish_reason for it in (*chunks[-2:], whole)] == [None, "length", "length"]
    assert chunks[0].choices[0].delta.role == "assistant" and last.choices == [] and len({it.id for it in chunks}) == 1
    counts = len(reply.started.prompt_ids), 12, len(reply.started.prompt_ids) + 12
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens, whole.usage.total_tokens) == counts
    assert last.usage == whole.usage and cli("replay", session.path, "--verify").status == 0


def test_a_reply_that_ends_by_itself_stops(served, create):
    create()
    model = served.service._scheduler.runtime.model
    object.__setattr__(
        model, "end_tokens", frozenset(served.sessions()["Hello"].transcript.replies[0].ids[STEERED][5:6])
    )
    assert create().choices[0].finish_reason == "stop"


def test_history_a_system_prompt_and_parts_make_the_prompt(served, create, model):
    served.change(system="The desk's.")
    parts = [{"type": "text", "text": "And"}, {"type": "text", "text": "then?"}]
    create(
        [
            {"role": "developer", "content": "Be brief."},
            *HELLO,
            {"role": "assistant", "content": "Hi."},
            {"role": "user", "content": parts},
        ]
    )
    started = served.sessions()["And\nthen?"].transcript.replies[0].started
    assert started.prompt_ids == model.chat.prompt("And\nthen?", "Be brief.", [("Hello", "Hi.")])
    assert started.history == (("Hello", "Hi."),)


def test_a_last_message_by_the_assistant_is_continued(served, create, model, cli):
    answer = create([*HELLO, {"role": "assistant", "content": "I am<|end|>"}])
    session = served.sessions()["Hello"]
    reply = session.transcript.replies[0]
    assert model.chat.decode(reply.started.prompt_ids, special=True).endswith("<|start|>assistant\nI am< |end|>")
    assert text(answer) == reply.text() and cli("replay", session.path, "--verify").status == 0
    assert text(create([*HELLO, {"role": "assistant", "content": ""}])) == text(create()) != text(answer)


def test_a_name_stands_before_a_users_text_and_before_others_that_it_tells_apart(served, create):
    def said(role, name):
        return {"role": role, "name": name, "content": "Hi"}

    create([said("user", "Ann"), said("assistant", "Bot"), said("user", "Bo")])
    create([said("user", "Ann"), said("assistant", "Bot"), said("assistant", "Cat"), said("user", "Di")])
    histories = {last: session.transcript.replies[0].started.history for last, session in served.sessions().items()}
    assert histories == {"Bo: Hi": (("Ann: Hi", "Hi"),), "Di: Hi": (("Ann: Hi", "Bot: Hi\n\nCat: Hi"),)}


def test_logprobs_are_those_of_transformers_under_the_push_streamed_or_not(served, create, folder, cli):
    served.change(faders={"joy": {"value": 9}})
    how = {"logprobs": True, "top_logprobs": 3, "temperature": 1.5, "seed": 3}
    (choice,) = create(**how).choices
    session = served.sessions()["Hello"]
    reply, listed = session.transcript.replies[0], choice.logprobs.content
    prompt, ids = reply.started.prompt_ids, reply.ids[STEERED]
    push, pushed = pushes.steered(reply.state_at(1)), range(len(prompt) - 1, len(prompt) + 20)
    logits = tiny.hooked_logits(tiny.network(folder), 4, (*prompt, *ids), push, pushed)
    expected = logits[len(prompt) - 1 : -1].log_softmax(-1)
    np.testing.assert_allclose([token.logprob for token in listed], expected[range(20), ids], atol=1e-3)
    top = [[other.logprob for other in token.top_logprobs] for token in listed]
    np.testing.assert_allclose(top, expected.topk(3).values, atol=1e-3)
    whole_bytes = bytes(byte for token in listed for byte in token.bytes or ())
    assert whole_bytes.decode(errors="replace").rstrip("\ufffd") == choice.message.content
    chunks = [chunk.choices[0] for chunk in create(stream=True, **how)]
    assert [token for chunk in chunks if chunk.logprobs for token in chunk.logprobs.content] == listed
    assert cli("replay", session.path, "--verify").status == 0
    assert create().choices[0].logprobs is None
    assert [token.top_logprobs for token in create(logprobs=True).choices[0].logprobs.content] == [[]] * 20


@pytest.mark.parametrize(
    ("reply", "stop", "content"),
    [
        ("<think>sad</think>the day<|end|>", None, "the day"),
        ("<think>sad</think> the day<|end|>", None, "the day"),
        ("the day is sad", " is", "the day"),
        ("the day is sad", "ay", "the d"),
        ("the day is sad", "y is", "the da"),
        ("the day is sad<|end|>", "y was", "the day is sad"),
        ("é the 季 day", "季", "é the "),
    ],
)
def test_logprobs_cover_the_content_and_no_more(create, script, reply, stop, content):
    script(reply)
    (choice,) = create(logprobs=True, stop=stop, max_tokens=40).choices
    listed = choice.logprobs.content
    assert choice.message.content == b"".join(bytes(token.bytes) for token in listed).decode() == content
    chunks = [chunk.choices[0] for chunk in create(logprobs=True, stop=stop, max_tokens=40, stream=True)]
    assert [token for chunk in chunks if chunk.logprobs for token in chunk.logprobs.content] == listed


def test_a_stop_string_ends_the_reply_before_it(create):
    whole = text(create())
    stop = whole[9:13]
    stopped, chunks = create(stop=["never", stop]), list(create(stop=stop, stream=True))
    assert text(stopped) == whole[: whole.index(stop)] == "".join(it.choices[0].delta.content or "" for it in chunks)
    assert stopped.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "stop"
    assert stopped.usage.completion_tokens < 20


def test_samples_differ_unless_they_have_a_seed(create):
    assert text(create(temperature=2, seed=-5)) == text(create(temperature=2, seed=-5))
    assert text(create(temperature=2)) != text(create(temperature=2))


def test_a_cut_that_keeps_one_token_gives_the_greedy_reply(create):
    greedy, drawn = text(create()), text(create(temperature=2, seed=1))
    assert drawn != greedy
    for cut in ({"top_k": 1}, {"top_p": 0}, {"min_p": 1}):
        assert text(create(temperature=2, seed=1, extra_body=cut)) == greedy
    assert text(create(temperature=2, seed=1, extra_body={"top_k": -1})) == drawn


@pytest.mark.parametrize("name", ["frequency_penalty", "presence_penalty"])
def test_a_penalty_acts_in_every_lane_and_is_logged_and_verified(served, create, cli, tmp_path, name):
    penalised = text(create(**{name: -2}))
    session = served.sessions()["Hello"]
    reply = session.transcript.replies[0]
    assert reply.ids == [reply.ids[STEERED]] * 3 and penalised != text(create())
    assert cli("replay", session.path, "--verify", "--export", "out.md").status == 0
    assert f"{name.replace('_', ' ')} -2" in (tmp_path / "out.md").read_text()
    assert getattr(reply.started.next_turn_options(), name) == 0
    lines = records(session.path)
    del lines[1]["options"][name]
    rewrite(tmp_path / "altered.jsonl", lines)
    assert cli("replay", tmp_path / "altered.jsonl", "--verify").status == 1


def test_own_strengths_need_the_key_and_touch_no_other_request(served, create):
    plain = text(create())
    with pytest.raises(openai.AuthenticationError):
        create(extra_body={"strengths": {"joy": 9}})
    keyed = {"Authorization": f"Bearer {served.key}"}
    own = text(create(extra_body={"strengths": {"joy": 9}}, extra_headers=keyed))
    assert text(create()) == plain != own and served.service.steering.state.settings == {}
    served.change(faders={"joy": {"value": 9}})
    assert (text(create()), text(create(extra_body={"strengths": {}}, extra_headers=keyed))) == (own, plain)
    for strengths in ({"jo": 1}, {"joy": 1000}, {"joy": "1 while jo>0"}, {"pirate": "recommended"}):
        with pytest.raises(openai.BadRequestError):
            create(extra_body={"strengths": strengths}, extra_headers=keyed)


def test_parameters_that_ask_for_nothing_are_let_through(create):
    assert text(create(n=1, top_p=1, frequency_penalty=0, logprobs=False, stop=None, tools=[], user="u")) == text(
        create()
    )
    records = {"metadata": {"a": "b"}, "store": True, "service_tier": "auto", "safety_identifier": "u"}
    assert text(create(prompt_cache_key="k", **records)) == text(create())


@pytest.mark.parametrize(
    ("how", "param"),
    [
        ({"n": 2}, "n"),
        ({"top_p": 1.5}, "top_p"),
        ({"presence_penalty": 2.5}, "presence_penalty"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"extra_body": {"top_k": 0.5}}, "top_k"),
        ({"extra_body": {"typical_p": 0.5}}, "typical_p"),
        ({"temperature": 3}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": list("abcde")}, "stop"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, "messages"),
        ({"messages": [{"role": "function", "content": "1"}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": "Hi", "name": 5}]}, "messages[0].name"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages[0].content[0]"),
        ({"messages": [{"role": "user", "content": "zq" * 2000}], "stream": True}, "messages"),
    ],
)
def test_what_cant_be_honoured_is_refused_by_name(create, how, param):
    with pytest.raises(openai.BadRequestError) as refused:
        create(**how)
    assert (refused.value.param, refused.value.type) == (param, "invalid_request_error")


def test_tools_are_a_plain_chat_to_a_model_without_them(served, create):
    tools = [{"type": "function", "function": {"name": "add"}}]
    assert create(tools=tools).choices == create().choices
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    result = {"role": "tool", "tool_call_id": "1", "content": "2"}
    create([*HELLO, {"role": "assistant", "content": None, "tool_calls": [call]}, result], tools=tools)
    started = served.sessions()["Result of add: 2"].transcript.replies[0].started
    assert (started.history, started.tool_chat) == ((("Hello", 'add({"a": 1})'),), None)
    with pytest.raises(openai.BadRequestError) as refused:
        create(tools=tools, tool_choice="required")
    assert refused.value.param == "tool_choice"


def test_a_direction_that_cant_be_built_fails_its_request_and_frees_the_queue(served, create, monkeypatch):
    monkeypatch.setattr("steertui.directions.building.build.summarise", lambda *_: 1 / 0)
    with pytest.raises(openai.InternalServerError):
        create(extra_body={"strengths": {"joy": 1}}, extra_headers={"Authorization": f"Bearer {served.key}"})
    assert create().usage.completion_tokens == 20
