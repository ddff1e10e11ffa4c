"""A graph with every kind of value that a CSV file could mangle, and all that a database holds, as text."""

from dataclasses import replace

import numpy as np

from tests.graphs import make_graph

TEXTS = [" ", " a ", '"', '""', '"a"', 'a"', "\\", '\\"', "a,b", ";", "\n", "a\r\nb", "\r", "\t", "a\0", "\ufeffa"]
TEXTS += ["\N{GRINNING FACE}", "null", "NaN", "\x1f", "\u2028", "\\n", '"\n"']
NAMES = [" a ", 'a"b', "a,b", "a:int", ":ID", "a[]", "`a`", "a\\", "é"]
FLOATS = [0.1, -0.0, 1e300, 5e-324, np.inf, -np.inf, 1e21, 123456789.12345679, 3.0]
ODD = "a`b \"c' \n\\u0060,;"


def hostile(name):
    rows = [(id, "x", FLOATS[at % 4], time) for at, id in enumerate(TEXTS) for time in (1.5, np.nan)]
    rows += [(TEXTS[0], "y", np.nan, np.nan), (TEXTS[1], "y", 2, 1.7e9)]
    values = {"text": ["", *TEXTS], "float": FLOATS, "int": [2**63 - 1, -(2**63), 0], "bool": [True, False]}
    vectors = np.random.default_rng(0).normal(size=(len(TEXTS), 3)).astype(np.float32)
    vectors[::2] = 0
    graph = make_graph(
        {"RATED": ("User", ODD, rows), ODD: (ODD, ODD, [("x", "y"), ("y", "y")]), "NONE": ("User", "Nobody", [])},
        name=name,
        properties={
            "User": {key: dict(zip(TEXTS, held, strict=False)) for key, held in values.items()}
            | {key: {TEXTS[0]: key} for key in NAMES}
        },
        features={("User", "a:b"): vectors},
        options={"RATED": {"columns": ("note",), "repeats": "mean"}},
    )
    events = graph.edges("RATED").unmerged()
    notes = np.resize(np.array(["", "", "", *TEXTS, ""], object), len(events))
    graph.edge_tables["RATED"] = replace(events, columns={"note": notes}).merged("mean")
    return graph


def contents(connection):
    """With each value's type, and without the catalogue."""
    values = "[key IN keys(x) | [key, x[key], valueType(x[key])]]"
    nodes = connection.read(f"MATCH (x:!_PathrecDataset) RETURN labels(x), {values}")
    edges = connection.read(f"MATCH (a)-[x]->(b) RETURN [[a.id, type(x), b.id]], {values}")
    schema = connection.read("SHOW INDEXES YIELD type, state, labelsOrTypes, properties")
    return sorted([*(repr(list(map(sorted, row))) for row in nodes + edges), *map(repr, schema)])
