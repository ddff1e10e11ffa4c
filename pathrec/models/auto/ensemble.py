"""The ensemble: a base term plus one term for each member.

A member's term is a rising curve of its own score. The curve's weights are linear in the user's and the item's activity
between two limits, and flat outside them. So a curve that rises at the limits rises for every user and item.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from pathrec._types import Array
from pathrec.models.training import State, Training

# Among users with interactions. Those without are a band of their own.
_QUANTILES = (0.25, 0.5, 0.75, 0.95, 0.99)
_FEWEST = 3
# More than the one that admits a member, since every member is compared in every band.
_STANDARD_ERRORS = 2


class Bands(NamedTuple):
    """Users by their activity. Where a member clearly beats the ensemble in a band, it serves that band alone."""

    edges: Sequence[float] = ()  # the greatest number of interactions in each band but the last
    alone: Sequence[int] = (0,)  # for each band, the number of the member that serves it; 0 for the ensemble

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
    """The member that gains most over the ensemble, among those whose row of gains is beyond noise."""
    size = gains.shape[1]
    if size < _FEWEST:
        return None
    means = gains.mean(axis=1)
    clear = means > _STANDARD_ERRORS * gains.std(axis=1, ddof=1) / np.sqrt(size) + 1e-9
    return int(np.argmax(means * clear)) if clear.any() else None


# For rankings, a curve is the score itself plus copies that level off at these many standard deviations.
KNEES = (1.0, 4.0, 16.0)
# Quantiles of activity. A slope that was learned on the many is not carried out to the few.
_LIMITS = (0.05, 0.95)


class Activity(NamedTuple):
    """The logarithm of a count of interactions, as the validation rows had it: their mean and their limits."""

    usual: float = 0.0
    least: float = 0.0
    most: float = 0.0

    @classmethod
    def among(cls, counts: Array) -> "Activity":
        logs = np.log1p(counts.astype(float))
        return cls(float(logs.mean()), *np.quantile(logs, _LIMITS).tolist())

    @property
    def ends(self) -> tuple[float, float]:
        return self.least - self.usual, self.most - self.usual

    def of(self, counts: Array) -> Array:
        return _logarithm(counts).clip(self.least, self.most) - np.float32(self.usual)


def _logarithm(counts: Array) -> Array:
    """`log1p` is not vectorised on most processors, and would take a fifth of a list's time."""
    return np.log(np.add(counts, 1, dtype=np.float32))


def counts_of(data: Training) -> tuple[Array, Array]:
    """How many interactions each user and each item has."""
    seen = data.interactions
    return np.diff(seen.indptr), np.bincount(seen.indices, minlength=seen.shape[1])


def standardised(scores: Array) -> tuple[Array, Array]:
    """Each row less its mean, in standard deviations; and the factor of each row. A constant row becomes zero."""
    mean = scores.mean(axis=1, keepdims=True)
    values = np.subtract(scores, mean, dtype=np.float32, order="C")
    spread = np.sqrt(np.einsum("ij,ij->i", values, values)[:, None] / values.shape[1])
    factors = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-5 * np.abs(mean))
    values *= factors
    return values, factors


def _curves(values: Array, count: int) -> list[Array]:
    return [values, *(values / (1 + np.abs(values) / knee) for knee in KNEES[: count - 1])]


def _term(values: Array, weights: Array, users: Array, items: Array) -> Array:
    """`weights` has a row for each curve: a constant, and slopes in the activities `users` and `items`."""
    curves = zip(_curves(values, len(weights)), weights, strict=True)
    first, *others = (curve * (both + by_user * users + by_item * items) for curve, (both, by_user, by_item) in curves)
    return sum(others, first)


def design(values: Sequence[Array], curves: Sequence[int], users: Array, items: Array) -> Array:
    """The rows whose sum, by the members' flattened weights, is the sum of their terms."""
    rows = np.empty((sum(curves), 3, len(users)), np.float32)
    rows[:, 0] = [curve for member, count in zip(values, curves, strict=True) for curve in _curves(member, count)]
    np.multiply(rows[:, 0], users, out=rows[:, 1])
    np.multiply(rows[:, 0], items, out=rows[:, 2])
    return rows.reshape(-1, len(users))


def member_slopes(curves: int, users: Activity, items: Activity) -> Array:
    """Rows to multiply a member's flattened weights by. If no product is negative, its term never falls."""
    # At any score, a curve is the steeper the later it levels off. So the slope of the term is a positive mixture of
    # the running sums of the weights, from the steepest curve down.
    knees = np.array([np.inf, *KNEES[: curves - 1]])
    return np.kron(knees >= knees[:, None], list(product([1], users.ends, items.ends)))


def popularity_slopes(users: Activity, items: Activity) -> Array:
    """The same for popularity. It is the item's activity itself, so as it rises it also moves its own weight."""
    least, most = items.ends
    return np.array(list(product([1], users.ends, [least, most + items.most])))


class Ensemble(NamedTuple):
    weights: Sequence[Array]  # the base term's, then each member's
    users: Activity
    items: Activity
    mean: float | None  # of the ratings; None for rankings
    bands: Bands = Bands()
    plain: bool = False  # whether the one member's scores stay as they are, so that they also compare across users

    @classmethod
    def of_one(cls, mean: float | None) -> "Ensemble":
        return cls([np.zeros((1, 3)), np.eye(1, 3)], Activity(), Activity(), mean)

    def term(self, number: int, values: Array, user_counts: Array, item_counts: Array) -> Array:
        weights = self.weights[number].astype(np.float32)
        term = _term(values, weights, self.users.of(user_counts), self.items.of(item_counts))
        serving = self.bands.serving(user_counts)
        return np.where(serving > 0, values * (serving == number), term) if serving.any() else term

    def base(self, user_counts: Array, item_counts: Array) -> Array:
        """Popularity for rankings; for ratings, the mean and its drift with activity."""
        if self.mean is None:
            return self.term(0, _logarithm(item_counts), user_counts, item_counts)
        return self.mean + self.term(0, np.ones(np.shape(item_counts), np.float32), user_counts, item_counts)

    def values(self, scores: Array) -> Array:
        """A member's scores as its curve takes them. For rankings they are whole rows."""
        if self.plain:
            return scores
        return standardised(scores)[0] if self.mean is None else scores - self.mean

    def total(self, scores: Iterable[Array], user_counts: Array, item_counts: Array) -> Array:
        total = self.base(user_counts, item_counts)
        for number, member in enumerate(scores, 1):
            total += self.term(number, self.values(member), user_counts, item_counts)
        return total

    def falls(self, user_counts: Array, item_counts: Array) -> bool:
        """Whether some term falls as its score rises: for these items, and these users or a new one's history."""
        size, counts = len(item_counts), np.unique(item_counts)
        users = np.array([min(user_counts.min(), 1), size])[:, None, None]
        # The curves are odd, and no standardised score is greater than the last of these.
        values = np.r_[0, np.geomspace(0.01, np.sqrt(max(size - 1, 1)), 200)]
        terms = (self.term(at, values, users, counts[[0, -1], None]) for at in range(1, len(self.weights)))
        if any((np.diff(term) < -1e-6 * np.diff(values)).any() for term in terms):
            return True
        return self.mean is None and bool((np.diff(self.base(users, counts)) < -1e-5).any())

    @classmethod
    def restored(cls, state: State) -> "Ensemble":
        activities = Activity(*state["users"]), Activity(*state["items"])
        return cls(
            state["weights"], *activities, state["mean"], Bands(*state.get("bands", ())), state.get("plain", False)
        )
