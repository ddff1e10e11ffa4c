from dataclasses import replace

import numpy as np
import pytest

from pathrec.graph_schema.nodes import Nodes
from tests.graphs import as_dataset, make_graph
from tests.web.names import DATASET, MARKUP, ODD_ITEMS, ODD_USERS


@pytest.fixture(scope="session")
def ratings():
    """Thirty users, who rate mostly the films of their own third. User "0" has rated every odd film."""
    random = np.random.default_rng(0)
    users, films = [*map(str, range(26)), *ODD_USERS], [*(f"m{number}" for number in range(26)), *ODD_ITEMS]
    chance = np.where(np.arange(30)[:, None] % 3 == np.arange(30) % 3, 0.8, 0.15)
    chance[0, 26:] = 1
    return [(users[u], films[m], int(random.integers(1, 6))) for u, m in np.argwhere(random.random((30, 30)) < chance)]


@pytest.fixture(scope="session")
def graph(ratings):
    films = sorted({film for _, film, _ in ratings})
    graph = make_graph(
        {
            "RATED": ("User", "Movie", ratings),
            "IN_GENRE": (
                "Movie",
                "Genre",
                [(film, ["drama", "comedy", MARKUP][at % 3]) for at, film in enumerate(films)],
            ),
            "FRIEND": ("User", "User", [("0", "1"), ("1", "2"), ("2", "2")]),
        },
        name=DATASET,
        nodes={"User": ["idle"]},
        properties={"Movie": {"year": {film: 1990 + at for at, film in enumerate(films)}}},
        features={
            ("Movie", name): np.random.default_rng(len(name)).random((30, 4), "f") for name in ["plot", "poster"]
        },
        options={"FRIEND": {"symmetric": True}},
    )
    ids = graph.nodes("Movie").ids
    names = np.array([f"Film {id[1:]}" if id not in ODD_ITEMS else f"{MARKUP} {id}" for id in ids], object)
    return replace(graph, node_tables={**graph.node_tables, "Movie": Nodes("Movie", ids, names)})


@pytest.fixture
def films(graph):
    """The data set in memory, for training runs."""
    return as_dataset(graph)


@pytest.fixture(scope="module")
def stored(module_db, graph):
    """The data set in Neo4j."""
    return module_db._write(graph)
