"""The SemRec model: a bias estimate, plus a weighted sum of neighbourhood predictors along meta paths."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pathrec._deadline import checkpoint
from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import Biases
from pathrec.algorithms.blocks import Threads, row_blocks
from pathrec.algorithms.intensity import AllItems
from pathrec.algorithms.shards import Sharder
from pathrec.models.base import Part, Prediction, Range, Sessions, Table, Term, Who
from pathrec.models.baselines.ratings import bias_parts
from pathrec.models.built_in import BuiltIn
from pathrec.models.change import Change
from pathrec.models.erasure import Erasure
from pathrec.models.semrec.features import PathFeatures, fit_baseline, half_path_of
from pathrec.models.semrec.paths import default_paths, given_paths, prefetch_counts
from pathrec.models.semrec.predictors import (
    Baseline,
    PathPredictor,
    Query,
    UserBasedPredictor,
    WeightedSums,
    forget_in_predictor,
    restore_predictor,
    row_of,
)
from pathrec.models.semrec.settings import SemRecSettings
from pathrec.models.semrec.weights import PART_USERS, learn_weights
from pathrec.models.training import State, Training

CHECKPOINT_FORMAT = 2
_FEW_USERS = 4096  # up to here, comparing all pairs costs no more than the linear method
_ROUNDING = 1e-4  # of sums in single precision
_FEW_PAIRS = 1000  # these take less time than finding the BLAS libraries does


class _Estimate(NamedTuple):
    unclipped: Array
    rating: Array  # within the scale
    margin: Array  # `caution` standard errors
    fallback: Array  # no predictor with a weight has a neighbour
    by_predictor: list[Array]  # what each adds

    @property
    def score(self) -> Array:
        """A lower confidence bound on the rating, by which items are ranked."""
        return self.rating - self.margin


def _checkpoint(penalties: dict[str, float], features: PathFeatures) -> State:
    """Without the biases and the path counts, which are quick to get again and would make it much larger."""
    return {"format": CHECKPOINT_FORMAT, "penalties": penalties, "paths": features.checkpoint}


class SemRec(BuiltIn):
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
        settings = self.settings.model_copy(update={"exact": self._exact(data)})
        self._blocks = Threads(data.options.threads)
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
            self._unified, self._personal, penalty, smoothing, truncated = learn_weights(data, settings, features)
        self._use(features.predictors)
        chosen |= features.chosen | {"paths": [path.long for path in paths], "penalty": penalty, "smoothing": smoothing}
        self.settings = SemRecSettings(**settings.model_dump() | chosen)
        self._summary = features.summary(self._unified, truncated)

    def _exact(self, data: Training) -> bool:
        return data.shape[0] <= _FEW_USERS if self.settings.exact is None else self.settings.exact

    def _use(self, predictors: list[PathPredictor]) -> None:
        self._predictors = predictors
        self._all_items: AllItems | None = None
        # A list asks for one user's scores, and then for the ratings of the best items.
        self._latest: tuple[int, _Estimate] | None = None

    def summary(self) -> list[dict[str, Any]]:
        return self._summary

    def memory(self, data: Training) -> tuple[int, str]:
        paths, users = len(self.settings.paths or range(5)), data.shape[0]
        # Only the exact method holds the neighbours and the solver's arrays for all users at once.
        exact, each_user = self._exact(data), paths * (20 * self.settings.neighbours + 150 * paths)
        at_once = users if exact else min(users, PART_USERS * (data.options.threads + 1))
        needed = len(data.ratings) * ((300 if exact else 200) + 70 * paths) + at_once * each_user
        return needed, "Use fewer paths, or lower the setting neighbours."

    def _weights(self, users: Array) -> Array:
        return np.tile(self._unified[:, None], len(users)) if self._personal is None else self._personal[:, users]

    def _combine(self, bias_estimates: Array, weights: Iterable[Array], sums: Iterable[WeightedSums]) -> _Estimate:
        """`weights` and `sums` have an entry for each predictor."""
        baseline, shape = self._baseline, bias_estimates.shape
        value, prior = (bias_estimates.copy(), 0.0) if baseline.centred else (np.zeros(shape), bias_estimates)
        sample_size, fallback, added = np.zeros(shape), np.ones(shape, bool), []
        shares = (self._unified + 1e-9) * [isinstance(one, UserBasedPredictor) for one in self._predictors]
        for predictor, share, weight, one in zip(self._predictors, shares / shares.sum(), weights, sums, strict=True):
            added.append(weight * one.shrunk_mean(predictor.damping, prior))
            value += added[-1]
            fallback &= (one.denominator == 0) | (weight == 0)
            if share:
                sample_size += share * one.effective_neighbours
        standard_error = baseline.std / np.sqrt(1 + sample_size)
        return _Estimate(value, value.clip(*baseline.scale), self.settings.caution * standard_error, fallback, added)

    def _on_pairs(self, users: Array, items: Array) -> _Estimate:
        sums = (predictor.on_pairs(users, items, self._blocks) for predictor in self._predictors)
        return self._combine(self._baseline.biases.of(users, items), self._weights(users), sums)

    def predict(self, users: Array, items: Array) -> Prediction:
        if len(users) and (users == users[0]).all():
            estimate, places = self._of_user(int(users[0])), items
        else:
            order = np.argsort(users, kind="stable")
            with threadpool_limits(1, "blas") if len(users) > _FEW_PAIRS else nullcontext():
                estimate, places = self._on_pairs(users[order], items[order]), np.argsort(order)
        return Prediction(estimate.score[places], estimate.fallback[places], estimate.rating[places])

    @property
    def _user_based(self) -> list[UserBasedPredictor]:
        return [one for one in self._predictors if isinstance(one, UserBasedPredictor)]

    def _for_all_items(self) -> AllItems:
        if self._all_items is None:
            paths = self._user_based
            self._all_items = AllItems([one.intensity for one in paths], [one.sharpening for one in paths])
        return self._all_items

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return {"_all_items": self._for_all_items(), "_blocks": Threads(1)}

    def _on_all_items(self, query: Query) -> _Estimate:
        checkpoint()
        biases = self._baseline.biases
        by_path = self._for_all_items().sums([one.counts(query) for one in self._user_based], query.user)
        sums = (
            WeightedSums(*next(by_path)) if isinstance(one, UserBasedPredictor) else one.on_all_items(query)
            for one in self._predictors
        )
        return self._combine(biases.mean + query.bias + biases.items, self._query_weights(query), sums)

    def _of_user(self, user: int) -> _Estimate:
        if (latest := self._latest) is None or latest[0] != user:
            latest = self._latest = user, self._on_all_items(self._stored(user))
        return latest[1]

    def _query_weights(self, query: Query) -> Array:
        return self._unified if query.user is None or self._personal is None else self._personal[:, query.user]

    def _stored(self, user: int) -> Query:
        return Query(row_of(self._baseline.ratings, user), self._baseline.biases.users[user], user, folded=False)

    def _folded(self, history: Sparse, users: Array) -> Iterator[Query]:
        """Biases and similarities come from the ratings. A negative user is a new one."""
        assert self.settings.user_penalty is not None
        biases = self._baseline.biases.for_new_users(history, self.settings.user_penalty)
        history = history.astype(float)
        for row, user in enumerate(users.tolist()):
            yield Query(row_of(history, row), biases[row], user if user >= 0 else None)

    def _stacked(self, estimates: Iterable[_Estimate], count: int) -> Prediction:
        scores, predicted = np.empty((2, count, self._baseline.ratings.shape[1]))
        for row, estimate in enumerate(estimates):
            scores[row], predicted[row] = estimate.score, estimate.rating
        return Prediction(scores, rating=predicted)

    def scores(self, users: Array) -> Array:
        return self._stacked(map(self._of_user, users.tolist()), len(users)).score

    def reverse_scores(self, items: Array, users: int) -> Array:
        columns = np.empty((len(items), users))
        for span in row_blocks(len(items), 64 * users):
            pairs = np.tile(np.arange(users), len(items[span])), np.repeat(items[span], users)
            columns[span] = self.predict(*pairs).score.reshape(-1, users)
        return columns

    def scores_for(self, history: Sparse) -> Array:
        return self.predict_for(history).score

    def predict_for(self, history: Sparse) -> Prediction:
        return self._with_ratings(history, np.full(history.shape[0], -1))

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        if (sessions.users < 0).all():  # a subclass may fold in new users in its own way
            return self.predict_for(sessions.values)
        return self._with_ratings(sessions.values, sessions.users)

    def _with_ratings(self, history: Sparse, users: Array) -> Prediction:
        """Fold-in. A known user keeps the personal weights and the other edges; a new one has the unified weights."""
        return self._stacked(map(self._on_all_items, self._folded(history, users)), len(users))

    def _asked(self, who: Who) -> tuple[Query, _Estimate]:
        if not isinstance(who, Sessions):
            return self._stored(who), self._of_user(who)
        [query] = self._folded(who.values, who.users)
        return query, self._on_all_items(query)

    def _explained(self, who: Who, item: int) -> list[Part]:
        query, estimate = self._asked(who)
        baseline, (unclipped, rating, margin) = self._baseline, (float(one[item]) for one in estimate[:3])
        weights = self._query_weights(query)
        by_path = [one.explain(query, item, weight) for one, weight in zip(self._predictors, weights, strict=True)]
        if baseline.centred:
            parts = bias_parts(baseline.biases, query.bias, item)
        else:
            from_prior = unclipped - sum(part.contribution for part in by_path)
            parts = [Part("bias estimate, for silent paths", from_prior)] if abs(from_prior) > _ROUNDING else []
        parts += sorted((part for part in by_path if part.evidence), key=lambda part: -abs(part.contribution))
        adjustments = [Part("limit of the scale", rating - unclipped), Part("caution, for ranking only", -margin)]
        return parts + [part for part in adjustments if part.contribution]

    def terms(self, who: Who, items: Array) -> list[Term]:
        """Similar users count as one term for each path. The user's own ratings count one by one."""
        (query, estimate), biases = self._asked(who), self._baseline.biases
        usual, of_items = np.full((1, len(items)), biases.mean + query.bias), biases.items[None, items]
        prior, weights = 0 if self._baseline.centred else usual + of_items, self._query_weights(query)
        terms = [Term("mean", usual), Term("item bias", of_items)]
        terms.append(Term("caution, for ranking only", -estimate.margin[None, items]))
        terms.append(Term("limit of the scale", (estimate.rating - estimate.unclipped)[None, items]))
        for predictor, weight, added in zip(self._predictors, weights, estimate.by_predictor, strict=True):
            if isinstance(predictor, UserBasedPredictor):
                terms.append(Term(predictor.name, added[None, items] - weight * prior))
            else:
                terms.append(predictor.term(query, items, weight))
        return terms

    def refresh(self, data: Training, change: Change) -> None:
        """The biases and the counts follow the ratings. Every weight, penalty, sharpening and damping stays."""
        self._baseline = baseline = fit_baseline(data, self.settings)[0]
        paths, predictors = iter(given_paths(data, self.settings.paths or [])), list[PathPredictor]()
        for one in self._predictors:
            # A path's item-based predictor follows its user-based one.
            if isinstance(one, UserBasedPredictor):
                path = next(paths)
                half_path, similarity = half_path_of(data, path.chain), data.counts.similarity(path)
                predictors.append(replace(one, baseline=baseline, similarity=similarity, half_path=half_path))
            else:
                assert half_path is not None
                predictors.append(replace(one, baseline=baseline, tail=half_path.tail))
        self._use(predictors)
        if self._personal is not None:
            self._personal = change.users.carried(self._personal.T, self._unified).T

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
        self._use([restore_predictor(one, self._baseline) for one in state["voices"]])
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
