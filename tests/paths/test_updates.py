"""Counts that were updated after some writes equal those counted afresh."""

import random

import numpy as np
import pytest

from pathrec.algorithms.path_counts import MatrixCounter, PathCounts
from pathrec.graph_schema.graph import Changed
from tests.paths import enumeration as slow
from tests.paths.test_engines import graph_of


def changed_at_random(rng, edges, monkeypatch):
    """Adds a user and a movie, changes a year, and adds, sets or deletes two pairs."""
    new = {letter: f"z{len(slow.NODES[letter])}" for letter in "UM"}
    monkeypatch.setattr(slow, "NODES", {k: [*ids, new[k]] if k in new else ids for k, ids in slow.NODES.items()})
    monkeypatch.setattr(slow, "YEARS", slow.YEARS | {"7": 4000 - slow.YEARS["7"]})
    pairs = {}
    for name in rng.sample(list(edges), 2):
        source, target, weighted, symmetric = slow.RELATIONS[name]
        pair = rng.choice(slow.NODES[source]), rng.choice(slow.NODES[target])
        pairs[name] = pair = tuple(sorted(pair)) if symmetric else pair
        if pair in list(edges[name])[:3]:  # these hold the levels
            continue
        edges[name][pair] = rng.choice([1, 2, 3]) if weighted else None
        if rng.random() < 0.3:
            del edges[name][pair]
    graph = graph_of(edges)

    def rows(letter, *ids):
        return graph.nodes(slow.TYPES[letter]).rows(ids)

    ends = {name: tuple(map(rows, slow.RELATIONS[name][:2], pair)) for name, pair in pairs.items()}
    return graph, Changed(ends, {"User": rows("U", new["U"]), "Movie": rows("M", new["M"], "7")})


class Unused:
    def count(self, *_):
        raise AssertionError("An update leaves the engine alone.")


@pytest.mark.parametrize("seed", range(8))
def test_updated_counts_equal_fresh_ones(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    edges = slow.random_edges(rng)
    graph, texts = graph_of(edges), [slow.random_path(rng, False).text() for _ in range(5)]
    monkeypatch.setattr(type(graph), "lineage", "one")
    for position in range(3):
        if position:
            graph, changed = changed_at_random(rng, edges, monkeypatch)
            graph.position, graph.changed_since = position, {position - 1: changed}.get
        counts = PathCounts(graph, Unused() if position else None, tmp_path)
        for number, text in enumerate(texts):
            chain, walk = counts.path(text).chain, number == 0
            fresh = MatrixCounter().count(graph, chain, walk, None)
            np.testing.assert_array_equal(counts.count(chain, walk).toarray(), fresh.toarray(), text)
        assert {file.stem[-1] for file in tmp_path.glob("*.npz")} == {str(position)}
