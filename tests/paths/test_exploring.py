"""Finding nodes and paths, and the walks between two nodes."""

import random

import numpy as np
import pytest

from pathrec import InputError, NotFoundError
from pathrec.algorithms.exploration import estimator, joiner
from pathrec.graph_schema.lookup import find_node
from pathrec.graph_schema.nodes import Nodes
from tests.graphs import as_dataset, make_graph
from tests.paths import enumeration as slow
from tests.paths.test_engines import graph_of

NAMES = {"007": "Bond", "1042": "Route 42", "7": "007", "Ang Lee": "Ang Lee", "a": "Heat", "b": "HEAT", "u12": "u12"}
NODES = Nodes("Movie", np.array(list(NAMES), object), np.array(list(NAMES.values()), object))


@pytest.mark.parametrize(
    ("wanted", "id"),
    [(7, "7"), (7.0, "7"), (np.int8(7), "7"), ("007", "007"), ("42 rou", "1042"), ("HEAT", "b"), ("lee", "Ang Lee")],
)
def test_a_node_by_id_or_name(wanted, id):
    assert NODES.ids[find_node(NODES, wanted)] == id


@pytest.mark.parametrize(
    ("wanted", "hint"), [(42, "Route 42"), ("u1", "u12"), ("ruote", "Route 42"), ("", "Some that")]
)
def test_a_near_miss_is_never_taken(wanted, hint):
    with pytest.raises(NotFoundError, match=hint):
        find_node(NODES, wanted)


def test_an_ambiguous_name_gets_a_list():
    with pytest.raises(InputError, match=r"fits 2 Movie nodes\. Give an id:\n  a  Heat\n  b  HEAT"):
        find_node(NODES, "heat")


def test_find(films):
    assert films.find("M", "STORY").to_dict("list") == {
        "id": ["1", "2"],
        "name": ["Toy Story", "Toy Story 2"],
        "near": [False, False],
    }
    assert films.find("Movie", 2)["id"].tolist() == ["2", "6"]
    assert films.find("M", "the matirx").to_dict("records") == [{"id": "3", "name": "The Matrix", "near": True}]
    assert films.find("M", "zzzz").empty
    assert len(films.find("M", k=4)) == 4


def test_the_types_of_two_nodes_are_worked_out(films):
    def types(*pair, **given):
        found = films.paths_between(*pair, **given)
        return found.node["type"], found.other["type"]

    assert types(1, 42) == ("User", "User")
    assert types("matrix", 1) == ("Movie", "Movie")
    assert types(1, "fiction", source="M") == ("Movie", "Genre")
    assert types(42, 1, target="Movie") == ("User", "Movie")
    with pytest.raises(NotFoundError, match="Did you mean:\nGenre:\n  Crime"):
        types(42, "crine")


def test_a_rare_link_outranks_a_common_one():
    relations = {
        "IN": ("Movie", "Genre", [(movie, "all") for movie in range(10)]),
        "BY": ("Movie", "Director", [(movie, movie // 2) for movie in range(10)]),
    }
    found = as_dataset(make_graph(relations)).paths_between(0, 1, max_length=2).paths
    assert found["path"].tolist() == ["MDM", "MGM"]
    np.testing.assert_allclose(found[["count", "pcrw", "lift"]], [[1, 0.5, 5], [1, 0.1, 1]])


@pytest.mark.parametrize("seed", range(4))
def test_following_equals_enumeration(seed):
    rng = random.Random(seed)
    edges = slow.random_edges(rng)
    data = as_dataset(graph_of(edges))
    counts = data._counts()
    for number in range(12):
        path = slow.random_path(rng, number % 3 == 0)
        chain = counts.path(path.text()).chain
        count, chance = slow.measure(edges, path, "count"), slow.measure(edges, path, "pcrw")
        x, y = np.unravel_index(count.argmax(), count.shape)
        lift = chance[x, y] and chance[x, y] / chance[:, y].mean()
        assert joiner(counts, x, y)(chain) == pytest.approx((count[x, y], chance[x, y], lift))
        assert estimator(counts)(chain).reached == pytest.approx((count > 0).mean())

        ends = slow.NODES[path.types[0]][x], slow.NODES[path.types[-1]][y]
        walks = [nodes for nodes, _, _ in slow._walks(edges, path, ends[0], len(path.steps)) if nodes[-1] == ends[1]]
        expected = {(at, walk[at], walk[at + 1]) for walk in walks for at in range(len(path.steps))}
        whole, part = (data.subgraph(path.text(), *ends, max_nodes) for max_nodes in (1000, 6))
        assert whole.shown == whole.count == part.count == len(walks)
        assert set(map(tuple, whole.edges[["step", "source", "target"]].to_numpy())) == expected
        assert len(part.nodes) <= 6
        assert bool(part.shown) == bool(walks)
        for step, source, target, relation, direction, value in part.edges.to_numpy():
            assert (step, source, target) in expected
            pair = {1: (source, target), -1: (target, source), 0: tuple(sorted([source, target]))}[direction]
            assert edges[relation][pair] == (None if np.isnan(value) else value)


def test_estimates_from_a_sample_are_close():
    rng = np.random.default_rng(0)
    rows = [(user, movie) for user in range(1000) for movie in rng.integers(0, 800, rng.integers(1, 12))]
    data = as_dataset(make_graph({"SAW": ("User", "Movie", rows)}))
    listed = data.paths("U", "U").set_index("path")
    pairs = data.matrix("UMU").matrix.nnz
    assert listed.loc["UMU", "cost"] == pytest.approx(data._graph.edge_count("SAW"), abs=1)
    assert listed.loc["UMU", "reached"] == pytest.approx(pairs / 1000**2, rel=0.2)
    assert listed.loc["UMUMU", "megabytes"] == pytest.approx(pairs * 12 / 2**20, rel=0.2)


def test_too_many_paths_are_refused():
    data = as_dataset(graph_of(slow.random_edges(random.Random(0))))
    with pytest.raises(InputError, match="more than 20,000 paths"):
        data.paths(max_length=12)
