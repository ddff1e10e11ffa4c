"""Small graphs for tests, made without files."""

import numpy as np
import pandas as pd

from pathrec.algorithms.path_counts import PathCounts
from pathrec.api.dataset import Dataset
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Feature, NodeType, Relation, Schema

_KINDS = {"Int64": "int", "Float64": "float", "boolean": "bool", "string": "str"}


def make_graph(relations, *, name="test", nodes=None, properties=None, features=None, options=None, interactions=None):
    """`relations` is {"RATED": ("User", "Movie", [(user, movie[, weight[, time]]), ...])}; letters are initials.

    `nodes` adds ids by type; `properties` is {type: {property: {id: value}}}; `features` is {(type, name): vectors
    in the order of the sorted ids}; `options` is {relation: more fields of its Relation}.
    """
    ids = {node_type: set(map(str, listed)) for node_type, listed in (nodes or {}).items()}
    for source, target, rows in relations.values():
        ids.setdefault(source, set()).update(str(row[0]) for row in rows)
        ids.setdefault(target, set()).update(str(row[1]) for row in rows)
    ordered = {node_type: np.array(sorted(held), object) for node_type, held in ids.items()}
    tables = {node_type: Nodes(node_type, held, held) for node_type, held in ordered.items()}
    frames = {
        node_type: pd.DataFrame(
            {key: pd.array([by_id.get(i) for i in ordered[node_type]]) for key, by_id in held.items()}
        )
        for node_type, held in (properties or {}).items()
    }
    features = features or {}
    types = {
        node_type: NodeType(
            node_type,
            node_type[0],
            {key: _KINDS[str(kind)] for key, kind in frames.get(node_type, pd.DataFrame()).dtypes.items()},
            {key: Feature("vectors", value.shape[1]) for (owner, key), value in features.items() if owner == node_type},
        )
        for node_type in ids
    }
    kinds, edges = {}, {}
    for relation, (source, target, rows) in relations.items():
        values = [np.array([row[at] for row in rows], float) if rows and len(rows[0]) > at else None for at in (2, 3)]
        fields = {"weight": "rating", "feedback": "rating"} if values[0] is not None else {}
        fields |= {"timed": values[1] is not None, **(options or {}).get(relation, {})}
        kind = Relation(relation, source, target, **fields)
        ends = [tables[end].rows(row[at] for row in rows).astype(np.int32) for at, end in enumerate((source, target))]
        ends = [np.minimum(*ends), np.maximum(*ends)] if kind.symmetric else ends
        edges[relation] = Edges(*ends, *values).merged(kind.repeats)
        kinds[relation] = kind.fitted(edges[relation].weight)
    schema = Schema(types, kinds, interactions or {next(iter(relations)): 1.0})
    return MemoryGraph(name, schema, tables, edges, frames, features)


def as_dataset(graph):
    engines = {"matrix": PathCounts(graph)}
    return Dataset(lambda: engines)
