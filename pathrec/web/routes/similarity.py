"""What is like this node along a path, and why."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from pathrec.errors import InputError
from pathrec.web.routes.shapes import DatasetName, Measure, Node, NodeText, PathText, TopK, Where, fields, rows
from pathrec.web.service import Serving, asks_database

router = APIRouter(tags=["Similarity"])

_Paths = Annotated[
    list[str], Query(max_length=16, description="A meta path. Repeat it for a weighted mean of several.")
]
_Nodes = Annotated[
    list[str], Query(max_length=100, description="An id, or else a name. Repeat it to add up the scores from several.")
]
_Weights = Annotated[list[float] | None, Query(description="One for each path. Equal by default.")]
_Engine = Annotated[Literal["cypher", "matrix"], Query(description="Where paths are counted.")]


def _weighted(paths: list[str], weights: list[float] | None) -> dict[str, float]:
    if len(set(paths)) < len(paths) or (weights and len(weights) != len(paths)):
        raise InputError("Give each path once, and either one weight for each path or none.")
    return dict(zip(paths, weights or [1.0] * len(paths), strict=True))


class Similar(Node):
    score: float
    by_path: dict[str, float] | None = Field(description="Each path's own score, where there are several.")


@router.get("/similar")
@asks_database
def similar(
    service: Serving,
    dataset: DatasetName,
    path: _Paths,
    node: _Nodes,
    k: TopK = 10,
    measure: Measure = "pathsim",
    where: Where = None,
    weight: _Weights = None,
    engine: _Engine = "cypher",
) -> list[Similar]:
    """The nodes most like one node or several, best first."""
    found = service.dataset(dataset).similar(
        _weighted(path, weight), node, service.checked_k(k), measure=measure, where=where, engine=engine
    )
    return [
        Similar(id=row.pop("id"), name=row.pop("name"), score=row.pop("score"), by_path=row or None)
        for row in rows(found)
    ]


class Cypher(BaseModel):
    query: str


@router.get("/cypher")
@asks_database
def cypher(
    service: Serving,
    dataset: DatasetName,
    path: _Paths,
    node: _Nodes,
    k: TopK = 10,
    measure: Measure = "pathsim",
    where: Where = None,
    weight: _Weights = None,
) -> Cypher:
    """One query that gives the rows of `similar` in Neo4j Browser."""
    opened, paths = service.dataset(dataset), _weighted(path, weight)
    return Cypher(query=opened.cypher(paths, node, service.checked_k(k), measure=measure, where=where))


class AtomicCount(BaseModel):
    path: str
    count: int | float


class Through(Node):
    type: str
    count: int | float


class Why(BaseModel):
    path: str
    reading: str
    measure: Measure
    node: str
    node_name: str
    other: str
    other_name: str
    score: float
    atomic: list[AtomicCount]
    through: list[Through] = Field(description="The nodes in the middle that most instances pass.")


@router.get("/why")
@asks_database
def why(
    service: Serving,
    dataset: DatasetName,
    path: PathText,
    node: NodeText,
    other: NodeText,
    measure: Measure = "pathsim",
    engine: _Engine = "cypher",
) -> Why:
    """The score of two nodes, with the count of each atomic path."""
    found = service.dataset(dataset).why(path, node, other, measure=measure, engine=engine)
    return Why(**fields(found))


class SubgraphNode(Node):
    stop: int = Field(description="The place on the path, from 0.")
    type: str


class SubgraphEdge(BaseModel):
    step: int = Field(description="The edge joins `source`, at this stop, to `target`, at the next.")
    source: str
    target: str
    relation: str
    direction: Literal[-1, 0, 1]
    value: float | None


class Subgraph(BaseModel):
    path: str
    nodes: list[SubgraphNode]
    edges: list[SubgraphEdge]
    shown: int | float = Field(description="The path instances that these edges hold.")
    count: int | float = Field(description="All the instances.")


@router.get("/subgraph")
@asks_database
def subgraph(
    service: Serving,
    dataset: DatasetName,
    path: PathText,
    node: NodeText,
    other: NodeText,
    max_nodes: Annotated[int, Query(ge=2, le=200)] = 30,
) -> Subgraph:
    """The nodes and edges that join two nodes along a path."""
    found = service.dataset(dataset).subgraph(path, node, other, max_nodes=max_nodes)
    return Subgraph(**fields(found))
