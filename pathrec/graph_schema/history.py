"""A history: a node's events in order, with their times and repeats. Training, runs and requests all use this form."""

from dataclasses import dataclass

import numpy as np

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import RepeatRule


@dataclass(frozen=True, eq=False)
class Histories:
    """Parallel arrays of events, user by user, the earliest first.

    Events of equal time are one moment, whose order means nothing. Those without a time come first.
    """

    offsets: Array  # user u's events are those from offsets[u] up to offsets[u + 1]
    item: Array
    kind: Array  # the place of the event's relation among the interactions; 0 is the target
    weight: Array | None  # NaN where an event has none
    time: Array | None

    @classmethod
    def ordered(cls, users: int, events: Edges, kind: Array | None = None) -> "Histories":
        """By time, and else in the order given."""
        times = [] if events.time is None else [np.nan_to_num(events.time, nan=-np.inf)]
        order = np.lexsort([*times, events.source])
        return cls(
            np.r_[0, np.bincount(events.source, minlength=users).cumsum()],
            events.target[order].astype(np.int32, copy=False),
            np.zeros(len(events), np.uint8) if kind is None else kind[order],
            None if events.weight is None else events.weight[order],
            None if events.time is None else events.time[order],
        )

    @classmethod
    def of(cls, graph: Graph) -> "Histories":
        """Every user's events of every kind of interaction. Without times, a repeated pair is one event."""
        parts = []
        for name in graph.schema.interactions:
            events = graph.edges(name).unmerged()
            parts.append(events.with_mirrors() if graph.schema.relations[name].symmetric else events)

        def joined(name: str) -> Array | None:
            columns = [getattr(part, name) for part in parts]
            if all(column is None for column in columns):
                return None
            filled = zip(parts, columns, strict=True)
            return np.concatenate([np.full(len(part), np.nan) if one is None else one for part, one in filled])

        source, target = (np.concatenate([getattr(part, end) for part in parts]) for end in ("source", "target"))
        kinds = np.arange(len(parts), dtype=np.min_scalar_type(len(parts))).repeat([len(part) for part in parts])
        events = Edges(source, target, joined("weight"), joined("time"))
        return cls.ordered(graph.size(graph.schema.main.source), events, kinds)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def events(self) -> Edges:
        users = np.arange(len(self), dtype=np.int32).repeat(np.diff(self.offsets))
        return Edges(users, self.item, self.weight, self.time)

    def of_user(self, user: int) -> "Histories":
        span = slice(*self.offsets[user : user + 2])
        return self._selected(np.array([0, span.stop - span.start]), span)

    def take(self, users: Array) -> "Histories":
        sizes = self.offsets[users + 1] - self.offsets[users]
        offsets = np.r_[0, sizes.cumsum()]
        return self._selected(offsets, np.arange(offsets[-1]) + np.repeat(self.offsets[users] - offsets[:-1], sizes))

    def where(self, kept: Array) -> "Histories":
        """The marked events. Every user stays."""
        return self._selected(np.r_[0, kept.cumsum()][self.offsets], kept)

    def _selected(self, offsets: Array, events: Array | slice) -> "Histories":
        weight, time = (None if column is None else column[events] for column in (self.weight, self.time))
        return Histories(offsets, self.item[events], self.kind[events], weight, time)

    def pairs(self, rule: RepeatRule) -> Edges:
        """The target's events, with each pair merged to one edge. A counted event's weight is its count already."""
        return self.events().take(self.kind == 0).merged("sum" if rule == "count" else rule)

    def among(self, users: Array, items: Array) -> "Histories":
        """Those of the marked users and items, which are numbered anew."""
        events = self.events()
        stays = users[events.source] & items[events.target]
        events = events.take(stays)
        ends = (users.cumsum() - 1)[events.source], (items.cumsum() - 1)[events.target]
        return self.ordered(int(users.sum()), Edges(*ends, events.weight, events.time), self.kind[stays])
