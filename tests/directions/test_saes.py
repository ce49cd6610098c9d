import gzip
import inspect
import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.directions.exchange.sae_features import Features
from steertui.runtime.runtime import Runtime
from steertui.saes import layouts
from steertui.steering import pushes
from steertui.steering.state import Setting, Steering, SteeringState
from tests import sae_files, tiny
from tests.sae_files import LAYOUTS
from tests.support import ask

HIDDEN = 2 * torch.randn(40, 32, generator=torch.Generator().manual_seed(1))
LABELS = [
    {"modelId": "m", "layer": "1-res", "index": "7", "description": "bridges and [/b] tolls", "embedding": "[0.1]"},
    {"modelId": "m", "layer": "1-res", "index": "9", "description": "Bridge"},
    {"modelId": "m", "layer": "2-res", "index": "3", "description": "bridge of another layer"},
]


def opened(model, sae, labels=None):
    return Features.open(model, sae, labels, lambda doing, progress: None)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_encodes_as_its_publisher_defines(tmp_path, layout):
    typed, encode, decoder = LAYOUTS[layout](tmp_path)
    sae = layouts.load(typed)
    assert sae.layer == 1 and np.array_equal(sae.decoder, decoder)
    assert sae.encode(HIDDEN.numpy()) == pytest.approx(encode(HIDDEN).numpy(), abs=1e-4)
    assert layouts.load(sae.source).digest == sae.digest


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("setting", [Setting(2, mode="clamp"), Setting(mode="ablate")])
def test_a_clamp_swaps_the_features_share_of_the_output_for_the_value(model, tmp_path, layout, setting):
    typed, encode, decoder = LAYOUTS[layout](tmp_path)
    index = int(encode(HIDDEN)[0].argmax())
    direction = run_to_end(opened(model, typed).add(index)).direction()
    fired, target = encode(HIDDEN)[:, index], setting.value * direction.feature.unit
    assert 0 < int((fired > 0).sum()) < len(fired)
    scale = HIDDEN.norm(dim=1) / 32**0.5 if "scaled" in layout else 1
    hold = pushes.steered(SteeringState({"f": setting}, {"f": direction}))[1]
    assert hold.added(hold.amounts(HIDDEN.numpy())) == pytest.approx(
        (((target - fired) * scale)[:, None] * decoder[index]).numpy(), abs=1e-3
    )


def test_the_features_of_a_text_are_those_of_the_layers_output(model, tmp_path):
    typed, encode, _ = sae_files.gemma(tmp_path)
    ids = [0, *model.chat.encode("The day is wonderful!")]
    network = tiny.network(model.setup.model)
    fired = encode(network(torch.tensor([ids]), output_hidden_states=True).hidden_states[2][0, 1:].detach())
    matches, expected = run_to_end(opened(model, typed).on_text("The day is wonderful!")), fired.amax(0).topk(30)
    assert [it.index for it in matches] == expected.indices.tolist()
    assert [it.activation for it in matches] == pytest.approx(expected.values.tolist(), rel=1e-3)
    assert matches[0].token == model.chat.piece(ids[1 + fired[:, matches[0].index].argmax()])


@pytest.mark.parametrize("form", ["array", "lines", "folder"])
def test_labels_are_searched_in_each_form_of_export(model, tmp_path, form):
    lines, path = "\r\n".join(map(json.dumps, LABELS)) + "\r\n\r\n", tmp_path / "labels.json"
    path.write_text(json.dumps(LABELS) if form == "array" else lines, "utf-8-sig")
    if form == "folder":
        (path := tmp_path / "1-res" / "explanations").mkdir(parents=True)
        (path / "batch-0.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    features = opened(model, sae_files.goodfire(tmp_path)[0], path.parent if form == "folder" else path)
    assert [[it.index for it in features.search(typed)] for typed in ("BRIDGE", "toll bridge", "12")] == [
        [9, 7],
        [7],
        [12],
    ]


def test_a_feature_steers_and_only_top_k_needs_its_file_to_verify(cli, folder, tmp_path, monkeypatch):
    sessions = []
    for layout in ("goodfire", "qwen"):
        typed, *_ = LAYOUTS[layout](tmp_path / "saes" / layout)
        added = cli("features", "--model", folder, "--sae", typed, "--add", 4, "--json").json
        assert added["calibrated"] and added["name"].startswith("l1f4")
        found = cli(
            "generate", "Hi", "--model", folder, "--set", f"{added['name']}=clamp:9", "--max-tokens", 9, "--json"
        ).json
        assert found["lanes"]["steered"] != found["lanes"]["plain"]
        sessions.append(found["session"])
    monkeypatch.setattr(layouts, "_NEEDED", {})
    monkeypatch.setattr(layouts, "_OPEN", {})
    assert [cli("replay", it, "--verify").status for it in sessions] == [0, 0]
    layouts._NEEDED.clear(), layouts._OPEN.clear(), shutil.rmtree(tmp_path / "saes")
    assert cli("replay", sessions[0], "--verify").status == 0
    assert "takes its whole SAE" in cli("replay", sessions[1], "--verify").err


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda root: sae_files.qwen(root)[0].removesuffix(":1"), "2 SAEs.*layer1.sae.pt, layer2.sae.pt"),
        (lambda root: sae_files.qwen(root)[0] + "7", "no SAE for '17'"),
        (lambda root: sae_files.gemma(root)[0].replace(":1", ":mlp_out"), "residual stream"),
        (lambda root: sae_files.saelens(root, "blocks.1.hook_mlp_out")[0], "residual stream"),
        (lambda root: sae_files.saelens(root, "blocks.9.hook_resid_post")[0], "layers 0 to 3"),
        (lambda root: sae_files.saelens(root, architecture="temporal")[0], "kind temporal"),
        (lambda root: sae_files.saelens(root, architecture="jumprelu")[0], "lacks 'threshold'"),
        (lambda root: sae_files.saelens(root, normalize_activations="expected_average_only_in")[0], "Fold"),
        (lambda root: "nowhere", "Can't find the SAE"),
    ],
)
def test_an_sae_that_would_be_misread_is_refused(model, tmp_path, make, message):
    with pytest.raises(UserError, match=message):
        opened(model, make(tmp_path))


def test_an_saes_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, ("ran", "w")

    torch.save({"W_enc": Payload()}, "layer1.sae.pt")
    with pytest.raises(UserError, match="could run code"):
        layouts.load("layer1.sae.pt")
    assert not Path("ran").exists()


def test_a_top_k_sae_is_read_between_passes_and_losing_it_does_not_end_the_reply(
    cli, folder, model, tmp_path, monkeypatch
):
    typed, *_ = LAYOUTS["qwen"](tmp_path / "saes")
    name = cli("features", "--model", folder, "--sae", typed, "--add", 4, "--json").json["name"]
    hooked, load = [], layouts.load

    def watched(*arguments):
        hooked.append(any(frame.function == "forward" for frame in inspect.stack()))
        return load(*arguments)

    monkeypatch.setattr(layouts, "load", watched)
    for there in (True, False):
        monkeypatch.setattr(layouts, "_NEEDED", {})
        monkeypatch.setattr(layouts, "_OPEN", {})
        statuses = []
        runtime = Runtime(model, Steering(), lambda event: None, statuses.append)
        runtime.directions.require(name)
        with closing(runtime.conversation) as conversation:
            reply = conversation.start(replace(ask(), moves={3: {name: Setting(9, mode="clamp")}}))
            while conversation.busy:
                runtime.step()
        assert reply.endings == ["limit"] * 3 and bool(reply.used()) == there
        assert ("takes its whole SAE" in statuses[-1].problem) != there
        shutil.rmtree(tmp_path / "saes", ignore_errors=True)
    assert hooked == [False, False]
    assert cli("generate", "Hi", "--model", folder, "--at", f"3:{name}=ablate").status == 2
