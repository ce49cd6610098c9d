"""The six promises, on a tiny random model of each architecture, on each path and each device that is here."""

import itertools
import socket
from contextlib import closing

import numpy as np
import pytest
import torch
import transformers

from steertui.engine.lanes import STEERED
from steertui.engine.record.events import TokenGenerated
from steertui.engine.requests import RewindRequest
from steertui.model.backends.transformers.push_hooks import find
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from steertui.sessions import reader
from steertui.steering import pushes
from steertui.steering.state import Setting
from tests import tiny
from tests.support import CONTROL, PLAIN, Chat, ask, findings, logits_of, records, state, values_of, watching, write


def stock(model):
    return tiny.network(model.setup.model)


def generate(model, reply, push=None, steer_prompt=False):
    """What transformers writes, with a plain forward hook for each pushed layer."""
    network, options = stock(model), reply.started.options
    blocks = find(network, model.layer_count)

    def hook(vector):
        passes = itertools.count()

        def add(module, inputs, output):
            hidden = tiny.stream(output)
            if next(passes) or steer_prompt:  # The first pass reads the prompt.
                hidden += torch.tensor(vector)

        return add

    for layer, vector in (push or {}).items():
        blocks[layer].register_forward_hook(hook(vector))
    prompt = torch.tensor([reply.started.prompt_ids])
    # The loop guard is transformers' penalty too, but only under a push, and not on the prompt's tokens.
    guard = transformers.RepetitionPenaltyLogitsProcessor(options.loop_guard, prompt_ignore_length=prompt.shape[1])
    written = network.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        max_new_tokens=options.max_tokens,
        repetition_penalty=options.repetition_penalty,
        logits_processor=[lambda ids, scores: guard(ids, scores)] if push else [],
    )
    return written[0, prompt.shape[1] :].tolist()


def vector(name, strength):
    direction = state().directions[name]
    return np.frombuffer(direction.vector, "<f4") * np.float32(strength * direction.class_gap)


def test_live_a_change_lands_on_the_next_token(any_path):
    with closing(Chat(any_path)) as chat:
        reply = chat.write(ask(), tokens=6)
        chat.steering.set({"a": Setting(50)})
        while chat.busy:
            chat.step()
    assert reply.ids[STEERED][:6] == reply.ids[PLAIN][:6]
    assert reply.ids[STEERED][6:] != reply.ids[PLAIN][6:]
    assert reply.reading(5).divergence < 1e-3 < reply.reading(6).divergence
    assert [(index, values_of(it.active())) for index, it in reply.schedule] == [(0, {}), (6, {"a": 50})]


@pytest.mark.parametrize("penalty", [None, 1.15])
def test_precise_at_strength_zero_every_lane_is_generate(any_model, penalty):
    reply = write(any_model, ask(repetition_penalty=penalty, system="Be brief."), a=0.0)
    assert reply.ids == [generate(any_model, reply)] * 3


@pytest.mark.parametrize("scope", ["generated", "all"])
def test_precise_a_push_is_what_a_plain_hook_adds(any_model, scope):
    reply = write(any_model, ask(scope=scope), a=3, b=-2, c=4)
    push = {1: vector("a", 3) + vector("b", -2), 2: vector("c", 4)}
    assert reply.ids[STEERED] == generate(any_model, reply, push, steer_prompt=scope == "all")
    assert reply.ids[PLAIN] == generate(any_model, reply) != reply.ids[STEERED]


def test_precise_a_penalty_that_is_given_acts_in_every_lane_and_is_the_only_one(model):
    guarded, given = (write(model, ask(max_tokens=60, repetition_penalty=penalty), a=3) for penalty in (None, 1))
    assert (guarded.started.options.loop_guard, given.started.options.loop_guard) == (1.15, 1)
    assert given.ids[STEERED] == generate(model, given, {1: vector("a", 3)}) != guarded.ids[STEERED]
    assert given.ids[PLAIN] == guarded.ids[PLAIN]


def test_precise_the_probabilities_that_are_shown_are_the_models(any_model):
    reply = write(any_model, a=3)
    ids = torch.tensor([[*reply.started.prompt_ids, *reply.ids[STEERED][:-1]]])
    expected = stock(any_model)(ids).logits[0, -len(reply.tokens) :].softmax(1).topk(5).values
    shown = [[probability for _, probability in reply.reading(index).shadow] for index in range(len(reply.tokens))]
    assert np.allclose(shown, expected.detach(), atol=1e-3)


def test_precise_steering_leaves_nothing_behind(any_model):
    before = logits_of(any_model)
    with closing(Chat(any_model, a=20)) as chat:
        pushed = chat.write(ask())
        chat.steering.set({"a": Setting(0)})
        second = chat.write(ask("And then?", parent=pushed.id))
    assert second.ids[STEERED] == generate(any_model, second)
    assert torch.equal(logits_of(any_model), before)


def test_precise_at_strength_zero_the_lanes_are_equal_and_a_push_leaves_no_trace(any_path):
    fresh = write(any_path, a=0.0)
    with closing(Chat(any_path, a=20, c=5)) as chat:
        pushed = chat.write(ask())
        chat.steering.set_all({})
        again = chat.write(ask())
    assert again.ids == fresh.ids == [fresh.ids[PLAIN]] * 3
    assert pushed.ids[PLAIN] == fresh.ids[PLAIN] != pushed.ids[STEERED]
    assert pushed.ids[CONTROL] not in (pushed.ids[STEERED], pushed.ids[PLAIN])


def test_honest_the_control_gets_a_random_push_of_the_same_size(any_model):
    control = pushes.control(state(a=3, b=-2), seed=0)
    real = vector("a", 3) + vector("b", -2)
    assert np.linalg.norm(control[1]) == pytest.approx(np.linalg.norm(real), rel=1e-5)
    assert abs(control[1] @ real) < 0.6 * (real @ real)
    reply = write(any_model, a=3, b=-2)
    assert reply.ids[CONTROL] == generate(any_model, reply, control)


def test_all_lanes_share_one_prefill_and_one_pass_per_token(any_path):
    shapes = []
    with watching(any_path, 0, lambda hidden, push: shapes.append(tuple(hidden.shape[:2]))):
        reply = write(any_path, a=3)
    assert shapes == [(1, len(reply.started.prompt_ids))] + [(4, 1)] * 15


def test_reproducible_lanes_share_their_draws(any_path):
    first, again, other = (write(any_path, ask(temperature=1.5, seed=seed)) for seed in (1, 1, 2))
    assert first.ids == again.ids != other.ids
    assert first.ids[STEERED] == first.ids[CONTROL] == first.ids[PLAIN]


def test_reproducible_a_session_verifies_from_its_log(any_path):
    with closing(Chat(any_path)) as chat:
        stopped = chat.write(ask(system="Be brief."), tokens=0)
        first = chat.write(ask(parent=stopped.id, temperature=0.8, at={3: {"a": 5}, 9: {"c": -4}}))
        chat.write(ask("More.", parent=first.id, scope="all"))
        chat.write(RewindRequest(first.id, 11))
        path = chat.path
    assert findings(any_path, reader.read(path).transcript) == [[]] * 4


def test_local_nothing_touches_the_network(any_model, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda self, address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **how: attempts.append(address))
    reply = write(load_model(LoadOptions(any_model.setup.model)), a=1)
    assert len(reply.tokens) == 16
    assert attempts == []


def test_nothing_lost_each_token_is_in_the_file_before_it_is_shown(any_path):
    shown = []

    def show(event):
        if isinstance(event, TokenGenerated):
            shown.append((records(chat.path, "token")[-1]["texts"], list(event.texts)))

    with closing(Chat(any_path, show, a=2)) as chat:
        chat.write(ask())
    assert len(shown) == 16
    assert all(logged == seen for logged, seen in shown)
