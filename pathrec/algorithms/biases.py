"""The user and item bias estimate: a ridge regression on who rated, what was rated, and the item's attributes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg

from pathrec._types import Array, Sparse
from pathrec.graph_schema.edges import Edges

# Below 4, the approximate leave-one-out error overrates the attributes.
_PENALTY_RANGES = ((0.5, 500.0), (0.5, 500.0), (4.0, 500.0))
_INITIAL_PENALTIES = (5.0, 3.0, 15.0)
# The search stops when the mean squared error moves by less than this share.
_SEARCH_TOLERANCE = 2e-4


def two_digits(value: float) -> float:
    """A tuned hyperparameter, rounded so that the run's settings are readable."""
    return float(f"{value:.2g}")


class Penalties(NamedTuple):
    user: float
    item: float  # shrinks an item's bias towards the sum of its attributes' effects
    attribute: float


@dataclass(frozen=True, eq=False)
class Biases:
    mean: float
    users: Array
    items: Array

    def of(self, users: Array, items: Array) -> Array:
        return self.mean + self.users[users] + self.items[items]

    def for_new_users(self, history: Sparse, penalty: float) -> Array:
        """Fold-in: the bias of each row of ratings, with the items' biases fixed."""
        rated = history.tocoo()
        totals = np.bincount(rated.row, rated.data - self.mean - self.items[rated.col], history.shape[0])
        return totals / (np.diff(history.indptr) + penalty)


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """The bias estimate of each known rating from all the others, to first order in the neighbouring biases."""

    estimates: Array
    user_shifts: Array  # how much each rating raised its user's bias
    item_shifts: Array
    # For each user, and each item: one minus its leverage. When the bias at a rating's other end shifts, the
    # rating's residual moves by this share of the shift, and this node's own bias absorbs the rest.
    user_sensitivity: Array
    item_sensitivity: Array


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
        self._rhs = np.r_[*totals, np.zeros(self._attributes.shape[1])]

    def fit(self, penalties: Penalties) -> Biases:
        return self._biases(self._solve(penalties, None, 1e-9))

    def _biases(self, solution: Array) -> Biases:
        return Biases(self._mean, *np.split(solution, np.cumsum(self._rated.shape))[:2])

    def _solve(self, penalties: Penalties, start: Array | None, tolerance: float) -> Array:
        rated, attributes, cuts = self._rated, self._attributes, np.cumsum(self._rated.shape)
        user_diagonal, item_diagonal = self._counts[0] + penalties.user, self._counts[1] + penalties.item
        diagonal = np.r_[user_diagonal, item_diagonal, penalties.item * self._squares.sum(axis=0) + penalties.attribute]

        def hessian_product(solution: Array) -> Array:
            users, items, effects = np.split(solution, cuts)
            prior_gradient = penalties.item * (items - attributes @ effects)
            return np.r_[
                user_diagonal * users + rated @ items,
                self._counts[1] * items + users @ rated + prior_gradient,
                penalties.attribute * effects - prior_gradient @ attributes,
            ]

        system = LinearOperator((len(diagonal), len(diagonal)), hessian_product, dtype=float)
        return cg(system, self._rhs, start, rtol=tolerance, maxiter=2000, M=sp.diags_array(1 / diagonal))[0]

    def leave_one_out(self, biases: Biases, penalties: Penalties) -> LeaveOneOut:
        users, items = self._users, self._items
        user_diagonal = self._counts[0] + penalties.user
        item_diagonal = self._counts[1] + self._effective_item_penalties(penalties)
        user_sensitivity, item_sensitivity = 1 - 1 / user_diagonal, 1 - 1 / item_diagonal
        # A bias's precision from the other ratings, with the biases at their far ends marginalised out.
        user_precision = (user_diagonal - self._rated @ (1 / item_diagonal))[users] - item_sensitivity[items]
        item_precision = (item_diagonal - (1 / user_diagonal) @ self._rated)[items] - user_sensitivity[users]
        residuals = self._values - biases.of(users, items)
        user_shifts, item_shifts = residuals / user_precision, residuals / item_precision
        estimates = self._values - residuals - user_shifts - item_shifts
        return LeaveOneOut(estimates, user_shifts, item_shifts, user_sensitivity, item_sensitivity)

    def _effective_item_penalties(self, penalties: Penalties) -> Array:
        """Each item's effective penalty, which is lower where few other items determine its attributes' effects."""
        item_weights = penalties.item * self._counts[1] / (penalties.item + self._counts[1])
        squares = self._squares.tocoo()
        precision = penalties.attribute + item_weights @ self._squares  # of each attribute's effect
        from_others = precision[squares.col] - item_weights[squares.row] * squares.data
        return 1 / (1 / penalties.item + np.bincount(squares.row, squares.data / from_others, len(item_weights)))

    def best_penalties(self, user: float | None, item: float | None, attribute: float | None = None) -> Penalties:
        """Those not given are chosen by leave-one-out error."""
        given = [user, item, attribute if self._attributes.nnz else attribute or _INITIAL_PENALTIES[2]]
        values = np.array([one or guess for one, guess in zip(given, _INITIAL_PENALTIES, strict=True)])
        free = [at for at, one in enumerate(given) if one is None]
        solution = None

        def error(logs: Array) -> float:
            nonlocal solution
            values[free] = np.exp(logs)
            solution = self._solve(Penalties(*values), solution, 1e-3)
            estimates = self.leave_one_out(self._biases(solution), Penalties(*values)).estimates
            return float(np.log(np.mean((self._values - estimates) ** 2) + 1e-12))

        if free:
            start = np.log(values[free])
            simplex = start + 0.8 * np.eye(len(free) + 1, len(free))
            options = {"maxfev": 40, "initial_simplex": simplex, "xatol": 1.0, "fatol": _SEARCH_TOLERANCE}
            bounds = [tuple(np.log(_PENALTY_RANGES[at])) for at in free]
            found = minimize(error, start, method="Nelder-Mead", bounds=bounds, options=options).x
            values[free] = [two_digits(one) for one in np.exp(found)]
        return Penalties(*values.tolist())
