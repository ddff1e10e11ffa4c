"""The user and item bias estimate: a ridge regression on who rated, what was rated, and the item's attributes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg

from pathrec._types import Array, Sparse
from pathrec.graph_schema.edges import Edges

_PENALTY_RANGES = ((0.5, 500.0), (0.5, 500.0), (4.0, 500.0))  # lower, the first-order leaving out flatters attributes
_FIRST_GUESS = (5.0, 3.0, 15.0)
# The search stops when the mean squared error moves by less than this share.
_GOOD_ENOUGH = 2e-4


class Penalties(NamedTuple):
    user: float
    item: float  # pulls an item's bias towards the sum of its attributes' effects
    attribute: float


@dataclass(frozen=True, eq=False)
class Biases:
    mean: float
    users: Array
    items: Array

    def of(self, users: Array, items: Array) -> Array:
        return self.mean + self.users[users] + self.items[items]

    def for_new_users(self, history: Sparse, penalty: float) -> Array:
        """The bias of each row of ratings, with the items' biases held still."""
        rated = history.tocoo()
        totals = np.bincount(rated.row, rated.data - self.mean - self.items[rated.col], history.shape[0])
        return totals / (np.diff(history.indptr) + penalty)


@dataclass(frozen=True, eq=False)
class LeftOut:
    """The estimate for each known rating as if that rating were unknown, to first order in its neighbours."""

    estimates: Array
    user_shifts: Array  # how much each rating raised its user's bias
    item_shifts: Array
    # For each user, and each item: the part of a shift at a rating's other end that its own bias does not absorb.
    user_gives: Array
    item_gives: Array


class BiasProblem:
    def __init__(self, ratings: Edges, shape: tuple[int, int], attributes: Sparse | None = None) -> None:
        """`attributes` has a row for each item."""
        assert ratings.weight is not None
        self._users, self._items, self._values = ratings.source, ratings.target, ratings.weight
        self._mean = float(ratings.weight.mean())
        self._rated = sp.csr_array((np.ones(len(ratings)), (self._users, self._items)), shape=shape)
        self._attributes = sp.csr_array((shape[1], 0)) if attributes is None else attributes
        self._squares = self._attributes.power(2)
        self._counts = self._rated.sum(axis=1), self._rated.sum(axis=0)
        centred = self._values - self._mean
        totals = np.bincount(self._users, centred, shape[0]), np.bincount(self._items, centred, shape[1])
        self._totals = np.r_[*totals, np.zeros(self._attributes.shape[1])]

    def fit(self, penalties: Penalties) -> Biases:
        return self._biases(self._solve(penalties, None, 1e-9))

    def _biases(self, solution: Array) -> Biases:
        return Biases(self._mean, *np.split(solution, np.cumsum(self._rated.shape))[:2])

    def _solve(self, penalties: Penalties, start: Array | None, tolerance: float) -> Array:
        rated, attributes, cuts = self._rated, self._attributes, np.cumsum(self._rated.shape)
        of_users, of_items = self._counts[0] + penalties.user, self._counts[1] + penalties.item
        diagonal = np.r_[of_users, of_items, penalties.item * self._squares.sum(axis=0) + penalties.attribute]

        def curvature(solution: Array) -> Array:
            users, items, effects = np.split(solution, cuts)
            apart = penalties.item * (items - attributes @ effects)
            return np.r_[
                of_users * users + rated @ items,
                self._counts[1] * items + users @ rated + apart,
                penalties.attribute * effects - apart @ attributes,
            ]

        system = LinearOperator((len(diagonal), len(diagonal)), curvature, dtype=float)
        return cg(system, self._totals, start, rtol=tolerance, maxiter=2000, M=sp.diags_array(1 / diagonal))[0]

    def left_out(self, biases: Biases, penalties: Penalties) -> LeftOut:
        users, items = self._users, self._items
        of_users, of_items = self._counts[0] + penalties.user, self._counts[1] + self._item_penalties(penalties)
        user_gives, item_gives = 1 - 1 / of_users, 1 - 1 / of_items
        # How firmly the other ratings hold a bias in place, given that the biases at their far ends can move.
        user_firmness = (of_users - self._rated @ (1 / of_items))[users] - item_gives[items]
        item_firmness = (of_items - (1 / of_users) @ self._rated)[items] - user_gives[users]
        residuals = self._values - biases.of(users, items)
        user_shifts, item_shifts = residuals / user_firmness, residuals / item_firmness
        estimates = self._values - residuals - user_shifts - item_shifts
        return LeftOut(estimates, user_shifts, item_shifts, user_gives, item_gives)

    def _item_penalties(self, penalties: Penalties) -> Array:
        """An item is held less firmly where its attributes' effects can follow it."""
        holds = penalties.item * self._counts[1] / (penalties.item + self._counts[1])
        squares = self._squares.tocoo()
        by_others = (penalties.attribute + holds @ self._squares)[squares.col] - holds[squares.row] * squares.data
        return 1 / (1 / penalties.item + np.bincount(squares.row, squares.data / by_others, len(holds)))

    def best_penalties(self, user: float | None, item: float | None, attribute: float | None = None) -> Penalties:
        """Those not given are chosen by the error on each rating when it is left out."""
        given = [user, item, attribute if self._attributes.nnz else attribute or _FIRST_GUESS[2]]
        values = np.array([one or guess for one, guess in zip(given, _FIRST_GUESS, strict=True)])
        free = [at for at, one in enumerate(given) if one is None]
        solution = None

        def error(logs: Array) -> float:
            nonlocal solution
            values[free] = np.exp(logs)
            solution = self._solve(Penalties(*values), solution, 1e-3)
            estimates = self.left_out(self._biases(solution), Penalties(*values)).estimates
            return float(np.log(np.mean((self._values - estimates) ** 2) + 1e-12))

        if free:
            start = np.log(values[free])
            simplex = start + 0.8 * np.eye(len(free) + 1, len(free))
            options = {"maxfev": 40, "initial_simplex": simplex, "xatol": 1.0, "fatol": _GOOD_ENOUGH}
            bounds = [tuple(np.log(_PENALTY_RANGES[at])) for at in free]
            found = minimize(error, start, method="Nelder-Mead", bounds=bounds, options=options).x
            values[free] = [float(f"{one:.2g}") for one in np.exp(found)]
        return Penalties(*values.tolist())
