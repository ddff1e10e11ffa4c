"""Bands of users by their activity. Where a member clearly beats the blend in one, it serves that band alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pathrec._types import Array

# Among users with interactions. Those without are a band of their own.
_QUANTILES = (0.25, 0.5, 0.75, 0.95, 0.99)
_FEWEST = 3
# More than the one that admits a member, since every member is compared in every band.
_STANDARD_ERRORS = 2


class Bands(NamedTuple):
    edges: Sequence[float] = ()  # the greatest number of interactions in each band but the last
    alone: Sequence[int] = (0,)  # for each band, the number of the member that serves it; 0 for the blend

    @classmethod
    def among(cls, counts: Array, alone: Sequence[int] | None = None) -> "Bands":
        """`counts` has every user's number of interactions."""
        edges = [0.0, *np.quantile(counts[counts > 0], _QUANTILES).tolist()]
        return cls(edges, alone or [0] * (len(edges) + 1))

    def of(self, counts: Array) -> Array:
        return np.searchsorted(self.edges, counts)

    def serving(self, counts: Array) -> Array:
        return np.take(self.alone, self.of(counts))


def clearly_better(gains: Array) -> int | None:
    """Of the members whose gains over the blend are beyond noise, the one that gains most. Each has a row of them."""
    size = gains.shape[1]
    if size < _FEWEST:
        return None
    means = gains.mean(axis=1)
    clear = means > _STANDARD_ERRORS * gains.std(axis=1, ddof=1) / np.sqrt(size) + 1e-9
    return int(np.argmax(means * clear)) if clear.any() else None
