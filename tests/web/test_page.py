"""The views of a data set, and the API's, in a real Chromium."""

import json
import os
import subprocess

from playwright.sync_api import expect

from tests.graphs import make_graph
from tests.web.browsing import PHONE, card, expect_listed, expect_no_sideways_scrolling, press_on, visit
from tests.web.names import DATASET, MARKUP
from tests.web.serving import listening


def click_type(page, name):
    picture = page.locator(".schema-picture")
    find = "(view, name) => view.cy.nodes().find((node) => node.data('name') === name).renderedPosition()"
    picture.click(position=picture.evaluate(find, name))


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
    expect(typed).to_have_value("")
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
    page.set_viewport_size(PHONE)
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
    expect(page.locator(".entry").first).to_be_in_viewport()
    press_on(page.locator(".entry").first, "ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("[aria-current=true]")).to_have_attribute("data-id", similar[1])
    expect(page.get_by_role("heading", name=f"Why {MARKUP} x/../y is like")).to_be_in_viewport()
    expect_no_sideways_scrolling(page)
    press_on(page.get_by_text("The edges as a table"), most=2)

    visit(page, site, "similar", dataset=DATASET, path=["UMUMU", "UMU"], node="0", other="3")
    press_on(page.get_by_role("button", name="Show more"))
    expect(page.locator(".why :focus .subgraph, .why .stack:has(:focus) .subgraph").first).to_be_visible()
    shown = page.locator(".subgraph").evaluate("view => view.cy.nodes().map((node) => node.data('shown'))")
    assert {"User 0", "User 3"} < set(shown)
    page.get_by_label("Remove UMUMU").press("Enter")
    expect(page.get_by_label("Remove UMU", exact=True)).to_be_focused()


def test_the_search_box_agrees_with_the_results(page, site, stored):
    visit(page, site, "similar", dataset=DATASET, path="MGM", node="m1")
    box, whose = page.get_by_role("combobox", name="Movie"), page.locator(".whose")
    for text, key, name in [
        ("film 12", "Tab", "Film 12"),
        ("qqqq", "Tab", "Film 12"),
        ("film 3", "Escape", "Film 12"),
        ("", "Tab", "Film 12"),
        ("007", "Enter", "007 (1962)"),
    ]:
        box.fill(text)
        box.press(key)
        expect(box).to_have_value(name)
        expect(whose).to_have_text(f"Like {name}")
        expect(page.get_by_text("Nothing was chosen for “qqqq”.")).to_have_count(int(text == "qqqq"))
    box.fill("flim 17")
    expect(page.get_by_role("option", selected=True).filter(has_text="Film 17")).to_be_visible()
    box.press("Enter")
    expect(whose).to_have_text("Like Film 17")

    # Part of a number is offered, and not taken.
    visit(page, site, "similar", dataset=DATASET, path="MGM", node="m17")
    page.route("**/nodes?*", lambda route: route.fulfill(json=[{"id": "10", "name": "10", "near": False}]))
    box.fill("0")
    box.press("Enter")
    expect(page.get_by_text("Did you mean")).to_be_visible()
    box.press("Enter")
    box.press("Tab")
    expect(box).to_have_value("Film 17")
    assert "node=m17" in page.url


def test_a_comparison_outlasts_its_columns_and_a_condition_applies_where_it_can(page, site, stored):
    where = "year >= 2005"
    visit(page, site, "similar", dataset=DATASET, path=["MU", "MGM"], node="m1", where=where, measure="count")
    recent = stored.similar("MGM", "m1", where=where, measure="count")["id"].tolist()
    for _ in ["at first", "after another view"]:
        expect_listed(card(page, "MGM"), recent)
        expect_listed(card(page, "MU"), stored.similar("MU", "m1", measure="count")["id"].tolist())
        expect(card(page, "MU").locator(".notice")).to_contain_text("“Only where” is left out here.")
        page.get_by_role("link", name="API").click()
        page.get_by_role("link", name="Similar").click()
    for path in ["MU", "MGM"]:
        page.get_by_label(f"Remove {path}").click()
    page.get_by_role("button", name="MGM", exact=True).click()
    expect_listed(card(page, "MGM"), recent)


def test_the_builder_shows_what_the_path_says(page, site):
    visit(page, site, "similar", dataset=DATASET)
    typed, first = page.get_by_label("Path", exact=True), page.get_by_label("Condition on step 1")

    def expect_path(text, label):
        expect(typed).to_have_value(text)
        expect(first.locator("option:checked")).to_have_text(label)

    for name in ["Movie", "User ↑ RATED"]:
        page.get_by_role("button", name=name, exact=True).click()
    expect_path("MU", "any rating")
    first.select_option(label="same rating at both ends")
    expect(page.get_by_text("to the step that shares the value")).to_be_visible()
    page.get_by_role("button", name="Movie ↓ RATED").click()
    expect_path("M(i)U(i)M", "same rating at both ends")
    page.get_by_role("button", name="User ↑ RATED").click()
    expect_path("M(i)U(i)MU", "same rating as step 2")
    page.go_back()
    expect_path("M(i)U(i)M", "same rating at both ends")
    page.get_by_label("Condition on step 2").select_option("5")
    expect_path("MU(5)M", "any rating")


def test_loading_empty_and_error_states(page, site):
    visit(page, site, "similar", dataset=DATASET, path=["UMU", "UXU"], node="idle", draft="UG")
    expect(card(page, "UMU")).to_contain_text("Nothing is reached")
    expect(card(page, "UXU").get_by_role("alert")).to_contain_text("does not begin with a node type")
    expect(page.locator(".builder .complaint")).to_contain_text("No relation leads from User to Genre")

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


def test_with_a_token_the_example_calls_run_as_they_stand(page, module_db, stored, films):
    token = "a-token-of-enough-length"
    for model in ["ease", "popular"]:
        films.train(model, run=model)
    page.set_viewport_size(PHONE)
    with listening(module_db, token=token) as site:
        page.goto(f"{site}/docs")
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That token was not accepted.")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        with page.expect_download() as saved:
            page.get_by_role("button", name="Download openapi.json").click()
        assert "/api/v1/comparison" in json.loads(saved.value.path().read_text())["paths"]
        page.get_by_text("The best items for several users").click()
        expect(page.get_by_role("row", name="history[].rating")).to_be_visible()
        page.locator("details").evaluate_all("all => all.forEach((one) => (one.open = true))")
        expect(page.locator("pre.query")).to_have_count(page.locator("details").count())
        expect_no_sideways_scrolling(page)
        assert token not in page.url + page.content()
        groups = ["Recommendations", "Runs", "Similarity", "Paths", "Data sets"]
        for call in [text for group in groups for text in card(page, group).locator("pre").all_inner_texts()]:
            environment = {"PATH": os.environ["PATH"], "PATHREC_TOKEN": token}
            done = subprocess.run(f"{call} --fail-with-body", shell=True, env=environment, capture_output=True)
            assert done.returncode == 0, (call, done.stdout)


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


def test_views_follow_a_load_or_say_that_they_cannot(page, site, module_db):
    rows = [("u", "a"), ("u", "b"), ("v", "c")]
    module_db._write(make_graph({"SAW": ("User", "Movie", rows)}, name="shelf")).train(
        "popular", split="none", run="old"
    )
    visit(page, site, "similar", dataset="shelf", path="MUM", node="a")
    expect_listed(card(page, "MUM"), ["b"])
    module_db._write(make_graph({"SAW": ("User", "Movie", [*rows, ("u", "c")])}, name="shelf"))
    page.locator(".entry").click()
    expect_listed(card(page, "MUM"), ["b", "c"])
    with listening() as cut_off:
        visit(page, cut_off, "user", run="old")
        expect(page.locator(".notice", has_text="has changed since the run")).to_have_count(1)
