"""A lane is one entry in `lanes.KINDS`. These tests add one, and change nothing else."""

import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect

from steertui import api
from steertui.engine import lanes
from tests.support import shows, until
from tests.ui.conftest import running  # noqa: F401
from tests.web.conftest import served  # noqa: F401
from tests.web.test_pages import CHROMIUM, open_page  # noqa: F401


@pytest.fixture(autouse=True)
def spare(monkeypatch):
    monkeypatch.setitem(lanes.KINDS, "spare", lanes.LaneKind("random", "Spare control", "one more", "It waits here."))


def test_it_is_generated_logged_verified_and_exported(cli, folder):
    result = cli("generate", "Hi", "--model", folder, "--set", "joy=9", "--max-tokens", 8, "--json").json
    generated, session = result["lanes"], result["session"]
    assert generated["spare"] == generated["control"] != generated["plain"]
    assert api.read_session(session)[0].lanes["spare"].token_ids == generated["spare"]["token_ids"]
    assert "all 32 tokens match" in cli("replay", session, "--verify").out
    for kind in ("html", "md", "csv"):
        cli("replay", session, "--export", f"out.{kind}")
    assert all("Spare control" in Path(name).read_text() for name in ("out.html", "out.md"))
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["strength_joy"] for row in csv.DictReader(file) if row["lane"] == "spare"] == ["0", *["9.0"] * 7]


@pytest.mark.parametrize(("size", "keys"), [((200, 50), []), ((80, 24), ["f6", "f6"])])
async def test_it_has_a_pane_or_a_tab(running, size, keys):  # noqa: F811
    async with running(size) as (app, pilot):
        await pilot.press(*keys)
        await shows(app, "It waits here.")
        await pilot.press("enter")
        await shows(app, "Spare control")
        pane = app.live.side_lanes["spare"]
        await until(lambda: any("token limit" in line.text for line in pane.lines))


@pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium on the PATH")
def test_it_is_on_the_desk(served, open_page):  # noqa: F811
    desk = open_page(f"/admin?key={served.key}")
    served.say()
    expect(desk.locator("article", has_text="Spare control").locator(".lane span")).to_have_count(20)


def test_a_session_from_before_the_lane_still_opens():
    assert list(api.read_session("demo")[0].lanes) == ["steered", "control", "plain"]
