import itertools
import json
import os
import platform
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from steertui.common.errors import UserError
from steertui.model.backends import threads as kernel_threads
from steertui.model.backends.fused.matmul import byte_dots
from steertui.model.backends.fused.matrix import GROUP, INT4, INT8, pack
from steertui.model.backends.transformers import quantized_linear
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from tests.support import logits_of

_LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
VARIED = {
    "llama 3": ("llama", {"head_dim": 80, "rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **_LLAMA3}}),
    "biases": ("llama", {"num_key_value_heads": 4, "attention_bias": True, "mlp_bias": True, "hidden_size": 72}),
    "tied": ("llama", {"tie_word_embeddings": True, "num_attention_heads": 8, "intermediate_size": 100}),
    "yarn": ("qwen3", {"rope_parameters": {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0}, "head_dim": 64}),
    "windows": ("qwen2", {"use_sliding_window": True, "sliding_window": 40, "max_window_layers": 2}),
    "mistral": ("mistral", {"sliding_window": 33}),
    "gemma": ("gemma", {"num_key_value_heads": 1}),
    "caps": ("gemma2", {"attn_logit_softcapping": 0.7, "final_logit_softcapping": 3.0, "query_pre_attn_scalar": 12}),
    "smollm3": ("smollm3", {"use_sliding_window": True, "sliding_window": 40}),
    "granite": ("granite", {"tie_word_embeddings": True}),
    "gemma 3": ("gemma3_text", {"query_pre_attn_scalar": 12}),
}
TOKENS = torch.randint(4, 300, (3, 101), generator=torch.Generator().manual_seed(0))


def logits(batch, tokens):
    return torch.from_numpy(batch.forward(tokens).logits)


def error(found, expected):
    return float((found.cpu() - expected.cpu()).norm() / expected.norm())


def reference(folder, tokens=TOKENS):
    with torch.no_grad():
        return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(tokens).logits[:, -1]


@pytest.mark.parametrize("case", VARIED)
def test_the_logits_are_those_of_transformers(model_of, case):
    name, changes = VARIED[case]
    model = model_of(name, varied=json.dumps(changes))
    assert model.setup.backend == "fused"
    assert error(logits(model.backend.batch(), TOKENS.tolist()), reference(model.setup.model)) < 1e-4


@pytest.mark.parametrize(("dtype", "most"), [("bfloat16", 0.05), ("float16", 0.01)])
def test_sixteen_bits_stay_near_float32(model_of, dtype, most):
    model = model_of("qwen3", dtype)
    assert 0 < error(logits(model.backend.batch(), TOKENS.tolist()), reference(model.setup.model)) < most


@pytest.mark.parametrize(
    "how", [{}, {"dtype": "bfloat16"}, {"quantize": "int8"}, {"quantize": "int4", "name": "gemma2"}]
)
@settings(max_examples=15)
@given(
    length=st.integers(1, 100),
    cuts=st.sets(st.integers(1, 99), max_size=4),
    rows=st.integers(1, 11),
    filler=st.integers(0, 40),
    threads=st.integers(1, 3),
)
def test_a_row_gets_the_same_bits_however_it_is_read(model_of, how, length, cuts, rows, filler, threads):
    backend, text, before = model_of(**how).backend, TOKENS[0, :length].tolist(), torch.get_num_threads()
    alone = logits(backend.batch(), [text])[0]
    texts = [[7 + row] * (filler + length) for row in range(rows - 1)] + [[5] * filler + text]
    batch, ends = backend.batch([0] * (rows - 1) + [filler]), sorted({*cuts, 0, filler + length})
    torch.set_num_threads(threads)
    try:
        for start, end in itertools.pairwise(it for it in ends if it <= filler + length):
            last = logits(batch, [it[start:end] for it in texts])
    finally:
        torch.set_num_threads(before)
    assert torch.equal(last[-1], alone)


@pytest.mark.parametrize("length", [1, 31, 32, 33, 70])
def test_going_on_from_a_rows_start_equals_reading_anew_and_leaves_the_row_alone(model_of, length):
    backend, (first, second, other) = model_of(dtype="bfloat16").backend, TOKENS.tolist()
    batch = backend.batch()
    logits(batch, [first[:80], second[:80]])
    branch = batch.prefix(1, length).fork([0, 0])
    assert torch.equal(logits(branch, [other, first])[:1], logits(backend.batch(), [second[:length] + other]))
    assert torch.equal(logits(batch, [first[80:], second[80:]]), logits(backend.batch(), [first, second]))


@pytest.mark.parametrize(("kind", "levels"), [(INT8, 255), (INT4, 15)])
@pytest.mark.parametrize("side", [1, 4])
def test_a_quantized_weight_is_within_about_half_a_step(kind, levels, side):
    weights = (
        torch.randn(70, 3 * GROUP, generator=torch.Generator().manual_seed(0)) * torch.logspace(-6, 2, 70)[:, None]
    )
    weights[5] = 0
    groups = weights.view(70, 3, GROUP)
    span = groups.amax(-1) - groups.amin(-1)
    wrong = pack([weights[:9], weights[9:]], kind, side=side).rows(torch.arange(70)) - weights
    # The step and the lowest value have 8 bits of their own.
    assert (wrong.view_as(groups).abs().amax(-1) <= span * (0.5 / levels + 2**-8)).all()


@pytest.mark.parametrize("kind", [INT8, INT4])
@pytest.mark.parametrize("round_inputs", [True, False])
@pytest.mark.parametrize(("tokens", "inputs"), [(1, 100), (4, 512), (70, 192)])
def test_a_quantized_layer_multiplies_by_its_rounded_weights(kind, round_inputs, tokens, inputs):
    _, side = byte_dots(True, round_inputs)
    torch.manual_seed(0)
    weights, bias, x = torch.randn(50, inputs), torch.randn(50), torch.randn(tokens, inputs)
    matrix = pack([weights], kind, bias, side)
    layer = quantized_linear.QuantizedLinear(matrix, torch.float32)
    most = 0.01 if side == 4 else 1e-5  # There the inputs are rounded to 8 bits.
    assert error(layer(x), x @ layer.weight.T + bias) < most


@pytest.mark.parametrize("name", ["llama", "gemma2", "gemma3", "phi3", "gpt2", "gpt_neox"])
def test_int8_stays_near_float32_and_int4_is_further(model_of, name):
    models = [model_of(name, quantize=it) for it in ("int8", "int4")]
    eight, four = (error(logits(it.backend.batch(), TOKENS.tolist()), reference(it.setup.model)) for it in models)
    assert 0 < eight < 0.1 and eight < four < 0.8


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an x86 processor")
def test_a_processor_with_only_avx2_gets_the_same_results(folder, model_of, tmp_path):
    script = (
        "import sys, torch; from steertui.model.loading.load import load\n"
        "from steertui.model.setup import LoadOptions\n"
        "models = [load(LoadOptions(sys.argv[1], 'cpu', 'float32', quantize=it)) for it in ('none', 'int8', 'int4')]\n"
        "assert models[0].setup.kernel == 'fused'\n"
        "torch.save([torch.tensor(m.backend.batch().forward([range(5, 45)]).logits) for m in models], 'logits.pt')"
    )
    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c", "PATH": ""}  # And no compiler.
    subprocess.run([sys.executable, "-c", script, folder], env=os.environ | haswell, check=True)
    exact, eight, four = torch.load(tmp_path / "logits.pt")
    assert error(exact, reference(folder, torch.arange(5, 45)[None])) < 1e-4
    assert error(eight, exact) < 0.1 and error(four, logits_of(model_of(quantize="int4"))) < 0.1


def test_pythons_threads_give_what_openmps_give(model, monkeypatch):
    expected = logits_of(model)
    monkeypatch.setattr(kernel_threads, "_PARALLEL", None)
    assert torch.equal(logits_of(model), expected)


@pytest.mark.parametrize("tokens", [[10**6], [-1], [5] * 1025])
def test_input_that_would_reach_past_a_buffer_is_refused(model, tokens):
    with pytest.raises(ValueError, match=r"vocabulary|context"):
        logits(model.backend.batch(), [tokens])


def test_what_the_fused_path_doesnt_know_runs_transformers_code(folder_of):
    rope = {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}}
    for changes in (rope, {"hidden_act": "relu"}):
        folder = folder_of(varied=json.dumps(changes))
        model = load_model(LoadOptions(str(folder), "cpu", "float32"))
        assert model.setup.backend == "transformers"
        assert error(logits(model.backend.batch(), TOKENS.tolist()), reference(folder)) < 1e-4


def test_a_checkpoint_that_lacks_a_tensor_is_refused(folder, tmp_path):
    file = shutil.copytree(folder, tmp_path / "copy") / "model.safetensors"
    save_file({name: it.clone() for name, it in load_file(file).items() if "2.mlp.up" not in name}, file)
    with pytest.raises(UserError, match=r"no weights for model\.layers\.2\.mlp\.up_proj"):
        load_model(LoadOptions(str(file.parent)))


@pytest.mark.parametrize("shared", [1, 31, 32, 45])
def test_rows_that_go_on_from_a_shared_start_with_filler_equal_rows_alone(model, shared):
    start, texts = TOKENS[0, :shared].tolist(), [TOKENS[1, :40].tolist(), TOKENS[2, :3].tolist()]
    batch = model.backend.batch()
    batch.forward([start], logits=False)
    both, padded = batch.prefix(0, shared, [0, 37]), [texts[0], [5] * 37 + texts[1]]
    both.forward([row[:20] for row in padded], logits=False)
    alone = torch.cat([logits(model.backend.batch(), [start + text]) for text in texts])
    assert torch.equal(logits(both, [row[20:] for row in padded]), alone)


def test_the_arithmetic_without_rounded_inputs_can_still_be_chosen_to_verify_a_log(folder):
    model = load_model(LoadOptions(str(folder), "cpu", "float32", quantize="int8", round_inputs=False))
    assert (model.setup.kernel, model.setup.rounds_inputs) == ("fused", False)
    assert error(logits(model.backend.batch(), TOKENS.tolist()), reference(folder)) < 0.1


@pytest.mark.parametrize("kind", [INT8, INT4])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_weights_and_inputs_overflow_no_integer_sum(kind, sign):
    weights = torch.tensor([[0.0] + [1.0] * (GROUP - 1), [1.0] + [0.0] * (GROUP - 1)])
    layer = quantized_linear.QuantizedLinear(pack([weights], kind, side=byte_dots(True, True)[1]), torch.float32)
    inputs = sign * torch.ones(4, GROUP)
    torch.testing.assert_close(layer(inputs), inputs @ layer.weight.T)
