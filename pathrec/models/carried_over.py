"""A refreshed run's stand-in for a model that has no `refresh`, and so keeps the rows that it was trained with."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.models.base import Evidence, FoldsIn, Model, Part, Prediction, RelatesItems, Sessions, Table, require
from pathrec.models.change import ABSENT, Change, Rows
from pathrec.models.erasure import Erasure
from pathrec.models.peers import peers_of, unlearned
from pathrec.models.training import State, Training


class CarriedOver(Model):
    """New and changed users are folded in if the model can do that. A new item scores as its peers do."""

    def __init__(self, model: Model, state: State) -> None:
        self.model, self.settings, self.task = model, model.settings, model.task
        self.name, self.collaborative = model.name or type(model).__name__, model.collaborative  # type: ignore[misc]
        self.restore(state)

    @classmethod
    def around(cls, model: Model, data: Training, change: Change) -> "CarriedOver":
        history, mean = data.interactions, 0.0
        if model.task == "rating":
            rated = data.ratings
            history = sp.csr_array((rated.weight, (rated.source, rated.target)), shape=data.shape)
            mean = float(history.data.mean())
        usable = np.diff(history[:, ~change.items.new].indptr) > 0
        state = {
            "rows": [[rows.before, rows.size_before] for rows in change],
            "history": history,
            "mean": mean,
            "folded": change.users.changed & usable & (model.lacks(FoldsIn) is None),
            "placed": unlearned(data, change.items),
            "peers": peers_of(data, change.items),
        }
        return cls(model, state)

    def fit(self, data: Training) -> None:
        raise NotImplementedError

    def state(self) -> State:
        """Beside that of `model`."""
        return self._state

    def restore(self, state: State) -> None:
        self._state, self._folded, self._placed, self._peers = state, state["folded"], state["placed"], state["peers"]
        self._users, self._items = (Rows(before, before == ABSENT, size) for before, size in state["rows"])

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        node.erase(state["history"], node.user, node.item)
        node.erase(state["peers"], node.item, node.item)
        node.erase(state["folded"], node.user)

    @property
    def reached(self) -> Array:
        """The users whom the model can say anything about."""
        return ~self._users.new | self._folded

    def _present(self, block: Array) -> Array:
        """From the model's items to the present ones. One without peers ranks last, or has the mean rating."""
        fill = block.mean(axis=1) if self.task == "rating" else block.min(axis=1)
        scores, placed = self._items.carried(block.T, fill), np.flatnonzero(np.diff(self._peers.indptr))
        scores[placed] = self._peers[placed] @ scores
        return scores.T

    def _for_model(self, history: Sparse) -> Sparse:
        known = history[:, ~self._items.new].tocoo()
        entries = known.data, (known.row, self._items.before[~self._items.new][known.col])
        return sp.csr_array(entries, shape=(history.shape[0], self._items.size_before))

    def _rows(self, users: Array) -> Prediction:
        folded, before = self._folded[users], self._users.before[users]
        own = ~folded & (before != ABSENT)
        score = np.full((len(users), self._items.size_before), self._state["mean"])
        if own.any():
            score[own] = self.model.scores(before[own])
        rating = score.copy()
        if folded.any():
            given = self.model.predict_for(self._for_model(self._state["history"][users[folded]]))
            score[folded], rating[folded] = given.score, given.score if given.rating is None else given.rating
        return Prediction(self._present(score), None, self._present(rating) if self.task == "rating" else None)

    def scores(self, users: Array) -> Array:
        return self._rows(users).score

    def _as_trained(self, users: Array | int, items: Array | int) -> Array:
        return ~(self._folded[users] | self._users.new[users] | self._placed[items])

    def predict(self, users: Array, items: Array) -> Prediction:
        (score, rating), fallback = np.empty((2, len(users))), ~self.reached[users]
        if (kept := self._as_trained(users, items)).any():
            given = self.model.predict(self._users.before[users[kept]], self._items.before[items[kept]])
            score[kept], rating[kept] = given.score, given.score if given.rating is None else given.rating
            idle = np.diff(self._state["history"].indptr)[users[kept]] == 0
            fallback[kept] = idle if given.fallback is None else given.fallback
        for user in np.unique(users[~kept]):
            row, pairs = self._rows(np.array([user])), ~kept & (users == user)
            score[pairs] = row.score[0, items[pairs]]
            rating[pairs] = (row.score if row.rating is None else row.rating)[0, items[pairs]]
            fallback[pairs] = not (self.reached[user] and self._state["history"][[user]].nnz)
        return Prediction(score, fallback, rating if self.task == "rating" else None)

    def explain(self, user: int, item: int) -> list[Part]:
        if not self._as_trained(user, item):
            return super().explain(user, item)
        parts = self.model.explain(int(self._users.before[user]), int(self._items.before[item]))
        return [part._replace(evidence=[self._moved(piece) for piece in part.evidence]) for part in parts]

    def _moved(self, piece: Evidence) -> Evidence:
        if piece.row is None:
            return piece
        row = int((self._users if piece.kind == "user" else self._items).after[piece.row])
        return Evidence("rest", None, contribution=piece.contribution) if row == ABSENT else piece._replace(row=row)

    def lacks(self, capability: type) -> str | None:
        return self.model.lacks(capability)

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        if self.lacks(FoldsIn) and (sessions.users >= 0).all():
            return self._rows(sessions.users)
        known = ~self._items.new
        events = sessions.events.among(np.ones(len(sessions), bool), known)
        events = replace(events, item=self._items.before[known][events.item])
        users = np.where(sessions.users >= 0, self._users.before[sessions.users], ABSENT)
        score, _, rating = self.model.predict_sessions(Sessions(events, self._for_model(sessions.values), users))
        return Prediction(self._present(score), None, None if rating is None else self._present(rating))

    def scores_for(self, history: Sparse) -> Array:
        return self._present(require(self.model, FoldsIn).scores_for(self._for_model(history)))

    def related_by(self) -> list[str]:
        return self.model.related_by()

    def related(self, items: Array, by: str | None = None) -> Array:
        """A placed item is as close to its peers as their weights say."""
        placed, peers = self._placed[items], self._peers[items].toarray()
        closeness = np.where(peers > 0, peers, -np.inf)
        if not placed.all():
            block = require(self.model, RelatesItems).related(self._items.before[items[~placed]], by)
            closeness[~placed] = self._items.carried(block.T.astype(float), -np.inf).T
        return closeness

    def tables(self) -> dict[str, Table]:
        ends = {"user": self._users, "item": self._items}
        return {
            name: table._replace(values=ends[table.per].carried(table.values)) if table.per in ends else table
            for name, table in self.model.tables().items()
        }
