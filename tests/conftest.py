import functools
import json
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from steertui.cli.main import run
from steertui.engine.hooks import load_steerable
from steertui.model.setup import Choice
from tests import support, tiny

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("STEERTUI_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    @functools.cache
    def folder(name="llama", **how):
        return tiny.save(name, tmp_path_factory.mktemp(name), **how)

    return folder


@pytest.fixture(scope="session")
def model_of(folder_of):
    @functools.cache
    def model(name="llama", dtype="float32", **how):
        return load_steerable(Choice(str(folder_of(name, **how)), "cpu", dtype))

    return model


@pytest.fixture(scope="session")
def folder(folder_of):
    return folder_of("llama")


@pytest.fixture(scope="session")
def model(model_of):
    return model_of()


@pytest.fixture(params=tiny.ARCHITECTURES)
def any_model(request, model_of):
    return model_of(request.param)


@pytest.fixture
def concept_file(tmp_path):
    path = tmp_path / "mood.yaml"
    path.write_text(support.CONCEPT)
    return path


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
