import re
import subprocess
import sys
from pathlib import Path

import pytest

from steertui.cli import config_file
from steertui.cli.config import keys_and_theme
from steertui.common.errors import UserError
from steertui.ui.keymap import Keymap


@pytest.fixture
def write(home):
    home.mkdir()
    return lambda text: (home / "config.yaml").write_bytes(text.encode())


def test_the_file_gives_defaults_and_a_flag_wins(cli, write, folder):
    write(f"model: {folder}\ndtype: bfloat16\nsystem: no\nmax_tokens: 5\nseed: 3\nthinking: yes\n")
    result = cli("generate", "Hi", "--json").json
    options = result["options"]
    assert (options["system"], options["max_tokens"], options["seed"], options["thinking"]) == ("no", 5, 3, True)
    assert (result["setup"]["dtype"], len(result["lanes"]["plain"]["token_ids"])) == ("bfloat16", 5)
    options = cli("generate", "Hi", "--max-tokens", 2, "--system", "", "--thinking=false", "--json").json["options"]
    assert (options["system"], options["max_tokens"], options["seed"], options["thinking"]) == ("", 2, 3, False)


def test_the_apps_pace_comes_from_the_flag_or_else_the_file(cli, write, monkeypatch):
    paces = []
    monkeypatch.setattr("steertui.cli.chat.open_app", lambda launch: paces.append(launch.pace) or 0)
    cli("chat")
    write("pace: 6")
    cli("chat")
    cli("--pace", 0)
    assert paces == [None, 6, 0]


def test_verifying_exporting_and_listing_ignore_the_files_model(cli, write, folder, home):
    session = cli("generate", "Hi", "--model", folder, "--set", "joy=1", "--max-tokens", 4, "--json").json["session"]
    write("model: nowhere\ndtype: bfloat16\nquantize: int4\n")
    assert cli("replay", session, "--verify").out == "Verified: all 12 tokens match, in every lane of 1 reply.\n"
    assert cli("replay", session, "--export", "a.md").status == 0
    assert len(list((home / "sessions").iterdir())) == 1
    assert [it["name"] for it in cli("directions", "list", "--json").json["directions"]] == ["joy"]


def test_the_template_changes_nothing_and_each_of_its_lines_works(cli, home):
    path = Path(cli("config").out.strip())
    assert config_file.read().flags() == {} and keys_and_theme()[0].changed == {}
    path.write_text(re.sub(r"(?m)^( *)# (?=\w+:)", r"\1", path.read_text()))
    assert config_file.read().model_fields_set == set(config_file.Config.model_fields)
    keymap = keys_and_theme()[0]
    assert len(keymap.changed) > 60 and all(keymap.keys_of(name) == Keymap().keys_of(name) for name in keymap.changed)
    assert cli("config").status == 0 and "\nmodel: smol" in path.read_text()


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens: 9\ntheme: light\nsystem: '1.10'\nkeys:\n  sweep: ctrl+e\n  raise: [l, right]\n",
        "\ufeffMax-Tokens: 9\r\n\r\nTheme: Light\r\nsystem: 1.10\r\nKeys:\r\n  Sweep: Ctrl-E\r\n  raise: l, →\r\n",
        "max tokens: '9'\ntheme: LIGHT \nsystem: 1.10 # a note\nkeys: {sweep: Control + e, raise: l right}",
    ],
)
def test_every_spelling_gives_the_same(write, text):
    write(text)
    keymap, theme = keys_and_theme()
    assert (config_file.read().flags(), theme) == ({"max_tokens": 9, "system": "1.10"}, "light")
    assert keymap.changed == {"sweep": ("ctrl+e",), "raise": ("l", "right")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nmodle: smol", "line 2: modle: no such key"),
        ("temperature: 0,7", "line 1: temperature: expected a number with a decimal point"),
        ("pace: -1", "The pace is from 0.1"),
        ("max_tokens: 0", "Max tokens must be from 1"),
        ("keys:\nsweep: f10", "line 2: sweep: no such key. Check its spelling and its indentation"),
        ("keys:\n  swep: f10", "Did you mean 'sweep'"),
        ("keys:\n  sweep: f3", "f3 would run both `settings` and `sweep`"),
        ("keys:\n  raise: '.'", ". would run both `raise` and `raise_more`"),
        ("keys:\n  sweep: s", "works while you type"),
        ("keys:\n  help: '?'", "works while you type"),
        ("keys:\n  raise: space", "lets a message begin"),
        ("keys: {sweep: []}", "needs 1 or more"),
        ("keys:\n  stop: ctrl+c", "always quits"),
        ("keys:\n  sweep: hyper+x", "'hyper+x' is no key"),
        ("keys:\n  sweep:", "line 2: keys.sweep"),
        ("keys:\n  tuned: *", "put text in quotes"),
        ("model = smol", "expected keys with values"),
    ],
)
def test_a_fault_is_named_and_the_path_is_still_printed(cli, write, home, text, message):
    write(text)
    result = cli("config")
    assert (result.status, result.out) == (2, f"{home / 'config.yaml'}\n")
    assert message in result.err and "config.yaml" in result.err


def test_a_key_may_serve_screens_that_never_meet():
    assert Keymap({"play": ["f5"], "raise": ["n"]})["play"] == "f5"
    with pytest.raises(UserError, match="both"):
        Keymap({"play": ["f8"]})


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("steertui gen", ["generate"]),
        ("steertui --model qwen", ["qwen", "qwen8b"]),
        ("steertui generate Hi --dtype b", ["bfloat16"]),
        ("steertui replay de", ["demo"]),
        ("steertui tune g", ["gloom", "golden_gate", "goal.yaml"]),
        ("steertui tune di", ["dir/", "dir/a.yaml"]),
        ("steertui directions build --concept pi", ["pirate"]),
    ],
)
def test_bash_completes_commands_flags_and_names(line, offered):
    Path("dir").mkdir()
    for name in ("goal.yaml", "dir/a.yaml"):
        Path(name).touch()
    script = f"""
        PATH={Path(sys.executable).parent}:$PATH
        eval "$(steertui completion bash)"
        COMP_WORDS=({line}) COMP_CWORD={len(line.split()) - 1} COMP_LINE="{line}" COMP_POINT={len(line)}
        $(complete -p steertui | grep -o '_steertui[a-z_]*') steertui
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert sorted(done.stdout.split()) == sorted(offered), done.stderr
