from collections import Counter

import pytest
import torch
import transformers
from accelerate.utils import check_device_map

from steertui.model.backends.transformers import backend, gpus, push_hooks
from steertui.model.backends.transformers.architectures import skeleton


@pytest.mark.parametrize("model_type", ["llama", "gemma3", "gpt2", "mistral3"])
@pytest.mark.parametrize("free", [(10, 10), (10, 10, 10, 10), (20, 10)])
def test_every_gpu_gets_layers_and_every_weight_has_a_place(model_type, free):
    config = transformers.AutoConfig.for_model(model_type)
    network = skeleton(config)
    layers = push_hooks.find(network, config.get_text_config().num_hidden_layers)
    places = gpus.device_map(network, layers, free)
    check_device_map(network, places)
    counts = Counter(gpu for name, gpu in places.items() if name.rpartition(".")[2].isdigit())
    assert sum(counts.values()) == len(layers) and set(counts) >= set(range(1, len(free)))
    assert counts[len(free) - 1] >= len(layers) * free[-1] / sum(free) - 1


def test_cudnns_attention_is_off_during_a_pass_on_a_gpu():
    with backend._attention_kernels("cuda:1"):
        assert not torch.backends.cuda.cudnn_sdp_enabled() and torch.backends.cuda.flash_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()
