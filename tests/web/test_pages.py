import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from steertui.engine.lanes import STEERED
from tests.support import PLAIN, values_of, wait

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium on the PATH")
MARKUP = "<img src=x onerror=\"document.title='ran'\"> <b>bold</b>"


@pytest.fixture
def open_page(served):
    """Any error on a page, and any request to another host, fails the test."""
    wrong = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def opened(path, width=1280, height=800):
            page = browser.new_page(viewport={"width": width, "height": height}, has_touch=True)
            page.on("pageerror", wrong.append)
            page.on("console", lambda it: wrong.append(it.text) if "Content Security" in it.text else None)
            page.on("request", lambda it: None if it.url.startswith(served.url) else wrong.append(it.url))
            page.goto(served.url + path)
            return page

        yield opened
        browser.close()
    assert wrong == []


def send(page, message):
    page.get_by_label("Message").fill(message)
    page.get_by_label("Message").press("Enter")


def test_the_desk_turns_a_visitors_reply_in_mid_sentence_and_the_session_verifies(served, open_page, gate, cli):
    visitor, desk, other = open_page("/", 390, 844), *(open_page(f"/admin?key={served.key}") for _ in range(2))
    gate.hold_at(6)
    send(visitor, "Hello")
    expect(desk.locator(".lane").first.locator("span")).to_have_count(6)
    desk.get_by_role("slider", name="joy").press("End")
    expect(other.locator("output").first).to_have_text("+2.75")
    gate.hold_at(None)
    expect(visitor.get_by_role("status")).to_contain_text("length limit", timeout=30_000)
    session = served.sessions()["Hello"]
    reply = session.transcript.replies[0]
    assert reply.ids[STEERED][:6] == reply.ids[PLAIN][:6] and reply.ids[STEERED] != reply.ids[PLAIN]
    assert visitor.locator(".bot").text_content() == reply.text()
    expect(desk.locator(".lane").first.locator(".pushed")).to_have_count(14)
    assert desk.locator(".lane").all_text_contents() == [reply.text(lane) for lane in range(3)]
    assert cli("replay", session.path, "--verify").status == 0
    other.get_by_role("button", name="Zero all").click()
    expect(desk.locator("output").first).to_have_text("0")


def test_on_a_phone_the_desk_takes_touch_and_a_paused_visitor_sees_their_place(served, open_page):
    visitor, desk = open_page("/", 360, 740), open_page(f"/admin?key={served.key}", 360, 740)
    desk.get_by_role("slider", name="pirate").tap(position={"x": 20, "y": 15})
    wait(lambda: served.service.steering.state.setting("pirate").value < -1)
    desk.get_by_label("System prompt").fill("Be brief.")
    desk.get_by_role("button", name="Pause queue").tap()
    expect(desk.get_by_role("button", name="Resume queue")).to_be_visible()
    send(visitor, "x" * 2001)
    expect(visitor.get_by_role("status")).to_contain_text("2,000 characters")
    expect(visitor.get_by_label("Message")).to_have_value("x" * 2001)
    send(visitor, MARKUP + "y" * 200)
    expect(visitor.get_by_role("status")).to_have_text("You are next.")
    desk.get_by_role("button", name="Resume queue").tap()
    desk.get_by_role("button", name="Visitor 1").tap()
    expect(desk.locator("#message")).to_contain_text(MARKUP, timeout=30_000)
    expect(visitor.get_by_role("status")).to_contain_text("length limit", timeout=30_000)
    visitor.reload()
    expect(visitor.locator(".you")).to_contain_text(MARKUP)
    for page in (visitor, desk):
        assert page.locator("img").count() == 0 and page.title() != "ran"
        assert page.locator("html").evaluate("it => it.scrollWidth") <= 360
    assert served.service.options.system == "Be brief."


def test_the_desk_keeps_and_recalls_presets(served, open_page):
    desk = open_page(f"/admin?key={served.key}")
    served.change(faders={"joy": {"value": 2}})
    desk.get_by_label("New preset's name").fill("<b>Sunny</b>")
    desk.get_by_role("button", name="Save").click()
    expect(sunny := desk.get_by_role("button", name="<b>Sunny</b>")).to_have_attribute("aria-pressed", "true")
    desk.get_by_role("slider", name="pirate").press("End")
    expect(sunny).to_have_attribute("aria-pressed", "false")
    sunny.click()
    expect(desk.locator("output").nth(1)).to_have_text("0")
    assert values_of(served.service.steering.state.settings) == {"joy": 2}
    desk.get_by_role("button", name="Save").click()
    expect(desk.get_by_role("alert")).to_contain_text("1 to 40 characters")


def test_the_desks_key_leaves_the_address_bar_and_a_reload_still_works(served, open_page):
    desk = open_page(f"/admin?key={served.key}")
    expect(desk).to_have_url(f"{served.url}/admin")
    desk.reload()
    desk.get_by_role("slider", name="joy").press("End")
    wait(lambda: served.service.steering.state.settings)
    stranger = open_page("/admin")
    expect(stranger.get_by_role("alert")).to_contain_text("needs the desk's key")
    expect(stranger.get_by_role("slider")).to_have_count(0)
