"""The SemRec model: a bias estimate, plus a weighted sum of neighbourhood predictors along meta paths."""

from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import Biases
from pathrec.algorithms.blocks import Threads, row_blocks
from pathrec.models.base import Model, Part, Prediction, Range, Table
from pathrec.models.baselines.ratings import bias_parts
from pathrec.models.erasure import Erasure
from pathrec.models.semrec.features import PathFeatures, fit_baseline
from pathrec.models.semrec.paths import default_paths, given_paths, prefetch_counts
from pathrec.models.semrec.predictors import (
    Baseline,
    PathPredictor,
    UserBasedPredictor,
    UserBatch,
    WeightedSums,
    forget_in_predictor,
    restore_predictor,
)
from pathrec.models.semrec.settings import SemRecSettings
from pathrec.models.semrec.weights import learn_weights
from pathrec.models.training import State, Training

CHECKPOINT_FORMAT = 1
_FEW_PAIRS = 1000  # these take less time than finding the BLAS libraries does


class _Estimate(NamedTuple):
    unclipped: Array
    rating: Array  # within the scale
    margin: Array  # `caution` standard errors
    fallback: Array  # no predictor with a weight has a neighbour

    @property
    def score(self) -> Array:
        """A lower confidence bound on the rating, by which items are ranked."""
        return self.rating - self.margin


def _checkpoint(penalties: dict[str, float], features: PathFeatures) -> State:
    """Without the biases and the path counts, which are quick to get again and would make it much larger."""
    return {"format": CHECKPOINT_FORMAT, "penalties": penalties, "paths": features.checkpoint}


class SemRec(Model):
    """Predicts a rating from what similar users gave, along several meta paths that each user weighs differently."""

    name = "semrec"
    task = "rating"
    settings: SemRecSettings
    search_space: ClassVar[dict[str, Any]] = {
        "penalty": Range(0.01, 300.0, log=True),
        "smoothing": Range(0.03, 300.0, log=True),
        "neighbours": (10, 20, 50, 100),
        "own_ratings": (True, False),
    }
    _blocks = Threads()

    def fit(self, data: Training) -> None:
        settings, self._blocks = self.settings, Threads(data.options.threads)
        paths = default_paths(data) if settings.paths is None else given_paths(data, settings.paths)
        checkpoints = data.options.checkpoints
        saved = checkpoints.latest_up_to(CHECKPOINT_FORMAT) or {"penalties": {}, "paths": []}
        # The blocks fill the cores already, and BLAS's own threads would only spin beside them.
        with (
            threadpool_limits(1, "blas"),
            track("SemRec", len(paths) + 2) as advance,
            prefetch_counts(data, paths) as counted,
        ):
            self._baseline, loo, penalties = fit_baseline(data, settings.model_copy(update=saved["penalties"]))
            chosen = {f"{name}_penalty": value for name, value in penalties._asdict().items()}
            features = PathFeatures(data, settings, self._baseline, loo, saved["paths"])
            for number, path in enumerate(counted, 1):
                advance(1)
                features.add(path)
                if number > len(saved["paths"]):
                    checkpoints.offer(partial(_checkpoint, chosen, features))
            advance(1)
            self._unified, self._personal, penalty, smoothing = learn_weights(data, settings, features)
        self._predictors: list[PathPredictor] = features.predictors
        chosen |= features.chosen | {"paths": [path.long for path in paths], "penalty": penalty, "smoothing": smoothing}
        self.settings = SemRecSettings(**settings.model_dump() | chosen)
        self._summary = features.summary(self._unified, bool(smoothing) and settings.variant == "regularised")

    def summary(self) -> list[dict[str, Any]]:
        return self._summary

    def memory(self, data: Training) -> tuple[int, str]:
        paths = len(self.settings.paths or range(5))
        needed = len(data.ratings) * (300 + 70 * paths) + data.shape[0] * paths * (
            20 * self.settings.neighbours + 150 * paths
        )
        return needed, "Use fewer paths, or lower the setting neighbours."

    def _weights(self, users: Array) -> Array:
        return np.tile(self._unified[:, None], len(users)) if self._personal is None else self._personal[:, users]

    def _combine(self, bias_estimates: Array, weights: Iterable[Array], sums: Iterable[WeightedSums]) -> _Estimate:
        """`weights` and `sums` have an entry for each predictor."""
        baseline, shape = self._baseline, bias_estimates.shape
        value, prior = (bias_estimates.copy(), 0.0) if baseline.centred else (np.zeros(shape), bias_estimates)
        sample_size, fallback = np.zeros(shape), np.ones(shape, bool)
        shares = (self._unified + 1e-9) * [isinstance(one, UserBasedPredictor) for one in self._predictors]
        for predictor, share, weight, one in zip(self._predictors, shares / shares.sum(), weights, sums, strict=True):
            value += weight * one.shrunk_mean(predictor.damping, prior)
            sample_size += share * one.effective_neighbours
            fallback &= (one.denominator == 0) | (weight == 0)
        standard_error = baseline.std / np.sqrt(1 + sample_size)
        return _Estimate(value, value.clip(*baseline.scale), self.settings.caution * standard_error, fallback)

    def _on_pairs(self, users: Array, items: Array) -> _Estimate:
        sums = (predictor.on_pairs(users, items, self._blocks) for predictor in self._predictors)
        return self._combine(self._baseline.biases.of(users, items), self._weights(users), sums)

    def predict(self, users: Array, items: Array) -> Prediction:
        order = np.argsort(users, kind="stable")
        with threadpool_limits(1, "blas") if len(users) > _FEW_PAIRS else nullcontext():
            estimate, inverse = self._on_pairs(users[order], items[order]), np.argsort(order)
        return Prediction(estimate.score[inverse], estimate.fallback[inverse], estimate.rating[inverse])

    def _on_all_items(self, ratings: Sparse, user_biases: Array, users: Array | None, weights: Array) -> Prediction:
        scores, predicted, biases = np.empty(ratings.shape), np.empty(ratings.shape), self._baseline.biases
        for rows in row_blocks(len(scores), 64 * max(self._baseline.ratings.shape), most=32):
            batch = UserBatch(ratings[rows], user_biases[rows], None if users is None else users[rows])
            sums = (predictor.on_all_items(batch) for predictor in self._predictors)
            estimate = self._combine(biases.mean + batch.biases[:, None] + biases.items, weights[:, rows, None], sums)
            scores[rows], predicted[rows] = estimate.score, estimate.rating
        return Prediction(scores, rating=predicted)

    def scores(self, users: Array) -> Array:
        ratings, biases = self._baseline.ratings[users], self._baseline.biases.users[users]
        return self._on_all_items(ratings, biases, users, self._weights(users)).score

    def scores_for(self, history: Sparse) -> Array:
        return self.predict_for(history).score

    def predict_for(self, history: Sparse) -> Prediction:
        """Fold-in: new users get biases and similarities from their ratings, and the unified weights."""
        assert self.settings.user_penalty is not None
        biases = self._baseline.biases.for_new_users(history, self.settings.user_penalty)
        return self._on_all_items(history.astype(float), biases, None, np.tile(self._unified[:, None], len(biases)))

    def explain(self, user: int, item: int) -> list[Part]:
        users, baseline = np.array([user]), self._baseline
        unclipped, rating, margin, _ = (float(one[0]) for one in self._on_pairs(users, np.array([item])))
        weights = self._weights(users)[:, 0]
        by_path = [one.explain(user, item, weight) for one, weight in zip(self._predictors, weights, strict=True)]
        if baseline.centred:
            parts = bias_parts(baseline.biases, user, item)
        else:
            from_prior = unclipped - sum(part.contribution for part in by_path)
            parts = [Part("bias estimate, for silent paths", from_prior)] if abs(from_prior) > 1e-12 else []
        parts += sorted((part for part in by_path if part.evidence), key=lambda part: -abs(part.contribution))
        adjustments = [Part("limit of the scale", rating - unclipped), Part("caution, for ranking only", -margin)]
        return parts + [part for part in adjustments if part.contribution]

    def tables(self) -> dict[str, Table]:
        names, users = [one.name for one in self._predictors], np.arange(self._baseline.ratings.shape[0])
        return {
            "weights": Table("user", names, self._weights(users).T),
            "unified_weights": Table("model", names, self._unified),
        }

    def state(self) -> State:
        return {
            "ratings": self._baseline.ratings,
            "biases": vars(self._baseline.biases),
            "centred": self._baseline.centred,
            "user_gives": self._baseline.user_sensitivity,
            "voices": [predictor.state() for predictor in self._predictors],
            "unified": self._unified,
            "personal": self._personal,
            "summary": self._summary,
        }

    def restore(self, state: State) -> None:
        self._baseline = Baseline(state["ratings"], Biases(**state["biases"]), state["centred"], state["user_gives"])
        self._predictors = [restore_predictor(one, self._baseline) for one in state["voices"]]
        self._unified, self._personal = state["unified"], state["personal"]
        self._summary = state["summary"]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        node.erase(state["ratings"], node.user, node.item)
        node.erase(state["user_gives"], node.user)
        node.erase_biases(state["biases"])
        for predictor in state["voices"]:
            forget_in_predictor(predictor, node)
        if state["personal"] is not None:
            node.erase(state["personal"], None, node.user)
