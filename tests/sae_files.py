"""Random SAEs in each publisher's layout. Each comes with its encoder and decoder, as the publisher defines them."""

import json

import torch
from safetensors.torch import save_file

WIDTH, FEATURES, TOP = 32, 96, 5


def weights():
    chance = torch.Generator().manual_seed(0)
    shapes = {"W_enc": (WIDTH, FEATURES), "W_dec": (FEATURES, WIDTH), "b_enc": (FEATURES,), "b_dec": (WIDTH,)}
    return {name: 0.3 * torch.randn(shape, generator=chance) for name, shape in shapes.items()}


def top(before):
    found = before.topk(TOP)
    return torch.zeros_like(before).scatter(1, found.indices, found.values.relu())


def qwen(root):
    it, folder = weights(), root / f"SAE-Res-Qwen3-1.7B-Base-W32K-L0_{TOP}"
    folder.mkdir(parents=True)
    for layer in (1, 2):
        torch.save(it | {name: it[name].T.contiguous() for name in ("W_enc", "W_dec")}, folder / f"layer{layer}.sae.pt")
    return f"{folder}:1", lambda x: top(x @ it["W_enc"] + it["b_enc"]), it["W_dec"]


def gemma(root):
    it, threshold = weights(), torch.linspace(0.1, 2, FEATURES)
    for kind, size in (("resid_post", "16k_l0_medium"), ("resid_post", "16k_l0_big"), ("mlp_out", "16k_l0_medium")):
        folder = root / "gemma-scope-2-1b-it" / kind / f"layer_1_width_{size}"
        folder.mkdir(parents=True)
        save_file({name.lower(): it[name] for name in it} | {"threshold": threshold}, folder / "params.safetensors")
        point = "model.layers.1.output" if kind == "resid_post" else "model.layers.1.post_feedforward_layernorm.output"
        (folder / "config.json").write_text(
            json.dumps({"hf_hook_point_in": point, "architecture": "jump_relu", "model_name": "gemma-v3-1b-it"})
        )

    def encode(x):
        before = x @ it["W_enc"] + it["b_enc"]
        return before * (before > threshold)

    return f"{root / 'gemma-scope-2-1b-it'}:1", encode, it["W_dec"]


def goodfire(root):
    it, path = weights(), root / "Llama-3.1-8B-Instruct-SAE-l1.pth"
    names = {"W_enc": "encoder_linear.weight", "b_enc": "encoder_linear.bias"}
    names |= {"W_dec": "decoder_linear.weight", "b_dec": "decoder_linear.bias"}
    root.mkdir(parents=True, exist_ok=True)
    torch.save({names[name]: tensor.t().contiguous() for name, tensor in it.items()}, path)
    return str(path), lambda x: (x @ it["W_enc"] + it["b_enc"]).relu(), it["W_dec"]


def saelens(root, hook="blocks.1.hook_resid_post", **settings):
    it, folder = weights(), root / "lens"
    folder.mkdir(parents=True)
    save_file(it, folder / "sae_weights.safetensors")
    settings = {"architecture": "standard", "apply_b_dec_to_input": True, "metadata": {"hook_name": hook}} | settings
    (folder / "cfg.json").write_text(json.dumps(settings))

    def encode(x):
        if settings.get("normalize_activations") == "constant_norm_rescale":
            x = x * WIDTH**0.5 / x.norm(dim=1, keepdim=True)
        before = (x - it["b_dec"] * settings["apply_b_dec_to_input"]) @ it["W_enc"] + it["b_enc"]
        return top(before) if "topk" in settings.values() else before.relu()

    return str(folder), encode, it["W_dec"]


LAYOUTS = {
    "qwen": qwen,
    "gemma": gemma,
    "goodfire": goodfire,
    "saelens": saelens,
    "saelens top-k": lambda root: saelens(root, architecture="topk", k=TOP, apply_b_dec_to_input=False),
    "saelens before 6": lambda root: saelens(
        root, "blocks.2.hook_resid_pre", activation_fn_str="topk", activation_fn_kwargs={"k": TOP}
    ),
    "saelens scaled": lambda root: saelens(root, normalize_activations="constant_norm_rescale"),
}
