"""An eased push varies from token to token. It is logged, matched in the control, and verifies."""

import csv
import io
import re
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from steertui import api
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.engine import batches
from steertui.engine.lane_group import LaneGroup, Row
from steertui.engine.options import DEFAULTS
from steertui.engine.requests import ReplySweep, RewindRequest
from steertui.sessions import export, reader, tint
from steertui.steering import easing
from steertui.steering.state import Setting, SteeringState, parse_setting
from steertui.trials.runner import Runner
from steertui.trials.trial import Trial
from steertui.ui.render.lane import LaneDrawing
from steertui.ui.render.palette import Palette
from steertui.ui.render.view import View
from tests.support import CONTROL, PLAIN, PROMPT, Chat, ask, direction, findings, records, rewrite, state, watching

EASED = Setting(6, mode="ease")
METERED = structs.replace(direction("a"), baseline=-0.5)


@pytest.fixture(autouse=True)
def tolerant(monkeypatch):
    """A random model finds every token surprising, which would hold each share at its least."""
    monkeypatch.setattr(easing, "USUAL", easing.Easing(most_surprise=9.0))


def chat_with(model, setting=EASED):
    chat = Chat(model)
    chat.steering.update(lambda old: old.with_direction(METERED).with_settings({"a": setting}))
    return closing(chat)


def share_after(tokens, surprise, level, strength=1):
    easer = easing.Easer(easing.USUAL, None, False)
    for token in tokens:
        easer.add(token, surprise, {"a": level}, {"a": METERED})
    return easer.gain("a", strength, 1)


def test_the_push_is_whole_in_ordinary_text_and_fades_as_the_trait_arrives():
    shares = [share_after(range(300), 0.5, level) for level in (-0.9, -0.5, 0.0, 0.25, 0.5)]
    assert shares == [1, 1, 0.5, 0.25, 0.05]
    assert [share_after(range(300), 0.5, level, strength=-1) for level in (0.5, -1.0)] == [1, 0.5]


def test_strange_text_and_loops_ease_it_too():
    assert share_after(range(300), 4.9, -0.5) == 0.5
    assert share_after([1, 2, 3] * 100, 0.0, -0.5) == 0.49


@given(st.lists(st.tuples(st.integers(0, 5), st.floats(0, 99), st.floats(-50, 50))), st.sampled_from([-1, 1]))
def test_a_share_is_never_more_than_all_and_never_nothing(readings, sign):
    easer = easing.Easer(easing.USUAL, None, False)
    for token, surprise, level in readings:
        easer.add(token, surprise, {"a": level}, {"a": METERED})
    assert 0.05 <= easer.gain("a", sign, 1) <= 1


@pytest.mark.parametrize("scope", ["generated", "last", "all"])
def test_the_log_has_each_push_and_the_control_gets_one_of_the_same_size(any_model, scope):
    added = []
    with chat_with(any_model) as chat, watching(any_model, 1, lambda hidden, push: added.append(push[:, -1])):
        reply = chat.write(ask(scope=scope))
    sizes = np.linalg.norm(added[-15:], axis=-1)
    shares = [reply.gains_at(index)["a"] for index in range(1, 16)]
    assert len(set(shares)) > 2
    assert np.linalg.norm(added[-16][0]) == pytest.approx((scope != "generated") * 3 * METERED.class_gap, rel=1e-4)
    np.testing.assert_allclose(sizes[:, 0], np.array(shares) * 6 * METERED.class_gap, rtol=1e-4)
    np.testing.assert_allclose(sizes[:, CONTROL], sizes[:, 0], rtol=1e-4)
    assert not sizes[:, PLAIN].any()


def test_it_verifies_after_a_move_and_a_rewind_and_a_changed_share_does_not(model):
    with chat_with(model) as chat:
        trunk = chat.write(ask(temperature=0.5), tokens=9)
        chat.steering.set({"a": Setting(-3, mode="ease"), "c": Setting(1)})
        while chat.busy:
            chat.step()
        branch = chat.write(RewindRequest(0, 9))
        path = chat.path
    assert (branch.ids[0], branch.gains_at(12)) == (trunk.ids[0], trunk.gains_at(12))
    assert findings(model, reader.read(path).transcript) == [[], []]
    lines = records(path)
    next(line for line in lines if line["type"] == "token" and line["index"] == 5)["shares"]["a"] -= 0.01
    rewrite(path, lines)
    assert "its readings call for" in str(findings(model, reader.read(path).transcript)[0][0])


def test_a_log_and_its_branches_keep_their_easing_when_the_usual_one_changes(model, monkeypatch):
    with chat_with(model) as chat:
        trunk = chat.write(ask())
        monkeypatch.setattr(easing, "USUAL", easing.Easing(least=0.9))
        branch, other = chat.write(RewindRequest(0, 5)), chat.write(ask())
        path = chat.path
    assert branch.gains_at(12) == trunk.gains_at(12) != other.gains_at(12) == {"a": 0.9}
    assert findings(model, reader.read(path).transcript) == [[], [], []]


def test_a_page_has_the_push_that_each_token_got_and_names_no_fader_in_the_control(model):
    with chat_with(model, parse_setting("ease:6 ramp 0-16")) as chat:
        reply = chat.write(ask())
    _, steered, control, plain = export.page(chat.transcript).split("<section")
    pushes = {float(it) for it in re.findall(r'title="a (\S+) \(\d+% of ease \+6.0 ramp 0-16\)"', steered)}
    assert len(pushes) > 5 and pushes <= {float(f"{6 * reply.gains_at(index)['a']:.4g}") for index in range(16)}
    opacities = [tint.tint(reply, 0, index)[1] for index in (1, 15)]
    assert opacities == pytest.approx(
        [0.1 + 0.25 * min(1, 6 * reply.gains_at(it)["a"] / 2) for it in (1, 15)], abs=0.013
    )
    assert set(re.findall(r'title="(.*?)"', control)) == {"a random direction, as hard as the steered lane"}
    assert "title=" not in plain


@pytest.mark.parametrize("typed", ["ease:1.2", "1.2", "-2 ramp 0-8 fade 10-20", "clamp:-0.5", "ablate"])
def test_the_label_under_a_reply_is_the_setting_that_wrote_it(model, typed):
    with chat_with(model, parse_setting(typed)) as chat:
        reply = chat.write(ask())
    view = View(chat.transcript, reply, 16, False, None, "strength", Palette("dark"))
    lines = "\n".join(it.text for it in LaneDrawing(reply, 0).draw(view, 40)[-3:])
    (label,) = re.findall(r"^(?:push \S+ )?a (.*?) *$", lines, re.M)
    assert parse_setting(label) == parse_setting(typed)


def test_side_lanes_keep_the_last_share_after_the_steered_lane_ends(model_of):
    model, outlasted = model_of(endless=False), 0
    for seed in range(12):
        with chat_with(model) as chat:
            reply = chat.write(ask(seed=seed, temperature=1.0, max_tokens=60))
        last = len(reply.ids[0]) - 1
        outlasted += len(reply.tokens) > last + 1
        assert all(reply.gains_at(index) == reply.gains_at(last) for index in range(last, len(reply.tokens)))
        assert findings(model, chat.transcript) == [[]]
    assert outlasted


@pytest.mark.parametrize("setting", [EASED, Setting(3), Setting(3, mode="clamp")], ids=str)
def test_a_trial_is_the_reply_that_a_chat_would_write_in_whatever_order_it_is_asked_for(model, setting):
    with chat_with(model, setting) as chat:
        reply = chat.write(ask())
    runner, pushed = Runner(model, DEFAULTS.changed(max_tokens=16)), SteeringState.of(METERED, setting)
    [control] = run_to_end(runner.samples([Trial(PROMPT, pushed, 0)]))
    steered, plain, _ = run_to_end(runner.samples([Trial(PROMPT, pushed), Trial(PROMPT), Trial(PROMPT, pushed, 1)]))
    assert [list(it.tokens) for it in (steered, control, plain)] == reply.ids
    assert list(steered.gains) == [gain for index in range(16) for gain in reply.gains_at(index).values()]


def test_rows_that_end_leave_the_batch_and_change_no_other_reply(any_model):
    prompt, options, rows = any_model.chat.prompt(PROMPT), DEFAULTS.changed(max_tokens=12), []

    def group(push, alternatives):
        easer = easing.Easer(easing.USUAL, None, False)
        return LaneGroup([Row(prompt, push)], lambda index: state(a=2), easer, alternatives)

    def stop_short(it, step):
        it.lanes[0].ending = "stopped" if it is short and step.index == 2 else it.lanes[0].ending

    short, long, plain, alone = group("random", None), group("directions", 0), group("none", None), group("none", None)
    with watching(any_model, 1, lambda hidden, push: rows.append(len(hidden))):
        run_to_end(batches.run(any_model, [short, long, plain], options, 64, stop_short))
    run_to_end(batches.run(any_model, [alone], options, 64))
    assert rows[-11:] == [4, 4] + [3] * 9
    assert plain.tokens == alone.tokens  # The shadow before it has its prompt, but not its tokens.


def test_a_table_has_the_strength_that_each_token_got(model):
    with chat_with(model) as chat:
        reply = chat.write(ask())
    row = list(csv.DictReader(io.StringIO(export.table(chat.transcript))))[7]
    assert (float(row["strength_a"]), row["mode_a"]) == (pytest.approx(6 * reply.gains_at(7)["a"]), "ease")


def test_a_sweep_refuses_another_fader_that_is_eased(model):
    with chat_with(model) as chat, pytest.raises(UserError, match="that of a varies"):
        chat.write(ask(sweep=ReplySweep("c", (0, 1))))


def test_recommended_is_a_value_that_set_and_the_api_take(cli, folder, concept_file):
    def generate(value):
        return cli("generate", PROMPT, "--model", folder, "--set", f"mood={value}", "--max-tokens", 8, "--json")

    model = api.load(folder)
    assert model.build(concept_file, calibrate=False).recommended is None
    by_word = generate("Recommended")
    assert "Calibrating mood" in by_word.err
    value = cli("directions", "build", "--model", folder, "--concept", "mood", "--json").json["recommended"]
    assert parse_setting(value).mode == "ease" and model.build("mood").recommended == value
    assert generate(value).json["lanes"] == by_word.json["lanes"]
    for strength in (value, "recommended"):
        reply = model.generate(PROMPT, {"mood": strength}, max_tokens=8)
        assert reply.lanes["steered"].token_ids == by_word.json["lanes"]["steered"]["token_ids"]
        assert parse_setting(reply.schedule[0]["mood"]) == parse_setting(value)
    assert "needs a loaded model" in cli("control", "set", "mood=recommended").err
