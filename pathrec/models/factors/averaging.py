"""The mean of a sampler's predictions, kept as vectors of a bounded length."""

import numpy as np

from pathrec._types import Array
from pathrec.models.factors.sampler import Leanings, Sampler, Side

_WARMING = 40  # this many sweeps count less: the chain still remembers its start


class Average:
    """Vectors turn as the chain runs, so they are averaged within short rounds only, and their products across them."""

    def __init__(self, sampler: Sampler, kept: int) -> None:
        self.sampler, self._kept, self.sweeps, self.total = sampler, kept, 0, 0.0
        self.loss = 0.0  # the mean squared residual of the last sweep
        sides = sampler.users, sampler.items
        self.user_biases, self.item_biases = (np.zeros(len(side.counts), np.float32) for side in sides)
        self.users, self.items = (np.zeros((len(side.counts), 0), np.float32) for side in sides)
        self.leanings = [np.zeros_like(kind.means) for kind in sampler.leanings]

    def add_round(self, sweeps: int) -> None:
        sampler = self.sampler
        sources: list[Side | Leanings] = [sampler.users, sampler.items, *sampler.leanings]
        users, items, *leanings = means = [np.zeros_like(source.means) for source in sources]
        for _ in range(sweeps):
            self.loss = sampler.sweep()
            for mean, source in zip(means, sources, strict=True):
                mean += source.means / sweeps
        self.sweeps += sweeps
        weight = sweeps * min(self.sweeps / _WARMING, 1) ** 3
        self.total += weight
        share = weight / self.total
        olds, news = [self.user_biases, self.item_biases, *self.leanings], [users[:, 0], items[:, 0], *leanings]
        for old, new in zip(olds, news, strict=True):
            old += share * (new - old)
        self.users, self.items = shortened(
            np.hstack([(1 - share) * self.users, share * users[:, 1:]]),
            np.hstack([self.items, items[:, 1:]]),
            self._kept,
        )


def shortened(users: Array, items: Array, length: int) -> tuple[Array, Array]:
    """Vectors of at most this length whose products come closest to those of the given ones."""
    roots = []
    for vectors in users, items:
        values, axes = np.linalg.eigh((vectors.T @ vectors).astype(float))
        roots.append(axes * np.sqrt(values.clip(0)))
    left, sizes, right = np.linalg.svd(roots[0].T @ roots[1])
    kept = slice(np.count_nonzero(sizes[:length] > 1e-4 * sizes[0]))
    to_users, to_items = (turn[:, kept] / np.sqrt(sizes[kept]) for turn in (roots[1] @ right.T, roots[0] @ left))
    return users @ to_users.astype(np.float32), items @ to_items.astype(np.float32)
