from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from pathrec.graph_schema.nodes import Nodes
from tests.graphs import as_dataset, make_graph


@pytest.fixture(scope="session")
def rows():
    """Users 0 to 59 rate the movies of their own third of 0 to 44."""
    random = np.random.default_rng(0)
    alike = np.arange(60)[:, None] % 3 == np.arange(45) % 3
    pairs = np.argwhere(alike & (random.random(alike.shape) < 0.6))
    return [(str(user), f"m{movie}", int(random.integers(1, 4) + movie % 3)) for user, movie in pairs]


@pytest.fixture(scope="session")
def graph(rows):
    years = {"Movie": {"year": {f"m{movie}": 1980 + movie for movie in range(44)}}}
    graph = make_graph({"RATED": ("User", "Movie", rows)}, name="movies", nodes={"User": ["idle"]}, properties=years)
    ids = graph.nodes("Movie").ids
    named = Nodes("Movie", ids, np.array([f"=Film {id[1:]}" for id in ids], object))
    return replace(graph, node_tables={**graph.node_tables, "Movie": named})


@pytest.fixture
def movies(graph, monkeypatch):
    return found_by_commands(graph, monkeypatch)


def found_by_commands(graph, monkeypatch):
    """A data set in memory, which commands find too."""
    dataset = as_dataset(graph)
    database = SimpleNamespace(dataset={graph.name: dataset}.__getitem__)
    monkeypatch.setattr("pathrec.connect", lambda: nullcontext(database))
    return dataset


@pytest.fixture(scope="session")
def rich_graph(rows):
    """Genres tell which movies a user rates; directors tell nothing."""
    genres = [(f"m{movie}", movie % 3) for movie in range(45)]
    directors = [(f"m{movie}", movie // 9) for movie in range(45)]
    relations = {"RATED": ("User", "Movie", rows), "IN": ("Movie", "Genre", genres)}
    return make_graph(relations | {"BY": ("Movie", "Director", directors)}, name="rich")


@pytest.fixture
def rich(rich_graph, monkeypatch):
    return found_by_commands(rich_graph, monkeypatch)
