"""SemRec's predictors: neighbourhood means of the known ratings, user-based or item-based, along one meta path."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import Biases
from pathrec.algorithms.blocks import BlockMap
from pathrec.algorithms.intensity import POWERS, ItemRatings, RatingIntensity, overlaps
from pathrec.algorithms.similarity import Similarity
from pathrec.models.base import Evidence, Part, leading
from pathrec.models.baselines.ratings import deviations
from pathrec.models.erasure import Erasure
from pathrec.models.graph_features import unit_rows
from pathrec.models.training import State

ITEM_BASED_PREFIX = "own ratings by "  # an item-based predictor's name is this and the path between the items
# A sum of similarities below this is the rounding error of subtracting the item's own term.
_EPSILON = 1e-9


@dataclass(frozen=True, eq=False)
class Baseline:
    """The known ratings and their bias estimate, which all predictors share."""

    ratings: Sparse  # users by items. A zero is an entry too
    biases: Biases
    centred: bool
    user_sensitivity: Array  # see `LeaveOneOut`

    @cached_property
    def by_item(self) -> ItemRatings:
        values = deviations(self.biases, self.ratings, self.biases.users) if self.centred else self.ratings
        return ItemRatings(values.T.tocsr(), self.user_sensitivity * self.centred)

    @cached_property
    def scale(self) -> tuple[float, float]:
        return float(self.ratings.data.min()), float(self.ratings.data.max())

    @cached_property
    def std(self) -> float:
        return float(self.ratings.data.std())


class UserBatch(NamedTuple):
    """Users for whom every item is scored."""

    ratings: Sparse
    biases: Array
    users: Array | None  # None for new users
    folded: bool = True  # whether the ratings may be others than the model holds


class WeightedSums(NamedTuple):
    """The two sums of a mean weighted by similarity, for some (user, item) pairs."""

    numerator: Array  # of similarity times value
    denominator: Array  # of similarity
    effective_neighbours: Array | float = 0.0  # the effective sample size: (sum S)^2 / sum S^2

    @classmethod
    def from_intensity(cls, sums: Array, power: int) -> "WeightedSums":
        at, squares = POWERS.index(power), sums[..., 1, 1]
        return cls(sums[..., 0, at], sums[..., 1, at], sums[..., 1, 0] ** 2 / np.where(squares > 0, squares, 1))

    def shrunk_mean(self, damping: float, prior: Array | float) -> Array:
        """The weighted mean, with `prior` as one more value of weight `damping`. With no neighbours it is `prior`."""
        divisor = self.denominator + damping
        return prior + (self.numerator - self.denominator * prior) / np.where(divisor > 0, divisor, 1)


@dataclass(frozen=True, eq=False)
class HalfPath:
    """The first half of a path that starts with a rating and has no other before its middle.

    A user's counts along it are linear in the user's ratings, so ratings can be folded in and left out exactly.
    The counts have a block of columns for each rating level that the path's condition tells apart.
    """

    tail: Sparse  # each item's counts to the path's middle
    bins: Array | None  # those of the rated relation
    levels: Array
    keys: Array  # for each level, the block that counts it; -1 if the path skips it

    def keys_of(self, ratings: Array) -> Array:
        """A new user's rating that is no known level counts as the nearest."""
        levels = ratings if self.bins is None else np.searchsorted(self.bins, ratings, side="right")
        return self.keys[np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, levels)]

    def fold_in(self, ratings: Sparse, width: int) -> Sparse:
        """The counts of new users with these ratings."""
        rated, items = ratings.tocoo(), ratings.shape[1]
        keys, blocks = self.keys_of(rated.data), width // max(self.tail.shape[1], 1) or 1
        used = keys >= 0
        entries = (np.ones(used.sum()), (rated.row[used], keys[used] * items + rated.col[used]))
        first = sp.csr_array(entries, shape=(ratings.shape[0], blocks * items))
        return sp.hstack([first[:, at * items : (at + 1) * items] @ self.tail for at in range(blocks)], format="csr")


@dataclass(frozen=True, eq=False)
class UserBasedPredictor:
    """The paper's predictor: the item's ratings by other users, weighted by a power of PathSim along the path."""

    name: str
    baseline: Baseline
    similarity: Similarity
    half_path: HalfPath | None
    sharpening: int
    damping: float

    @cached_property
    def _intensity(self) -> RatingIntensity:
        return RatingIntensity(self.similarity, self.baseline.by_item)

    def on_pairs(self, users: Array, items: Array, blocks: BlockMap) -> WeightedSums:
        return WeightedSums.from_intensity(self._intensity.on_pairs(users, items, blocks)[0], self.sharpening)

    def _counts(self, batch: UserBatch) -> Sparse | None:
        """The users' rows of the half path. A new user has none of the edges that are no ratings."""
        left, users = self.similarity.left, batch.users
        if self.half_path is None or not batch.folded:
            return None if users is None else left[users]
        return self.half_path.fold_in(batch.ratings, left.shape[1])

    def on_all_items(self, batch: UserBatch) -> WeightedSums:
        if (rows := self._counts(batch)) is None:
            return WeightedSums(np.zeros(batch.ratings.shape), np.zeros(batch.ratings.shape))
        return WeightedSums.from_intensity(self._intensity.on_all_items(rows, batch.users), self.sharpening)

    def explain(self, user: UserBatch, item: int, weight: float) -> Part:
        if (row := self._counts(user)) is None:
            return Part(self.name, 0.0)
        rated, similarity = self.baseline.by_item.values[[item]], self.similarity
        raters = rated.indices
        both = similarity.across(row).multiply(row).sum() + similarity.own_counts[raters]
        similarities = 2 * similarity.products(row)[0, raters] / np.where(both > 0, both, 1)
        if user.users is not None:
            similarities *= raters != user.users[0]

        def evidence(at: int) -> Evidence:
            rater = int(raters[at])
            return Evidence("user", rater, float(similarities[at]), float(self.baseline.ratings[rater, item]))

        return _part(self, weight, similarities**self.sharpening, rated.data, evidence)

    def state(self) -> State:
        return {
            "name": self.name,
            "damping": self.damping,
            "kind": "similar users",
            "half": self.similarity.left,
            "middle": self.similarity.middle,
            "entry": self.half_path and vars(self.half_path),
            "sharpening": self.sharpening,
        }


@dataclass(frozen=True, eq=False)
class ItemBasedPredictor:
    """The user's own deviations on other items, weighted by the cosine of the items' counts to the path's middle."""

    name: str
    baseline: Baseline
    tail: Sparse
    damping: float

    @cached_property
    def _vectors(self) -> Sparse:
        return unit_rows(self.tail, float)

    @cached_property
    def _self_similarity(self) -> Array:
        """1, or 0 for an item with no counts."""
        return self._vectors.power(2).sum(axis=1)

    def _deviations(self, users: Array) -> Sparse:
        biases = self.baseline.biases
        return deviations(biases, self.baseline.ratings[users], biases.users[users])

    def weighted_sum(self, values: Sparse, rows: Array, items: Array) -> Array:
        """For each pair, its row's values at the other items, weighted by their similarity to its item."""
        with_itself = overlaps(values @ self._vectors, self._vectors, rows, items)[0]
        return with_itself - values[rows, items] * self._self_similarity[items]

    def on_pairs(self, users: Array, items: Array, blocks: BlockMap | None = None) -> WeightedSums:
        distinct, rows = np.unique(users, return_inverse=True)
        return _item_based_sums(self._deviations(distinct), lambda values: self.weighted_sum(values, rows, items))

    def on_all_items(self, batch: UserBatch) -> WeightedSums:
        def weighted_sum(values: Sparse) -> Array:
            with_itself = (self._vectors @ (values @ self._vectors).T.toarray()).T
            return with_itself - values.toarray() * self._self_similarity

        return _item_based_sums(deviations(self.baseline.biases, batch.ratings, batch.biases), weighted_sum)

    def explain(self, user: UserBatch, item: int, weight: float) -> Part:
        rated = deviations(self.baseline.biases, user.ratings, user.biases)
        others = rated.indices
        similarities = self._vectors[others] @ self._vectors[[item]].toarray()[0] * (others != item)

        def evidence(at: int) -> Evidence:
            other = int(others[at])
            return Evidence("item", other, float(similarities[at]), float(user.ratings.data[at]))

        return _part(self, weight, similarities, rated.data, evidence)

    def state(self) -> State:
        return {"name": self.name, "damping": self.damping, "kind": "own ratings", "tail": self.tail}


PathPredictor = UserBasedPredictor | ItemBasedPredictor


def restore_predictor(state: State, baseline: Baseline) -> PathPredictor:
    if state["kind"] == "own ratings":
        return ItemBasedPredictor(state["name"], baseline, state["tail"], state["damping"])
    similarity = Similarity("pathsim", state["half"], state["middle"], state["half"])
    half_path = state["entry"] and HalfPath(**state["entry"])
    return UserBasedPredictor(state["name"], baseline, similarity, half_path, state["sharpening"], state["damping"])


def forget_in_predictor(state: State, node: Erasure) -> None:
    types = node.types_along(state["name"].removeprefix(ITEM_BASED_PREFIX))
    middle = types[len(types) // 2]
    if state["kind"] == "own ratings":
        node.erase(state["tail"], node.item, middle)
        return
    node.erase(state["half"], node.user, middle)
    if state["entry"] and len(types) > 3:  # a shorter path's tail is the identity
        node.erase(state["entry"]["tail"], node.item, middle)


def _item_based_sums(values: Sparse, weighted_sum: Callable[[Sparse], Array]) -> WeightedSums:
    ones = sp.csr_array((np.ones(values.nnz), values.indices, values.indptr), values.shape)
    numerator, denominator = weighted_sum(values), weighted_sum(ones)
    covered = denominator > _EPSILON
    return WeightedSums(numerator * covered, denominator * covered)


def _part(
    predictor: PathPredictor, weight: float, similarities: Array, values: Array, evidence: Callable[[int], Evidence]
) -> Part:
    """A predictor's share of a prediction, with the nearest of the neighbours behind it."""
    if not (weight and similarities.any()):
        return Part(predictor.name, 0.0)
    shares = weight * similarities * values / (similarities.sum() + predictor.damping)
    order = np.argsort(-similarities, kind="stable")[: np.count_nonzero(similarities)]
    return Part(predictor.name, float(shares.sum()), leading(order, shares, evidence))
