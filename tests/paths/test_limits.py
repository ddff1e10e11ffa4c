"""What a path costs, and what happens to one that costs too much."""

import random
import tracemalloc

import numpy as np
import pytest

import pathrec
from pathrec._deadline import Deadline, TimeLimitError
from pathrec.algorithms import frontiers, node_scores, path_costs, path_counts
from pathrec.algorithms.frontiers import Follower, Tally
from pathrec.algorithms.path_counts import PathCounts
from tests.graphs import as_dataset, make_graph
from tests.paths import enumeration as slow
from tests.paths.test_engines import graph_of, hiding

MANY_LEVELS = "U(a)M(b)U(c)M(d)U(e)MU(e)M(d)U(c)M(b)U(a)M"


def dense_ratings(users=400, movies=300, levels=6):
    rng = np.random.default_rng(0)
    rows = [(u, m, rng.integers(levels)) for u, m in np.argwhere(rng.random((users, movies)) < 0.1)]
    return make_graph({"RATED": ("User", "Movie", rows)})


class Unasked:
    def count(self, *question):
        pytest.fail("The database was asked.")


@pytest.mark.parametrize("seed", range(8))
def test_walking_from_one_node_equals_enumeration(monkeypatch, seed):
    monkeypatch.setattr(node_scores, "_WORTH_KEEPING", -1)
    monkeypatch.setattr(frontiers, "_SPAN", 5 if seed % 2 else 1000)
    rng = random.Random(seed)
    edges = slow.random_edges(rng)
    counts = PathCounts(graph_of(edges))
    edges, counts = hiding(rng, edges, counts) if seed > 5 else (edges, counts)
    for mirrored in [True, False] * 2:
        path = slow.random_path(rng, mirrored)
        for measure in ["count", "pcrw", "hetesim", *["pathsim"] * mirrored]:
            expected = slow.measure(edges, path, measure)
            row = int(expected.sum(axis=1).argmax())
            found = node_scores.node_scores(counts, counts.path(path.text()), measure, row)
            np.testing.assert_allclose(found, expected[row], rtol=1e-12, err_msg=f"{measure} {path.text()}")


@pytest.mark.parametrize("seed", range(8))
def test_a_path_is_refused_or_stays_within_its_bounds_and_the_limit(monkeypatch, seed):
    rng = random.Random(seed)
    edges = slow.random_edges(rng)
    graph, limit = graph_of(edges), 12
    monkeypatch.setattr(path_costs, "MAX_COUNTS", limit)
    monkeypatch.setattr(frontiers, "_SPAN", 5)
    for _ in range(6):
        path, counts = slow.random_path(rng, False), PathCounts(graph)
        chain = counts.path(path.text()).chain.all_tied()
        sources, targets = (slow.NODES[path.types[end]] for end in (0, -1))
        held = np.array([np.count_nonzero([slow.atomic_counts(edges, path, x, y) for y in targets]) for x in sources])
        bounds, follower = counts.bounds(chain), Follower(graph, chain)
        assert (held <= bounds.counts).all()
        for row in range(len(sources)):
            list(follower.ends(np.array([row]), Tally(bounds.edges[row])))  # raises on one edge more
        try:
            assert counts.count(chain).nnz == held.sum() <= (limit if len(chain.steps) > 1 else np.inf)
        except pathrec.InputError:
            assert held.sum() > 0.9 * limit


@pytest.mark.parametrize("measure", ["pathsim", "hetesim"])
def test_many_variables_are_refused_before_anything_is_counted(monkeypatch, measure):
    monkeypatch.setattr(path_costs, "_SAMPLE_EDGES", 10**5)
    counts = PathCounts(dense_ratings(), Unasked())
    data, path = pathrec.Dataset(lambda: {"cypher": counts}), "U(a)M(b)U(c)M(d)U(e)MUM(e)U(d)M(c)U(b)M(a)U"
    for ask in (data.similar, lambda *question, measure: data.matrix(path, measure=measure, k=3)):
        with pytest.raises(pathrec.InputError, match="7,776 combinations of levels: tie fewer steps"):
            ask(path, 1, measure=measure)


def test_a_model_refuses_to_walk_with_many_variables():
    with pytest.raises(pathrec.InputError, match="Tie fewer steps"):
        as_dataset(dense_ratings()).train("pathscore", settings={"paths": [MANY_LEVELS]})


def test_the_estimate_finds_a_hub_that_holds_few_of_the_nodes(monkeypatch):
    monkeypatch.setattr(path_costs, "MAX_COUNTS", 30_000)
    monkeypatch.setattr(path_counts, "MatrixCounter", Unasked)
    rows = [(f"{item:05}", "hub" if 10 <= item < 210 else item) for item in range(10_000)]
    with pytest.raises(pathrec.InputError, match=r"half path IGI would hold about (49|50),\d\d\d counts"):
        as_dataset(make_graph({"IN": ("Item", "Genre", rows)})).matrix("IGIGI", k=1)


def test_a_loose_bound_refuses_nothing(monkeypatch):
    # Each item reaches the ten of its own group, by so many walks that its bound is all the items.
    monkeypatch.setattr(path_costs, "MAX_COUNTS", 5000)
    rows = [(item, f"{item // 10}-{tag}") for item in range(300) for tag in range(30)]
    data = as_dataset(make_graph({"HAS": ("Item", "Tag", rows)}))
    assert data._counts().bounds(data._counts().path("ITI").chain).counts.sum() == 300**2
    assert data.counts("ITI")["ITI"].matrix.nnz == 3000


def test_hetesim_through_a_hub_keeps_no_pairs_and_spares_the_database():
    items = range(20_000)
    relations = {"IN": ("Item", "Genre", [(i, i % 2) for i in items]), "HAS": ("Item", "Tag", [(0, "t"), (2, "t")])}
    counts = PathCounts(make_graph(relations), Unasked())
    tracemalloc.start()
    try:
        found = pathrec.Dataset(lambda: {"cypher": counts}).similar("ITIGI", 0, 10**30, measure="hetesim")
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()
    # Two of the 10,000 even items against all of them.
    assert sorted(map(int, found["id"])) == list(items[2::2])
    np.testing.assert_allclose(found["score"], (2 / 10_000) ** 0.5)


def test_counting_stops_at_a_deadline_and_keeps_nothing_half_made():
    data, question = as_dataset(dense_ratings(30, 30)), ("U(i)MUM(i)U", 1)
    with Deadline(0).applied(), pytest.raises(TimeLimitError):
        data.similar(*question)
    assert data.similar(*question).equals(as_dataset(dense_ratings(30, 30)).similar(*question))


@pytest.mark.parametrize("k", [1, 7, 100, 200])
def test_the_nearest_are_those_that_a_stable_sort_puts_first(k):
    data = as_dataset(dense_ratings(150, 30))
    expected = data.matrix("U(i)M(i)U", measure="count").matrix.toarray()
    np.fill_diagonal(expected, 0)
    np.put_along_axis(expected, np.argsort(-expected, axis=1, kind="stable")[:, k:], 0, axis=1)
    np.testing.assert_array_equal(data.matrix("U(i)M(i)U", measure="count", k=k).matrix.toarray(), expected)


@pytest.mark.parametrize("huge", [10**10, 10**30])
def test_a_huge_number_means_all(stored_films, huge):
    data = stored_films
    user, other = data.find("U", k=2)["id"]
    for ask in (
        lambda k: data.similar("UMU", user, k).to_dict(),
        lambda k: data._graph.connection.read(data.cypher("UMU", user, k)),
        lambda k: data.matrix("UMU", k=k).matrix.toarray().tolist(),
        lambda k: data.find("U", k=k).to_dict(),
        lambda k: data.paths_between(user, other, "U", "U", 2, k).paths.to_dict(),
        lambda k: data.subgraph("UMU", user, other, k).edges.to_dict(),
    ):
        assert ask(huge) == ask(1000)
