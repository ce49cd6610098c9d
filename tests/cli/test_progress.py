"""Progress goes to stderr: each stage once, as plain text, and a bar only on a terminal."""

import sys

import pytest

from steertui.cli.headless import Progress

STAGE, ERASE = "Loading [bold]it[/ :smile:", "\r\x1b[2K"


def shown(capsys):
    progress = Progress()
    for value in (None, 0.25, 0.5):
        progress(STAGE, value)
    progress.say("Done")
    progress.clear()
    out, err = capsys.readouterr()
    assert out == ""
    return err


@pytest.mark.parametrize(("terminal", "setting"), [(False, ("FORCE_COLOR", "1")), (True, ("TERM", "dumb"))])
def test_where_no_line_can_be_redrawn_there_is_no_bar(capsys, monkeypatch, terminal, setting):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv(*setting)
    assert shown(capsys) == f"{STAGE}\nDone\n"


def test_on_a_terminal_one_line_is_redrawn_and_then_erased(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    stage, bars, end = shown(capsys).split("\n")
    first, second, after = bars.split(ERASE)
    assert (stage, after, end) == (STAGE, "Done", "")
    assert "━" in first and first.endswith(" 25%") and second.endswith(" 50%") and "\x1b[?25l" not in bars
