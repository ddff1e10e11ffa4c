"""Dividing a graph into what training may see, validation rows and test rows."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from pathrec._types import Array, Sparse
from pathrec.errors import InputError, choices
from pathrec.evaluation import holdout, masking
from pathrec.evaluation.evaluator import Evaluator, interacted
from pathrec.evaluation.holdout import TIMED_KINDS, SplitHash, SplitSpec, event_keys
from pathrec.evaluation.masking import Filter
from pathrec.graph_schema.edges import Edges, among
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import Relation

log = logging.getLogger(__name__)

VALIDATION_SHARE = 0.1
# Fewer rows than this would choose settings by chance.
MIN_VALIDATION_ROWS = 10
# A period of validation holds at most this share of the visible events. If it has too few, it is their last tenth.
_MOST_VALIDATION, _ENOUGH_FOR_A_PERIOD = 1 / 3, 100
DAY = 86_400.0

Ahead = Literal["event", "basket", "period"]
_AHEAD: dict[str, Ahead] = {"last": "event", "leave-one-out": "event", "last-basket": "basket", "time": "period"}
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
    include_seen: bool = False
    history: Graph | None = None  # of leave-one-out: `graph` and the validation rows, which the test gives as history
    ahead: Ahead | None = None  # what the validation rows are to `inner`, if they follow it in time
    period: float | None = None  # in seconds, if they are a period
    like: SplitSpec | None = None  # the split that drawn validation rows mirror, in a refit too
    known: Sparse | None = None  # in link prediction, every pair of the target

    @property
    def at_test(self) -> Graph:
        """All that is known of the users at the test."""
        return self.history or self.graph

    def test_evaluator(self) -> Evaluator:
        return self._evaluator(self.seen[0] if self.seen else interacted(self.at_test), self.test, self.known)

    def validation_evaluator(self) -> Evaluator:
        seen = self.seen[1] if self.seen else interacted(self.inner)
        # Not even a filter may tell validation of the test rows.
        return self._evaluator(seen, self.validation, None if self.known is None else seen)

    def _evaluator(self, seen: Sparse, rows: Edges, known: Sparse | None) -> Evaluator:
        main = self.graph.schema.main
        return Evaluator(seen, rows, self.candidates, main.source == main.target, self.include_seen, known)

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
        history = self.history and masking.likings(self.history, kinds)
        same = graph is self.graph and inner is self.inner and history is self.history
        seen = None if same else (interacted(self.at_test), interacted(self.inner))
        return replace(self, graph=graph, inner=inner, validation=validation, test=test, seen=seen, history=history)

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
        sums: list[int | str] = [len(train), int(train.sum()), len(test), int(test.sum()), int(values)]
        # The same pairs are another test if repeats count, or if the validation rows are history.
        sums += [True] * self.include_seen + [len(self.validation)] * (self.history is not None)
        sums += [self.graph.schema.main.name] * self.graph.link_prediction
        return hashlib.sha256(json.dumps(sums).encode()).hexdigest()[:16]


def split_graph(
    graph: Graph,
    spec: SplitSpec,
    seed: int = 0,
    min_rating: float | None = None,
    core: int | None = None,
    parts: Parts | None = None,
    test: bool = True,
    include_seen: bool = False,
) -> Split:
    """`parts` holds the rows of a `files` split. Without `test`, every row is learned from, as a refit needs.

    With `include_seen`, events are held out and not pairs, as far as times tell them apart.
    """
    main = graph.schema.main
    _check_times(main, spec)
    by_event, like = include_seen and main.timed, spec if test or spec.kind in TIMED_KINDS else SplitSpec("none")
    spec = spec if test else SplitSpec("none")
    # Where a pair may be on both sides the filters come last, or held-out rows would decide which others count.
    filters_last = spec.kind == "time" or by_event
    admitted = Filter.fit(graph, min_rating, None if filters_last else core)
    visible = graph if filters_last else admitted.applied(graph)
    user_ids, item_ids = graph.nodes(main.source).ids, graph.nodes(main.target).ids
    hashes = SplitHash.draw(user_ids, item_ids, seed)
    validation = None
    if parts is not None:
        user_ids, item_ids = parts.user_ids, parts.item_ids
    if named := spec.kind in ("files", "column"):
        given = parts.edges if parts else _by_column(graph, spec.value, by_event)
        visible, validation, held = _given(visible, given, by_event)
        if spec.kind == "column" and graph.link_prediction:
            visible = masking.without_marked(visible, spec.value, lambda cells: part_numbers(cells) > 0)
    else:
        visible, held = _hold_out(visible, spec, hashes, by_event)
    if filters_last:
        if core and visible.edge_count(main.name):
            admitted = Filter.fit(visible, min_rating, core)
        visible = admitted.applied(visible)
    held = held.take(admitted.admits(held, unrated=named))
    for part, rows in [("training", visible.edges(main.name)), ("test", held)]:
        if not len(rows) and spec.kind != "none":
            raise InputError(f"The {spec.kind} split leaves no {part} rows. {_advice(graph, spec)}")
    if validation is not None:
        validation = validation.take(admitted.admits(validation, unrated=True))
    like = _resembled(visible, held)[0] if named else like
    inner, included = visible, validation is None or not len(validation)
    if validation is None or included:
        task, period = _task(graph, visible, like)
        inner, validation = _hold_out(visible, task, hashes.again(), by_event)
        if len(validation) < MIN_VALIDATION_ROWS or not inner.edge_count(main.name):
            inner, validation = visible, validation.take(np.arange(0))
    else:
        task, period = _resembled(visible, validation)
    history = None
    if spec.kind == "leave-one-out" and inner is not visible:
        history, visible, included = visible, inner, False
    if main.symmetric:
        validation, held = (both_ways(rows, graph.size(main.source)) for rows in (validation, held))
    made = Split(spec, visible, inner, validation, included, held, user_ids, item_ids, admitted.items)
    ahead, known = _AHEAD.get(task.kind), interacted(graph) if graph.link_prediction else None
    made = replace(made, include_seen=include_seen, history=history, ahead=ahead, period=period)
    return replace(made, like=like, known=known)


def _check_times(main: Relation, spec: SplitSpec) -> None:
    if spec.kind in TIMED_KINDS and not main.timed:
        raise InputError(
            f"A {spec.kind} split needs times, and {main.name} has none. "
            'Name its time column in the manifest (time = "..."), or use another split.'
        )
    if spec.kind == "time" and main.positions:
        raise InputError(
            f"A time split needs times, and {main.name} has positions, which order only each user's own events. "
            "Use last:1, leave-one-out or last-basket:1."
        )


def both_ways(rows: Edges, size: int) -> Edges:
    """An edge without a direction belongs in the lists of both of its ends, if they are among `size` known nodes."""
    both = rows.with_mirrors(size)
    return both.take(np.unique(both.keys, return_index=True)[1])


def _advice(graph: Graph, spec: SplitSpec) -> str:
    main = graph.schema.main
    edges = graph.edges(main.name).unmerged()
    times = np.zeros(0) if edges.time is None else edges.time[~np.isnan(edges.time)]
    if spec.kind in TIMED_KINDS and not len(times):
        return f"No event of {main.name} has a time. Use another split."
    if spec.kind == "time":
        first, last = (np.datetime64(int(end), "s") for end in (times.min(), times.max()))
        if first == last:
            return f"Every event of {main.name} is at {first}. Use another split."
        return f"Choose a time between {first} and {last}."
    rows = f"{len(edges):,} {'edge' if graph.link_prediction else 'interaction'}{'s' * (len(edges) != 1)}"
    if graph.link_prediction:
        return f"{main.name} has {rows}. Choose another split or target, or use --split none."
    earlier = f" It tests only a {main.source} that has earlier ones to train on." * (spec.kind in TIMED_KINDS)
    return f"{graph.name} has {rows}.{earlier} Check the split, or use --split none."


def _resembled(visible: Graph, rows: Edges) -> tuple[SplitSpec, float | None]:
    """The kind of split that the user's own held-out rows amount to, as far as their times tell. Also their period."""
    main, unordered = visible.schema.main, (SplitSpec("none"), None)
    rows, earlier = rows.unmerged(), visible.edges(main.name)
    if rows.time is None or earlier.time is None or not len(rows) or not len(earlier):
        return unordered
    if not main.positions and rows.time.min() > earlier.time.max():
        return SplitSpec("time", float(rows.time.min())), float(rows.time.max() - earlier.time.max())
    latest = np.full(max(rows.source.max(), earlier.source.max()) + 1, -np.inf)
    np.fmax.at(latest, earlier.source, earlier.time)
    gaps = rows.time - latest[rows.source]
    if not ((gaps >= 0).all() and (gaps[np.isfinite(gaps)] > 0).any()):
        return unordered
    sizes = np.unique(rows.source, return_counts=True)[1]
    in_baskets = sizes.max() > 1 and len(np.unique(event_keys(rows.source, rows.time))) == len(sizes)
    return SplitSpec("last-basket", 1) if in_baskets else SplitSpec("last", int(np.median(sizes))), None


def _task(whole: Graph, visible: Graph, spec: SplitSpec) -> tuple[SplitSpec, float | None]:
    """Validation rows are held out the way that the test rows were, so that choices carry over. Also their period."""
    if spec.kind == "time":
        main = whole.schema.main.name
        times = visible.edges(main).unmerged().time
        assert times is not None
        return _period_before(np.sort(times[~np.isnan(times)]), spec.value, last_time(whole.edges(main)))
    if spec.kind in TIMED_KINDS:
        return spec, None
    return SplitSpec(spec.kind if spec.kind.startswith("cold") else "random", VALIDATION_SHARE), None


def _period_before(times: Array, cut: float, last: float) -> tuple[SplitSpec, float | None]:
    """The last period of the sorted `times` that is as long as the one from `cut` to `last`, within limits."""
    if not len(times):
        return SplitSpec("none"), None
    # Whole days, so that both periods begin at the same hour, and the hour of the last test row plays no part.
    length = last - cut
    if not (times % DAY).any():  # dates, the last of which stands for its whole day
        length = (length // DAY + 1) * DAY
    elif length >= DAY / 2:
        length = np.ceil(length / DAY) * DAY
    end = cut if times[-1] < cut else np.nextafter(times[-1], np.inf)
    start = max(end - length, times[int(len(times) * (1 - _MOST_VALIDATION))])
    if np.count_nonzero(times >= start) < _ENOUGH_FOR_A_PERIOD:
        start = min(start, np.quantile(times, 1 - VALIDATION_SHARE))
    return SplitSpec("time", float(start)), round(float(end - start), 3)


def _hold_out(graph: Graph, spec: SplitSpec, hashes: SplitHash, by_event: bool) -> tuple[Graph, Edges]:
    main = graph.schema.main
    edges = graph.edges(main.name)
    if spec.kind == "none":
        return graph, edges.take(np.arange(0))
    if spec.kind == "time":
        events = edges.unmerged()
        later = events.take(events.time >= spec.value).merged(main.repeats)
        return masking.before(graph, spec.value, later, by_event), later
    if spec.kind.startswith("cold"):
        return _cold(graph, spec, hashes)
    ordered = spec.kind in TIMED_KINDS
    if by_event:
        events = edges.unmerged()
        # Rows of one pair at one moment go together, or one would give the other away.
        _, first, back = np.unique(event_keys(events.keys, events.time), return_index=True, return_inverse=True)
        held = _chosen(events.take(first), spec, replace(hashes, timed=not ordered))[back]
        rows = events.take(held).merged(main.repeats)
        visible = masking.keeping_events(graph, events.take(~held), rows, cut_follows=ordered)
    else:
        held = _chosen(edges, spec, hashes)
        rows = edges.take(held)
        visible = masking.keeping(graph, ~held, rows)
    return masking.before_each_users(visible, rows.unmerged() if by_event else rows) if ordered else visible, rows


def _chosen(edges: Edges, spec: SplitSpec, hashes: SplitHash) -> Array:
    match spec.kind:
        case "random":
            return holdout.at_random(edges, hashes, spec.value)
        case "kfold":
            return holdout.in_fold(edges, hashes, *spec.value)
        case "per-user":
            return holdout.per_user(edges, hashes, spec.value)
        case "last-basket":
            return holdout.latest_baskets(edges, spec.value)
    return holdout.latest(edges, hashes, spec.value or 1)


def _cold(graph: Graph, spec: SplitSpec, hashes: SplitHash) -> tuple[Graph, Edges]:
    main = graph.schema.main
    edges = graph.edges(main.name)
    users, items = np.ones(len(hashes.users), bool), np.ones(len(hashes.items), bool)
    if main.symmetric:
        users = items = ~holdout.cold_nodes(np.r_[edges.source, edges.target], hashes.users, spec.value)
    elif spec.kind == "cold-users":
        users = ~holdout.cold_nodes(edges.source, hashes.users, spec.value)
    else:
        items = ~holdout.cold_nodes(edges.target, hashes.items, spec.value)
    warm = users[edges.source] & items[edges.target]
    rows = edges.take(~warm)
    return masking.among_nodes(masking.keeping(graph, warm, rows), users, items), rows


def part_numbers(cells: Array) -> Array:
    """0 for a cell that says train, 1 for valid, 2 for test, and -1 for any other."""
    codes, labels = pd.factorize(cells, use_na_sentinel=False)
    return np.array([_PART_OF.get(str(label).strip().lower(), -1) for label in labels], int)[codes]


def _by_column(graph: Graph, column: str, by_event: bool) -> list[Edges]:
    main = graph.schema.main
    edges = graph.edges(main.name).unmerged() if by_event else graph.edges(main.name)
    if column not in edges.columns:
        raise InputError(
            f"{main.name} keeps no column {column!r}. List it under the relation's `columns` in the manifest, "
            f"and load again. {choices(column, edges.columns)}"
        )
    numbers = part_numbers(edges.columns[column])
    if -1 in numbers:
        raise InputError(
            f"The column {column!r} of {main.name} holds {edges.columns[column][numbers.argmin()]!r}. "
            "Each row must say train, valid or test."
        )
    parts = [edges.take(numbers == number) for number in range(3)]
    return [part.merged(main.repeats) for part in parts] if by_event else parts


def _given(graph: Graph, parts: Sequence[Edges], by_event: bool) -> tuple[Graph, Edges | None, Edges]:
    """The visible graph, the validation rows if they are named, and the test rows."""
    main = graph.schema.main
    train, *named, test = parts
    edges = graph.edges(main.name)
    held = Edges(np.concatenate([p.source for p in parts[1:]]), np.concatenate([p.target for p in parts[1:]]))
    if by_event:
        events = edges.unmerged()
        keys, left = event_keys(events.keys, events.time), among(events.keys, train.keys)
        for rows in (part.unmerged() for part in parts[1:] if part.time is not None):
            left &= ~among(keys, event_keys(rows.keys, rows.time))
        visible = masking.keeping_events(graph, events.take(left), held)
    else:
        listed = among(edges.keys, train.keys)
        twice = listed & among(edges.keys, held.keys)
        if twice.any():
            log.warning("%s training pairs are also held out, and are left out of training.", f"{twice.sum():,}")
        visible = masking.keeping(graph, listed & ~twice, held)
    validation = None
    for rows in named:
        known = (rows.source < graph.size(main.source)) & (rows.target < graph.size(main.target))
        validation = rows.take(known & (by_event | ~among(rows.keys, test.keys)))
    return visible, validation, test


def last_time(edges: Edges) -> float:
    """Of any of their events; -inf if none has one."""
    times = [rows.time for rows in (edges, edges.events) if rows is not None and rows.time is not None]
    return max((float(np.fmax.reduce(one, initial=-np.inf)) for one in times), default=-np.inf)


def repeat_share(graph: Graph) -> float:
    """The share of the evaluated relation's events that repeat a pair of an earlier moment."""
    edges = graph.edges(graph.schema.main.name)
    if edges.time is None or edges.events is None:
        return 0.0
    events = edges.unmerged()
    return 1 - len(edges) / len(np.unique(event_keys(events.keys, events.time)))
