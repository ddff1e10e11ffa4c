"""Runs: their results, and what their models know of a user or an item."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

import pathrec
from pathrec import list_runs
from pathrec.web.metrics import answer_headers
from pathrec.web.routes.shapes import Curves, Found, FromRun, NodeText, SearchText, TopK, laid_out, rows
from pathrec.web.service import Service, Serving, collecting, in_pool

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
@in_pool("runs")
def runs(service: Serving) -> list[RunSummary]:
    """Every run, finished or not."""
    return rows(list_runs())


class RunSplit(BaseModel):
    spec: str
    fingerprint: str = Field(description="Equal where two runs were tested on the same rows.")


class RunRecord(Curves):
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


@router.get("/runs/{run}")
@in_pool("runs")
def run(service: Serving, run: str) -> RunRecord:
    """A finished run's settings, test results and learning curves."""
    info = service.runs.info(run)
    answer_headers({"Pathrec-Version": info.data.version})
    schema, main = info.graph_schema, info.graph_schema.main
    more = {
        "run": run,
        "user_type": main.source,
        "item_type": main.target,
        "target": info.job.target,
        "words": info.words,
        "node_types": list(schema.node_types),
        "properties": list(schema.node_types[main.target].properties),
        "interactions": list(schema.interactions),
        "ratings": main.levels if main.feedback == "rating" and main.bins is None else (),
        "charts": laid_out(info.curves, info.model, info.settings),
    }
    return RunRecord.model_validate(info.to_json() | more)


_Metric = Annotated[str | None, Query(description="By default rmse, mrr or ndcg@10.")]
_TESTED = "Repeat it for each run. Those of one split are tested against the first."


def _names_only(service: Service, runs: list[str]) -> list[str]:
    """Refuses a folder's path, which the library would open."""
    for name in runs:
        service.runs.info(name)
    return runs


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
@in_pool("batches")  # every tested user is read
def comparison(
    service: Serving, run: Annotated[list[str], Query(max_length=50, description=_TESTED)], metric: _Metric = None
) -> Comparison:
    """Runs of one split by their paired differences. A 400 says why two runs cannot be compared."""
    with collecting() as warnings:
        found = pathrec.compare(_names_only(service, run), metric=metric)
    return Comparison(metric=found.metric, runs=rows(found.table), warnings=warnings)


@router.get("/report", response_class=HTMLResponse)
@in_pool("datasets")
def report(
    service: Serving, run: Annotated[list[str], Query(max_length=20, description=_TESTED)], metric: _Metric = None
) -> HTMLResponse:
    """One HTML file with the data, the split, the results and how to repeat them. It holds no user's id or history."""
    page = pathrec.report(_names_only(service, run), metric=metric)
    return HTMLResponse(page, headers={"Content-Disposition": 'attachment; filename="report.html"'})


class Freshness(FromRun):
    training: str = Field(description="Changes when the run is trained again, and not when it is refreshed.")
    lag: float = Field(description="The seconds since the run was last known to be current.")
    problem: str | None = Field(description="Why it is frozen.")
    refreshed: dict[str, Any] | None = Field(
        description="What refreshing has taken in, and whether training would pay."
    )


@router.get("/runs/{run}/freshness")
@in_pool("runs")
def freshness(service: Serving, run: str) -> Freshness:
    """How closely the served run follows its data set."""
    served = service.served(run)
    info = served.run.info
    return Freshness(
        **service.about(served, []),
        training=info.training,
        lag=served.lag,
        problem=served.problem,
        refreshed=asdict(info.refreshed) if info.refreshed else None,
    )


@router.get("/runs/{run}/nodes")
@in_pool("runs")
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
@in_pool("runs")
def history(service: Serving, run: str, user: NodeText, k: TopK = 10) -> History:
    """The items that a user has, the highest rated first."""
    seen = service.served(run).run.history(user)
    return History(count=len(seen), items=rows(seen.head(service.checked_k(k))))


class Weights(BaseModel):
    personal: bool = Field(description="False where all users share them.")
    weights: dict[str, float] = Field(description="Empty if the model learns none.")
    readings: dict[str, str] = Field(description="Each one's name in plain English.")


@router.get("/runs/{run}/weights")
@in_pool("runs")
def weights(service: Serving, run: str, user: NodeText) -> Weights:
    """The weight of each path, modality or member for a user."""
    opened = service.served(run).run
    table = opened.model.tables().get("weights")
    if table is None or table.per == "item":
        return Weights(personal=False, weights={}, readings={})
    values = opened.weights([user]).iloc[0, -len(table.columns) :]
    named = dict(zip(table.columns, values, strict=True))
    return Weights(personal=table.per == "user", weights=named, readings=opened.readings(user, table.columns))


@router.get("/runs/{run}/modalities")
@in_pool("runs")
def modalities(service: Serving, run: str) -> list[str]:
    """The choices for `by` in `related`: the model's separate views and, where events have times, next and together."""
    return service.served(run).run.related_by()
