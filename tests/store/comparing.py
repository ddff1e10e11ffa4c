"""Shared by the store's tests: a graph with everything in it, and reading one back from Neo4j itself."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

import pathrec
from pathrec._files import home
from pathrec.graph_schema.schema import Feature
from tests.graphs import as_dataset, make_graph
from tests.loaders import reading

ITEMS = ["007", "1e3", "7", "7.0", "NA"]
RATINGS = [
    ("ann", "007", 2, 10),
    ("ann", "007", 5, 30),
    ("ann", "007", 4, 20),
    ("ann", "7", 3.5, 11.25),
    ("bob", "7", 3.5, 12),
    ("bob", "7.0", 1, 13),
    ("b\N{GRINNING FACE}", "1e3", 2, 14),
    ("b\N{GRINNING FACE}", "NA", 2, 15),
]


def small(name="test", ratings=RATINGS, **more):
    return make_graph({"RATED": ("User", "Movie", ratings)}, name=name, **more)


def full():
    graph = make_graph(
        {
            "RATED": ("User", "Movie", RATINGS),
            "FRIEND": ("User", "User", [("bob", "ann"), ("ann", "bob"), ("bob", "bob")]),
            "TAGGED": ("Movie", "Genre", []),
        },
        nodes={"User": ["loner"]},
        properties={
            "Movie": {
                "id": {"7": 2**62 + 1},
                "price": {"007": 0.1, "NA": 3.0},
                "in_stock": {"7": False, "NA": True},
                "name": {"1e3": "", "7": "NaN"},
            }
        },
        features={
            ("Movie", "plot"): np.arange(15, dtype=np.float32).reshape(5, 3) * np.float32([[0], [1], [1], [1], [0.1]])
        },
        options={"FRIEND": {"symmetric": True}, "RATED": {"columns": ("time",), "repeats": "mean"}},
    )
    events = graph.edges("RATED").unmerged()
    parts = np.array([f"part {time:g}" for time in events.time], object)
    graph.edge_tables["RATED"] = replace(events, columns={"time": parts}).merged("mean")
    movies = graph.nodes("Movie")
    graph.node_tables["Movie"] = replace(movies, names=np.array(["Bond", "1e3", "Se7en", "'\"\n", "NA"], object))
    graph.feature_tables["Movie", "near"] = sp.csr_array(
        np.float32([0.5, 1, 2, 3, 4]) * np.eye(5, k=1, dtype=np.float32)
    )
    graph.schema.node_types["Movie"].features["near"] = Feature("graph")
    return graph


def from_neo4j(name):
    """The stored graph, with no copy on disk to answer for it."""
    shutil.rmtree(home() / "copies", ignore_errors=True)
    return pathrec.connect().dataset(name)._graph


def assert_same(found, expected):
    """Apart from the order of rows."""
    found = found.in_id_order()
    assert found.schema == expected.schema
    for name, kind in expected.schema.node_types.items():
        assert found.size(name) == expected.size(name)
        assert found.nodes(name).ids.tolist() == expected.nodes(name).ids.tolist()
        assert found.nodes(name).names.tolist() == expected.nodes(name).names.tolist()
        pd.testing.assert_frame_equal(found.properties(name), expected.properties(name), check_exact=True)
        for feature in kind.features:
            pair = [graph.feature(name, feature) for graph in (found, expected)]
            np.testing.assert_array_equal(*(x.toarray() if sp.issparse(x) else x for x in pair), strict=True)
    for name in expected.schema.relations:
        assert found.edge_count(name) == expected.edge_count(name)
        assert listed(found.edges(name)) == listed(expected.edges(name))


def listed(edges):
    if edges is None:
        return None
    arrays = [edges.source, edges.target, edges.weight, edges.time, *edges.columns.values()]
    return [None if array is None else (array.dtype, repr(array.tolist())) for array in arrays], listed(edges.events)


def edges(dataset, relation="RATED"):
    return reading.edges(as_dataset(dataset._graph.in_id_order()), relation)


def nodes(dataset, node_type="Item"):
    return reading.nodes(as_dataset(dataset._graph.in_id_order()), node_type)


@contextmanager
def writing(write):
    """Calls `write` over and over in another thread."""
    stop = threading.Event()

    def keep_writing():
        while not stop.is_set():
            write()

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(keep_writing)
        try:
            yield
        finally:
            stop.set()
    writer.result()


def count(db, pattern):
    return db._connection.read(f"MATCH {pattern} RETURN count(*)")[0][0]


def published(db, tag, id, part="recommendations"):
    """What an application gets from the printed Cypher."""
    [query] = db.published().query("tag == @tag and part == @part")["cypher"]
    return db._connection.read(query, id=id)


def manifest(folder, rows):
    """A manifest for rows of user, movie and rating."""
    (folder / "ratings.csv").write_text("user,movie,rating\n" + rows)
    (folder / "test.toml").write_text(
        'name = "test"\n[nodes.User]\n[nodes.Movie]\n[[relations]]\ntype = "RATED"\nfile = "ratings.csv"\n'
        'from = { node = "User", column = "user" }\nto = { node = "Movie", column = "movie" }\nweight = "rating"\n'
    )
    return folder / "test.toml"
