"""Meta paths: those of a schema, one taken apart, and those that join two nodes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from pathrec.web.routes.shapes import DatasetName, Measure, Node, NodeText, PathText, TopK, fields, rows
from pathrec.web.service import Serving, in_pool

router = APIRouter(tags=["Paths"])

_Source = Annotated[str | None, Query(description="The node type at which paths begin.")]
_Target = Annotated[str | None, Query(description="The node type at which paths end.")]
_Length = Annotated[int, Query(ge=1, le=6, description="In steps.")]


class ListedPath(BaseModel):
    path: str
    reading: str
    steps: int
    atomic: int = Field(description="The number of atomic paths.")
    pathsim: bool = Field(description="Whether PathSim applies.")
    reached: float = Field(description="The share of nodes reached.")
    cost: float = Field(description="About how many edges are followed to count it.")


@router.get("/paths")
@in_pool("datasets")
def paths(
    service: Serving, dataset: DatasetName, source: _Source = None, target: _Target = None, max_length: _Length = 4
) -> list[ListedPath]:
    """The schema's meta paths."""
    return rows(service.dataset(dataset).paths(source, target, max_length))


class Stop(BaseModel):
    type: str
    where: str | None


class Step(BaseModel):
    relation: str
    direction: Literal[-1, 0, 1] = Field(description="1 along the edges, -1 against them, 0 if they are symmetric.")
    selector: str | None = Field(description="What stands in the step's brackets.")


class Path(BaseModel):
    path: str
    long: str
    reading: str
    measures: list[Measure] = Field(description="Those that apply.")
    stops: list[Stop]
    steps: list[Step]
    conditions: str | None


@router.get("/path")
@in_pool("datasets")
def path(service: Serving, dataset: DatasetName, path: PathText) -> Path:
    """Check a path, read it in plain words and take it apart."""
    return Path(**vars(service.dataset(dataset).path(path)))


class TypedNode(Node):
    type: str


class JoiningPath(BaseModel):
    path: str
    reading: str
    count: int | float
    pcrw: float
    lift: float = Field(
        description="How many times likelier a walk is to end at `other` from `node` than from any node."
    )


class Joining(BaseModel):
    node: TypedNode
    other: TypedNode
    paths: list[JoiningPath]


@router.get("/paths-between")
@in_pool("datasets")
def paths_between(
    service: Serving,
    dataset: DatasetName,
    node: NodeText,
    other: NodeText,
    source: _Source = None,
    target: _Target = None,
    max_length: _Length = 4,
    k: TopK = 10,
) -> Joining:
    """The paths that join two nodes, the most telling first."""
    found = service.dataset(dataset).paths_between(
        node, other, source=source, target=target, max_length=max_length, k=service.checked_k(k)
    )
    return Joining(**fields(found))
