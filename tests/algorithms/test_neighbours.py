import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from pathrec.algorithms.blocks import Threads
from pathrec.algorithms.neighbours import nearest, normalised


def cosines(vectors):
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    units = vectors / np.where(lengths > 0, lengths, 1)
    return units @ units.T


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([1, 3, 40, 333, 700]), st.integers(1, 8))
def test_the_largest_positive_cosines_are_kept(seed, rows, k):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(rows, 6)) * (random.random((rows, 1)) > 0.1)
    graph, recall = nearest(vectors, k, Threads(2))
    expected = cosines(vectors).clip(0)
    found = graph.toarray()
    np.testing.assert_allclose(np.sort(found)[:, -k:], np.sort(expected)[:, -k:], atol=1e-5)
    np.testing.assert_allclose(found[found > 0], expected[found > 0], atol=1e-5)
    assert np.diff(graph.indptr).max() <= k and recall is None


def test_zero_and_opposite_rows_are_no_neighbours_at_any_scale():
    vectors = np.array([[1e30, 0], [-1, 0], [0, 0], [1e-30, 1e-30]], np.float32)
    half = 0.5**0.5
    expected = [[1, 0, 0, half], [0, 1, 0, 0], [0, 0, 0, 0], [half, 0, 0, 1]]
    np.testing.assert_allclose(nearest(vectors, 10, Threads(1))[0].toarray(), expected, atol=1e-6)
    assert nearest(np.zeros((3, 2)), 10, Threads(1))[0].nnz == 0


def test_a_row_is_its_own_neighbour_among_many_equal_ones():
    graph, _ = nearest(np.ones((30, 4)), 3, Threads(1))
    assert (graph.diagonal() > 0.99).all() and graph.nnz == 90


def test_normalising_divides_by_the_roots_of_both_row_sums():
    graph = sp.csr_array(np.array([[1.0, 3, 0], [0, 7, 2], [0, 0, 0]]))
    np.testing.assert_allclose(normalised(graph).toarray(), [[1 / 4, 3 / 6, 0], [0, 7 / 9, 2 / 3], [0, 0, 0]], 1e-6)


def test_the_index_reports_its_true_recall():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(3000, 5)) * (random.random((3000, 1)) > 0.05)
    exact, _ = nearest(vectors, 10, Threads(1))
    found, reported = nearest(vectors, 10, Threads(1), exact_up_to=1000)
    assert reported >= 0.95
    assert exact.multiply(found).nnz / exact.nnz == pytest.approx(reported, abs=0.015)


def test_vectors_that_defeat_the_index_get_an_exact_search():
    vectors = np.random.default_rng(0).normal(size=(1200, 64))
    found, reported = nearest(vectors, 10, Threads(1), exact_up_to=0)
    assert reported is None and (found != nearest(vectors, 10, Threads(1))[0]).nnz == 0


def test_the_index_copes_with_few_distinct_rows_and_gives_the_same_on_any_threads():
    random = np.random.default_rng(0)
    vectors = np.vstack([np.ones((900, 4)), random.normal(size=(40, 4)).repeat(8, axis=0)])
    found, reported = nearest(vectors, 5, Threads(1), exact_up_to=0)
    assert reported == 1 and (np.diff(found.indptr) == 5).all() and (found.diagonal() > 0).all()
    np.testing.assert_allclose(found.data, cosines(vectors)[found.nonzero()], atol=1e-5)
    np.testing.assert_allclose(found.data, 1, atol=1e-5)
    assert (found != nearest(vectors, 5, Threads(3), exact_up_to=0)[0]).nnz == 0
