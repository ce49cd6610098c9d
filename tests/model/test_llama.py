"""What is particular to the llama.cpp back end. It passes test_backend_contract.py and test_promises.py too."""

import ctypes
import gc
import os
import signal
from contextlib import closing

import numpy as np
import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from steertui.common.errors import UserError
from steertui.engine.lanes import STEERED
from steertui.engine.requests import RewindRequest
from steertui.model.backends.llama.messages import Device
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.planning.gguf_placement import place
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from steertui.sessions import reader
from steertui.steering.state import Setting
from tests import tiny
from tests.support import Chat, ask, findings, watching

TOKENS = np.random.default_rng(0).integers(4, 300, (3, 400)).tolist()
PUSH = np.random.default_rng(1).standard_normal(32).astype(np.float32)


def error(found, expected):
    return np.linalg.norm(found - np.asarray(expected)) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", tiny.FOR_GGUF)
@pytest.mark.parametrize("layer", [1, 3])
def test_a_push_gives_the_logits_of_transformers_with_a_plain_hook(gguf_model_of, folder_of, device, name, layer):
    network, tokens, backend = tiny.network(folder_of(name)), TOKENS[0][:20], gguf_model_of(name, device).backend
    pushed, plain = (tiny.hooked_logits(network, 4, tokens, {layer: PUSH}, at).numpy() for at in (range(20), ()))
    found = backend.batch().logits_at_each([tokens], {layer: PUSH})[0]
    assert error(found, pushed) < 0.02 < error(found, plain) / 2
    assert error(backend.batch().forward([tokens], {layer: PUSH}).logits[0], pushed[-1]) < 0.02


def control_vector_logits(path, tokens, layer, push, gpu=False):
    """Run llama.cpp by itself, with its own control vector."""
    import llama_cpp

    parameters = llama_cpp.llama_model_default_params()
    parameters.n_gpu_layers = -1 if gpu else 0
    model = llama_cpp.llama_model_load_from_file(bytes(path), parameters)
    parameters = llama_cpp.llama_context_default_params()
    parameters.n_threads = parameters.n_threads_batch = 1
    context = llama_cpp.llama_init_from_model(model, parameters)
    vectors = np.zeros((llama_cpp.llama_model_n_layer(model) - 1, len(push)), np.float32)  # It has none for layer 0.
    vectors[layer - 1] = push
    data = vectors.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
    assert not llama_cpp.llama_set_adapter_cvec(context, data, vectors.size, len(push), layer, layer)
    ids = (llama_cpp.llama_token * len(tokens))(*tokens)
    assert not llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(tokens)))
    size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), (size,)).copy()
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return logits


def test_a_push_gives_the_logits_of_llama_cpps_own_control_vector(any_gguf):
    expected = control_vector_logits(
        any_gguf.setup.model.encode(), TOKENS[0][:20], 2, PUSH, any_gguf.setup.device != "cpu"
    )
    assert error(any_gguf.backend.batch().forward([TOKENS[0][:20]], {2: PUSH}).logits[0], expected) < 0.005


def test_a_pass_of_any_length_with_any_padding_reaches_every_token_of_every_layer(any_gguf):
    backend, padding = any_gguf.backend, [0, 150, 7]
    pushes = {0: lambda hidden: 0.5 * hidden, 3: np.broadcast_to(PUSH, (3, 400, 32))}
    together = backend.batch(padding).forward(TOKENS, pushes, capture=[0, 3])
    for row, filler in enumerate(padding):
        alone = backend.batch().forward([TOKENS[row][filler:]], pushes | {3: PUSH}, capture=[0, 3], logits=False)
        for layer, hidden in alone.layers.items():
            assert np.abs(hidden).sum(-1).all() and error(together.layers[layer][row, filler:], hidden[0]) < 0.05


@settings(max_examples=15)
@given(rows=st.lists(st.integers(0, 2), min_size=1, max_size=9), keep=st.booleans())
def test_a_fork_takes_any_rows_in_any_order(any_gguf, rows, keep):
    batch = any_gguf.backend.batch()
    batch.forward([row[:9] for row in TOKENS], logits=False)
    kept, batch = batch if keep else None, batch.fork(rows)
    found = batch.forward([TOKENS[row][9:10] for row in rows]).logits
    assert error(found, any_gguf.backend.batch().forward([row[:10] for row in TOKENS]).logits[rows]) < 0.05
    del kept


def test_other_jobs_between_its_passes_change_no_bit_of_a_batch(any_gguf):
    """The cache outgrows its context on the way, loses a row, and passes the sliding window."""

    def run(interrupted):
        batch, logits = any_gguf.backend.batch(), []
        batch.forward([row[:330] for row in TOKENS], logits=False)
        for at in range(330, 360):
            batch = batch.fork([2, 0]) if at == 345 else batch
            if interrupted and at % 4 == 0:
                any_gguf.backend.batch().forward([TOKENS[1][: at % 7 + 1]] * (at % 9 + 1))
            logits.append(batch.forward([row[at : at + 1] for row in TOKENS[: 3 if at < 345 else 2]]).logits)
        return np.concatenate(logits)

    assert np.array_equal(run(False), run(True))


@pytest.mark.parametrize("lanes", [None, "steered,control,asked"])
def test_a_turn_keeps_the_whole_passes_of_the_last_and_writes_what_a_fresh_start_writes(gguf_of, monkeypatch, lanes):
    for module in ("model", "loading.load_gguf"):
        monkeypatch.setattr(f"steertui.model.{module}.chunk_for", lambda parameters, device: 16)
    for name in ("dense", "sliding", "hybrid"):
        model, read = load_model(LoadOptions(str(gguf_of(name)), "cpu")), []
        with closing(Chat(model, a=5)) as chat:
            first = chat.write(ask("Tell me about the town. " * 5, lanes=lanes))
            with watching(model, 0, lambda hidden, push, read=read: read.append(hidden.shape[1])):
                second = chat.write(ask("And then?", parent=first.id, lanes=lanes))
            assert findings(model, chat.transcript) == [[], []]
        assert second.started.reused % 16 == 0 and (second.started.reused >= 32) == (name != "hybrid")
        assert lanes or sum(read) == len(second.started.prompt_ids) - second.started.reused + len(second.tokens) - 1


def test_a_clamped_reply_and_its_branch_verify(any_gguf):
    with closing(Chat(any_gguf, c=2)) as chat:
        chat.steering.set({"a": Setting(3, mode="clamp")})
        first = chat.write(ask(scope="all"))
        chat.steering.set({"a": Setting(-9, mode="clamp")})
        branch = chat.write(RewindRequest(first.id, 5))
    assert branch.ids[STEERED][:5] == first.ids[STEERED][:5] and branch.ids[STEERED] != first.ids[STEERED]
    assert findings(any_gguf, chat.transcript) == [[], []]


@pytest.mark.parametrize("death", [signal.SIGSEGV, signal.SIGABRT])
def test_a_crash_loses_no_token_and_the_next_reply_works(gguf_of, death):
    model = load_model(LoadOptions(str(gguf_of()), "cpu"))
    with closing(Chat(model, a=3)) as chat:
        broken = chat.write(ask(), tokens=6)
        os.kill(model.backend.process.pid, death)
        with pytest.raises(UserError, match=rf"llama\.cpp crashed \({signal.strsignal(death)}"):
            chat.step()
        again, path = chat.write(ask()), chat.path
    transcript = reader.read(path).transcript
    assert transcript.replies[0].ids[STEERED] == broken.ids[STEERED] == again.ids[STEERED][:6]
    assert transcript.replies[0].endings[STEERED] == "error"


def test_a_batch_from_before_a_crash_is_refused_and_the_process_ends_with_its_model(gguf_of):
    backend = load_model(LoadOptions(str(gguf_of()), "cpu")).backend
    batch = backend.batch()
    batch.forward([[5]])
    with pytest.raises(ZeroDivisionError):
        backend.batch().forward([[5]], {1: lambda hidden: 1 / 0})
    with pytest.raises(UserError, match="lost its cache"):
        batch.forward([[6]])
    pid = backend.process.pid
    del backend, batch
    gc.collect()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize("name", ["dense", "sliding"])
@given(text=st.text(st.characters(codec="utf-8", exclude_characters="▁\0")))
def test_a_text_survives_the_tokenizer(gguf_model_of, name, text):
    chat = gguf_model_of(name).chat
    assert chat.decode(chat.encode(text), special=True) == text


@pytest.mark.parametrize("name", ["dense", "experts"])
def test_the_prompt_and_the_end_tokens_are_those_of_the_source(gguf_model_of, folder_of, name):
    model, source = gguf_model_of(name), ChatFormat(transformers.AutoTokenizer.from_pretrained(folder_of(name)))
    conversation = ("And now?", "Be brief.", [("Hello", "Good day , friend !")])
    added_by_the_server = () if name == "dense" else (0,)  # Only the dense model's template writes BOS itself.
    assert model.chat.prompt(*conversation) == added_by_the_server + source.prompt(*conversation)
    assert (model.end_tokens, model.chat.can_think) == ({1, 3}, source.can_think)


GB = 10**9


def gpu(name="cuda:0", free=8, integrated=False):
    return Device(name, "test", free * GB, integrated)


@pytest.mark.parametrize(
    ("asked", "present", "weights", "expected"),
    [
        ("auto", [], 5, ("cpu", 0, 0)),
        ("cpu", [gpu()], 5, ("cpu", 0, 0)),
        ("auto", [gpu()], 5, ("cuda", 1, -1)),
        ("auto", [gpu()], 12.5, ("cuda", 1, 20)),
        ("auto", [gpu(), gpu("cuda:1"), gpu("vulkan:0")], 12, ("cuda", 2, -1)),
        ("CUDA:1", [gpu(), gpu("cuda:1")], 5, ("cuda", 1, -1)),
        ("auto", [gpu("vulkan:0", 16, integrated=True), gpu("vulkan:1")], 5, ("vulkan", 1, -1)),
        ("mps", [gpu("mps:0", 11, integrated=True)], 5, ("mps", 1, -1)),
    ],
)
def test_as_many_layers_as_fit_go_to_the_best_gpus(asked, present, weights, expected):
    placed = place("it", weights * GB, weights * GB / 5, 39, asked, present, 16 * GB)
    assert (placed.device, len(placed.gpus), placed.gpu_layers) == expected and placed.free > 0


@given(free=st.floats(0.1, 30), weights=st.floats(0.1, 12), cache=st.floats(0.01, 3))
def test_a_small_gpu_takes_fewer_layers_rather_than_leave_no_room_for_the_cache(free, weights, cache):
    assert place("it", weights * GB, cache * GB, 39, "auto", [gpu(free=free)], 32 * GB).free >= 0.999 * cache * GB


def test_a_device_that_is_not_there_and_a_model_that_fits_nowhere_are_refused():
    with pytest.raises(UserError, match=r"Choose from: auto, cpu\..*CMAKE_ARGS=-DGGML_VULKAN=ON"):
        place("it", GB, 0, 39, "vulkan", [], 16 * GB)
    with pytest.raises(UserError, match="pick a smaller file"):
        place("it", 20 * GB, 0, 39, "auto", [gpu("mps:0", 11, integrated=True)], 16 * GB)
