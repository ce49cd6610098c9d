"""An option is one field of `Options`. This adds one line to a copy of the package, and runs the checks below on it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from steertui import api
from steertui.evaluate.goal import read_goal
from tests.support import shows, until
from tests.ui.conftest import running  # noqa: F401
from tests.web.conftest import served  # noqa: F401

ROOT = Path(__file__).parents[1]
ENTRY = '    spare_heat: float = _option(0.5, CHAT | GOAL | HTTP, "It warms nothing.", limits=(0, 9))\n'


def test_a_new_option_is_one_entry(tmp_path):
    for folder in ("steertui", "directions"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path, place = tmp_path / "steertui/engine/options.py", "\n    def __post_init__"
    path.write_text(path.read_text().replace(place, ENTRY + place))
    command = [sys.executable, "-m", "pytest", __file__, "-o", "python_functions=check_", "-p", "no:cacheprovider"]
    command += ["-o", f"pythonpath={tmp_path} {ROOT}"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "6 passed" in done.stdout, done.stdout


def check_it_is_a_flag_that_is_limited_and_logged(cli, folder):
    assert "It warms nothing. [default: 0.5]" in " ".join(cli("chat", "--help").out.split())
    generate = ["generate", "Hi", "--model", folder, "--max-tokens", 2, "--json", "--spare-heat"]
    result = cli(*generate, 3).json
    assert result["options"]["spare_heat"] == 3 and '"spare_heat":3.0' in Path(result["session"]).read_text()
    assert "Spare heat must be from 0 to 9" in cli(*generate, 10).err


def check_it_is_in_the_config_file(cli, folder):
    path = Path(cli("config").out.strip())
    path.write_text(path.read_text().replace("# spare_heat: 0.5", "spare_heat: 4"))
    assert cli("generate", "Hi", "--model", folder, "--max-tokens", 2, "--json").json["options"]["spare_heat"] == 4


def check_it_is_in_a_goal():
    Path("goal.yaml").write_text("concept: joy\ntuning: [a]\nconfirmation: [b, c, d, e, f]\ntarget: 0\nspare_heat: 5")
    assert read_goal(Path("goal.yaml")).options.spare_heat == 5


def check_it_is_a_keyword_in_python(folder):
    model = api.load(folder, "cpu")
    assert '"spare_heat":6.0' in Path(model.generate("Hi", max_tokens=2, spare_heat=6).session).read_text()
    with pytest.raises(api.UserError, match="Bad value for spare_heat"):
        model.generate("Hi", spare_heat="warm")


def check_it_is_a_parameter_of_the_http_api(served):  # noqa: F811
    body = {"model": served.folder.name, "messages": [{"role": "user", "content": "Hi"}]}
    refused = served.http.post("/v1/chat/completions", json=body | {"spare_heat": 10})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "spare_heat")
    served.http.post("/v1/chat/completions", json=body | {"spare_heat": 7})
    assert served.sessions()["Hi"].transcript.replies[0].started.options.spare_heat == 7


async def check_it_is_in_the_settings_form(running):  # noqa: F811
    async with running((80, 24)) as (app, pilot):
        await pilot.press("f3", *["tab"] * 10, "8")
        await shows(app, "It warms nothing.")
        await pilot.press("enter")
        await until(lambda: app.live.service.options.spare_heat == 8)
