"""The edges of one relation, as parallel arrays of row numbers and values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pathrec._types import Array
from pathrec.graph_schema.schema import BASKET, PROVENANCE, RepeatRule

BLOCK_ROWS = 1 << 18


@dataclass(frozen=True, eq=False)
class Edges:
    """In a graph, each pair occurs once, in order of (source, target). A symmetric one is as `Nodes.oriented` says."""

    source: Array  # int32
    target: Array  # int32
    weight: Array | None = None  # float64; NaN where an edge has none
    time: Array | None = None  # float64 seconds since 1970 UTC; of the latest event, for a merged pair
    columns: Mapping[str, Array] = field(default_factory=dict)  # of str
    # Every event of the pairs that were listed more than once, where `Relation.has_events`.
    events: "Edges | None" = None

    def __len__(self) -> int:
        return len(self.source)

    @property
    def keys(self) -> Array:
        """One int64 for each pair, in the pairs' order."""
        return pair_keys(self.source, self.target)

    @property
    def liked(self) -> Array:
        """A mask of all but the edges whose weight is 0 or less, such as a returned purchase or a vote against."""
        return np.ones(len(self), bool) if self.weight is None else ~(self.weight <= 0)

    def take(self, which: Array | slice) -> "Edges":
        """The edges that a mask, an index array or a slice selects."""
        taken = Edges(
            self.source[which],
            self.target[which],
            None if self.weight is None else self.weight[which],
            None if self.time is None else self.time[which],
            {name: values[which] for name, values in self.columns.items()},
        )
        if self.events is None:
            return taken
        return replace(taken, events=self.events.take(among(self.events.keys, taken.keys)))

    def renumbered(self, sources: Array, targets: Array) -> "Edges":
        """With the new row of each source and target, and in the order of those. A pair's events keep theirs."""
        source, target = sources[self.source].astype(np.int32), targets[self.target].astype(np.int32)
        rows = replace(self, source=source, target=target, events=None)
        rows = rows.take(np.argsort(rows.keys, kind="stable"))
        return rows if self.events is None else replace(rows, events=self.events.renumbered(sources, targets))

    def unmerged(self) -> "Edges":
        """One row for each event: the reverse of `merged`, where the relation keeps them."""
        if self.events is None:
            return self
        single = replace(self, events=None).take(~among(self.keys, self.events.keys))
        return concatenate([single, self.events])

    def with_mirrors(self, size: int = 2**31) -> "Edges":
        """These rows, and then the other way round those that join two of the first `size` nodes."""
        apart = replace(self, events=None).take(
            (self.source != self.target) & (np.maximum(self.source, self.target) < np.int64(size))
        )
        return concatenate([self, replace(apart, source=apart.target, target=apart.source)])

    def before(self, cut: float, rule: RepeatRule) -> "Edges":
        """The edges as they stood before a time: later events leave no trace in the weights."""
        events = self.unmerged()
        assert events.time is not None
        return events.take(events.time < cut).merged(rule)

    def merged(self, rule: RepeatRule) -> "Edges":
        """One edge for each pair, in order. The latest event is the one with the last time, else the last row."""
        if not len(self):
            return replace(self, weight=np.empty(0)) if rule == "count" else self
        order, last = self._pair_order()
        edges = self.take(order if last.all() else order[last])
        told_apart = self.time is not None or {PROVENANCE[0], BASKET} & self.columns.keys()
        if rule == "latest" and not told_apart:
            return edges
        # From here on, only the pairs that have several rows.
        several = ~last
        several[1:] |= ~last[:-1]
        rows, repeated = self.take(order[several]), several[last]
        starts = np.flatnonzero(np.r_[True, last[several]])
        starts, sizes = starts[:-1], np.diff(starts)
        if rule == "count":
            weight = np.ones(len(edges))
            weight[repeated] = sizes
            edges, rows = replace(edges, weight=weight), replace(rows, weight=np.ones(len(rows)))
        elif rule != "latest" and rows.weight is not None and edges.weight is not None:
            known = ~np.isnan(rows.weight)  # an event without a weight does not erase the others'
            total, weighed = np.add.reduceat(np.where(known, rows.weight, 0), starts), np.add.reduceat(known, starts)
            # 0.1 + 0.2 - 0.3 is a purchase that was returned, not a small one.
            total[np.abs(total) < 1e-14 * np.fmax.reduceat(np.abs(rows.weight), starts)] = 0
            weight = edges.weight.astype(np.float64, copy=False)
            weight[np.isnan(weight)] = np.nan  # one bit pattern, since versions hash it
            weight[repeated] = np.where(
                weighed > 0, total / np.maximum(weighed, 1) if rule == "mean" else total, np.nan
            )
            edges = replace(edges, weight=weight)
        return replace(edges, events=rows) if len(rows) and (told_apart or rule == "mean") else edges

    def _pair_order(self) -> tuple[Array, Array]:
        """The rows by pair, time and place; and in that order, which are the last of their pairs."""
        keys = self.keys
        order = np.argsort(keys)  # several times as fast as a stable sort, and few rows tie
        keys.sort()
        last = np.append(keys[1:] != keys[:-1], True)
        if not last.all():
            tied = np.flatnonzero(~(last & np.append(True, last[:-1])))
            rows = order[tied]
            # An event without a time is the oldest.
            times = () if self.time is None else (np.fmax(self.time[rows], -np.inf),)
            order[tied] = rows[np.lexsort((rows, *times, keys[tied]))]
        return order, last


def blocks(rows: int) -> Iterator[slice]:
    """For work on many edges whose temporary arrays would outweigh the edges themselves."""
    return (slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS))


def pair_keys(source: Array, target: Array) -> Array:
    return (source.astype(np.int64) << 32) | target


def among(keys: Array, others: Array) -> Array:
    """`np.isin` for pair keys, which is several times slower on a million of them."""
    if not len(others):
        return np.zeros(len(keys), bool)
    others = np.sort(others) if (others[1:] < others[:-1]).any() else others
    return others[np.minimum(np.searchsorted(others, keys), len(others) - 1)] == keys


def concatenate(parts: list[Edges]) -> Edges:
    """The rows of several parts of one relation, not merged."""
    first = parts[0]

    def joined(name: str) -> Array:
        return np.concatenate([getattr(part, name) for part in parts])

    return Edges(
        joined("source"),
        joined("target"),
        None if first.weight is None else joined("weight"),
        None if first.time is None else joined("time"),
        {name: np.concatenate([part.columns[name] for part in parts]) for name in first.columns},
    )
