import itertools
import time
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import pathrec
from pathrec.algorithms.biases import BiasProblem
from pathrec.algorithms.blocks import Threads
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError, TrainingError
from pathrec.jobs.experiment import prepare
from pathrec.models.auto import Auto, candidates, search
from pathrec.models.auto.members import CONTRAST, PRODUCT, PathEase, Residuals
from pathrec.models.training import Checkpoints, Options
from pathrec.runs.storage import read_state, write_state
from tests.graphs import as_dataset, make_graph

WALKS = ["rp3beta", "pathscore"]
READERS, BOOKS, KINDS = 300, 120, 6


@cache
def library(rated=False):
    """Readers like the topic of their club and the writer of their region. Shelves and heights say nothing."""
    rng = np.random.default_rng(0)
    club, region, height = rng.integers(KINDS, size=(3, READERS))
    topic, writer, shelf = rng.integers(KINDS, size=(3, BOOKS))
    liking = (club[:, None] == topic) * 1.0 + (region[:, None] == writer)
    read = rng.random(liking.shape) < (0.2 if rated else 0.002 + 0.3 * liking)
    read[0] = False
    stars = np.round(2 + 1.3 * liking + rng.normal(0, 0.6, liking.shape)).clip(1, 5)
    relations = {
        "READ": ("Reader", "Book", [(u, b, stars[u, b])[: 2 + rated] for u, b in np.argwhere(read)]),
        "ABOUT": ("Book", "Topic", list(enumerate(topic))),
        "BY": ("Book", "Writer", list(enumerate(writer))),
        "ON": ("Book", "Shelf", list(enumerate(shelf))),
        "IN": ("Reader", "Club", list(enumerate(club))),
    }
    properties = {
        "Reader": {"height": {str(reader): int(value) for reader, value in enumerate(height)}},
        "Book": {"isbn": {str(book): f"978-{book}" for book in range(BOOKS)}},
    }
    return make_graph(relations, properties=properties)


def training(graph, **options):
    return prepare(PathCounts(graph), "random:0.2", options=Options(threads=1, blocks=Threads(1), **options))[0]


def parts_of(model):
    return {row["part"]: row for row in model.summary()}


@pytest.fixture(scope="module")
def books():
    return as_dataset(library())


def test_useful_paths_are_kept_and_beat_each_one_alone(books):
    run = books.train("auto", settings={"members": "pathscore"})
    parts = parts_of(run.model)
    assert parts["RCRB"]["kept"] and parts["RBWB"]["kept"]
    assert not parts["RBSB"]["kept"] and parts["RBSB"]["note"] == "adds nothing beyond noise"
    assert run.record["summary"][1]["added"] > 0.02
    for path in "RCRB", "RBWB":
        assert run.metrics["ndcg@10"] > 1.1 * books.train("pathscore", settings={"paths": path}).metrics["ndcg@10"]


def test_a_saved_ensemble_explains_and_takes_histories(books):
    settings = {"members": WALKS, "paths": ["RBTB", "RBWB"]}
    run = pathrec.open_run(books.train("auto", settings=settings, split="none").name)
    kept = [row["part"] for row in run.record["summary"][:-1] if row["kept"]]
    assert len(kept) > 1 and list(run.weights(["5"]).columns[2:]) == kept
    best = run.recommend(["5"], k=1).iloc[0]
    why = run.explain("5", best["item"])
    assert set(why.parts["source"]) == {*kept, "popularity"}
    assert why.parts["contribution"].sum() == pytest.approx(best["score"], rel=1e-4)
    history = set(run.history("5")["item"])
    assert set(why.evidence.query("kind == 'item'")["id"]) <= history and len(why.evidence)
    assert_allclose(run.recommend(history=sorted(history))["score"], run.recommend(["5"])["score"], rtol=1e-4)


def test_a_reader_without_books_is_reached_through_the_club(books):
    run = books.train("auto", settings={"members": "pathscore", "paths": ["RCRB", "RBWB"]})
    graph, items = books._counts(None).graph, run.recommend(["0"], k=5)["item"]
    topics = graph.edges("ABOUT").target[graph.nodes("Book").rows(items)]
    assert (topics == graph.edges("IN").target[0]).all()
    assert not run.explain("0", items[0]).fallback


def test_the_task_follows_the_data():
    rated = as_dataset(library(rated=True))
    run = rated.train("auto", settings={"members": ["bias", "semrec"]})
    assert run.metrics["rmse"] < 0.9 * rated.train("bias").metrics["rmse"]
    assert parts_of(run.model)["semrec: own ratings by BTB"]["kept"]
    why = run.explain("5", "7")
    assert why.parts["contribution"].sum() == pytest.approx(why.score) and len(why.evidence)
    assert rated.train("auto", settings={"members": WALKS}, min_rating=3).record["task"] == "ranking"
    assert rated.train("auto", settings={"members": "rp3beta", "task": "ranking"}).record["task"] == "ranking"


@pytest.mark.parametrize(("end", "kind"), [("User", "user"), ("Item", "item")])
def test_ratings_at_the_other_end_of_a_link_count(end, kind):
    rng = np.random.default_rng(0)
    stars = np.repeat(rng.integers(1, 6, (30, 60)), 2, axis=0)  # nodes 2n and 2n + 1 are twins
    stars = stars if end == "User" else stars.T
    rated = [(user, item, stars[user, item]) for user, item in np.argwhere(rng.random(stars.shape) < 0.8)]
    relations = {"RATED": ("User", "Item", rated), "TWIN": (end, end, [(n, n + 1) for n in range(0, 60, 2)])}
    twins = as_dataset(make_graph(relations, options={"TWIN": {"symmetric": True}}))
    run = pathrec.open_run(twins.train("auto", settings={"members": ["bias", "residuals"]}, refit=True).name)
    assert run.metrics["rmse"] < 0.75 * twins.train("bias").metrics["rmse"]
    user, item, rating = next(row for row in rated if row[kind == "item"] % 2)
    why = run.explain(*((user - 1, item) if end == "User" else (user, item - 1)))
    assert why.parts["contribution"].sum() == pytest.approx(why.score)
    twin = [f"{end}-[TWIN]-{end}", kind, str((user, item)[kind == "item"]), rating]
    assert why.evidence[["source", "kind", "id", "rating"]].to_numpy().tolist() == [twin]
    if end == "Item":
        assert run.recommend(history={"6": 5, "8": 1}, k=1)["item"].tolist() == ["7"]


@pytest.mark.parametrize("source", [PRODUCT, CONTRAST])
def test_a_correction_scores_a_history_as_it_does_its_user(source):
    data, model = training(library(rated=True)), Residuals(source=source)
    model.fit(data)
    rated, users = data.ratings, np.arange(1, 9)
    history, scores = sp.csr_array((rated.weight, (rated.source, rated.target)))[users], model.scores(users)
    assert np.ptp(scores) > 0
    assert_allclose(model.scores_for(history), scores, atol=np.ptp(scores) / 50)
    assert_allclose(model.predict(users, users).score, scores[users - 1, users])


def test_corrections_share_the_biases_of_the_rows_that_they_see(monkeypatch):
    data, fits, fit = training(library(rated=True)), [], BiasProblem.fit
    monkeypatch.setattr(BiasProblem, "fit", lambda *given: fits.append(1) or fit(*given))
    for rows, expected in (data.validation.training, 1), (data, 2):
        for source in PRODUCT, CONTRAST:
            Residuals(source=source).fit(rows)
        assert len(fits) == expected


def test_an_ensemble_that_loses_gives_way_to_its_best_member(monkeypatch):
    def reversed_weights(*arguments):
        fit = learn(*arguments)
        return fit._replace(weights=[-weights for weights in fit.weights])

    learn, model = search.fit_weights, Auto(members=WALKS)
    monkeypatch.setattr(search, "fit_weights", reversed_weights)
    model.fit(training(library()))
    best, *others, whole = model.summary()
    assert whole["alone"] == best["alone"] and not any(row["kept"] for row in others)
    assert "the ensemble was no better than its best member" in {row["note"] for row in others}


@pytest.mark.parametrize(("minutes", "complete"), [(1e-9, False), (1, False), (1000, True)])
def test_the_budget_decides_how_much_is_tried(monkeypatch, minutes, complete):
    clock, model, data = itertools.count(), Auto(members=[*WALKS, "ease"], minutes=minutes), training(library())
    monkeypatch.setattr(time, "monotonic", lambda: float(next(clock)))  # each look at the clock takes a second
    model.fit(data)
    assert all(row["alone"] is not None for row in model.summary()) == complete
    assert any(row["note"] == search.NO_TIME for row in model.summary()) != complete
    assert np.ptp(model.scores(np.array([5]))) > 0


def test_a_costly_path_is_not_started(monkeypatch):
    monkeypatch.setattr(candidates, "_EDGE_STEPS_A_SECOND", 500)
    model = Auto(members=WALKS)
    model.fit(training(library()))
    parts = parts_of(model)
    assert parts["RCRB"]["note"] == search.NO_TIME and parts["RBTB"]["alone"]


@pytest.mark.parametrize(
    ("most", "paths", "last"), [(BOOKS, "RBTB", "hoprec"), (60, "RBTB", "lightgcn"), (60, None, "lattice")]
)
def test_a_catalogue_too_large_for_ease_gets_the_members_without_a_cap(monkeypatch, most, paths, last):
    monkeypatch.setattr(candidates, "_MOST_EASE_ITEMS", most)
    settings = candidates.AutoSettings(paths=paths)
    names = [one.name for one in candidates.candidates(training(library()), "ranking", settings)]
    assert ({"userknn", "sharp itemknn", "spectral"} < set(names)) == (most < BOOKS) and names[-1] == last


def test_lightgcn_joins_and_explains(books):
    pytest.importorskip("torch")
    run = pathrec.open_run(books.train("auto", settings={"members": "lightgcn"}, refit=False).name)
    best = run.recommend(["5"], k=1).iloc[0]
    parts = run.explain("5", best["item"]).parts.set_index("source")["contribution"]
    assert parts["lightgcn"] > 0 and parts.sum() == pytest.approx(best["score"], rel=1e-4)
    assert run.metrics["ndcg@10"] > 1.5 * run.record["baselines"]["popular"]["ndcg@10"]


def test_members_without_their_library_are_left_out(monkeypatch):
    monkeypatch.setattr(candidates, "find_spec", lambda name: None)
    model, data = Auto(members=["rp3beta", "lattice"]), training(library())
    model.fit(data)
    assert parts_of(model)["lattice"]["note"] == "needs the 'torch' extra"
    with pytest.raises(InputError, match="lattice needs the 'torch' extra"):
        Auto(members="lattice").fit(data)


def test_a_member_that_fails_does_not_end_the_job(monkeypatch, caplog):
    def failing(*arguments):
        raise TrainingError("It diverged.")

    monkeypatch.setattr(PathEase, "_solve", failing)
    model, data = Auto(members=["rp3beta", "ease"]), training(library())
    model.fit(data)
    assert parts_of(model)["ease"]["note"] == "It diverged." and "leaves out ease: It diverged." in caplog.text
    with pytest.raises(TrainingError):
        Auto(members="ease").fit(data)


def test_an_interrupted_search_goes_on_with_the_next_member(monkeypatch, tmp_path):
    class Interrupting(Checkpoints):
        def offer(self, state, now=False):
            write_state(tmp_path / "saved.npz", state())
            if len(state()["trials"]) == 3:
                raise KeyboardInterrupt

    class Saved(Checkpoints):
        def latest(self):
            return read_state(tmp_path / "saved.npz")

    whole, resumed, tried, attempt = Auto(members=WALKS), Auto(members=WALKS), [], search._try
    whole.fit(training(library()))
    with pytest.raises(KeyboardInterrupt):
        Auto(members=WALKS).fit(training(library(), checkpoints=Interrupting()))
    monkeypatch.setattr(search, "_try", lambda *given: tried.append(given[1].name) or attempt(*given))
    resumed.fit(training(library(), checkpoints=Saved()))
    assert tried == ["RBSB", "RCRB", "Book.isbn", "Reader.height"]
    assert_array_equal(resumed.scores(np.arange(9)), whole.scores(np.arange(9)))


@pytest.mark.parametrize("rows", [[("a", "x"), ("a", "y"), ("b", "x")], [("a", "x", 3), ("a", "y", 3), ("b", "x", 3)]])
def test_a_handful_of_rows_gets_the_simplest_member(rows):
    run = as_dataset(make_graph({"LIKED": ("User", "Item", rows)})).train("auto", split="none")
    assert run.recommend(["b"])["item"].tolist() == ["y"]
    assert [row["kept"] for row in run.record["summary"][:2]] == [True, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"members": "semrec"}, "does not suit rankings"),
        ({"members": "svd"}, "rp3beta"),
        ({"paths": "RBR"}, "from Reader to Book"),
        ({"minutes": 0}, "greater than 0"),
        ({"task": "rating"}, "READ holds none"),
    ],
)
def test_mistakes_are_named(books, settings, message):
    with pytest.raises(InputError, match=message):
        books.train("auto", settings=settings)


def test_a_run_cannot_name_code_to_import():
    model = Auto(members="rp3beta")
    model.fit(training(library()))
    state = model.state()
    state["members"][0][1]["kind"] = "os:system"
    with pytest.raises(InputError, match="no member 'os:system'"):
        Auto().restore(state)


def test_ease_with_a_prior_is_a_ridge_regression_of_each_item_on_the_others():
    data, model = training(library()), PathEase(priors={"Book-[ABOUT]->Topic": 0.5}, penalty=2)
    model.fit(data)
    seen, topics = data.interactions.toarray().astype(float), data.graph.adjacency("ABOUT").toarray()
    users, usual = seen / seen.sum(axis=1, keepdims=True).clip(1) ** 0.25, seen.sum() / BOOKS
    users *= np.sqrt(seen.sum() / np.sum(users**2))
    rows, penalties = np.vstack([users, np.sqrt(0.5 * usual) * topics.T]), np.sum(users**2, axis=0) + 2 * 1.5 * usual
    for item in 0, 17:
        others = np.arange(BOOKS) != item
        gram = rows[:, others].T @ rows[:, others] + np.diag(penalties[others])
        assert_allclose(
            model.weights[others, item], np.linalg.solve(gram, rows[:, others].T @ rows[:, item]), atol=1e-5
        )
