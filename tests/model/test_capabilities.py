"""A back end states what it can do, and a log says which one ran."""

import msgspec
import pytest

from steertui.model.backends.fused.matmul import BYTE_DOTS
from steertui.sessions.earlier_formats import LoggedReply
from tests.support import records
from tests.test_stored import SESSIONS


@pytest.mark.parametrize(
    ("setup", "backend", "rounds_inputs"),
    [
        ({"kernel": "fbgemm+onednn"}, "transformers", False),
        ({"kernel": "fused"}, "fused", False),
        ({"kernel": "fused avx2"}, "fused", True),
        ({"kernel": "stock with fused vnni matrices"}, "transformers", True),
        ({"kernel": "llama-cpp-python 0.3.38", "gguf": "Q4_K_M"}, "llama.cpp", True),
        ({"kernel": "fused vnni", "backend": "transformers", "rounds_inputs": False}, "transformers", False),
    ],
)
def test_only_a_log_without_a_back_end_gets_one_from_its_kernel(setup, backend, rounds_inputs):
    line = records(SESSIONS[0], "reply")[0]
    line["setup"] |= setup
    read = msgspec.json.decode(msgspec.json.encode(line), type=LoggedReply).upgraded().setup
    assert (read.backend, read.rounds_inputs) == (backend, rounds_inputs)


@pytest.mark.parametrize(("stock", "backend"), [(False, "fused"), (True, "transformers")])
def test_the_setup_records_the_back_end_and_its_rounding(model_of, stock, backend):
    setup = model_of(dtype="bfloat16", quantize="int8", stock=stock).setup
    assert (setup.backend, setup.rounds_inputs) == (backend, bool(BYTE_DOTS))
