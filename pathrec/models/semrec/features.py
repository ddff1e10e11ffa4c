"""The features that SemRec's weights are fitted to: each predictor's leave-one-out prediction of each known rating.

A rating makes its user more similar to all who gave the same score. Left in, it would leak into its own feature,
and that path would take all the weight.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import BiasProblem, LeaveOneOut, Penalties, two_digits
from pathrec.algorithms.hops import passing
from pathrec.algorithms.intensity import Downdate, ItemRatings, RatingIntensity
from pathrec.algorithms.intensity_fit import POWERS, LinearFit, fit_powers
from pathrec.algorithms.similarity import Similarity
from pathrec.algorithms.sparse import unit_rows
from pathrec.evaluation.masking import keeping
from pathrec.graph_schema.edges import Edges, among
from pathrec.graph_schema.path import Chain, MetaPath, Step
from pathrec.graph_schema.spelling import spell
from pathrec.models.graph_features import along
from pathrec.models.semrec.predictors import (
    ITEM_BASED_PREFIX,
    Baseline,
    HalfPath,
    ItemBasedPredictor,
    PathPredictor,
    UserBasedPredictor,
    WeightedSums,
    restore_fit,
)
from pathrec.models.semrec.settings import SemRecSettings
from pathrec.models.semrec.solver import weights_from_gram
from pathrec.models.training import State, Training

# Dampings are tried as these multiples of the median sum of similarities, on at most about this many ratings.
_DAMPING_GRID = (0.1, 0.3, 1.0, 3.0, 10.0)
_SAMPLE_SIZE = 150_000
_FEATURE_KEYS = ("sharpening", "damping", "feature", "heard")  # the fields of `_Feature`, as a checkpoint stores them


def fit_baseline(data: Training, settings: SemRecSettings) -> tuple[Baseline, LeaveOneOut, Penalties]:
    rated = data.ratings
    problem = BiasProblem(rated, data.shape, _item_attributes(data) if settings.priors else None)
    penalties = problem.best_penalties(settings.user_penalty, settings.item_penalty, settings.attribute_penalty)
    biases = problem.fit(penalties)
    loo = problem.leave_one_out(biases, penalties)
    ratings = sp.csr_array((rated.weight, (rated.source, rated.target)), shape=data.shape)
    return Baseline(ratings, biases, settings.centred, loo.user_sensitivity), loo, penalties


def _item_attributes(data: Training) -> Sparse:
    """A row for each item, with a block of unit length for each relation that joins it to anything but users."""
    blocks = [sp.csr_array((data.shape[1], 0))]
    for relation in data.graph.schema.relations.values():
        ends = (relation.source, relation.target)
        if data.item_type in ends and data.user_type not in ends:
            step = Step(relation.name, 1 if relation.source == data.item_type else -1)
            blocks.append(unit_rows(along(data.graph, step), float))
    return sp.hstack(blocks, format="csr")


class _Feature(NamedTuple):
    """A predictor's tuned hyperparameters, and its feature under them."""

    sharpening: int
    damping: float
    values: Array
    coverage: float  # the share of ratings that have a neighbour

    def state(self) -> State:
        return dict(zip(_FEATURE_KEYS, self, strict=True))

    @classmethod
    def restore(cls, state: State) -> "_Feature":
        return cls(*(state[key] for key in _FEATURE_KEYS))


class PathFeatures:
    """Builds the predictors and their features path by path, tuning each greedily given those before it."""

    def __init__(
        self,
        data: Training,
        settings: SemRecSettings,
        baseline: Baseline,
        loo: LeaveOneOut,
        resumed: Sequence[State] = (),
    ) -> None:
        """`resumed` is `checkpoint` from an interrupted fit. Its paths' features are not computed again."""
        self._data, self._settings, self._baseline, self._loo = data, settings, baseline, loo
        self._resumed = {state["path"]: state for state in resumed}
        self.targets: Array = data.ratings.weight - loo.estimates * settings.centred
        # These three have an entry for each predictor.
        self.predictors: list[PathPredictor] = []
        self.similarities: list[Similarity] = []
        self._features: list[_Feature] = []
        self.chosen: dict[str, dict[str, Any]] = {"sharpening": {}, "damping": {}, "own_damping": {}}
        self.checkpoint: list[State] = []  # an entry for each finished path

    def add(self, path: MetaPath) -> None:
        """Adds the path's user-based predictor and, where it has one, its item-based predictor."""
        settings, half_path = self._settings, half_path_of(self._data, path.chain)
        state = self._resumed.get(path.long) or {"path": path.long}
        self._add_user_based(path, half_path, state)
        if settings.own_ratings and settings.centred and settings.variant != "single" and half_path is not None:
            self._add_item_based(path, half_path, state)
        self.checkpoint.append(state)

    def matrix(self) -> Array:
        """A row for each predictor and a column for each rating."""
        return np.array([feature.values for feature in self._features])

    def without_others(self, rows: Array) -> Array:
        """These columns of `matrix`, as if their users had given no other ratings to the item-based predictors.

        Two ratings of like items are each other's feature. A weight fitted to one would seem to predict the other.
        """
        rated, columns = self._data.ratings.take(rows), np.array([one.values[rows] for one in self._features])
        ratings = sp.csr_array((rated.weight, (rated.source, rated.target)), shape=self._data.shape)
        baseline = replace(self._baseline, ratings=ratings)
        loo = replace(self._loo, user_shifts=self._loo.user_shifts[rows])
        for at, one in enumerate(self.predictors):
            if isinstance(one, ItemBasedPredictor):
                columns[at] = item_based_sums(rated, replace(one, baseline=baseline), loo).shrunk_mean(one.damping, 0.0)
        return columns

    def summary(self, weights: Array, truncated: list[int] | None) -> list[dict[str, Any]]:
        """For each predictor: its unified weight, its coverage, and how many users' neighbours were truncated."""
        rows = []
        for at, (predictor, feature) in enumerate(zip(self.predictors, self._features, strict=True)):
            rows.append({"path": predictor.name, "weight": float(weights[at]), "has an opinion": feature.coverage})
            if truncated:
                rows[-1][f"users held to {self._settings.neighbours} neighbours"] = truncated[at]
        return rows

    def _add_user_based(self, path: MetaPath, half_path: HalfPath | None, state: State) -> None:
        data, settings, similarity = self._data, self._settings, self._data.counts.similarity(path)
        if "similar users" not in state:
            given, damping, fit = self._setting("sharpening", path, 1), self._setting("damping", path, 0.0), None
            if not settings.exact:
                # An intercept sets the two sums apart, which only a damped mean of deviations can bear.
                intercept = settings.centred and damping != 0
                fit = fit_powers(similarity, data.ratings.source, settings.raters, intercept, data.options.seed)
            shifts = self._loo.item_shifts
            sums = user_based_sums(data, path, half_path, self._baseline.by_item, shifts, settings.folds, fit)
            by_power = {p: WeightedSums(*sums[:, :, at].T) for at, p in enumerate(POWERS) if given in (None, p)}
            state["similar users"], state["fit"] = self._tune(by_power, damping).state(), fit and fit._asdict()
        feature, fit = _Feature.restore(state["similar users"]), restore_fit(state)
        power, damping = feature.sharpening, feature.damping
        predictor = UserBasedPredictor(path.short, self._baseline, similarity, half_path, power, damping, fit)
        self._append(predictor, feature, similarity)
        self.chosen["sharpening"][path.long], self.chosen["damping"][path.long] = power, damping

    def _add_item_based(self, path: MetaPath, half_path: HalfPath, state: State) -> None:
        inner = path.chain.part(1, len(path.chain.steps) - 1)
        text = spell(self._data.graph.schema, inner.stops, inner.steps, [""] * len(inner.steps), long=False)
        predictor = ItemBasedPredictor(ITEM_BASED_PREFIX + text, self._baseline, half_path.tail, 0.0)
        # Paths that differ only in their conditions on ratings have the same item-based predictor.
        if not inner.steps or predictor.name in (other.name for other in self.predictors):
            return
        if "own ratings" not in state:
            sums = item_based_sums(self._data.ratings, predictor, self._loo)
            state["own ratings"] = self._tune({1: sums}, self._setting("own_damping", path, 0.0)).state()
        feature = _Feature.restore(state["own ratings"])
        self._append(replace(predictor, damping=feature.damping), feature, self.similarities[-1])
        self.chosen["own_damping"][path.long] = feature.damping

    def _append(self, predictor: PathPredictor, feature: _Feature, similarity: Similarity) -> None:
        self.predictors.append(predictor)
        self._features.append(feature)
        self.similarities.append(similarity)

    def _setting(self, name: str, path: MetaPath, as_published: float) -> Any:
        """Its value for this path, or None if it is to be tuned."""
        value = getattr(self._settings, name)
        if isinstance(value, dict):
            value = next((one for text, one in value.items() if self._data.counts.path(text) == path), None)
        return as_published if value is None and not self._settings.centred else value

    def _tune(self, by_power: Mapping[int, WeightedSums], damping: float | None) -> _Feature:
        """A grid search over sharpening and damping."""
        grid = [(power, one) for power, sums in by_power.items() for one in _damping_grid(sums, damping)]
        power, damping = grid[0] if len(grid) == 1 else grid[int(np.argmin(self._errors(by_power, grid)))]
        values = by_power[power].shrunk_mean(damping, self._prior(slice(None)))
        return _Feature(power, damping, values, float(np.mean(by_power[power].denominator > 0)))

    def _prior(self, rows: slice) -> Array | float:
        return 0.0 if self._settings.centred else self._loo.estimates[rows]

    def _errors(self, by_power: Mapping[int, WeightedSums], grid: list[tuple[int, float]]) -> list[float]:
        """For each candidate, the squared error under unified weights when it joins the features so far."""
        rows = slice(None, None, max(1, len(self.targets) // _SAMPLE_SIZE))
        single = self._settings.variant == "single"
        earlier = [] if single else [feature.values[rows] for feature in self._features]
        # The last two rows are the candidate's, overwritten each time, and the targets.
        design = np.array([*earlier, self.targets[rows], self.targets[rows]])
        gram, errors = design @ design.T, []
        samples = {p: WeightedSums(s.numerator[rows].copy(), s.denominator[rows].copy()) for p, s in by_power.items()}
        for power, damping in grid:
            design[-2] = samples[power].shrunk_mean(damping, self._prior(rows))
            gram[-2] = gram[:, -2] = design @ design[-2]
            weights = np.r_[1.0 if single else weights_from_gram(gram[:-1, :-1], gram[-1, :-1], 1.0), -1]
            errors.append(float(weights @ gram @ weights))
        return errors


def _damping_grid(sums: WeightedSums, given: float | None) -> list[float]:
    if given is not None:
        return [given]
    sample = sums.denominator[:: max(1, len(sums.denominator) // 10_000)]
    median = np.median(sample[sample > 0]) if sample.any() else 1.0
    return [two_digits(multiple * median) for multiple in _DAMPING_GRID]


def half_path_of(data: Training, chain: Chain) -> HalfPath | None:
    """None unless the path starts with a rating, and the rest of its first half does not depend on interactions."""
    main, cut, first = data.graph.schema.main, len(chain.steps) // 2, chain.steps[0]
    half = chain.part(0, cut)
    if (first.relation, first.direction) != (main.name, 1) or _leaks(data, half.steps[1:]) or any(half.tied):
        return None
    levels = main.levels or (0.0,)
    if chain.crossing(0, cut):
        blocks = {level: at for at, (level,) in enumerate(chain.together([0]))}
    else:
        blocks = dict.fromkeys(levels if first.levels is None else first.levels, 0)
    keys = np.array([blocks.get(level, -1) for level in levels])
    bins = None if main.bins is None else np.array(main.bins)
    return HalfPath(data.counts.count(chain.part(1, cut)), bins, np.array(levels), keys)


def _leaks(data: Training, steps: tuple[Step, ...]) -> bool:
    """Whether a step joins users and items, by a rating or by any other event that would give a rated pair away."""
    relations = (data.graph.schema.relations[step.relation] for step in steps)
    return any({one.source, one.target} == {data.user_type, data.item_type} for one in relations)


def user_based_sums(
    data: Training,
    path: MetaPath,
    half_path: HalfPath | None,
    by_item: ItemRatings,
    shifts: Array,
    folds: int,
    fit: LinearFit | None,
) -> Array:
    """`RatingIntensity.on_pairs` for the known ratings: leave-one-out where the path allows it, else out-of-fold."""
    rated, blocks, similarity = data.ratings, data.options.blocks, data.counts.similarity(path)
    if half_path is not None or not _leaks(data, path.chain.steps):
        downdate = None
        if half_path is not None and half_path.tail.nnz:
            counted = passing(data.graph, path.chain.stops[0])[rated.source] > 0
            downdate = Downdate(half_path.tail, np.where(counted, half_path.keys_of(np.asarray(rated.weight)), -1))
        return RatingIntensity(similarity, by_item, fit).on_pairs(rated.source, rated.target, blocks, shifts, downdate)
    sums, keys = np.empty((len(rated), 2, len(POWERS))), data.graph.edges(data.graph.schema.main.name).keys
    fold_of = np.random.default_rng(data.options.seed).permutation(len(rated)) % folds
    for fold in np.unique(fold_of):
        rows = fold_of == fold
        held_out = rated.take(rows)
        counts = data.counts.on(keeping(data.graph, ~among(keys, held_out.keys), held_out))
        intensity = RatingIntensity(counts.similarity(path), by_item, fit)
        sums[rows] = intensity.on_pairs(held_out.source, held_out.target, blocks, shifts[rows])
    return sums


def item_based_sums(rated: Edges, predictor: ItemBasedPredictor, loo: LeaveOneOut) -> WeightedSums:
    """The leave-one-out sums. Leaving a rating out shifts its user's bias, and so the user's other deviations."""
    users, items = rated.source, rated.target
    sums = predictor.on_pairs(users, items)
    sensitivity = sp.csr_array((loo.item_sensitivity[items], (users, items)), shape=predictor.baseline.ratings.shape)
    correction = loo.user_shifts * predictor.weighted_sum(sensitivity, users, items) * (sums.denominator > 0)
    return sums._replace(numerator=sums.numerator + correction)
