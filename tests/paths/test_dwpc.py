"""DWPC on long paths that repeat node types, against a list of their instances."""

import itertools

import numpy as np
import pytest

from pathrec import InputError
from tests.graphs import as_dataset, make_graph

SIZES = {"A": 6, "B": 5, "C": 4, "D": 3}


def random_graph(seed):
    random = np.random.default_rng(seed)
    joined = {a + b: random.random((SIZES[a], SIZES[b])) < 0.6 for a, b in itertools.combinations(SIZES, 2)}
    within = np.triu(random.random((6, 6)) < 0.7)  # with loops
    relations = {name: (*name, np.argwhere(mask).tolist()) for name, mask in (joined | {"AA": within}).items()}
    nodes = {name: range(size) for name, size in SIZES.items()}
    graph = make_graph(relations, nodes=nodes, options={"AA": {"symmetric": True}})
    return graph, joined | {name[::-1]: mask.T for name, mask in joined.items()} | {"AA": within | within.T}


def listed(masks, types):
    instances = [([(types[0], node)], 1.0) for node in range(SIZES[types[0]])]
    for one, other in itertools.pairwise(types):
        mask = masks[one + other]
        instances = [
            ([*nodes, (other, end)], weight * (mask[nodes[-1][1]].sum() * mask[:, end].sum()) ** -0.4)
            for nodes, weight in instances
            for end in np.flatnonzero(mask[nodes[-1][1]])
            if (other, end) not in nodes
        ]
    total = np.zeros((SIZES[types[0]], SIZES[types[-1]]))
    for nodes, weight in instances:
        total[nodes[0][1], nodes[-1][1]] += weight
    return total


@pytest.mark.parametrize(
    "path", ["AB", "ABA", "ABAB", "BAAB", "AAAAA", "ABCBA", "ABCABC", "ABABAB", "CAAAB", "ABACAD", "DCDCDCD"]
)
def test_it_equals_the_sum_over_instances_without_repeats(path):
    graph, masks = random_graph(len(path))
    data, expected = as_dataset(graph), listed(masks, path)
    assert expected.any() or path == "DCDCDCD"  # which needs four of the three D
    np.testing.assert_allclose(data.matrix(path, measure="dwpc").matrix.toarray(), expected, rtol=1e-10)
    found = data.similar(path, 1, measure="dwpc").set_index("id")["score"].to_dict()
    assert found == pytest.approx({str(end): score for end, score in enumerate(expected[1]) if score})


@pytest.mark.parametrize("path", ["AAAAAA", "ABCDACBD"])
def test_a_shape_that_cannot_be_exact_is_refused(path):
    data = as_dataset(random_graph(0)[0])
    assert "dwpc" not in data.path(path).measures
    with pytest.raises(InputError, match="cannot be computed exactly"):
        data.similar(path, 1, measure="dwpc")
