"""Cypher for the steps that ask for order or time. `algorithms/events.py` says what they count."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pathrec.algorithms.events import moves_on_arriving, moves_on_leaving, now, per_graph
from pathrec.graph_schema.graph import Graph, View
from pathrec.graph_schema.path import Chain, Step
from pathrec.graph_schema.schema import BASKET
from pathrec.graph_schema.timing import FAINTEST, Order, Side, Window
from pathrec.store import cypher
from pathrec.store.attached.graph import AttachedGraph
from pathrec.store.cypher import quote
from pathrec.store.graph import StoredGraph
from pathrec.store.layout import column_place, edge_properties, events_property

if TYPE_CHECKING:
    from pathrec.store.path_counter import Walker


def can_follow(stored: StoredGraph, chain: Chain) -> bool:
    """Not where someone edited a relation that has lists of events: only `reader.py` can tell which are still true."""
    names = {step.relation for at, step in enumerate(chain.steps) if chain.sees_events(at)}
    names |= {name for stop in chain.stops if stop.order for name, _ in stop.order.sides}
    return isinstance(stored, AttachedGraph) or not any(
        stored.binding.relations[name].foreign
        and (stored.edges(name).events is not None or stored.schema.relations[name].has_baskets)
        for name in names
    )


class EventWalker:
    """An event is its time, or [time, basket] where baskets matter. A moment is a time, or a basket."""

    def __init__(self, walker: "Walker", stored: StoredGraph, graph: Graph) -> None:
        self._walker, self._stored, self._graph = walker, stored, graph
        self._numbers = itertools.count(1)  # a subquery may not declare a name that it imports

    def hop(
        self, hop: Chain, node: str, moment: list[str], reached: str, level: str, levels: list[str], walk: bool
    ) -> tuple[list[str], list[str]]:
        """The clauses of a chain of one step, and the variable of the moment that it reaches, if it reaches one."""
        (step,), (before, after) = hop.steps, hop.stops
        baskets = any(stop.order and stop.order.baskets for stop in hop.stops)
        time, lines, own = "event[0]" if baskets else "event", list[str](), []
        if order := moves_on_leaving(before, walk):
            lines, moment = self._moved(node, [node, *levels], moment[0], order)
        recent, owner = step.recent, reached if step.direction < 0 else node
        latest = ""
        if recent and recent.counts_moments:
            latest = self.moments(owner, [(step.relation, 1)]) + (f"[-{recent.moments}..]" if recent.moments else "")
        if latest and owner == node:
            lines, own = [*lines, f"WITH *, {latest} AS latest"], ["latest"]
        held = self._held("edge", step.relation, baskets)
        events = f"collect({held})" if self._stored.binding.relations[step.relation].parallel else None
        events = events or self._listed("edge", step.relation, baskets)
        lines += self._walker.hop(hop, node, reached, level, [*levels, *moment, *own], events)
        if latest and owner == reached:
            lines.append(f"WITH *, {latest} AS latest")
        lines.append(f"UNWIND {self._visible('events', node, reached, step.side, baskets)} AS event")

        tests, factors = [], []
        if before.order:
            tests.append(f"{_label('event', baskets, before.order.baskets)} = {moment[0]}")
        if recent:
            age = f"({self._walker.value(now(self._graph, step.relation))} - {time})" if recent.has_duration else ""
            tests.append(f"{time} >= latest[0]" if latest else _known(time))
            tests += [f"{age} <= {self._walker.value(recent.seconds)}"] if recent.seconds else []
            factors = self._fading(recent, f"size([t IN latest WHERE t > {time}])", age)
        kept, arrival = [reached, *levels, *[level] * len(hop.tied)], []
        if after.order:
            label, arrival = _label("event", baskets, after.order.baskets), [f"moment{next(self._numbers)}"]
            tests.append(_known(label))
        grouped = [*kept, *(f"{label} AS {name}" for name in arrival)]
        lines += [f"WITH *{cypher.where(tests)}", _summed(grouped, factors)]
        if order := moves_on_arriving(after, walk):
            moved, arrival = self._moved(reached, kept, arrival[0], order)
            lines += moved
        return lines, arrival

    def moments(self, node: str, sides: Sequence[Side], baskets: bool = False) -> str:
        """A list of the node's moments, the earliest first."""
        lists = []
        for side in sides:
            pattern = self._walker.pattern(node, "e", "o", Step(*side), self._ends(side)[1])
            events = self._visible(self._listed("e", side[0], baskets), node, "o", side, baskets)
            lists.append(
                f"COLLECT {{ MATCH {pattern} UNWIND {events} AS seen WITH {_label('seen', baskets, baskets)} AS at "
                f"WHERE {_known('at')} RETURN DISTINCT at ORDER BY at }}"
            )
        return (
            lists[0]
            if len(lists) == 1
            else f"COLLECT {{ UNWIND {' + '.join(lists)} AS u RETURN DISTINCT u ORDER BY u }}"
        )

    def _moved(self, node: str, kept: list[str], moment: str, order: Order) -> tuple[list[str], list[str]]:
        """From one of the node's moments to those in the window."""
        window, reached = order.window, f"moment{next(self._numbers)}"
        early, late = (moment, "t")[:: order.direction]
        tests = [f"{early} < {late}"]
        tests += [f"{late} <= {early} + {self._walker.value(window.seconds)}"] if window.seconds else []
        near = f"[t IN {self.moments(node, order.sides)}{cypher.where(tests)}]"
        near = (near if order.direction > 0 else f"reverse({near})") + (
            f"[..{window.moments}]" if window.moments else ""
        )
        factors = self._fading(window, "gap", f"abs(near[gap] - {moment})")
        lines = [f"WITH *, {near} AS near", "UNWIND range(0, size(near) - 1) AS gap"]
        return [*lines, _summed([*kept, f"near[gap] AS {reached}"], factors)], [reached]

    def _fading(self, window: Window, between: str, seconds: str) -> list[str]:
        factors = [f"{self._walker.value(window.fade)} ^ {between}"] if window.fade < 1 else []
        return factors + ([f"0.5 ^ ({seconds} / {self._walker.value(window.half_life)})"] if window.half_life else [])

    def _held(self, edge: str, relation: str, baskets: bool) -> str:
        """The edge's own event."""
        binding = self._stored.binding.relations[relation]
        time = f"{edge}.{quote(binding.time)}" if binding.time else "null"
        if isinstance(self._stored, AttachedGraph):
            unit, oldest = _attached_times(self._stored, relation)
            time = (
                f"coalesce({cypher.date_seconds(time)}, {cypher.finite(time)} / {unit}, {self._walker.value(oldest)})"
            )
        elif binding.foreign:
            time = cypher.seconds(time)
        return f"[{time}, {edge}.{quote(self._basket(relation))}]" if baskets else time

    def _listed(self, edge: str, relation: str, baskets: bool) -> str:
        """All of the edge's events."""
        binding, single = self._stored.binding.relations[relation], f"[{self._held(edge, relation, baskets)}]"
        if binding.foreign:
            return single
        listed = f"{edge}.{quote(events_property(binding.time))}" if binding.time else "null"
        if baskets:
            names = f"{edge}.{quote(events_property(self._basket(relation)))}"
            listed = f"[i IN range(0, size({names}) - 1) | [{f'{listed}[i]' if binding.time else listed}, {names}[i]]]"
            return f"CASE WHEN {names} IS NULL THEN {single} ELSE {listed} END"
        return f"coalesce({listed}, {single})"

    def _basket(self, name: str) -> str:
        relation = self._stored.schema.relations[name]
        return edge_properties(relation)[column_place(relation, BASKET)]

    def _ends(self, side: Side) -> tuple[str, str]:
        relation = self._stored.schema.relations[side[0]]
        return (relation.target, relation.source) if side[1] < 0 else (relation.source, relation.target)

    def _visible(self, events: str, node: str, other: str, side: Side, baskets: bool) -> str:
        """The stored events, but for the pairs of which a split hides some."""
        graph, (before, after) = self._graph, self._ends(side)
        if not isinstance(graph, View) or side[0] not in graph.visible:
            return events
        stored, visible = (one.edges(side[0]).unmerged() for one in (self._stored, graph))
        pairs, first, sizes = np.unique(stored.keys, return_index=True, return_counts=True)
        pair_of = np.searchsorted(pairs, visible.keys)
        fewer = np.bincount(pair_of, minlength=len(pairs)) < sizes
        left: dict[int, list[Any]] = {pair: [] for pair in np.flatnonzero(fewer).tolist()}
        for at in np.flatnonzero(fewer[pair_of]).tolist():
            time = None if visible.time is None else float(visible.time[at])
            left[pair_of[at]].append([time, visible.columns[BASKET][at]] if baskets else time)
        lists, rows = list(left.values()), first[fewer]
        shown: dict[str, Any] = {}
        for own, key, at in self._walker.directed(Step(*side), before, after, stored.source[rows], stored.target[rows]):
            shown.setdefault(own, {})[str(key)] = lists[at]
        keys = "".join(f"[toString({self._walker.key(*end)})]" for end in [(node, before), (other, after)])
        return f"coalesce({self._walker.value(shown)}{keys}, {events})"


@per_graph
def _attached_times(stored: StoredGraph, relation: str) -> tuple[int, float]:
    """As the graph was read: what its numbers are divided by, and the time of an edge without one."""
    binding, kind = stored.binding.relations[relation], stored.schema.relations[relation]
    start, end = stored.binding.nodes[kind.source].pattern("a"), stored.binding.nodes[kind.target].pattern("b")
    large = f"abs({cypher.finite(f'r.{quote(str(binding.time))}')}) >= {cypher.MILLISECONDS_FROM:.0f}"
    found = stored.connection.read(f"MATCH {start}-[r:{quote(binding.type)}]->{end} WHERE {large} RETURN 1 LIMIT 1")
    times = stored.edges(relation).unmerged().time
    assert times is not None
    return 1000 if found else 1, float(times.min(initial=cypher.MILLISECONDS_FROM))


def _label(event: str, pair: bool, baskets: bool) -> str:
    if baskets:
        return f"CASE WHEN {event}[1] <> '' THEN {event}[1] ELSE {event}[0] END"
    return f"{event}[0]" if pair else event


def _known(value: str) -> str:
    return f"{value} = {value}"  # neither null nor NaN


def _summed(kept: list[str], factors: list[str]) -> str:
    if not factors:
        return f"WITH {', '.join(kept)}, sum(walks) AS walks"
    weight = f"[weight IN [{' * '.join(factors)}] WHERE weight >= {FAINTEST}][0]"
    return f"WITH {', '.join(kept)}, sum(walks * {weight}) AS walks WHERE walks > 0"
