"""A model with a fallback for cold start: the users and items that it knows nothing of."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._types import Array
from pathrec.algorithms.shards import Shardable, Sharder
from pathrec.evaluation.top_k import not_finite
from pathrec.models.base import (
    Evidence,
    Model,
    Part,
    RelatesItems,
    Sessions,
    Table,
    Term,
    Trace,
    Who,
    require,
    unreached,
)
from pathrec.models.baselines.popular import Popular, best_window, popularity, popularity_part
from pathrec.models.carried_over import CarriedOver
from pathrec.models.change import ABSENT, Change, Rows
from pathrec.models.training import State, Training

# As many ratings at the mean are added to each user's and item's own, so that a few do not decide.
_DAMPING = 5
_USERS_AT_ONCE = 256
_MOST_BLOCKS = 8  # of pairs to predict: a model may read all its ratings for each


class Answers(NamedTuple):
    score: Array
    fallback: Array
    rating: Array | None

    @classmethod
    def joined(cls, parts: list["Answers"], places: list[Array]) -> "Answers":
        """Answers that were found in parts, each at its place."""
        back = np.argsort(np.concatenate(places))
        return cls._make(None if one[0] is None else np.concatenate(one)[back] for one in zip(*parts, strict=True))


@dataclass(frozen=True, eq=False)
class Scorer:
    """Rows past the last user or item stand for unknown ids."""

    model: Model
    personal: Array  # whether the model has anything to go on, for each user
    # The fallback score is their sum: popularity for rankings; a mean and two biases for ratings.
    base: float
    user_part: Array
    item_part: Array
    scale: list[float] | None
    # Once nodes are forgotten, the model has more rows than the run: these mask those that the run still has.
    user_rows: Array | None = None
    item_rows: Array | None = None
    days: float | None = None  # of the window in which the fallback's items are popular; 0 is the whole history

    @classmethod
    def around(cls, model: Model, data: Training, days: float | None = None) -> "Scorer":
        """The fallback's window of `days` is chosen on the validation rows, unless it is given."""
        users, items = data.shape
        if model.task == "ranking":
            personal = ~unreached([model], np.arange(users), np.diff(data.interactions.indptr))
            if days is None:
                days = model.settings.days if isinstance(model, Popular) else best_window(data)
            return cls(model, personal, 0.0, np.zeros(users), popularity(data, days), None, days=days)
        rated = data.ratings
        assert rated.weight is not None
        mean, counts = float(rated.weight.mean()), np.bincount(rated.source, minlength=users)
        # The mean baseline must stay the mean on every test row.
        rest = (rated.weight - mean) * (model.name != "mean")
        by_item = np.bincount(rated.target, rest, items) / (np.bincount(rated.target, minlength=items) + _DAMPING)
        by_user = np.bincount(rated.source, rest - by_item[rated.target], users) / (counts + _DAMPING)
        return cls(model, counts > 0, mean, by_user, by_item, [float(rated.weight.min()), float(rated.weight.max())])

    def refreshed(self, data: Training, change: Change) -> "Scorer":
        """Another, with the rows of `data`. `change` is from the run's rows."""
        change = Change(_from_model(self.user_rows, change.users), _from_model(self.item_rows, change.items))
        if type(self.model).refresh is Model.refresh:
            stand_in = CarriedOver.around(self.model, data, change)
            scorer = Scorer.around(stand_in, data, self.days)
            return replace(scorer, personal=scorer.personal & stand_in.reached)
        model = Scorer.restored(type(self.model), self.state()).model
        model.refresh(data, change)
        return Scorer.around(model, data, self.days)

    @property
    def fitted(self) -> Model:
        """The model that was trained, without any stand-in."""
        return self.model.model if isinstance(self.model, CarriedOver) else self.model

    def state(self) -> State:
        unused = {"model", *(key for key in ("user_rows", "item_rows") if getattr(self, key) is None)}
        fallback = {key: value for key, value in vars(self).items() if key not in unused}
        settings = self.model.settings.model_dump(mode="json")
        state = {"settings": settings, "model": self.fitted.state(), "fallback": fallback}
        return state if self.fitted is self.model else state | {"stand_in": self.model.state()}

    @classmethod
    def restored(cls, kind: type[Model], state: State) -> "Scorer":
        model = kind(**state["settings"])
        model.restore(state["model"])
        return cls(CarriedOver(model, state["stand_in"]) if "stand_in" in state else model, **state["fallback"])

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker gets what a run would hold, and nothing that training left on the model.
        return Scorer.restored, (type(self.fitted), self.state())

    def sharded(self, sharder: Sharder) -> dict[str, Any] | None:
        """Restored here and not on the workers, since that may read every user."""
        if not isinstance(self.model, Shardable):
            return None
        return {"model": Scorer.restored(type(self.fitted), self.state()).model}

    def knows(self, users: Array) -> Array:
        return _at(self.personal, users)

    def _asks_model(self, users: Array) -> Array:
        # A rating model has its own estimate for a user without ratings.
        return users < len(self.personal) if self.scale and self.personal.any() else self.knows(users)

    def _clipped(self, score: Array) -> Array:
        return np.clip(score, self.scale[0], self.scale[1]) if self.scale else score

    @property
    def for_anyone(self) -> Array:
        """The items' scores for an unknown user."""
        return self._clipped(self.base + self.item_part)

    def _model_scores(self, users: Array) -> Array:
        return self._kept_items(self.model.scores(_in_model(self.user_rows, users)))

    def _kept_items(self, block: Array) -> Array:
        return block if self.item_rows is None else block.compress(self.item_rows, axis=1)

    def scores(self, users: Array) -> Array:
        asked = self._asks_model(users)
        if asked.all():
            return self._model_scores(users)
        fallback = self.for_anyone
        if not asked.any():
            return np.tile(fallback, (len(users), 1))
        known = self._model_scores(users[asked])
        block = np.empty((len(users), len(fallback)), np.result_type(known, fallback))
        block[asked], block[~asked] = known, fallback
        return block

    def reverse_scores(self, items: Array) -> Array:
        """Every user's score for each item. A fallback says nothing of the user, and is on another scale: -inf."""
        size = len(self.personal if self.user_rows is None else self.user_rows)
        block = self.model.reverse_scores(_in_model(self.item_rows, items), size)
        block = block if self.user_rows is None else block.compress(self.user_rows, axis=1)
        block[:, ~self.personal] = -np.inf
        return block

    def predict(self, users: Array, items: Array, times: Array | None = None) -> Answers:
        score = self._clipped(self.base + _at(self.user_part, users) + _at(self.item_part, items))
        fallback, rating = np.ones(len(users), bool), score.copy()
        asked = self._asks_model(users) & (items < len(self.item_part))
        if asked.any():
            pairs = _in_model(self.user_rows, users[asked]), _in_model(self.item_rows, items[asked])
            given = self.model.predict(*pairs) if times is None else self.model.predict_at(*pairs, times[asked])
            score[asked] = given.score
            rating[asked] = given.score if given.rating is None else given.rating
            fallback[asked] = ~self.personal[users[asked]] if given.fallback is None else given.fallback
        if not (np.isfinite(score).all() and np.isfinite(rating).all()):
            raise not_finite()
        return Answers(score, fallback, self._clipped(rating) if self.scale else None)

    def predict_many(self, users: Array, items: Array, times: Array | None = None) -> Answers:
        """`predict`, a block of users at a time, so that it can be cancelled."""
        order = np.argsort(users, kind="stable")
        starts = np.flatnonzero(np.diff(users[order], prepend=-1))
        step = max(_USERS_AT_ONCE, len(starts) // _MOST_BLOCKS)
        blocks, parts = np.split(order, starts[step::step]), list[Answers]()
        for block in blocks:
            if parts:
                checkpoint()
            parts.append(self.predict(users[block], items[block], None if times is None else times[block]))
        return Answers.joined(parts, blocks)

    def predict_sessions(self, sessions: Sessions) -> Answers:
        """A row of all items for each session, whose `users` are the run's rows. An empty new one is a fallback."""
        personal = self._personal(sessions)
        if len(personal) and personal.all():
            score, rating = self._model_sessions(sessions)
        else:
            score = np.tile(self.for_anyone.astype(float), (len(personal), 1))
            rating = score.copy() if self.scale else None
            if personal.any():
                score[personal], rated = self._model_sessions(sessions.take(personal))
                if rating is not None:
                    rating[personal] = rated
        return Answers(score, np.broadcast_to(~personal[:, None], score.shape), rating)

    def _model_sessions(self, sessions: Sessions) -> tuple[Array, Array | None]:
        score, _, rating = self.model.predict_sessions(self._for_model(sessions))
        rating = self._kept_items(self._clipped(score if rating is None else rating)) if self.scale else None
        return self._kept_items(score), rating

    def _personal(self, sessions: Sessions) -> Array:
        filled = (np.diff(sessions.values.indptr) > 0) & self.personal.any()  # every user may have been forgotten
        return filled | ((sessions.users >= 0) & self.knows(sessions.users))

    def _for_model(self, sessions: Sessions) -> Sessions:
        events, values = sessions.events, sessions.values
        if self.item_rows is not None:
            entries = values.data, _in_model(self.item_rows, values.indices), values.indptr
            values = sp.csr_array(entries, shape=(len(sessions), len(self.item_rows)))
            events = replace(events, item=_in_model(self.item_rows, events.item).astype(np.int32))
        users, known = np.full(len(sessions), -1), (sessions.users >= 0) & (sessions.users < len(self.personal))
        users[known] = _in_model(self.user_rows, sessions.users[known])
        return Sessions(events, values, users)

    def _as_asked(self, who: Who) -> Who | None:
        """In the model's rows. None for one who gets the fallback."""
        if isinstance(who, Sessions):
            return self._for_model(who) if self._personal(who)[0] else None
        return int(_in_model(self.user_rows, who)) if self._asks_model(np.array([who]))[0] else None

    def explain(self, who: Who, item: int) -> list[Part]:
        if (asked := self._as_asked(who)) is None:
            return [popularity_part(self.for_anyone[item], self.days)]
        model, row = self.model, int(_in_model(self.item_rows, item))
        parts = model.explain_session(asked, row) if isinstance(asked, Sessions) else model.explain(asked, row)
        return [part._replace(evidence=[self._in_run(piece) for piece in part.evidence]) for part in parts]

    def terms(self, who: Who, items: Array) -> list[Term]:
        if (asked := self._as_asked(who)) is not None:
            return self._terms_in_run(partial(self.model.terms, asked), items)
        own = Term("item bias" if self.scale else "popularity", self.item_part[None, items])
        return [own, Term("mean", np.full((1, len(items)), self.base))]

    def trace(self, who: Who) -> Trace:
        if (asked := self._as_asked(who)) is None:
            return Trace(self.for_anyone.copy(), partial(self.terms, who))
        scores, terms = self.model.trace(asked)
        return Trace(self._kept_items(scores[None])[0], partial(self._terms_in_run, terms))

    def _terms_in_run(self, terms: Callable[[Array], list[Term]], items: Array) -> list[Term]:
        found = terms(_in_model(self.item_rows, items))
        for at, term in enumerate(found):
            kept = {"user": self.user_rows, "item": self.item_rows}.get(term.kind)
            if kept is not None and term.keys is not None:  # a forgotten node is among those that are not listed
                found[at] = term._replace(keys=np.r_[np.where(kept, kept.cumsum() - 1, -1), -1][term.keys])
        return found

    def _in_run(self, piece: Evidence) -> Evidence:
        kept = self.user_rows if piece.kind == "user" else self.item_rows
        if kept is None or piece.row is None:
            return piece
        if kept[piece.row]:
            return piece._replace(row=int(kept[: piece.row].sum()))
        return Evidence("rest", None, contribution=piece.contribution)

    def related(self, items: Array, by: str | None = None) -> Array:
        model = require(self.model, RelatesItems)
        closeness = self._kept_items(model.related(_in_model(self.item_rows, items), by))
        if not self.model.collaborative or self.scale:
            return closeness
        warm = self.item_part > 0
        return np.where(warm[items, None] & warm, closeness, -np.inf)

    def tables(self) -> dict[str, Table]:
        masks = {"user": self.user_rows, "item": self.item_rows}
        return {
            name: table if (kept := masks.get(table.per)) is None else table._replace(values=table.values[kept])
            for name, table in self.model.tables().items()
        }


def _in_model(kept: Array | None, rows: Any) -> Any:
    return rows if kept is None else np.flatnonzero(kept)[rows]


def _from_model(kept: Array | None, rows: Rows) -> Rows:
    if kept is None:
        return rows
    return replace(rows, before=np.r_[np.flatnonzero(kept), ABSENT][rows.before], size_before=len(kept))


def _at(values: Array, rows: Array) -> Array:
    """Zero past the last row."""
    return values.take(rows, mode="clip") * (rows < len(values)) if len(values) else np.zeros(len(rows), values.dtype)
