from contextlib import closing

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.engine.lanes import STEERED
from steertui.engine.options import Options
from steertui.engine.requests import ReplySweep, RewindRequest
from steertui.steering import fader_steps, meter, pushes
from steertui.steering.state import Setting
from steertui.trials.runner import Runner
from steertui.trials.trial import Trial
from tests import tiny
from tests.support import CONTROL, PLAIN, Chat, ask, state, values_of, watching, write

STRENGTHS = st.floats(-100, 100, allow_nan=False)


def test_a_padded_batch_equals_single_runs(any_model):
    pushed = state(c=2).with_settings({"a": Setting(3, mode="ease")})
    some = [Trial(text, it) for text in ("Hi", "Tell me about a day at the office.") for it in (state(), pushed)]
    together = run_to_end(Runner(any_model, Options(max_tokens=12), watch=True).samples(some))
    alone = run_to_end(Runner(any_model, Options(max_tokens=12), rows=1, watch=True).samples(some))
    assert together == alone and len(set(together[1].gains)) > 2


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_strength_zero_is_plain_in_16_bits_too(model_of, dtype):
    reply = write(model_of(dtype=dtype), ask(max_tokens=40))
    assert reply.ids[STEERED] == reply.ids[CONTROL] == reply.ids[PLAIN]


def test_only_scope_all_can_change_the_first_token(model):
    generated, whole = (write(model, ask(scope=scope), a=50) for scope in ("generated", "all"))
    assert generated.ids[STEERED][0] == generated.ids[PLAIN][0] == whole.ids[PLAIN][0] != whole.ids[STEERED][0]


def test_a_muted_fader_pushes_nothing(model):
    with closing(Chat(model)) as chat:
        chat.steering.set({"a": Setting(50, on=False)})
        reply = chat.write(ask())
    assert reply.ids[STEERED] == reply.ids[PLAIN]


@given(a=STRENGTHS, b=STRENGTHS, c=STRENGTHS, seed=st.integers(0, 2**32 - 1))
def test_the_control_is_as_long_as_the_real_push_at_every_layer(a, b, c, seed):
    real, control = pushes.steered(state(a=a, b=b, c=c)), pushes.control(state(a=a, b=b, c=c), seed)
    assert real.keys() == control.keys()
    for layer in real:
        assert np.linalg.norm(control[layer]) == pytest.approx(np.linalg.norm(real[layer]), rel=1e-4, abs=1e-9)


def test_side_lanes_keep_the_last_push_and_are_cut_by_the_next_request(model_of):
    with closing(Chat(model_of(endless=False), a=2)) as chat:
        for seed in range(50):
            reply = chat.start(ask(max_tokens=200, temperature=2, seed=seed))
            while reply.generating:
                chat.step()
            if reply.endings == ["end", None, None]:
                break
        chat.steering.set({"a": Setting(-9)})
        chat.step()
        chat.start(ask())
    assert reply.endings == ["end", "cut", "cut"]
    assert len(reply.ids[CONTROL]) == len(reply.ids[STEERED]) + 1
    assert [values_of(it.active()) for _, it in reply.schedule] == [{"a": 2}]


def test_a_full_context_drops_the_oldest_turns_and_says_how_many(model_of):
    model = model_of("qwen2", context=128)
    with closing(Chat(model)) as chat:
        replies = [
            chat.write(ask(f"turn {number}", number - 1 if number else None, max_tokens=8)) for number in range(8)
        ]
        filled = chat.write(ask(max_tokens=500))
        with pytest.raises(UserError, match=r"too long for the context: it has \d+ tokens.* 128 "):
            chat.start(ask("x y " * 100))
    last = replies[-1].started
    text = model.chat.decode(last.prompt_ids)
    assert last.left_out > 0 and f"turn {last.left_out}" in text and f"turn {last.left_out - 1}" not in text
    assert filled.endings == ["context"] * 3
    assert len(filled.started.prompt_ids) + len(filled.tokens) == 128


def test_an_overflow_ends_the_reply_with_a_message(model):
    with closing(Chat(model)) as chat:
        reply = chat.write(ask(), tokens=3)
        with watching(model, 0, lambda hidden, push: hidden * np.nan), pytest.raises(UserError, match="overflow"):
            chat.step()
        assert (reply.endings, len(reply.tokens)) == (["error"] * 3, 3)
        assert len(chat.write(ask()).tokens) == 16


def test_the_shadow_is_the_unsteered_model_reading_the_steered_tokens(any_model):
    reply = write(any_model, ask(at={4: {"a": 5}}))
    network = tiny.network(any_model.setup.model)
    start, ids = len(reply.started.prompt_ids), reply.ids[STEERED]
    with torch.no_grad():
        read = network(torch.tensor([[*reply.started.prompt_ids, *ids]]), output_hidden_states=True)
    direction = state().directions["a"]
    for index, token in enumerate(ids[:-1]):
        expected = read.logits[0, start + index - 1].log_softmax(0)
        assert reply.reading(index).surprise == pytest.approx(-float(expected[token]), abs=2e-3)
        assert [it for _, it in reply.reading(index).shadow] == pytest.approx(
            expected.topk(5).values.exp().tolist(), abs=2e-4
        )
        projection = tiny.stream(read.hidden_states[2])[0, start + index].numpy() @ meter.unit(direction)
        assert reply.along(index)["a"] == pytest.approx((projection - 0.25) / 4, abs=3e-3)


def test_divergence_is_the_kl_of_the_steered_distribution_from_the_shadows(model):
    reply = write(model, a=3)
    network, prompt = tiny.network(model.setup.model), reply.started.prompt_ids
    ids = (*prompt, *reply.ids[STEERED][:5])
    steered, shadow = (
        tiny.hooked_logits(network, 4, ids, push, range(len(prompt), len(ids)))[-1].softmax(0)
        for push in (pushes.steered(state(a=3)), {})
    )
    assert reply.reading(5).divergence == pytest.approx(stats.entropy(steered, shadow), abs=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("scope", ["generated", "all"])
@pytest.mark.parametrize("token", [0, 9, 15])
@pytest.mark.parametrize("stock", [False, True])
def test_rewinding_under_the_same_schedule_repeats_the_reply(model_of, dtype, scope, token, stock):
    with closing(Chat(model_of(dtype=dtype, stock=stock), a=2)) as chat:
        first = chat.write(ask(at={4: {"c": 3}} if token else {}, temperature=0.8, scope=scope))
        again = chat.write(RewindRequest(first.id, token))
    assert again.ids[STEERED] == first.ids[STEERED]
    assert again.text() == first.text()


def test_a_branch_keeps_the_prefix_and_all_lanes_fork_from_it(model):
    with closing(Chat(model, a=5)) as chat:
        first = chat.write(ask())
        chat.steering.set({"a": Setting(0)})
        branch = chat.write(RewindRequest(first.id, 8))
    assert branch.ids[STEERED] == branch.ids[CONTROL] == branch.ids[PLAIN] != first.ids[STEERED]
    assert branch.ids[STEERED][:8] == first.ids[STEERED][:8]
    assert chat.transcript.branches(branch) == [first, branch]
    assert (values_of(branch.active_at(7)), values_of(branch.active_at(8))) == ({"a": 5}, {})


def test_a_sweep_is_one_batch_that_equals_separate_replies(model):
    strengths, rows = fader_steps.sweep((-4, 6), two_poles=True), set()
    with watching(model, 0, lambda hidden, push: rows.add(len(hidden))):
        sweep = write(model, ask(sweep=ReplySweep("a", strengths)), a=1, c=2)
    assert (strengths, rows) == ((-4, -2, 0, 3, 6), {1, 10})
    assert sweep.ids == [ids for it in strengths for ids in write(model, a=it, c=2).ids[:2]]


@given(
    value=STRENGTHS,
    low=st.floats(-8, -0.2),
    high=st.floats(0.2, 8),
    coarse=st.booleans(),
    sign=st.sampled_from([-1, 1]),
)
def test_a_step_moves_its_way_and_never_jumps_over_zero(value, low, high, coarse, sign):
    value = round(value, 3)
    after = fader_steps.stepped(value, sign, (low, high), coarse)
    assert (after - value) * sign > 0 or after == 100 * sign
    assert after * value >= 0 and abs(after) <= 100
