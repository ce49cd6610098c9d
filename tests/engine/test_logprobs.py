from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from steertui.common.errors import UserError
from steertui.engine.requests import RewindRequest
from steertui.steering.state import Setting
from tests import support
from tests.support import Chat, ask, findings

TOKENS = tuple(np.random.default_rng(0).integers(4, 300, 30).tolist())


def scoring(model, ids=TOKENS, **options):
    request = ask(model.chat.prompt_text(ids), raw=True, **{"max_tokens": 5} | options)
    return replace(request, prompt_ids=ids, logprobs=1, scores_prompt=True)


@pytest.mark.parametrize("setting", [Setting(4), Setting(3, mode="clamp")], ids=["add", "clamp"])
@pytest.mark.parametrize("name", ["llama", "phi3", "qwen3_next"])
def test_scoring_a_reply_gives_the_logprobs_that_it_was_written_with_in_scope_all(model_of, name, setting):
    model = model_of(name)
    with closing(Chat(model)) as chat:
        chat.steering.set({"a": setting})
        written = chat.write(scoring(model, scope="all", lanes="asked"))
        # A clamp's control matches the push on the steered lane's own tokens, so it differs on another text.
        lanes = written.ids if setting.adds else written.ids[:1]
        for lane, ids in enumerate(lanes):
            scored = chat.write(scoring(model, (*TOKENS, *ids))).prompt_logprobs[lane][-5:]
            expected = [token.logprobs[lane].value for token in written.tokens]
            np.testing.assert_allclose([logprob.value for logprob in scored], expected, atol=1e-3)
        chat.write(RewindRequest(written.id, 2))
    assert len(written.ids) == 2 and findings(model, chat.transcript) == [[]] * (len(lanes) + 2)


def test_a_fader_that_moves_while_a_prompt_is_scored_acts_after_it(model):
    ids = TOKENS * 20
    with closing(Chat(model, a=3)) as chat:
        reply = chat.start(scoring(model, ids))
        chat.step()
        chat.step()
        assert reply.prompt_logprobs is None
        chat.steering.set({"a": Setting(-3)})
        while chat.busy:
            chat.step()
    assert reply.prompt_logprobs == support.write(model, scoring(model, ids), a=3).prompt_logprobs
    assert reply.state_at(1).setting("a").value == -3 and findings(model, chat.transcript) == [[]]


def test_scores_verify_in_another_precision(cli, model):
    with closing(Chat(model, a=2)) as chat:
        chat.write(scoring(model))
        path = chat.path
    assert cli("replay", path, "--verify", "--dtype", "bfloat16").status == 0


def test_a_prompt_that_overflows_gets_an_error_and_no_score(model):
    with closing(Chat(model, a=100)) as chat:
        chat.steering.update(lambda state: state.with_direction(support.direction("a", gap=float("inf"))))
        with np.errstate(all="ignore"), pytest.raises(UserError, match="overflowed"):
            chat.write(scoring(model))
    assert chat.transcript.replies[0].prompt_logprobs is None
