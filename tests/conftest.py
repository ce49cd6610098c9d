import functools
import json
import threading
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from steertui.cli.main import run
from steertui.common import environment
from steertui.common.jobs import run_to_end
from steertui.model.backends.llama import installation
from steertui.model.planning import hardware
from steertui.model.setup import LoadOptions
from steertui.runtime.conversation import Conversation
from steertui.runtime.steerable_model import load_model
from steertui.scoring.encoder import load_encoder
from tests import gguf_writer, support, tiny

environment.prepare()  # As the commands do. Otherwise transformers would fetch kernels for a GPU.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
EXACT = {name: {"name": name} for name in tiny.ARCHITECTURES} | {
    "stock llama": {"stock": True},
    "gemma4 saved in bfloat16": {"name": "gemma4", "saved": "bfloat16"},
    "gpt2 saved in float16": {"name": "gpt2", "saved": "float16"},
}
ROUNDED = {
    "bfloat16": {"dtype": "bfloat16"},
    "int8": {"dtype": "bfloat16", "quantize": "int8"},
    "int4": {"name": "qwen3", "dtype": "bfloat16", "quantize": "int4"},
    "stock bfloat16": {"name": "phi3", "dtype": "bfloat16", "saved": "bfloat16"},
    "stock int8": {"name": "phi3", "dtype": "bfloat16", "quantize": "int8"},
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, encoder_folder):
    monkeypatch.setenv("STEERTUI_ENCODER", str(encoder_folder))
    monkeypatch.setenv("STEERTUI_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    """A random sentence encoder. It finds all texts alike, so every reply answers its prompt."""
    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def real_encoder(monkeypatch):
    monkeypatch.delenv("STEERTUI_ENCODER")
    return run_to_end(load_encoder())


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    @functools.cache
    def folder(name="llama", **how):
        return tiny.save(name, tmp_path_factory.mktemp(name), **how)

    return folder


@pytest.fixture(scope="session")
def model_of(folder_of):
    @functools.cache
    def model(name="llama", dtype="float32", device="cpu", quantize="none", stock=False, **how):
        return load_model(
            LoadOptions(str(folder_of(name, **how)), device, dtype, quantize=quantize, force_transformers=stock)
        )

    return model


@pytest.fixture(scope="session")
def gguf_of(folder_of, tmp_path_factory):
    if not installation.is_installed():
        pytest.skip("needs the `llama` extra")

    @functools.cache
    def gguf(name="dense", **how):
        return gguf_writer.convert(folder_of(name, **how), tmp_path_factory.mktemp("gguf") / f"{name}.gguf")

    return gguf


@pytest.fixture(scope="session")
def gguf_model_of(gguf_of):
    return functools.cache(lambda name="dense", device="cpu": load_model(LoadOptions(str(gguf_of(name)), device)))


@pytest.fixture(params=tiny.FOR_GGUF)
def any_gguf(request, gguf_model_of, device):
    return gguf_model_of(request.param, device)


@pytest.fixture(scope="session")
def folder(folder_of):
    return folder_of("llama")


@pytest.fixture(scope="session")
def model(model_of):
    return model_of()


@pytest.fixture(params=[it for it in hardware.devices() if ":" not in it])
def device(request):
    """Each kind of device that this machine has."""
    return request.param


@pytest.fixture(params=EXACT, ids=EXACT)
def any_model(request, model_of, device):
    return model_of(**EXACT[request.param], device=device)


@pytest.fixture(params=[*EXACT, *ROUNDED, *(f"gguf {name}" for name in tiny.FOR_GGUF)])
def any_path(request, model_of, device):
    if request.param.startswith("gguf"):
        return request.getfixturevalue("gguf_model_of")(request.param.removeprefix("gguf "), device)
    how = (EXACT | ROUNDED)[request.param]
    if "quantize" in how and device != "cpu":
        pytest.skip("only the CPU runs weights that steertui quantizes")
    return model_of(**how, device=device)


@pytest.fixture
def concept_file(tmp_path):
    path = tmp_path / "mood.yaml"
    path.write_text(support.CONCEPT)
    return path


@pytest.fixture
def lenient(monkeypatch):
    """All that a random model writes is word salad. With this it is fluent, so calibration finds a range."""
    monkeypatch.setattr("steertui.scoring.fluency.breakdown_anywhere", lambda *reply: None)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        status = run([str(it) for it in arguments])
        return Result(status, *capsys.readouterr())

    return call


class Gate:
    """Holds the worker before a token, so that a key can be pressed at a known place."""

    def __init__(self):
        self._changed = threading.Condition()
        self._at = None

    def hold_at(self, token):
        with self._changed:
            self._at = token
            self._changed.notify_all()

    def passes(self, token):
        with self._changed:
            return self._changed.wait_for(lambda: token != self._at, timeout=0.02)


@pytest.fixture
def gate(monkeypatch):
    gate, step = Gate(), Conversation.step
    monkeypatch.setattr(
        Conversation, "step", lambda it: step(it) if gate.passes(len(it.transcript.replies[-1].tokens)) else None
    )
    return gate
