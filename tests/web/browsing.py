"""Steps and checks for the tests in Chromium."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

PHONE = {"width": 360, "height": 740}
expect.set_options(timeout=60_000)


def visit(page, site, view, **values):
    page.goto(f"{site}/#/{view}?{urlencode(values, doseq=True)}")


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def expect_listed(place, ids):
    assert len(ids)
    entries = place.locator(".entry")
    for at, id in enumerate(ids):
        expect(entries.nth(at)).to_have_attribute("data-id", id)
    expect(entries).to_have_count(len(ids))


def expect_no_sideways_scrolling(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def press_on(target, key="Enter", most=30):
    """Reaches a control by Tab alone."""
    expect(target).to_be_visible()
    for _ in range(most + 1):
        if target.evaluate("element => element === document.activeElement"):
            return target.page.keyboard.press(key)
        target.page.keyboard.press("Tab")
    pytest.fail(f"{most} presses of Tab do not reach it.")
