"""The desk tells the truth."""

import pytest
from playwright.sync_api import expect

from steertui.directions.manager import DirectionManager
from steertui.directions.status import BuildStatus
from steertui.engine.lanes import STEERED
from steertui.steering import fader_order, presets
from steertui.steering.state import Setting
from tests.support import direction, values_of, wait
from tests.web.browser import PHONE


@pytest.fixture(autouse=True)
def fixed_tracks(monkeypatch):
    """No fader gets built, which would change its track and its step at some moment of a test."""
    monkeypatch.setattr(DirectionManager, "blocking_fader", lambda *_: None)


@pytest.fixture
def desk(served, open_page):
    return live(open_page(f"/admin?key={served.key}"))


def live(desk):
    expect(desk.get_by_role("slider", name="joy")).to_be_enabled()
    return desk


def strengths(served):
    return values_of(served.service.steering.state.settings)


def catch_up(desk):
    """Changes land in order, so once this one has, so have all that the desk made before it."""
    desk.get_by_role("button", name="Pause queue").click()
    desk.get_by_role("button", name="Resume queue").click()
    expect(desk.get_by_role("button", name="Pause queue")).to_be_visible()


def test_with_a_stalled_network_the_desk_and_the_stage_say_so_and_then_recover(served, open_page, relay):
    desk = live(open_page(f"/admin?key={served.key}", origin=relay.url))
    stage = open_page(served.server.stage.link, origin=relay.url)
    expect(stage.get_by_role("heading", name="Ask the model")).to_be_visible()
    joy = desk.get_by_role("slider", name="joy")
    joy.focus()
    relay.flowing.clear()
    for page in (desk, stage):
        expect(page.locator("#connection")).to_contain_text("No connection")
    expect(joy).to_be_disabled()
    expect(desk.get_by_role("button", name="Zero all")).to_be_disabled()
    served.change(faders={"joy": {"value": 1.5}})
    relay.flowing.set()
    expect(desk.locator("output").first).to_have_text("+1.5")
    for page in (desk, stage):
        expect(page.locator("#connection")).to_be_hidden()
    expect(joy).to_be_focused()


def test_a_desk_for_which_nothing_changes_is_sent_a_heartbeat(served):
    with served.http.stream("GET", "/admin/watch", headers=served.keyed) as response:
        assert "{}" in response.iter_lines()


def test_a_move_that_doesnt_arrive_is_taken_back_and_reported(served, desk):
    desk.route("**/admin/change", lambda route: route.abort())
    desk.get_by_role("slider", name="joy").press("End")
    expect(desk.get_by_role("alert")).to_contain_text("didn't confirm")
    expect(desk.locator("output").first).to_have_text("0")


def test_after_a_restart_the_desk_asks_for_its_new_link_and_takes_it(served, desk):
    desk.get_by_label("System prompt").fill("A draft")
    served.stop()
    expect(desk.locator("#connection")).to_contain_text("will need its new link")
    served.restart()
    expect(desk.locator("#connection")).to_contain_text("Open the desk's new link, or paste it here")
    desk.get_by_label("The desk's link").fill(served.server.links().replace("\n", " "))
    desk.get_by_role("button", name="Reconnect").click()
    live(desk).get_by_role("slider", name="joy").press("End")
    wait(lambda: strengths(served))
    expect(desk.get_by_label("System prompt")).to_have_value("A draft")


def test_after_a_restart_the_desk_names_what_was_reset_and_restores_it(served, open_page):
    served.change(system="Be <b>brief</b>.", faders={"joy": {"value": 1.5}}, pace=6, paused=True)
    served.restart()
    desk = live(open_page(f"/admin?key={served.key}"))
    expect(desk.locator("#reset p")).to_have_text(
        "The restart has reset the system prompt “Be <b>brief</b>.”, the faders (joy +1.5), "
        "the pace of 6 tokens a second, and the queue's pause."
    )
    desk.get_by_role("button", name="Restore").click()
    expect(desk.locator("#reset")).to_be_hidden()
    expect(desk.get_by_label("System prompt")).to_have_value("Be <b>brief</b>.")
    expect(desk.locator("output").first).to_have_text("+1.5")
    expect(desk.get_by_role("button", name="Resume queue")).to_be_visible()
    expect(desk.get_by_label("Pace")).to_have_value("6")
    desk.get_by_label("Pace").select_option("3")
    wait(lambda: served.service.visitor_queue.pace.rate == 3)


def test_a_preset_whose_fader_is_gone_says_so_and_cant_be_pressed(desk):
    presets.save("Old", {"gone": Setting(1)}, "")
    presets.save("Glad", {"joy": Setting(1)}, "")
    expect(desk.get_by_role("button", name="Old (no fader gone)")).to_be_disabled()
    expect(desk.get_by_role("button", name="Glad", exact=True)).to_be_enabled()


def test_stop_ends_only_the_reply_in_view(served, desk, gate):
    served.say("Done")
    gate.hold_at(3)
    served.send("Second"), served.send("Third")
    stop, queue = desk.get_by_role("button", name="Stop reply"), served.service.visitor_queue
    desk.locator("#visitor-1 .follow").click()
    expect(desk.locator("#message")).to_have_text("Done")
    expect(stop).to_be_disabled()
    desk.get_by_role("button", name="See everyone again").click()
    expect(stop).to_be_enabled()
    # The second reply ends while the button is down, and the third comes into view.
    stop.hover()
    desk.mouse.down()
    queue.stop()
    expect(desk.locator("#message")).to_have_text("Third")
    desk.mouse.up()
    catch_up(desk)
    assert not queue.current.gone
    stop.click()
    assert served.sessions()["Third"].transcript.replies[0].endings[STEERED] == "stopped"


def test_a_system_prompt_goes_live_only_when_it_is_applied(served, desk):
    box = desk.get_by_label("System prompt")
    box.press_sequentially("Be br")
    catch_up(desk)
    assert served.service.options.system == ""
    served.change(system="From another desk", faders={"joy": {"value": 1}})
    expect(desk.locator("output").first).to_have_text("+1")
    expect(box).to_have_value("Be br")
    expect(desk.get_by_text("not in use until you apply it")).to_be_visible()
    desk.get_by_role("button", name="Discard").click()
    expect(box).to_have_value("From another desk")
    box.fill("Be brief.")
    box.press("Control+Enter")
    expect(desk.get_by_text("each new reply uses it")).to_be_visible()
    assert served.service.options.system == "Be brief."


def test_a_finger_that_scrolls_moves_no_fader_and_one_that_drags_does(served, open_page):
    desk = live(open_page(f"/admin?key={served.key}", *PHONE))
    screen = desk.context.new_cdp_session(desk)

    def swipe(name, across, down):
        box = desk.get_by_role("slider", name=name).bounding_box()
        x, y = box["x"] + box["width"] / 4, box["y"] + box["height"] / 2
        for step in range(11):
            point = {"x": x + across * step / 10, "y": y + down * step / 10}
            screen.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": [point]}
            )
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    swipe("joy", 250, 8)
    expect(desk.locator("output").first).to_have_text("+2.75")
    swipe("pirate", 40, -200)
    desk.wait_for_function("() => scrollY > 100")
    catch_up(desk)
    assert strengths(served) == {"joy": 2.75}


def test_a_mouse_drags_a_fader_until_it_is_let_go(served, desk):
    box = desk.get_by_role("slider", name="pirate").bounding_box()
    desk.mouse.move(box["x"] + box["width"] / 2, box["y"] + 10)
    desk.mouse.down()
    desk.mouse.move(0, box["y"] + 100)
    desk.mouse.up()
    desk.mouse.move(box["x"] + box["width"] / 2, box["y"] + 10)
    desk.keyboard.press("ArrowRight")
    catch_up(desk)
    assert strengths(served) == {"pirate": -2.5}


def test_the_queue_shows_in_its_real_order_and_a_message_can_be_removed(served, desk, gate):
    (one, _), (two, _), _ = served.say("a"), served.say("b"), served.say("c")
    gate.hold_at(3)
    served.send("d", two)
    _, removed = served.send("e")
    served.send("f", one), served.send("g")
    rows = desk.locator(".visitor .follow")
    waiting = ["Visitor 4 nexte", "Visitor 1 number 2 in the queuef", "Visitor 5 number 3 in the queueg"]
    expect(rows).to_have_text(["Visitor 2 being answeredd", *waiting, "Visitor 3 answeredc"])
    desk.get_by_role("button", name="Remove Visitor 4").click()
    expect(rows.nth(1)).to_have_text("Visitor 1 nextf")
    desk.get_by_role("button", name="Stop reply").click()
    earlier = ["Visitor 4 left the queuee", "Visitor 2 stoppedd", "Visitor 3 answeredc"]
    expect(desk.locator("#earlier .follow")).to_have_text(earlier)
    assert list(removed)[-1] == {"problem": "The message was taken out of the queue."}


@pytest.mark.parametrize("control", ["input", "select", ".zero", "b"])
def test_the_arrow_keys_act_on_the_fader_that_has_the_focus(served, desk, control):
    target = desk.locator(".fader", has_text="pirate").locator(control)
    target.click() if control == "b" else target.focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowDown", "ArrowLeft"):
        desk.keyboard.press(key)
    expect(desk.get_by_role("slider", name="poetic")).to_be_focused()
    catch_up(desk)
    settings = served.service.steering.state.settings
    assert {name: str(it) for name, it in settings.items()} == {"pirate": "+0.5", "poetic": "-0.25"}


def test_an_arrow_key_steps_from_a_value_past_the_track_and_keeps_the_rule(served, desk, cli):
    assert cli("control", "set", "joy=9 fade 0-20").status == 0
    expect(desk.locator("output").first).to_have_text("+9")
    for key in ("ArrowRight", "ArrowLeft"):
        desk.get_by_role("slider", name="joy").press(key)
    catch_up(desk)
    assert str(served.service.steering.state.setting("joy")) == "+8.75 fade 0-20"


def test_the_faders_follow_the_apps_order_and_the_focus_stays_on_its_own(served, desk):
    desk.get_by_role("slider", name="poetic").focus()
    fader_order.update(lambda _: fader_order.FaderOrder(order=("poetic", "joy"), hidden=("joy",)))
    expect(desk.locator(".fader b").first).to_have_text("poetic")
    expect(desk.locator(".fader b").last).to_have_text("joy")
    desk.keyboard.press("ArrowRight")
    catch_up(desk)
    assert strengths(served) == {"poetic": 0.25}


def test_a_fader_says_how_to_get_its_better_version_only_while_it_is_in_use(served, desk):
    status = desk.locator(".fader", has_text="joy").locator(".status")
    expect(status).to_have_text("gets built when you move it")
    served.service.steering.update(lambda state: state.with_direction(direction("joy")))
    served.service.statuses["joy"] = BuildStatus("joy", "held")
    expect(status).to_have_text("provisional: its range is a guess")
    served.change(faders={"joy": {"value": 1}})
    expect(status).to_have_text("set to 0 to get another version")


def test_no_move_of_a_fader_loses_its_rule_and_only_its_own_button_removes_it(served, desk, cli):
    def now():
        catch_up(desk)
        return str(served.service.steering.state.setting("joy"))

    assert cli("control", "set", "joy=1 while pirate>0.5").status == 0
    joy = desk.locator(".fader", has=desk.get_by_role("slider", name="joy"))
    expect(joy).to_contain_text("while pirate>0.5")
    for move, push in (
        (lambda: joy.locator("select").select_option("ease"), "ease +1.0"),
        (lambda: joy.locator("select").select_option("clamp"), "clamp +1.0"),
        (lambda: joy.locator("select").select_option("ablate"), "ablate"),
        (lambda: joy.locator("input").press("ArrowRight"), "+0.25"),
        (lambda: joy.locator("input").press("0"), "0.0"),
        (lambda: joy.locator("input").press("End"), "+2.75"),
        (desk.get_by_role("button", name="Zero all").click, "0.0"),
        (lambda: joy.locator("input").press("Home"), "-2.75"),
    ):
        move()
        assert now() == f"{push} while pirate>0.5"
    desk.get_by_role("button", name="Remove the rule of joy").click()
    assert now() == "-2.75"
    expect(joy).not_to_contain_text("while")


def test_a_mode_that_cant_ramp_is_refused_and_the_fader_stays_as_it_was(served, desk, cli):
    assert cli("control", "set", "joy=1 ramp 0-20").status == 0
    expect(desk.locator("output").first).to_have_text("+1")
    desk.get_by_label("Mode of joy").select_option("clamp")
    expect(desk.locator("#problem")).to_contain_text("Remove its rule first")
    expect(desk.get_by_label("Mode of joy")).to_have_value("add")
    assert str(served.service.steering.state.setting("joy")) == "+1.0 ramp 0-20"


def test_after_a_restart_a_nudge_takes_no_fader_from_restore(served, open_page):
    served.change(faders={"joy": {"value": 1.5, "rule": {"fade": [0, 9]}}, "pirate": {"value": 2}})
    served.restart()
    desk = live(open_page(f"/admin?key={served.key}"))
    for name in ("joy", "french"):
        desk.get_by_role("slider", name=name).press("ArrowRight")
    catch_up(desk)
    served.send("This saves the room.")
    expect(desk.locator("#reset p")).to_contain_text("the faders (joy +1.5 fade 0-9, pirate +2.0)")
    desk.get_by_role("button", name="Restore").click()
    expect(desk.locator("#reset")).to_be_hidden()
    settings = {name: str(it) for name, it in served.service.steering.state.settings.items()}
    assert settings == {"joy": "+1.5 fade 0-9", "pirate": "+2.0", "french": "+0.25"}
