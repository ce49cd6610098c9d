"""Find GGUF models where people keep them, refuse what is none, and run the commands on one."""

import json
import re
import shutil
import subprocess
import sys

import gguf
import numpy as np
import pytest

from steertui import api
from steertui.common.errors import UserError
from steertui.model.backends.llama import installation
from steertui.model.setup import LoadOptions
from steertui.model.sources import gguf_files, gguf_names, gguf_stores, hub
from steertui.model.sources.source import parse
from steertui.runtime.steerable_model import load_model
from tests import gguf_writer
from tests.support import logits_of


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """The user's home folder."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("OLLAMA_MODELS", raising=False)
    monkeypatch.setattr(gguf_stores, "_OLLAMA_SERVICE_FOLDERS", ())
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "user"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def in_ollama(folder, name, content, kinds=("template", "model")):
    layers = [{"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{kind}"} for kind in kinds]
    put(folder / "manifests" / name, json.dumps({"schemaVersion": 2, "layers": layers}).encode())
    return put(folder / "blobs" / "sha256-model", content)


def refusal(path):
    with pytest.raises(UserError) as caught:
        load_model(LoadOptions(str(path)))
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("Qwen3-8B-Q4_K_M.gguf", "Q4_K_M"),
        ("mistral-7b-v0.2.q8_0.gguf", "Q8_0"),
        ("UD-Q4_K_XL/GLM-UD-Q4_K_XL-00001-of-00003.gguf", "UD-Q4_K_XL"),
        ("m-BF16.gguf", "BF16"),
        ("qwen2-IQ4_XS.gguf", "IQ4_XS"),
        ("model.gguf", "model.gguf"),
    ],
)
def test_a_precision_is_read_from_a_name_and_chooses_that_file(name, precision):
    assert gguf_names.precision_of(name) == precision
    assert gguf_names.choose(["a-F16.gguf", "a-Q4_K.gguf", name, "README.md"], precision.lower()) == name


def test_ollamas_and_lm_studios_models_are_listed_and_load_and_their_folders_stay_as_they_are(user, gguf_of):
    content = gguf_of().read_bytes()
    for name in ("registry.ollama.ai/library/toy/latest", "registry.ollama.ai/me/toy/1b", "hf.co/a/b-GGUF/Q8_0"):
        in_ollama(user / ".ollama/models", name, content)
    put(user / ".lmstudio/settings.json", json.dumps({"downloadsFolder": str(user / "disk")}).encode())
    file = put(user / "disk/maker/Toy-GGUF/Toy-F32.gguf", content)
    put(file.with_name("mmproj-F16.gguf"), b"GGUF")
    put(file.with_name("Half-Q8_0-00001-of-00002.gguf"), b"GGUF")

    def times():  # A GPU's driver keeps a cache of its own in the home folder.
        return {
            path: path.stat().st_mtime_ns
            for top in (".ollama", ".lmstudio", "disk")
            for path in (user / top).rglob("*")
        }

    before = times()
    listed = [(it.model, it.source) for it in gguf_files.stored_models()]
    in_order = ["ollama:hf.co/a/b-GGUF:Q8_0", "ollama:toy:latest", "ollama:me/toy:1b"]
    assert listed == [*((name, "Ollama") for name in in_order), (str(file), "LM Studio")]
    names = ("toy", "ollama:toy", "Me/Toy:1b", "hf.co/a/b-GGUF:Q8_0", "toy-f32", "maker/Toy-GGUF:f32")
    assert len({load_model(LoadOptions(name, "cpu")).setup.revision for name in names}) == 1
    assert before == times()


def test_an_ollama_model_that_is_absent_or_needs_an_adapter_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "models"))
    in_ollama(tmp_path / "models", "registry.ollama.ai/library/toy/tuned", b"GGUF", ("model", "adapter"))
    assert "needs an adapter" in refusal("toy:tuned")
    assert "Did you mean 'toy:tuned'? Get it with `ollama pull toy:tune`" in refusal("toy:tune")


def test_an_alias_takes_a_precision():
    assert parse("qwen8b:q4_k_m").name == "Qwen/Qwen3-8B-GGUF:Q4_K_M"
    assert "OWNER/NAME:Q4_K_M" in refusal("llama8b:Q4_K_M")


def test_a_split_model_loads_from_any_part_or_its_folder_and_says_which_part_it_lacks(
    gguf_model_of, folder_of, tmp_path
):
    (folder := tmp_path / "split").mkdir()
    gguf_writer.convert(folder_of("dense"), folder / "toy.gguf", tensors_per_part=15)
    *_, last = parts = sorted(folder.iterdir())
    put(folder / "config.json", b"{}")  # Repositories of GGUF files often have one.
    assert len(parts) == 3 and parse(str(last)).name == parse(str(folder)).name == str(parts[0])
    assert logits_of(load_model(LoadOptions(str(last), "cpu"))).equal(logits_of(gguf_model_of()))
    assert "later part of a split model" in refusal(last.rename(tmp_path / "renamed.gguf"))
    assert f"There is no file {last}. A split model" in refusal(parts[0])


def header_only(path, architecture, **keys):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    writer.add_tensor("direction.1", np.ones(32, np.float32))
    gguf_writer.write(writer)
    return path


@pytest.mark.parametrize(
    ("architecture", "keys", "expected"),
    [
        ("controlvector", {}, "steertui directions import"),
        ("llama", {"general.type": "adapter"}, "is an adapter"),
        ("clip", {}, "reads images"),
        ("bert", {"bert.attention.causal": False}, "is an embedding model"),
        ("qwen3", {"qwen3.pooling_type": 3}, "is an embedding model"),
        ("flux", {}, "holds no language model"),
        ("future", {"future.block_count": 2}, "unknown model architecture: 'future'"),
        ("llama", {"llama.block_count": 2}, "llama.cpp refuses it"),
    ],
)
def test_a_gguf_that_is_no_chat_model_is_refused(gguf_of, tmp_path, architecture, keys, expected):
    assert expected in refusal(header_only(tmp_path / "it.gguf", architecture, **keys))


def test_a_gguf_without_weights_is_refused(gguf_of, folder_of, tmp_path):
    path = gguf_writer.convert(
        folder_of("dense"), tmp_path / "it.gguf", change=lambda writer: writer.tensors[0].clear()
    )
    assert "but no weights" in refusal(path)


def test_a_cut_or_foreign_file_is_refused(gguf_of, tmp_path):
    whole = gguf_of().read_bytes()
    for length in (4, 30, 3000, len(whole) // 2, len(whole) - 100):
        assert "cut off" in refusal(put(tmp_path / "cut.gguf", whole[:length]))
    for content in (b"", b"<html>", b"PK\3\4"):
        assert "is not a GGUF file" in refusal(put(tmp_path / "foreign.gguf", content))
    assert "git lfs pull" in refusal(put(tmp_path / "lfs.gguf", b"version https://git-lfs.github.com/spec/v1"))
    assert "There is no file" in refusal("nowhere.gguf")
    assert "several GGUF models" in refusal(tmp_path)


def test_an_architecture_whose_layers_have_no_name_is_refused(gguf_of, folder_of, tmp_path):
    path = gguf_writer.unnamed_layers(folder_of("dense"), tmp_path / "plamo.gguf")
    assert "layers can't be reached" in refusal(path)


@pytest.mark.parametrize(
    "template", ["{{ ''.__class__.__mro__[1].__subclasses__() }}", "{{ messages.append(1) }}", "{{ 1 / 0 }}", "{% if"]
)
def test_a_template_runs_in_a_sandbox(gguf_of, folder_of, tmp_path, template):
    def change(writer):
        writer.kv_data[0].pop("tokenizer.chat_template")
        writer.add_chat_template(template)

    assert "chat template refused" in refusal(
        gguf_writer.convert(folder_of("dense"), tmp_path / "it.gguf", change=change)
    )


def test_the_files_sampling_settings_are_read(gguf_of, folder_of, tmp_path):
    path = gguf_writer.convert(folder_of("dense"), tmp_path / "it.gguf", change=lambda it: it.add_sampling_temp(0.6))
    assert str(load_model(LoadOptions(str(path))).sampling) == "temperature 0.6"


def test_without_the_extra_a_gguf_prints_the_install_command(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "is_installed", lambda: False)
    for model in (put(tmp_path / "it.gguf", b"GGUF"), "owner/name-GGUF:Q4_K_M"):
        result = cli("generate", "Hello", "--model", model)
        assert result.status == 2 and f"pip install --no-cache-dir '{installation.REQUIREMENT}'" in result.err


def test_a_steered_reply_and_its_verification_import_no_torch(gguf_of, concept_file):
    script = "import sys; from steertui.cli.main import run; sys.exit(run(sys.argv[1:]) or 'torch' in sys.modules)"
    steered = ["--direction", f"mood={concept_file}", "--set", "mood=2", "--max-tokens", "8"]
    for command in (["generate", "Hello", "--model", gguf_of(), *steered], ["replay", "last", "--verify"]):
        done = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Verified: all 24 tokens")


def test_the_commands_work_on_a_gguf_and_follow_it_when_it_moves(cli, gguf_of, concept_file, tmp_path, lenient):
    model = ("--model", shutil.copy(gguf_of("hybrid"), tmp_path / "toy.gguf"))
    built = cli("directions", "build", "--concept", concept_file, *model, "--json").json
    assert built["gguf"] == "F32" and built["verdict"] != "untested"
    model = ("--model", model[1].rename(tmp_path / "moved.gguf"))
    assert "F32" in cli("directions", "list", *model).out
    assert cli("directions", "show", "mood", *model, "--text", "happy", "--json").json["promotes"]
    assert cli("directions", "export", "mood", *model, "--to", tmp_path / "mood.npy").status == 0
    data = put(tmp_path / "data.csv", b"prompt,positive,negative\nHow is the day?,wonderful,awful\nAnd you?,happy,sad")
    cells = cli("sweep", "mood", *model, "--data", data, "--layers", "all", "--json").json["cells"]
    assert len({cell["steered"] for cell in cells}) > 4
    assert cli("doctor", "--test", *model, "--json").json["passed"]


@pytest.mark.parametrize("from_gguf", [False, True])
@pytest.mark.parametrize("with_fingerprint", [True, False])
def test_a_direction_moves_between_a_model_and_its_gguf_but_to_no_other(
    cli, gguf_of, folder_of, concept_file, tmp_path, monkeypatch, from_gguf, with_fingerprint
):
    def pair(seed, name):
        return shutil.copytree(folder_of("dense", seed=seed), tmp_path / name), shutil.copy(
            gguf_of(seed=seed), tmp_path / f"{name if not with_fingerprint else seed}-F32.gguf"
        )

    own, other = pair(0, "Toy-1B"), pair(1, "Other-1B")
    if not with_fingerprint:  # As in the files of earlier releases.
        monkeypatch.setattr("steertui.model.loading.load_torch._fingerprint", lambda stored: ())
    build = ("directions", "build", "--concept", concept_file, "--skip-calibration", "--json")
    file = cli(*build, "--model", own[from_gguf]).json["path"]
    generate = ("generate", "Hello", "--direction", f"brought={file}", "--set", "brought=3", "--max-tokens", "4")
    moved, refused = (cli(*generate, "--model", models[not from_gguf]) for models in (own, other))
    assert moved.status == 0 and "where its range and verdict were found" in moved.err
    assert refused.status == 2 and "a direction for another model" in refused.err


def test_a_gguf_says_how_to_bring_what_was_imported_on_its_source(cli, gguf_of, folder_of):
    api.load(folder_of("dense")).add_direction("mine", np.ones(32), layer=1)
    generate = ("generate", "Hello", "--max-tokens", "2", "--model")
    assert "mine" not in cli(*generate, gguf_of(seed=1)).err
    flag = re.search("To bring one here: (.*)", cli(*generate, gguf_of()).err)[1].split()
    assert cli(*generate, gguf_of(), *flag, "--set", "mine=1").status == 0


def test_the_sentence_encoder_loads_without_a_bar_beside_a_gguf(gguf_of, concept_file):
    build = ["directions", "build", "--concept", concept_file, "--model", gguf_of()]
    done = subprocess.run([sys.executable, "-m", "steertui", *build], capture_output=True, text=True)
    assert done.returncode == 0 and "Loading weights" not in done.stderr
