"""SemRec's predictors: neighbourhood means of the known ratings, user-based or item-based, along one meta path."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.biases import Biases
from pathrec.algorithms.blocks import BlockMap
from pathrec.algorithms.intensity import ItemRatings, RatingIntensity, overlaps
from pathrec.algorithms.intensity_fit import EXACT, POWERS, LinearFit
from pathrec.algorithms.shards import ShardedMatrix, Sharder
from pathrec.algorithms.similarity import Similarity
from pathrec.algorithms.sparse import pattern, unit_rows
from pathrec.models.base import Evidence, Part, Term, leading
from pathrec.models.baselines.ratings import deviations
from pathrec.models.erasure import Erasure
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
        # Ties go by the biases, so that the order of the rows does not matter.
        return ItemRatings.most_active_first(values, self.user_sensitivity * self.centred, self.biases.users.round(6))

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        by_item = replace(self.by_item, values=sharder.matrix(self.by_item.values))
        return {"ratings": sharder.matrix(self.ratings), "by_item": by_item, "scale": self.scale, "std": self.std}

    @cached_property
    def scale(self) -> tuple[float, float]:
        return float(self.ratings.data.min()), float(self.ratings.data.max())

    @cached_property
    def std(self) -> float:
        return float(self.ratings.data.std())


class Query(NamedTuple):
    """A user for whom every item is scored."""

    ratings: Sparse  # one row
    bias: float
    user: int | None  # None for a new user
    folded: bool = True  # whether the ratings may be others than the model holds


class WeightedSums(NamedTuple):
    """The two sums of a mean weighted by similarity, for some (user, item) pairs."""

    numerator: Array  # of similarity times value
    denominator: Array  # of similarity
    effective_neighbours: Array | float = 0.0  # the effective sample size: (sum S)^2 / sum S^2

    def shrunk_mean(self, damping: float, prior: Array | float) -> Array:
        """The weighted mean, with `prior` as one more value of weight `damping`. With no neighbours it is `prior`."""
        divisor = self.denominator + damping
        divisor = divisor if damping else divisor + (divisor == 0)
        if not np.any(prior):
            return self.numerator / divisor
        return prior + (self.numerator - self.denominator * prior) / divisor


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
    fit: LinearFit | None  # None for the exact method

    @cached_property
    def intensity(self) -> RatingIntensity:
        return RatingIntensity(self.similarity, self.baseline.by_item, self.fit)

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        half = sharder.matrix(self.similarity.left)
        similarity = Similarity("pathsim", half, self.similarity.middle, half)
        ratings = self.baseline.sharded(sharder)["by_item"]
        return {"similarity": similarity, "intensity": RatingIntensity(similarity, ratings, self.fit)}

    def on_pairs(self, users: Array, items: Array, blocks: BlockMap) -> WeightedSums:
        sums, at = self.intensity.on_pairs(users, items, blocks), POWERS.index(self.sharpening)
        squares = sums[:, 1, 1]
        return WeightedSums(sums[:, 0, at], sums[:, 1, at], sums[:, 1, 0] ** 2 / (squares + (squares == 0)))

    def counts(self, query: Query) -> Sparse | None:
        """The user's row of the half path. A new user has none of the edges that are no ratings."""
        if self.half_path is None or not query.folded:
            return None if query.user is None else row_of(self.similarity.left, query.user)
        return self.half_path.fold_in(query.ratings, self.similarity.left.shape[1])

    def explain(self, query: Query, item: int, weight: float) -> Part:
        if (row := self.counts(query)) is None:
            return Part(self.name, 0.0)
        rated = row_of(self.baseline.by_item.values, item)
        raters, by_user = rated.indices, np.empty((2, self.similarity.shape[0], 2, 4), np.float32)[:, :, 0]
        self.intensity.rater_weights(row, query.user, self.sharpening, by_user)
        fitted = np.arange(len(raters)) >= (self.fit or EXACT).raters
        weights, similarities = by_user[fitted.astype(int), raters].astype(float), by_user[0, raters, 2]

        def evidence(at: int) -> Evidence:
            rater = int(raters[at])
            return Evidence("user", rater, float(similarities[at]), float(self.baseline.ratings[rater, item]))

        return _part(self, weight, similarities, weights[:, 0] * rated.data, weights[:, 1].sum(), evidence)

    def state(self) -> State:
        return {
            "name": self.name,
            "damping": self.damping,
            "kind": "similar users",
            "half": self.similarity.left,
            "middle": self.similarity.middle,
            "entry": self.half_path and vars(self.half_path),
            "sharpening": self.sharpening,
            "fit": self.fit and self.fit._asdict(),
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
        values = self._deviations(distinct)
        return _covered(self.weighted_sum(values, rows, items), self.weighted_sum(pattern(values), rows, items))

    @cached_property
    def _entries(self) -> sp.coo_array:
        """Its product with a vector is one loop, where rows of a few entries would each be one."""
        return self._vectors.tocoo()

    def _query_deviations(self, query: Query) -> Array:
        biases = self.baseline.biases
        return query.ratings.data - biases.mean - query.bias - biases.items[query.ratings.indices]

    def on_all_items(self, query: Query) -> WeightedSums:
        rated, sums = query.ratings.indices, []
        to_middle = self._vectors[rated].T
        for values in self._query_deviations(query), np.ones(len(rated)):
            sums.append(self._entries @ (to_middle @ values))
            sums[-1][rated] -= values * self._self_similarity[rated]
        return _covered(*sums)

    def _similarities(self, rated: Array, items: Array) -> Array:
        return (self._vectors[rated] @ self._vectors[items].T).toarray() * (rated[:, None] != items)

    def explain(self, query: Query, item: int, weight: float) -> Part:
        similarities = self._similarities(rated := query.ratings.indices, np.array([item]))[:, 0]

        def evidence(at: int) -> Evidence:
            return Evidence("item", int(rated[at]), float(similarities[at]), float(query.ratings.data[at]))

        terms = similarities * self._query_deviations(query)
        return _part(self, weight, similarities, terms, similarities.sum(), evidence)

    def term(self, query: Query, items: Array, weight: float) -> Term:
        alike = self._similarities(rated := query.ratings.indices, items)
        shares = alike / (alike.sum(axis=0) + self.damping).clip(_EPSILON)
        return Term(self.name, weight * shares * self._query_deviations(query)[:, None], rated)

    def state(self) -> State:
        return {"name": self.name, "damping": self.damping, "kind": "own ratings", "tail": self.tail}


PathPredictor = UserBasedPredictor | ItemBasedPredictor


def restore_predictor(state: State, baseline: Baseline) -> PathPredictor:
    if state["kind"] == "own ratings":
        return ItemBasedPredictor(state["name"], baseline, state["tail"], state["damping"])
    similarity = Similarity("pathsim", state["half"], state["middle"], state["half"])
    half_path = state["entry"] and HalfPath(**state["entry"])
    tuned = state["sharpening"], state["damping"], restore_fit(state)
    return UserBasedPredictor(state["name"], baseline, similarity, half_path, *tuned)


def restore_fit(state: State) -> LinearFit | None:
    return LinearFit(**state["fit"]) if state.get("fit") else None


def row_of(matrix: Sparse, row: int) -> Sparse:
    """Several times quicker than scipy's indexing."""
    if isinstance(matrix, ShardedMatrix):
        return matrix[[row]]
    start, stop = matrix.indptr[row : row + 2]
    entries = matrix.data[start:stop], matrix.indices[start:stop], np.array([0, stop - start], matrix.indptr.dtype)
    return sp.csr_array(entries, (1, matrix.shape[1]))


def forget_in_predictor(state: State, node: Erasure) -> None:
    types = node.types_along(state["name"].removeprefix(ITEM_BASED_PREFIX))
    middle = types[len(types) // 2]
    if state["kind"] == "own ratings":
        node.erase(state["tail"], node.item, middle)
        return
    node.erase(state["half"], node.user, middle)
    if state["entry"] and len(types) > 3:  # a shorter path's tail is the identity
        node.erase(state["entry"]["tail"], node.item, middle)


def _covered(numerator: Array, denominator: Array) -> WeightedSums:
    covered = denominator > _EPSILON
    return WeightedSums(numerator * covered, denominator * covered)


def _part(
    predictor: PathPredictor,
    weight: float,
    similarities: Array,
    terms: Array,
    denominator: float,
    evidence: Callable[[int], Evidence],
) -> Part:
    """A predictor's share of a prediction, with the nearest of the neighbours behind it."""
    if not (weight and denominator):
        return Part(predictor.name, 0.0)
    shares = weight * terms / (denominator + predictor.damping)
    order = np.argsort(-similarities, kind="stable")[: np.count_nonzero(similarities)]
    # The fit's intercept gives a share even to a rater who is not similar at all.
    whole = float(shares.sum()) if shares[similarities == 0].any() else None
    return Part(predictor.name, float(shares.sum()), leading(order, shares, evidence, whole))
