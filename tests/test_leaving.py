import signal
import subprocess
import sys

import pytest

from benchmarks.terminal import python_module

# The real entry point, around a command that is busy in a way that Python can't interrupt.
SCRIPT = """
import hashlib, multiprocessing, os, threading, time
from pathlib import Path
import steertui.cli.main
from steertui import __main__, files

def stuck(*_):
    print("busy", flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)

def saving(arguments):
    os.fsync = stuck
    threading.Thread(target=files.replace, args=(Path("kept.txt"), b"new"), daemon=True).start()
    time.sleep(600)

def forking(arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(time.sleep, [60])
        time.sleep(0.3)
    time.sleep(2)
    return 0

steertui.cli.main.run = {}
__main__.main()
"""


@pytest.mark.parametrize("command", ["stuck", "saving"])
def test_ctrl_c_ends_a_busy_command_and_leaves_the_old_file_whole(command, tmp_path):
    (tmp_path / "kept.txt").write_text("old")
    with subprocess.Popen([sys.executable, "-c", SCRIPT.format(command)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"busy\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert {it.name: it.read_text() for it in tmp_path.iterdir()} == {"kept.txt": "old"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_the_terminal_back(number):
    with python_module("steertui", "replay", "demo") as terminal:
        terminal.until("help", 60)
        terminal.process.send_signal(number)
        terminal.end()
        assert terminal.restored


def test_ending_a_forked_worker_does_not_end_the_command():
    done = subprocess.run([sys.executable, "-c", SCRIPT.format("forking")], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
