"""Learns the weights of each variant, and chooses the penalties that were left open."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pathrec._types import Array
from pathrec.evaluation.masking import among
from pathrec.models.semrec.chorus import Chorus
from pathrec.models.semrec.settings import SemRecSettings
from pathrec.models.semrec.weights import PersonalProblem, Smoothing, unified_weights
from pathrec.models.training import Training

# Penalties are searched in half decades of the targets' variance, so that the rating scale does not matter.
_FIRST, _LAST = -4, 6
_ROUGH_TOLERANCE = 3e-3
_UNIFIED_PENALTY = 0.01


class Weights(NamedTuple):
    unified: Array
    personal: Array | None  # a row for each voice and a column for each user
    penalty: float | None = None
    smoothing: float | None = None


def learn_weights(data: Training, settings: SemRecSettings, chorus: Chorus) -> Weights:
    features, targets, users = np.array(chorus.features), chorus.targets, data.ratings.source
    if settings.variant == "single":
        best = np.argmin([np.mean((targets - feature) ** 2) for feature in features])
        return Weights(np.eye(len(features))[best], None, settings.penalty, settings.smoothing)
    if settings.variant == "unified":
        penalty = settings.penalty or _UNIFIED_PENALTY
        return Weights(unified_weights(features, targets, penalty), None, penalty, settings.smoothing)

    near = Smoothing(found) if (found := [one for one in chorus.neighbours if one is not None]) else None
    smoothing = 0.0 if near is None else settings.smoothing
    if settings.penalty is None or smoothing is None:
        trial = _Trial(data, settings, features, targets, near)
        (penalty, smoothing), start = trial.best(settings.penalty, smoothing), trial.latest
    else:
        penalty, start = settings.penalty, None
    # The unified weights are the centre of the personal ones, so a penalty chosen for those must not shrink them.
    unified = unified_weights(features, targets, _UNIFIED_PENALTY if settings.shrink else penalty)
    start = np.tile(unified[:, None], data.shape[0]) if start is None else start
    problem = PersonalProblem(features, targets, users, data.shape[0], near)
    personal = problem.solve(start, unified * settings.shrink, penalty, smoothing, settings.tolerance)
    personal[:, np.bincount(users, minlength=data.shape[0]) == 0] = unified[:, None]
    return Weights(unified, personal, penalty, smoothing if settings.variant == "regularised" else settings.smoothing)


class _Trial:
    """Personal weights learned without the validation rows, and their error on those rows."""

    def __init__(
        self, data: Training, settings: SemRecSettings, features: Array, targets: Array, near: Smoothing | None
    ) -> None:
        users, held = data.ratings.source, _validation_rows(data)
        kept = features[:, ~held], targets[~held]
        self._unified = unified_weights(*kept, _UNIFIED_PENALTY)
        self._centre = self._unified * settings.shrink
        self._problem = PersonalProblem(*kept, users[~held], data.shape[0], near)
        self._held = features[:, held], targets[held], users[held]
        self._unseen = np.bincount(users[~held], minlength=data.shape[0])[users[held]] == 0
        self._unit = float(targets.var()) or 1.0
        self.latest = np.tile(self._unified[:, None], data.shape[0])

    def best(self, penalty: float | None, smoothing: float | None) -> tuple[float, float]:
        if penalty is None:
            penalty = self._climb(lambda value: self._error(value, smoothing or 0.0), 2)
            if smoothing is None:
                # Smoothing is about to take over most of the holding.
                penalty = _rounded(penalty / 10)
        if smoothing is None:
            smoothing = self._climb(functools.partial(self._error, penalty), 1)
        return penalty, smoothing

    def _climb(self, error: Callable[[float], float], step: int) -> float:
        def value(step: int) -> float:
            return _rounded(self._unit * 10 ** (step / 2))

        known = functools.cache(lambda step: error(value(step)))
        for way in (1, -1):
            while _FIRST <= step + way <= _LAST and known(step) > known(step + way):
                step += way
        return value(step)

    def _error(self, penalty: float, smoothing: float) -> float:
        features, targets, users = self._held
        self.latest = self._problem.solve(self.latest, self._centre, penalty, smoothing, _ROUGH_TOLERANCE)
        weights = np.where(self._unseen, self._unified[:, None], self.latest[:, users])
        return float(np.sum((targets - (weights * features).sum(axis=0)) ** 2))


def _validation_rows(data: Training) -> Array:
    """No feature knows its own rating, so any training rows can serve where the split's own are not among them."""
    if data.validation is not None and data.validation.included:
        return among(data.ratings.keys, data.validation.rows.keys)
    return np.random.default_rng(data.options.seed).random(len(data.ratings)) < 0.1


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
