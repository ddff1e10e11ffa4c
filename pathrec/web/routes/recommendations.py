"""Recommendations, predictions, explanations and related items, for applications."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, model_validator

from pathrec.errors import InputError, NotFoundError
from pathrec.rules import ITEM_LISTS, Rules
from pathrec.web.routes.shapes import FromRun, fields, option_fields, rows
from pathrec.web.service import Service, Serving, collecting, in_pool

router = APIRouter(tags=["Recommendations"])

MAX_ROWS = 100_000

# With a length to check, pydantic also refuses text that is no valid Unicode.
_Text = Annotated[str, Field(min_length=1)]
_Id = Annotated[_Text, BeforeValidator(lambda id: str(id) if type(id) is int else id, json_schema_input_type=str | int)]
_Time = float | Annotated[str, Field(min_length=1, max_length=100)] | None
_Unknown = Annotated[
    Literal["error", "skip", "fallback"], Field(description="What happens where the model has nothing to go on.")
]
_Why = Annotated[bool, Field(description="Add each row's `reason`, in words.")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


# A JSON body may give these as an object, as Python does.
_Numbers = dict[str, float] | list[str] | None
_CHECKED = dict.fromkeys(["where", "new"], _Text | None) | dict.fromkeys(ITEM_LISTS, list[_Id] | None)
_Rules: Any = create_model("_Rules", __base__=_Request, **option_fields(Rules, _CHECKED, {}))


class _List(_Rules):
    k: int = Field(10, ge=1, description="How many items to give in each list, up to the server's maximum.")

    def options(self, service: Service, *whom: str) -> dict[str, Any]:
        """The arguments in Python, which are all the fields but `whom`."""
        service.checked_k(self.k)
        return {name: value for name, value in self if name not in whom}


class _UsersList(_List):
    include_seen: bool | None = Field(None, description="Also the user's own items. By default, as in training.")


class _Choices(_UsersList):
    unknown: _Unknown = "error"
    why: _Why = False


class RecommendQuery(_Choices):
    user: str = Field(description="The user's id.")


class Interaction(_Request):
    item: _Id
    rating: float | None = Field(None, description="A rating model reads only the items that have one.")
    time: _Time = Field(
        None, description="ISO 8601, or seconds since 1970. Events without one follow the others, in the order given."
    )
    relation: str | None = Field(None, min_length=1, description="One of the interactions; by default the target.")
    user: _Id | None = Field(None, description="Whose event this is, where the request is for several users.")

    @model_validator(mode="before")
    @classmethod
    def _of_an_id(cls, given: Any) -> Any:
        return {"item": given} if isinstance(given, str | int) else given


def _rated(given: Any) -> Any:
    return [{"item": item, "rating": rating} for item, rating in given.items()] if isinstance(given, dict) else given


_History = Annotated[
    list[Interaction] | None,
    BeforeValidator(_rated, json_schema_input_type=list[Interaction | str | int] | dict[str, float] | None),
    Field(description="Events that the run has not seen, in order: a user's cart, or a session with no user."),
]


def _events(history: list[Interaction] | None) -> Sequence[dict[str, Any]] | None:
    return None if history is None else [dict(event) for event in history]


class _Body(_UsersList):
    history: _History = None
    boost: _Numbers = Field(None, description='Factors by condition, such as `{"price < 20": 1.5}`.')
    at_most: _Numbers = Field(None, description='Limits by node type or property, such as `{"Genre": 2}`.')


class RecommendRequest(_Body, _Choices):
    users: list[_Id] | None = Field(None, description="The users' ids.")

    @property
    def size(self) -> int:
        return len(self.users or {event.user for event in self.history or ()})


class Recommendation(BaseModel):
    user: str
    rank: int
    item: str
    name: str
    score: float
    rating: float | None = Field(None, description="From rating models.")
    fallback: bool = Field(description="True where the model had nothing personal to go on.")
    reason: str | None = Field(None, description="With `why`: a sentence or two.")


class Recommendations(FromRun):
    recommendations: list[Recommendation]


@router.get("/runs/{run}/recommend")
@in_pool("runs")
def recommend(service: Serving, run: str, query: Annotated[RecommendQuery, Query()]) -> Recommendations:
    """The best items for one user."""
    return _recommend(service, run, [query.user], None, query.options(service, "user"))


@router.post("/runs/{run}/recommend")
@in_pool("runs", large="batches")
def recommend_many(service: Serving, run: str, request: RecommendRequest) -> Recommendations:
    """The best items for several users, for a user with a cart, or for a session."""
    if request.users is None and request.history is None:
        raise InputError("Give either `users` or a `history`, or both.")
    options = request.options(service, "users", "history")
    if request.size * request.k > MAX_ROWS:
        raise InputError(f"One answer may hold at most {MAX_ROWS:,} rows. Ask for fewer users at a time.")
    return _recommend(service, run, request.users, request.history, options)


class ReverseQuery(_Request):
    item: str = Field(description="An id, or else a name.")
    k: int = Field(10, ge=1, description="How many users to give, up to the server's maximum.")
    include_seen: bool | None = Field(None, description="Also the users who have the item. By default, as in training.")
    allow: list[_Id] | None = Field(None, description="Only these users.")
    deny: list[_Id] | None = Field(None, description="Never these users.")
    offset: int = Field(0, description="Begin after this many places.")
    why: _Why = False


@router.get("/runs/{run}/reverse")
@in_pool("runs")
def reverse(service: Serving, run: str, query: Annotated[ReverseQuery, Query()]) -> Recommendations:
    """The best users for one item, with the same scores. Each row's `name` is its user's."""
    served, options = service.served(run), query.model_dump(exclude={"item", "k"})
    with collecting() as warnings:
        found = served.run.recommend([query.item], service.checked_k(query.k), reverse=True, **options)
    return Recommendations(recommendations=rows(found), **service.about(served, warnings, found))


def _recommend(
    service: Service, run: str, users: list[str] | None, history: list[Interaction] | None, options: dict[str, Any]
) -> Recommendations:
    served, events = service.served(run), _events(history)
    with collecting() as warnings, _in_http_terms():
        if users is not None:
            events, options["unknown"] = served.asking(users, events, options["unknown"])
        found = served.run.recommend(users, history=events, **options)
    return Recommendations(recommendations=rows(found), **service.about(served, warnings, found))


@contextmanager
def _in_http_terms() -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise NotFoundError(re.sub(r"--unknown (?=skip|fallback)", "unknown=", str(error))) from None


class Pair(_Request):
    user: _Id
    item: _Id
    time: _Time = Field(None, description="For a rating model with drift; by default now.")


class PredictRequest(_Request):
    pairs: list[Pair] = Field(min_length=1, max_length=MAX_ROWS)
    unknown: _Unknown = "fallback"
    history: _History = None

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


class Predictions(FromRun):
    predictions: list[Prediction]


@router.post("/runs/{run}/predict")
@in_pool("runs", large="batches")
def predict(service: Serving, run: str, request: PredictRequest) -> Predictions:
    """The score of each pair of a user and an item, in order."""
    pairs = [(pair.user, pair.item, pair.time) for pair in request.pairs]
    served, users = service.served(run), list(dict.fromkeys(pair.user for pair in request.pairs))
    with collecting() as warnings, _in_http_terms():
        events, unknown = served.asking(users, _events(request.history), request.unknown)
        found = served.run.predict(pairs, unknown=unknown, history=events)
    return Predictions(predictions=rows(found), **service.about(served, warnings, found))


_Share = Annotated[float | None, Field(description="Negative if it counts against the item; null for a baseline.")]


class ChainNode(BaseModel):
    type: str
    name: str
    relation: str | None = Field(description="Of the step that reaches this node; null for the first.")
    direction: int | None = Field(description="1 along the edge, -1 against it, 0 for a symmetric relation.")


class Event(BaseModel):
    kind: str = Field(description="item, user or chain if the reason names it; else others, part, usual or rest.")
    id: str | None
    name: str
    rating: float | None
    amount: float
    share: _Share
    chain: list[ChainNode] | None


class Part(BaseModel):
    source: str
    reading: str = Field(description="The source in plain English.")
    contribution: float
    share: _Share
    reason: str | None = Field(description="In words, where the model gives one.")


class Evidence(BaseModel):
    source: str = Field(description="The part that this stands behind.")
    kind: str = Field(description="user, item, chain (whose name spells it out), or rest for all those not listed.")
    id: str | None
    name: str | None
    strength: float | None
    rating: float | None
    contribution: float | None
    share: _Share
    chain: list[ChainNode] | None


class Explanation(FromRun):
    user: str
    item: str
    name: str
    score: float
    rating: float | None
    fallback: bool
    reason: str = Field(description="A sentence or two, as in a list with `why`.")
    events: list[Event] = Field(description="Those that the reason names, and the rest. They add up to the score.")
    kept_out: Literal["seen", "itself", "filter", "rule", "page", "score"] | None = Field(
        description="What keeps the item out of the list that the same parameters give; null if it is in it."
    )
    rank: int = Field(description="Its place in that list, or else by its score among the list's candidates.")
    gap: float | None = Field(description="The lowest listed score less its own, if it is not listed.")
    why_not: str | None
    parts: list[Part] = Field(description="They add up to the score.")
    evidence: list[Evidence]


class ExplainQuery(_UsersList):
    user: str = Field(description="An id, or else a whole name.")
    item: str = Field(description="An id, or else a name.")


class ExplainRequest(_Body):
    user: _Id | None = Field(None, description="Leave it out for a session with no user.")
    item: _Id


@router.get("/runs/{run}/explain")
@in_pool("runs")
def explain(service: Serving, run: str, query: Annotated[ExplainQuery, Query()]) -> Explanation:
    """Why an item has its score, and what keeps it out of a list."""
    return _explain(service, run, query.user, query.item, None, query.options(service, "user", "item"))


@router.post("/runs/{run}/explain")
@in_pool("runs")
def explain_session(service: Serving, run: str, request: ExplainRequest) -> Explanation:
    """The same for a user with a cart, or for a session."""
    options = request.options(service, "user", "item", "history")
    return _explain(service, run, request.user, request.item, request.history, options)


def _explain(
    service: Service, run: str, user: str | None, item: str, history: list[Interaction] | None, options: dict[str, Any]
) -> Explanation:
    served, events = service.served(run), _events(history)
    with collecting() as warnings:
        events = events if user is None else served.asking([user], events).history
        found = served.run.explain(user, item, history=events, **options)
    return Explanation(**fields(found), **service.about(served, warnings))


class RelatedQuery(_List):
    item: list[str] = Field(description="An id, or else a name. Several give one list for all of them.")
    by: str | None = Field(None, description="One of the run's modalities, such as next or together.")


class Related(BaseModel):
    rank: int
    item: str
    name: str
    score: float


@router.get("/runs/{run}/related")
@in_pool("runs")
def related(service: Serving, run: str, query: Annotated[RelatedQuery, Query()]) -> list[Related]:
    """The items that are closest to one or several, or that users took next or together with them."""
    with collecting():
        return rows(service.served(run).run.related(query.item, combine=True, **query.options(service, "item")))
