"""The routes that change something, which `--allow-writes` opens."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from pathrec.errors import PathrecError
from pathrec.web.failures import ForbiddenError
from pathrec.web.service import Service, Serving, collecting, writes


async def allowed(service: Serving, request: Request) -> None:
    if not service.options.allow_writes:
        raise ForbiddenError("This server changes nothing. To open this route, start it with --allow-writes.")
    # Where a browser does not say which site asks, as older ones do not, the guard cannot have refused it.
    origin = None if "sec-fetch-site" in request.headers else request.headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != request.headers["host"].lower():
        raise ForbiddenError("Pages of other sites may not call this API. Call it from your application's server.")


router = APIRouter(tags=["Writes"], dependencies=[Depends(allowed)])

# Which columns a row may have depends on the data set, so the library checks them.
_Rows = list[dict[str, Any]]
_Items = Annotated[
    _Rows, Field(description="Rows of `item`, with any of its `name`, its properties and its neighbours' ids.")
]


class _Write(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str = Field(min_length=1)


class EventsRequest(_Write):
    events: _Rows = Field(
        description="Rows of `user` and `item`, with optional `relation`, `rating`, `time` and `key`."
    )
    items: _Items = []


class ItemsRequest(_Write):
    items: _Items


class Receipt(BaseModel):
    version: str = Field(description="Of the data set, after the commit.")
    recorded: int = Field(description="The events that were new.")
    repeated: int = Field(description="Those whose key was seen before. They count once.")
    forgotten: int = Field(description="Those of a forgotten user or item. They are left out.")
    items: int = Field(description="The items that were updated or made.")
    warnings: list[str] = Field(description="Such as times that are in the future.")


@router.post("/events")
@writes("events")
def record_events(service: Serving, request: EventsRequest) -> Receipt:
    """Store a batch of interactions, whole or not at all. The answer comes once Neo4j has committed it."""
    return _record(service, request.dataset, request.events, request.items)


@router.post("/items")
@writes("events")
def update_items(service: Serving, request: ItemsRequest) -> Receipt:
    """Change or add items. What a row does not name stays as it is."""
    return _record(service, request.dataset, [], request.items)


def _record(service: Service, dataset: str, events: _Rows, items: _Rows) -> Receipt:
    with collecting() as warnings:
        recorded = service.runs.record(dataset, events, items)
    service.metrics.count_events(dataset, recorded.recorded)
    return Receipt.model_validate(vars(recorded) | {"warnings": warnings})


class ForgetRequest(_Write):
    user: str | Annotated[int, Field(strict=True)] = Field(description="An id, or else an exact name.")


class Forgotten(BaseModel):
    type: str
    id: str
    edges: int
    runs: list[str] = Field(description="Those that held the user.")
    training: list[str] = Field(description="Runs in training, which will be saved without the user.")
    notes: list[str]


@router.post("/forget")
@writes("upkeep")
def forget(service: Serving, request: ForgetRequest) -> Forgotten:
    """Erase a user from the data set and from its runs. Later events and loads leave the user out."""
    done = service.database.forget(request.dataset, request.user)
    if done["failed"]:
        raise PathrecError(f"The user is not yet erased everywhere. {' '.join(done['notes'])}")
    return Forgotten(**done)


class Refreshed(BaseModel):
    run: str
    version: str = Field(description="Of the data set, which the run now reflects.")
    refreshed: dict[str, Any] | None = Field(description="What its last refresh took in, and how far it has drifted.")


@router.post("/runs/{run}/refresh")
@writes("upkeep")
def refresh(service: Serving, run: str) -> Refreshed:
    """Bring a run up to its data set now, and save it."""
    record = service.runs.refresh(run).record
    return Refreshed(run=run, version=record["data"]["version"], refreshed=record["refreshed"])
