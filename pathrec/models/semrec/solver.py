"""Non-negative least squares for SemRec's path weights: one set for all users, or one for each."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import nnls
from scipy.sparse.linalg import LinearOperator, cg

from pathrec._types import Array, Sparse

log = logging.getLogger(__name__)

_MAX_NEWTON_STEPS = 100
_MAX_CG_ITERATIONS = 400
_MAX_BACKTRACKS = 40

_Product = Callable[[Array], Array]


def unified_weights(features: Array, targets: Array, penalty: float) -> Array:
    """`features` has a row for each path and a column for each rating."""
    return weights_from_gram(features @ features.T, features @ targets, penalty)


def weights_from_gram(gram: Array, rhs: Array, penalty: float) -> Array:
    """Non-negative ridge regression, given its normal equations."""
    values, vectors = np.linalg.eigh(gram + penalty * np.eye(len(gram)))
    roots = np.sqrt(np.maximum(values, 1e-12 * values.max(initial=0) + 1e-100))
    return nnls(roots[:, None] * vectors.T, vectors.T @ rhs / roots)[0]


class Laplacian:
    """L = I - N for each path, where N averages over a user's nearest neighbours by similarity."""

    def __init__(self, neighbours: Sequence[Sparse]) -> None:
        self._neighbours = neighbours
        degrees = np.array([graph.sum(axis=1) for graph in neighbours])
        self.isolated = degrees == 0
        self._scales = 1 / np.where(self.isolated, 1, degrees)
        squares = [scales**2 @ graph.power(2) for scales, graph in zip(self._scales, neighbours, strict=True)]
        self.gram_diagonal = 1 + np.array(squares)  # of L'L

    def product(self, weights: Array) -> Array:
        sums = [graph @ row for graph, row in zip(self._neighbours, weights, strict=True)]
        return weights - self._scales * np.array(sums)

    def transposed_product(self, differences: Array) -> Array:
        scaled = self._scales * differences
        return differences - np.array([row @ graph for graph, row in zip(self._neighbours, scaled, strict=True)])


class PersonalProblem:
    """Minimises, over W >= 0 with a row for each path and a column for each user:

    1/2 |targets - predictions|^2 + penalty/2 |W - centre|^2 + smoothing/2 |W - N W|^2,

    where a user without neighbours along a path has `centre` in place of their mean. As published, `centre` is zero.
    """

    def __init__(self, features: Array, targets: Array, users: Array, count: int, graphs: Sequence[Sparse]) -> None:
        self._gram = np.empty((len(features), len(features), count))
        for one, other in zip(*np.triu_indices(len(features)), strict=True):
            products = np.bincount(users, features[one] * features[other], count)
            self._gram[one, other] = self._gram[other, one] = products
        self._rhs = np.array([np.bincount(users, feature * targets, count) for feature in features])
        self._laplacian = Laplacian(graphs) if graphs else None

    def solve(self, start: Array, centre: Array, penalty: float, smoothing: float, tolerance: float) -> Array:
        """Stops when the projected gradient's norm is `tolerance` times that of the gradient at zero."""
        laplacian = self._laplacian if smoothing else None
        rhs, diagonal = self._rhs + penalty * centre[:, None], np.full(start.shape, penalty, float)
        if laplacian is not None:
            rhs = rhs + smoothing * laplacian.transposed_product(laplacian.isolated * centre[:, None])
            diagonal += smoothing * laplacian.gram_diagonal

        def hessian_product(weights: Array) -> Array:
            product = _per_user_product(self._gram, weights) + penalty * weights
            if laplacian is not None:
                product += smoothing * laplacian.transposed_product(laplacian.product(weights))
            return product

        blocks = self._gram.transpose(2, 0, 1) + diagonal.T[:, :, None] * np.eye(len(start))
        return _projected_newton(hessian_product, rhs, blocks, start, tolerance * float(np.linalg.norm(rhs)))


def _per_user_product(matrices: Array, vectors: Array) -> Array:
    return np.einsum("lmu,mu->lu", matrices, vectors)


def _projected_newton(hessian_product: _Product, rhs: Array, blocks: Array, start: Array, atol: float) -> Array:
    """Minimises 1/2 w'Hw - rhs'w over w >= 0. `blocks` are the diagonal blocks of H, one for each user."""
    weights, gradient = start, hessian_product(start) - rhs
    for _ in range(_MAX_NEWTON_STEPS):
        free = (weights > 0) | (gradient < 0)
        norm = float(np.linalg.norm(gradient * free))
        if norm <= atol:
            return weights
        step = _newton_step(hessian_product, blocks, free, gradient, max(atol / 2, norm / 30))
        weights, gradient = _line_search(hessian_product, rhs, weights, gradient, step)
    log.warning("The path weights stopped short of their tolerance. Raise the setting penalty, or tolerance.")
    return weights


def _newton_step(hessian_product: _Product, blocks: Array, free: Array, gradient: Array, atol: float) -> Array:
    """Solves H step = -gradient on the free weights, by conjugate gradients with a block Jacobi preconditioner."""

    def operator(product: _Product) -> LinearOperator:
        return LinearOperator((free.size, free.size), lambda flat: product(flat.reshape(free.shape)), dtype=float)

    both_free = free.T[:, :, None] & free.T[:, None, :]
    inverses = np.linalg.inv(np.where(both_free, blocks, np.eye(len(free)))).transpose(1, 2, 0).copy()
    hessian = operator(lambda direction: hessian_product(direction) * free)
    preconditioner = operator(lambda residual: _per_user_product(inverses, residual))
    # A truncated solve is still a descent direction.
    step, _ = cg(hessian, (-gradient * free).ravel(), rtol=0, atol=atol, maxiter=_MAX_CG_ITERATIONS, M=preconditioner)
    return step.reshape(free.shape)


def _line_search(
    hessian_product: _Product, rhs: Array, weights: Array, gradient: Array, step: Array
) -> tuple[Array, Array]:
    """Backtracks until the step, projected onto w >= 0, lowers the objective. Gives the weights and their gradient."""
    for halvings in range(_MAX_BACKTRACKS):
        moved = np.maximum(weights + step / 2**halvings, 0)
        moved_gradient = hessian_product(moved) - rhs
        # On a quadratic, the mean of the gradients at both ends gives the exact change.
        if np.vdot(moved - weights, gradient + moved_gradient) < 0:
            return moved, moved_gradient
    return weights, gradient
