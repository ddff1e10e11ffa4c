"""Under the default settings, a figure is honest and a run is fit to ship."""

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec.errors import InputError
from pathrec.evaluation.holdout import SplitSpec, parse_split
from pathrec.jobs.experiment import make_split
from tests.graphs import as_dataset, make_graph


def log(seed, times, users=40, items=60, size=700):
    """Rows of (user, item, rating, time), where `times` gives the time from the generator and the user."""
    random = np.random.default_rng(seed)
    pairs = np.unique(random.integers([users, items], size=(size, 2)), axis=0)
    return [(f"u{user}", f"i{item}", int(random.integers(1, 6)), times(random, user)) for user, item in pairs]


def shop(rows, **more):
    return make_graph({"BOUGHT": ("User", "Item", rows), **more})


def steady(random, user):
    return 1.7e9 + 1e7 * random.random()


def passing(random, user):
    return 1000.0 * user + 999 * random.random()


def in_baskets(random, user):
    return 1000.0 * user + random.integers(5)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("times", "kind"), [(steady, "time"), (passing, "last"), (in_baskets, "last-basket")])
def test_by_default_held_out_rows_are_later_than_what_is_trained_on(seed, times, kind):
    rows = log(seed, times)
    data = as_dataset(shop(rows))
    parts = data.split().merge(pd.DataFrame(rows, columns=["user", "item", "rating", "time"]))
    assert len(parts) == len(rows)
    spans = parts.groupby([parts["user"] if kind != "time" else parts["rating"] * 0, "part"])["time"]
    first, last = spans.min().unstack(), spans.max().unstack()
    assert not (last["train"] >= first["valid"]).any() and not (last["valid"] >= first["test"]).any()
    record = data.train("popular").record
    assert record["split"]["spec"].partition(":")[0] == kind and record["split"]["reason"]
    assert data.split(record["split"]["spec"]).equals(data.split())


@pytest.mark.parametrize("rows", [[row[:3] for row in log(0, steady)], log(0, lambda random, user: 7.0)])
def test_without_an_order_the_default_is_a_random_fifth(rows):
    assert str(make_split(shop(rows), None).spec) == "random:0.2"


@pytest.mark.parametrize("moment", [0.0, -5.25, 20150101.0, 1.7e9, 1.7e9 + 0.1234567, 1e-7, 1e18])
def test_a_cut_is_written_exactly(moment):
    assert parse_split(str(SplitSpec("time", moment))) == SplitSpec("time", moment)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"min_rating": 2, "core": 6}])
def test_nothing_after_the_cut_reaches_training_or_the_choice_of_settings(seed, options):
    rows, views = log(seed, steady, size=1000), log(seed + 10, steady)
    first = as_dataset(shop(rows, VIEWED=("User", "Item", views))).train("ease", refit=False, **options)
    spec = first.record["split"]["spec"]
    assert spec.startswith("time:")
    cut, random = parse_split(spec).value, np.random.default_rng(seed)

    def another_future(rows):
        return [row if row[3] < cut else (row[0], f"i{random.integers(9)}", 5, row[3]) for row in rows]

    relations = {"BOUGHT": rows, "VIEWED": views}
    changed = {name: ("User", "Item", another_future(held)) for name, held in relations.items()}
    graph = make_graph(changed, nodes={"Item": [f"i{item}" for item in range(60)]})
    second = as_dataset(graph).train("ease", split=spec, **options)
    assert first.model.settings == second.model.settings and first.metrics != second.metrics
    assert np.array_equal(first.model.scores(np.arange(40)), second.model.scores(np.arange(40)))


def test_a_users_later_events_of_other_kinds_are_hidden_with_their_latest():
    bought = [("a", "x", 1, 1), ("a", "y", 1, 5), ("b", "x", 1, 9)]
    viewed = [("a", "z", 1, 4), ("a", "w", 1, 6), ("b", "w", 1, 20)]
    split = make_split(shop(bought, VIEWED=("User", "Item", viewed)), "last:1")
    assert split.graph.edges("VIEWED").time.tolist() == [4, 20]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", ["ease", "bias"])
def test_the_default_run_has_learned_from_every_row_and_reports_the_tested_fit(seed, model):
    rows = [*log(seed, [steady, passing, in_baskets][seed]), ("latecomer", "i1", 5, 2e9)]
    data = as_dataset(shop(rows))
    run, tested = pathrec.open_run(data.train(model).name), data.train(model, refit=False)
    whole = data.train(model, split="none", settings=run.record["settings"])
    pd.testing.assert_frame_equal(run.recommend(), whole.recommend())
    assert not run.recommend()["fallback"].any()
    assert run.evaluate() == tested.evaluate() and run.evaluate(k=3) == tested.evaluate(k=3)
    parts = data.split()
    assert run.evaluate(test=parts[parts["part"] != "train"]) == tested.evaluate()
    assert not data.train(model, split="random:0.2").record["job"]["refit"]


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("model", ["ease", "popular"])
def test_nobody_is_in_their_own_list(symmetric, model):
    random = np.random.default_rng(0)
    pairs = [(a, b) for a, b in random.integers(30, size=(400, 2)) if a % 3 == b % 3]
    data = as_dataset(make_graph({"KNOWS": ("User", "User", pairs)}, options={"KNOWS": {"symmetric": symmetric}}))
    run = data.train(model, refit=False)
    history = pd.DataFrame({"user": ["4", "4"], "item": ["7", "10"]})
    for asked in [{}, {"include_seen": True}, {"history": history}, {"history": history, "include_seen": True}]:
        lists = run.recommend(k=30, **asked)
        assert len(lists) and not (lists["user"] == lists["item"]).any()
    parts = data.split()
    test = parts.query("part == 'test' and user != item")
    assert run.record["tested"]["rows"] == len(test)
    held = set(zip(test["user"], test["item"], strict=True))
    assert symmetric == (held == {pair[::-1] for pair in held})
    trained = parts.query("part != 'test'")[["user", "item", "part"]]
    if symmetric:
        trained = pd.concat([trained, trained.rename(columns={"user": "item", "item": "user"})]).drop_duplicates()
    if model == "ease":
        lists = run.recommend(k=30, include_seen=True).merge(trained, how="left").query("part.isna()")
        assert data.evaluate(lists=lists, k=3).metrics["ndcg@3"] == pytest.approx(run.evaluate(k=3).metrics["ndcg@3"])


@pytest.mark.parametrize("model", ["popular", "ease", "rp3beta", "pathscore"])
def test_a_weight_of_nought_or_less_is_seen_and_no_liking(model):
    kept = [(user, f"i{user % 3 + 3 * step}", 1) for user in range(30) for step in range(4) if (user + step) % 5]
    returned = [(user, "faulty", amount) for user in range(1, 30) for amount in (0.1, 0.2, -0.3)]
    options = {"BOUGHT": {"repeats": "sum", "feedback": "implicit"}}
    data = as_dataset(make_graph({"BOUGHT": ("User", "Item", kept + returned)}, options=options))
    run = data.train(model)
    assert run.predict([("0", "faulty")])["score"][0] <= 0 < run.recommend("0", 1)["score"][0]
    assert "faulty" not in set(run.recommend("1", k=20)["item"])
    assert run.record["tested"]["rows"] == len(data.split().query("part == 'test' and item != 'faulty'"))
    disliked = run.recommend(history={"i0": 1, "i1": -1}, k=20)
    assert disliked.equals(run.recommend(history=["i0"], deny=["i1"], k=20))


def test_a_threshold_says_which_weights_are_likings():
    data = as_dataset(shop([(user, item, -rating) for user, item, rating, _ in log(0, steady)]))
    with pytest.raises(InputError, match="give the lowest as --min-rating"):
        data.train("popular")
    assert data.train("popular", min_rating=-2).model.counts.sum() == len(data.split(min_rating=-2))
