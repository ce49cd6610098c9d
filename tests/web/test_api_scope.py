"""A program's request is steered from its first token, unless the presenter has chosen a scope."""

import subprocess
import sys
from contextlib import closing

import httpx2
import numpy as np
import pytest
from msgspec import structs

from steertui.common import files, paths
from steertui.engine.requests import MessageRequest
from steertui.sessions import reader, writer
from steertui.steering import pushes
from tests import tiny
from tests.support import PLAIN, PROMPT, Chat, ask, direction, findings
from tests.web.openai_fixtures import HELLO

ENDPOINTS = {
    "chat/completions": {"messages": HELLO, "logprobs": True},
    "completions": {"prompt": PROMPT, "logprobs": 0},
}


def post(served, folder, path, **body):
    """The only choice of the response, and the session that logged it."""
    response = served.http.post(f"/v1/{path}", json={"model": folder.name, **body}, headers=served.keyed)
    assert response.status_code == 200, response.text
    served.sessions()
    return response.json()["choices"][0], reader.read(served.service.visitor_queue.recent[-1].path)


@pytest.mark.parametrize("path", ENDPOINTS)
def test_a_one_token_answer_is_that_of_transformers_with_the_last_token_pushed(served, folder, cli, path):
    served.change(faders={"joy": {"value": 30}})
    choice, session = post(served, folder, path, max_tokens=1, **ENDPOINTS[path])
    reply, listed = session.transcript.replies[0], choice["logprobs"]
    prompt = reply.started.prompt_ids
    logits = tiny.hooked_logits(tiny.network(folder), 4, prompt, pushes.steered(reply.state_at(0)), [len(prompt) - 1])
    assert reply.ids[0] == [logits[-1].argmax()] != reply.ids[PLAIN]
    logprob = listed["content"][0]["logprob"] if "content" in listed else listed["token_logprobs"][0]
    np.testing.assert_allclose(logprob, logits[-1].log_softmax(-1).max(), atol=1e-3)
    assert cli("replay", session.path, "--verify").status == 0


@pytest.mark.parametrize("path", ENDPOINTS)
@pytest.mark.parametrize("strength", ["ease:30", "recommended"])
def test_an_eased_fader_pushes_a_one_token_answer_with_its_opening_share(served, folder, cli, path, strength):
    calibrated = structs.replace(direction("a"), calibrated=True, recommended=30.0)
    served.service.steering.update(lambda state: state.with_direction(calibrated))
    how = {"max_tokens": 1, **ENDPOINTS[path]}
    eased, session = post(served, folder, path, strengths={"a": strength}, **how)
    half, plain = (post(served, folder, path, strengths={"a": value}, **how)[0] for value in (15, 0))
    assert eased == half != plain and cli("replay", session.path, "--verify").status == 0


def test_the_visitors_page_keeps_the_usual_scope(served):
    served.say()
    assert served.sessions()["Hello"].transcript.replies[0].started.options.scope == "generated"


def test_a_programs_next_turn_reads_only_what_is_new_and_gets_what_a_fresh_start_gets(served, folder, cli):
    how = {"strengths": {"joy": 30}, "logprobs": True}
    first, earlier = post(served, folder, "chat/completions", messages=HELLO, **how)
    messages = [*HELLO, {"role": "assistant", "content": first["message"]["content"]}, *HELLO]
    second, session = post(served, folder, "chat/completions", messages=messages, **how)
    again, repeated = post(served, folder, "chat/completions", messages=messages, **how)
    served.restart()
    fresh, anew = post(served, folder, "chat/completions", messages=messages, **how)
    before, *started = (it.transcript.replies[0].started for it in (earlier, session, repeated, anew))
    assert started[1].reused > started[0].reused >= len(before.prompt_ids) > started[2].reused == 0
    assert second == again == fresh
    assert [cli("replay", it.path, "--verify").status for it in (session, repeated)] == [0, 0]


@pytest.mark.parametrize(
    ("flags", "config", "scope"),
    [([], "seed: 1", "last"), (["--scope", "generated"], "", "generated"), ([], "scope: generated", "generated")],
)
def test_the_command_takes_a_scope_from_its_flag_or_the_config_file(folder, flags, config, scope):
    files.replace(paths.config(), config.encode())
    command = [sys.executable, "-m", "steertui", "serve", "--model", folder, "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            body = {"model": folder.name, "prompt": PROMPT, "max_tokens": 1}
            httpx2.post(f"{process.stdout.readline().split()[1]}v1/completions", json=body, trust_env=False, timeout=60)
        finally:
            process.kill()
    (log,) = writer.folder().glob("*.jsonl")
    assert reader.read(log).transcript.replies[0].started.options.scope == scope


@pytest.mark.parametrize("kind", ["fused", "gguf"])
def test_a_cache_that_is_reused_in_scope_last_changes_nothing_wherever_a_pass_ends(request, kind):
    model = request.getfixturevalue("model") if kind == "fused" else request.getfixturevalue("gguf_model_of")()
    options, reused = ask(scope="last", max_tokens=2, raw=True).options, []
    with closing(Chat(model, a=30)) as chat:
        for length in (1, 2, 2, *range(model.chunk - 1, model.chunk + 4), model.chunk + 1, model.chunk):
            ids = tuple(5 + at % 200 for at in range(length))
            turn = MessageRequest(model.chat.prompt_text(ids), options, prompt_ids=ids, logprobs=1)
            reused.append(chat.write(turn).started.reused)
    assert max(reused) >= model.chunk and not any(findings(model, chat.transcript))
