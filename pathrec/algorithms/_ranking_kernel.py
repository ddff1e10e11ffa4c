"""HOP-Rec's gradient steps."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from pathrec._types import Array
from pathrec.algorithms._row_vectors import dot, load, prefetch, store


@njit(inline="always")
def _doubt(lead: np.float32) -> np.float32:
    """sigmoid(-lead) to within 1e-5, from a Padé form of exp(lead / 8). A call would spill every register."""
    x = min(max(lead, np.float32(-16)), np.float32(16))
    even, odd = np.float32(768) + x * x, np.float32(48) * x
    up, down = (even + odd) ** 8, (even - odd) ** 8
    return down / (up + down)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def descend(
    users: Array,
    items: Array,
    walkers: Array,
    positives: Array,
    negatives: Array,
    confidences: Array,
    rate: float,
    margin: float,
    user_decay: float,
    item_decay: float,
) -> None:
    """Rank each positive above its negatives, in place and without locks.

    `users` and `items` come from `rows`, and are whole cache lines wide. Route r led the user `walkers[w]` to
    `positives[w, r]` (-1 for nowhere), which is ranked against `negatives[w, r]`.
    """
    walks, routes, count = negatives.shape
    positives, negatives = positives.reshape(-1), negatives.reshape(-1)
    scores = np.empty(count, np.float32)
    zero, one = np.float32(0), np.float32(1)
    for walk in range(walks):
        prefetch(users, walkers[min(walk + 1, walks - 1)])
        for route in range(routes):
            here = walk * routes + route
            positive = positives[np.uintp(here)]
            if positive < 0:
                continue
            step, gate = np.float32(rate) * confidences[route], np.float32(margin) * confidences[route]
            keep = one - step * np.float32(item_decay)
            ahead = min(here + 1, len(positives) - 1)
            prefetch(items, max(positives[np.uintp(ahead)], 0))
            user = load(users, walkers[walk])
            score, square = dot(user, load(items, positive)), dot(user, user)

            # Mark the negatives that can be inside the margin, with no branch to mispredict. Updates only
            # widen a lead, but for the decay of the positive, which `reach` allows for.
            reach = score - gate - abs(score) * (one - keep) * np.float32(count)
            near = 0
            for n in range(count):
                prefetch(items, negatives[np.uintp(ahead * count + n)])
                negative = negatives[np.uintp(here * count + n)]
                scores[n] = rival = dot(user, load(items, negative))
                near |= np.int64((rival >= reach) & (negative != positive)) << n

            # The user stands still until the end, so the positive p is always p_own * p + p_user * user
            # and its score follows from scalars: it is written once, not once for each negative.
            p_own, p_user, u_positive, u_own, active = one, zero, zero, zero, zero
            pull, moved = zero * user, 0
            while near:
                n = trailing_zeros(near)
                near &= near - 1
                negative, rival = negatives[np.uintp(here * count + n)], scores[np.uintp(n)]
                if moved >> (negative & 63) & 1:  # perhaps drawn twice, and its score is out of date
                    rival = dot(user, load(items, negative))
                if score - rival > gate:
                    continue
                moved |= 1 << (negative & 63)
                push, row = step * _doubt(score - rival), load(items, negative)
                pull = pull + -push * row
                store(items, negative, keep * row + -push * user)
                u_positive, u_own, active = u_positive + push * p_own, u_own + push * p_user, active + one
                score, p_own, p_user = keep * score + push * square, keep * p_own, keep * p_user + push
            if active > 0:
                row, mean = load(items, positive), one / active
                u_own = one - step * np.float32(user_decay) + mean * u_own
                store(users, walkers[walk], u_own * user + mean * u_positive * row + mean * pull)
                store(items, positive, p_own * row + p_user * user)
