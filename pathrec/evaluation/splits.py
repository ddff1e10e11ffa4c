"""Dividing a graph into what training may see, validation rows and test rows."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pathrec._types import Array, Sparse
from pathrec.errors import InputError, choices
from pathrec.evaluation import holdout, masking
from pathrec.evaluation.evaluator import Evaluator, interacted
from pathrec.evaluation.holdout import TIMED_KINDS, SplitHash, SplitSpec
from pathrec.evaluation.masking import Filter
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph

log = logging.getLogger(__name__)

VALIDATION_SHARE = 0.1
# Fewer rows than this would choose settings by chance.
MIN_VALIDATION_ROWS = 10
_PART_OF = {
    **dict.fromkeys(["train", "training"], 0),
    **dict.fromkeys(["valid", "validation", "val", "dev"], 1),
    **dict.fromkeys(["test", "testing"], 2),
}


@dataclass(frozen=True, eq=False)
class Parts:
    """The user's own train, (validation) and test pairs. Ids that the graph lacks follow its own."""

    edges: Sequence[Edges]
    user_ids: Array
    item_ids: Array


@dataclass(frozen=True, eq=False)
class Split:
    spec: SplitSpec
    graph: Graph  # all that training may see
    inner: Graph  # the same without the validation rows
    validation: Edges
    included: bool  # whether `graph` holds the validation rows
    test: Edges  # its rows index the ids below, and so may lie past the graph's last
    user_ids: Array
    item_ids: Array
    candidates: Array  # a mask of the items to rank: all but those outside the core
    reason: str | None = None  # why it was chosen, if none was named
    # The pairs that lists leave out, for the test and for validation, if there are more than the graphs hold.
    seen: tuple[Sparse, Sparse] | None = None

    def test_evaluator(self) -> Evaluator:
        return self._evaluator(self.seen[0] if self.seen else interacted(self.graph), self.test)

    def validation_evaluator(self) -> Evaluator:
        return self._evaluator(self.seen[1] if self.seen else interacted(self.inner), self.validation)

    def _evaluator(self, seen: Sparse, rows: Edges) -> Evaluator:
        main = self.graph.schema.main
        return Evaluator(seen, rows, self.candidates, main.source == main.target)

    def likings(self, thresholded: bool) -> "Split":
        """For ranking: a weight of 0 or less is seen, but neither learned from nor a hit.

        If `thresholded`, the user has said which weights of the evaluated relation count.
        """
        main = self.graph.schema.main.name
        kinds = list(self.graph.schema.interactions)[thresholded:]
        graph = masking.likings(self.graph, kinds)
        inner = graph if self.inner is self.graph else masking.likings(self.inner, kinds)
        test, validation = (rows if thresholded else rows.take(rows.liked) for rows in (self.test, self.validation))
        if not graph.edge_count(main) or (len(self.test) and not len(test)):
            raise InputError(
                f"No {'test' if graph.edge_count(main) else 'training'} row of {main} has a weight above 0, so none "
                "is a liking. If lower weights are likings, give the lowest as --min-rating."
            )
        if not inner.edge_count(main):
            inner, validation = graph, validation.take(np.arange(0))
        same = graph is self.graph and inner is self.inner
        seen = None if same else (interacted(self.graph), interacted(self.inner))
        return replace(self, graph=graph, inner=inner, validation=validation, test=test, seen=seen)

    def rated(self, model: str) -> "Split":
        """For rating prediction: without the held-out pairs that have no rating to compare with."""
        main = self.graph.schema.main
        ratings = self.graph.edges(main.name).weight
        if main.feedback != "rating" or ratings is None or np.isnan(ratings).all():
            raise InputError(
                f"{model} predicts ratings, and {main.name} holds none. Give the relation a `weight` column with "
                'feedback = "rating" in the manifest, or use a ranking model such as hoprec or ease.'
            )
        test, validation = (rows.take(~np.isnan(np.asarray(rows.weight))) for rows in (self.test, self.validation))
        if missing := len(self.test) - len(test):
            if not len(test):
                raise InputError("No test pair has a rating. Give the test file a rating column.")
            log.warning("%s test pairs have no rating, and are left out.", f"{missing:,}")
        return replace(self, test=test, validation=validation)

    @property
    def sizes(self) -> dict[str, int]:
        train = self.inner.edge_count(self.graph.schema.main.name)
        return {"train": train, "valid": len(self.validation), "test": len(self.test)}

    @cached_property
    def fingerprint(self) -> str:
        """The same for two splits with the same training pairs and test rows, in whatever data set."""
        hashes = SplitHash.draw(self.user_ids, self.item_ids, 0)
        train, test = hashes.pairs(self.graph.edges(self.graph.schema.main.name)), hashes.pairs(self.test)
        values = 0 if self.test.weight is None else (test * pd.util.hash_array(self.test.weight)).sum()
        sums = [len(train), int(train.sum()), len(test), int(test.sum()), int(values)]
        return hashlib.sha256(json.dumps(sums).encode()).hexdigest()[:16]


def split_graph(
    graph: Graph,
    spec: SplitSpec,
    seed: int = 0,
    min_rating: float | None = None,
    core: int | None = None,
    parts: Parts | None = None,
    test: bool = True,
) -> Split:
    """`parts` holds the rows of a `files` split. Without `test`, every row is learned from, as a refit needs."""
    main = graph.schema.main
    if spec.kind in TIMED_KINDS and not main.timed:
        raise InputError(
            f"A {spec.kind} split needs times, and {main.name} has none. "
            'Name its time column in the manifest (time = "..."), or use another split.'
        )
    validation_like = spec if test or spec.kind in TIMED_KINDS else SplitSpec("none")
    spec = spec if test else SplitSpec("none")
    admitted = Filter.fit(graph, min_rating, None if spec.kind == "time" else core)
    user_ids, item_ids = graph.nodes(main.source).ids, graph.nodes(main.target).ids
    hashes = SplitHash.draw(user_ids, item_ids, seed)
    validation = None
    if parts is not None:
        user_ids, item_ids = parts.user_ids, parts.item_ids
    if spec.kind in ("files", "column"):
        given = parts.edges if parts else _by_column(graph, spec.value)
        visible, validation, held = _given(graph, given, admitted)
    elif spec.kind == "time":
        # The filters come last here, or later rows would decide which of the earlier ones count.
        visible, held = _hold_out(graph, spec, hashes)
        if core and visible.edge_count(main.name):
            admitted = Filter.fit(visible, min_rating, core)
        visible, held = admitted.applied(visible), held.take(admitted.admits(held))
    else:
        visible, held = _hold_out(admitted.applied(graph), spec, hashes)
    for part, rows in [("training", visible.edges(main.name)), ("test", held)]:
        if not len(rows) and spec.kind != "none":
            raise InputError(f"The {spec.kind} split leaves no {part} rows. {_advice(graph, spec)}")
    inner, included = visible, validation is None or not len(validation)
    if validation is None or included:
        inner, validation = _hold_out(visible, _for_validation(visible, validation_like), hashes.again())
        if len(validation) < MIN_VALIDATION_ROWS or not inner.edge_count(main.name):
            inner, validation = visible, validation.take(np.arange(0))
    if main.symmetric:
        validation, held = (both_ways(rows, graph.size(main.source)) for rows in (validation, held))
    return Split(spec, visible, inner, validation, included, held, user_ids, item_ids, admitted.items)


def both_ways(rows: Edges, size: int) -> Edges:
    """An edge without a direction belongs in the lists of both of its ends, if they are among `size` known nodes."""
    both = rows.with_mirrors(size)
    return both.take(np.unique(both.keys, return_index=True)[1])


def _advice(graph: Graph, spec: SplitSpec) -> str:
    edges = graph.edges(graph.schema.main.name).unmerged()
    if spec.kind != "time" or edges.time is None:
        return f"{graph.name} has {len(edges):,} interactions. Check the split, or use --split none."
    first, last = (np.datetime64(int(end(edges.time)), "s") for end in (np.nanmin, np.nanmax))
    return f"Choose a time between {first} and {last}."


def _for_validation(graph: Graph, spec: SplitSpec) -> SplitSpec:
    """Validation rows are held out the way that the test rows were, so that choices carry over."""
    if spec.kind == "time":
        times = graph.edges(graph.schema.main.name).time
        assert times is not None
        return SplitSpec("time", float(np.nanquantile(times, 1 - VALIDATION_SHARE)))
    if spec.kind in TIMED_KINDS:
        return spec
    return SplitSpec(spec.kind if spec.kind.startswith("cold") else "random", VALIDATION_SHARE)


def _hold_out(graph: Graph, spec: SplitSpec, hashes: SplitHash) -> tuple[Graph, Edges]:
    main = graph.schema.main
    edges = graph.edges(main.name)
    users, items = np.ones(len(hashes.users), bool), np.ones(len(hashes.items), bool)
    match spec.kind:
        case "none":
            return graph, edges.take(np.arange(0))
        case "time":
            events = edges.unmerged()
            later = events.take(events.time >= spec.value).merged(main.repeats)
            return masking.before(graph, spec.value, later), later
        case "random":
            held = holdout.at_random(edges, hashes, spec.value)
        case "kfold":
            held = holdout.in_fold(edges, hashes, *spec.value)
        case "per-user":
            held = holdout.per_user(edges, hashes, spec.value)
        case "last":
            held = holdout.latest(edges, hashes, spec.value)
        case "last-basket":
            held = holdout.latest_baskets(edges, spec.value)
        case _ if main.symmetric:
            users = items = ~holdout.cold_nodes(np.r_[edges.source, edges.target], hashes.users, spec.value)
            held = ~(users[edges.source] & users[edges.target])
        case "cold-users":
            users = ~holdout.cold_nodes(edges.source, hashes.users, spec.value)
            held = ~users[edges.source]
        case _:
            items = ~holdout.cold_nodes(edges.target, hashes.items, spec.value)
            held = ~items[edges.target]
    rows = edges.take(held)
    visible = masking.keeping(graph, ~held, rows)
    if spec.kind in TIMED_KINDS:
        return masking.before_each_users(visible, rows), rows
    return masking.among_nodes(visible, users, items) if spec.kind.startswith("cold") else visible, rows


def _by_column(graph: Graph, column: str) -> list[Edges]:
    main = graph.schema.main
    edges = graph.edges(main.name)
    if column not in edges.columns:
        raise InputError(
            f"{main.name} keeps no column {column!r}. List it under the relation's `columns` in the manifest, "
            f"and load again. {choices(column, edges.columns)}"
        )
    codes, labels = pd.factorize(edges.columns[column], use_na_sentinel=False)
    numbers = [_PART_OF.get(str(label).strip().lower(), -1) for label in labels]
    if -1 in numbers:
        raise InputError(
            f"The column {column!r} of {main.name} holds {labels[numbers.index(-1)]!r}. "
            "Each row must say train, valid or test."
        )
    return [edges.take(np.array(numbers)[codes] == number) for number in range(3)]


def _given(graph: Graph, parts: Sequence[Edges], admitted: Filter) -> tuple[Graph, Edges | None, Edges]:
    """The visible graph, the validation rows if they are named, and the test rows."""
    main = graph.schema.main
    train, *named, test = parts
    graph = admitted.applied(graph)
    keys = graph.edges(main.name).keys
    listed = masking.among(keys, train.keys)
    held = Edges(np.concatenate([p.source for p in parts[1:]]), np.concatenate([p.target for p in parts[1:]]))
    twice = listed & masking.among(keys, held.keys)
    if twice.any():
        log.warning("%s training pairs are also held out, and are left out of training.", f"{twice.sum():,}")
    visible = masking.keeping(graph, listed & ~twice, held)
    validation = None
    for rows in named:
        known = (rows.source < len(admitted.users)) & (rows.target < len(admitted.items))
        validation = rows.take(known & admitted.admits(rows, unrated=True) & ~masking.among(rows.keys, test.keys))
    return visible, validation, test.take(admitted.admits(test, unrated=True))
