import shutil
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steertui.engine.requests import Rewind, Sweep
from steertui.sessions import reader, shelf
from steertui.sessions.verify import verify
from steertui.work import finish
from tests.support import Chat, ask, records, rewrite, values_of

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
            request = ask(parent=head and head.id, sweep=Sweep("a", (-1, 0, 3)) if kind == "sweep" else None, **turn)
            if kind == "rewind" and head and head.ids[0]:
                request = Rewind(head.id, turn["seed"] % len(head.ids[0]))
            reply = chat.write(request, tokens=stop)
            chat.end("stopped")
            head = head if kind == "sweep" else reply
        replies = reader.read(chat.path).transcript.replies
    assert [finish(verify(model, reply)) for reply in replies] == [[]] * len(turns)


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
    (reply,) = reader.read(shelf.find("last")).transcript.replies
    direct = cli("generate", "Hi", "--model", folder_of("qwen3"), *arguments).json
    assert reply.ids == [lane["token_ids"] for lane in direct["lanes"].values()]
    assert [(index, values_of(it.active())) for index, it in reply.schedule] == [(0, {}), (3, {"joy": 2}), (6, {})]
