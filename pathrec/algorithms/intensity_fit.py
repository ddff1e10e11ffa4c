"""A power of PathSim as a linear function of the path's count, so that sums of it can go through the path's middle."""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array
from pathrec.algorithms.similarity import Similarity

# Sums come for all these powers of the similarity at once, so that choosing one costs no second pass.
POWERS = (1, 2, 4, 8)
_BANDS, _SAMPLE = 8, 1024


class LinearFit(NamedTuple):
    """An item's `raters` most active raters count with S^p itself. For the others, S^p is fitted to the cosine
    M[u,v] / sqrt(M[u,u] M[v,v]), for each pair of bands that the two users' own counts fall into.
    """

    raters: int
    edges: Array  # between the bands
    # By u's band, v's band and power: the ratio of the means, which weighs v in the denominator and is never
    # negative; and the least-squares slope and intercept, which weigh v in the numerator.
    table: Array


EXACT = LinearFit(sys.maxsize // 2, np.zeros(0), np.zeros((1, 1, len(POWERS), 3)))


def fit_powers(similarity: Similarity, users: Array, raters: int, intercept: bool, seed: int) -> LinearFit:
    """From all pairs among a sample of `users`. Without `intercept`, both sums use the ratio and give a true mean."""
    users = users[similarity.own_counts[users] > 0]
    if not len(users):
        return EXACT._replace(raters=raters)
    sample = among_users(similarity, np.unique(np.random.default_rng(seed).choice(users, _SAMPLE)))
    own = sample.own_counts
    edges = np.quantile(own, np.arange(1, _BANDS) / _BANDS, method="lower")
    bands = np.searchsorted(edges, own)
    one, other = np.nonzero(~np.eye(len(own), dtype=bool))
    # Each pair of bands also gets one pair with a count of 1, since on a sparse path the sample may have none.
    cells, typical = np.arange(_BANDS**2), np.r_[edges, own.max()]
    counts = np.r_[sample.products(sample.left)[one, other], np.ones(len(cells))]
    left, right = np.r_[own[one], typical[cells // _BANDS]], np.r_[own[other], typical[cells % _BANDS]]
    cells = np.r_[bands[one] * _BANDS + bands[other], cells]
    sizes = np.bincount(cells)

    def mean(values: Array) -> Array:
        return np.bincount(cells, values) / sizes

    cosines, power, table = counts / np.sqrt(left * right), 2 * counts / (left + right), []
    mean_cosine, mean_square = mean(cosines), mean(cosines**2)
    variance, ridge = mean_square - mean_cosine**2, 1e-6 * mean_square
    for _ in POWERS:
        ratio = mean(power) / mean_cosine
        covariance = mean(power * cosines) - ratio * mean_cosine**2
        slope = (covariance + ridge * ratio) / (variance + ridge) if intercept else ratio
        table.append([ratio, slope, (ratio - slope) * mean_cosine])
        power = power**2
    return LinearFit(raters, edges, np.array(table).transpose(2, 0, 1).reshape(_BANDS, _BANDS, len(POWERS), 3).copy())


def among_users(similarity: Similarity, users: Array) -> Similarity:
    """A symmetric path between these users alone, without the columns of the middle that none of them reaches."""
    half = similarity.left[users]
    renumbered, columns = pd.factorize(half.indices)
    half = sp.csr_array((half.data, renumbered.astype(half.indices.dtype), half.indptr), (len(users), len(columns)))
    middle = None if similarity.middle is None else similarity.middle[columns][:, columns]
    return Similarity(similarity.measure, half, middle, half)
