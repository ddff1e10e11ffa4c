import copy
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from pathrec import HopRec, InputError, TrainingError, _progress
from pathrec.algorithms.path_counts import PathCounts
from pathrec.jobs.experiment import prepare
from pathrec.models.hoprec.walks import Walker, with_defaults
from pathrec.models.paths import schema_paths
from pathrec.models.training import Checkpoints, Options, Training
from tests.graphs import as_dataset, make_graph

SMALL = {"dimensions": 32, "walks": 30_000}


def tastes(seed=0, shuffle=0):
    """Users, movies and genres in four groups by number. Languages say nothing; "new" has a friend, "m99" a genre."""
    rng = np.random.default_rng(seed)
    pairs = [(u, m) for u in range(120) for m in range(96) if rng.random() < (0.3 if u % 4 == m % 4 else 0.005)]
    rated = [(f"u{u:03}", f"m{m:02}", 1 + (u + m) % 5) for u, m in pairs]
    return make_graph(
        {
            "RATED": ("User", "Movie", [rated[n] for n in np.random.default_rng(shuffle).permutation(len(rated))]),
            "IN": ("Movie", "Genre", [(f"m{m:02}", m % 4) for m in [*range(96), 99]]),
            "SPOKEN": ("Movie", "Language", [(f"m{m:02}", m // 48) for m in range(96)]),
            "FRIEND": ("User", "User", [("new", "u001"), ("u002", "u006")]),
        },
        nodes={"User": ["alone"]},
        options={"FRIEND": {"symmetric": True}},
    )


def training(graph, **options):
    return Training(PathCounts(graph), Options(threads=1, **options))


def fitted(data, **settings):
    model = HopRec(**SMALL | settings)
    model.fit(data)
    return model


def draws(graph, paths=(), **settings):
    data = training(graph)
    walker = Walker(data, {data.counts.path(text): 1 for text in paths}, HopRec(**settings).settings)
    return walker.draw(40_000, np.random.default_rng(0))


def test_walks_follow_edges_and_stay_in_their_component():
    chain, apart = [(0, 0), (1, 0), (1, 1), (2, 1), (2, 2), (3, 2), (3, 3)], [(5, 5), (5, 6), (6, 6)]
    graph = make_graph({"LIKED": ("User", "Movie", chain + apart)}, nodes={"User": [4], "Movie": [4]})
    users, positives, negatives = draws(graph, orders=3)
    edges = graph.adjacency("LIKED").toarray()
    for order in range(3):
        reachable = np.linalg.matrix_power(edges @ edges.T, order) @ edges
        assert set(zip(users, positives[:, order], strict=True)) == set(zip(*reachable.nonzero(), strict=True))
    assert (edges.T @ edges)[positives[:, :-1], positives[:, 1:]].all()
    assert set(negatives.flat) == set(range(7))


@pytest.mark.parametrize("pooled", [True, False])
def test_pooled_negatives_are_few_in_a_batch_and_uniform_over_batches(monkeypatch, pooled):
    monkeypatch.setattr("pathrec.models.hoprec.walks._CACHE_BYTES", 0)
    monkeypatch.setattr("pathrec.models.hoprec.walks._POOL", 5)
    data = training(make_graph({"LIKED": ("User", "Movie", [(0, item) for item in range(20)])}))
    walker, rng = Walker(data, {}, HopRec(pool_negatives=pooled).settings), np.random.default_rng(0)
    batches = [walker.draw(10, rng)[2].ravel() for _ in range(2000)]
    assert (max(len(set(batch)) for batch in batches) <= 5) == pooled
    np.testing.assert_allclose(np.bincount(np.concatenate(batches)), 10_000, rtol=0.15)


def test_users_start_by_degree_and_events_count_by_confidence():
    events = {"BOUGHT": ("User", "Movie", [(0, 0), (1, 0)]), "VIEWED": ("User", "Movie", [(0, 0), (0, 1)])}
    users, positives, _ = draws(make_graph(events, interactions={"BOUGHT": 1, "VIEWED": 0.25}))
    assert np.mean(users == 0) == pytest.approx(1.25**0.75 / (1.25**0.75 + 1), abs=0.01)
    assert np.mean(positives[users == 0, 0] == 1) == pytest.approx(0.2, abs=0.01)


def test_a_tied_path_passes_only_through_users_who_agree():
    rated = [(0, 0, 5), (1, 0, 5), (1, 1, 3), (2, 0, 1), (2, 2, 3)]
    users, positives, _ = draws(make_graph({"RATED": ("User", "Movie", rated)}), ["U(i)M(j)UM|i=j"], orders=1)
    assert set(positives[users == 0, 1]) == {0, 1}


@pytest.mark.parametrize("items", [1, 3])
def test_training_ends_for_a_user_who_has_every_item(items):
    data = training(make_graph({"LIKED": ("User", "Movie", [(0, item) for item in range(items)])}))
    model = fitted(data)
    assert np.isfinite(model.scores(np.array([0]))).all()
    assert np.isfinite([part.contribution for part in model.explain(0, 0)]).all()


def test_one_thread_repeats_in_a_fresh_process_with_rows_in_another_order():
    script = "from tests.models.test_hoprec import *; print(fingerprint(shuffle=1))"
    other = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2], text=True)
    assert other.strip() == fingerprint() != fingerprint(seed=1)


def fingerprint(shuffle=0, seed=0):
    data, _ = prepare(PathCounts(tastes(shuffle=shuffle)), seed=seed, options=Options(seed, threads=1))
    return fitted(data, walks=None).scores(np.arange(5)).tobytes().hex()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATHREC_HOME", str(tmp_path_factory.mktemp("home")))
        model = HopRec(dimensions=32, paths=["UMGM", "UUM", "U(i)M(j)UM|i=j"], path_confidences=[1, 1, 0.2])
        yield as_dataset(tastes()).train(model, split="none", threads=2)


def test_paths_reach_a_user_and_an_item_without_interactions(run):
    assert {int(item[1:]) % 4 for item in run.recommend(["new"], k=5)["item"]} == {1}
    answers = run.predict([("new", "m01"), ("alone", "m01"), ("u003", "m99"), ("u004", "m99")])
    assert answers["fallback"].tolist() == [False, True, False, False]
    assert answers["score"][2] > answers["score"][3]
    assert {int(item[1:]) % 4 for item in run.related(["m99"], k=5)["item"]} == {3}


def test_explanations_name_the_history_and_the_paths(run):
    item = run.recommend(["u002"], k=1)["item"][0]
    why = run.explain("u002", item)
    parts = why.parts.set_index("source")["contribution"]
    assert parts.sum() == pytest.approx(why.score, abs=1e-4)
    assert parts["UMGM"] > 0 and abs(parts["unexplained"]) < 0.5 * why.score
    graph = tastes()
    history = graph.nodes("Movie").ids[graph.adjacency("RATED")[graph.nodes("User").rows(["u002"])].indices]
    named = why.evidence[why.evidence["kind"] != "rest"].groupby("source")["id"].agg(set)
    assert named["UUM"] == {"u006"}
    assert all(ids <= set(history) for ids in named.drop("UUM"))
    assert why.evidence.groupby("source")["contribution"].sum().to_numpy() == pytest.approx(parts[named.index])


def test_a_new_history_gets_the_items_of_its_group(run):
    assert {int(item[1:]) % 4 for item in run.recommend(history=["m02", "m06", "m10"], k=5)["item"]} == {2}
    assert not run.model.scores_for(sp.csr_array((1, 97))).any()


def test_paths_come_from_the_schema_and_are_kept_if_they_help(caplog):
    graph = tastes()
    assert [path.short for path in schema_paths(graph.schema, shortest=True)] == ["UMGM", "UMLM", "UUM"]
    data, _ = prepare(PathCounts(graph), options=Options(threads=1))
    with caplog.at_level("INFO"):
        chosen = fitted(data).settings
    assert chosen.paths == [data.counts.path("UMGM").long] and "Walking along UMGM" in caplog.text
    assert fitted(data, paths=[]).settings.paths == fitted(data, preset="published").settings.paths == []
    useful, useless = fitted(data, paths=["UMGM", "UMLM"]).settings.path_confidences
    assert useful > 3 * useless > 0


def test_a_strong_path_replaces_the_second_order_unless_orders_are_given():
    data = training(tastes())

    def orders(confidence, **given):
        return with_defaults(data, HopRec(**given).settings, {data.counts.path("UMGM"): confidence}).orders

    assert (orders(0.7), orders(0.3), orders(0.7, orders=2), orders(0.7, preset="published")) == (1, 2, 2, 3)


def test_the_default_stops_on_validation_and_then_learns_its_rows():
    curve = []
    data, _ = prepare(PathCounts(tastes()), "none", options=Options(threads=1, record=curve.append))
    model = fitted(data, walks=None, paths=[])
    checked = [point for point in curve if "validation" in point]
    assert checked[-1]["step"] < model.settings.walks == curve[-1]["step"] and "validation" not in curve[-1]
    assert curve[-1]["loss"] < curve[0]["loss"]
    assert data.validation.score(model.scores) > 1.5 * max(point["validation"] for point in checked)


def test_the_spectral_start_knows_the_groups_before_any_walk():
    data = training(tastes())
    users = data.graph.nodes("User").rows([f"u{user:03}" for user in range(120)])

    def fitting(start):
        best = fitted(data, walks=1, start=start, paths=[]).scores(users).argmax(axis=1)
        return np.mean(best % 4 == np.arange(120) % 4)

    assert fitting("spectral") > 0.9 and fitting("random") < 0.4


def test_training_goes_on_while_validation_improves():
    data, _ = prepare(PathCounts(tastes()), options=Options(threads=1))
    lengths = []
    for scores in [0.1, 0.1], [0.1, 0.2, 0.3, 0.3]:
        left = iter(scores)
        validation = replace(data.validation, included=True, score=lambda _, left=left: next(left))
        lengths.append(fitted(replace(data, validation=validation), walks=None, paths=[]).settings.walks)
        assert not list(left)
    assert lengths[1] > 2 * lengths[0]


def marked(marks, stop_after=None, **more):
    """Data whose validation gives these marks in turn. `seen` collects the scores that were marked."""
    seen, options = [], Options(threads=1, should_stop=lambda: len(seen) == stop_after)
    data, _ = prepare(PathCounts(tastes()), "none", options=options)

    def score(scores):
        seen.append(scores(np.arange(5)))
        return marks[len(seen) - 1]

    return replace(data, validation=replace(data.validation, included=False, score=score, **more)), seen


@pytest.mark.parametrize(
    ("marks", "best", "walks"),
    [([0.1, 0.2], 1, 32_000), ([0.2, 0.1], 0, 20_000), ([0.1, 0.1, 0.3, 0.2], 2, 36_571)],
    ids=["while validation improves", "after it fell", "while the step falls"],
)
def test_a_stopped_fit_keeps_the_best_that_it_measured(marks, best, walks):
    data, seen = marked(marks, stop_after=len(marks))
    model = fitted(data, walks=None, paths=[])
    assert len(seen) == len(marks) and model.settings.walks == walks
    walked = np.diff(data.interactions.indptr)[:5] > 0
    np.testing.assert_array_equal(model.scores(np.arange(5))[walked], seen[best][walked])


def test_past_the_deadline_the_search_for_a_length_ends_and_the_step_still_falls():
    data, _ = marked(np.arange(1, 20), deadline=0)
    assert fitted(data, walks=None, paths=[], steady=0.5).settings.walks == 2 * 20_000


class Kept(Checkpoints):
    def __init__(self, start=None):
        self.start, self.states = start, []

    def latest(self):
        return self.start

    def offer(self, state, now=False):
        self.states.append(copy.deepcopy(state()))


def test_a_resumed_run_ends_where_an_unbroken_one_does():
    def scores(checkpoints):
        data, _ = prepare(PathCounts(tastes()), "none", options=Options(threads=1, checkpoints=checkpoints))
        return fitted(data, walks=None).scores(np.arange(5))

    expected = scores(whole := Kept())
    for done in 1, len(whole.states) - 2:
        np.testing.assert_array_equal(scores(rest := Kept(whole.states[done - 1])), expected)
        assert len(rest.states) == len(whole.states) - done


def test_an_interrupt_ends_a_long_run(monkeypatch):
    def interrupt(walks):
        if walks:
            raise KeyboardInterrupt

    monkeypatch.setattr(_progress, "_display", lambda *stage: nullcontext(interrupt))
    with pytest.raises(KeyboardInterrupt):
        fitted(Training(PathCounts(tastes()), Options(threads=2)), walks=10**12)


def test_divergence_is_an_error():
    with pytest.raises(TrainingError, match="lower learning rate"):
        fitted(training(tastes()), learning_rate=100, user_decay=1)


def test_the_published_settings_give_way_to_named_ones():
    settings = HopRec(preset="published", walks=60_000_000).settings
    assert (settings.dimensions, settings.learning_rate, settings.steady, settings.walks) == (120, 0.025, 0, 60_000_000)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"orders": 0}, "orders=0"),
        ({"negatives": 64}, "negatives=64"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"preset": "paper"}, "published"),
        ({"paths": ["UMGM"], "path_confidences": [1, 1]}, "one for each path"),
        ({"paths": ["UMU"]}, "from User to Movie, such as UMGM"),
        ({"paths": ["UMGM", "User-Movie-Genre-Movie"]}, "twice"),
    ],
)
def test_bad_settings_are_refused(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        fitted(training(tastes()), **settings)
