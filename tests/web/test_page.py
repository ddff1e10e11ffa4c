"""The explorer in a real Chromium. Every test also fails on a script error or a request to another host."""

import re
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from pathrec import Part
from tests.graphs import as_dataset, make_graph
from tests.models.test_rules import drugs
from tests.web.names import DATASET, MARKUP, ODD_ITEMS, ODD_USERS
from tests.web.serving import listening

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
        yield browser


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(
        viewport={"width": 1400, "height": 1000},
        permissions=["clipboard-read", "clipboard-write"],
        reduced_motion="reduce",
    )


@pytest.fixture
def page(context):
    faults = []
    with context.new_page() as page:
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        yield page
        assert page.evaluate("window.hit") is None
    assert faults == []


@pytest.fixture(scope="module")
def site(module_db, stored):
    with listening(module_db) as address:
        yield address


def visit(page, site, view, **values):
    page.goto(f"{site}/#/{view}?{urlencode(values, doseq=True)}")


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def expect_listed(place, ids):
    entries = place.locator(".entry")
    expect(entries).to_have_count(len(ids))
    for at, id in enumerate(ids):
        expect(entries.nth(at)).to_have_attribute("data-id", id)


def click_type(page, name):
    picture = page.locator(".schema-picture")
    find = "(view, name) => view.cy.nodes().find((node) => node.data('name') === name).renderedPosition()"
    picture.click(position=picture.evaluate(find, name))


def expect_no_sideways_scrolling(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_from_the_schema_to_why_by_clicking(page, site, stored, ratings):
    page.goto(site)
    expect(page.get_by_role("heading", name=DATASET)).to_be_visible()
    expect(page.get_by_role("row", name=f"RATED User → Movie {len(ratings)}")).to_be_visible()
    expect(page.get_by_role("img", name="Spread of rating").locator("rect")).to_have_count(5)

    page.get_by_role("link", name="Similar").click()
    expect(page.get_by_text("Build a path, or start from")).to_be_visible()
    click_type(page, "User")
    click_type(page, "Genre")
    expect(page.get_by_text("No relation joins User and Genre.")).to_be_visible()
    click_type(page, "Movie")
    click_type(page, "User")
    page.get_by_label("Condition on step 1").select_option(label="same rating at both ends")
    typed = page.get_by_label("Path", exact=True)
    expect(typed).to_have_value("U(i)M(i)U")
    page.get_by_role("button", name="Add").click()
    expect(page.get_by_text("Choose a node")).to_be_visible()
    typed.fill("UMGMU")
    typed.press("Enter")
    page.get_by_role("combobox", name="User").fill("A/B")
    page.get_by_role("option", name="a/b c").click()
    for path in ["UMGMU", "U(i)M(i)U"]:
        similar = stored.similar(path, "a/b c")["id"].tolist()
        expect_listed(card(page, path), similar)

    card(page, path).locator(".entry").first.click()
    why = stored.why(path, "a/b c", similar[0])
    for _ in ["as clicked", "from its address"]:
        expect(page.locator(".score")).to_have_text(f"{why.score:.3f}")
        expect(page.locator(".why .bars").first.locator(".number")).to_have_text([str(n) for n in why.atomic["count"]])
        labels = "view => view.cy.edges().map((edge) => edge.style('source-label') + edge.style('target-label'))"
        values = stored.subgraph(path, "a/b c", similar[0]).edges["value"]
        assert page.locator(".subgraph").evaluate(labels) == [f"{value:g}" for value in values]
        page.get_by_role("button", name="Copy").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == stored.cypher(path, "a/b c")
        page.reload()
    page.go_back()
    expect(page.get_by_text("Click a result")).to_be_visible()


def test_by_keyboard_on_a_narrow_screen_with_names_that_look_like_markup(page, site, stored):
    def press_on(target):
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("element => element === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        pytest.fail("Tab never reaches it.")

    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, site, "schema", dataset=DATASET)
    expect(page.get_by_role("link", name="UMU", exact=True)).to_be_visible()
    expect_no_sideways_scrolling(page)
    press_on(page.get_by_role("link", name="Similar"))
    for name in ["Movie", "Genre ↓ IN_GENRE", "Mirror", "Add"]:
        press_on(page.get_by_role("button", name=name, exact=True))
    search = page.get_by_role("combobox", name="Movie")
    expect(search).to_be_focused()
    page.keyboard.type("x/../y\n")
    expect(search).to_have_value(f"{MARKUP} x/../y")
    similar = stored.similar("MGM", "x/../y")["id"].tolist()
    expect_listed(card(page, "MGM"), similar)
    press_on(page.locator(".entry").first)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("[aria-current=true]")).to_have_attribute("data-id", similar[1])
    expect(page.get_by_role("heading", name=f"Why {MARKUP} x/../y is like")).to_be_visible()
    expect_no_sideways_scrolling(page)


def test_loading_empty_and_error_states(page, site):
    visit(page, site, "similar", dataset=DATASET, path=["UMU", "UXU"], node="idle", draft="UG")
    expect(card(page, "UMU")).to_contain_text("Nothing is reached")
    expect(card(page, "UXU").get_by_role("alert")).to_contain_text("does not begin with a node type")
    expect(page.locator(".complaint")).to_contain_text("No relation leads from User to Genre")

    held = []
    page.route("**/similar?*", lambda route: held.append(route), times=1)
    visit(page, site, "similar", dataset=DATASET, path="UMU", node="1")
    expect(page.get_by_text("Counting…")).to_be_visible()
    while not held:
        page.wait_for_timeout(20)
    held[0].fulfill(status=504, json={"error": "Too slow."})
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".entry")).to_have_count(10)

    for view, values, words in [
        ("similar", {"dataset": DATASET, "path": "UMU", "node": MARKUP}, f"No User has the id or name '{MARKUP}'"),
        ("schema", {"dataset": MARKUP}, "There is no data set"),
        ("runs", {}, "No runs yet"),
        ("user", {"run": "gone"}, "There is no finished run"),
        ("nowhere", {}, "There is no such view"),
    ]:
        visit(page, site, view, **values)
        expect(page.locator("main")).to_contain_text(words)


def test_runs_with_no_database(page, films, ratings, monkeypatch):
    stars = films.train("semrec", settings={"paths": ["UMGMU", "U(i)M(j)U|i=j"]}, run="stars")
    looks = films.train("lattice", settings={"max_epochs": 8, "dimensions": 4, "neighbours": 5}, run="looks")
    films.train("mean", run="plain")
    user, item = ODD_USERS[2], ODD_ITEMS[0]
    with listening() as site:
        page.goto(site)
        expect(page.get_by_role("alert")).to_contain_text("Neo4j is away.")
        page.get_by_role("link", name="Runs").click()
        for run, metric in [(stars, "rmse"), (looks, "ndcg@10")]:
            expect(card(page, "Test results").get_by_role("row", name=metric)).to_contain_text(
                f"{run.metrics[metric]:.4f}"
            )
        curve = card(page, "Learning curves of looks").get_by_role("img", name="loss")
        expect(curve.locator("circle")).to_have_count(len(looks.curves["loss"].dropna()))
        page.get_by_label("Compare looks").uncheck()
        expect(curve).to_have_count(0)

        page.get_by_role("link", name="stars").click()
        page.get_by_role("combobox", name="User").fill(user)
        page.keyboard.press("Enter")
        recommended = stars.recommend([user], 15)["item"].tolist()
        expect_listed(card(page, "Recommendations"), recommended)
        expect(card(page, "History").locator(".entry")).to_have_count(sum(row[0] == user for row in ratings))
        card(page, "Recommendations").locator(".entry").nth(2).click()
        page.reload()
        parts = stars.explain(user, recommended[2]).parts
        expect(page.locator(".card:has(.score) .bars > .label")).to_have_text(parts["source"].tolist())
        expect(page.locator(".card:has(.score) .bars > .number").first).to_contain_text(f"{abs(parts.iloc[0, 1]):.3f}")
        expect(page.locator(".card", has_text=re.compile("[Ww]eights")).locator(".bars")).to_contain_text("UMGMU")
        monkeypatch.setattr(type(stars.model), "explain", lambda *_: [Part("next", 1.0, reason=MARKUP)])
        page.reload()
        expect(page.locator(".card:has(.score) .under")).to_have_text(MARKUP)
        page.set_viewport_size({"width": 360, "height": 740})
        expect_no_sideways_scrolling(page)

        visit(page, site, "item", run="plain", item=item)
        expect(page.get_by_role("link", name="compare along a meta path")).to_be_visible()
        visit(page, site, "item", run="looks", item=item)
        for modality in ["plot", "poster"]:
            expect_listed(card(page, f"By {modality}"), looks.related([item], by=modality)["item"].tolist())


def test_the_page_asks_for_the_token_and_shows_the_reference(page):
    token = "a-token-of-enough-length"
    with listening(token=token) as site:
        page.goto(f"{site}/docs")
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That token was not accepted.")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        page.get_by_text("The best items for several users").click()
        expect(page.get_by_role("row", name="history[].rating")).to_be_visible()
        assert token not in page.url


def test_building_a_path_with_order_and_time(page, site, module_db):
    rows = [(user, film, 4 + at % 2, at * 86400) for user in "uv" for at, film in enumerate("abca")]
    module_db._write(make_graph({"RATED": ("User", "Movie", rows)}, name="log"))
    visit(page, site, "similar", dataset="log", draft="MUM")
    typed = page.get_by_label("Path", exact=True)
    page.get_by_label("Order of step 2").select_option(label="next")
    expect(typed).to_have_value("MU(next)M")
    page.get_by_label("Time of step 1").select_option(label="fading by moment")
    expect(typed).to_have_value("M(fade 0.7)U(next)M")
    page.get_by_role("button", name="Mirror").click()
    expect(typed).to_have_value("M(fade 0.7)U(next)MU(fade 0.7, previous)M")

    path = "MU(5, last 2d, next 3, fade 0.5)M"
    visit(page, site, "similar", dataset="log", draft=path, path=path, node="c", other="a", measure="count")
    expect(page.get_by_label("Time of step 2")).to_have_value("last 2d")
    expect(page.get_by_label("Order of step 2")).to_have_value("next 3, fade 0.5")
    expect(page.locator(".score")).to_have_text("2")
    expect(page.get_by_text("Every path instance")).to_be_visible()
    expect_no_sideways_scrolling(page)


def test_a_named_target_is_shown_from_both_ends_in_its_own_words(page):
    run = as_dataset(drugs()).train("rules", target="TREATS", run="treats")
    with listening() as site:
        visit(page, site, "item", run="treats", item="d33")
        expect_listed(card(page, "Best compounds"), run.recommend("d33", reverse=True)["user"].tolist())
        card(page, "Best compounds").locator(".entry").first.click()
        expect(page.get_by_text("p33 <-[IN]- gene-153-x <-[NEEDS]- d33").first).to_be_visible()
        expect(page.get_by_text("This Compound had no interactions.")).to_be_visible()
        expect_no_sideways_scrolling(page)
