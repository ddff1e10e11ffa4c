"""The compiled loops behind rating intensity."""

import numpy as np

from pathrec._compiled import compiled
from pathrec._types import Array


@compiled(fastmath=True, error_model="numpy")
def weighted_sums(
    products: Array,
    spans: Array,
    items: Array,
    own_counts: Array,
    keys: Array,
    shifts: Array,
    starts: Array,
    raters: Array,
    per_rating: Array,
    downdates: Array,
) -> Array:
    """For each pair and each power p of 1, 2, 4 and 8: the sums of S^p times value, and of S^p, over the item's raters.

    Pairs spans[r] to spans[r + 1] belong to the user of row r. `per_rating` holds each rating's value, its
    rater's sensitivity and M[v,v]. `downdates[key]` is what M[u,v] loses when the pair's rating is left out.
    """
    sums = np.empty((len(items), 2, 4))
    for row in range(len(products)):
        counts = products[row]
        for pair in range(spans[row], spans[row + 1]):
            first, last = starts[items[pair]], starts[items[pair] + 1]
            neighbours, downdate = raters[first:last], downdates[keys[pair], first:last]
            values, sensitivity = per_rating[0, first:last], per_rating[1, first:last]
            rater_counts = per_rating[2, first:last]
            own, shift = own_counts[pair], shifts[pair]
            a1 = a2 = a4 = a8 = b1 = b2 = b4 = b8 = 0.0
            for at in range(len(neighbours)):
                count, divisor = counts[neighbours[at]] - downdate[at], own + rater_counts[at]
                s1 = 2 * count / divisor if (count > 0) & (divisor > 0) else 0.0
                s2 = s1 * s1
                s4 = s2 * s2
                s8 = s4 * s4
                value = values[at] + shift * sensitivity[at]
                a1, a2, a4, a8 = a1 + s1 * value, a2 + s2 * value, a4 + s4 * value, a8 + s8 * value
                b1, b2, b4, b8 = b1 + s1, b2 + s2, b4 + s4, b8 + s8
            sums[pair, 0, 0], sums[pair, 0, 1], sums[pair, 0, 2], sums[pair, 0, 3] = a1, a2, a4, a8
            sums[pair, 1, 0], sums[pair, 1, 1], sums[pair, 1, 2], sums[pair, 1, 3] = b1, b2, b4, b8
    return sums


@compiled()
def overlaps(
    half: tuple[Array, Array, Array],
    tail: tuple[Array, Array, Array],
    users: Array,
    items: Array,
    keys: int,
    width: int,
) -> Array:
    """For each key and each pair: the user's row of that block of `half`, times the item's row of `tail`.

    Matrices are (indptr, indices, data), and the pairs are in order of user.
    """
    found = np.zeros((keys + 1, len(users)))  # the last row, of zeros, serves ratings that the path does not use
    row = np.zeros(keys * width)
    for pair in range(len(users)):
        user, item = users[pair], items[pair]
        entries = range(half[0][user], half[0][user + 1])
        if pair == 0 or users[pair - 1] != user:
            for entry in entries:
                row[half[1][entry]] = half[2][entry]
        for at in range(tail[0][item], tail[0][item + 1]):
            for key in range(keys):
                found[key, pair] += row[key * width + tail[1][at]] * tail[2][at]
        if pair == len(users) - 1 or users[pair + 1] != user:
            for entry in entries:
                row[half[1][entry]] = 0
    return found


@compiled(error_model="numpy")
def to_pathsim(products: Array, row_counts: Array, own_counts: Array) -> None:
    for row in range(len(products)):
        counts, own = products[row], row_counts[row]
        for other in range(len(counts)):
            divisor = own + own_counts[other]
            counts[other] = 2 * counts[other] / divisor if divisor > 0 else 0.0
