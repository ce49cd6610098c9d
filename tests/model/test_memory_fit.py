import pytest
from hypothesis import given
from hypothesis import strategies as st

from steertui.model.planning import memory_fit
from steertui.model.planning.hardware import Machine
from steertui.model.planning.model_size import ModelSize
from steertui.model.setup import LoadOptions

# From its published configuration: 36 layers, 8 key heads of 128, and two tables of 151,936 × 4,096.
QWEN8B = ModelSize(8.19e9, 2 * 151936 * 4096, 2 * 36 * 8 * 128, 40960, "qwen3", True, 2)


def machine(device="cpu", free=16e9, fast_bfloat16=False, threads=4, **more):
    return Machine(device, "test", int(free), int(free), fast_bfloat16, threads, **more)


@pytest.mark.parametrize(
    ("where", "parameters", "kind", "dtype"),
    [
        (machine(), 0.4e9, "llama", "float32"),
        (machine(), 5e9, "llama", "bfloat16"),
        (machine(fast_bfloat16=True), 2e9, "llama", "bfloat16"),
        (machine("cuda", fast_bfloat16=True), 0.4e9, "gemma2", "bfloat16"),
        (machine("cuda"), 2e9, "llama", "float16"),
        (machine("mps"), 2e9, "gemma2", "float32"),
    ],
)
def test_the_precision_suits_the_machine_and_the_model(where, parameters, kind, dtype):
    assert memory_fit.choose(where, ModelSize(parameters, 0, 1e4, 4096, kind), LoadOptions("")).precision.dtype == dtype


@pytest.mark.parametrize(
    ("where", "alias"),
    [
        (machine("cuda", 24e9, True), "qwen8b"),
        (machine("cuda", 8e9, True), "qwen"),
        (machine(threads=2), "smol"),
        (machine(free=1.2e9), "tiny"),
    ],
)
def test_the_recommended_model_is_one_the_machine_can_run(where, alias):
    assert memory_fit.recommended(where).alias == alias


@pytest.mark.parametrize(
    ("where", "precision", "context"),
    [
        (machine(free=10e9), "int4", 4096),  # A 16 GB laptop with a browser open.
        (machine(free=13e9), "int8", 4096),
        (machine("cuda", 13e9, True), "int8", 2048),  # Off the fused path, the vocabulary keeps 16 bits.
        (machine("cuda", 24e9, True), "bfloat16", 8192),
        (machine("cuda", 80e9, True), "bfloat16", 40960),
    ],
)
def test_an_8b_model_gets_a_precision_and_a_context_that_fit_together(where, precision, context):
    found = memory_fit.choose(where, QWEN8B, LoadOptions(""))
    assert (str(found.precision), found.context, found.spread) == (precision, context, ())


def test_several_gpus_are_used_before_precision_is_given_up():
    found = memory_fit.choose(machine("cuda", 12e9, True, spread=(int(12e9),) * 2), QWEN8B, LoadOptions(""))
    assert (str(found.precision), len(found.spread), found.fused) == ("bfloat16", 2, False)


@given(free=st.floats(1e9, 100e9), device=st.sampled_from(["cpu", "cuda"]))
def test_the_weights_and_four_full_rows_stay_within_the_free_memory(free, device):
    found = memory_fit.choose(machine(device, free, True), QWEN8B, LoadOptions(""))
    bits = {"bfloat16": 16, "int8": 8.5, "int4": 4.5}[str(found.precision)]
    assert not found.fits or QWEN8B.parameters * bits / 8 + 4 * found.context * QWEN8B.cached * 2 < free
    assert found.fits or free < (7e9 if device == "cpu" else 8e9)
