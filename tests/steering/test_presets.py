import json
from contextlib import closing

import pytest

from steertui.common.errors import UserError
from steertui.steering import presets
from steertui.steering.control_watcher import ControlWatcher
from steertui.steering.state import Setting, Steering
from tests.support import wait

FORMAT_1 = {
    "format": 1,
    "presets": [
        {"name": "Sad pirate", "faders": {"joy": {"value": -2.0, "on": True, "mode": "add"}}, "model": "a/b"},
        {"name": "no", "faders": {"code": {"value": 0.5, "on": False, "mode": "clamp"}}, "model": ""},
    ],
}


def test_format_2_is_written_and_format_1_is_read_too():
    saved = [
        presets.save(" Sad  pirate", {"joy": Setting(-2.0), "code": Setting()}, "a/b"),
        presets.save("no", {"code": Setting(0.5, False, "clamp")}),
    ]
    assert json.loads(presets.path().read_text()) == FORMAT_1 | {"format": 2}
    assert presets.read() == saved
    presets.path().write_text(json.dumps(FORMAT_1))
    assert presets.read() == saved


def test_a_preset_is_replaced_only_when_asked_and_keeps_its_place(cli):
    for name in ("first", "second"):
        assert cli("presets", "save", name, "joy=1").status == 0
    assert "already. --replace" in cli("presets", "save", "First", "pirate=2").err
    assert "Did you mean 'joy'" in cli("presets", "save", "third", "jy=2").err
    assert cli("presets", "save", "first", "pirate=ablate", "--replace").status == 0
    assert cli("presets", "list").out == "first   pirate ablate\nsecond  joy +1.0\n"
    assert cli("presets", "delete", "FIRST").status == 0
    assert "Unknown preset" in cli("presets", "delete", "first").err
    assert [it.name for it in presets.read()] == ["second"]


@pytest.mark.parametrize(("text", "message"), [('{"format": 3}', "Upgrade"), ('{"format": 1, "presets": [', "damaged")])
def test_a_file_that_does_not_open_is_never_written_over(home, text, message):
    home.mkdir()
    presets.path().write_text(text)
    with pytest.raises(UserError, match=message):
        presets.save("a", {})
    assert presets.path().read_text() == text


def test_using_a_preset_sets_its_faders_and_zeroes_the_others_in_one_swap(cli):
    seen = []
    steering = Steering(changed=lambda: seen.append(dict(steering.state.settings)))
    cli("presets", "save", "show", "joy=2", "code=clamp:0")
    with closing(ControlWatcher(None, steering, lambda: {"joy", "code"}, seen.append)) as watcher:
        watcher.start()
        steering.set({"pirate": Setting(1)})
        assert cli("presets", "use", "show").status == 0
        wait(lambda: len(seen) == 2)
    assert seen[1] == {"joy": Setting(2), "code": Setting(0, mode="clamp")}
