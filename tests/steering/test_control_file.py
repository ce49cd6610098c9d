import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from steertui.common.errors import UserError
from steertui.steering import control_file
from steertui.steering.control_watcher import ControlWatcher
from steertui.steering.state import Setting, Steering
from tests.support import wait


@contextmanager
def watching(path=None):
    steering, warnings = Steering(), []
    with closing(ControlWatcher(path, steering, lambda: {"joy", "pirate"}, warnings.append)) as watcher:
        watcher.start()
        yield steering, warnings


def values(steering):
    return {name: it.value for name, it in steering.state.settings.items()}


@pytest.mark.parametrize(
    "content",
    [
        b'{"joy": 1.5}',
        b'\xef\xbb\xbf{\r\n "JOY" : 1.5\r\n}\r\n\r\n',
        b'{"joy": "1.5"}',
        b'{"joy": {"mode": "add", "value": 1.5}}',
    ],
)
def test_a_named_file_applies_at_once_however_it_was_saved(tmp_path, content):
    (tmp_path / "c.json").write_bytes(content)
    with watching(tmp_path / "c.json") as (steering, _):
        assert values(steering) == {"joy": 1.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"joy": 1,\n"pirate": }', "line 3: Expecting value"),
        ('{\n"joy": NaN}', "line 2: .*finite"),
        ('{\n\n"joy": 1e999}', "line 3: .*finite"),
        ('{"joy": 101}', "-100 to 100"),
        ('{"joy": true}', "expected a number"),
        ('{"joy": 1,\n"Joy": 2}', "line 2: 'joy' is given twice"),
        ('{"joy": {"value": 1, "mode": "multiply"}}', "mode"),
        ('{"pirate": 1,\n"jyo": 1}', "line 2: .*Did you mean 'joy'"),
        ("[1]", "expected an object"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(10),
)
def test_a_broken_file_names_its_line(tmp_path, text, message):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(UserError, match=message), watching(tmp_path / "c.json"):
        pass


def test_a_broken_save_keeps_the_last_good_state_and_a_renamed_one_applies(tmp_path):
    path = tmp_path / "c.json"
    path.write_text('{"joy": 1}')
    with watching(path) as (steering, warnings):
        path.write_text('{"joy": 2, "pir')
        wait(lambda: warnings)
        assert values(steering) == {"joy": 1}
        (tmp_path / "draft").write_text('{"pirate": 3}')
        (tmp_path / "draft").replace(path)
        wait(lambda: values(steering) == {"pirate": 3})
    assert len(warnings) == 1


def test_values_left_in_the_default_file_never_come_back(cli):
    cli("control", "set", "joy=2")
    with watching() as (steering, _):
        assert values(steering) == {}
        cli("control", "set", "pirate=1")
        wait(lambda: values(steering))
        assert values(steering) == {"pirate": 1}


def test_a_command_overrides_a_key_even_if_the_file_stays_the_same(cli):
    cli("control", "set", "joy=2")
    with watching() as (steering, _):
        steering.set({"joy": Setting(-1), "pirate": Setting(1)})
        cli("control", "set", "joy=2")
        wait(lambda: values(steering) == {"joy": 2, "pirate": 1})
        cli("control", "off")
        wait(lambda: values(steering) == {})
    assert control_file.read_text(control_file.default_path()) == "{}\n"


def test_set_adds_to_the_file_and_bad_input_leaves_it_alone(cli):
    cli("control", "set", "joy=2", "--file", "c.json")
    cli("control", "set", "Pirate=-1", "--file", "c.json")
    for bad in ("joy=nan", "joy=inf", "jyo=1", "joy", "joy=1,5"):
        assert cli("control", "set", bad, "--file", "c.json").status == 2
    assert cli("control", "show", "--file", "c.json").json == {"joy": 2, "pirate": -1}


@pytest.mark.parametrize("command", ["control set joy=1", "control off", "presets use calm"])
def test_a_command_says_when_nothing_listens_to_its_file(cli, tmp_path, command):
    def is_heard(*file):
        result = cli(*command.split(), *file)
        assert result.status == 0 and (not result.err or result.err.startswith("No app is listening"))
        return not result.err

    cli("presets", "save", "calm", "joy=1")
    assert not is_heard()
    with watching():
        with watching():
            assert is_heard() and not is_heard("--file", "c[1].json")
        assert is_heard()
    with watching(tmp_path / "c[1].json"):
        assert is_heard("--file", "c[1].json") and not is_heard()
    assert not list(tmp_path.rglob("*listener*"))


def test_an_app_that_was_killed_no_longer_listens(cli, tmp_path):
    script = """
from pathlib import Path
from steertui.steering.listeners import listening
with listening(Path("c.json").resolve()):
    input("listening\\n")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"listening\n"
        assert cli("control", "off", "--file", "c.json").err == ""
        process.kill()
    assert "--control c.json" in cli("control", "off", "--file", "c.json").err
    assert not list(tmp_path.glob(".*listener*"))
