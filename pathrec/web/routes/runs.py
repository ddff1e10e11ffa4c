"""Runs: their results, and what their models know of a user or an item."""

from dataclasses import asdict
from typing import Annotated, Any, ClassVar, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from pathrec import compare, list_runs
from pathrec.web.metrics import answer_headers
from pathrec.web.routes.shapes import Found, FromRun, NodeText, SearchText, TopK, rows
from pathrec.web.service import Serving, asks_run, asks_run_in_bulk, collecting

router = APIRouter(tags=["Runs"])


class RunSummary(BaseModel):
    run: str
    status: str = Field(description="done, running, dead or unreadable.")
    dataset: str | None
    model: str | None
    split: str | None
    metric: str | None
    value: float | None
    seconds: float | None
    created: str | None
    data: str | None = Field(description="Whether the data set is current, changed, dropped or unknown.")


@router.get("/runs")
@asks_run
def runs(service: Serving) -> list[RunSummary]:
    """Every run, finished or not."""
    return rows(list_runs())


class RunSplit(BaseModel):
    spec: str
    fingerprint: str = Field(description="Equal where two runs were tested on the same rows.")


class RunRecord(BaseModel):
    run: str
    id: str = Field(description="Changes when the run is replaced.")
    dataset: str
    model: str
    task: Literal["rating", "ranking"]
    user_type: str
    item_type: str
    target: str | None = Field(description="The relation that it predicts, if its job named one.")
    words: dict[str, str] = Field(description="What to show people for user, users, item, items and rating.")
    node_types: list[str]
    properties: list[str] = Field(description="The items', for `where` and `boost`.")
    interactions: list[str] = Field(
        description="The relations that an event of a `history` may name, the target first."
    )
    ratings: list[float] = Field(description="The levels that the target's ratings have; empty if it has none.")
    created: str
    seconds: float
    split: RunSplit
    settings: dict[str, Any]
    metrics: dict[str, float]
    intervals: dict[str, list[float | None]] = Field(description="95% intervals of the metrics.")
    baselines: dict[str, dict[str, float]]
    curves: list[dict[str, float | str | None]] = Field(
        description="Points with a stage, a step and what was measured."
    )


@router.get("/runs/{run}")
@asks_run
def run(service: Serving, run: str) -> RunRecord:
    """A finished run's settings, test results and learning curves."""
    info = service.runs.info(run)
    answer_headers({"Pathrec-Version": info.data.version})
    schema, main = info.graph_schema, info.graph_schema.main
    ends = {"user_type": main.source, "item_type": main.target, "target": info.job.target, "words": info.words}
    kinds = {"node_types": list(schema.node_types), "interactions": list(schema.interactions)}
    properties = list(schema.node_types[main.target].properties)
    ratings = main.levels if main.feedback == "rating" and main.bins is None else ()
    return RunRecord.model_validate(
        info.to_json() | {"run": run, "ratings": ratings, "properties": properties} | ends | kinds
    )


class ComparisonQuery(BaseModel):
    run: list[str] = Field(
        max_length=50, description="Repeat it for each run. The others are tested against the first."
    )
    metric: str | None = Field(None, description="By default rmse, mrr or ndcg@10.")
    size: ClassVar[int] = 10**6  # every tested user is read, so this waits among the batches


class Compared(BaseModel):
    run: str
    value: float
    low: float | None = Field(description="Of the value's 95% interval.")
    high: float | None
    difference: float | None = Field(description="From the first run, on the same test rows.")
    difference_low: float | None
    difference_high: float | None
    p: float | None = Field(description="Of a paired test, with Holm's correction.")


class Comparison(BaseModel):
    metric: str
    runs: list[Compared]
    warnings: list[str]


@router.get("/comparison")
@asks_run_in_bulk
def comparison(service: Serving, request: Annotated[ComparisonQuery, Query()]) -> Comparison:
    """Runs of one split by their paired differences. A 400 says why two runs cannot be compared."""
    for name in request.run:
        service.runs.info(name)  # refuses a folder's path, which `compare` would open
    with collecting() as warnings:
        found = compare(request.run, metric=request.metric)
    return Comparison(metric=found.metric, runs=rows(found.table), warnings=warnings)


class Freshness(FromRun):
    training: str = Field(description="Changes when the run is trained again, and not when it is refreshed.")
    lag: float = Field(description="The seconds since the run was last known to be current.")
    problem: str | None = Field(description="Why it is frozen.")
    refreshed: dict[str, Any] | None = Field(
        description="What refreshing has taken in, and whether training would pay."
    )


@router.get("/runs/{run}/freshness")
@asks_run
def freshness(service: Serving, run: str) -> Freshness:
    """How closely the served run follows its data set."""
    served = service.served(run)
    told = {name: getattr(served, name) for name in ("version", "freshness", "warnings", "lag", "problem")}
    info = served.run.info
    refreshed = asdict(info.refreshed) if info.refreshed else None
    return Freshness(**told, training=f"{info.created} {info.seconds}", refreshed=refreshed)


@router.get("/runs/{run}/nodes")
@asks_run
def run_nodes(
    service: Serving, run: str, kind: Literal["user", "item"], q: SearchText = "", k: TopK = 10
) -> list[Found]:
    """Search a run's users or items."""
    return rows(service.served(run).run.find(kind, q, service.checked_k(k)))


class SeenItem(BaseModel):
    item: str
    name: str
    rating: float | None


class History(BaseModel):
    count: int = Field(description="Of all the user's items.")
    items: list[SeenItem]


@router.get("/runs/{run}/history")
@asks_run
def history(service: Serving, run: str, user: NodeText, k: TopK = 10) -> History:
    """The items that a user has, the highest rated first."""
    seen = service.served(run).run.history(user)
    return History(count=len(seen), items=rows(seen.head(service.checked_k(k))))


class Weights(BaseModel):
    personal: bool = Field(description="False where all users share them.")
    weights: dict[str, float] = Field(description="Empty if the model learns none.")


@router.get("/runs/{run}/weights")
@asks_run
def weights(service: Serving, run: str, user: NodeText) -> Weights:
    """The weight of each path or modality for a user."""
    opened = service.served(run).run
    table = opened.model.tables().get("weights")
    if table is None or table.per == "item":
        return Weights(personal=False, weights={})
    values = opened.weights([user]).iloc[0, -len(table.columns) :]
    return Weights(personal=table.per == "user", weights=dict(zip(table.columns, values, strict=True)))


@router.get("/runs/{run}/modalities")
@asks_run
def modalities(service: Serving, run: str) -> list[str]:
    """The choices for `by` in `related`: the model's separate views and, where events have times, next and together."""
    return service.served(run).run.related_by()
