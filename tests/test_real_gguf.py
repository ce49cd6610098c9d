"""SmolLM2-135M-Instruct, converted to a GGUF file, against its source and against llama.cpp by itself."""

import numpy as np
import pytest

from steertui.common import paths
from steertui.common.jobs import run_to_end
from steertui.concepts.concept import Concept
from steertui.directions import prepare
from steertui.inputs.yaml_file import read_yaml
from steertui.model import fingerprint
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from tests import gguf_writer
from tests.model.test_llama import control_vector_logits

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def models(gguf_of, tmp_path_factory):
    source = load_model(LoadOptions("tiny", "cpu"))
    path = gguf_writer.convert(source.folder, tmp_path_factory.mktemp("real") / "tiny-F16.gguf", half=True)
    return source, load_model(LoadOptions(str(path), "cpu")), path


def test_in_f16_a_direction_is_its_sources_and_its_push_is_llama_cpps_own(models):
    source, converted, path = models
    joy = read_yaml(paths.shipped("directions") / "joy.yaml", Concept)
    theirs, ours = (run_to_end(prepare.build_and_store(model, joy)).by_layer for model in (source, converted))
    assert (theirs.vectors * ours.vectors).sum(1).min() >= 0.999
    prompt, push = converted.chat.prompt("Tell me about winter."), 2 * ours.class_gap[18] * ours.vectors[18]
    assert prompt == source.chat.prompt("Tell me about winter.")
    pushed, plain = (converted.backend.batch().forward([prompt], pushes).logits[0] for pushes in ({18: push}, {}))
    expected = control_vector_logits(path, prompt, 18, push)
    assert np.abs(pushed - expected).max() < 0.05 and np.abs(plain - expected).max() > 2


def test_in_q4_k_m_a_reply_turns_and_verifies(models, cli, tmp_path):
    path = gguf_writer.quantize(models[2], tmp_path / "tiny-Q4_K_M.gguf", "Q4_K_M")
    assert fingerprint.match(load_model(LoadOptions(str(path))).fingerprint, models[0].fingerprint)
    flags = ("--model", path, "--max-tokens", "24")
    plain, turned = (cli("generate", "Tell me about winter.", *flags, *at).out for at in ((), ("--at", "8:joy=3")))
    assert plain[:25] == turned[:25] and plain != turned
    assert cli("replay", "last", "--verify").out.startswith("Verified: all")
