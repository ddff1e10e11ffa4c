"""What was recorded and is in no file yet, so that a later load neither drops it nor counts it twice.

An event is pending until an export has a new row for its pair at about its time; that row then takes its place.
A value, such as a price, is pending while exports lack it or show one that it replaced.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges, concatenate, pair_keys
from pathrec.graph_schema.graph import Graph, MemoryGraph
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.graph_schema.schema import BASKET, Relation
from pathrec.store.catalogue import Entry
from pathrec.store.changes import Change, NodeValues
from pathrec.store.connection import Connection, Runner, halving
from pathrec.store.cypher import quote
from pathrec.store.layout import column_place, event_keys, pending_label
from pathrec.store.patching import node_values_of, pair_rows, patched
from pathrec.store.values import Events, Pair, edges_from, events_of

PROPERTIES = ("key", "relation", "nodes", "posted")
_HOUR, _DAY = 3600, 86_400
_SETTLED_AT_ONCE = 20_000
Kind = Literal["event", "name", "property", "neighbours"]


class Posted(NamedTuple):
    order: tuple[int, int]  # the position before its batch, and its place there
    kind: Kind
    name: str  # of the relation or the property
    ids: tuple[str, str]  # an event's pair, or else the node's type and id
    value: Any  # of an event, its weight and its time, as far as the relation has them
    was: Any = None  # the value that it replaced
    clocked: bool = False  # its time is pathrec's own
    element_id: str = ""


def named(node_type: str, id: str) -> str:
    """How a node is listed in the `nodes` of what concerns it."""
    return f"{node_type}:{id}"


def erase(run: Runner, dataset: str, node_type: str, id: str) -> None:
    """Delete what is pending about a node, and the keys of its events."""
    labels = f"{quote(pending_label(dataset))}|{quote(event_keys(dataset).label)}"
    run(f"MATCH (p:{labels}) WHERE $node IN p.nodes DELETE p", node=named(node_type, id))


def numbers_of(event: list[Any], relation: Relation) -> list[Any]:
    return event[: bool(relation.weight) + relation.timed]


def is_set(relation: Relation) -> bool:
    """Whether an event just takes the place of its pair's earlier ones."""
    return not relation.has_events and (relation.repeats in ("latest", "mean") or not relation.weight)


class Pending:
    """Use it under the lease. For an append, `new` are its rows, and only what they may hold is read."""

    def __init__(self, connection: Connection, entry: Entry | None, new: Graph | None = None) -> None:
        self._entry, self._whole = entry, new is None
        self._chains: dict[tuple[Kind, str], dict[Pair, list[Posted]]] = defaultdict(lambda: defaultdict(list))
        self._settled: list[Posted] = []
        if entry and entry.recording:
            nodes = new and [named(name, id) for name in new.schema.node_types for id in new.nodes(name).ids]
            records = connection.read(
                f"MATCH (p:{quote(pending_label(entry.name))}) WHERE $nodes IS NULL OR p.nodes[0] IN $nodes "
                "RETURN p.posted, elementId(p)",
                nodes=nodes,
            )
            for one in sorted(Posted(*json.loads(text))._replace(element_id=id) for text, id in records):
                self._chains[one.kind, one.name][one.ids[0], one.ids[1]].append(one)

    @property
    def carried(self) -> int:
        """The number of events and values that no file has held."""
        return sum(len(chain) for chains in self._chains.values() for chain in chains.values()) - len(self._settled)

    def carried_into(self, graph: MemoryGraph, stored: Callable[[], Graph]) -> MemoryGraph:
        """The graph of a load's files with all that they lack, or that of an append's without its outdated values."""
        change = Change()
        for (kind, name), chains in self._chains.items():
            assert self._entry is not None
            if kind in ("name", "property"):
                self._carry_values(change, graph, stored, kind, name, chains)
            elif _alike(was := self._entry.schema.relations.get(name), graph.schema.relations.get(name)):
                assert was is not None
                if kind == "neighbours":
                    self._carry_neighbours(change, graph, stored(), was, chains)
                elif self._whole or is_set(was):
                    self._carry_events(change, graph, stored(), was, chains)
            elif self._whole:  # they cannot be carried, so the load goes ahead only if it may drop them
                self._settled += [one for chain in chains.values() for one in chain]
        if not change:
            return graph
        for name, pairs in change.pairs.items():
            relation = graph.schema.relations[name]
            for end, ids in zip((relation.source, relation.target), zip(*pairs, strict=True), strict=True):
                _add_nodes(change, graph, stored(), end, np.array(ids, object)[graph.nodes(end).rows(ids) == UNKNOWN])
        numbers = {name: np.arange(graph.size(name)) for name in graph.schema.node_types}
        graph = patched(graph, numbers, change, graph.schema)[0]
        fitted = {name: kind.fitted(graph.edges(name).weight) for name, kind in graph.schema.relations.items()}
        return MemoryGraph.of(replace(graph, schema=replace(graph.schema, relations=fitted)).in_id_order())

    def set_aside(self, new: Graph, relation: Relation, stored: Edges, events: Edges) -> tuple[Edges, Edges, Array]:
        """For an append: the stored events but those that its rows replace, these rows, and which are the others."""
        chains, others = self._chains.get(("event", relation.name)), np.ones(len(events), bool)
        if not chains or is_set(relation):
            return stored, events.take(~others), others
        source, target, known = pair_rows(new, relation, list(chains))
        before, exported = (events_of(side, relation, source, target) for side in (stored, events))
        keys, order = pair_keys(source, target), np.argsort(events.keys, kind="stable")
        starts, unit = np.searchsorted(events.keys[order], keys), _precision(events.time)
        present = [chain for chain, has_ends in zip(chains.values(), known, strict=True) if has_ends]
        for at, chain in enumerate(present):
            if exported[at]:
                left, before[at], matched = self._compared(relation, chain, before[at], exported[at], unit)
                before[at] = _joined(relation, before[at], left)
                others[order[starts[at] + np.array(matched, np.intp)]] = False
        rest = stored.take(~np.isin(stored.keys, keys))
        return concatenate([rest, edges_from(before, relation, (source, target))]), events.take(~others), others

    def settle(self, run: Runner, dropping: bool = False) -> None:
        """Keep only the keys of what the files held. With `dropping`, all else goes with its keys."""
        if not self._chains:
            return
        assert self._entry is not None
        label = quote(pending_label(self._entry.name))
        each = f"UNWIND $ids AS id MATCH (p:{label}) WHERE elementId(p) = id"
        queries = {f"{each} REMOVE p:{label}, p.posted WITH p WHERE p.key IS NULL DELETE p": self._settled}
        if dropping:
            queries[f"{each} DELETE p"] = [one for of in self._chains.values() for c in of.values() for one in c]
        for query, listed in queries.items():
            ids = [one.element_id for one in listed]
            list(halving(lambda some: run(query, ids=some), ids, _SETTLED_AT_ONCE))  # noqa: B023

    def _outlasts(self, chain: list[Posted], stored: Any, exported: Any) -> bool:
        """Whether the last of the values that were set in turn is to take the place of a file's."""
        last, earlier = chain[-1].value, [None, chain[0].was, *(one.value for one in chain)]
        if stored == last != exported and exported in earlier:
            return True
        self._settled += chain
        return False

    def _carry_values(
        self,
        change: Change,
        graph: Graph,
        stored: Callable[[], Graph],
        kind: Kind,
        name: str,
        chains: dict[Pair, list[Posted]],
    ) -> None:
        def value(id: str, node: NodeValues | None) -> Any:
            return node and (
                node.properties.get(name) if kind == "property" else None if node.name == id else node.name
            )

        for node_type in {node_type for node_type, _ in chains} & graph.schema.node_types.keys():
            ids = [id for of, id in chains if of == node_type]
            before, exported = (node_values_of(side, node_type, ids) for side in (stored(), graph))
            types = [side.schema.node_types[node_type].properties.get(name) for side in (stored(), graph)]
            for id in ids:
                chain, given = chains[node_type, id], value(id, exported.get(id))
                held = value(id, before.get(id)) if kind == "name" or types[0] == types[1] else None
                if (self._whole or given is not None) and self._outlasts(chain, held, given):
                    nodes = change.nodes.setdefault(node_type, {})
                    node = nodes.get(id) or exported.get(id) or _fitting(before[id], graph, stored(), node_type)
                    values = {"name": held} if kind == "name" else {"properties": node.properties | {name: held}}
                    nodes[id] = node._replace(**values)

    def _carry_neighbours(
        self, change: Change, graph: Graph, stored: Graph, relation: Relation, chains: dict[Pair, list[Posted]]
    ) -> None:
        before, exported = (_around(side, relation, list(chains)) for side in (stored, graph))
        wanted: dict[Pair, bool] = {}
        for node, chain in chains.items():
            held, given = sorted(before[node]), sorted(exported[node])
            if (self._whole or given) and self._outlasts(chain, held, given if given or not held else None):
                wanted |= dict.fromkeys(exported[node].values(), False)
                wanted |= dict.fromkeys(before[node].values() if self._whole else (), True)
        now = graph.schema.relations[relation.name]
        for (pair, stays), events in zip(wanted.items(), _events(stored, relation, list(wanted)), strict=True):
            change.pairs.setdefault(relation.name, {})[pair] = _converted(events, relation, now) if stays else []

    def _carry_events(
        self, change: Change, graph: Graph, stored: Graph, relation: Relation, chains: dict[Pair, list[Posted]]
    ) -> None:
        now, unit = graph.schema.relations[relation.name], _precision(graph.edges(relation.name).unmerged().time)
        sides = _events(stored, relation, list(chains)), _events(graph, now, list(chains))
        for (pair, chain), before, exported in zip(chains.items(), *sides, strict=True):
            before, events = _converted(before, relation, now), None
            if not is_set(now):
                left = self._compared(now, chain, before, exported, unit)[0]
                events = left and _joined(now, exported, left)
            elif self._whole or exported:
                held, given = (numbers_of(side[0], now) if side else None for side in (before, exported))
                events = before if self._outlasts(chain, held, given) else None
            if events:
                change.pairs.setdefault(relation.name, {})[pair] = events

    def _compared(
        self, relation: Relation, chain: list[Posted], stored: Events, exported: Events, unit: float
    ) -> tuple[Events, Events, list[int]]:
        """Of one pair: the posted events that the export lacks, those that came from files, and the rows that match."""
        if not stored:  # somebody deleted the edge
            self._settled += chain
            return [], [], []
        if not relation.has_events:
            sums = np.cumsum([0, *(one.value[0] for one in chain)])
            loaded = stored[0][0] - sums[-1]
            excess = exported[0][0] - loaded * self._whole if exported else 0
            equal = np.isclose(sums, excess, 1e-9, 1e-9) & bool(exported)
            fits = equal if equal.any() else (sums >= 0) & (sums <= excess) & bool(exported)
            count = int(np.flatnonzero(fits).max(initial=0))
            self._settled += chain[:count]
            left = [[sums[-1] - sums[count], *stored[0][1:]]] if count < len(chain) else []
            return left, [[loaded, *stored[0][1:]]], []
        loaded_events, posted = list(stored), []
        for one in chain:
            found = [at for at, event in enumerate(loaded_events) if numbers_of(event, relation) == one.value]
            if found:
                posted.append((one, loaded_events.pop(found[-1])))
            else:
                self._settled.append(one)
        # A file's rows that were loaded before are not these.
        mark = slice(int(bool(relation.weight)), None) if relation.timed else slice(None)
        old = Counter(repr(numbers_of(event, relation)[mark]) for event in loaded_events)
        free = []
        for at, event in enumerate(exported):
            old[text := repr(numbers_of(event, relation)[mark])] -= 1
            free += [at] * (old[text] < 0)
        matched = []
        for loosely, any_weight in product((False, True), repeat=2):  # the surest matches first
            for one, event in list(posted):
                rows = (at for at in free if _is_row(relation, one, event, exported[at], unit, loosely, any_weight))
                if (at := next(rows, UNKNOWN)) != UNKNOWN:
                    free.remove(at)
                    posted.remove((one, event))
                    matched.append(at)
                    self._settled.append(one)
        return [event for _, event in posted], loaded_events, matched


def _is_row(
    relation: Relation, one: Posted, event: list[Any], row: list[Any], unit: float, loosely: bool, any_weight: bool
) -> bool:
    """Whether a posted event, as it is stored, is an export's row. The export's times are multiples of `unit`."""
    if relation.weight and event[0] != row[0] and not (any_weight and relation.feedback == "implicit"):
        return False
    if relation.has_baskets and event[basket := column_place(relation, BASKET)] and row[basket]:
        return bool(event[basket] == row[basket])
    if not relation.timed:
        return True
    late = event[time := int(bool(relation.weight))] - row[time]
    if relation.positions:
        return not late or (loosely and one.clocked)
    if not loosely:
        return bool(0 <= late < unit)
    if one.clocked:  # the shop has another clock, perhaps in another zone
        return bool(-_DAY < late < _DAY + unit)
    # A date may be that of any zone from UTC-8 to UTC+14, and other times may be rounded.
    return bool(-14 * _HOUR <= late < 32 * _HOUR if unit == _DAY else abs(late) <= unit / 2)


def _precision(times: Array | None) -> float:
    """The coarsest unit of which all these times are multiples, in seconds."""
    known = np.empty(0) if times is None else times[~np.isnan(times)]
    return next((unit for unit in (_DAY, _HOUR, 60, 1) if not (known % unit).any()), 1e-3)


def _joined(relation: Relation, events: Events, more: Events) -> Events:
    """Rows that a relation keeps only as their sum are one."""
    if relation.has_events or not (events and more):
        return events + more
    return [[events[0][0] + more[0][0], *events[0][1:]]]


def _alike(was: Relation | None, now: Relation | None) -> bool:
    parts = ("source", "target", "symmetric", "timed", "positions", "repeats", "has_events")
    if was is None or now is None or bool(was.weight) != bool(now.weight):
        return False
    return all(getattr(was, part) == getattr(now, part) for part in parts)


def _converted(events: Events, was: Relation, now: Relation) -> Events:
    """With the columns that the relation has now."""
    places = [column_place(was, name) if name in was.columns else None for name in now.columns]
    return [[*numbers_of(event, was), *("" if at is None else event[at] for at in places)] for event in events]


def _events(graph: Graph, relation: Relation, pairs: list[Pair]) -> list[Events]:
    source, target, known = pair_rows(graph, relation, pairs)
    found = iter(events_of(graph.edges(relation.name), relation, source, target))
    return [next(found) if has_ends else [] for has_ends in known]


def _around(graph: Graph, relation: Relation, nodes: list[Pair]) -> dict[Pair, dict[str, Pair]]:
    """For each of some nodes, given by type and id: its neighbours, and the pair that joins it to each."""
    edges, found = graph.edges(relation.name), {node: dict[str, Pair]() for node in nodes}
    ids = graph.nodes(relation.source).ids[edges.source], graph.nodes(relation.target).ids[edges.target]
    for end, node_type in enumerate((relation.source, relation.target)):
        if not end or relation.symmetric or relation.source != relation.target:
            wanted = pd.Index(ids[end], dtype=object).isin([id for of, id in nodes if of == node_type])
            for pair in zip(ids[0][wanted], ids[1][wanted], strict=True):
                found[node_type, pair[end]][pair[1 - end]] = pair
    return found


def _fitting(node: NodeValues, graph: Graph, stored: Graph, node_type: str) -> NodeValues:
    """A stored node with those of its properties that the new graph has too."""
    old, new = (side.schema.node_types[node_type].properties for side in (stored, graph))
    return node._replace(properties={name: node.properties[name] for name in old if old[name] == new.get(name)})


def _add_nodes(change: Change, graph: Graph, stored: Graph, node_type: str, ids: Array) -> None:
    for id, node in node_values_of(stored, node_type, ids).items():
        change.nodes.setdefault(node_type, {}).setdefault(id, _fitting(node, graph, stored, node_type))
