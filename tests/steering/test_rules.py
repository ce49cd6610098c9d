"""Ramps, fades, and pushes that go by another fader's meter."""

from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from steertui.common.errors import UserError
from steertui.engine.requests import RewindRequest
from steertui.sessions import reader
from steertui.steering import control_file
from steertui.steering.rules import Condition, Rule
from steertui.steering.state import Setting, parse_setting
from tests import support
from tests.support import Chat, ask, findings


def pushed(model, typed, **options):
    """Give the chat, its reply, and the lengths of the steered and the control push at each token after the first."""
    lengths = []
    with closing(Chat(model)) as chat:
        chat.steering.set({"a": parse_setting(typed)})
        with support.watching(model, 1, lambda hidden, push: lengths.append(np.linalg.norm(push[:2, -1], axis=-1))):
            reply = chat.write(ask(**options))
        chat.write(RewindRequest(reply.id, 5))
        assert chat.transcript.replies[1].ids[0] == reply.ids[0]
        assert findings(model, reader.read(chat.path).transcript) == [[], []]
        return chat.path, reply, np.array(lengths[1 - len(reply.tokens) :])


def test_a_ramp_and_a_fade_scale_both_pushes_alike(model):
    _, _, lengths = pushed(model, "2 ramp 2-6, FADE 8-10", max_tokens=12)
    expected = 2 * 4.0 * np.array([0, 0, 0.25, 0.5, 0.75, 1, 1, 1, 0.5, 0, 0])
    np.testing.assert_allclose(lengths, np.stack([expected, expected], 1), atol=1e-4)


@pytest.mark.parametrize("push", ["3", "ablate"])
def test_a_push_acts_only_while_the_other_meter_is_past_its_value(model, push):
    plain = support.write(model)
    value = round(median(plain.along(index)["c"] for index in range(15)), 2)
    _, reply, lengths = pushed(model, f"{push} while c>{value}")
    due = [index > 1 and reply.along(index - 2)["c"] > value for index in range(1, 16)]
    assert any(due) and not all(due[1:]) and (lengths[:, 0] > 0).tolist() == due
    np.testing.assert_allclose(lengths[:, 0], lengths[:, 1], rtol=1e-4)
    assert [bool(reply.active_at(index)) for index in range(1, 16)] == due


def test_a_log_whose_rule_was_changed_does_not_verify(model):
    path, _, _ = pushed(model, "2 ramp 0-8")
    path.write_text(path.read_text().replace('"ramp":[0,8]', '"ramp":[0,4]'))
    assert "call for" in findings(model, reader.read(path).transcript)[0][0].problem


stretches = st.none() | st.tuples(st.integers(0, 999), st.integers(0, 999)).map(lambda ends: tuple(sorted(ends)))
conditions = st.none() | st.builds(
    Condition, st.sampled_from(["joy", "a-b.2"]), st.sampled_from("<>"), st.integers(-900, 900).map(lambda n: n / 100)
)


@given(
    value=st.integers(-99, 99),
    mode=st.sampled_from(["add", "ease"]),
    rule=st.builds(Rule, stretches, stretches, conditions),
)
def test_a_setting_reads_back_from_its_text_and_from_the_control_file(value, mode, rule):
    setting = Setting(value / 10, mode=mode, rule=UNSET if rule == Rule() else rule)
    assert parse_setting(str(setting)) == setting
    assert control_file.parse(Path("c.json"), control_file.dump({"a": setting})) == {"a": setting}


@pytest.mark.parametrize(
    "typed", ["2 ramp", "2 ramp 9-3", "2 ramp 5 ramp 6", "2 while joy", "2 while joy=1", "ablate fade 9", "ramp 5"]
)
def test_a_bad_rule_is_refused(typed):
    with pytest.raises(UserError):
        parse_setting(typed)


def test_the_command_builds_the_meter_that_a_rule_needs(cli, folder, concept_file):
    flags = ["generate", "Hi", "--model", folder, "--max-tokens", "8", "--json", "--direction", f"mood={concept_file}"]
    lanes = cli(*flags, "--set", "mood=9 while joy>-999").json["lanes"]
    assert (
        lanes["steered"]["token_ids"] != lanes["plain"]["token_ids"] and cli("replay", "last", "--verify").status == 0
    )
    assert "Did you mean 'joy'" in cli(*flags, "--set", "mood=9 while jo>1").err
