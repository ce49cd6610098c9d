"""The real hub client, against a small hub on this machine."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub.utils._runtime import is_xet_available

from benchmarks.terminal import python_module
from steertui.common import notices
from steertui.common.errors import UserError
from steertui.model.loading.load import load
from steertui.model.planning import hardware
from steertui.model.setup import LoadOptions
from steertui.model.sources import hub
from steertui.model.sources.folder import missing
from tests import sae_files, tiny
from tests.model.test_memory_fit import machine
from tests.support import wait

SHA = "a" * 40
GGUFS = ("m-q4_k_m.gguf", "mmproj-Q8_0.gguf", "Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf")
# The client reads its settings when it is imported, so each run needs a process of its own.
SCRIPT = """
import json, sys
from steertui.common.errors import UserError
from steertui.model.sources import hub

def fetch(repo):
    try:
        if "GGUF" in repo:
            from steertui.model.sources.source import parse
            cached = parse(repo).on_this_machine()
            parts = cached or parse(repo).download(1e6, lambda doing, progress: None)
            return {"cached" if cached else "fetched": [it.read_text() for it in parts]}
        if ":" in repo:
            from steertui.saes import layouts
            return layouts.load(repo).source
        if folder := hub.cached(repo):
            return {"cached": folder.name}
        planned, seen = hub.plan(repo), []
        folder = hub.download(planned, lambda progress: seen.append(round(progress * planned.size)))
        return {"size": planned.size, "seen": seen, "files": sorted(it.name for it in folder.iterdir())}
    except UserError as error:
        return str(error)

print(json.dumps([fetch(repo) for repo in sys.argv[1:]]))
"""


@pytest.fixture
def endpoint(folder, tmp_path):
    files = {path.name: path.read_bytes() for path in folder.iterdir()} | {"pytorch_model.bin": b"a second copy"}
    sae_files.gemma(published := tmp_path / "published")
    saes = {
        it.relative_to(published / "gemma-scope-2-1b-it").as_posix(): it.read_bytes() for it in published.rglob("*.*")
    }

    tiny.save_adapter(folder, tmp_path / "lora")
    lora = {path.name: path.read_bytes() for path in (tmp_path / "lora").iterdir()}
    lora["adapter_config.json"] = lora["adapter_config.json"].replace(bytes(folder), b"good/model")

    ggufs = {name: name.encode() for name in GGUFS} | {"m-F16.gguf": bytes(2_000_000)}

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers = 200, {"X-Repo-Commit": SHA}
            served = saes if "/scope" in self.path else ggufs if "GGUF" in self.path else files
            served = lora if "/lora" in self.path else files | lora if "/beside" in self.path else served
            if "/lost/" in self.path:
                status, headers, body = 404, {"X-Error-Code": "RepoNotFound"}, b""
            elif self.path.startswith("/api/"):
                body = json.dumps({"id": "a/b", "sha": SHA, "siblings": [{"rfilename": it} for it in served]}).encode()
            elif "/gated/" in self.path:
                status, headers, body = 401, {"X-Error-Code": "GatedRepo"}, b""
            else:
                body = served[self.path.split("/", 5)[5]]
            self.send_response(status)
            for name, value in {**headers, "ETag": hashlib.sha1(body).hexdigest(), "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET" and "/stalled/" in self.path and self.path.endswith(".safetensors"):
                self.wfile.write(body[:1000])
                self.rfile.read()
            elif self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def settings(endpoint, tmp_path):
    places = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    return places | {"HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1"}


def fetch(endpoint, tmp_path, *repos, **more):
    env = {**os.environ, **settings(endpoint, tmp_path), **more}
    done = subprocess.run([sys.executable, "-c", SCRIPT, *repos], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_download_knows_its_size_reports_progress_and_is_then_cached(endpoint, folder, tmp_path):
    first, second = fetch(endpoint, tmp_path, "good/model", "good/model")
    assert first["size"] == first["seen"][-1] == sum(path.stat().st_size for path in folder.iterdir())
    assert first["files"] == sorted(path.name for path in folder.iterdir())
    assert second == {"cached": SHA}


@pytest.mark.parametrize("repo", ["good/lora", "good/beside"])
def test_an_adapter_is_downloaded_with_its_base_and_then_loads_offline(cli, endpoint, tmp_path, repo):
    arguments = ["generate", "Hi", "--max-tokens", "8", "--json", "--model"]
    expected = cli(*arguments, tmp_path / "lora").json["lanes"]
    for offline in "01":
        env = os.environ | settings(endpoint, tmp_path) | {"HF_HUB_OFFLINE": offline}
        done = subprocess.run([sys.executable, "-m", "steertui", *arguments, repo], env=env, capture_output=True)
        assert json.loads(done.stdout)["lanes"] == expected


def test_each_refusal_says_what_to_do(endpoint, tmp_path):
    gated, lost, typo = fetch(endpoint, tmp_path, "gated/model", "lost/model", "smoll!")
    assert "https://huggingface.co/gated/model" in gated and "HF_TOKEN" in gated
    assert "Check the spelling" in lost
    assert "Did you mean 'smol'" in typo


def test_no_network_and_offline_mode_each_say_so(endpoint, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Check the network" in fetch(f"http://127.0.0.1:{closed.getsockname()[1]}", tmp_path, "a/b")[0]
    assert "HF_HUB_OFFLINE is set" in fetch(endpoint, tmp_path, "good/model", HF_HUB_OFFLINE="1")[0]


def test_only_the_layer_of_an_sae_that_is_needed_is_fetched_and_it_then_loads_offline(endpoint, tmp_path):
    source = "a/scope:resid_post/layer_1_width_16k_l0_medium/params.safetensors"
    assert fetch(endpoint, tmp_path, "a/scope:1") == [source]
    assert sorted(it.name for it in tmp_path.glob("hub/*/snapshots/**/*.*")) == ["config.json", "params.safetensors"]
    assert fetch(endpoint, tmp_path, "a/scope:1", source, HF_HUB_OFFLINE="1") == [source] * 2


def test_quitting_in_a_stalled_download_gives_the_terminal_back_and_leaves_no_part(
    endpoint, folder, tmp_path, monkeypatch
):
    for name, value in settings(endpoint, tmp_path).items():
        monkeypatch.setenv(name, value)
    with python_module("steertui", "--model", "stalled/model") as terminal:
        terminal.until("Downloading")
        weights = hashlib.sha1((folder / "model.safetensors").read_bytes()).hexdigest()
        wait(lambda: terminal.wait(0.1) or any(tmp_path.rglob(f"{weights}*.incomplete")))
        terminal.type("\x03")
        assert terminal.end() == 0 and terminal.restored
    assert not any(tmp_path.rglob("*.incomplete"))


@pytest.mark.parametrize("with_index", [True, False])
def test_shards_that_are_numbered_from_0_are_whole_only_with_the_last(folder, tmp_path, with_index):
    shutil.copytree(folder, copy := tmp_path / "sharded", ignore=shutil.ignore_patterns("model.safetensors"))
    names = [f"model-0000{number}-of-00002.safetensors" for number in range(3)]
    if with_index:
        (copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {it: it for it in names}}))
    for name in names:
        assert "weight" in missing(copy)
        (copy / name).touch()
    assert missing(copy) is None


def test_a_download_goes_over_http_so_that_it_can_be_followed_and_abandoned(monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_XET", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", False)
    over_xet = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: over_xet.append(is_xet_available()) or "a")
    hub.download(hub.Download("a/b", None, {"model.safetensors": 10**9}))
    assert over_xet == [False, False] and is_xet_available()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "t5"}, "no decoder that continues a text"),
        ({"model_type": "bert"}, "doesn't generate text"),
        ({"model_type": "llama", "architectures": ["LlamaForSequenceClassification"]}, "doesn't generate text"),
        ({"model_type": "rwkv"}, "keeps its state"),
        ({"model_type": "llama", "hidden_size": 2**17, "intermediate_size": 2**19}, "needs about"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "never runs"),
    ],
)
def test_a_model_is_refused_from_its_config_before_its_weights_download(tmp_path, monkeypatch, config, message):
    fetched = []

    def download(repo, name, **_):
        fetched.append(name)
        (tmp_path / name).write_text(json.dumps(config))
        return tmp_path / name

    planned = hub.Download("a/b", None, {"config.json": 1, "model.safetensors": 1000})
    monkeypatch.setattr(hub, "plan", lambda *_: planned)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(UserError, match=message):
        load(LoadOptions("a/b"))
    assert fetched == ["config.json"]


@pytest.mark.parametrize(("config_dtype", "plans"), [("float32", 1), ("bfloat16", 2)])
def test_a_download_is_planned_once_unless_its_files_belie_its_config_and_has_one_notice(
    folder, tmp_path, monkeypatch, config_dtype, plans
):
    published = shutil.copytree(folder, tmp_path / "published")
    config = json.loads((published / "config.json").read_text()) | {"dtype": config_dtype}
    (published / "config.json").write_text(json.dumps(config))
    (snapshot := tmp_path / "snapshot").mkdir()
    said, asked, inspect = [], [], hardware.inspect
    monkeypatch.setattr(hub, "plan", lambda *_: hub.Download("a/b", None, {it.name: 1 for it in published.iterdir()}))
    monkeypatch.setattr(hub, "cached", lambda *_: None if missing(snapshot) else snapshot)
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda repo, name, **_: shutil.copy(published / name, snapshot)
    )
    gpu = machine("cuda")
    monkeypatch.setattr(hardware, "inspect", lambda it: inspect(it) if it == "cpu" else asked.append(it) or gpu)
    with notices.sent_to(said.append):
        model = load(LoadOptions("a/b", quantize="int8"), lambda doing, progress: said.append(doing))
    (notice,) = [it for it in said if "runs on the CPU" in it]
    assert (len(asked), model.setup.device, model.setup.quantize) == (plans, "cpu", "int8")
    assert "It fits" in said[said.index(notice) + 1]


def test_only_the_gguf_of_one_precision_is_fetched_and_it_then_loads_offline(endpoint, tmp_path):
    usual, split, lacking, large = fetch(endpoint, tmp_path, "a/m-GGUF", "a/m-GGUF:q8_0", "a/m-GGUF:Q4", "a/m-GGUF:F16")
    assert (usual, split) == ({"fetched": [GGUFS[0]]}, {"fetched": list(GGUFS[2:])})
    assert "name one of: F16, Q4_K_M, Q8_0." in lacking and "takes 2" in large
    assert fetch(endpoint, tmp_path, "a/m-GGUF:Q8_0", HF_HUB_OFFLINE="1") == [{"cached": list(GGUFS[2:])}]
