"""Shared by the loaders' tests: short manifests, and a graph's content as plain values."""

import pandas as pd

import pathrec

USER, ITEM = {"node": "User", "column": "user"}, {"node": "Item", "column": "item"}


def manifest(file, nodes=None, **keys):
    relation = {"type": "RATED", "file": str(file), "from": USER, "to": ITEM, **keys}
    return {"name": "test", "nodes": nodes or {}, "relations": [relation]}


def saved(name, content):
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def read(content, name="ratings.csv", nodes=None, skip_bad_rows=False, **keys):
    return pathrec.read(manifest(saved(name, content), nodes, **keys), skip_bad_rows=skip_bad_rows)


def edges(dataset, relation="RATED"):
    """(source, target), then the weight and the time if there are such."""
    graph = dataset._graph
    kind, found = graph.schema.relations[relation], graph.edges(relation)
    columns = [graph.nodes(kind.source).ids[found.source], graph.nodes(kind.target).ids[found.target]]
    return list(zip(*columns, *(v.tolist() for v in (found.weight, found.time) if v is not None), strict=True))


def nodes(dataset, node_type="Item"):
    """From each id to the name and the properties."""
    listed, properties = dataset._graph.nodes(node_type), dataset._graph.properties(node_type)
    values = ([None if value is pd.NA else value for value in column] for _, column in properties.items())
    return dict(zip(listed.ids, zip(listed.names, *values, strict=True), strict=True))
