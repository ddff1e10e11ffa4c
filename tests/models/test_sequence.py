"""Order, repeats and trends as a user meets them: in `sequence`, and in `auto` unasked."""

from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pathrec
from pathrec import InputError, testing
from pathrec.algorithms.path_counts import PathCounts
from pathrec.evaluation.splits import DAY
from pathrec.models.auto import Auto, candidates
from pathrec.models.erasure import Erasure
from pathrec.models.sequence import SequencePaths
from pathrec.models.sequence.lstm import Lstm
from pathrec.models.sequence.ordered import Log
from pathrec.models.training import Training
from pathrec.runs.refresh import refreshed
from tests.graphs import as_dataset, make_graph

START, ITEMS = 1.7e9, 80
QUICK = ["rp3beta", "sequence", "ease", "lstm"]
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")


@cache
def episodes(shuffled=False):
    """Each user begins anywhere, and mostly goes on to the next item."""
    random, rows = np.random.default_rng(0), []
    for user in range(200):
        items = (random.integers(ITEMS) + random.choice([1, 2], 10, p=[0.9, 0.1]).cumsum()) % ITEMS
        days = random.permutation(10) if shuffled else range(10)
        rows += [(user, f"e{item}", 1, START + DAY * day + user) for item, day in zip(items, days, strict=True)]
    return tuple(rows)


def watched(rows):
    return make_graph({"WATCHED": ("User", "Item", rows)}, options={"WATCHED": {"feedback": "implicit"}})


def parts_of(run):
    return {row["part"]: row for row in run.record["summary"]}


def test_auto_reads_order_unasked_and_names_the_event():
    run = as_dataset(watched(episodes())).train("auto", split="leave-one-out", settings={"members": QUICK})
    parts = parts_of(run)
    assert parts["sequence"]["kept"] and run.metrics["ndcg@10"] > 0.9 > parts["rp3beta"]["alone"]
    assert "needs" in parts["lstm"]["note"]
    for history, expected in [(["e10", "e40"], "e41"), (["e40", "e10"], "e11")]:
        first = run.recommend(history=history, k=1).iloc[0]
        why = run.explain(None, expected, history=history)
        assert first["item"] == expected and why.parts["contribution"].sum() == pytest.approx(first["score"], rel=1e-4)
        assert f"after {history[-1]}, which you took last" in why.parts["reason"][0]


def test_auto_keeps_order_only_where_it_helps():
    data = as_dataset(watched(episodes(shuffled=True)))
    run = data.train("auto", split="last:1", settings={"members": QUICK})
    assert run.metrics["ndcg@10"] > 0.5 and not any(part.startswith("sequence: next") for part in parts_of(run))


def test_data_without_times_has_no_candidate_that_reads_them():
    data = Training(PathCounts(watched([row[:3] for row in episodes()])))
    kinds = {one.kind for one in candidates.candidates(data, "ranking", Auto().settings)}
    assert kinds == {"rp3beta", "ease", "als", "hoprec"}


def test_a_refreshed_run_equals_one_counted_afresh_with_the_same_weights():
    run = as_dataset(watched(episodes())).train("sequence", split="last:1")
    later = [(user, item, 1, START + DAY * day) for user in (3, "ann") for item, day in [("e50", 20), ("fresh", 21)]]
    graph = watched([*(row for row in episodes() if row[0] != 7), *later, ("bo", "e50", 1, START + DAY * 22)])
    now, again = refreshed(run, PathCounts(graph), run.mark), SequencePaths(**run.record["settings"])
    again.fit(Training(PathCounts(graph)))
    assert_allclose(now.scorer.scores(np.arange(len(now.users))), again.scores(np.arange(len(now.users))), atol=1e-5)
    assert (
        "people took this right after e50, which you took last" in now.explain("bo", "fresh").parts["reason"].tolist()
    )


def test_repeats_are_learned_with_their_rhythm():
    """Everyone buys two staples every 12 days, six days apart, so the counts cannot tell which one is due."""
    random, rows = np.random.default_rng(0), []
    for user in range(100):
        staples, first = random.choice(60, 2, replace=False), random.integers(6)
        rows += [
            (user, f"p{staples[at % 2]}", 1, START + DAY * (first + 6 * at)) for at in range(random.integers(9, 13))
        ]
    run = as_dataset(watched(rows)).train("auto", split="last:1", include_seen=True, refit=True)
    assert run.metrics["ndcg@10"] > 0.97 > run.record["baselines"]["frequent"]["ndcg@10"] + 0.1
    assert "cannot learn repeats" in parts_of(run)["ease"]["note"]
    due = rows[-2][1]
    assert run.recommend(99, k=1)["item"].tolist() == [due]
    assert run.explain(99, due).parts["reason"].str.contains("about every 12 days").any()


@pytest.mark.parametrize(
    "rows",
    [
        [("busy", f"e{at * 7 % 997}", 1, START + at) for at in range(100_000)],
        [("bulk", f"e{at}", 1, START + at // 2_000) for at in range(6_000)],
        [("busy", f"e{at}", 1, np.nan) for at in range(30)] + [("once", "e1", 1, START)],
    ],
    ids=["100,000 events", "huge baskets", "missing times and one event"],
)
def test_odd_histories_are_scored_and_explained(rows):
    model = SequencePaths()
    model.fit(data := Training(PathCounts(watched([*episodes()[:300], *rows]))))
    scores = model.scores(np.arange(data.shape[0]))
    assert np.isfinite(scores).all() and (scores.std(axis=1) > 0).all()
    user = data.shape[0] - 1
    assert sum(part.contribution for part in model.explain(user, 5)) == pytest.approx(scores[user, 5], abs=1e-3)


def test_a_stray_event_years_later_does_not_age_all_others():
    def scores(rows):
        model = SequencePaths(days=2, weights={"trend, events half-life of 1 periods": [1, 1, 0, 0]})
        model.fit(Training(PathCounts(watched(rows))))
        return model.scores(np.array([0]))[0]

    assert np.corrcoef(scores(episodes()), scores([*episodes(), (5, "e9", 1, START + 2_000 * DAY)]))[0, 1] > 0.95


def test_forgetting_leaves_no_event_of_the_node():
    graph = watched(episodes())
    model = SequencePaths(weights={"next, from recent": [1, 0, 0, 0]})
    model.fit(Training(PathCounts(graph)))
    state, user, item = (
        model.state(),
        *(graph.nodes(kind).rows([one])[0] for kind, one in [("User", 5), ("Item", "e9")]),
    )
    for kind, row in [("User", user), ("Item", item)]:
        SequencePaths.forget(state, Erasure(graph.schema, kind, row, graph.size(kind)))
    left = Log.restored(state["log"]).histories.events()
    assert len(left) == sum(row[0] != 5 and row[1] != "e9" for row in episodes())
    assert user not in left.source and item not in left.target


def test_forgetting_leaves_the_node_among_no_items_attributes():
    relations = {
        "WATCHED": ("User", "Item", episodes()),
        "LISTED": ("User", "Item", [(5, "e1"), (5, "e2"), (6, "e2"), (6, "e3")]),
        "REMAKES": ("Item", "Item", [("e7", "e9"), ("e8", "e9"), ("e10", "e11"), ("e12", "e11")]),
    }
    graph = make_graph(relations, options={"WATCHED": {"feedback": "implicit"}})
    state = {"log": Log.of(Training(PathCounts(graph))).state()}
    attributes = dict(state["log"]["attributes"])
    for name, kind, one in [("Item<-[LISTED]-User", "User", 5), ("Item-[REMAKES]->Item", "Item", "e9")]:
        row = graph.nodes(kind).rows([one])[0]
        assert row in attributes[name].indices
        SequencePaths.forget(state, Erasure(graph.schema, kind, row, graph.size(kind)))
        assert row not in attributes[name].indices and attributes[name].nnz


def test_an_unknown_term_is_refused():
    with pytest.raises(InputError, match=r"no term 'nxt, from recent'.*'next, from recent'"):
        SequencePaths(weights={"nxt, from recent": [1, 0, 0, 0]}).fit(Training(PathCounts(watched(episodes()))))


@needs_torch
def test_the_network_learns_order_and_joins_with_an_explanation_that_adds_up(monkeypatch):
    monkeypatch.setattr(candidates, "_FEWEST_STEPS", 100)
    monkeypatch.setattr("pathrec.models.sequence.lstm_trainer._MOST_EPOCHS", 8)
    settings = {"members": ["rp3beta", "lstm"]}
    run = pathrec.open_run(
        as_dataset(watched(episodes())).train("auto", split="last:1", settings=settings, threads=1).name
    )
    assert parts_of(run)["lstm"]["kept"] and run.metrics["ndcg@10"] > 0.85
    why = run.explain(None, "e12", history=["e10", "e11"])
    assert why.parts["contribution"].sum() == pytest.approx(why.score, rel=1e-4)
    assert why.parts["reason"][0].endswith("above all after e11")


@pytest.mark.parametrize("kind", [SequencePaths, pytest.param(Lstm, marks=needs_torch)])
def test_the_contract_holds_with_times(kind, monkeypatch):
    edges, relation = testing._edges, testing.Relation
    monkeypatch.setattr(testing, "_edges", lambda mask, weight=None: replace(edges(mask, weight), time=weight))
    monkeypatch.setattr(testing, "Relation", lambda *ends, **more: relation(*ends, **more, timed=bool(more)))
    model = Lstm(dimensions=16, epochs=30) if kind is Lstm else kind()
    testing.check_model(model, capabilities=[testing.FoldsIn, testing.RelatesItems])
