"""/v1/completions, with the real client. The expected values come from transformers."""

import numpy as np
import openai
import pytest
import torch

from steertui.steering import pushes
from tests import tiny
from tests.support import PROMPT, records, rewrite
from tests.web.openai_fixtures import client, script  # noqa: F401

# ruff: noqa: F811 (a test names the fixtures that are imported here)

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The client says so of this endpoint.

TOKENS = np.random.default_rng(0).integers(4, 300, 400).tolist()
SCORE = {"echo": True, "logprobs": 2, "max_tokens": 0}


@pytest.fixture
def complete(client, folder):
    # The client's types forbid the nulls that OpenAI sends too: a chunk's finish reason, and the first log-probability.
    client._strict_response_validation = False
    return lambda prompt=PROMPT, **how: client.completions.create(**{"model": folder.name, "prompt": prompt} | how)


def only_session(served):
    (session,) = served.sessions().values()
    return session


def reference(folder, ids, push=None):
    """The log-probability of each token but the first, and of the two likeliest there, with a push on every token."""
    expected = tiny.hooked_logits(tiny.network(folder), 4, ids, push or {}, range(len(ids)))[:-1].log_softmax(-1)
    return expected[range(len(ids) - 1), ids[1:]], expected.topk(2).values


def test_a_text_is_continued_as_transformers_does_with_no_template_or_system_prompt(served, complete, folder, model):
    served.change(system="The desk's.")
    answer, ids = complete(max_tokens=9), model.chat.tokenizer(PROMPT).input_ids
    written = tiny.network(folder).generate(
        torch.tensor([ids]), max_new_tokens=9, do_sample=False, repetition_penalty=1.0
    )
    (choice,) = answer.choices
    assert choice.text == model.chat.decode(written[0, len(ids) :]).rstrip("\ufffd")
    assert (answer.object, choice.finish_reason, choice.logprobs) == ("text_completion", "length", None)
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (len(ids), 9)
    assert complete(max_tokens=9, echo=True).choices[0].text == PROMPT + choice.text
    assert complete(ids, max_tokens=9, echo=True).choices[0].text == PROMPT + choice.text
    assert [complete(max_tokens=0, echo=echo).choices[0].text for echo in (False, True)] == ["", PROMPT]


def test_an_echoed_prompt_is_scored_as_transformers_does_and_pushed_at_every_token(served, complete, folder, cli):
    served.change(faders={"joy": {"value": 9}})
    steered = complete(TOKENS, **SCORE)
    session = only_session(served)
    state, keyed = session.transcript.replies[0].state_at(0), {"Authorization": f"Bearer {served.key}"}
    control = complete(TOKENS, model=f"{folder.name}:control", extra_headers=keyed, **SCORE)
    plain = complete(TOKENS, extra_body={"strengths": {}}, extra_headers=keyed, **SCORE)
    for answer, push in ((steered, pushes.steered(state)), (control, pushes.control(state, 0)), (plain, {})):
        logprobs, (expected, top) = answer.choices[0].logprobs, reference(folder, TOKENS, push)
        assert logprobs.token_logprobs[0] is logprobs.top_logprobs[0] is None
        np.testing.assert_allclose(logprobs.token_logprobs[1:], expected, atol=2e-3)
        np.testing.assert_allclose([[*listed.values()][:2] for listed in logprobs.top_logprobs[1:]], top, atol=2e-3)
        own = zip(logprobs.tokens[1:], logprobs.top_logprobs[1:], strict=True)
        assert [listed[token] for token, listed in own] == logprobs.token_logprobs[1:]
    assert len({sum(answer.choices[0].logprobs.token_logprobs[1:]) for answer in (steered, control, plain)}) == 3
    assert (steered.usage.completion_tokens, steered.choices[0].finish_reason) == (0, "length")
    assert cli("replay", session.path, "--verify").status == 0
    assert [cli("replay", session.path, "--export", f"out.{kind}").status for kind in ("html", "md", "csv")] == [0] * 3
    with pytest.raises(openai.AuthenticationError):
        complete(model=f"{folder.name}:control")


def test_without_max_tokens_a_completion_has_16(complete):
    assert complete().usage.completion_tokens == 16


@pytest.mark.parametrize(("max_tokens", "tokens"), [(0, ""), (2, "6 tokens and ")])
def test_verifying_counts_the_scores_of_a_prompt(served, complete, cli, max_tokens, tokens):
    complete(TOKENS[:5], echo=True, logprobs=1, max_tokens=max_tokens)
    said = cli("replay", only_session(served).path, "--verify").out
    assert said == f"Verified: all {tokens}12 scores of prompt tokens match, in every lane of 1 reply.\n"


def test_scoring_the_prompt_does_not_change_what_follows_it(served, complete):
    served.change(faders={"joy": {"value": 9}})
    alone, echoed = (complete(logprobs=1, echo=echo).choices[0] for echo in (False, True))
    assert echoed.text == PROMPT + alone.text and echoed.logprobs.token_logprobs[-16:] == alone.logprobs.token_logprobs


def test_a_fader_that_eases_is_refused_since_it_would_leave_a_score_unsteered(served, complete):
    served.change(faders={"joy": {"value": 9, "mode": "ease"}})
    with pytest.raises(openai.BadRequestError, match="steady push") as refused:
        complete(**SCORE)
    assert "joy" not in str(refused.value) and complete(logprobs=1).choices[0].text


def test_tokens_lie_at_their_offsets_and_the_end_token_is_listed(complete, script):
    script(" day 季 sad<|end|>")
    (choice,) = complete("the é night", echo=True, logprobs=0).choices
    tokens, offsets = choice.logprobs.tokens, choice.logprobs.text_offset
    assert (choice.text, choice.finish_reason) == ("the é night day 季 sad", "stop")
    assert (tokens[0], offsets[0], tokens[-1], offsets[-1]) == ("<s>", 0, "<|end|>", len(choice.text))
    assert offsets[tokens.index("bytes:\\xe5")] == choice.text.index("季")
    whole = [pair for pair in zip(tokens[1:-1], offsets[1:-1], strict=True) if not pair[0].startswith("bytes:")]
    assert len(whole) > 4 and all(choice.text.startswith(token, offset) for token, offset in whole)


def test_several_prompts_are_answered_as_each_alone_in_one_session_streamed_or_not(served, complete, cli):
    served.change(faders={"joy": {"value": 9}})
    prompts, how = [PROMPT, TOKENS[:30], "", "\n", [5]], {"echo": True, "logprobs": 1, "max_tokens": 4}
    answer = complete(prompts, **how)
    session = only_session(served)
    assert len(session.transcript.replies) == 5 and cli("replay", session.path, "--verify").status == 0
    *chunks, last = complete(prompts, stream=True, stream_options={"include_usage": True}, **how)
    assert last.usage == answer.usage and answer.usage.completion_tokens == 20
    for index, (prompt, choice) in enumerate(zip(prompts, answer.choices, strict=True)):
        alone = complete(prompt, **how).choices[0]
        assert (choice.index, choice.text, choice.logprobs) == (index, alone.text, alone.logprobs)
        own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == index]
        assert "".join(part.text for part in own) == choice.text
        assert [value for part in own for value in part.logprobs.token_logprobs] == choice.logprobs.token_logprobs
        assert [part.finish_reason for part in own[-2:]] == [None, "length"]


@pytest.mark.parametrize(
    ("kind", "change", "problem"),
    [
        ("prompt", lambda line: line["logprobs"][1][3].__setitem__(0, -1), "position 4 of the control lane's prompt"),
        ("prompt", lambda line: line["logprobs"][0][0][1][0].__setitem__(0, 1), "other likeliest tokens"),
        ("token", lambda line: line["logprobs"][2].__setitem__(0, -20), "plain lane, token 0"),
        ("token", lambda line: line.pop("logprobs"), "whether it has a log-probability"),
        ("reply", lambda line: line.update(message="Other."), "prompt tokens"),
    ],
    ids=range(5),
)
def test_a_log_with_altered_logprobs_fails_to_verify(served, complete, cli, tmp_path, kind, change, problem):
    complete(echo=True, logprobs=1, max_tokens=2)
    lines = records(only_session(served).path)
    change(next(line for line in lines if line["type"] == kind))
    rewrite(tmp_path / "altered.jsonl", lines)
    result = cli("replay", tmp_path / "altered.jsonl", "--verify")
    assert result.status == 1 and problem in result.out


def test_what_cant_be_honoured_is_refused_before_any_prompt_is_answered(served, complete):
    for prompt in ([], [[]], [-1], [1.5], [5, "a"], [[5], [10**6]], [[5], [5] * 1024], None):
        with pytest.raises(openai.BadRequestError) as refused:
            complete(prompt, stream=True)
        assert refused.value.param == "prompt"
    for name, value in {"best_of": 2, "suffix": "x", "logprobs": 21, "max_tokens": -1, "n": 2}.items():
        with pytest.raises(openai.BadRequestError) as refused:
            complete(**{name: value})
        assert refused.value.param == name
    with pytest.raises(openai.APIStatusError) as refused:
        complete(["a"] * 129)
    assert refused.value.status_code == 413 and not served.sessions()
