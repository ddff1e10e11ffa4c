"""The `cypher` engine: the database follows a chain hop by hop, and adds up the instances of each atomic path.

One MATCH never uses a relationship twice, which would lose walks. So each hop has a MATCH of its own, and the
walks are added up between hops.
"""

from array import array
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.events import stop_nodes, stop_size, timeline
from pathrec.algorithms.path_counts import MatrixCounter
from pathrec.graph_schema.graph import Graph, View
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.graph_schema.path import Chain, Step, Stop
from pathrec.graph_schema.where import Where
from pathrec.store.cypher import Parameters, literal, quote, subquery, where
from pathrec.store.graph import StoredGraph
from pathrec.store.path_events import EventWalker, can_follow


@dataclass(frozen=True)
class Walk:
    """Clauses that leave a row for each `end` node and choice of `levels`, with the number of `walks` to it."""

    lines: list[str]
    end: str
    levels: list[str]  # a variable for each tied step
    moment: list[str]  # and one for the moment, if the end is a stop with an order


class Walker:
    """Writes the clauses of one query. Values become parameters, or with `inline` part of the text."""

    def __init__(self, stored: StoredGraph, graph: Graph, inline: bool = False) -> None:
        self.parameters = Parameters()
        self._stored, self._graph, self._inline = stored, graph, inline
        self.events = EventWalker(self, stored, graph)

    def value(self, value: Any) -> str:
        return literal(value) if self._inline else self.parameters.add(value)

    def key(self, node: str, node_type: str) -> str:
        return self._stored.binding.nodes[node_type].key_of(node)

    def start(self, node: str, stop: Stop, rows: Array | None = None) -> str:
        """A MATCH of the stop's nodes, or of some of them."""
        tests = [*([] if rows is None else [self.among(node, stop.type, rows)]), *self.tests(node, stop)]
        return f"MATCH {self._stored.binding.nodes[stop.type].pattern(node)}{where(tests)}"

    def among(self, node: str, node_type: str, rows: Array) -> str:
        binding = self._stored.binding.nodes[node_type]
        # An attached graph's ids may be integers, and are then its keys.
        held = self._stored.keys(node_type) if binding.key == binding.id else self._stored.nodes(node_type).ids
        return f"{binding.id_of(node)} IN {self.value(held[rows].tolist())}"

    def tests(self, node: str, stop: Stop) -> list[str]:
        return [self._condition(node, stop.type, stop.where)] if stop.where else []

    def walk(
        self,
        chain: Chain,
        start: str,
        leaving: Container[int] = (),
        arriving: Container[int] = (),
        keep_last_edge: bool = False,
        origin: Sequence[str] = (),
    ) -> Walk:
        """Follow the chain from the node `start`, and from its moment `origin` if the first stop has an order.

        The steps in `leaving` and `arriving` divide by the degree of the node that they leave or reach.
        With `keep_last_edge`, walks that end on different edges stay apart.
        """
        lines, node, moment = [f"WITH {', '.join([start, *origin])}, 1 AS walks"], start, list(origin)
        levels: list[str] = []
        for at in range(len(chain.steps)):
            reached, level = f"{start}{at + 1}", f"{start}_level{at + 1}"
            hop, after = chain.part(at, at + 1), [*levels, level] if at in chain.tied else levels
            if at in leaving:
                lines += self._divided(node, moment, levels, chain.whole(at))
            if hop.timed:
                found, moment = self.events.hop(hop, node, moment, reached, level, levels, at in leaving)
                lines += found
            else:
                last_edge = [node] if keep_last_edge and at == len(chain.steps) - 1 else []
                # From one node, the first hop reaches each neighbour once.
                summed = f"WITH {', '.join([*last_edge, reached, *after])}, {'sum(walks) AS ' if at else ''}walks"
                lines += [*self.hop(hop, node, reached, level, levels), summed]
            node, levels = reached, after
            if at in chain.tied and len(levels) > 1:
                allowed = [list(together) for together in chain.together(chain.tied[: len(levels)])]
                lines.append(f"WITH * WHERE [{', '.join(levels)}] IN {self.value(allowed)}")
            if at in arriving:
                lines += self._divided(node, moment, levels, chain.whole(at).reversed())
        return Walk(lines, node, levels, moment)

    def hop(self, hop: Chain, node: str, reached: str, level: str, carried: list[str], events: str = "") -> list[str]:
        """A row for each pair that a chain of one step joins, with the list that `events` makes of its `edge`."""
        step, before, stop = hop.steps[0], hop.source, hop.stops[1]
        binding = self._stored.binding.relations[step.relation]
        hidden, changed = self._held_out(step, before, stop.type)
        own_key, other_key = f"toString({self.key(node, before)})", self.key(reached, stop.type)
        lines, tests = [], self.tests(reached, stop)
        if hidden:
            lines.append(f"WITH *, coalesce({self.value(hidden)}[{own_key}], []) AS hidden")
            tests.append(f"NOT {other_key} IN hidden")
        lines.append(f"MATCH {self.pattern(node, 'edge', reached, step, stop.type)}{where(tests)}")
        kept = ", ".join([node, reached, *carried, "walks"])
        listed = f", {events} AS events" if events else ""
        if step.levels is None and events:
            return [*lines, f"WITH {kept}{listed}"]
        if step.levels is None:
            return [*lines, f"WITH DISTINCT {kept}"] if binding.parallel else lines

        relation = self._graph.schema.relations[step.relation]
        weight = binding.weight_of("edge", relation)
        if binding.parallel:
            # The server adds up in another order, so its last digit may miss a level or the edge of a bin.
            known = self.value(list(relation.bins or relation.levels))
            lines.append(f"WITH {kept}{listed}, {weight} AS weight")
            listed = listed and ", events"
            weight = f"coalesce([near IN {known} WHERE abs(near - weight) <= 1e-14 * abs(near)][0], weight)"
        if changed:
            weight = f"coalesce({self.value(changed)}[{own_key}][toString({other_key})], {weight})"
        if (bins := relation.bins) is not None:
            binned = f"size([bin IN {self.value(list(bins))} WHERE bin <= {weight}])"
            weight = f"CASE WHEN NOT isNaN({weight}) THEN {binned} END"
        return [*lines, f"WITH {kept}{listed}, {weight} AS {level} WHERE {level} IN {self.value(list(step.levels))}"]

    def _divided(self, node: str, moment: list[str], levels: list[str], whole: Chain) -> list[str]:
        kept, imported = ", ".join([node, *moment, *levels]), ", ".join([node, *moment])
        if whole.timed:
            hop = self.events.hop(whole, node, moment, "other", "", [], walk=True)[0]
            lines, degree = (
                subquery(imported, [f"WITH {imported}, 1 AS walks", *hop, "RETURN sum(walks) AS total"]),
                "total",
            )
        else:
            lines, degree = [], self.degree(node, whole.steps[0], whole.source, whole.target)
        return [
            *lines,
            f"WITH {kept}, walks, {degree} AS degree WHERE degree > 0",
            f"WITH {kept}, 1.0 * walks / degree AS walks",
        ]

    def degree(self, node: str, step: Step, node_type: str, other_type: str) -> str:
        binding = self._stored.binding.relations[step.relation]
        if binding.parallel or binding.foreign:
            pattern = self.pattern(node, "", "other", step, other_type)
            degree = f"COUNT {{ MATCH {pattern} RETURN DISTINCT other }}"
        else:
            degree = f"COUNT {{ {self.pattern(node, '', '', step, other_type)} }}"
        if hidden := self._held_out(step, node_type, other_type)[0]:
            lost = self.value({key: len(others) for key, others in hidden.items()})
            degree += f" - coalesce({lost}[toString({self.key(node, node_type)})], 0)"
        return degree

    def pattern(self, node: str, edge: str, reached: str, step: Step, reached_type: str) -> str:
        binding = self._stored.binding.relations[step.relation]
        end = self._stored.binding.nodes[reached_type].pattern(reached) if binding.foreign else f"({reached})"
        back, forth = "<" * (step.direction < 0), ">" * (step.direction > 0)
        return f"({node}){back}-[{edge}:{quote(binding.type)}]-{forth}{end}"

    def _condition(self, node: str, node_type: str, condition: Where) -> str:
        if not condition.parts:
            kind = self._stored.schema.node_types[node_type].properties[condition.property]
            value = self._stored.binding.nodes[node_type].value_of(node, condition.property, kind)
            return f"{value} {condition.operator.replace('!=', '<>')} {self.value(condition.value)}"
        parts = [self._condition(node, node_type, part) for part in condition.parts]
        return (
            f"(NOT {parts[0]})" if condition.operator == "not" else f"({f' {condition.operator.upper()} '.join(parts)})"
        )

    def _held_out(self, step: Step, before: str, after: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """By the key of the node that the step leaves: the neighbours to skip, and the weights to use instead."""
        graph = self._graph
        if not isinstance(graph, View) or step.relation not in graph.visible:
            return {}, {}
        stored, visible = self._stored.edges(step.relation), graph.edges(step.relation)
        place = np.searchsorted(stored.keys, visible.keys)
        gone = np.ones(len(stored), bool)
        gone[place] = False
        hidden: dict[str, Any] = {}
        for own, other, _ in self.directed(step, before, after, stored.source[gone], stored.target[gone]):
            hidden.setdefault(own, []).append(other)
        changed: dict[str, Any] = {}
        if stored.weight is not None and visible.weight is not None:
            moved = visible.take((stored.weight[place] != visible.weight) & ~np.isnan(visible.weight))
            assert moved.weight is not None
            for own, other, at in self.directed(step, before, after, moved.source, moved.target):
                changed.setdefault(own, {})[str(other)] = float(moved.weight[at])
        return hidden, changed

    def directed(
        self, step: Step, before: str, after: str, source: Array, target: Array
    ) -> "zip[tuple[str, Any, int]]":
        """Edges as the step takes them: the keys of the two ends, and each edge's place."""
        place = np.arange(len(source))
        if step.direction < 0:
            source, target = target, source
        elif step.direction == 0:
            apart = source != target
            source, target, place = (
                np.r_[source, target[apart]],
                np.r_[target, source[apart]],
                np.r_[place, place[apart]],
            )
        own, other = self._stored.keys(before)[source].tolist(), self._stored.keys(after)[target].tolist()
        return zip(map(str, own), other, place.tolist(), strict=True)


class CypherCounter:
    def __init__(self, stored: StoredGraph) -> None:
        self.stored = stored

    def count(self, graph: Graph, chain: Chain, walk: bool, rows: Array | None) -> Sparse:
        # Neo4j has no snapshots, so while others write, only the tables that were read are of one version.
        if not self.stored.binding.twins and can_follow(self.stored, chain) and self.stored.is_current():
            matrix = self._counted(graph, chain, walk, rows)
            if self.stored.is_current():
                return matrix
        return MatrixCounter().count(graph, chain, walk, rows)

    def _counted(self, graph: Graph, chain: Chain, walk: bool, rows: Array | None) -> Sparse:
        first, last = chain.stops[0], chain.stops[-1]
        walker = Walker(self.stored, graph)
        lines = [walker.start("n", first, None if rows is None else stop_nodes(graph, first)[rows])]
        origin = ["origin"] if first.order else []
        if first.order:
            lines.append(f"UNWIND {walker.events.moments('n', first.order.sides, first.order.baskets)} AS origin")
        path = walker.walk(chain, "n", leaving=range(len(chain.steps)) if walk else (), origin=origin)
        levels = "".join(f"{level}, " for level in path.levels)
        end = walker.key(path.end, chain.target)
        # A subquery for each node bounds the server's memory, and lists travel far faster than records.
        counted = f"WITH {levels}{', '.join([f'{end} AS end', *path.moment])}, walks WHERE end IS NOT NULL"
        moments = f"collect({path.moment[0]})" if path.moment else "[]"
        collected = f"RETURN {levels}collect(end) AS ends, {moments} AS moments, collect(walks) AS counts"
        lines += subquery(", ".join(["n", *origin]), [*path.lines, counted, collected])
        start = f"{walker.key('n', chain.source)}, [{''.join(origin)}] AS origins"
        query = "\n".join([*lines, f"RETURN {start}, [{levels[:-2]}], ends, moments, counts"])

        block_of = {together: number for number, together in enumerate(chain.allowed)}
        starts: list[Any] = []
        blocks, sizes, origins, arrivals, counts = [], [], [], [], array("d")
        ends: Any = array("q") if self.stored.keys(chain.target).dtype.kind == "i" else []
        types = "-".join(stop.type for stop in chain.stops)
        with track(f"Counting {types} in Neo4j", graph.size(chain.source) if rows is None else None) as advance:
            records = self.stored.connection.stream(query, **walker.parameters)
            for key, left, together, reached, arrived, walks in records:
                if not starts or starts[-1] != key:
                    checkpoint()
                    advance(1)
                starts.append(key)
                origins += left
                blocks.append(block_of[tuple(together)])
                sizes.append(len(reached))
                ends.extend(reached)
                arrivals += arrived
                counts.extend(walks)

        def rows_of(stop: Stop, keys: Any, moments: list[Any]) -> Array:
            nodes = self.stored.rows_of(stop.type, keys)
            return timeline(graph, stop.order).rows(nodes, np.array(moments, object)) if stop.order else nodes

        width = stop_size(graph, last)
        source = np.repeat(rows_of(first, starts, origins), sizes)
        target = rows_of(last, np.asarray(ends) if isinstance(ends, array) else ends, arrivals)
        known = (source != UNKNOWN) & (target != UNKNOWN)
        columns = np.repeat(np.array(blocks, np.int64), sizes) * width + target
        shape = stop_size(graph, first), width * len(chain.allowed)
        matrix = sp.csr_array((np.asarray(counts)[known], (source[known], columns[known])), shape=shape)
        return matrix if rows is None else matrix[rows]
