"""A networkx graph as a frame of nodes, a frame of edges, and the manifest that reads them."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pathrec.errors import InputError
from pathrec.graph_schema.nodes import as_id
from pathrec.loaders.drafting.draft import Draft
from pathrec.loaders.drafting.exports import some
from pathrec.loaders.manifest_text import Section
from pathrec.loaders.mixed import node_type_name, relation_type_name
from pathrec.loaders.specs import name_problem

if TYPE_CHECKING:
    import networkx as nx

_NODE_TYPES = ("type", "kind", "node_type", "bipartite")
_EDGE_TYPES = ("type", "relation", "kind", "edge_type")
_PROPERTY_TYPES = {"integer": "int", "floating": "float", "mixed-integer-float": "float", "boolean": "bool"}


def from_networkx(graph: "nx.Graph[Any]") -> tuple[Draft, dict[str, pd.DataFrame]]:
    if not graph.number_of_edges():
        raise InputError("The graph has no edges.")
    draft = Draft([], Path(), [])
    nodes = _nodes(graph, draft)
    return draft, {"nodes": nodes, "edges": _edges(graph, nodes, draft)}


def _first(attributes: pd.DataFrame, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if name in attributes), None)


def _frame(attributes: list[Mapping[Any, Any]]) -> pd.DataFrame:
    return pd.DataFrame(attributes, index=range(len(attributes)), dtype=object).rename(columns=str)


def _nodes(graph: "nx.Graph[Any]", draft: Draft) -> pd.DataFrame:
    """A node may be (type, id), as `to_networkx` makes them."""
    attributes = _frame([data for _, data in graph.nodes(data=True)])
    typed, named = _first(attributes, _NODE_TYPES), _first(attributes, ("name", "title", "label"))
    is_pair = all(isinstance(node, tuple) and len(node) == 2 and isinstance(node[0], str) for node in graph)
    if is_pair and (typed is None or [node[0] for node in graph] == attributes[typed].tolist()):
        kinds, ids = map(list, zip(*graph, strict=True))
    else:
        kinds, ids = attributes[typed].fillna("Node").tolist() if typed else ["Node"] * len(graph), list(graph)
        kinds = [{0: "User", 1: "Item"}.get(kind, kind) for kind in kinds] if typed == "bipartite" else kinds
    nodes = pd.DataFrame({"~id": map(as_id, ids), "~type": [node_type_name(as_id(kind)) for kind in kinds]})
    if (again := nodes.duplicated()).any():
        raise InputError(f"Two nodes are both {nodes['~id'][again].iloc[0][:60]!r} as text. Give one another id.")
    properties = {}
    for name in attributes.columns.difference([typed, named], sort=False):
        kind = pd.api.types.infer_dtype(attributes[name].dropna())
        if kind in (*_PROPERTY_TYPES, "string") and not name_problem(name):
            properties[name] = {"type": _PROPERTY_TYPES.get(kind, "str"), "column": f"={name}"}
            nodes[f"={name}"] = attributes[name]
        else:
            draft.doubt(f"Left out: the nodes' attribute {name!r}, which is not all numbers, text or true and false.")
    nodes["~name"] = attributes[named] if named else ""
    keys = {"file": "nodes", "id": "~id", "type_column": "~type", "name": "~name", "properties": properties}
    draft.node_files.append(Section(keys))
    draft.nodes = {kind: Section() for kind in nodes["~type"].unique() if not name_problem(kind)}
    return nodes


def _edges(graph: "nx.Graph[Any]", nodes: pd.DataFrame, draft: Draft) -> pd.DataFrame:
    listed = list(graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True))
    attributes, rows = _frame([edge[-1] for edge in listed]), {node: at for at, node in enumerate(graph)}
    source, target = (nodes.iloc[[rows[edge[end]] for edge in listed]].reset_index(drop=True) for end in (0, 1))
    if not graph.is_directed():  # so that an edge between two types always leads the same way
        rank = {kind: (kind != "User", kind) for kind in nodes["~type"].unique()}
        turn = source["~type"].map(rank) > target["~type"].map(rank)
        source, target = source.mask(turn, target, axis=0), target.mask(turn, source, axis=0)
    has_labels = "label" in attributes and attributes["label"].astype(str).nunique() <= 100
    typed, time = _first(attributes, _EDGE_TYPES + ("label",) * has_labels), _first(attributes, ("time", "timestamp"))
    weight = _first(attributes, ("rating", "weight"))
    keyed = [edge[2] if isinstance(edge[2], str) else "LINKED" for edge in listed]
    edges = pd.DataFrame({"from": source["~id"], "from type": source["~type"], "to": target["~id"]})
    edges = edges.assign(**{"to type": target["~type"], "type": attributes[typed].fillna("LINKED") if typed else keyed})
    section = Section({"type_column": "type", "file": "edges"})
    section.keys |= {end: {"node_column": f"{end} type", "column": end} for end in ("from", "to")}
    section.set("symmetric", not graph.is_directed() or _mirrored(edges) or None)
    if weight:
        edges[weight] = attributes[weight]
        section.keys.update(weight=weight, empty_weight="keep", feedback="rating" if weight == "rating" else "implicit")
    if time:
        edges[time] = attributes[time]
        section.keys.update(time=time, empty_time="keep")
    if "split" in attributes:
        edges["split"], section.keys["columns"] = attributes["split"], ["split"]
    if others := [name for name in attributes if name not in (typed, time, weight, "split")]:
        draft.doubt(f"Left out: the edges' attributes {some(others)}. An edge keeps its weight, time and split.")
    draft.relations.append(section)
    return edges


def _mirrored(edges: pd.DataFrame) -> list[str]:
    """The relations that have every edge in both directions."""
    forth, back = (
        pd.MultiIndex.from_frame(edges[["type", one, f"{one} type", other, f"{other} type"]])
        for one, other in (("from", "to"), ("to", "from"))
    )
    both = pd.Series(back.isin(forth)).groupby(edges["type"].map(as_id)).all()
    return [relation_type_name(name) for name in both.index[both]]
