import errno
import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steertui.common.errors import UserError
from steertui.common.text import printable
from steertui.engine.record.events import TokenGenerated
from steertui.engine.requests import RewindRequest
from steertui.sessions import index, reader
from steertui.sessions.player import Player
from steertui.sessions.writer import LogError, folder
from tests.support import Chat, ask, records, rewrite


@pytest.fixture
def path(model):
    with closing(Chat(model)) as chat:
        first = chat.write(ask(at={4: {"a": 2}, 9: {"a": 0}}))
        chat.write(ask("More.", first.id))
        return chat.path


def test_the_log_holds_all_that_is_needed(path, model):
    header, reply = records(path)[:2]
    assert header["format"] == 4
    assert (reply["setup"]["revision"], reply["options"]["loop_guard"]) == (model.setup.revision, 1.15)
    assert reply["prompt_ids"] == list(model.chat.prompt(reply["message"]))
    assert [it["name"] for it in records(path, "direction")] == ["a", "b", "c"]
    assert [it["index"] for it in records(path, "state")] == [0, 4, 9, 0]


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_only_the_owner_can_read_a_session(path):
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_file_cut_anywhere_opens_with_every_whole_token(path, tmp_path):
    data, cut = path.read_bytes(), tmp_path / "cut.jsonl"

    @settings(max_examples=60)
    @given(st.integers(data.index(b'{"type":"direction"'), len(data)))
    def check(length):
        cut.write_bytes(data[:length])
        session = reader.read(cut)
        whole = data[: data[: length + 1].rindex(b"\n")]
        assert sum(len(it.tokens) for it in session.transcript.replies) == whole.count(b'{"type":"token"')
        assert bool(session.notice) == (length > len(whole) + 1)

    check()


def test_any_damaged_byte_gives_a_message_or_a_session_that_plays(path, tmp_path):
    data, damaged = path.read_bytes(), tmp_path / "damaged.jsonl"

    @settings(max_examples=300)
    @given(st.integers(0, len(data) - 1), st.sampled_from(b'09-"{\n\xff'))
    def check(at, byte):
        damaged.write_bytes(data[:at] + bytes([byte]) + data[at + 1 :])
        try:
            player = Player(reader.read(damaged).transcript)
        except UserError as error:
            assert "line" in str(error) or "format" in str(error)
        else:
            player.advance(1e9)
            assert player.position == player.last

    check()


def test_damage_in_the_middle_names_its_line(path):
    lines = records(path)
    rewrite(path, lines[:9] + lines[10:])
    with pytest.raises(UserError, match="line 10 is damaged: a state for token 4 stands before token 3"):
        reader.read(path)


def test_a_damaged_reading_names_its_line(path):
    lines = records(path)
    number = next(number for number, line in enumerate(lines, 1) if "reading" in line)
    lines[number - 1]["reading"]["divergence"] = "much"
    rewrite(path, lines)
    with pytest.raises(UserError, match=f"line {number} is damaged"):
        reader.read(path)


def test_a_newer_format_is_refused_by_name(path):
    rewrite(path, [{"type": "session", "format": 99, "new": 1}, {"type": "unheard of"}])
    with pytest.raises(UserError, match="has session format 99"):
        reader.read(path)


def test_a_full_disk_ends_the_reply_at_once_and_the_log_goes_on_later(model, monkeypatch):
    shown, write = [], os.write

    def half(descriptor, data):
        write(descriptor, data[:9])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with closing(Chat(model, shown.append)) as chat:
        reply = chat.write(ask(), tokens=5)
        with monkeypatch.context() as full, pytest.raises(LogError, match="No space left"):
            full.setattr(os, "write", half)
            chat.step()
        assert reply.endings == ["error"] * 3
        assert sum(isinstance(it, TokenGenerated) for it in shown) == 5
        chat.write(ask("Again.", reply.id))
        assert [len(it.tokens) for it in reader.read(chat.path).transcript.replies] == [5, 16]


def test_two_writers_never_share_a_file(model, path):
    with closing(Chat(model, resume=path)), closing(Chat(model)) as other:
        other.write(ask())
        assert other.path != path
        for intrude in (lambda: Chat(model, resume=path), lambda: index.rename(path, "x"), lambda: index.delete(path)):
            with pytest.raises(UserError, match="open in a running steertui"):
                intrude()


@pytest.mark.parametrize("lost", [1, 20], ids=["no line end", "torn line"])
def test_a_torn_session_resumes(model, path, lost):
    path.write_bytes(path.read_bytes()[:-lost])
    with closing(Chat(model, resume=path)) as chat:
        chat.write(ask("Third.", 1))
    assert len(reader.read(path).transcript.replies) == 3


def test_a_session_from_elsewhere_is_resumed_as_a_copy(model, path, tmp_path):
    sent = path.rename(tmp_path / "sent.jsonl")
    before = sent.read_bytes()
    with closing(Chat(model, resume=sent)) as chat:
        chat.write(ask("Third.", 1))
        assert chat.path.read_bytes().startswith(before)
    assert sent.read_bytes() == before


def test_sessions_are_listed_searched_renamed_and_deleted(path):
    entry = index.entries()[0]
    assert entry.summary.directions == ("a",) and entry.matches("SEASON llama") and not entry.matches("winter")
    index.rename(path, "Winter talk")
    assert index.entries()[0].matches("winter")
    assert index.find("Winter talk") == index.find("last") == index.find(path.stem[:10]) == path
    index.delete(path)
    assert all(it.shipped for it in index.entries())


def test_the_player_jumps_to_changes_and_turns(path):
    player = Player(reader.read(path).transcript)
    stops = []
    for marks in (player.changes, player.changes, player.turns):
        player.jump(marks, forward=True)
        stops.append((player.reply.id, player.count))
    assert stops == [(0, 5), (0, 10), (1, 0)]


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize("characters", [1, 60, 300])
def test_after_kill_9_the_session_has_every_token_that_was_shown(folder_of, characters):
    command = [sys.executable, "-m", "steertui", "generate", "Hi", "--model", folder_of(), "--max-tokens", "900"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, encoding="utf-8") as process:
        shown = process.stdout.read(characters)
        process.send_signal(signal.SIGKILL)
        shown += process.stdout.read()
    (path,) = folder().iterdir()
    (reply,) = reader.read(path).transcript.replies
    assert shown and printable(reply.text()).startswith(shown)
    assert reply.endings == [None] * 3
    assert index.entries()[0].summary.prompt == "Hi"
    index.delete(path)  # The dead process holds no lock.


@pytest.mark.parametrize(("limit", "most"), [("MAX_KEPT", 30), ("MAX_DIRECTIONS", 3)])
def test_a_session_opens_up_to_a_limit_and_names_the_line_past_it(model, monkeypatch, limit, most):
    with closing(Chat(model)) as chat:
        chat.write(ask())
        chat.write(RewindRequest(0, 10))
        monkeypatch.setattr(reader, limit, most)
        assert len(reader.read(chat.path).transcript.replies) == 2
        monkeypatch.setattr(reader, limit, most - 1)
        with pytest.raises(UserError, match=r"line \d+: this is past the limit"):
            reader.read(chat.path)
