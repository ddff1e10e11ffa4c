"""What the ensemble promises: no term falls, no band of users is served worse, and a refit keeps what was chosen."""

import itertools
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import pathrec
from pathrec.algorithms.blocks import Threads
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.evaluation.evaluator import Evaluator, interacted
from pathrec.jobs.experiment import prepare
from pathrec.models.auto import Auto, search
from pathrec.models.auto.ensemble import Activity, Bands, Ensemble
from pathrec.models.auto.members import PRODUCT, PathEase, Residuals
from pathrec.models.auto.search import Budget, train_within
from pathrec.models.auto.stacking import FOLDS, Examples, Lists, Ratings, fit_weights
from pathrec.models.base import FoldsIn, RelatesItems
from pathrec.models.baselines.item_based import Rp3Beta
from pathrec.models.factors import Factors
from pathrec.models.training import Options
from tests.graphs import as_dataset, make_graph
from tests.models.test_auto import WALKS, library, parts_of, training

CUT = "time:800"
COUNTS = np.r_[0:40, np.geomspace(40, 1e7, 30).astype(int)]


def prepared(graph, split):
    return prepare(PathCounts(graph), split, options=Options(threads=1, blocks=Threads(1)))


def contrary_examples(rng, rating):
    """The truth has weights of any sign, steep in the activities, which have long tails."""
    truth, batches, users, length = rng.normal(size=(3, 3)), [], 60, 20
    for _ in range(FOLDS):
        counts = np.repeat(rng.lognormal(2, 1.5, users).astype(int), length), rng.geometric(0.05, users * length) - 1
        logs = np.log1p(counts)
        base = np.ones(users * length) if rating else logs[1]
        values = np.vstack([base, rng.standard_t(3, (2, users * length))]).astype(np.float32)
        scores = (np.sin(values) * (truth @ [np.ones_like(base), *(logs - 2)])).sum(axis=0)
        if rating:
            batches.append(Ratings(values, *counts, scores, 1.0))
        else:
            held = np.eye(length, dtype=bool)[scores.reshape(users, length).argmax(axis=1)].ravel()
            batches.append(Lists(values, *counts, np.arange(users + 1) * length, np.ones(len(held), np.float32), held))
    return Examples.of(batches)


def learned(examples, rating):
    zero = np.zeros((1 if rating else 4, 3))
    fit = fit_weights(examples, [0, 1, 2], [np.zeros((1, 3)), zero, zero], zero)
    return Ensemble(fit.weights, examples.users, examples.items, 3.0 if rating else None)


@pytest.mark.parametrize("rating", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_no_term_falls_for_any_user_or_item(seed, rating):
    ensemble = learned(contrary_examples(np.random.default_rng(seed), rating), rating)
    values = np.sinh(np.linspace(-7, 7, 101))
    for number in 1, 2:
        assert (np.diff(ensemble.term(number, values, COUNTS[:, None, None], COUNTS[:, None])) >= 0).all()
    if not rating:
        assert (np.diff(ensemble.base(COUNTS[:, None], np.unique(COUNTS))) >= -1e-6).all()
    assert not ensemble.falls(COUNTS, COUNTS)


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_are_the_best_of_those_that_are_nowhere_negative(seed):
    examples = contrary_examples(np.random.default_rng(seed), rating=True)
    ensemble, spreads = learned(examples, rating=True), np.array([[0.02, 0.005, 0.005], *[[0.5, 0.05, 0.05]] * 2])

    def weight(row, users, items):
        return (
            row[0] + row[1] * examples.users.of(users).astype(float) + row[2] * examples.items.of(items).astype(float)
        )

    def loss(scaled):
        rows, total = scaled.reshape(3, 3) * spreads, scaled @ scaled
        for batch in examples.batches:
            terms = [
                v * weight(row, batch.user_counts, batch.item_counts) for v, row in zip(batch.values, rows, strict=True)
            ]
            total += np.sum((sum(terms) - batch.targets) ** 2)
        return total / 1e4

    def least(scaled):
        ends = np.array([0, 10**9])
        return np.ravel([weight(row, ends[:, None], ends) for row in (scaled.reshape(3, 3) * spreads)[1:]])

    slow = minimize(loss, np.zeros(9), constraints={"type": "ineq", "fun": least}, tol=1e-12)
    assert least(slow.x).min() < 1e-6
    assert_allclose(np.vstack(ensemble.weights), slow.x.reshape(3, 3) * spreads, atol=2e-3)


@pytest.mark.parametrize(
    ("popularity", "member", "falls"),
    [
        ([0.3, 0.05, 0], [[1, 0.1, -0.1], [-0.3, 0, 0]], False),  # a negative weight, in a curve that rises
        ([0.3, -0.3, 0], [[1, 0, 0]], True),
        ([0.3, 0, -0.1], [[1, 0, 0]], True),  # a positive weight on popularity, which shrinks too fast
        ([0, 0, 0], [[1, -0.4, 0]], True),  # only for a longer history than any user's
        ([0, 0, 0], [[1, -0.2, 0]], False),  # only for a history of more items than there are
        ([0, 0, 0], [[1, 0, 0.7]], True),
        ([0, 0, 0], [[-0.1, 0, 0], [1, 0, 0]], True),
    ],
)
def test_a_stored_ensemble_has_a_defect_only_if_a_term_falls(popularity, member, falls):
    ensemble = Ensemble([np.array([popularity]), np.array(member)], Activity(2, 0, 9), Activity(2, 0, 4), None)
    assert ensemble.falls(np.arange(1, 20), np.arange(200) % 50) == falls


def test_a_run_with_a_falling_term_asks_to_be_trained_again(monkeypatch, caplog):
    books, settings = as_dataset(library()), {"members": "pathscore", "paths": ["RCRB", "RBWB"]}
    pathrec.open_run(books.train("auto", settings=settings, split="none").name)
    assert "training again" not in caplog.text
    state = Auto.state
    ensemble = {
        "weights": [np.array([[0.1, -1, 0]]), np.eye(1, 3)],
        "users": [2, 0, 5],
        "items": [2, 0, 5],
        "mean": None,
    }

    def as_released(model):
        return state(model) | {"format": 1, "blend": ensemble, "members": state(model)["members"][:1]}

    monkeypatch.setattr(Auto, "state", as_released)
    pathrec.open_run(books.train("auto", settings=settings, split="none", run="old").name)
    assert "The run 'old' needs training again" in caplog.text


def shop(seed, customers=700, products=400):
    """The more a customer orders, the more particular they are. Five wholesalers order most of what sells."""
    rng, rows = np.random.default_rng(seed), []
    sales, kind = (
        rng.lognormal(0, 1.2, products) * np.where(np.arange(products) % 5, 1, 0.003),
        rng.integers(12, size=products),
    )
    sizes = np.r_[[170] * 5, rng.lognormal(1.9, 0.7, customers - 5).clip(2, 25).astype(int)]
    for customer, size in enumerate(sizes):
        own = kind == rng.integers(12)
        chances = sales if customer < 5 else sales ** (1 - size / 30) * (1 + size**1.5 * own)
        ordered = rng.choice(products, size, replace=False, p=chances / chances.sum())
        times = rng.uniform(0, 1000, size)
        if customer < 5:  # they order in bulk, and hardly at all while the validation rows fall
            times = np.r_[750, np.where(times < 700, times, 800 + times / 10)[1:]]
        rows += [(customer, product, 1, at) for product, at in zip(ordered, times, strict=True)]
    return make_graph({"BOUGHT": ("User", "Product", rows)}, options={"BOUGHT": {"feedback": "implicit"}})


@pytest.mark.parametrize(("seed", "spec"), [(0, CUT), (1, CUT), (2, "random:0.2")])
def test_wholesalers_are_served_about_as_well_as_by_the_best_member(seed, spec):
    (data, split), model = prepared(shop(seed), spec), Auto(members=["rp3beta", "ease"])
    model.fit(data)
    evaluator, seen = Evaluator(interacted(split.graph), split.test, split.candidates), data.interactions
    largest = np.diff(seen.indptr)[evaluator.users] > 50
    auto, *members = (
        evaluator.ndcgs(one.scores, Threads(1))[largest].mean() for one in [model, *model._members.values()]
    )
    assert auto > 0.9 * max(members)
    users = evaluator.users[largest]
    lists = np.argsort(np.where(seen[users].toarray(), np.inf, -model.scores(users)))[:, :10]
    assert np.mean(seen.sum(axis=0)[lists] <= 2) < 0.1


def two_markets():
    """Most users keep to a topic. The few largest buy from their supplier, which says nothing about the others."""
    rng, items = np.random.default_rng(0), np.arange(600)
    topic, supplier = items % 30, rng.permutation(600) % 6
    rows = [(u, i) for u in range(6, 700) for i in rng.choice(items[topic == u % 30], 8, replace=False)]
    rows += [(u, i) for u in range(6) for i in rng.choice(items[supplier == u], 70, replace=False)]
    return make_graph({"BOUGHT": ("User", "Item", rows), "FROM": ("Item", "Supplier", list(enumerate(supplier)))})


def test_a_member_that_is_clearly_better_for_the_most_active_serves_them_alone():
    market, settings = as_dataset(two_markets()), {"members": WALKS, "paths": "UISI"}
    run = pathrec.open_run(market.train("auto", settings=settings).name)
    alone = market.train("pathscore", settings={"paths": "UISI"})
    assert parts_of(run.model)["UISI"]["note"] == "serves a band of activity alone"
    assert_array_equal(run.recommend(["3"])["item"], alone.recommend(["3"])["item"])
    assert run.weights(["3"])[["rp3beta", "UISI"]].to_numpy().tolist() == [[0, 1]]
    assert run.weights(["33"])["rp3beta"].item() > 0
    for user in "3", "33":
        why = run.explain(user, run.recommend([user])["item"][0])
        assert why.parts["contribution"].sum() == pytest.approx(why.score, rel=1e-4)


def test_a_history_is_never_left_to_a_member_that_cannot_score_it():
    data, model = training(library()), Auto(members="pathscore", paths=["RCRB", "RBWB"])
    model.fit(data)
    history = data.interactions[[5]]
    blended, by_club = model.scores_for(history), list(model._members).index("RCRB") + 1
    model._ensemble = model._ensemble._replace(bands=Bands((), [by_club]))
    assert_array_equal(model.scores_for(history), blended)
    model._members, model._ensemble = {"RCRB": model._members["RCRB"]}, Ensemble.of_one(None)
    assert model.lacks(FoldsIn) and model.lacks(RelatesItems)
    with pytest.raises(InputError, match="cannot score a history"):
        model.scores_for(history)
    with pytest.raises(InputError, match="The model auto has no related items"):
        model.related(np.array([0]))


def test_users_whom_no_member_reaches_do_not_decide_which_is_best():
    data, model = prepared(library(), "cold-users:0.3")[0], Auto(members=["rp3beta", "ease"])
    model.fit(data)
    first, second = model.summary()[:2]
    popular = data.validation.score(
        lambda users: np.tile(data.validation.training.interactions.sum(0), (len(users), 1))
    )
    assert first["alone"] == second["alone"] == pytest.approx(popular, abs=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_product_of_the_biases_finds_its_own_sign(sign):
    rng = np.random.default_rng(0)
    user, item = rng.normal(size=(2, 30))
    rows = [(u, i, 10 + user[u] + item[i] + sign * user[u] * item[i]) for u, i in np.ndindex(30, 30)]
    data, model = training(make_graph({"RATED": ("User", "Item", rows)})), Residuals(source=PRODUCT)
    model.fit(data)
    rated = data.ratings
    assert np.corrcoef(model.predict(rated.source, rated.target).score, rated.weight)[0, 1] > 0.3


@pytest.mark.parametrize("rated", [False, True])
def test_a_refit_learns_every_row_with_what_was_chosen(monkeypatch, rated):
    graph, fits, fit = library(rated), [], Auto.fit
    settings = {"members": ["bias", "semrec"] if rated else [*WALKS, "ease"]}

    def once(model, data):
        fit(model, data)
        fits.append(model)
        monkeypatch.setattr(search, "_try", None)

    monkeypatch.setattr(Auto, "fit", once)
    run = as_dataset(graph).train("auto", settings=settings)
    tested, final = fits
    assert final.chosen()["members"] == tested.chosen()["members"] and run.record["summary"] == tested.summary()
    assert_array_equal(np.vstack(final._ensemble.weights), np.vstack(tested._ensemble.weights))
    users, everything = np.arange(20), prepared(graph, "none")[0]
    for member in final._members.values():
        again = type(member)(**member.settings.model_dump())
        again.fit(everything)
        assert_allclose(member.scores(users), again.scores(users), atol=1e-3)


@pytest.mark.parametrize("minutes", [2, 4, 8])
def test_one_budget_covers_the_search_and_the_refit(monkeypatch, minutes):
    clock, fit = [0.0], search.train_within

    def slow(*given):
        clock[0] += 20
        return fit(*given)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(search, "train_within", slow)
    run = as_dataset(library()).train("auto", settings={"members": WALKS, "minutes": minutes})
    assert clock[0] <= 60 * minutes
    assert (len(run.model._members) > 1) == (minutes > 2)


@pytest.mark.parametrize("kind", [PathEase, Rp3Beta])
@pytest.mark.parametrize("measured", [1, 2, 3])
def test_a_late_member_keeps_the_best_that_it_measured(monkeypatch, kind, measured):
    data, model, found, qualities = training(library()), kind(), {}, itertools.cycle([0.2, 0.3, 0.1])

    def score(scores):
        return found.setdefault(model.settings.model_dump_json(), next(qualities))

    monkeypatch.setattr(time, "monotonic", lambda: 60.0 * (len(found) >= measured))
    object.__setattr__(data.validation, "score", score)
    assert train_within(model, data, Budget(100))
    assert len(found) == measured and model.settings.model_dump_json() == max(found, key=found.get)


@pytest.mark.parametrize("needed", [False, True])
def test_a_spent_budget_leaves_out_a_candidate_unless_it_is_needed_or_a_sampler(needed):
    assert train_within(Rp3Beta(), training(library()), Budget(0), needed) == needed
    sampler = Factors()
    assert train_within(sampler, training(library(rated=True)), Budget(0), needed) and sampler.settings.sweeps == 1


@pytest.mark.parametrize("task", ["rating", "ranking"])
def test_side_relations_that_say_nothing_do_no_harm(task):
    rng = np.random.default_rng(0)
    rows = [(u, i, rng.integers(1, 6), rng.uniform(0, 1000)) for u, i in np.argwhere(rng.random((60, 20)) < 0.5)]
    relations = {
        "RATED": ("User", "Item", rows),
        "IN": ("User", "Club", []),
        "ON": ("Item", "Shelf", [(item, "only") for item in range(20)]),
        "KNOWS": ("User", "User", [(1, 2, 1, 999)]),  # after the cut
    }
    data = as_dataset(make_graph(relations, nodes={"Item": ["unknown"]}))
    members = ["bias", "residuals", "semrec"] if task == "rating" else [*WALKS, "ease"]
    run = data.train("auto", settings={"task": task, "members": members}, split=CUT, refit=True)
    assert np.isfinite(run.recommend(["1"])["score"]).all()
    if task == "ranking":
        assert run.related("unknown").empty
