"""The views of runs in a real Chromium, with no database."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import pathrec
from pathrec.evaluation.evaluator import VALIDATION_K
from pathrec.graph_schema.nodes import Nodes
from tests.graphs import as_dataset, make_graph
from tests.models.test_rules import drugs
from tests.web.browsing import PHONE, card, expect_listed, expect_no_sideways_scrolling, press_on, visit
from tests.web.names import MARKUP, ODD_ITEMS, ODD_USERS
from tests.web.serving import answer, client_of, listening

USER, ITEM = ODD_USERS[2], ODD_ITEMS[0]


@pytest.fixture(scope="module")
def site():
    with listening() as address:
        yield address


def expect_advice(page, listed, key="item", title="Recommendations"):
    expect_listed(card(page, title), listed[key].tolist())
    expect(card(page, title).locator(".under")).to_have_text(listed["reason"].tolist())


def expect_explained(page, found):
    expect(page.locator(".reason")).to_have_text(found.reason)
    texts = page.locator(".events .number").all_inner_texts()
    numbers = [
        [float(one) for one in re.findall(r"[-+][\d.e-]+", text.replace("\N{MINUS SIGN}", "-"))] for text in texts
    ]
    assert [row[0] for row in numbers] == pytest.approx(found.events["amount"].tolist(), abs=1e-3)
    assert [row[1] / 100 for row in numbers if row[1:]] == pytest.approx(
        found.events["share"].dropna().tolist(), abs=0.01
    )
    expect(page.locator(".events .negative")).to_have_count(int((found.events["share"] < 0).sum()))


def test_the_comparison_route_takes_names_and_no_folders(films):
    runs = [films.train(model, run=model) for model in ["popular", "itemknn", "mean"]]
    client, table = client_of(), pathrec.compare(runs[:2], metric="recall@10").table
    found = answer(client.get("/comparison", params={"run": ["popular", "itemknn"], "metric": "recall@10"}))
    assert [row["difference"] for row in found["runs"]] == [None, table["difference"][1]]
    for other, status, words in [("mean", 400, "share no metric"), (str(runs[1].folder), 404, "no finished run")]:
        assert words in answer(client.get("/comparison", params={"run": ["popular", other]}), status)


def test_runs_are_compared_by_their_paired_difference(page, site, films):
    runs = {model: films.train(model, run=model) for model in ["popular", "ease"]}
    films.train("popular", run="other-rows", seed=5)
    page.goto(site)
    expect(page.get_by_role("alert")).to_contain_text("Neo4j is away.")
    visit(page, site, "runs", run=["popular", "gone", "ease", "other-rows"])
    paired = card(page, "Paired differences")
    expect(page.get_by_text("There is no finished run 'gone'")).to_be_visible()
    expect(paired).to_contain_text("'popular' and 'other-rows' were tested on different splits (seed 0 against 5)")
    for order, metric in [(["popular", "ease"], "ndcg@10"), (["ease", "popular"], "recall@10")]:
        paired.get_by_label("Against").select_option(order[0])
        expect(paired.locator("li strong")).to_have_text(order[::-1])
        paired.get_by_label("Metric").select_option(metric)
        row = pathrec.compare(order, metric=metric).table.iloc[1]
        figures = "{difference:+.4f} ({difference_low:+.4f} to {difference_high:+.4f}".format(**row)
        expect(paired.locator("li")).to_contain_text(figures.replace("-", "\N{MINUS SIGN}"))
        verdict = "cannot be told from" if row["p"] >= 0.05 else "is better" if row["difference"] > 0 else "is worse"
        expect(paired.locator("li")).to_contain_text(verdict)
    expect(card(page, "Test results")).to_contain_text(f"{runs['ease'].metrics['ndcg@10']:.4f}")

    with page.expect_download() as saved:
        page.get_by_role("button", name="Download a report").click()
    assert "other-rows" in saved.value.path().read_text()

    curves = card(page, "Learning curves of ease")
    expect(curves.locator("h3")).to_have_text([f"NDCG@{VALIDATION_K} on the validation rows"])
    expect(curves.locator(".axis")).to_contain_text("penalty")
    expect(curves.locator("circle")).to_have_count(len(runs["ease"].curves))
    page.set_viewport_size(PHONE)
    expect_no_sideways_scrolling(page)
    page.get_by_label("Compare ease").press("Space")
    expect(curves).to_have_count(0)
    page.get_by_role("link", name="ease").click()
    expect(card(page, "History")).to_be_visible()
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_label("Compare popular")).to_be_checked()
    expect(page.get_by_label("Compare ease")).not_to_be_checked()


def test_reasons_why_not_and_a_run_that_is_trained_again(page, site, films, ratings):
    stars = films.train("semrec", settings={"paths": ["UMGMU", "U(i)M(j)U|i=j"]}, run="stars")
    other = films.train("ease", settings={"penalty": 5}, run="other")
    visit(page, site, "user", run="stars")
    page.get_by_role("combobox", name="User").fill(USER)
    page.keyboard.press("Enter")
    listed = stars.recommend([USER], why=True)
    expect_advice(page, listed)
    expect(card(page, "History").locator(".entry")).to_have_count(sum(row[0] == USER for row in ratings))
    weights = page.locator(".card", has_text="Weights").locator(".bars").last
    expect(weights).to_contain_text("UMGMU")
    expect(weights).to_contain_text("the ratings of people whose ratings of the same movies match yours")
    press_on(card(page, "Recommendations").locator(".entry").first, "ArrowDown", most=3)
    page.keyboard.press("Enter")
    second = listed["item"][1]
    expect_explained(page, stars.explain(USER, second))

    page.get_by_role("combobox", name="Run").select_option("other")
    expect_advice(page, other.recommend([USER], why=True))
    expect_explained(page, other.explain(USER, second))
    page.get_by_label("Only where").fill("year < 2010")
    page.get_by_label("Only where").press("Enter")
    expect_advice(page, other.recommend([USER], why=True, where="year < 2010"))
    page.set_viewport_size(PHONE)
    for item in [ITEM, other.history(USER)["item"][0]]:
        page.get_by_role("combobox", name="Why not this item?").fill(item)
        page.keyboard.press("Enter")
        why_not = other.explain(USER, item, where="year < 2010").why_not
        expect(page.locator(".card:has(.score) .notice")).to_have_text(why_not)
    expect(page.get_by_role("heading", name="Why not")).to_be_in_viewport()
    page.get_by_text("The same score by the model's parts").click()
    expect_no_sideways_scrolling(page)

    again = films.train("popular", run="other")
    expect(page.get_by_text("other has just been trained again")).to_be_visible()
    expect_listed(card(page, "Recommendations"), again.recommend([USER], where="year < 2010")["item"].tolist())
    page.get_by_role("link", name="Related").click()
    expect(page.get_by_role("link", name="compare along a meta path")).to_be_visible()
    page.get_by_role("link", name="Recommendations").click()
    expect(page.get_by_role("combobox", name="User")).to_have_value(USER)


def test_a_cart_by_keyboard_on_a_phone(page, site, graph, ratings):
    timed = [(*row, at) for at, row in enumerate(ratings)]
    log = make_graph({"RATED": ("User", "Movie", timed)})
    log = replace(log, node_tables={**log.node_tables, "Movie": graph.nodes("Movie")})
    run = as_dataset(log).train("sequence", min_rating=3, run="order")

    def expect_cart(*items, user=None, rating=5):
        history = [{"item": item, "rating": rating} for item in items]
        listed = run.recommend(user, history=history, why=True)
        expect_advice(page, listed)
        expect_explained(page, run.explain(user, listed["item"][0], history=history))
        return listed["score"].tolist()

    page.set_viewport_size(PHONE)
    visit(page, site, "cart", run="order")
    adder = page.get_by_role("combobox", name="Add to the cart")
    press_on(adder, "Home")
    for count, item in enumerate([ITEM, "m3", "m4"], 1):
        page.keyboard.type(f"{item}\n")
        expect(page.locator(".cart li")).to_have_count(count)
    before = expect_cart(ITEM, "m3", "m4")
    press_on(page.get_by_label(f"Move {MARKUP} {ITEM} later"), most=2)
    expect(page.locator(".cart li").nth(1).get_by_label("later")).to_be_focused()
    page.keyboard.press("Enter")
    assert expect_cart("m3", "m4", ITEM) != before
    press_on(page.get_by_label(f"Remove {MARKUP}"), most=1)
    expect(page.get_by_label("Remove Film 4")).to_be_focused()
    page.reload()
    expect_cart("m3", "m4")
    expect_no_sideways_scrolling(page)

    page.get_by_label("Remove Film 4").click()
    page.get_by_label("Rating of Film 3").select_option("1")
    expect(card(page, "Recommendations")).to_contain_text("ratings below 3")
    page.go_back()
    page.get_by_role("combobox", name="User").fill(USER)
    page.keyboard.press("Tab")
    expect_cart("m3", user=USER)
    visit(page, site, "cart", run="order", event="m3", rating="50")
    expect(page.get_by_role("alert")).to_contain_text("from 1 to 5")


def test_a_link_is_asked_in_reverse_and_its_chains_are_drawn(page, site):
    graph, odd = drugs(), f"<-[IN]- {MARKUP}"
    ids = graph.nodes("Pathway").ids
    pathways = Nodes("Pathway", ids, np.where(ids == "p33", odd, ids))
    graph = replace(graph, node_tables={**graph.node_tables, "Pathway": pathways})
    run = as_dataset(graph).train("rules", target="TREATS", run="treats")
    page.set_viewport_size(PHONE)
    visit(page, site, "reverse", run="treats", item="d33")
    listed = run.recommend("d33", reverse=True, why=True)
    expect_advice(page, listed, "user", "Best compounds")
    press_on(page.locator(".entry").first)
    expect_explained(page, run.explain("c113", "d33"))
    drawn = """view => view.cy.edges().map((edge) => edge.connectedNodes().map((node) => node.data('label'))
        .concat(edge.data('arrow')))"""
    assert page.locator(".subgraph").first.evaluate(drawn) == [
        ["c113", "gene-113-x", "target"],
        ["gene-113-x", odd, "target"],
        [odd, "gene-153-x", "source"],
        ["gene-153-x", "d33", "source"],
    ]
    expect(page.locator(".step-heads").first.locator("span")).to_have_text(["BINDS", "IN", "IN", "NEEDS"])
    expect_no_sideways_scrolling(page)
    page.get_by_role("link", name="Recommendations").click()
    expect(page.get_by_role("combobox", name="Why not this Disease?")).to_be_visible()


def expect_neighbours(page, run, item, modalities):
    lists = {by: run.related([item], by=by)["item"].tolist() for by in modalities}
    for by, ids in lists.items():
        expect_listed(card(page, f"By {by}"), ids)
    return lists


def test_neighbours_in_each_modality(page, site, films):
    looks = films.train("lattice", settings={"max_epochs": 3, "dimensions": 4, "neighbours": 5}, run="looks")
    visit(page, site, "item", run="looks", item=ITEM)
    expect_neighbours(page, looks, ITEM, ["plot", "poster"])
    expect(page.locator(".whose")).to_have_text([f"From {MARKUP} {ITEM}"] * 3)
    page.get_by_role("link", name="Runs").click()
    loss = page.get_by_role("img", name="Training loss")
    expect(loss.locator("circle")).to_have_count(len(looks.curves["loss"].dropna()))
    expect(loss.locator(".axis")).to_have_text("epochs")


def test_neighbours_by_text_and_by_image_with_real_features(page, site, shared):
    """The 150 most rated films that have vectors of their plots and posters."""
    content, ratings = shared / "data" / "ml-1m-content", shared / "data" / "ml-latest-small" / "ratings.csv"
    rows = pd.read_csv(ratings, dtype=str, usecols=["userId", "movieId"], nrows=20_000)
    listed = pd.Index((content / "item_ids.txt").read_text().split())
    ids = np.array(sorted(rows["movieId"][rows["movieId"].isin(listed)].value_counts().index[:150]))
    vectors = {by: np.load(content / f"{by}_feat.npy")[listed.get_indexer(ids)] for by in ["text", "image"]}
    pairs = rows[rows["movieId"].isin(ids)].to_numpy().tolist()
    graph = make_graph({"SAW": ("User", "Movie", pairs)}, features={("Movie", by): one for by, one in vectors.items()})
    run = as_dataset(graph).train("lattice", settings={"max_epochs": 2, "frozen": True}, run="films")

    page.set_viewport_size(PHONE)
    visit(page, site, "item", run="films", item="260")
    lists = expect_neighbours(page, run, "260", vectors)
    for by, held in vectors.items():
        cosines = held @ held[ids == "260"][0] / np.linalg.norm(held, axis=1)
        assert ids[np.argsort(-cosines)[1]] in lists[by]
    # Star Wars has a plot like those of its two sequels.
    assert {"1196", "1210"} <= set(lists["text"]) != set(lists["image"])
    expect_no_sideways_scrolling(page)
    press_on(card(page, "By image").locator(".entry").first)
    expect_neighbours(page, run, lists["image"][0], vectors)
