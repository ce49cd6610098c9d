from contextlib import closing

import pytest

from steertui.engine.lanes import STEERED
from steertui.engine.requests import ReplySweep
from steertui.steering.state import Setting
from tests.support import Chat, ask, findings, watching


@pytest.mark.parametrize("how", [{}, {"dtype": "bfloat16"}, {"quantize": "int4"}])
def test_a_turn_reads_only_what_is_new_and_writes_what_a_fresh_start_writes(model_of, how):
    model, read = model_of("qwen2", **how), []
    with closing(Chat(model, a=5)) as chat:
        first = chat.write(ask())
        with watching(model, 0, lambda hidden, push: read.append(hidden.shape[1])):
            second = chat.write(ask("And then?", parent=first.id))
        path = chat.path
    with closing(Chat(model, resume=path, a=5)) as chat:
        fresh = chat.write(ask("And then?", parent=first.id))
    assert fresh.started.reused == 0 < len(first.started.prompt_ids) <= second.started.reused
    assert read[0] == len(second.started.prompt_ids) - second.started.reused
    assert (second.ids, [it.reading for it in second.tokens]) == (fresh.ids, [it.reading for it in fresh.tokens])


def test_the_replys_own_tokens_are_reused(model):
    with closing(Chat(model, a=5)) as chat:
        first = chat.write(ask())
        read = (*first.started.prompt_ids, *first.ids[STEERED])
        assert chat._prefix_cache.recall([*read, 9, 9])[1] == len(read) - 1


def test_no_steered_row_is_ever_reused(model):
    with closing(Chat(model, a=30)) as chat:
        first = chat.write(ask(scope="all"))
        chat.write(ask("More.", parent=first.id, sweep=ReplySweep("a", (10, 20))))
        pushed = chat.write(ask("More.", parent=first.id, scope="all"))
        chat.steering.set({"a": Setting(0)})
        last = chat.write(ask("More.", parent=first.id))
    assert (pushed.started.reused, last.started.reused) == (0, len(last.started.prompt_ids) - 1)
    assert findings(model, chat.transcript) == [[]] * 4


def test_transformers_own_code_reads_each_prompt_anew(model_of):
    with closing(Chat(model_of("phi3"))) as chat:
        assert chat.write(ask(parent=chat.write(ask()).id)).started.reused == 0
