"""Data sets: their schemas, distributions and nodes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from pathrec.web.routes.shapes import DatasetName, Found, SearchText, TopK, rows
from pathrec.web.service import Serving, in_pool

router = APIRouter(tags=["Data sets"])


class DatasetSummary(BaseModel):
    name: str
    kind: Literal["loaded", "attached"]
    nodes: int | None
    edges: int | None
    version: str | None


@router.get("/datasets")
@in_pool("datasets")
def datasets(service: Serving) -> list[DatasetSummary]:
    """The data sets in the database."""
    return rows(service.database.datasets())


class NodeType(BaseModel):
    name: str
    letter: str
    count: int
    properties: dict[str, str]
    features: list[str]


class Relation(BaseModel):
    name: str
    source: str
    target: str
    count: int
    symmetric: bool
    weight: str | None
    feedback: Literal["rating", "implicit"]
    timed: bool
    positions: bool = Field(False, description="The times only order each source's own events.")
    baskets: bool = False
    levels: list[str] = Field(description="The values that a path can select, as it writes them.")


class Schema(BaseModel):
    dataset: str
    version: str
    node_types: list[NodeType]
    relations: list[Relation]
    interactions: dict[str, float] = Field(description="The relations that models learn from, with confidences.")


@router.get("/schema")
@in_pool("datasets")
def schema(service: Serving, dataset: DatasetName) -> Schema:
    """Node types and relations, with their counts."""
    described = service.dataset(dataset).schema()
    for kind in described["node_types"]:
        kind["features"] = list(kind["features"])
    for relation in described["relations"]:
        relation["levels"] = relation["selectors"]
    return Schema(**described)


class Bar(BaseModel):
    label: str
    count: int


class Spread(BaseModel):
    mean: float
    median: float
    max: float
    bars: list[Bar]


class Degrees(Spread):
    type: str


class Distributions(BaseModel):
    relation: str
    degrees: list[Degrees] = Field(description="At the source, then at the target unless the relation is symmetric.")
    values: Spread | None = Field(description="Of the ratings or weights.")


@router.get("/distributions")
@in_pool("datasets")
def distributions(service: Serving, dataset: DatasetName, relation: str) -> Distributions:
    """A relation's degree distributions, and the spread of its ratings."""
    return Distributions(**service.dataset(dataset).distributions(relation))


@router.get("/nodes")
@in_pool("datasets")
def nodes(
    service: Serving,
    dataset: DatasetName,
    type: Annotated[str, Query(description="A node type's name or letter.")],
    q: SearchText = "",
    k: TopK = 10,
) -> list[Found]:
    """Search the nodes of a type."""
    return rows(service.dataset(dataset).find(type, q, service.checked_k(k)))
