from contextlib import closing, contextmanager
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from steertui.engine.lanes import STEERED
from steertui.engine.requests import ReplySweep, RewindRequest
from steertui.sessions import reader
from steertui.sessions.export import markdown, table
from steertui.steering import control_file, meter, pushes
from steertui.steering.direction import Part
from steertui.steering.state import Setting, parse_setting, split_assignment
from tests import tiny
from tests.support import CONTROL, PLAIN, Chat, ask, direction, findings, state, watching

CLAMP, ABLATE = Setting(1.5, mode="clamp"), Setting(mode="ablate")
SETTINGS = st.builds(Setting, st.floats(-9, 9, width=32), mode=st.sampled_from(["add", "clamp", "ablate"]))


@contextmanager
def chatting(model, **settings):
    with closing(Chat(model)) as chat:
        chat.steering.set(settings)
        yield chat


def pushed(chat, model, request, layer=1):
    """The reply, and what each pass added to the layer's output: [rows, positions, width]."""
    added, reply = [], chat.start(request)
    with watching(model, layer, lambda hidden, push: added.append(torch.tensor(push))):
        while chat.busy:
            chat.step()
    return reply, added


@pytest.mark.parametrize(
    ("setting", "target"), [(CLAMP, 0.25 + 1.5 * 4), (Setting(0, mode="clamp"), 0.25), (ABLATE, 0)]
)
@pytest.mark.parametrize("scope", ["generated", "all"])
def test_a_hold_is_what_a_plain_hook_does(model_of, device, setting, target, scope):
    model = model_of(device=device)
    with chatting(model, a=setting) as chat:
        reply = chat.write(ask(scope=scope, repetition_penalty=1.15))
    network = tiny.network(model.setup.model)
    unit, prompt = torch.tensor(meter.unit(direction("a"))), torch.tensor([reply.started.prompt_ids])
    network.model.layers[1].register_forward_hook(
        lambda module, inputs, it: (
            it + (target - it @ unit)[..., None] * unit if scope == "all" or it.shape[1] == 1 else it
        )
    )
    written = network.generate(prompt, do_sample=False, max_new_tokens=16, repetition_penalty=1.15)
    assert reply.ids[STEERED] == written[0, prompt.shape[1] :].tolist()
    assert reply.reading(3).divergence > 0


@given(a=SETTINGS, b=SETTINGS, seed=st.integers(0, 99))
def test_each_held_direction_ends_at_its_target_and_the_control_is_as_long(a, b, seed):
    now = state().with_settings({"a": a, "b": b, "c": CLAMP})
    now = now.with_direction(msgspec.structs.replace(now.directions["c"], layer=1))
    hidden = np.random.default_rng(seed).standard_normal((3, 32), np.float32) * 5
    real = pushes.steered(now)
    rows = [pushes.control(now, seed, real), real]  # A control's row may come before the one that it matches.
    random, push = pushes.for_batch([rows], 32)[1](np.stack([-hidden, hidden]))
    for name, setting in now.active().items():
        it = now.directions[name]
        if setting.mode != "add":
            target = it.midpoint + setting.value * it.class_gap if setting.mode == "clamp" else 0
            assert (hidden + push) @ meter.unit(it) == pytest.approx([target] * 3, abs=1e-3)
    assert np.linalg.norm(random, axis=1) == pytest.approx(np.linalg.norm(push, axis=1), rel=1e-4)


@pytest.mark.parametrize("scope", ["generated", "all"])
def test_the_control_gets_a_random_push_of_the_same_size_at_each_token(model, scope):
    with chatting(model, a=CLAMP, b=Setting(2)) as chat:
        _, added = pushed(chat, model, ask(scope=scope))
    steps = torch.cat([it[:3] for it in added[scope == "generated" :]], dim=1)
    sizes = steps.norm(dim=-1)
    assert torch.allclose(sizes[STEERED], sizes[CONTROL], rtol=1e-3) and sizes[STEERED].std() > 0.1
    assert not sizes[PLAIN].any()
    assert torch.cosine_similarity(steps[STEERED], steps[CONTROL], dim=-1).abs().max() < 0.7


def test_after_the_steered_lane_ends_the_control_keeps_its_last_push(model):
    with chatting(model, a=Setting(9, mode="clamp")) as chat:
        whole = chat.write(ask())
    last = next(
        at
        for at, it in enumerate(whole.ids[STEERED])
        if at > 1 and it not in whole.ids[CONTROL] + whole.ids[STEERED][:at]
    )
    model = replace(model, end_tokens=frozenset([whole.ids[STEERED][last]]))
    with chatting(model, a=Setting(9, mode="clamp")) as chat:
        reply, added = pushed(chat, model, ask())
    assert len(reply.ids[STEERED]) == last + 1 < len(reply.ids[CONTROL])
    assert all(torch.allclose(it[CONTROL], added[last][CONTROL], atol=1e-4) for it in added[last:])
    assert findings(model, chat.transcript) == [[]]


def test_a_muted_hold_is_exactly_the_plain_model(model):
    with chatting(model, a=Setting(2, on=False, mode="clamp"), c=Setting(on=False, mode="ablate")) as chat:
        reply = chat.write(ask())
    assert reply.ids == [reply.ids[PLAIN]] * 3 and reply.used() == []


def test_a_direction_pushes_at_each_of_its_layers(model):
    other = direction(layer=2, gap=7.0, seed=5)
    both = msgspec.structs.replace(direction("a"), others=(Part(2, 7.0, 0.0, other.vector),))
    with chatting(model, a=Setting(2)) as chat:
        chat.steering.update(lambda it: it.with_direction(both))
        for layer, part in zip((1, 2), both.parts(), strict=True):
            step = pushed(chat, model, ask(), layer)[1][-1][:, 0]
            assert step[STEERED].numpy() == pytest.approx(2 * part.class_gap * meter.unit(part), abs=1e-4)
            assert float(step[CONTROL].norm()) == pytest.approx(2 * part.class_gap, rel=1e-4)


def test_modes_change_live_and_mix_and_the_session_verifies_and_rewinds(any_path):
    with chatting(any_path, b=Setting(1)) as chat:
        first = chat.write(ask(), tokens=4)
        chat.steering.set({"a": Setting(9, mode="clamp"), "c": ABLATE})
        while chat.busy:
            chat.step()
        again = chat.write(RewindRequest(first.id, 9))
        chat.write(ask("More.", parent=first.id, scope="all"))
        sweep = chat.write(ask(sweep=ReplySweep("a", (0, 5))))
        path = chat.path
    transcript = reader.read(path).transcript
    assert findings(any_path, transcript) == [[]] * 4
    assert again.ids[STEERED] == first.ids[STEERED]
    assert sweep.active_at(1, 0)["a"] == Setting(0, mode="clamp")
    assert "from token 4: a clamp +9.0, b +1.0, c ablate" in markdown(transcript)
    assert '"mode_a","mode_c"' in table(transcript) and '"clamp","ablate"' in table(transcript)


@pytest.mark.parametrize(
    ("typed", "written", "setting"),
    [
        ("a=clamp:1.5", '{"mode": "Clamp", "value": 1.5}', CLAMP),
        ("A = Clamp 0", '"clamp:0"', Setting(0, mode="clamp")),
        ("a=ABLATE", '{"mode": "ablate"}', ABLATE),
    ],
)
def test_a_mode_is_typed_or_written_in_the_control_file(tmp_path, typed, written, setting):
    name, value = split_assignment(typed)
    assert (name, parse_setting(value)) == ("a", setting)
    assert (
        control_file.parse(tmp_path, f'{{"a": {written}}}')
        == {"a": setting}
        == control_file.parse(tmp_path, control_file.dump({"a": setting}))
    )
