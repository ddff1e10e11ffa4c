"""Side information on users or items, each kind of it as a sparse matrix of nodes by attributes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Sparse
from pathrec.algorithms.blocks import BlockMap
from pathrec.algorithms.neighbours import feature_neighbours
from pathrec.algorithms.sparse import marks, scaled, unit_rows
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Step
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import spelled_step, steps_from
from pathrec.models.training import Training

_BANDS = 16
_NEIGHBOURS = 20
_EXACT_UP_TO = 30_000


class Attribute(NamedTuple):
    matrix: Callable[[], Sparse]
    links: bool  # whether the attributes are other nodes of the same type


def described(data: Training, node_type: str, features: bool = True) -> dict[str, Attribute]:
    """By name: the nodes' neighbours in each relation but the interactions, their properties and their features."""
    graph, found = data.graph, dict[str, Attribute]()
    for step, other in steps_from(graph.schema, node_type):
        if step.relation not in graph.schema.interactions:
            found[step_name(node_type, step, other)] = Attribute(partial(along, graph, step), other == node_type)
    for name, column in graph.properties(node_type).items():
        found[f"{node_type}.{name}"] = Attribute(partial(by_value, column), False)
    for name in graph.schema.node_types[node_type].features if features else ():
        found[f"feature {name}"] = Attribute(partial(by_feature, graph, node_type, name, data.options.blocks), True)
    return found


def step_name(source: str, step: Step, target: str) -> str:
    return f"{source}{spelled_step(step)}{target}"


def column_type(schema: Schema, node_type: str, name: str) -> str | None:
    """The type of the nodes that are the attributes of this kind in `described`, if they are nodes."""
    types = {step_name(node_type, step, other): other for step, other in steps_from(schema, node_type)}
    return node_type if name.startswith("feature ") else types.get(name)


def along(graph: Graph, step: Step) -> Sparse:
    edges = graph.adjacency(step.relation).astype(np.float32)
    return edges.T.tocsr() if step.direction < 0 else edges


def by_value(column: pd.Series) -> Sparse:
    """A 1 for each node's value, if another node shares it. Numbers with many values go by their quantile."""
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > _BANDS:
        column = (column.rank(method="min") - 1) * _BANDS // column.count()
    codes, values = pd.factorize(column.where(column.duplicated(keep=False)))
    return marks(codes, len(values))


def by_feature(graph: Graph, node_type: str, name: str, blocks: BlockMap) -> Sparse:
    """Each node's nearest nodes in one modality."""
    found = feature_neighbours(name, graph.feature(node_type, name), _NEIGHBOURS, blocks, _EXACT_UP_TO)
    return sp.csr_array(found, dtype=np.float32)


def tf_idf(kind: Attribute) -> Sparse:
    """An item that is linked to another also has itself."""
    attributes = kind.matrix()
    if kind.links:
        attributes = attributes.maximum(sp.diags_array(attributes.max(axis=1).toarray(), format="csr"))
    return idf_weighted(attributes)


def idf_weighted(attributes: Sparse) -> Sparse:
    """Rows of length 1, in which rare attributes weigh more, and those that no two nodes share nothing."""
    holders = np.bincount(attributes.indices, minlength=attributes.shape[1])
    return unit_rows(scaled(attributes, columns=(holders > 1) * np.log((1 + attributes.shape[0]) / holders.clip(1))))
