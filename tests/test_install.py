"""The wheel, in an environment of its own outside the checkout. It borrows the dependencies that are installed here."""

import ast
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import httpx2
import pytest
from hatchling.builders.wheel import WheelBuilder

from benchmarks.terminal import command
from steertui.common import paths
from steertui.concepts import concept_files
from steertui.model.backends.llama import installation
from steertui.model.sources import hub
from steertui.model.sources.source import parse

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SHIPPED = """
import json, steertui
from steertui.common import paths
from steertui.concepts import concept_files
from steertui.concepts import concept_reader
from steertui.evaluate.goal import read_goal

goals = [read_goal(it).name for it in paths.shipped_goals().values()]
concepts = [concept_reader.find_concept(it)[0].name for it in concept_files.available()]
print(json.dumps([steertui.__file__, goals, concepts]))
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    place = tmp_path_factory.mktemp("installed")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(place), versions=["standard"])
    venv.create(place, symlinks=True)
    install = ["--python", place / "bin/python", "install", "--no-deps", "--no-index", "--no-compile", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    (next(place.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return place / "bin"


def test_the_wheel_has_the_concepts_and_the_goals(programs):
    said = subprocess.run([programs / "python", "-c", SHIPPED], check=True, capture_output=True).stdout
    package, goals, names = json.loads(said)
    assert Path(package).is_relative_to(programs.parent)
    assert (goals, names) == (list(paths.shipped_goals()), list(concept_files.available())) and "gloom" in goals


def test_the_wheel_plays_the_demo_and_gives_the_terminal_back(programs):
    with command(str(programs / "steertui"), "replay", "demo") as terminal:
        terminal.until("╭", 60)  # The stylesheet draws the borders.
        terminal.until("pirate", 60)
        terminal.type("q")
        assert terminal.end() == 0 and terminal.restored


@pytest.mark.real
def test_the_wheel_steers_a_cached_model_and_serves_its_pages_offline(programs, monkeypatch):
    hub.cached(parse("tiny").name) or hub.download(hub.plan(parse("tiny").name))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with command(str(programs / "steertui"), "--model", "tiny", "--serve", "--port", "0") as terminal:
        address = terminal.until(r"(http://[\d.:]+)/", 60)[1].decode()
        with httpx2.Client(base_url=address, trust_env=False) as http:
            linked = re.findall(r'"(/static/\S+)"', http.get("/").text)
            assert linked and all(http.get(it).status_code == 200 for it in linked)
        terminal.type(".Hello\r")
        terminal.until(r" joy \+\d", 240)
        terminal.type("\x11")
        assert terminal.end() == 0 and terminal.restored


def test_whatever_the_package_imports_is_a_dependency():
    listed = PROJECT["dependencies"]
    declared = {re.split("[<>=]", it)[0].replace("-", "_") for it in listed}
    nodes = [node for path in ROOT.glob("steertui/**/*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = {it.module for it in nodes if isinstance(it, ast.ImportFrom)}
    modules |= {name.name for it in nodes if isinstance(it, ast.Import) for name in it.names}
    # Starlette comes with FastAPI, and llama.cpp with its extra.
    outside = {it.partition(".")[0] for it in modules} - {
        *sys.stdlib_module_names,
        "steertui",
        "llama_cpp",
        "starlette",
    }
    makers = packages_distributions()
    assert [it for it in outside if not declared & {name.lower().replace("-", "_") for name in makers[it]}] == []


def test_the_install_command_for_gguf_models_asks_for_what_the_extra_does():
    assert PROJECT["optional-dependencies"]["llama"] == [installation.REQUIREMENT]


def planned_commands(tmp_path, target, pythons):
    """Give what make would run in a fresh clone, on a machine whose Pythons claim these versions."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (programs := tmp_path / "programs").mkdir(exist_ok=True)
    for name, minor in pythons.items():
        (programs / name).write_text(
            f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, {minor}); $2"'
        )
        (programs / name).chmod(0o755)
    command = [shutil.which("make"), "--dry-run", target]
    return subprocess.run(command, cwd=tmp_path, env={"PATH": str(programs)}, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("pythons", "picked"),
    [
        ({"python3": 12, "python3.13": 13}, "python3"),
        ({"python3": 15, "python3.12": 12}, "python3.12"),
        ({"python3": 9}, ""),
    ],
)
def test_make_run_picks_a_python_that_has_wheels_and_installs_no_development_tools(tmp_path, pythons, picked):
    planned = planned_commands(tmp_path, "run", pythons)
    assert f'"{picked}" -m venv' in planned and "--editable .\n" in planned and "[dev" not in planned
    assert "[dev,llama]" in planned_commands(tmp_path, "test", pythons)
