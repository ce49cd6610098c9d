import base64
import shutil
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from transformers.utils import chat_template_utils

from steertui.engine.options import DEFAULTS
from steertui.engine.requests import MessageRequest, ReplySweep, RewindRequest
from steertui.runtime.runtime import Runtime
from steertui.sessions import index, reader
from steertui.sessions.consistency import wrong_prompt
from tests.support import Chat, ask, findings, records, rewrite, values_of

MOVES = st.dictionaries(st.integers(0, 12), st.dictionaries(st.sampled_from("abc"), st.floats(-8, 8)), max_size=4)
TURNS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["ask", "ask", "rewind", "sweep"]),
        "stop": st.none() | st.integers(0, 12),
        "at": MOVES,
        "temperature": st.sampled_from([0.0, 1.3]),
        "scope": st.sampled_from(["generated", "all"]),
        "seed": st.integers(0, 99),
    }
)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@settings(max_examples=25)
@given(turns=st.lists(TURNS, min_size=1, max_size=4))
def test_any_session_verifies(model_of, dtype, turns):
    model, head = model_of(dtype=dtype, endless=False), None
    with closing(Chat(model)) as chat:
        for turn in map(dict, turns):
            kind, stop = turn.pop("kind"), turn.pop("stop")
            request = ask(
                parent=head and head.id, sweep=ReplySweep("a", (-1, 0, 3)) if kind == "sweep" else None, **turn
            )
            if kind == "rewind" and head and head.ids[0]:
                request = RewindRequest(head.id, turn["seed"] % len(head.ids[0]))
            reply = chat.write(request, tokens=stop)
            chat.end("stopped")
            head = head if kind == "sweep" else reply
        transcript = reader.read(chat.path).transcript
    assert findings(model, transcript) == [[]] * len(turns)


@pytest.fixture
def path(model):
    with closing(Chat(model)) as chat:
        chat.write(ask(at={4: {"a": 3}}, max_tokens=60))
        return chat.path


def altered(path, kind, number, change):
    lines = records(path)
    change([it for it in lines if it["type"] == kind][number])
    rewrite(path, lines)
    return path


def test_a_session_verifies_after_its_directions_are_deleted(cli, folder, concept_file, home):
    arguments = ["Hi", "--model", folder, "--direction", f"m={concept_file}", "--set", "m=2", "--max-tokens", 9]
    session = cli("generate", *arguments, "--json").json["session"]
    shutil.rmtree(home / "directions")
    concept_file.unlink()
    result = cli("replay", session, "--verify")
    assert (result.status, result.out) == (0, "Verified: all 27 tokens match, in every lane of 1 reply.\n")


@pytest.mark.parametrize(
    ("kind", "number", "change", "message"),
    [
        ("token", 7, lambda it: it["ids"].__setitem__(1, it["ids"][1] ^ 1), "control lane, token 7"),
        ("token", 59, lambda it: it["ids"].__setitem__(2, it["ids"][2] ^ 1), "plain lane, token 59"),
        ("token", 7, lambda it: it["ids"].__setitem__(0, 10**6), "vocabulary"),
        ("token", 7, lambda it: it["texts"].__setitem__(0, "forged"), "the log shows 'forged'"),
        ("state", 1, lambda it: it["settings"]["a"].update(value=-3), "lane, token 4"),
        ("reply", 0, lambda it: it.update(message="Something else."), "prompt tokens"),
        ("reply", 0, lambda it: it["options"].update(max_tokens=5), "past its end"),
    ],
    ids=range(7),
)
def test_an_altered_log_fails_at_the_first_token_that_differs(cli, path, kind, number, change, message):
    result = cli("replay", altered(path, kind, number, change), "--verify")
    assert result.status == 1
    assert message in result.out and "set-ups are the same" in result.out


def test_on_another_set_up_near_ties_are_reported_apart(cli, path):
    result = cli("replay", path, "--verify", "--dtype", "bfloat16")
    assert result.status == 0
    assert "near-tie" in result.out and "dtype: float32 in the log, bfloat16 here" in result.out
    altered(path, "state", 1, lambda it: it["settings"]["a"].update(value=-3))
    assert cli("replay", path, "--verify", "--dtype", "bfloat16").status == 1


def test_other_weights_fail_and_the_revision_is_named(cli, path, folder_of):
    result = cli("replay", path, "--verify", "--model", folder_of(seed=1))
    assert result.status == 1 and "revision: local-" in result.out


def test_another_model_plays_the_same_prompts_and_schedule_as_a_new_session(cli, folder, folder_of):
    arguments = ["--at", "3:joy=2", "--at", "6:joy=0", "--max-tokens", 9, "--json"]
    first = cli("generate", "Hi", "--model", folder, *arguments).json
    assert cli("replay", first["session"], "--model", folder_of("qwen3")).status == 0
    (reply,) = reader.read(index.find("last")).transcript.replies
    direct = cli("generate", "Hi", "--model", folder_of("qwen3"), *arguments).json
    assert reply.ids == [lane["token_ids"] for lane in direct["lanes"].values()]
    assert [(index, values_of(it.active())) for index, it in reply.schedule] == [(0, {}), (3, {"joy": 2}), (6, {})]


@pytest.fixture
def long_path(model):
    """Two turns, a branch of the first, a request with a history, and a sweep."""
    with closing(Chat(model)) as chat:
        first = chat.write(ask("Tell me about winter, please.", system="Be brief.", at={4: {"a": 3}}))
        chat.write(ask("More.", parent=first.id, system="Be brief."), tokens=9)
        chat.end("stopped")
        chat.write(RewindRequest(first.id, 6))
        chat.write(replace(ask(), history=(("Hello.", "Good day."),)))
        chat.write(ask(sweep=ReplySweep("a", (1, 2))))
        return chat.path


def doubled(direction):
    vector = np.frombuffer(base64.b64decode(direction["vector"]), "<f4")
    direction.update(vector=base64.b64encode((2 * vector).tobytes()).decode(), class_gap=direction["class_gap"] / 2)


FORGERIES = {
    "system prompt blanked": ("reply", 0, lambda it: it["options"].update(system="")),
    "message trimmed": ("reply", 0, lambda it: it.update(message="Tell me about winter")),
    "message respaced": ("reply", 1, lambda it: it.update(message="Mo re.")),
    "history invented": ("reply", 0, lambda it: it.update(history=[["Hello.", "I lie."]])),
    "history invented and left out": ("reply", 0, lambda it: it.update(history=[["Hello.", "I lie."]], left_out=1)),
    "history on a later turn": ("reply", 1, lambda it: it.update(history=[["Hello.", "I lie."]])),
    "history reworded": ("reply", 3, lambda it: it.update(history=[["Hello.", "Bad day."]])),
    "turn detached": ("reply", 1, lambda it: it.update(parent=None)),
    "turn said to be left out": ("reply", 1, lambda it: it.update(left_out=1)),
    "branch asks otherwise": ("reply", 2, lambda it: it.update(message="Something else.")),
    "answer shown as thinking": ("reply", 1, lambda it: it.update(starts_thinking=True)),
    "loop guard hidden": ("reply", 3, lambda it: it["options"].update(loop_guard=0.5)),
    "divergence": ("token", 7, lambda it: it["reading"].update(divergence=it["reading"]["divergence"] + 0.01)),
    "surprise": ("token", 7, lambda it: it["reading"].update(surprise=it["reading"]["surprise"] + 0.01)),
    "probability": ("token", 7, lambda it: it["reading"]["shadow"][1].__setitem__(1, 0.9)),
    "alternative": ("token", 7, lambda it: it["reading"]["steered"][4].__setitem__(0, "forged")),
    "meter": ("token", 7, lambda it: it["reading"]["along"].update(b=5)),
    "meter invented": ("token", 7, lambda it: it["reading"]["along"].update(z=0)),
    "warning": ("token", 2, lambda it: it["reading"].update(breakdown="loop")),
    "reading removed": ("token", 7, lambda it: it.pop("reading")),
    "cut reply said to be whole": ("end", 3, lambda it: it.update(reason="end")),
    "whole reply said to be stopped": ("end", 0, lambda it: it.update(reason="stopped")),
    "vector lengthened": ("direction", 0, doubled),
    "summary": ("summary", -1, lambda it: it.update(prompt="Something else.")),
}


def test_the_log_that_the_forgeries_start_from_verifies(cli, long_path):
    assert cli("replay", long_path, "--verify").status == 0


@pytest.mark.parametrize("forgery", FORGERIES)
def test_whatever_a_replay_shows_is_checked(cli, long_path, forgery):
    result = cli("replay", altered(long_path, *FORGERIES[forgery]), "--verify")
    assert result.status == 1 and result.out.startswith("Not verified"), result.out


def test_a_template_with_the_date_in_it_verifies_in_a_later_year(model, path, cli, monkeypatch):
    class NextYear(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=400)

    before = model.chat.prompt("Hi")
    monkeypatch.setattr(chat_template_utils, "datetime", NextYear)
    assert model.chat.prompt("Hi") != before
    assert cli("replay", path, "--verify").status == 0


@pytest.mark.parametrize(("field", "excused"), [("threads", False), ("kernel_version", True)])
def test_only_a_difference_that_can_change_rounding_grants_a_tolerance(cli, path, field, excused):
    altered(path, "reply", 0, lambda it: it["setup"].update({field: it["setup"][field] + 1}))
    altered(path, "token", 7, lambda it: it["reading"].update(surprise=it["reading"]["surprise"] + 0.005))
    result = cli("replay", path, "--verify")
    assert (result.status == 0) == excused == (f"{field}: " in result.out)


def test_two_unrelated_chats_cannot_be_joined_by_saying_that_the_context_was_full(model):
    runtime = Runtime(model)
    for message in ("Hello.", "Goodbye."):
        runtime.generate(MessageRequest(message, DEFAULTS.changed(max_tokens=3)))
    transcript = runtime.conversation.transcript
    second = transcript.replies[1]
    assert not wrong_prompt(model, transcript, second)
    second.started = structs.replace(second.started, parent=0, left_out=1)
    assert "would have fitted" in wrong_prompt(model, transcript, second)
