"""The Train tab in a real Chromium."""

import pytest
from playwright.sync_api import expect

from pathrec.api import job_queue
from tests.web.browsing import PHONE, card, expect_no_sideways_scrolling, visit
from tests.web.names import DATASET, MARKUP
from tests.web.serving import listening

LONG_NAME = "名前+é=" + "x" * 80


@pytest.fixture
def site(module_db, stored, monkeypatch):
    monkeypatch.setattr(job_queue, "NICENESS", 1)  # the other tests must leave the jobs some time
    with listening(module_db, allow_writes=True) as address:
        yield address


def test_without_allow_writes_the_page_says_how_to_train(page):
    with listening() as address:
        visit(page, address, "jobs")
        expect(page.get_by_text("pathrec serve --allow-writes")).to_be_visible()


def test_start_watch_cancel_and_open_by_mouse_and_keyboard(page, site):
    status, name = page.locator("p[role=status]"), page.get_by_label("Run name")
    page.goto(site)
    page.get_by_role("link", name="Train", exact=True).click()
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    page.get_by_label("Model").select_option("hoprec")
    page.get_by_text("Settings of hoprec").click()
    page.get_by_label("walks", exact=True).fill("1e13")
    name.fill(MARKUP)
    page.get_by_role("button", name="Start training").click()
    expect(page.get_by_role("alert").filter(has_text=f"'{MARKUP}' cannot name a run")).to_be_visible()
    name.fill("endless")
    page.get_by_role("button", name="Start training").click()
    expect(page.get_by_role("heading", name=f"endless hoprec on {DATASET}")).to_be_visible()
    expect(page.get_by_role("progressbar").first).to_be_attached()

    # The job outlives the page. From here on: a phone, and the keyboard.
    page.goto("about:blank")
    page.set_viewport_size(PHONE)
    visit(page, site, "jobs")
    expect(status).to_contain_text("Training")
    page.get_by_label("Model").press_sequentially("ease")
    page.keyboard.press("Tab")
    page.keyboard.type(LONG_NAME)
    page.keyboard.press("Enter")
    expect(status).to_contain_text("Waiting")
    expect(page.get_by_role("heading", name=LONG_NAME)).to_be_focused()
    expect(status).to_be_in_viewport()
    expect_no_sideways_scrolling(page)

    for key in ("Tab", "Tab", "ArrowDown", "Enter"):  # past Cancel, into the list, to the running job
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="endless")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(status).to_contain_text("Cancelled")

    card(page, "Jobs").get_by_role("link", name=LONG_NAME).click()
    expect(status).to_have_text("Done.")
    expect(card(page, f"Learning curves of {LONG_NAME}").get_by_role("img")).to_be_visible()
    expect_no_sideways_scrolling(page)
    page.get_by_role("link", name="Open the run").press("Enter")
    expect(page.get_by_role("heading", name=LONG_NAME, exact=True)).to_be_visible()


def test_a_failed_job_says_why(page, site):
    visit(page, site, "jobs")
    page.get_by_label("Model").select_option("popular")
    page.get_by_text("Rows, split and tuning").click()
    page.get_by_label("Split", exact=True).fill(f"column:{MARKUP}")
    page.keyboard.press("Enter")
    expect(page.locator(".state.error")).to_contain_text(MARKUP)
    expect(card(page, "Jobs").get_by_role("cell", name="failed")).to_be_visible()
