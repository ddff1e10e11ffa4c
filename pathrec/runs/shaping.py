"""From scores to a list, under `Rules`.

A list is built place by place, and no place depends on how many are asked for. So pages join up to one longer list.
"""

import itertools
import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._types import Array, Sparse
from pathrec.algorithms.sparse import with_values
from pathrec.errors import InputError, choices
from pathrec.evaluation.evaluator import Evaluator
from pathrec.evaluation.top_k import NO_ITEM, ScoreFunction, not_finite, top_k
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Relation, Schema
from pathrec.graph_schema.where import parse_where
from pathrec.rules import Rules
from pathrec.runs.lookup import find_rows

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

# Diversity is weighed against the gap between the best score and the one at this place, so no model's scale matters.
_SPREAD_PLACE = 100


class Neighbours(NamedTuple):
    matrix: Sparse  # items by the other nodes of a relation
    nodes: Nodes | None  # those, if they are no items and have names for a reason to use. A forgotten one's is empty


def item_neighbours(graph: Graph) -> dict[str, Neighbours]:
    """For each relation that describes items, as a category or a brand does."""
    item_type, found = graph.schema.main.target, {}
    for name, relation in _describing(graph.schema).items():
        adjacency = graph.adjacency(name).astype(bool)
        nodes = graph.nodes(_other_end(relation, graph.schema))
        named = nodes.type != item_type and not all(map(str.isdigit, nodes.names))
        matrix = adjacency if relation.source == item_type else adjacency.T.tocsr()
        found[name] = Neighbours(matrix, nodes if named else None)
    return found


def _describing(schema: Schema) -> dict[str, Relation]:
    main = schema.main
    return {
        name: relation
        for name, relation in schema.relations.items()
        if main.target in (relation.source, relation.target) and _other_end(relation, schema) != main.source
    }


def _other_end(relation: Relation, schema: Schema) -> str:
    return relation.target if relation.source == schema.main.target else relation.source


class Groups(NamedTuple):
    """The groups of each item and the items of each group, with the same entries."""

    of_item: Sparse
    members: Sparse

    @classmethod
    def of(cls, matrix: Sparse) -> "Groups":
        return cls(matrix, matrix.T.tocsr())

    @classmethod
    def unit(cls, matrix: Sparse) -> "Groups":
        """With rows of length 1, whose products are cosines."""
        sizes = np.diff(matrix.indptr)
        return cls.of(with_values(matrix, sizes.repeat(sizes) ** -0.5))


def _row(matrix: Sparse, row: int) -> Array:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


class ItemGroups:
    """The ways in which a run's items fall into groups. Each is made once, when a rule first needs it."""

    def __init__(
        self, schema: Schema, properties: pd.DataFrame, neighbours: Mapping[str, Neighbours], seen: Sparse
    ) -> None:
        self._schema, self._properties, self._seen = schema, properties, seen
        self._neighbours = {name: matrix for name, (matrix, _) in neighbours.items()}
        self._named: dict[str, Groups] = {}

    def named(self, name: str) -> Groups:
        """By a property's values, by a relation, or by all relations to a node type."""
        if name not in self._named:
            self._named[name] = Groups.of(self._matrix(name))
        return self._named[name]

    def _matrix(self, name: str) -> Sparse:
        if name in self._properties:
            codes, values = self._properties[name].factorize()
            rows = np.flatnonzero(codes >= 0)
            return sp.csr_array((np.ones(len(rows), bool), (rows, codes[rows])), shape=(len(codes), len(values)))
        types = {key: _other_end(relation, self._schema) for key, relation in _describing(self._schema).items()}
        if not (relations := [key for key, node_type in types.items() if name in (key, node_type)]):
            known = dict.fromkeys([*types.values(), *types, *self._properties])
            cure = choices(name, known) if known else "Load their categories or brands, and train again."
            raise InputError(f"Items have no neighbour or property {name!r:.200}. {cure}")
        if not self._neighbours.keys() >= set(relations):
            raise InputError(f"This run is from a release that kept no item's {name}. Refresh it, or train it again.")
        first, *others = (self._neighbours[key] for key in relations)
        return sum(others, first)

    @cached_property
    def vectors(self) -> Groups:
        """Items are alike by the neighbours that they share, or by their users if they have no other neighbours."""
        described = [matrix for matrix in self._neighbours.values() if matrix.nnz]
        return Groups.unit(sp.hstack(described, format="csr") if described else self._seen.T.tocsr())


class Boost(NamedTuple):
    condition: str
    fits: Array
    factor: float

    def applied(self, scores: Array) -> Array:
        """A negative score is divided, so that a factor above 1 never lowers a score, and the order stays."""
        return np.where(scores < 0, scores / self.factor, scores * self.factor)


def boosts(run: "Run", rules: Rules) -> list[Boost]:
    return [Boost(condition, _fitting(run, condition), factor) for condition, factor in rules.boosts]


def _fitting(run: "Run", condition: str) -> Array:
    return parse_where(condition, run.info.graph_schema.node_types[run.items.type]).mask(run.properties)


def allowed_items(run: "Run", rules: Rules, warn: bool = True) -> Array:
    allowed = np.ones(len(run.items), bool) if rules.where is None else _fitting(run, rules.where).copy()
    for name, asked in [("allow", rules.allow), ("deny", rules.deny)]:
        if asked is not None:
            rows = find_rows(run.items, asked, strict=False)
            if warn and len(lacking := np.flatnonzero(rows == len(allowed))):
                first = asked[lacking[0]]
                log.warning("The run lacks %d of the %s list's items, such as %r.", len(lacking), name, first)
            allowed &= np.isin(np.arange(len(allowed)), rows, invert=name == "deny")
    return allowed


def _new_items(run: "Run", condition: str | None) -> Array:
    """Unless a condition says: those that came after the training, or if none did, those without interactions in it."""
    if condition is not None:
        return _fitting(run, condition)
    if run.added is not None and run.added.any():
        return run.added
    return np.bincount(run.test["trained"].indices, minlength=len(run.items))[: len(run.items)] == 0


@dataclass(frozen=True, eq=False)
class Shaper:
    """Rules as arrays over one run's items."""

    allowed: Array
    order: Array | None  # in which equal scores are listed, if not by row
    rank: Array  # each item's place in that order
    boosts: list[Boost]
    limits: list[tuple[Groups, float]]
    new: Array | None
    new_share: float
    vectors: Groups | None
    diversity: float
    shown: Array  # the items that hold the first places; a row past the last for one that is gone
    offset: int

    @classmethod
    def of(cls, run: "Run", rules: Rules) -> "Shaper":
        items = run.items
        return cls(
            allowed_items(run, rules),
            # Ties go by id, so that a list does not depend on the order in which the items were loaded.
            None if items.in_id_order else items.id_order,
            items.id_rank,
            boosts(run, rules),
            [(run.groups.named(name), most) for name, most in rules.limits],
            _new_items(run, rules.new) if rules.new_share else None,
            rules.new_share,
            run.groups.vectors if rules.diversity else None,
            rules.diversity,
            find_rows(items, dict.fromkeys(rules.after), strict=False) if rules.after else np.arange(0),
            rules.offset,
        )

    @property
    def skipped(self) -> int:
        """The number of places before the first that is given."""
        return len(self.shown) + self.offset

    @property
    def by_score_alone(self) -> bool:
        return not (self.limits or self.new_share or self.diversity)

    def boosted(self, scores: Array) -> Array:
        scores = scores.astype(float) if self.boosts else scores
        for boost in self.boosts:
            scores[:, boost.fits] = boost.applied(scores[:, boost.fits])
        return scores

    def lists(self, scores: Array, left_out: Sparse, k: int) -> tuple[Array, Array]:
        """The items and boosted scores of each row's list, as `top_k` gives them."""
        scores, shown = self.boosted(scores), self.shown[self.shown < len(self.allowed)]
        if self.by_score_alone:
            allowed = self.allowed.copy()
            allowed[shown] = False
            items, best = top_k(scores, self.offset + k, left_out, allowed, order=self.order)
            return items[:, self.offset :], best[:, self.offset :]
        if not (scores < np.inf).all():
            raise not_finite()
        items = np.full((len(scores), min(k, len(self.allowed))), NO_ITEM, np.int32)
        for row, values in enumerate(scores):
            candidates = np.where(self.allowed, values, -np.inf).astype(float, copy=False)
            candidates[_row(left_out, row)] = -np.inf
            listed = list(itertools.islice(self._places(candidates, shown), self.offset, self.offset + k))
            items[row, : len(listed)] = listed
        return items, np.take_along_axis(scores, items, axis=1)

    def _places(self, scores: Array, shown: Array) -> Iterator[int]:
        """The item of each place after the shown ones. A score of -inf is no candidate; `scores` is used up."""
        counts = [np.zeros(groups.members.shape[0], int) for groups, _ in self.limits]
        likeness, penalty = np.zeros(len(scores)), self._penalty(scores)
        new = np.flatnonzero(self.new) if self.new is not None else np.arange(0)

        def place(item: int) -> None:
            checkpoint()
            scores[item] = -np.inf
            for (groups, most), count in zip(self.limits, counts, strict=True):
                own = _row(groups.of_item, item)
                count[own] += 1
                for full in own[count[own] == most].tolist():
                    scores[_row(groups.members, full)] = -np.inf
            if self.vectors is not None:
                of_item, members = self.vectors
                span = slice(*of_item.indptr[item : item + 2])
                np.maximum(likeness, of_item.data[span] @ members[of_item.indices[span]], out=likeness)

        for item in shown.tolist():
            place(item)
        new_ones = int(np.isin(shown, new).sum())
        for number in itertools.count(len(self.shown) + 1):
            values = scores - penalty * likeness if self.diversity else scores
            # The margin keeps 0.29 of 100 places from being 28.
            due = new_ones < math.floor(number * self.new_share + 1e-9)
            if due and (best := values[new].max(initial=-np.inf)) > -np.inf:
                tied = new[values[new] == best]
            elif (best := values.max(initial=-np.inf)) > -np.inf:
                tied = np.flatnonzero(values == best)
            else:
                return
            yield (item := int(tied[self.rank[tied].argmin()]))
            new_ones += self.new is not None and bool(self.new[item])
            place(item)

    def _penalty(self, scores: Array) -> float:
        """Maximal marginal relevance: the score that a candidate loses for being wholly like a listed item."""
        if not self.diversity or not len(finite := scores[scores > -np.inf]):
            return 0.0
        low = max(len(finite) - _SPREAD_PLACE, 0)
        spread = finite.max() - np.partition(finite, low)[low]
        return float(spread or 1.0) * self.diversity / (1 - self.diversity)


def shaped_scores(run: "Run", rules: Rules, scores: ScoreFunction, evaluator: Evaluator, k: int) -> ScoreFunction:
    """A function whose k best are the shaped lists, so that `evaluator` measures them as it does any model."""
    # The rules see the training rows alone and, as in any evaluation, favour no order of the items.
    shaper = Shaper.of(replace(run, seen=evaluator.trained, added=None), rules)
    rank = np.random.default_rng(0).permutation(len(shaper.allowed))
    shaper = replace(shaper, allowed=shaper.allowed & evaluator.candidates, rank=rank)

    def shaped(users: Array) -> Array:
        if shaper.by_score_alone:
            return np.where(shaper.allowed, shaper.boosted(scores(users)), -np.inf)
        items, _ = shaper.lists(scores(users), evaluator.left_out[users], k)
        block, (row, place) = np.full((len(users), len(rank)), -np.inf), np.nonzero(items != NO_ITEM)
        block[row, items[row, place]] = -place
        return block

    return shaped
