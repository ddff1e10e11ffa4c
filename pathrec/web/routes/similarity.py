"""What is like this node along a path, and why."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from pathrec.errors import InputError
from pathrec.web.routes.shapes import DatasetName, Measure, Node, NodeText, PathText, TopK, Where, fields, rows
from pathrec.web.service import Service, Serving, in_pool

router = APIRouter(tags=["Similarity"])

_Engine = Annotated[Literal["cypher", "matrix"], Query(description="Where paths are counted.")]


class CypherQuery(BaseModel):
    dataset: DatasetName
    path: list[str] = Field(max_length=16, description="A meta path. Repeat it for a weighted mean of several.")
    node: list[str] = Field(
        max_length=100, description="An id, or else a name. Repeat it to add up the scores from several."
    )
    k: TopK = 10
    measure: Measure = "pathsim"
    where: Where = None
    weight: list[float] | None = Field(None, description="One for each path. Equal by default.")

    def arguments(self, service: Service) -> dict[str, Any]:
        if len(set(self.path)) < len(self.path) or (self.weight and len(self.weight) != len(self.path)):
            raise InputError("Give each path once, and either one weight for each path or none.")
        weighted = dict(zip(self.path, self.weight or [1.0] * len(self.path), strict=True))
        k = service.checked_k(self.k)
        return {"path": weighted, "node": self.node, "k": k, "measure": self.measure, "where": self.where}


class SimilarQuery(CypherQuery):
    engine: _Engine = "cypher"


class Similar(Node):
    score: float
    by_path: dict[str, float] | None = Field(description="Each path's own score, where there are several.")


@router.get("/similar")
@in_pool("datasets")
def similar(service: Serving, query: Annotated[SimilarQuery, Query()]) -> list[Similar]:
    """The nodes most like one node or several, best first."""
    found = service.dataset(query.dataset).similar(**query.arguments(service), engine=query.engine)
    return [
        Similar(id=row.pop("id"), name=row.pop("name"), score=row.pop("score"), by_path=row or None)
        for row in rows(found)
    ]


class Cypher(BaseModel):
    query: str


@router.get("/cypher")
@in_pool("datasets")
def cypher(service: Serving, query: Annotated[CypherQuery, Query()]) -> Cypher:
    """One query that gives the rows of `similar` in Neo4j Browser."""
    return Cypher(query=service.dataset(query.dataset).cypher(**query.arguments(service)))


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
@in_pool("datasets")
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
@in_pool("datasets")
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
