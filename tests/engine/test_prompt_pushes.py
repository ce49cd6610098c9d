"""Raw texts, prefills, and pushes at the prompt's last token or at chosen positions."""

from contextlib import closing

import pytest

from steertui.common.errors import UserError
from steertui.steering import pushes
from tests import support, tiny
from tests.support import CONTROL, PLAIN, PROMPT, Chat, ask, findings


@pytest.mark.parametrize("options", [{"scope": "last"}, {"positions": "1-2,-1"}, {"positions": "0-5", "raw": True}])
@pytest.mark.parametrize("name", ["llama", "phi3", "qwen3_next"])
def test_each_lane_is_what_a_hook_at_those_positions_gives(model_of, folder_of, name, options):
    model, reference, state = model_of(name), tiny.network(folder_of(name)), support.state(a=4, c=-3)
    with closing(Chat(model, a=4, c=-3)) as chat:
        reply = chat.write(ask(max_tokens=6, loop_guard=1, **options))
    prompt = reply.started.prompt_ids
    end = len(prompt) - 1
    for lane, push in ((0, pushes.steered(state)), (CONTROL, pushes.control(state, 0)), (PLAIN, {})):
        ids = (*prompt, *reply.ids[lane])
        positions = {"1-2,-1": [1, 2, end], "0-5": range(6)}.get(options.get("positions"), range(end, len(ids)))
        assert tiny.hooked_logits(reference, 4, ids, push, positions)[end:-1].argmax(-1).tolist() == reply.ids[lane]
    assert reply.ids[0] != reply.ids[PLAIN] and findings(model, chat.transcript) == [[]]
    assert reply.active_at(0) and bool(reply.active_at(1)) == ("scope" in options)


def test_a_raw_text_has_no_template_and_a_prefill_stays_in_the_history(model):
    with closing(Chat(model, a=2)) as chat:
        raw = chat.write(ask(raw=True, prefill=" It is"))
        first = chat.write(ask(prefill="I am"))
        second = chat.write(ask("And you?", first.id))
    assert raw.started.prompt_ids == tuple(model.chat.tokenizer(f"{PROMPT} It is").input_ids)
    assert model.chat.decode(first.started.prompt_ids).endswith("assistant\nI am")
    assert second.started.prompt_ids == model.chat.prompt("And you?", "", [(PROMPT, "I am" + first.text())])
    assert findings(model, chat.transcript) == [[], [], []]


@pytest.mark.parametrize(
    ("options", "problem"),
    [({"positions": "x"}, "such as 1"), ({"positions": "1", "scope": "all"}, "Leave out the scope"),
     ({"positions": "900"}, "no position 900"), ({"prefill": "So", "thinking": True}, "no place to think")],
)  # fmt: skip
def test_options_that_cannot_work_are_refused(model, options, problem):
    with pytest.raises(UserError, match=problem):
        support.write(model, ask(**options), a=1)


def test_a_move_that_positions_would_leave_without_effect_is_refused(model):
    with pytest.raises(UserError, match="A move at token 3 would do nothing"):
        support.write(model, ask(positions="1-2", at={3: {"a": 2}}))
    assert support.write(model, ask(positions="1-2", at={0: {"a": 2}})).active_at(0)
