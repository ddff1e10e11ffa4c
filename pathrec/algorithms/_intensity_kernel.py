"""The compiled loops behind rating intensity."""

import numpy as np

from pathrec._compiled import compiled
from pathrec._types import Array


@compiled(fastmath=True, error_model="numpy")
def add_up(
    products: Array,
    spans: Array,
    items: Array,
    own_counts: Array,
    keys: Array,
    shifts: Array,
    starts: Array,
    raters: Array,
    streams: Array,
    lost: Array,
) -> Array:
    """For each pair and each power p of 1, 2, 4 and 8: the sums of S^p times value, and of S^p, over the item's raters.

    Pairs spans[r] to spans[r + 1] belong to the user of row r. `streams` holds each rating's value, give and
    rater's own count; `lost[key]` is what each rater's count with the user loses when the pair's rating is removed.
    """
    sums = np.empty((len(items), 2, 4))
    for row in range(len(products)):
        between = products[row]
        for pair in range(spans[row], spans[row + 1]):
            first, last = starts[items[pair]], starts[items[pair] + 1]
            who, without = raters[first:last], lost[keys[pair], first:last]
            values, gives, theirs = streams[0, first:last], streams[1, first:last], streams[2, first:last]
            own, shift = own_counts[pair], shifts[pair]
            a1 = a2 = a4 = a8 = b1 = b2 = b4 = b8 = 0.0
            for at in range(len(who)):
                count, both = between[who[at]] - without[at], own + theirs[at]
                s1 = 2 * count / both if (count > 0) & (both > 0) else 0.0
                s2 = s1 * s1
                s4 = s2 * s2
                s8 = s4 * s4
                value = values[at] + shift * gives[at]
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
        between, own = products[row], row_counts[row]
        for other in range(len(between)):
            both = own + own_counts[other]
            between[other] = 2 * between[other] / both if both > 0 else 0.0
