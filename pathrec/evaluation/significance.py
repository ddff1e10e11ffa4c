"""Whether two models differ on the same test rows by more than chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from pathrec._types import Array


class Paired(NamedTuple):
    difference: float
    low: float  # of the difference's 95% interval
    high: float
    p: float  # two-sided


def paired_test(first: Array, second: Array, users: Array, root: bool = False) -> Paired:
    """A t-test of mean(first) - mean(second); with `root`, of the means' square roots, as for RMSE.

    The three arrays are parallel. A user's entries are not independent, so the users are the sample.
    """
    gaps = first - second
    if root and gaps.any():
        # sqrt(a) - sqrt(b) = (a - b) / (sqrt(a) + sqrt(b))
        gaps = gaps / (np.sqrt(first.mean()) + np.sqrt(second.mean()))
    mean = float(gaps.mean())
    sums = np.bincount(np.unique(users, return_inverse=True)[1], gaps - mean)
    freedom = len(sums) - 1
    if not freedom:
        return Paired(mean, np.nan, np.nan, np.nan)
    error = float(np.sqrt((sums**2).sum() * len(sums) / freedom) / len(gaps))
    if not error:
        return Paired(mean, mean, mean, float(mean == 0))
    margin = float(stdtrit(freedom, 0.975)) * error
    return Paired(mean, mean - margin, mean + margin, float(2 * stdtr(freedom, -abs(mean) / error)))


def holm(p: Sequence[float]) -> Array:
    """Holm's correction: p-values that hold for all of several tests at once."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(np.asarray(p, float)[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)
