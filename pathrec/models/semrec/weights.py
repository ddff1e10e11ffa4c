"""The path weights of each variant, and the search for the penalties that were left open."""

from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import two_digits
from pathrec.algorithms.blocks import BlockMap, Threads
from pathrec.algorithms.intensity_fit import among_users
from pathrec.algorithms.similarity import Similarity
from pathrec.graph_schema.edges import among
from pathrec.models.semrec.cells import CELL_USERS, cells
from pathrec.models.semrec.features import PathFeatures
from pathrec.models.semrec.settings import SemRecSettings
from pathrec.models.semrec.solver import PersonalProblem, unified_weights
from pathrec.models.training import Training, hill_climb

# Penalties are searched in half decades of the targets' variance, so that the rating scale does not matter.
_GRID = [10 ** (step / 2) for step in range(-4, 7)]
_FIRST_PENALTY, _FIRST_SMOOTHING = 6, 5  # the places in the grid where each search starts
_SEARCH_TOLERANCE = 3e-3
_UNIFIED_PENALTY = 0.01
_CELLS_A_PART = 8  # penalties are chosen on the first part alone
PART_USERS = _CELLS_A_PART * CELL_USERS


class Weights(NamedTuple):
    unified: Array
    personal: Array | None  # a row for each predictor and a column for each user
    penalty: float | None = None
    smoothing: float | None = None
    truncated: list[int] | None = None  # for each predictor, the users who have all the neighbours allowed


def learn_weights(data: Training, settings: SemRecSettings, path_features: PathFeatures) -> Weights:
    features, targets = path_features.matrix(), path_features.targets
    if settings.variant == "single":
        best = np.argmin([np.mean((targets - feature) ** 2) for feature in features])
        return Weights(np.eye(len(features))[best], None, settings.penalty, settings.smoothing)
    if settings.variant == "unified":
        penalty = settings.penalty or _UNIFIED_PENALTY
        return Weights(unified_weights(features, targets, penalty), None, penalty, settings.smoothing)

    smoothing = settings.smoothing if settings.variant == "regularised" else 0.0
    parts = _parts(data, settings, features, targets, path_features.similarities if smoothing != 0 else [])
    first, options = next(parts), data.options
    graphs = first.graphs(settings.neighbours, options.blocks if settings.exact else Threads(options.threads))
    if settings.penalty is None or smoothing is None:
        held_out = _validation_rows(data)[first.rows]
        search = _PenaltySearch(
            first, held_out, path_features.without_others(first.rows[~held_out]), settings.shrink, graphs
        )
        (penalty, smoothing), start = search.best(settings.penalty, smoothing), search.warm_start
    else:
        penalty, start = settings.penalty, None
    # The unified weights are the centre of the personal ones, so a penalty chosen for those must not shrink them.
    unified = unified_weights(features, targets, _UNIFIED_PENALTY if settings.shrink else penalty)
    chosen = settings.model_copy(update={"penalty": penalty, "smoothing": smoothing})
    solutions = chain(
        [first.solve(chosen, unified, graphs, start)], options.blocks.map(_solve, (chosen, unified), parts)
    )
    personal, truncated = np.empty((len(features), data.shape[0])), np.zeros(len(graphs), int)
    for users, weights, counts in solutions:
        personal[:, users] = weights
        truncated += counts
    if settings.variant != "regularised":
        return Weights(unified, personal, penalty, settings.smoothing)
    return Weights(unified, personal, penalty, smoothing, truncated.tolist() if smoothing else None)


class _Part(NamedTuple):
    """Some cells of users. No neighbour is outside them, so their weights are a problem of their own."""

    users: Array
    rows: Array  # their ratings, among all
    features: Array
    targets: Array
    owners: Array  # each rating's place in `users`
    similarities: list[list[Similarity]]  # for each predictor, within each cell. Empty without smoothing

    def graphs(self, neighbours: int, blocks: BlockMap) -> list[Sparse]:
        @cache
        def graph(*by_cell: Similarity) -> Sparse:
            return sp.block_diag([one.neighbours(neighbours, blocks) for one in by_cell], format="csr")

        return [graph(*by_cell) for by_cell in self.similarities]

    def solve(
        self, settings: SemRecSettings, unified: Array, graphs: list[Sparse], start: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """The users, their weights, and for each graph how many of them have all the neighbours allowed."""
        assert settings.penalty is not None and settings.smoothing is not None
        count, centre = len(self.users), unified * settings.shrink
        problem = PersonalProblem(self.features, self.targets, self.owners, count, graphs)
        start = np.tile(unified[:, None], count) if start is None else start
        given = centre, settings.penalty, settings.smoothing, settings.tolerance
        weights = problem.solve(start, *given) if len(self.rows) else start
        weights[:, np.bincount(self.owners, minlength=count) == 0] = unified[:, None]
        truncated = [np.sum(np.diff(graph.indptr) == settings.neighbours) for graph in graphs]
        return self.users, weights, np.array(truncated, int)


def _parts(
    data: Training, settings: SemRecSettings, features: Array, targets: Array, similarities: list[Similarity]
) -> Iterator[_Part]:
    count, distinct = data.shape[0], list(dict.fromkeys(similarities))
    found = [np.arange(count)] if settings.exact else cells(distinct, count, data.options.seed)
    starts = np.searchsorted(data.ratings.source, np.arange(count + 1))
    # Cells are drawn in proportion to their ratings, so that the first part has some to validate on.
    degrees, random = np.diff(starts), np.random.default_rng(data.options.seed)
    found.sort(key=lambda cell: -degrees[cell].sum() / random.exponential())
    for at in range(0, len(found), _CELLS_A_PART):
        some = found[at : at + _CELLS_A_PART]
        users = np.concatenate(some)
        sizes = degrees[users]
        owners = np.repeat(np.arange(len(users)), sizes)
        rows = np.arange(len(owners)) + (starts[users + 1] - sizes.cumsum())[owners]
        within = {one: [among_users(one, cell) for cell in some] for one in distinct}
        yield _Part(users, rows, features[:, rows], targets[rows], owners, [within[one] for one in similarities])


def _solve(shared: tuple[SemRecSettings, Array], part: _Part) -> tuple[Array, Array, Array]:
    settings, unified = shared
    return part.solve(settings, unified, part.graphs(settings.neighbours, Threads(1)))


class _PenaltySearch:
    """Chooses `penalty` and `smoothing` by the validation error of personal weights learned on the other rows."""

    def __init__(self, part: _Part, held_out: Array, others: Array, shrink: bool, graphs: list[Sparse]) -> None:
        """`others` holds the features of the rows that are not held out."""
        features, targets, users, count = part.features, part.targets, part.owners, len(part.users)
        training = others, targets[~held_out]
        self._unified = unified_weights(*training, _UNIFIED_PENALTY)
        self._centre = self._unified * shrink
        self._problem = PersonalProblem(*training, users[~held_out], count, graphs)
        self._validation = features[:, held_out], targets[held_out], users[held_out]
        self._cold_start = np.bincount(users[~held_out], minlength=count)[users[held_out]] == 0
        variance = float(targets.var()) or 1.0
        self._grid = [two_digits(variance * multiple) for multiple in _GRID]
        self.warm_start = np.tile(self._unified[:, None], count)

    def best(self, penalty: float | None, smoothing: float | None) -> tuple[float, float]:
        if penalty is None:
            penalty = hill_climb(self._grid, _FIRST_PENALTY, lambda value: -self._error(value, smoothing or 0.0))
            if smoothing is None:
                # The smoothing term, chosen next, takes over most of the regularisation.
                penalty = two_digits(penalty / 10)
        if smoothing is None:
            smoothing = hill_climb(self._grid, _FIRST_SMOOTHING, lambda value: -self._error(penalty, value))
        return penalty, smoothing

    def _error(self, penalty: float, smoothing: float) -> float:
        features, targets, users = self._validation
        self.warm_start = self._problem.solve(self.warm_start, self._centre, penalty, smoothing, _SEARCH_TOLERANCE)
        weights = np.where(self._cold_start, self._unified[:, None], self.warm_start[:, users])
        return float(np.sum((targets - (weights * features).sum(axis=0)) ** 2))


def _validation_rows(data: Training) -> Array:
    """The features are leave-one-out, so any training rows can serve where the split's own are not among them."""
    if data.validation is not None and data.validation.included:
        return among(data.ratings.keys, data.validation.rows.keys)
    return np.random.default_rng(data.options.seed).random(len(data.ratings)) < 0.1
