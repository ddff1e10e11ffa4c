"""Recommendations and predictions, for applications."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from pathrec.errors import InputError, NotFoundError
from pathrec.web.routes.shapes import rows
from pathrec.web.service import Service, Serving, asks_run, asks_run_in_bulk, collecting

router = APIRouter(tags=["Recommendations"])

MAX_ROWS = 100_000

# With a length to check, pydantic also refuses text that is no valid Unicode.
_Id = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(lambda id: str(id) if type(id) is int else id, json_schema_input_type=str | int),
]
_Unknown = Annotated[
    Literal["error", "skip", "fallback"], Field(description="What happens where the model has nothing to go on.")
]
_Warnings = Annotated[list[str], Field(description="Such as ids that the run lacks.")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Choices(_Request):
    k: int = Field(10, ge=1, description="How many items to give each user, up to the server's maximum.")
    where: str | None = Field(
        None, min_length=1, description="A condition on the items' properties, such as `year >= 2000`."
    )
    allow: list[_Id] | None = Field(None, description="Only these items.")
    deny: list[_Id] | None = Field(None, description="Never these items.")
    include_seen: bool = False
    unknown: _Unknown = "error"


class RecommendQuery(_Choices):
    user: str = Field(description="The user's id.")


class Interaction(_Request):
    item: _Id
    rating: float | None = Field(None, description="Rating models need one for every item.")


class RecommendRequest(_Choices):
    users: list[_Id] | None = Field(None, description="The users' ids.")
    history: list[Interaction] | None = Field(None, description="In place of users: what one new user has done.")

    @property
    def size(self) -> int:
        return len(self.users or ())


class Recommendation(BaseModel):
    user: str
    rank: int
    item: str
    name: str
    score: float
    rating: float | None = Field(None, description="From rating models.")
    fallback: bool = Field(description="True where the model had nothing personal to go on.")


class Recommendations(BaseModel):
    recommendations: list[Recommendation]
    warnings: _Warnings


@router.get("/runs/{run}/recommend")
@asks_run
def recommend(service: Serving, run: str, query: Annotated[RecommendQuery, Query()]) -> Recommendations:
    """The best items for one user."""
    return _recommend(service, run, query, users=[query.user])


@router.post("/runs/{run}/recommend")
@asks_run_in_bulk
def recommend_many(service: Serving, run: str, request: RecommendRequest) -> Recommendations:
    """The best items for several users, or for a new user's history."""
    if request.history is not None and request.users is None:
        return _recommend(service, run, request, history=_history(request.history))
    if request.users is None or request.history is not None:
        raise InputError("Give either `users` or a `history`.")
    if len(request.users) * service.checked_k(request.k) > MAX_ROWS:
        raise InputError(f"One answer may hold at most {MAX_ROWS:,} rows. Ask for fewer users at a time.")
    return _recommend(service, run, request, users=request.users)


def _history(entries: list[Interaction]) -> list[str] | dict[str, float]:
    unrated = [entry.item for entry in entries if entry.rating is None]
    if 0 < len(unrated) < len(entries):
        raise InputError(f"The history's item {unrated[0]!r} has no rating. Rate every item, or none.")
    return unrated or {entry.item: entry.rating for entry in entries if entry.rating is not None}


def _recommend(service: Service, run: str, choices: _Choices, **whom: Any) -> Recommendations:
    service.checked_k(choices.k)
    options = {name: getattr(choices, name) for name in _Choices.model_fields}
    opened = service.runs.get(run)
    with collecting() as warnings, _in_http_terms():
        found = opened.recommend(**whom, **options)
    return Recommendations(recommendations=rows(found), warnings=warnings)


@contextmanager
def _in_http_terms() -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise NotFoundError(re.sub(r"--unknown (?=skip|fallback)", "unknown=", str(error))) from None


class Pair(_Request):
    user: _Id
    item: _Id


class PredictRequest(_Request):
    pairs: list[Pair] = Field(min_length=1, max_length=MAX_ROWS)
    unknown: _Unknown = "fallback"

    @property
    def size(self) -> int:
        # Ranking some candidates for one user is a small request, unless they are very many.
        return max(len({pair.user for pair in self.pairs}), len(self.pairs) // 256)


class Prediction(BaseModel):
    user: str
    item: str
    score: float
    rating: float | None = None
    fallback: bool


class Predictions(BaseModel):
    predictions: list[Prediction]
    warnings: _Warnings


@router.post("/runs/{run}/predict")
@asks_run_in_bulk
def predict(service: Serving, run: str, request: PredictRequest) -> Predictions:
    """The score of each pair of a user and an item, in order."""
    pairs = [(pair.user, pair.item) for pair in request.pairs]
    opened = service.runs.get(run)
    with collecting() as warnings, _in_http_terms():
        found = opened.predict(pairs, unknown=request.unknown)
    return Predictions(predictions=rows(found), warnings=warnings)
