import signal
import subprocess
import sys

import pytest

from benchmarks.terminal import command

# The real entry point, around a command that is busy in a way that Python can't interrupt.
SCRIPT = """
import hashlib, multiprocessing, os, threading, time
from pathlib import Path
import steertui.cli.main
from steertui import __main__
from steertui.common import files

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

# The real entry point and app. Fill in what the app does once it is up, and the seconds that it gets to close.
APP = """
import hashlib, signal
from pathlib import Path
from steertui import __main__
from steertui.ui.app import SteerApp

def on_ready(self):
    {}

SteerApp.on_ready = on_ready
SteerApp.on_unmount = lambda self: Path("closed").touch()
__main__._GRACE = {}
__main__.main()
"""


@pytest.mark.parametrize("busy", ["stuck", "saving"])
def test_ctrl_c_ends_a_busy_command_and_leaves_the_old_file_whole(busy, tmp_path):
    (tmp_path / "kept.txt").write_text("old")
    with subprocess.Popen([sys.executable, "-c", SCRIPT.format(busy)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"busy\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert {it.name: it.read_text() for it in tmp_path.iterdir()} == {"kept.txt": "old"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_the_app_in_order_and_gives_the_terminal_back(number, tmp_path):
    # The signal lands inside a handler, and the process waits for the app however slow the machine is.
    script = APP.format(f"signal.raise_signal({int(number)}); Path('went on').touch()", 600)
    with command(sys.executable, "-c", script, "replay", "demo") as terminal:
        assert terminal.end() == 130
        assert terminal.restored
    assert (tmp_path / "went on").exists()
    assert (tmp_path / "closed").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_the_terminal_back_from_an_app_that_is_too_busy_to_close(number, tmp_path):
    script = APP.format("self._driver.write('busy'); hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)", 0.1)
    with command(sys.executable, "-c", script, "replay", "demo") as terminal:
        terminal.until("busy", 60)
        terminal.process.send_signal(number)
        assert terminal.end() == 130
        assert terminal.restored
    assert not (tmp_path / "closed").exists()


def test_ending_a_forked_worker_does_not_end_the_command():
    done = subprocess.run([sys.executable, "-c", SCRIPT.format("forking")], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
