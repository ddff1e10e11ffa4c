"""Repeats as targets, leave-one-out, and validation rows that mirror the test."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.evaluation.splits import DAY
from pathrec.job import Job
from pathrec.jobs.experiment import make_split, prepare, refit_split
from pathrec.models.base import Prediction
from pathrec.models.baselines.popular import Popular
from pathrec.runs.erase import erased
from tests.evaluation.test_leakage import edges, manifest, random_rows
from tests.graphs import as_dataset, make_graph
from tests.jobs.conftest import found_by_commands

START = 19_000 * DAY
CUT = f"time:{START + 50 * DAY:.0f}"
ORDERED = ["last:1", "last:2", "leave-one-out", "last-basket:1", CUT]
NODES = {"User": [f"u{user}" for user in range(30)], "Item": [f"i{item}" for item in range(25)]}


def orders(seed=0, size=900):
    """Rows of (user, item, amount, time) over 60 days, with repeats, baskets and lines that come twice."""
    random = np.random.default_rng(seed)
    users, days = random.integers(30, size=size), random.integers(60, size=size)
    items = (users + random.geometric(0.15, size)) % 25
    return [(f"u{u}", f"i{i}", 1 + d % 3, START + d * DAY) for u, i, d in zip(users, items, days, strict=True)]


def shop(rows, rule="sum", more=(), **options):
    options = {"BOUGHT": {"repeats": rule, "feedback": "implicit", **options}}
    return make_graph({"BOUGHT": ("User", "Item", rows), **dict(more)}, nodes=NODES, options=options)


def events(split, rows):
    rows = rows.unmerged()
    return Counter(zip(split.user_ids[rows.source], split.item_ids[rows.target], rows.time, strict=True))


def parts(split):
    return [events(split, rows) for rows in (split.inner.edges("BOUGHT"), split.validation, split.test)]


def table(rows):
    return sorted(zip(rows.keys, rows.weight, rows.time, strict=True))


@pytest.mark.parametrize("rule", ["sum", "count", "mean", "latest"])
@pytest.mark.parametrize("spec", [*ORDERED, "random:0.2", "per-user:0.3", "kfold:2/4", "cold-users:0.2"])
def test_the_visible_graph_is_the_one_that_the_other_events_alone_would_give(spec, rule):
    rows = orders(len(spec))
    split = make_split(shop(rows, rule), spec, include_seen=True)
    train, valid, test = parts(split)
    assert train + valid + test == Counter((user, item, time) for user, item, _, time in rows)
    assert valid and not (train & valid or train & test or valid & test)
    assert split.test_evaluator().repeated.any() == (not spec.startswith("cold"))
    for view, shown in (split.inner, train), (split.at_test, train + valid):
        alone = shop([row for row in rows if (row[0], row[1], row[3]) in shown], rule).edges("BOUGHT")
        assert table(view.edges("BOUGHT")) == table(alone)
        assert table(view.edges("BOUGHT").unmerged()) == table(alone.unmerged())
    assert parts(make_split(shop(rows[::-1], rule), spec, include_seen=True)) == [train, valid, test]


@pytest.mark.parametrize("spec", ORDERED)
def test_held_out_events_follow_all_that_is_visible_of_their_user(spec):
    split = make_split(shop(orders(), more={"VIEWED": ("User", "Item", orders(1))}), spec, include_seen=True)
    for view, rows in (split.inner, split.validation), (split.at_test, split.test):
        first = pd.Series(rows.unmerged().time).groupby(rows.unmerged().source).min()
        bought, viewed = (view.edges(name).unmerged() for name in ("BOUGHT", "VIEWED"))
        cuts = first.reindex(bought.source).to_numpy()
        assert not (bought.time > cuts if spec in ORDERED[:3] else bought.time >= cuts).any()
        assert not (viewed.time >= first.reindex(viewed.source).to_numpy()).any()
        assert np.isin(rows.keys, viewed.keys).any(), "an earlier view of a held-out item stays"


@pytest.mark.parametrize("spec", ["last-basket:1", CUT])
@pytest.mark.parametrize("filters", [{}, {"min_rating": 2, "core": 4}])
def test_other_held_out_events_give_the_same_model(spec, filters):
    rows, options = orders(), {"split": spec, "include_seen": True, **filters}
    test = parts(make_split(shop(rows), spec, include_seen=True))[2]
    others = [(u, "i3", 9, t) if (u, i, t) in test else (u, i, amount, t) for u, i, amount, t in rows]
    first, second = (as_dataset(shop(held)).train("frequent", **options) for held in (rows, others))
    assert first.metrics != second.metrics
    assert np.array_equal(first.model.scores(np.arange(30)), second.model.scores(np.arange(30)))


@pytest.mark.parametrize("spec", ["random:0.3", "last:2", "last-basket:1"])
def test_a_side_relation_keeps_what_the_visible_events_of_a_repeated_pair_made(spec):
    rows = random_rows(0, size=300)
    graph = pathrec.read(manifest(timed=True, repeats="count"), frames={"rows": rows})._graph
    split = make_split(graph, spec, include_seen=True)
    for view in split.graph, split.inner:
        visible = rows[rows["time"].isin(view.edges("LIKES").unmerged().time)]
        assert len(visible) < len(rows) and edges(view, "USED") == visible.groupby(["user", "tag"]).size().to_dict()


def test_a_relation_without_times_shows_no_weight_of_a_held_out_pair():
    rows = orders()
    more = {"SPENT": ("User", "Item", [row[:3] for row in rows]), "OWNS": ("User", "Item", [row[:2] for row in rows])}
    for spec in "last:1", CUT:
        split = make_split(shop(rows, more=more), spec, include_seen=True)
        assert not np.isin(split.graph.edges("SPENT").keys, split.test.keys).any()
        assert np.array_equal(split.graph.edges("OWNS").keys, split.graph.edges("BOUGHT").keys)


@pytest.mark.parametrize("spec", ORDERED)
def test_an_event_without_a_time_is_never_a_later_one(spec):
    rows = [(*row[:3], np.nan) if at % 7 == 0 or row[0] == "u0" else row for at, row in enumerate(orders())]
    split = make_split(shop(rows), spec, include_seen=True)
    assert not np.isnan(np.r_[split.test.unmerged().time, split.validation.unmerged().time]).any()


def test_repeats_are_scored_apart_and_beside_the_users_most_bought(cli, monkeypatch):
    data = found_by_commands(shop(orders()), monkeypatch)
    printed = cli("train", "test", "itemknn", "--split", CUT, "--include-seen", "--run", "again").out
    run, rows = pathrec.open_run("again"), data.split(CUT, include_seen=True)
    known, test = (rows[(rows["part"] == "test") == held].groupby("user")["item"].agg(set) for held in (False, True))
    lists = run.recommend(k=10, include_seen=True)
    listed = lists.groupby("user")["item"].agg(set)
    wanted = {"": test, "_repeated": test.combine(known, lambda a, b: a & b if isinstance(a, set) else set())}
    wanted["_new"] = test.combine(known, lambda a, b: a - b if isinstance(a, set) else set())
    for part, sets in wanted.items():
        recalls = [len(items & listed[user]) / len(items) for user, items in sets.items() if items]
        assert run.metrics[f"recall{part}@10"] == pytest.approx(np.mean(recalls))
    assert run.record["tested"]["repeats"] == wanted["_repeated"].map(len).sum()
    assert run.evaluate(k=[10, 20]) == run.evaluate() and "frequent" in printed and "would" not in printed
    assert data.evaluate(lists=lists, k=10, split=CUT, include_seen=True).metrics == run.evaluate(k=10).metrics

    printed = cli("train", "test", "itemknn", "--split", CUT, "--run", "new").out
    share = 1 - len({row[:2] for row in orders()}) / len({(u, i, time) for u, i, _, time in orders()})
    assert f"{share:.0%} of the events repeat an earlier pair" in printed and "frequent" not in printed
    with pytest.raises(InputError, match="include_seen True against False"):
        pathrec.compare("again", "new")


@pytest.mark.parametrize("spec", ["last-basket:1", CUT, "random:0.2"])
def test_written_events_give_the_same_split_back(spec, tmp_path):
    graph = shop(orders())
    rows = as_dataset(graph).split(spec, include_seen=True)
    for part, held in rows.groupby("part"):
        held.to_csv(tmp_path / f"{part}.csv", index=False)
    files = f"files:{tmp_path}/train.csv,{tmp_path}/valid.csv,{tmp_path}/test.csv"
    original, again = (make_split(graph, one, include_seen=True) for one in (spec, files))
    assert parts(again) == parts(original) and again.ahead == original.ahead
    rows.query("part == 'test'").drop(columns="time").to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match="Give it a `time` column"):
        make_split(graph, files, include_seen=True)


class Next(Popular):
    """The item after the last one of the history."""

    def fit(self, data):
        super().fit(data)
        self.counts = self.counts * 0.0

    def predict_sessions(self, sessions):
        last = sessions.events.item[sessions.events.offsets[1:] - 1]
        return Prediction(np.eye(25)[(last + 1) % 25])


class WithoutFoldIn(Popular):
    scores_for = None


def sequences():
    items = sorted(NODES["Item"])
    return shop([(f"u{u}", items[(u + at) % 25], 1, at) for u in range(30) for at in range(6)], positions=True)


@pytest.mark.parametrize("refit", [False, True])
def test_leave_one_out_gives_the_validation_item_as_history_and_does_not_learn_from_it(refit):
    graph = sequences()
    data, split = prepare(PathCounts(graph), "leave-one-out")
    assert not data.validation.included and data.histories.time.max() == 3 and data.now is None
    assert set(split.validation.time) == {4} and set(split.test.time) == {5}
    assert split.fingerprint != make_split(graph, "last:1").fingerprint
    run = as_dataset(graph).train(Next(), split="leave-one-out", refit=refit)
    assert run.metrics["ndcg@10"] == 1 and run.record["split"]["valid_use"] == "history"
    assert pathrec.open_run(run.name, trust=Next).evaluate(k=[10, 20]) == run.evaluate()


def test_the_report_says_what_became_of_the_validation_rows(cli, monkeypatch):
    data = found_by_commands(sequences(), monkeypatch)
    assert "Under last:1, each user's validation rows were learned from too" in cli("train", "test", "itemknn").out
    cli("train", "test", "itemknn", "--split", "leave-one-out", "--run", "one")
    assert "were history at the test, and were not learned from" in cli("evaluate", "one").out
    run = data.train(WithoutFoldIn(), split="leave-one-out")
    # Five of the 25 items are the user's own, the validation item among them, so a list of 20 holds every other.
    assert run.record["split"]["valid_use"] == "left out" and run.metrics["recall@20"] == 1


def test_positions_order_each_user_alone():
    assert str(make_split(sequences(), None).spec) == "last:1"
    assert str(make_split(shop(orders(), positions=True), None, include_seen=True).spec) == "last-basket:1"
    with pytest.raises(InputError, match="has positions"):
        make_split(sequences(), "time:3")


@pytest.mark.parametrize(
    ("spec", "ahead", "days"),
    [("last:1", "event", None), ("leave-one-out", "event", None), ("last-basket", "basket", None), (CUT, "period", 10)],
)
def test_validation_rows_mirror_the_test_also_in_the_refit(spec, ahead, days):
    graph, job = shop(orders()), Job("test", "popular", include_seen=True)
    tested = make_split(graph, spec, include_seen=True)
    refit = refit_split(graph, job, "ranking", tested)
    assert (refit.ahead, refit.period) == (tested.ahead, tested.period) == (ahead, days and days * DAY)
    assert refit.included and (ahead == "event" or parts(refit)[1] == parts(tested)[2])
    if days:
        assert {(time - START) / DAY for *_, time in parts(tested)[1]} == set(range(40, 50))
        assert prepare(PathCounts(graph), spec)[0].now == START + 49 * DAY


def test_a_long_test_period_leaves_most_events_to_train_on():
    split = make_split(shop(orders()), f"time:{START + 21 * DAY:.0f}", include_seen=True)
    assert 6 * DAY <= split.period <= 8 * DAY
    assert make_split(shop(orders()), "none", include_seen=True).ahead == "period"
    assert make_split(shop(orders()), "random:0.2").ahead is None


def test_named_test_rows_that_follow_nothing_get_random_validation_rows(tmp_path):
    graph = shop([(*row[:3], START) for row in orders()])
    rows = as_dataset(graph).split("random:0.2")
    for name, part in rows.groupby(rows["part"] == "test"):
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    split = make_split(graph, f"files:{tmp_path}/False.csv,{tmp_path}/True.csv")
    assert split.ahead is None and len(split.validation)


def test_cross_validation_says_that_it_learns_from_the_future(caplog):
    as_dataset(shop([row[:3] for row in orders()])).cross_validate("popular", folds=2)
    assert "later than" not in caplog.text
    folds = as_dataset(shop(orders())).cross_validate("frequent", folds=2, include_seen=True)
    assert "learns from events later than those" in caplog.text and (folds["recall_repeated@10"] > 0.9).all()


def test_a_forgotten_user_leaves_the_history_of_the_test():
    run = as_dataset(sequences()).train(Next(), split="leave-one-out")
    rest = erased(run, "User", "u0")
    assert len(rest.test["history"]["events"]["item"]) == 29 * 5
    assert rest.evaluate(k=1).metrics["hit_rate@1"] == 1 and rest.evaluate(k=1).tested["users"] == 29
