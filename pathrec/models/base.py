"""The interface of every model, built in or a researcher's own.

A model sees row numbers only. The run around it owns ids, seen items, filters and the fallback for unknown ids.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import get_annotations
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar, cast, runtime_checkable

import numpy as np
import pydantic

from pathrec._deadline import checkpoint
from pathrec._types import Array, Sparse
from pathrec.errors import InputError, choices
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.change import Change
from pathrec.models.erasure import Erasure
from pathrec.models.training import State, Training

_Value = TypeVar("_Value")
_Capability = TypeVar("_Capability")
_SCORED_AT_ONCE = 128  # users
_LISTED = 5  # pieces of evidence for each part
CENTRING = "centring"  # the source of a term that takes away what the user's events give to the mean item
# A setting that is a list, where one value may stand for a list of one.
Listed = Annotated[
    list[_Value], pydantic.BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
]


class Settings(pydantic.BaseModel):
    """A model's hyperparameters. Seed, threads and device are not among them."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Prediction(NamedTuple):
    """Parallel arrays, one entry for each (user, item) asked."""

    score: Array
    fallback: Array | None = None  # nothing personal to go on; None: exactly the users without interactions
    rating: Array | None = None  # rating models only, within the scale


@dataclass(frozen=True, eq=False)
class Sessions:
    """Whole histories that the model was not fitted on: of new users, or of known ones with later events."""

    events: Histories  # the likings, in order
    values: Sparse  # the same without order: a rating or a confidence for each item
    users: Array  # the model's row for each, or -1 for a new user

    def __len__(self) -> int:
        return len(self.users)

    def take(self, which: Array | slice) -> "Sessions":
        """Those that a mask, an index array or a slice selects."""
        rows = np.arange(len(self))[which]
        return Sessions(self.events.take(rows), self.values[rows], self.users[rows])


Who = int | Sessions  # one of the model's own users, or a single session


class ChainNode(NamedTuple):
    """A node on a chain of edges, with the step that reaches it. The first has none."""

    type: str
    name: str
    relation: str | None = None
    direction: int | None = None


class Evidence(NamedTuple):
    """A user, an item or a chain of edges behind a part of a score."""

    kind: Literal["user", "item", "chain", "rest"]  # "rest" stands for all those not listed
    row: int | None  # of a user or an item
    strength: float | None = None  # the similarity, or the weight of the walks, that ties it to the question
    rating: float | None = None
    contribution: float | None = None  # where given, a part's evidence adds up to the part
    text: str | None = None  # a chain, with the names of its nodes
    chain: tuple[ChainNode, ...] = ()


class Part(NamedTuple):
    source: str
    contribution: float
    evidence: Sequence[Evidence] = ()
    reason: str | None = None  # in words. "{item}" stands for the name of its first piece of evidence


class Term(NamedTuple):
    """What one source adds to a user's scores of several items, by the events that it comes from."""

    source: str
    amounts: Array  # a row for each key, or a single row if there are none; a column for each item
    # The rows of the user's own items or of other users, or chains. -1 stands for all those that are not listed.
    keys: Array | Sequence[Any] | None = None
    kind: str = "item"


class Trace(NamedTuple):
    scores: Array  # of all items
    terms: Callable[[Array], list[Term]]


class Table(NamedTuple):
    """Learned numbers worth showing, with a row for each user or item, or a single row."""

    per: Literal["user", "item", "model"]
    columns: Sequence[str]
    values: Array


@dataclass(frozen=True)
class Range:
    """An interval in which tuning looks for a setting; of integers if both ends are."""

    low: float
    high: float
    log: bool = False


@runtime_checkable
class RelatesItems(Protocol):
    def related(self, items: Array, by: str | None = None) -> Array:
        """How close every item is to each of these; -inf for none. `by` picks one of `Model.related_by()`."""


@runtime_checkable
class FoldsIn(Protocol):
    def scores_for(self, history: Sparse) -> Array:
        """Fold-in: `scores` for new users, from a row of ratings or confidences for each. The model does not change."""


# What a model can do beyond scoring its own users, and what to say of one that cannot.
CAPABILITIES: Mapping[type, str] = {
    RelatesItems: "The model {} has no related items. Try itemknn or hoprec.",
    FoldsIn: "The model {} cannot score a new user's history.",
}


class Model(ABC):
    """Subclasses name their `settings` class by annotation, and implement the four abstract methods.

    A subclass gains one of the `CAPABILITIES` by having that protocol's method.
    """

    name: ClassVar[str] = ""
    task: Literal["rating", "ranking"] = "ranking"
    # Whether a ranking model knows items by their interactions alone. If so, the run relates no item that has none.
    collaborative: ClassVar[bool] = False
    search_space: ClassVar[Mapping[str, Range | Sequence[Any]]] = {}
    settings: Settings

    def __init__(self, **settings: Any) -> None:
        kind = self.settings_class()
        try:
            self.settings = kind(**settings)
        except pydantic.ValidationError as error:
            raise InputError(self._complaint(error)) from None

    @classmethod
    def settings_class(cls) -> type[Settings]:
        declared = (get_annotations(c, eval_str=True) for c in cls.__mro__ if "settings" in get_annotations(c))
        return next(declared)["settings"]

    def _complaint(self, error: pydantic.ValidationError) -> str:
        problem = error.errors()[0]
        model = self.name or type(self).__name__
        key = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            return f"{model} has no setting {key!r}. {choices(key, self.settings_class().model_fields, 30)}"
        place = f"The setting {key}={problem['input']!r} of {model}" if key else f"The settings of {model}"
        return f"{place} cannot be used: {problem['msg'].removeprefix('Value error, ')}."

    def suited(self, rated: bool) -> "Model":
        """This model, for data whose interactions are ratings to predict, or not. For one that can do both."""
        return self

    @abstractmethod
    def fit(self, data: Training) -> None:
        """Learn from `data`. Settings left open are chosen on its validation rows and written to `settings`."""

    @abstractmethod
    def scores(self, users: Array) -> Array:
        """A fresh array of every item's score for each user. Called from several threads at once."""

    @abstractmethod
    def state(self) -> State:
        """All that `restore` needs beside the settings."""

    @abstractmethod
    def restore(self, state: State) -> None: ...

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        """Erase a node's own values from a `state`. Outside models all get this default, since none is imported."""
        node.erase_by_length(state)

    @classmethod
    def other_nodes(cls, state: State) -> dict[str, Nodes]:
        """By type, the nodes beside users and items whose ids or names a `state` holds. `forget` gets those too."""
        return {}

    def predict(self, users: Array, items: Array) -> Prediction:
        """The entries of `scores` for these pairs."""
        distinct, position = np.unique(users, return_inverse=True)
        score = np.empty(len(users))
        order = np.argsort(position, kind="stable")
        block = 64
        bounds = np.searchsorted(position[order], np.arange(0, len(distinct) + block, block))
        for number, start in enumerate(range(0, len(distinct), block)):
            checkpoint()
            pairs = order[bounds[number] : bounds[number + 1]]
            score[pairs] = self.scores(distinct[start : start + block])[position[pairs] - start, items[pairs]]
        return Prediction(score)

    def _unreached(self, users: Array, cold: Array) -> Array:
        """Which users it has nothing to go on for. A `cold` one has no interactions, but may have other edges."""
        found = cold.copy()
        if cold.any() and (fallback := self.predict(users[cold], np.zeros(cold.sum(), int)).fallback) is not None:
            found[cold] = fallback
        return found

    def reverse_scores(self, items: Array, users: int) -> Array:
        """The columns of `scores` for these items, each as a row of all `users`. This default scores everyone."""
        columns = np.empty((len(items), users))
        for start in range(0, users, _SCORED_AT_ONCE):
            checkpoint()
            block = np.arange(start, min(start + _SCORED_AT_ONCE, users))
            columns[:, block] = self.scores(block)[:, items].T
        return columns

    def predict_at(self, users: Array, items: Array, times: Array) -> Prediction:
        """`predict` for ratings that are given at these times, where `predict` is for now. NaN is now."""
        return self.predict(users, items)

    def explain(self, user: int, item: int) -> list[Part]:
        """Parts that add up to the pair's score."""
        return [Part("model", float(self.predict(np.array([user]), np.array([item])).score[0]))]

    def lacks(self, capability: type) -> str | None:
        """Why this model does not have the capability, or None. Extend it if that depends on what `fit` chose."""
        if isinstance(self, capability):
            return None
        return CAPABILITIES[capability].format(self.name or type(self).__name__)

    def related_by(self) -> list[str]:
        """The model's separate views of closeness, such as its modalities."""
        return []

    def predict_for(self, history: Sparse) -> Prediction:
        """`scores_for` as a prediction of whole rows. A rating model whose scores are not ratings adds those."""
        return Prediction(require(self, FoldsIn).scores_for(history))

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        """`predict_for`, unless the model reads the order of events or knows more of a user than the history."""
        if self.lacks(FoldsIn) and (sessions.users >= 0).all():
            return Prediction(self.scores(sessions.users))
        return self.predict_for(sessions.values)

    def explain_session(self, session: Sessions, item: int) -> list[Part]:
        """`explain` for a single session: parts that add up to the item's entry in `predict_sessions`."""
        return [Part("model", float(self.predict_sessions(session).score[0, item]))]

    def terms(self, who: Who, items: Array) -> list[Term]:
        """Where these items' scores come from, for reasons. They need not add up. By default, from `explain`."""
        explain = partial(self.explain_session, who) if isinstance(who, Sessions) else partial(self.explain, who)
        columns = np.eye(len(items))
        return [term for at, item in enumerate(items.tolist()) for term in as_terms(explain(item), columns[at])]

    def trace(self, who: Who) -> Trace:
        """The scores and `terms` together, for a model that can then share their work."""
        scores = self.predict_sessions(who).score if isinstance(who, Sessions) else self.scores(np.array([who]))
        return Trace(scores[0], partial(self.terms, who))

    def refresh(self, data: Training, change: Change) -> None:
        """Take on the rows, histories and counts of `data`, the present graph. Learned weights stay.

        It is called on a model restored as training left it. Another still answers from the same arrays, so replace
        them and write into none. Without this method, `CarriedOver` stands between the model and the present rows.
        """
        raise NotImplementedError

    def tables(self) -> dict[str, Table]:
        """Such as "weights" (of paths or modalities), "user_embeddings" and "item_embeddings"."""
        return {}

    def summary(self) -> list[dict[str, Any]]:
        """A few rows of plain values that say what `fit` chose or learned. The run keeps and prints them."""
        return []

    def chosen(self) -> State | None:
        """What `fit` chose beside the settings. A refit gets it as `options.chosen`."""
        return None

    def defect(self) -> str | None:
        """Why this model, as an earlier version saved it, needs training again."""
        return None

    def memory(self, data: Training) -> tuple[int, str]:
        """About how many bytes `fit` will need, and the advice to give if that is too many."""
        return 0, ""

    def __repr__(self) -> str:
        given = self.settings.model_dump(exclude_defaults=True)
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in given.items())})"


def require(model: Model, capability: Callable[..., _Capability]) -> _Capability:
    """The model as one with this capability. Its absence is the user's error."""
    if reason := model.lacks(cast(type, capability)):
        raise InputError(reason)
    return cast(_Capability, model)


def unreached(models: Iterable[Model], users: Array, counts: Array) -> Array:
    """Which users none of these ranking models has anything to go on for. `counts` are of their interactions."""
    found = np.ones(len(users), bool)
    for model in models:
        found[found] = model._unreached(users[found], counts[found] == 0)
    return found


def as_terms(parts: Iterable[Part], column: Array) -> Iterator[Term]:
    """One item's parts. `column` is 1 at that item's place among those asked for, and 0 elsewhere."""
    for part in parts:
        pieces = [piece for piece in part.evidence if piece.contribution and (piece.chain or piece.row is not None)]
        if not pieces:
            yield Term(part.source, part.contribution * column[None])
            continue
        pieces = [piece for piece in pieces if piece.kind == pieces[0].kind]
        amounts = [piece.contribution or 0 for piece in pieces]
        keys = [*(piece.chain or piece.row for piece in pieces), -1]
        yield Term(part.source, np.outer([*amounts, part.contribution - sum(amounts)], column), keys, pieces[0].kind)


def user_of(who: Who) -> int:
    """The model's row, or -1 for a new user."""
    return int(who.users[0]) if isinstance(who, Sessions) else who


def own_row(who: Who, histories: Sparse) -> Sparse:
    return who.values if isinstance(who, Sessions) else histories[who : who + 1]


def largest_first(shares: Array) -> Array:
    """The places of the shares that are not zero, by their absolute size."""
    return np.argsort(-np.abs(shares), kind="stable")[: np.count_nonzero(shares)]


def leading(
    order: Array, shares: Array, piece: Callable[[int], Evidence], whole: float | None = None
) -> list[Evidence]:
    """The pieces at the first places of `order`, each with its share, and then the rest.

    Give the part's `whole` contribution if the shares may not add up to it.
    """
    listed, others = order[:_LISTED], order[_LISTED:]
    evidence = [piece(at)._replace(contribution=float(shares[at])) for at in listed.tolist()]
    if evidence and (len(others) or whole is not None):
        rest = shares[others].sum() if whole is None else whole - shares[listed].sum()
        evidence.append(Evidence("rest", None, contribution=float(rest)))
    return evidence
