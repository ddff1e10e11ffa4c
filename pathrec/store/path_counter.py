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
from pathrec.algorithms.path_counts import MatrixCounter
from pathrec.graph_schema.graph import Graph, View
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.graph_schema.path import Chain, Step, Stop
from pathrec.graph_schema.where import Where
from pathrec.store.cypher import literal, quote, subquery, where
from pathrec.store.graph import StoredGraph


@dataclass(frozen=True)
class Walk:
    """Clauses that leave a row for each `end` node and choice of `levels`, with the number of `walks` to it."""

    lines: list[str]
    end: str
    levels: list[str]  # a variable for each tied step


class Walker:
    """Writes the clauses of one query. Values become parameters, or with `inline` part of the text."""

    def __init__(self, stored: StoredGraph, graph: Graph, inline: bool = False) -> None:
        self.parameters: dict[str, Any] = {}
        self._stored, self._graph, self._inline = stored, graph, inline

    def value(self, value: Any) -> str:
        if self._inline:
            return literal(value)
        self.parameters[f"p{len(self.parameters)}"] = value
        return f"$p{len(self.parameters) - 1}"

    def key(self, node: str, node_type: str) -> str:
        return self._stored.binding.nodes[node_type].key_of(node)

    def start(self, node: str, stop: Stop, rows: Array | None = None) -> str:
        """A MATCH of the stop's nodes, or of some of them."""
        binding = self._stored.binding.nodes[stop.type]
        tests = self.tests(node, stop)
        if rows is not None:
            # An attached graph's ids may be integers, and are then its keys.
            held = self._stored.keys(stop.type) if binding.key == binding.id else self._stored.nodes(stop.type).ids
            tests.insert(0, f"{binding.id_of(node)} IN {self.value(held[rows].tolist())}")
        return f"MATCH {binding.pattern(node)}{where(tests)}"

    def tests(self, node: str, stop: Stop) -> list[str]:
        return [self._condition(node, stop.type, stop.where)] if stop.where else []

    def walk(
        self,
        chain: Chain,
        start: str,
        leaving: Container[int] = (),
        arriving: Container[int] = (),
        keep_last_edge: bool = False,
    ) -> Walk:
        """Follow the chain from the node `start`.

        The steps in `leaving` and `arriving` divide by the degree of the node that they leave or reach.
        With `keep_last_edge`, walks that end on different edges stay apart.
        """
        lines, node = [f"WITH {start}, 1 AS walks"], start
        levels: list[str] = []
        for at, step in enumerate(chain.steps):
            reached, level = f"{start}{at + 1}", f"{start}_level{at + 1}"
            before, after = chain.stops[at].type, chain.stops[at + 1].type
            if at in leaving:
                lines += self._divided(node, levels, step, before, after)
            lines += self._hop(node, reached, level, levels, step, before, chain.stops[at + 1])
            if at in chain.tied:
                levels = [*levels, level]
            last_edge = [node] if keep_last_edge and at == len(chain.steps) - 1 else []
            # From one node, the first hop reaches each neighbour once.
            lines.append(f"WITH {', '.join([*last_edge, reached, *levels])}, {'sum(walks) AS ' if at else ''}walks")
            if at in chain.tied and len(levels) > 1:
                allowed = [list(together) for together in chain.together(chain.tied[: len(levels)])]
                lines[-1] += f" WHERE [{', '.join(levels)}] IN {self.value(allowed)}"
            if at in arriving:
                lines += self._divided(reached, levels, step.reversed(), after, before)
            node = reached
        return Walk(lines, node, levels)

    def _hop(
        self, node: str, reached: str, level: str, levels: list[str], step: Step, before: str, stop: Stop
    ) -> list[str]:
        binding = self._stored.binding.relations[step.relation]
        hidden, changed = self._held_out(step, before, stop.type)
        own_key, other_key = f"toString({self.key(node, before)})", self.key(reached, stop.type)
        lines, tests = [], self.tests(reached, stop)
        if hidden:
            lines.append(f"WITH *, coalesce({self.value(hidden)}[{own_key}], []) AS hidden")
            tests.append(f"NOT {other_key} IN hidden")
        lines.append(f"MATCH {self._pattern(node, 'edge', reached, step, stop.type)}{where(tests)}")
        kept = ", ".join([node, reached, *levels, "walks"])
        if step.levels is None:
            return [*lines, f"WITH DISTINCT {kept}"] if binding.parallel else lines

        relation = self._graph.schema.relations[step.relation]
        weight = binding.weight_of("edge", relation)
        if binding.parallel:
            # The server adds up in another order, so its last digit may miss a level or the edge of a bin.
            known = self.value(list(relation.bins or relation.levels))
            lines.append(f"WITH {kept}, {weight} AS weight")
            weight = f"coalesce([near IN {known} WHERE abs(near - weight) <= 1e-14 * abs(near)][0], weight)"
        if changed:
            weight = f"coalesce({self.value(changed)}[{own_key}][toString({other_key})], {weight})"
        if (bins := relation.bins) is not None:
            binned = f"size([bin IN {self.value(list(bins))} WHERE bin <= {weight}])"
            weight = f"CASE WHEN NOT isNaN({weight}) THEN {binned} END"
        return [*lines, f"WITH {kept}, {weight} AS {level} WHERE {level} IN {self.value(list(step.levels))}"]

    def _divided(self, node: str, levels: Sequence[str], step: Step, node_type: str, other_type: str) -> list[str]:
        binding = self._stored.binding.relations[step.relation]
        if binding.parallel or binding.foreign:
            pattern = self._pattern(node, "", "other", step, other_type)
            degree = f"COUNT {{ MATCH {pattern} RETURN DISTINCT other }}"
        else:
            degree = f"COUNT {{ {self._pattern(node, '', '', step, other_type)} }}"
        if hidden := self._held_out(step, node_type, other_type)[0]:
            lost = self.value({key: len(others) for key, others in hidden.items()})
            degree += f" - coalesce({lost}[toString({self.key(node, node_type)})], 0)"
        kept = ", ".join([node, *levels])
        return [
            f"WITH {kept}, walks, {degree} AS degree WHERE degree > 0",
            f"WITH {kept}, 1.0 * walks / degree AS walks",
        ]

    def _pattern(self, node: str, edge: str, reached: str, step: Step, reached_type: str) -> str:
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
        for own, other, _ in self._directed(step, before, after, stored.source[gone], stored.target[gone]):
            hidden.setdefault(own, []).append(other)
        changed: dict[str, Any] = {}
        if stored.weight is not None and visible.weight is not None:
            moved = visible.take((stored.weight[place] != visible.weight) & ~np.isnan(visible.weight))
            assert moved.weight is not None
            for own, other, at in self._directed(step, before, after, moved.source, moved.target):
                changed.setdefault(own, {})[str(other)] = float(moved.weight[at])
        return hidden, changed

    def _directed(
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
        if self.stored.binding.twins:
            return MatrixCounter().count(graph, chain, walk, rows)
        walker = Walker(self.stored, graph)
        match = walker.start("n", chain.stops[0], rows)
        path = walker.walk(chain, "n", leaving=range(len(chain.steps)) if walk else ())
        levels = "".join(f"{level}, " for level in path.levels)
        end = walker.key(path.end, chain.target)
        # A subquery for each node bounds the server's memory, and lists travel far faster than records.
        counted = f"WITH {levels}{end} AS end, walks WHERE end IS NOT NULL"
        collected = f"RETURN {levels}collect(end) AS ends, collect(walks) AS counts"
        returned = f"RETURN {walker.key('n', chain.source)}, [{levels[:-2]}], ends, counts"
        query = "\n".join([match, *subquery("n", [*path.lines, counted, collected]), returned])

        block_of = {together: number for number, together in enumerate(chain.allowed)}
        starts: list[Any] = []
        blocks, sizes, counts = [], [], array("d")
        ends: Any = array("q") if self.stored.keys(chain.target).dtype.kind == "i" else []
        types = "-".join(stop.type for stop in chain.stops)
        with track(f"Counting {types} in Neo4j", graph.size(chain.source) if rows is None else None) as advance:
            for start, together, reached, walks in self.stored.connection.stream(query, **walker.parameters):
                if not starts or starts[-1] != start:
                    checkpoint()
                    advance(1)
                starts.append(start)
                blocks.append(block_of[tuple(together)])
                sizes.append(len(reached))
                ends.extend(reached)
                counts.extend(walks)
        self.stored.check_unchanged()

        width = graph.size(chain.target)
        source = np.repeat(self.stored.rows_of(chain.source, starts), sizes)
        target = self.stored.rows_of(chain.target, np.asarray(ends) if isinstance(ends, array) else ends)
        known = (source != UNKNOWN) & (target != UNKNOWN)
        columns = np.repeat(np.array(blocks, np.int64), sizes) * width + target
        shape = graph.size(chain.source), width * len(chain.allowed)
        matrix = sp.csr_array((np.asarray(counts)[known], (source[known], columns[known])), shape=shape)
        return matrix if rows is None else matrix[rows]
