"""The pages together, in a browser."""

# ruff: noqa: F811 (tests in other folders import the fixture from here)

from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from steertui.engine.lanes import STEERED
from steertui.sessions.markdown_html import render
from tests.model.test_thinking import dictate  # noqa: F401
from tests.support import PLAIN, values_of, wait
from tests.web.browser import CHROMIUM, PHONE, finished, open_page, send, shows_reply  # noqa: F401

MARKUP = "<img src=x onerror=\"document.title='ran'\"> <b>bold</b>"
MARKDOWN = (
    "# Title\n\nA **strong** word.\n\n- one\n- two\n\n```py\nx = 1 < 2\n```\n\n"
    f"{MARKUP} <script>document.title='ran'</script> ![i](http://a.invalid/i.png) [j](javascript:document.title='ran')"
)


def test_the_desk_turns_a_visitors_reply_in_mid_sentence_and_the_session_verifies(served, open_page, gate, cli):
    visitor, desk, other = open_page("/", 390, 844), *(open_page(f"/admin?key={served.key}") for _ in range(2))
    gate.hold_at(6)
    send(visitor, "Hello")
    expect(desk.locator(".lane").first.locator("span")).to_have_count(6)
    desk.get_by_role("slider", name="joy").press("End")
    expect(other.locator("output").first).to_have_text("+2.75")
    gate.hold_at(None)
    finished(visitor)
    session = served.sessions()["Hello"]
    reply = session.transcript.replies[0]
    assert reply.ids[STEERED][:6] == reply.ids[PLAIN][:6] and reply.ids[STEERED] != reply.ids[PLAIN]
    shows_reply(visitor, visitor.locator(".bot"), render(reply.text()))
    for lane in range(3):
        shows_reply(desk, desk.locator(".lane").nth(lane), render(reply.text(lane)))
    untinted = desk.locator(".lane").first.locator("span:not([data-tint])")
    assert "".join(untinted.all_text_contents()) == reply.text(count=6)
    assert cli("replay", session.path, "--verify").status == 0
    other.get_by_role("button", name="Zero all").click()
    expect(desk.locator("output").first).to_have_text("0")


def test_on_a_phone_the_desk_takes_touch_and_a_paused_visitor_sees_their_place(served, open_page):
    visitor, desk = open_page("/", 360, 740), open_page(f"/admin?key={served.key}", 360, 740)
    desk.get_by_role("slider", name="pirate").locator("..").tap(position={"x": 20, "y": 15})
    wait(lambda: served.service.steering.state.setting("pirate").value < -1)
    desk.get_by_label("System prompt").fill("Be brief.")
    desk.get_by_role("button", name="Apply").tap()
    desk.get_by_role("button", name="Pause queue").tap()
    expect(desk.get_by_role("button", name="Resume queue")).to_be_visible()
    send(visitor, "x" * 2001)
    expect(visitor.get_by_role("status")).to_contain_text("2,000 characters")
    expect(visitor.get_by_label("Message")).to_have_value("x" * 2001)
    send(visitor, MARKUP + "y" * 200)
    expect(visitor.get_by_role("status")).to_have_text("You are next.")
    desk.get_by_role("button", name="Resume queue").tap()
    desk.locator("#visitor-1 .follow").tap()
    expect(desk.locator("#message")).to_contain_text(MARKUP)
    finished(visitor)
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
    expect(stranger.locator("#connection")).to_contain_text("needs the desk's key")
    expect(stranger.get_by_role("slider")).to_have_count(0)


def test_markdown_is_rendered_on_every_page_with_its_tints_and_none_of_it_runs(served, open_page, model, dictate, cli):
    dictate(model, f"{MARKDOWN}</s>")
    served.service.options = served.service.options.changed(max_tokens=300)
    served.change(faders={"joy": {"value": 1}})
    visitor, desk, stage = map(open_page, ("/", f"/admin?key={served.key}", served.server.stage.link))
    send(visitor, "Hello")
    expect(visitor.locator(".bot")).to_contain_text("[j]")
    assert cli("replay", served.sessions()["Hello"].path, "--export", "out.html").status == 0
    export = open_page("/out.html", origin=Path.cwd().as_uri())
    for page in (visitor, desk, stage, export):
        reply = page.locator(".markdown").first
        expect(reply).to_contain_text(f"{MARKUP} <script>document.title='ran'</script> !i (http://a.invalid/i.png) [j]")
        assert reply.locator("h4, strong, li, pre").all_text_contents() == [
            "Title",
            "strong",
            "one",
            "two",
            "x = 1 < 2",
        ]
        assert reply.locator("a, b, img, script").count() == 0 and page.title() != "ran"
        tints = reply.locator("strong span").evaluate_all("all => all.map(it => getComputedStyle(it).backgroundColor)")
        assert {tint[:16] for tint in tints} == (set() if page is visitor else {"rgba(242, 183, 5"})


@pytest.mark.parametrize("size", [PHONE, (1280, 500)])
def test_the_exports_tooltips_lie_inside_the_window_wherever_the_tint_is(served, open_page, cli, size):
    served.change(faders={name: {"value": 1.25, "mode": "ease"} for name in ("joy", "pirate", "golden_gate")})
    served.say()
    cli("replay", served.sessions()["Hello"].path, "--export", "out.html")
    page = open_page("/out.html", *size, origin=Path.cwd().as_uri())
    spans = page.locator("span[title]")
    for span, words in ((spans.first, "of ease +1.25), pirate +"), (spans.last, "a random direction")):
        span.tap()
        tip = span.evaluate("""it => {
            const { content, position, left, right, top, bottom } = getComputedStyle(it, "::after");
            return { content, position, gaps: [left, right, top, bottom].map(parseFloat) };
        }""")
        assert words in tip["content"]
        assert tip["position"] == "fixed" and min(tip["gaps"]) >= 0
    assert page.locator("html").evaluate("it => it.scrollWidth") <= size[0]


def test_a_visitor_at_another_address_outlasts_a_reload_a_dead_link_and_a_restart(other_host, served, open_page, gate):
    served.start(other_host.our_address)
    stage = open_page(served.server.stage.link)
    expect(stage.locator("#link")).to_have_text(f"{served.url}/")
    visitor = open_page("/", *PHONE, chromium=other_host.chromium)
    gate.hold_at(6)
    send(visitor, "From afar")
    expect(stage.locator("#message")).to_have_text("From afar")
    assert other_host.address in [it.raddr.ip for it in psutil.Process().net_connections() if it.raddr]
    visitor.reload()
    expect(visitor.locator(".bot")).not_to_be_empty()
    other_host.set_link("down")
    expect(visitor.get_by_role("status")).to_contain_text("connection is lost")
    gate.hold_at(None)
    html = render(served.sessions()["From afar"].transcript.replies[0].text())
    other_host.set_link("up")
    shows_reply(visitor, visitor.locator(".bot"), html)
    served.restart()
    visitor.reload()
    shows_reply(visitor, visitor.locator(".bot"), html)
    for path in ("/stage", "/admin"):
        visitor.goto(served.url + path)
        expect(visitor.locator("#connection")).to_contain_text("This page needs")
        assert "From afar" not in visitor.content()
