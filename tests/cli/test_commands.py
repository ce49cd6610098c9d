import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from steertui.common.text import printable
from steertui.model.chat.chat_format import TextStream
from steertui.runtime.runtime import Runtime
from tests.support import records, wait


@pytest.fixture
def generate(cli, folder):
    return lambda *arguments: cli("generate", "Hi", "--model", folder, "--max-tokens", 30, *arguments)


def test_at_leaves_the_earlier_tokens_as_they_were(generate):
    result = generate("--at", "20:joy=90", "--json").json
    steered, control, plain = (result["lanes"][it]["token_ids"] for it in ("steered", "control", "plain"))
    assert steered[:20] == control[:20] == plain[:20]
    assert steered[20] != plain[20] and steered != control
    assert result["tokens_per_second"] > 0
    assert [it["ids"][0] for it in records(Path(result["session"]), "token")] == steered


def test_stdout_is_the_steered_reply_alone_and_holds_no_control_characters(generate):
    streamed = generate("--set", "joy=2")
    assert streamed.out == printable(generate("--set", "joy=2", "--json").json["lanes"]["steered"]["text"]) + "\n"
    assert "Random control" in streamed.err


def test_thinking_is_kept_apart_from_the_answer(generate, monkeypatch):
    def script(stream, token):
        stream.words = getattr(stream, "words", None) or iter(["<think>", "hm", "</think>", "\n\n", "Yes", "."])
        return next(stream.words, "")

    monkeypatch.setattr(TextStream, "add", script)
    result = generate("--thinking")
    assert result.out == "Yes.\n" and "hm" in result.err
    lane = generate("--thinking", "--json").json["lanes"]["plain"]
    assert (lane["thinking"], lane["text"]) == ("hm", "Yes.")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_reply_stops_it_and_closes_the_log(number, cli, generate, monkeypatch):
    step, logs = Runtime.step, []

    def stepping(runtime):
        if len(runtime.conversation.transcript.replies[-1].tokens) == 10:
            logs.append(runtime.conversation.path)
            signal.raise_signal(number)
        return step(runtime)

    monkeypatch.setattr(Runtime, "step", stepping)
    before = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            generate()
    finally:
        signal.signal(number, before)
    (path,) = logs
    assert len(records(path, "token")) == 11
    assert "all 33 tokens match" in cli("replay", path, "--verify").out


def test_the_control_file_moves_a_fader_in_a_running_generate(cli, generate, monkeypatch):
    step = Runtime.step

    def stepping(runtime):
        reply = runtime.conversation.transcript.replies[-1]
        if len(reply.tokens) == 10 and not runtime.steering.state.settings:
            subprocess.run([sys.executable, "-m", "steertui", "control", "set", "pirate=50"], check=True)
            wait(lambda: runtime.steering.state.settings)
        return step(runtime)

    monkeypatch.setattr(Runtime, "step", stepping)
    states = records(Path(generate("--json").json["session"]), "state")
    assert [(it["index"], list(it["settings"])) for it in states] == [(0, []), (10, ["pirate"])]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "jyo=1"], "Did you mean 'joy'"),
        (["--direction", "pirat"], "Did you mean 'pirate'"),
        (["--set", "joy=nan"], "finite"),
        (["--at", "3:joy=-inf"], "finite"),
        (["--at", "joy=1"], "TOKEN:NAME=X"),
        (["--direction", "x=nowhere.safetensors"], "not a file"),
        (["--temperature", "nan"], "temperature"),
        (["--scope", "some"], "generated"),
        (["--control", "no/such/folder.json"], "folder doesn't exist"),
        (["--system", "long " * 2000], "too long for the context"),
    ],
    ids=range(10),
)
def test_bad_input_gets_one_message_and_exit_2(generate, arguments, message):
    result = generate(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err and result.err.count("steertui: ") == 1


def test_a_built_direction_is_listed_shown_and_used(lenient, cli, generate, folder, folder_of, concept_file):
    built = cli("directions", "build", "--model", folder, "--concept", concept_file, "--layer", 1, "--json").json
    assert built["layer"] == 1 and built["class_gap"] > 0 and built["range"][0] < 0 < built["range"][1]
    assert cli("directions", "list", "--model", folder, "--json").json["directions"] == [built]
    assert cli("directions", "list", "--model", "tiny", "--json").json["directions"] == []
    assert "\n▸     1  " in cli("directions", "show", "mood", "--model", folder).out
    by_name = generate("--set", "mood=5", "--json").json["lanes"]["steered"]
    assert generate("--direction", f"x={built['path']}", "--set", "x=5", "--json").json["lanes"]["steered"] == by_name
    other = cli("generate", "Hi", "--model", folder_of(seed=1), "--direction", f"x={built['path']}")
    assert other.status == 2 and "another model" in other.err
    assert "layers 0 to 3" in cli("directions", "build", "--model", folder, "--concept", "joy", "--layer", 4).err


def test_doctor_says_that_a_token_is_set_and_never_shows_it(cli, monkeypatch):
    monkeypatch.setattr(os, "environ", {name: it for name, it in os.environ.items() if name != "HF_TOKEN"})
    Path(".env").write_text("HF_TOKEN=hf_secret\nPATH=/nowhere\n")
    as_json, as_text = cli("doctor", "--json"), cli("doctor")
    assert as_json.json["token_set"] and as_json.json["memory"]["total"] > 0
    assert "hf_secret" not in as_json.out + as_text.out
    assert os.environ["PATH"] != "/nowhere"


@pytest.mark.parametrize("arguments", ["--help", "control set joy=1", "replay --list", "replay demo --export a.html"])
def test_light_commands_never_import_torch(arguments):
    script = "import sys; from steertui.cli.main import run; sys.exit(run(sys.argv[1:]) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, *arguments.split()], capture_output=True).returncode == 0
