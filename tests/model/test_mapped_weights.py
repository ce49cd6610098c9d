import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from steertui.model.backends.transformers import linear_kernel
from steertui.model.backends.transformers.mapped_weights import MappedWeight


@pytest.mark.parametrize("dtype", linear_kernel.STORED)
@given(tokens=st.integers(1, 70), sixteens=st.integers(1, 9), outputs=st.integers(1, 200))
def test_the_kernel_multiplies_and_a_row_gets_the_same_bits_alone(dtype, tokens, sixteens, outputs):
    torch.manual_seed(0)
    source, weight = torch.randn(tokens, 16 * sixteens), torch.randn(outputs, 16 * sixteens).to(dtype)
    product = linear_kernel.multiply(source, weight)
    torch.testing.assert_close(product, source @ weight.float().T, atol=1e-4, rtol=1e-4)
    assert torch.equal(linear_kernel.multiply(source[-1:], weight), product[-1:])


def test_code_that_reads_a_weight_itself_gets_it_in_the_models_precision():
    stored, source = torch.randn(8, 16).bfloat16(), torch.randn(3, 16)
    weight = MappedWeight(stored, torch.float32)
    assert torch.equal(source @ weight.T, source @ stored.float().T)
    assert torch.equal(weight[2], stored[2].float())


def test_matrices_saved_in_16_bits_stay_in_16_bits(model_of):
    module = model_of("phi3", saved="bfloat16").backend.module
    assert {weight.stored.dtype for weight in module.parameters() if weight.ndim == 2} == {torch.bfloat16}
