"""The baselines that read time and repeats: `popular` in a window, and `frequent`."""

from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp

import pathrec
from pathrec.algorithms.path_counts import PathCounts
from pathrec.cli import reports
from pathrec.evaluation.evaluator import Evaluator
from pathrec.evaluation.splits import DAY
from pathrec.graph_schema.edges import Edges
from pathrec.models.base import Sessions
from pathrec.models.baselines.frequent import Frequent
from pathrec.models.training import Training
from pathrec.runs.refresh import refreshed
from tests.evaluation.test_protocols import START, orders, shop
from tests.graphs import as_dataset, make_graph


def fashions(moving):
    """Over 200 days. If tastes are `moving`, each item has its few weeks."""
    random = np.random.default_rng(0)
    days = random.uniform(0, 200, 4000)
    items = (days / 2 * moving).astype(int) + random.geometric(0.1, len(days))
    rows = [
        (user, f"i{item}", 1, START + day * DAY)
        for user, item, day in zip(np.arange(4000) % 400, items, days, strict=True)
    ]
    return rows, as_dataset(make_graph({"BOUGHT": ("User", "Item", rows)}))


def test_the_window_is_the_one_that_validates_best_and_serves_unknown_users():
    rows, data = fashions(moving=True)
    run = data.train("popular")
    days, now = run.model.settings.days, max(row[3] for row in rows)
    assert (
        0 < days <= 30 and run.metrics["ndcg@10"] > 2 * data.train("popular", settings={"days": 0}).metrics["ndcg@10"]
    )
    recent = Counter(item for _, item in {row[:2] for row in rows if row[3] > now - days * DAY})
    assert np.floor(run.model.counts).tolist() == [recent[item] for item in run.items.ids]

    other = pathrec.open_run(data.train("itemknn").name)
    assert f"of the last {days:g} days" in " ".join(map(str, reports.training(other.info)))
    best = other.recommend(["stranger"], k=5, unknown="fallback")
    same = data.train("popular", split="none", settings={"days": other.record["trending"]["fallback"]})
    assert same.model.settings.days and best["item"].equals(
        same.recommend(["stranger"], k=5, unknown="fallback")["item"]
    )


def test_the_whole_history_stays_unless_a_window_wins():
    rows, data = fashions(moving=False)
    assert data.train("popular").model.settings.days == 0
    untimed = as_dataset(make_graph({"BOUGHT": ("User", "Item", [row[:2] for row in rows])}))
    assert untimed.train("popular").model.settings.days is None
    for without_times in untimed, as_dataset(shop(orders(), positions=True)):
        with pytest.raises(pathrec.InputError, match="needs times"):
            without_times.train("popular", settings={"days": 7})


@pytest.mark.parametrize("seed", range(4))
def test_one_list_for_everyone_is_scored_as_by_ranking_for_each(seed):
    random = np.random.default_rng(seed)
    trained, scores = sp.csr_array(random.random((20, 50)) < 0.3), random.random(50)
    rows = Edges(*np.nonzero(random.random((22, 52)) < 0.1))
    evaluator = Evaluator(trained, rows, random.random(50) < 0.9, include_seen=seed % 2 == 1)
    order = [item for item in np.argsort(-scores) if evaluator.candidates[item]]
    lists = [[item for item in order if not evaluator.left_out[user, item]][:20] for user in evaluator.users]
    slow = evaluator.lists(np.array(lists), [20]).details["ndcg@20"]
    assert slow.any() and np.allclose(evaluator.ndcgs_of_one_list(scores), slow)


@pytest.mark.parametrize(("rule", "columns"), [("sum", 4), ("count", 4), ("count", 2)])
def test_frequent_ranks_by_own_events_and_then_by_popularity(rule, columns):
    rows = [row[:columns] for row in orders()]
    graph, model = shop(rows, rule), Frequent()
    model.fit(data := Training(PathCounts(graph)))
    own, users = Counter(row[:2] for row in rows), Counter(item for _, item in {row[:2] for row in rows})
    sessions = Sessions(data.histories, data.interactions, np.full(30, -1))
    scores = model.scores(np.arange(30))
    assert np.array_equal(model.predict_sessions(sessions).score, scores)
    for row, user in enumerate(graph.nodes("User").ids):
        keys = [(own[user, item], users[item]) for item in graph.nodes("Item").ids]
        assert [keys[at] for at in np.argsort(scores[row])] == sorted(keys)
        best = int(scores[row].argmax())
        parts = model.explain(row, best)
        assert parts == model.explain_session(sessions.take([row]), best)
        assert sum(part.contribution for part in parts) == pytest.approx(scores[row, best])
        assert parts[0].reason == f"you took {{item}} {keys[best][0]} times"


@pytest.mark.parametrize("model", ["popular", "frequent", "itemknn"])
def test_a_refresh_keeps_the_window_and_moves_it_to_the_new_now(model):
    rows, data = fashions(moving=True)
    run = data.train(model)
    days = run.record["trending"]["fallback"]
    later = [(user, "i0", 1, START + (201 + days) * DAY) for user in range(3)]
    fresh = refreshed(run, PathCounts(make_graph({"BOUGHT": ("User", "Item", rows + later)})), run.mark)
    assert fresh.scorer.days == days > 0
    assert [one.recommend(["stranger"], k=1, unknown="fallback")["item"][0] == "i0" for one in (run, fresh)] == [0, 1]
