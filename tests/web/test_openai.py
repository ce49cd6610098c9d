"""With the real client. Its types are generated from the API's published schema, and here it enforces them."""

import httpx2
import openai
import pytest

from steertui.engine.lanes import STEERED
from tests.support import PLAIN

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def client(served):
    http = httpx2.Client(trust_env=False)
    with openai.OpenAI(
        base_url=f"{served.url}/v1", api_key="none", max_retries=0, http_client=http, _strict_response_validation=True
    ) as it:
        yield it


@pytest.fixture
def create(client, folder):
    return lambda messages=HELLO, **how: client.chat.completions.create(model=folder.name, messages=messages, **how)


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


def test_own_strengths_need_the_key_and_touch_no_other_request(served, create):
    plain = text(create())
    with pytest.raises(openai.AuthenticationError):
        create(extra_body={"strengths": {"joy": 9}})
    keyed = {"Authorization": f"Bearer {served.key}"}
    own = text(create(extra_body={"strengths": {"joy": 9}}, extra_headers=keyed))
    assert text(create()) == plain != own and served.service.steering.state.settings == {}
    served.change(faders={"joy": {"value": 9}})
    assert (text(create()), text(create(extra_body={"strengths": {}}, extra_headers=keyed))) == (own, plain)
    for strengths in ({"jo": 1}, {"joy": 1000}):
        with pytest.raises(openai.BadRequestError):
            create(extra_body={"strengths": strengths}, extra_headers=keyed)


def test_parameters_that_ask_for_nothing_are_let_through(create):
    assert text(create(n=1, top_p=1, frequency_penalty=0, logprobs=False, stop=None, tools=[], user="u")) == text(
        create()
    )


@pytest.mark.parametrize(
    ("how", "param"),
    [
        ({"n": 2}, "n"),
        ({"top_p": 1.5}, "top_p"),
        ({"logprobs": True}, "logprobs"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"extra_body": {"top_k": 0.5}}, "top_k"),
        ({"extra_body": {"typical_p": 0.5}}, "typical_p"),
        ({"temperature": 3}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": list("abcde")}, "stop"),
        ({"messages": []}, "messages"),
        ({"messages": [*HELLO, {"role": "assistant", "content": "Hi"}]}, "messages"),
        ({"messages": [{"role": "tool", "content": "1"}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages[0].content[0]"),
        ({"messages": [{"role": "user", "content": "zq" * 2000}], "stream": True}, "messages"),
    ],
)
def test_what_cant_be_honoured_is_refused_by_name(create, how, param):
    with pytest.raises(openai.BadRequestError) as refused:
        create(**how)
    assert (refused.value.param, refused.value.type) == (param, "invalid_request_error")


def test_a_direction_that_cant_be_built_fails_its_request_and_frees_the_queue(served, create, monkeypatch):
    monkeypatch.setattr("steertui.directions.build.summarise", lambda *_: 1 / 0)
    with pytest.raises(openai.InternalServerError):
        create(extra_body={"strengths": {"joy": 1}}, extra_headers={"Authorization": f"Bearer {served.key}"})
    assert create().usage.completion_tokens == 20
