"""The base of models whose score is the dot product of a user's vector and an item's, and fold-in for them."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.shards import Sharder
from pathrec.errors import InputError, TrainingError
from pathrec.models.base import Prediction, Sessions, Table, Term, Who, own_row
from pathrec.models.built_in import ITEM, USER, BuiltIn, Layout
from pathrec.models.change import Change, carried
from pathrec.models.peers import peers_of, unlearned
from pathrec.models.training import State, Training

_RIDGE = 1.0  # as a share of the mean variance of the item vectors


def diverged(model: str) -> TrainingError:
    return TrainingError(
        f"Training {model} diverged: its vectors are not finite. Try a lower learning rate or a stronger penalty."
    )


def check_finite(model: str, *vectors: Array) -> None:
    # Finite squares also rule out an overflow in any score.
    if not all(np.isfinite(np.einsum("ij,ij->i", each, each)).all() for each in vectors):
        raise diverged(model)


class Embeddings(BuiltIn):
    _users: Array
    _items: Array
    _biased = False  # whether the last column holds the items' biases, and ones for the users
    _layout: ClassVar[Layout] = {"_users": (USER,), "_items": (ITEM,)}

    def _keep(self, users: Array, items: Array) -> None:
        self._users, self._items = (np.ascontiguousarray(each, np.float32) for each in (users, items))
        for name in list(vars(self)):  # what an earlier fit left cached
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    def scores(self, users: Array) -> Array:
        return self._users[users] @ self._items.T

    def predict(self, users: Array, items: Array) -> Prediction:
        score = np.empty(len(users))
        for block in row_blocks(len(users), 8 * self._users.shape[1], most=2**14):
            score[block] = np.einsum("ij,ij->i", self._users[users[block]], self._items[items[block]])
        return Prediction(score)

    @cached_property
    def _directions(self) -> Array:
        items = self._items[:, :-1] if self._biased else self._items
        return items / _lengths(items)

    def related(self, items: Array, by: str | None = None) -> Array:
        """The cosine of the items' vectors."""
        if by is not None:
            raise InputError(f"The model {self.name} has one view of related items. Leave out {by!r}.")
        cosines = self._directions[items] @ self._directions.T
        known = self._known_items
        return np.where(known[items, None] & known & (cosines != 0), cosines, -np.inf)

    @cached_property
    def _known_items(self) -> Array:
        """Those with any data. The others' vectors are noise, or all alike from serving only as negatives."""
        return np.ones(len(self._items), bool)

    def tables(self) -> dict[str, Table]:
        columns = [f"d{number}" for number in range(self._users.shape[1] - self._biased)] + ["bias"] * self._biased
        return {
            "user_embeddings": Table("user", columns, self._users),
            "item_embeddings": Table("item", columns, self._items),
        }

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return {"_users": sharder.matrix(self._users)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._keep(self._users, self._items)


class RankingEmbeddings(Embeddings):
    """Follows new events by fold-in. A known user's vector moves as far as the fold-in of the user's history does."""

    _seen: Sparse | None = None  # the histories that the users' vectors stand for; some runs of format 1 lack them
    _peers: Sparse | None = None  # of the items that a refresh has placed
    _layout: ClassVar[Layout] = {"_peers": (ITEM, ITEM)}

    @abstractmethod
    def _folded(self, history: Sparse) -> Array:
        """A vector for each history, without the column of the biases."""

    @property
    def _taste(self) -> slice:
        return slice(-1 if self._biased else None)

    def _reached(self, users: Array) -> Array:
        """Whether these users' vectors were learned from anything."""
        assert self._seen is not None
        return np.diff(self._seen.indptr)[users] > 0

    def _moved(self, users: Array, history: Sparse) -> Array:
        """As `_folded`, for users who were `_reached`: their own vectors keep what no history of theirs tells."""
        assert self._seen is not None
        own, then, now = self._users[users, self._taste], self._folded(self._seen[users]), self._folded(history)
        scale = np.where(then.any(axis=1, keepdims=True), _lengths(own) / _lengths(then), 1)
        moved = own + scale * (now - then)
        return moved * (scale * _lengths(now) / _lengths(moved))

    def _vectors(self, users: Array, history: Sparse) -> Array:
        """Of users who now have these whole histories; a new one is -1."""
        vectors = np.ones((len(users), self._items.shape[1]), np.float32)
        known = np.flatnonzero(users >= 0)
        if self._seen is None:
            known = known[:0]
        elif len(known := known[self._reached(users[known])]):
            vectors[known] = self._users[users[known]]
            if len(moved := known[np.diff((self._seen[users[known]] != history[known]).indptr) > 0]):
                vectors[moved, self._taste] = self._moved(users[moved], history[moved])
        if len(others := np.setdiff1d(np.arange(len(users)), known)):
            vectors[others, self._taste] = self._folded(history[others])
        return vectors

    def _vector(self, who: Who) -> Array:
        return self._vectors(who.users, who.values)[0] if isinstance(who, Sessions) else self._users[who]

    @cached_property
    def _space(self) -> "ItemSpace":
        return ItemSpace(self._items[:, self._taste])

    def _pulls(self, history: Sparse) -> Array:
        """What each item of one history adds to its fold-in, up to a common factor."""
        return history.data[:, None] * self._space.centred[history.indices] @ self._space.inverse

    def terms(self, who: Who, items: Array) -> list[Term]:
        """The user's vector is taken for the sum of its items' pulls, at its own length. Scores are less their mean."""
        if self._seen is None or not (row := own_row(who, self._seen)).nnz:
            return super().terms(who, items)
        vector, pulls = self._vector(who), self._pulls(row)
        scale = np.linalg.norm(vector[self._taste]) / (np.linalg.norm(pulls.sum(axis=0)) or 1)
        taste = Term("taste", pulls @ (scale * self._space.centred[items].T), row.indices)
        mean = Term("mean", np.full((1, len(items)), vector[self._taste] @ self._space.mean))
        if not self._biased:
            return [taste, mean]
        usual = self._items[:, -1].mean()
        return [taste, Term("popularity", self._items[None, items, -1] - usual), Term("mean", mean.amounts + usual)]

    def scores_for(self, history: Sparse) -> Array:
        return self._vectors(np.full(history.shape[0], -1), history) @ self._items.T

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        return Prediction(self._vectors(sessions.users, sessions.values) @ self._items.T)

    def refresh(self, data: Training, change: Change) -> None:
        peers, placed = peers_of(data, change.items), unlearned(data, change.items)
        items = change.items.carried(self._items)
        items[placed] = self._between(peers[placed] @ items)
        if change.items.learned.any():
            items[placed & (np.diff(peers.indptr) == 0)] = items[change.items.learned].mean(axis=0)
        self._keep(change.users.carried(self._users), items)
        self._peers, self._seen = peers, self._seen if self._seen is None else carried(self._seen, *change)
        history = data.interactions
        differs = change.users.changed if self._seen is None else np.diff((self._seen != history).indptr) > 0
        users = np.flatnonzero(differs | change.users.new)
        for block in row_blocks(len(users), 32 * items.shape[1]):
            self._users[users[block]] = self._vectors(users[block], history[users[block]])
        self._seen = history
        self._keep(self._users, items)

    def _between(self, means: Array) -> Array:
        """The vectors of placed items, from the means of their peers'."""
        return means

    @property
    def _placed(self) -> Array:
        return np.zeros(len(self._items), bool) if self._peers is None else np.diff(self._peers.indptr) > 0

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return super().sharded(sharder) | {"_seen": sharder.matrix(self._seen)}


def _lengths(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


class ItemSpace:
    """Fold-in: vectors for new users, by ridge regression on the trained vectors of their items."""

    def __init__(self, items: Array) -> None:
        self.mean = items.mean(axis=0)
        self.centred = items - self.mean
        self.gram = (self.centred.T @ self.centred).astype(np.float64)
        ridge = _RIDGE * self.gram.trace() / len(self.gram) or 1.0
        self.inverse = np.linalg.inv(self.gram + ridge * np.eye(len(self.gram))).astype(np.float32)

    def image(self, weights: Array) -> Array:
        """For each row of weights on the items, the vector whose scores come closest to them."""
        return (weights @ self.centred) @ self.inverse

    def new_users(self, history: Sparse, length: float) -> Array:
        """The images at this length: a ranking loss fixes the scale of a vector otherwise than least squares do."""
        users = self.image(history)
        return users * (length / _lengths(users))
