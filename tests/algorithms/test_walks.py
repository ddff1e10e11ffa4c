from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp

from pathrec import InputError
from pathrec.algorithms import hops
from pathrec.algorithms._walk_kernel import alias_table
from pathrec.algorithms.hops import path_steps
from pathrec.algorithms.path_counts import PathCounts
from pathrec.algorithms.walks import Sampler, transitions, uniform
from tests.graphs import make_graph


@pytest.mark.parametrize("seed", range(20))
def test_an_alias_table_holds_each_rows_probabilities(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 4, (30, 25)) if seed % 2 else rng.lognormal(0, 3, (30, 25))
    weights = sp.csr_array((values * (rng.random((30, 25)) < rng.random((30, 1)))).astype(np.float32))
    table = alias_table(weights.indptr.astype(np.int64), weights.indices, weights.data)
    for row, expected in enumerate(weights.toarray().astype(float)):
        own, other, chance = table[weights.indptr[row] : weights.indptr[row + 1]].T
        held = np.bincount(own, chance / 2**31, 25) + np.bincount(other, 1 - chance / 2**31, 25)
        np.testing.assert_allclose(held, len(own) * expected / (expected.sum() or 1), atol=1e-6)


@pytest.mark.parametrize("first", [[1, 0, 1, 1], [1, 0, 2, 7]], ids=["even", "weighted"])
def test_draws_follow_the_weights_and_dead_ends_stay_dead(first):
    sampler, rng = Sampler(sp.csr_array(np.array([first, [0, 0, 0, 0], [0, 5, 0, 0]]))), np.random.default_rng(0)
    drawn = sampler(np.zeros(100_000, np.int32), rng)
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), np.array(first) / sum(first), atol=0.006)
    assert sampler(np.array([1, -1, 2], np.int32), rng).tolist() == [-1, -1, 1]


def test_uniform_draws_cover_every_pair_evenly():
    drawn = uniform(7, (50_001, 3), np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(7 * drawn[:, 0] + drawn[:, 1]) / len(drawn), 1 / 49, atol=0.003)


@pytest.mark.parametrize(("exponent", "expected"), [(0, [1 / 2, 1 / 2]), (1, [3 / 4, 1 / 4]), (-1, [1 / 4, 3 / 4])])
def test_the_next_node_is_drawn_by_a_power_of_its_degree(exponent, expected):
    (step,) = transitions([sp.csr_array(np.array([[1, 1], [1, 0], [1, 0]]))], exponent)
    np.testing.assert_allclose(step.toarray()[0], expected)


def test_a_walk_takes_no_step_from_which_it_could_not_finish():
    first, _ = transitions([sp.csr_array(np.array([[1, 1], [0, 1]])), sp.csr_array(np.array([[1], [0]]))], 0)
    assert first.toarray().tolist() == [[1, 0], [0, 0]]


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    rated = [(user, movie, rng.integers(1, 6)) for user in range(9) for movie in range(8) if rng.random() < 0.5]
    genres = [(movie, genre) for movie in range(8) for genre in range(3) if rng.random() < 0.4]
    return PathCounts(make_graph({"RATED": ("User", "Movie", rated), "IN": ("Movie", "Genre", genres)}))


@pytest.mark.parametrize(
    "text",
    [
        "UMGM",
        "U(>=4)M(>=4)U(>=4)M",
        "U(i)M(j)UM|i=j",
        "U(i)MGM(j)U(5)M|abs(i-j)<=1",
        "U(i)M(j)U(k)M|i<j and j<=k",
        "UM(i)U(j)M|i!=j",
    ],
)
def test_the_steps_multiply_to_the_paths_counts(counts, text):
    path = counts.path(text)
    expected = counts.similarity(path, "count").rows(np.arange(9))
    assert expected.any()
    np.testing.assert_array_equal(reduce(lambda a, b: a @ b, path_steps(counts.graph, path)).toarray(), expected)


def test_too_many_copies_of_a_step_are_refused(counts, monkeypatch):
    monkeypatch.setattr(hops, "MAX_STEP_SIZE", 100)
    with pytest.raises(InputError, match="Tie fewer steps"):
        path_steps(counts.graph, counts.path("U(i)M(j)UM|i=j"))
