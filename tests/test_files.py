import errno
import os
import stat
from pathlib import Path

import pytest


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("umask", [0o022, 0o007, 0o077])
def test_exports_follow_the_umask_and_sessions_stay_private(cli, folder, umask):
    before = os.umask(umask)
    try:
        session = cli("generate", "Hi", "--model", folder, "--set", "joy=1", "--max-tokens", 2, "--json").json[
            "session"
        ]
        for name in ("out.html", "out.jsonl"):
            cli("replay", session, "--export", name)
        cli("directions", "export", "joy", "--model", folder, "--to", "out.gguf")
    finally:
        os.umask(before)
    assert [mode(path) for path in Path().glob("out.*")] == [0o666 & ~umask] * 3 and mode(session) == 0o600


def test_a_file_that_is_replaced_keeps_its_permissions_and_its_links(cli):
    Path("real.html").touch(0o640)
    Path("link.html").symlink_to("real.html")
    cli("replay", "demo", "--export", "link.html")
    assert mode("real.html") == 0o640 and "steertui session" in Path("real.html").read_text()


@pytest.mark.parametrize("number", [errno.EROFS, errno.EACCES])
@pytest.mark.parametrize(
    "command",
    [
        "generate Hi --model {}",
        "directions build --concept joy --model {}",
        "control set joy=1",
        "presets save a joy=1",
    ],
)
@pytest.mark.parametrize("exists", [True, False])
def test_a_read_only_data_folder_is_named_as_the_cause(cli, folder, home, monkeypatch, number, command, exists):
    def guarded(function):
        def call(path, *arguments, **keywords):
            if str(path).startswith(str(home)) and not os.path.isdir(path):  # noqa: PTH112
                raise OSError(number, os.strerror(number), str(path))
            return function(path, *arguments, **keywords)

        return call

    if exists:
        home.mkdir()
    for name in ("open", "mkdir"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    result = cli(*command.format(folder).split())
    assert result.status == 2 and "read-only" in result.err and "STEERTUI_HOME" in result.err
