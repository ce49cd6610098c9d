"""Tiny random models of each architecture, with chat templates that have the real ones' quirks."""

import functools
import json
import shutil

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from steertui.model.backends.transformers import push_hooks
from steertui.model.backends.transformers.architectures import auto_class

CORPUS = [
    "Tell me about your favourite season. What is it like to go camping in the rain?",
    "Describe a day at the office, and write a short note to my friend about living in a small town.",
    "I am happy and the day is wonderful! I am sad and the night is awful. user assistant system model",
]
SPECIAL = ["<s>", "</s>", "<|start|>", "<|end|>"]

_TURN = "<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n"
_OPEN = "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
_ALTERNATE = (
    "{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Roles must alternate') }}{% endif %}"
)
CHATML = "{% for m in messages %}" + _TURN + "{% endfor %}" + _OPEN
DATED = "{{ bos_token }}<|start|>system\nToday: {{ strftime_now('%Y') }}<|end|>\n" + CHATML
THINKING = CHATML + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
NO_SYSTEM = (
    "{{ bos_token }}{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
    "{% for m in messages %}" + _ALTERNATE + _TURN + "{% endfor %}" + _OPEN
)
INST = (
    "{{ bos_token }}{% for m in messages if m.role != 'system' %}" + _ALTERNATE + "{% if m.role == 'user' %}"
    "[INST] {{ m.content }} [/INST]{% else %}{{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
)
_PARTS = "{% for part in m.content %}{{ part.text }}{% endfor %}"
IN_PARTS = CHATML.replace("{{ m.content }}", _PARTS)
USER_IN_PARTS = CHATML.replace(
    "{{ m.content }}", "{% if m.role == 'user' %}" + _PARTS + "{% else %}{{ m.content }}{% endif %}"
)
NO_MESSAGE = CHATML.replace("m.content", "m.value")
ALWAYS_THINKS = CHATML + "{{ '<think>\n' }}"
TOLD_TO_THINK = (
    "{% if messages[0].role != 'system' %}<|start|>system\nFirst [THINK]plan[/THINK].<|end|>\n{% endif %}" + CHATML
)

_SIZE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4}
_GROUPED = {**_SIZE, "num_key_value_heads": 2}
_SLIDING = {**_GROUPED, "head_dim": 8, "sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"] * 2}
_MULTIPLIERS = {"embedding_multiplier": 3, "residual_multiplier": 0.6, "attention_multiplier": 0.2, "logits_scaling": 2}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
# Its last two layers use the cache of the first two, and each layer has an embedding of its own.
_GEMMA4 = {**_SLIDING, "global_head_dim": 16, "num_kv_shared_layers": 2, "hidden_size_per_layer_input": 8}
# Each of its layers has four streams, and the lower ones a sparse MLP.
_GEMMA3N = {
    **_SLIDING,
    "num_kv_shared_layers": 2,
    "hidden_size_per_layer_input": 8,
    "laurel_rank": 4,
    "activation_sparsity_pattern": [0.5, 0.0, 0.0, 0.0],
}
_RECURRENT = {
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "head_dim": 8,
    "shared_expert_intermediate_size": 16,
    **{f"linear_{part}_head_dim": 8 for part in ("key", "value")},
    **{f"linear_num_{part}_heads": 2 for part in ("key", "value")},
}

# By name: the model type, its shape, its template, and whether its tokens are SentencePiece-like.
ARCHITECTURES = {
    "llama": ("llama", _GROUPED, DATED, False),
    "qwen2": ("qwen2", _GROUPED, CHATML, False),
    "qwen3": ("qwen3", {**_GROUPED, "head_dim": 8}, THINKING, False),
    "gemma": ("gemma", {**_GROUPED, "head_dim": 8}, NO_SYSTEM, True),
    "gemma2": ("gemma2", _SLIDING, NO_SYSTEM, True),
    "gemma3_text": ("gemma3_text", _SLIDING, NO_SYSTEM, True),
    "gemma3": ("gemma3_text", _SLIDING, NO_SYSTEM, True),
    "mistral": ("mistral", {**_GROUPED, "sliding_window": 8}, INST, True),
    "phi3": ("phi3", _GROUPED, CHATML, True),
    "smollm3": ("smollm3", {**_GROUPED, "no_rope_layer_interval": 2}, THINKING, False),
    "granite": ("granite", {**_GROUPED, **_MULTIPLIERS}, CHATML, False),
    "gemma3n": ("gemma3n_text", _GEMMA3N, NO_SYSTEM, True),
    "gemma4": ("gemma4_text", _GEMMA4, NO_SYSTEM, True),
    "qwen3_moe": ("qwen3_moe", {**_GROUPED, **_EXPERTS, "head_dim": 8}, THINKING, False),
    "qwen3_next": ("qwen3_next", {**_GROUPED, **_EXPERTS, **_RECURRENT}, THINKING, False),
    "gpt_oss": ("gpt_oss", {**_SLIDING, "num_local_experts": 4, "num_experts_per_tok": 2}, CHATML, False),
    "mistral3": ("ministral3", {**_GROUPED, "head_dim": 8}, INST, True),
    "gpt2": ("gpt2", {"n_embd": 32, "n_layer": 4, "n_head": 4}, None, False),
    "gpt_neox": ("gpt_neox", _SIZE, None, False),
}
# These are converted to GGUF files. Each is shaped as llama.cpp takes for granted.
_CONVOLVING = {"layer_types": ["conv", "full_attention"] * 2, "block_auto_adjust_ff_dim": False}
FOR_GGUF = {
    "dense": ARCHITECTURES["llama"],
    "experts": ("qwen3_moe", {**_GROUPED, **_EXPERTS, "head_dim": 8, "norm_topk_prob": True}, THINKING, False),
    "hybrid": ("lfm2", {**_GROUPED, **_CONVOLVING}, CHATML, False),
    "sliding": ("gemma3_text", {**_SLIDING, "query_pre_attn_scalar": 8}, NO_SYSTEM, True),
    "recurrent": ("mamba", {"hidden_size": 32, "num_hidden_layers": 4, "state_size": 16}, CHATML, False),
}


def tokenizer(template, pieces):
    if pieces:
        core = Tokenizer(models.BPE(byte_fallback=True))
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        core.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=200, special_tokens=SPECIAL))
        spec = json.loads(core.to_str())
        for byte in range(256):
            spec["model"]["vocab"][f"<0x{byte:02X}>"] = len(spec["model"]["vocab"])
        core = Tokenizer.from_str(json.dumps(spec))
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        core.decoder = decoders.Sequence(steps)
    else:
        core = Tokenizer(models.BPE())
        core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=SPECIAL, initial_alphabet=alphabet)
        core.train_from_iterator(CORPUS, trainer)
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def save_encoder(folder):
    tokens = tokenizer(None, pieces=False)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **shape)).save_pretrained(folder)
    tokens.save_pretrained(folder)
    return folder


def save(name, folder, seed=0, context=1024, endless=True, varied=None, saved="float32"):
    """With `endless`, the model never picks an end token, so that replies have a known length. `varied` is JSON
    that changes its configuration, and with it the norms get random weights too. `saved` is its files' precision."""
    kind, shape, template, pieces = (ARCHITECTURES | FOR_GGUF)[name]
    tokens, shape = tokenizer(template, pieces), shape | json.loads(varied or "{}")
    if name in ("gemma3n", "gemma4"):
        shape = shape | {"vocab_size_per_layer_input": len(tokens)}
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokens), max_position_embeddings=context, initializer_range=0.2, **shape, **ids
    )
    # As many vision layers as text layers, so that the count alone doesn't find the decoder.
    vision = {**_SIZE, "intermediate_size": 256, "image_size": 16, "patch_size": 8}
    if name == "mistral3":
        config = transformers.Mistral3Config(text_config=config.to_dict(), vision_config=vision | {"head_dim": 8})
    if name == "gemma3":
        config = transformers.Gemma3Config(text_config=config.to_dict(), vision_config=vision, mm_tokens_per_image=4)
    torch.manual_seed(seed)
    network = auto_class(config).from_config(config)
    with torch.no_grad():
        network.get_output_embeddings().weight[[1, 3]] *= 0.01 if endless else 2
        for name, weight in network.named_parameters():
            if name.endswith("bias"):
                weight.normal_(0, 0.1)
            elif varied and weight.ndim == 1:
                weight.add_(0.3 * torch.randn_like(weight))
            # Real checkpoints have 16-bit values, which get another kernel. Layer 0 keeps its 32 bits.
            if ".0." not in name:
                weight.copy_(weight.bfloat16())
    # A model's own settings must not leak into ours.
    network.generation_config = transformers.GenerationConfig(
        eos_token_id=[1, 3], pad_token_id=1, do_sample=True, temperature=0.7, repetition_penalty=1.5
    )
    network.to(getattr(torch, saved)).save_pretrained(folder)
    tokens.save_pretrained(folder)
    return folder


def with_template(source, folder, template):
    shutil.copytree(source, folder)
    (folder / "chat_template.jinja").write_text(template)
    return folder


def stream(output):
    """Return the residual stream in a layer's output. It is the first of a tuple, or of Gemma 3n's four streams."""
    return output if torch.is_tensor(output) and output.ndim == 3 else output[0]


def hooked_logits(reference, layers, ids, pushes, positions):
    """Give the logits after each token, with a plain hook that adds each layer's push at these positions."""
    mask = torch.zeros(len(ids), 1)
    mask[list(positions)] = 1

    def add(push, module, inputs, output):
        stream(output).add_(mask * torch.as_tensor(push.copy()))

    blocks = push_hooks.find(reference, layers)
    hooks = [blocks[layer].register_forward_hook(functools.partial(add, push)) for layer, push in pushes.items()]
    with torch.no_grad():
        logits = reference(torch.tensor([ids])).logits[0]
    for hook in hooks:
        hook.remove()
    return logits


def network(folder):
    """Load a model with transformers alone, in float32, as the reference for our results."""
    return auto_class(transformers.AutoConfig.from_pretrained(folder)).from_pretrained(folder, dtype=torch.float32)


def save_adapter(base, folder, base_network=None, seed=0, **settings):
    """Save a random LoRA adapter for the model in `base`, and return peft's own model of the two."""
    import peft

    torch.manual_seed(seed)
    config = peft.LoraConfig(**{"r": 4, "target_modules": "all-linear", "init_lora_weights": False} | settings)
    adapted = peft.get_peft_model(base_network or network(base), config)
    adapted.save_pretrained(folder)
    return adapted
