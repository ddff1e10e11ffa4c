"""Vectors for new users, from the trained vectors of their items."""

import numpy as np

from pathrec._types import Array, Sparse

_RIDGE = 1.0  # as a share of the mean variance of the item vectors


class ItemSpace:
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
