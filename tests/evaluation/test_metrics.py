import math

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from pathrec.algorithms.blocks import Threads
from pathrec.errors import TrainingError
from pathrec.evaluation.evaluator import Evaluator
from pathrec.evaluation.metrics import measure_ratings
from pathrec.evaluation.top_k import NO_ITEM, top_k
from pathrec.graph_schema.edges import Edges


def evaluator_of(relevant, items=100, trained=None):
    pairs = np.array([(user, item) for user, held in enumerate(relevant) for item in sorted(held)], np.int32)
    trained = sp.csr_array((len(relevant), items), dtype=bool) if trained is None else sp.csr_array(trained)
    return Evaluator(trained, Edges(*pairs.T), np.ones(items, bool))


def measured(relevant, lists, k):
    padded = np.array([[*shown, *[NO_ITEM] * (k - len(shown))][:k] for shown in lists], np.int32)
    return evaluator_of(relevant).lists(padded, [k])


def test_worked_values():
    assert measured([{0, 1}], [[0, 7, 8]], 3).metrics["ndcg@3"] == pytest.approx(0.6131, abs=1e-4)
    one = measured([{4}], [range(10)], 10).metrics
    assert (one["precision@10"], one["recall@10"]) == (0.1, 1)
    many = measured([range(20)], [range(10)], 10).metrics
    assert (many["precision@10"], many["recall@10"], many["map@10"], many["ndcg@10"]) == pytest.approx((1, 0.5, 1, 1))


def test_a_short_list_is_not_padded_with_hits():
    assert measured([{0, 99}, {0, 99}], [[5, 6], [5]], 10).metrics["hit_rate@10"] == 0


items = st.integers(0, 14)


@given(st.lists(st.tuples(st.sets(items, min_size=1), st.lists(items, unique=True)), min_size=1), st.integers(1, 20))
def test_metrics_equal_their_definitions(users, k):
    def each(relevant, shown):
        ranks = [rank for rank, item in enumerate(shown[:k], 1) if item in relevant]
        best = min(k, len(relevant))
        return {
            "precision": len(ranks) / k,
            "recall": len(ranks) / len(relevant),
            "map": sum(hit / rank for hit, rank in enumerate(ranks, 1)) / best,
            "ndcg": sum(1 / math.log2(r + 1) for r in ranks) / sum(1 / math.log2(r + 2) for r in range(best)),
            "hit_rate": bool(ranks),
        }

    rows = [each(*user) for user in users]
    expected = {f"{name}@{k}": np.mean([row[name] for row in rows]) for name in rows[0]}
    expected[f"coverage@{k}"] = len({item for _, shown in users for item in shown[:k]}) / 100
    assert measured(*zip(*users, strict=True), k).metrics == pytest.approx(expected)


@given(st.integers(0, 10**6), st.integers(1, 200), st.integers(1, 250))
def test_top_k_equals_a_stable_sort(seed, width, k):
    random = np.random.default_rng(seed)
    block = random.choice([-np.inf, *random.normal(size=random.integers(1, 60))], (5, width))
    left_out, allowed = random.random(block.shape) < 0.3, random.random(width) < 0.8
    found, scores = top_k(block, k, sp.csr_array(left_out), allowed)
    for row, values in enumerate(np.where(left_out | ~allowed, -np.inf, block)):
        expected = [item for item in np.argsort(-values, kind="stable") if values[item] > -np.inf][:k]
        assert found[row].tolist() == expected + [NO_ITEM] * (min(k, width) - len(expected))
        assert scores[row, : len(expected)].tolist() == values[expected].tolist()


@pytest.mark.parametrize("item", [0, 500, 999])
def test_equal_scores_do_no_better_than_chance(item):
    evaluator = evaluator_of([{item}] * 4000, items=1000)
    result = evaluator.ranking(lambda users: np.ones((len(users), 1000)), [10], Threads(2))
    assert 0.005 < result.metrics["recall@10"] < 0.015


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_nan_is_an_error(bad):
    block = -np.arange(1000.0)[None]
    block[0, 700] = bad
    with pytest.raises(TrainingError, match="NaN"):
        evaluator_of([{1}], items=1000).ranking(lambda users: block, [10], Threads(1))


def test_training_items_are_not_ranked_and_slices_follow_activity():
    trained = np.zeros((2, 10), bool)
    trained[0, :5] = True
    result = evaluator_of([{5}, {0, 9}], 10, trained).ranking(
        lambda u: -np.tile(np.arange(10.0), (2, 1)), [1], Threads(1)
    )
    assert result.details["recall@1"].tolist() == [1, 0.5]
    slices = [(row["by"], row["interactions"], row["count"], row["recall@1"]) for row in result.slices]
    assert slices == [("user", "0", 1, 0.5), ("user", "5-19", 1, 1), ("item", "0", 2, 0.5), ("item", "1-4", 1, 1)]


def test_intervals_cover_the_truth_although_a_users_errors_go_together():
    random, evaluator = np.random.default_rng(0), evaluator_of([range(10)] * 200)
    rows, covered = Edges(evaluator.rows.source, evaluator.rows.target, np.zeros(2000)), 0
    for _ in range(300):
        errors = np.repeat(random.normal(size=200), 10)
        result = measure_ratings(rows, errors, np.zeros(2000, bool), evaluator.activity)
        covered += result.intervals["rmse"][0] < 1 < result.intervals["rmse"][1]
    assert result.metrics == pytest.approx({"rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()})
    assert 0.9 < covered / 300 < 0.99
