"""The path weights of each variant, and the search for the penalties that were left open."""

from typing import NamedTuple

import numpy as np

from pathrec._types import Array
from pathrec.algorithms.biases import two_digits
from pathrec.graph_schema.edges import among
from pathrec.models.semrec.features import PathFeatures
from pathrec.models.semrec.settings import SemRecSettings
from pathrec.models.semrec.solver import Laplacian, PersonalProblem, unified_weights
from pathrec.models.training import Training, hill_climb

# Penalties are searched in half decades of the targets' variance, so that the rating scale does not matter.
_GRID = [10 ** (step / 2) for step in range(-4, 7)]
_FIRST_PENALTY, _FIRST_SMOOTHING = 6, 5  # the places in the grid where each search starts
_SEARCH_TOLERANCE = 3e-3
_UNIFIED_PENALTY = 0.01


class Weights(NamedTuple):
    unified: Array
    personal: Array | None  # a row for each predictor and a column for each user
    penalty: float | None = None
    smoothing: float | None = None


def learn_weights(data: Training, settings: SemRecSettings, path_features: PathFeatures) -> Weights:
    features, targets, users = path_features.matrix(), path_features.targets, data.ratings.source
    if settings.variant == "single":
        best = np.argmin([np.mean((targets - feature) ** 2) for feature in features])
        return Weights(np.eye(len(features))[best], None, settings.penalty, settings.smoothing)
    if settings.variant == "unified":
        penalty = settings.penalty or _UNIFIED_PENALTY
        return Weights(unified_weights(features, targets, penalty), None, penalty, settings.smoothing)

    neighbours = [graph for graph in path_features.neighbours if graph is not None]
    laplacian = Laplacian(neighbours) if neighbours else None
    smoothing = 0.0 if laplacian is None else settings.smoothing
    if settings.penalty is None or smoothing is None:
        search = _PenaltySearch(data, settings, features, targets, laplacian)
        (penalty, smoothing), start = search.best(settings.penalty, smoothing), search.warm_start
    else:
        penalty, start = settings.penalty, None
    # The unified weights are the centre of the personal ones, so a penalty chosen for those must not shrink them.
    unified = unified_weights(features, targets, _UNIFIED_PENALTY if settings.shrink else penalty)
    start = np.tile(unified[:, None], data.shape[0]) if start is None else start
    problem = PersonalProblem(features, targets, users, data.shape[0], laplacian)
    personal = problem.solve(start, unified * settings.shrink, penalty, smoothing, settings.tolerance)
    cold_start = np.bincount(users, minlength=data.shape[0]) == 0
    personal[:, cold_start] = unified[:, None]
    return Weights(unified, personal, penalty, smoothing if settings.variant == "regularised" else settings.smoothing)


class _PenaltySearch:
    """Chooses `penalty` and `smoothing` by the validation error of personal weights learned on the other rows."""

    def __init__(
        self, data: Training, settings: SemRecSettings, features: Array, targets: Array, laplacian: Laplacian | None
    ) -> None:
        users, held_out = data.ratings.source, _validation_rows(data)
        training = features[:, ~held_out], targets[~held_out]
        self._unified = unified_weights(*training, _UNIFIED_PENALTY)
        self._centre = self._unified * settings.shrink
        self._problem = PersonalProblem(*training, users[~held_out], data.shape[0], laplacian)
        self._validation = features[:, held_out], targets[held_out], users[held_out]
        self._cold_start = np.bincount(users[~held_out], minlength=data.shape[0])[users[held_out]] == 0
        variance = float(targets.var()) or 1.0
        self._grid = [two_digits(variance * multiple) for multiple in _GRID]
        self.warm_start = np.tile(self._unified[:, None], data.shape[0])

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
