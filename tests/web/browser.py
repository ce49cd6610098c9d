"""Open the pages in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
PHONE = (390, 844)


@pytest.fixture
def open_page(served):
    """Each page is a device of its own. Any error on one, and any request to another host, fails the test."""
    if not CHROMIUM:
        pytest.skip("it needs Chromium on the PATH")
    expect.set_options(timeout=30_000)
    wrong, browsers = [], {}
    with sync_playwright() as playwright:

        def opened(path, width=1280, height=800, origin=None, chromium=CHROMIUM):
            origin = origin or served.url
            if chromium not in browsers:
                browsers[chromium] = playwright.chromium.launch(executable_path=chromium)
            page = (
                browsers[chromium].new_context(viewport={"width": width, "height": height}, has_touch=True).new_page()
            )
            page.on("pageerror", wrong.append)
            page.on("console", lambda it: wrong.append(it.text) if "Content Security" in it.text else None)
            page.on("request", lambda it: None if it.url.startswith(origin) else wrong.append(it.url))
            page.goto(origin + path)
            return page

        yield opened
        for browser in browsers.values():
            browser.close()
    assert wrong == []


def send(page, message):
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.get_by_label("Message").fill(message)
    page.get_by_label("Message").press("Enter")


def shows_reply(page, element, html):
    """Check that an element comes to hold the text of this HTML."""
    text = page.evaluate("html => Object.assign(document.createElement('div'), {innerHTML: html}).textContent", html)
    assert text.strip()
    expect(element).to_have_js_property("textContent", text)


def finished(visitor):
    """Wait for the end of a reply of the tiny model, which never ends one by itself."""
    expect(visitor.get_by_role("status")).to_contain_text("length limit")
