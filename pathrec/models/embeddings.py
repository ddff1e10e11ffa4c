"""The base of models whose score is the dot product of a user's vector and an item's, and fold-in for them."""

from functools import cached_property

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.errors import InputError, TrainingError
from pathrec.models.base import Model, Prediction, Table
from pathrec.models.erasure import Erasure
from pathrec.models.training import State

_RIDGE = 1.0  # as a share of the mean variance of the item vectors


def diverged(model: str) -> TrainingError:
    return TrainingError(
        f"Training {model} diverged: its vectors are not finite. Try a lower learning rate or a stronger penalty."
    )


def check_finite(model: str, *vectors: Array) -> None:
    # Finite squares also rule out an overflow in any score.
    if not all(np.isfinite(np.einsum("ij,ij->i", each, each)).all() for each in vectors):
        raise diverged(model)


class Embeddings(Model):
    _users: Array
    _items: Array
    _biased = False  # whether the last column holds the items' biases, and ones for the users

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
        lengths = np.linalg.norm(items, axis=1, keepdims=True)
        return items / np.where(lengths > 0, lengths, 1)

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

    def state(self) -> State:
        return {"users": self._users, "items": self._items}

    def restore(self, state: State) -> None:
        self._keep(state["users"], state["items"])

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        node.erase(state["users"], node.user)
        node.erase(state["items"], node.item)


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
        lengths = np.linalg.norm(users, axis=1, keepdims=True)
        return users * (length / np.where(lengths > 0, lengths, 1))
