"""Questions along meta paths, each on one snapshot of the path counts."""

import itertools
import logging
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pathrec._progress import track
from pathrec.algorithms.blocks import running
from pathrec.algorithms.events import stop_nodes
from pathrec.algorithms.exploration import estimator, joiner
from pathrec.algorithms.instances import as_counts, counts_between, edge_values, instances, walk_weights
from pathrec.algorithms.measures import check_measure, measures_for
from pathrec.algorithms.node_scores import node_scores
from pathrec.algorithms.path_costs import check_counts
from pathrec.algorithms.path_counts import PathCounts
from pathrec.algorithms.similarity import best
from pathrec.api.results import FromExamples, Joining, LabelledMatrix, PathInfo, Subgraph, Why
from pathrec.errors import InputError, NotFoundError, choices
from pathrec.graph_schema import lookup
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.listing import continuations, list_paths, with_equal_ends, with_order
from pathrec.graph_schema.lookup import find_node
from pathrec.graph_schema.nodes import Nodes, as_id
from pathrec.graph_schema.path import MetaPath
from pathrec.graph_schema.readings import reading
from pathrec.graph_schema.scanner import spelled_name
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import spell_atomic, spelled_step
from pathrec.graph_schema.where import Where, parse_where

log = logging.getLogger(__name__)

Engines = Mapping[str, PathCounts]
Paths = str | Sequence[str] | Mapping[str, float]
_LISTED = {"path": "str", "reading": "str", "steps": "int64", "atomic": "int64", "pathsim": "bool"}
_ESTIMATED = {"reached": "float64", "cost": "int64", "megabytes": "float64"}
_COUNT_BYTES = 12
_THROUGH = 10
MAX_NODES = 100
_LONGEST_FROM_EXAMPLES = 8


class PathQueries:
    """The part of `Dataset` that asks along meta paths."""

    def __init__(self, current: Callable[[], Engines]) -> None:
        # Asked before each question, so that a data set that changed gives fresh answers.
        # The first engine is the default.
        self._current = current

    def paths(self, source: str | None = None, target: str | None = None, max_length: int = 4) -> pd.DataFrame:
        """The meta paths from one node type to another (by default any), shortest first.

        `reached` is the share of the end type's nodes that a node reaches, `cost` the number of edges that counting
        the path follows, and `megabytes` the size of its kept counts. All three are estimated from 64 nodes.
        """
        counts = self._counts("matrix")
        schema, estimate = counts.graph.schema, estimator(counts)
        paths = _listed_paths(schema, source, target, max_length)
        rows = []
        with track("Estimating paths", len(paths)) as advance:
            for path in paths:
                chain = path.chain
                reached, edges, held = estimate(chain)
                facts = len(chain.steps), chain.atomic_count, "pathsim" in measures_for(chain)
                rows.append((path.short, reading(schema, path), *facts, reached, edges, held * _COUNT_BYTES / 2**20))
                advance(1)
        return pd.DataFrame(rows, columns=[*_LISTED, *_ESTIMATED]).astype(_LISTED | _ESTIMATED)

    def path(self, path: str) -> PathInfo:
        """Check a path, and describe it. Nothing is counted."""
        counts = self._counts()
        parsed, schema = counts.path(path), counts.graph.schema
        chain = parsed.chain
        return PathInfo(
            parsed.short,
            parsed.long,
            reading(schema, parsed),
            [stop.type for stop in chain.stops],
            [step.relation for step in chain.steps],
            [spell_atomic(schema, chain, levels) for levels in chain.atomic()],
            list(measures_for(chain)),
            *_outline(parsed),
        )

    def next_steps(self, text: str = "") -> pd.DataFrame:
        """The valid ways to go on with a partly typed path. `levels` are those that the new step may select."""
        schema = self._graph.schema
        rows: list[tuple[str, str, str | None, int, list[str]]] = []
        for longer, node_type, step in continuations(schema, text):
            if step is None:
                rows.append((longer, node_type, None, 0, []))
            else:
                relation = schema.relations[step.relation]
                levels = [spelled_level(level, relation) for level in relation.levels]
                rows.append((longer, node_type, step.relation, step.direction, levels))
        return pd.DataFrame(rows, columns=["text", "type", "relation", "direction", "levels"])

    def similar(
        self,
        path: Paths,
        node: object,
        k: int = 10,
        *,
        measure: str = "pathsim",
        where: str | None = None,
        engine: str | None = None,
    ) -> pd.DataFrame:
        """The k nodes most like `node` (an id, or else a name) along a path: rows of id, name and score.

        Several paths, as a list or with weights in a dict, give their weighted mean and a column for each.
        `where` is a condition on the results' properties.
        """
        counts = self._counts(engine)
        paths, rows, only = _question(counts, path, node, k, measure, where)
        chain, fades = paths[0][0].chain, any(one.chain.fades for one, _ in paths)
        each = [np.sum([node_scores(counts, one, measure, row) for row in rows], axis=0) for one, _ in paths]
        scores = np.array([share for _, share in paths]) @ np.array(each)
        if only is not None:
            scores[~only.mask(counts.graph.properties(chain.target))] = 0
        if chain.source == chain.target:
            scores[rows] = 0
        nodes = counts.graph.nodes(chain.target)
        top = best(scores, k, nodes, fades)
        columns = {"id": nodes.ids[top], "name": nodes.names[top], "score": scores[top]}
        if len(paths) > 1:
            columns |= {one.short: values[top] for (one, _), values in zip(paths, each, strict=True)}
        elif measure == "count":
            columns["score"] = as_counts(scores[top], fades)
        return pd.DataFrame(columns)

    def cypher(
        self, path: Paths, node: object, k: int = 10, *, measure: str = "pathsim", where: str | None = None
    ) -> str:
        """One query that gives the ids, names and scores of `similar` when pasted into Neo4j Browser."""
        from pathrec.store.graph import StoredGraph
        from pathrec.store.path_query import similar_query

        counts = self._counts("cypher")
        assert isinstance(counts.graph, StoredGraph)
        paths, rows, only = _question(counts, path, node, k, measure, where)
        k = min(k, counts.graph.size(paths[0][0].chain.target))  # Cypher's integers have 64 bits
        return similar_query(counts.graph, [(one.chain, share) for one, share in paths], rows, measure, k, only)

    def why(
        self, path: str, node: object, other: object, *, measure: str = "pathsim", engine: str | None = None
    ) -> Why:
        """The score of two nodes along a path, with the count of each atomic path and the nodes in the middle."""
        counts = self._counts(engine)
        parsed, graph = counts.path(path), counts.graph
        chain = parsed.chain
        sources, targets = graph.nodes(chain.source), graph.nodes(chain.target)
        source, target = find_node(sources, node), find_node(targets, other)
        score = node_scores(counts, parsed, measure, source)[target]
        by_path, by_middle = counts_between(counts, chain, source, target)
        names = [spell_atomic(graph.schema, chain, levels) for levels in chain.atomic()]
        stop = chain.stops[len(chain.steps) // 2]
        middle = graph.nodes(stop.type)
        by_middle = np.bincount(stop_nodes(graph, stop), by_middle, len(middle))
        top = best(by_middle, _THROUGH, middle, chain.fades)[: None if len(chain.steps) > 1 else 0]
        through = {"type": middle.type, "id": middle.ids[top], "name": middle.names[top]}
        return Why(
            parsed.short,
            reading(graph.schema, parsed),
            measure,
            sources.ids[source],
            sources.names[source],
            targets.ids[target],
            targets.names[target],
            float(score),
            pd.DataFrame({"path": names, "count": as_counts(by_path, chain.fades)}),
            pd.DataFrame({**through, "count": as_counts(by_middle[top], chain.fades)}),
        )

    def paths_between(
        self,
        node: object,
        other: object,
        source: str | None = None,
        target: str | None = None,
        max_length: int = 4,
        k: int = 10,
    ) -> Joining:
        """The k paths that best join two nodes. `source` and `target` are their types, if the ids leave a doubt.

        Paths are ranked by `lift`: how many times likelier a walk from `node` is to end at `other` than a walk from
        any node of its type.
        """
        counts = self._counts("matrix")
        check_whole("k", k)
        graph, schema = counts.graph, counts.graph.schema
        sources, start = _of_any_type(graph, node, source, schema.main.source)
        targets, end = _of_any_type(graph, other, target, sources.type)
        paths = _listed_paths(schema, sources.type, targets.type, max_length)
        measure = joiner(counts, start, end)
        joining = [(path, pair) for path in paths if (pair := measure(path.chain)).instances]
        # Stable, so the shorter of two equal paths comes first.
        joining = sorted(joining, key=lambda found: -round(found[1].lift, 9))[:k]
        instances, pcrw, lift = np.array([pair for _, pair in joining]).reshape(-1, 3).T
        columns = {"path": pd.array([path.short for path, _ in joining], "str"), "count": as_counts(instances)}
        readings = pd.array([reading(schema, path) for path, _ in joining], "str")
        table = pd.DataFrame({**columns, "pcrw": pcrw, "lift": lift, "reading": readings})
        return Joining(_described(sources, start), _described(targets, end), table)

    def from_examples(
        self,
        examples: Iterable[Any],
        source: str | None = None,
        target: str | None = None,
        max_length: int = 4,
        k: int = 10,
    ) -> FromExamples:
        """The weighted paths that join some nodes, or some pairs of nodes, that belong together; and k more like them.

        `source` is the type of the nodes or of each pair's first, and `target` that of its second, if there is a doubt.
        """
        # Imported here: its kernels are slow to load.
        from pathrec.models.rules.examples import Examples

        graph = self._graph
        check_whole("k", k)
        check_whole("max_length", max_length)
        given = [examples] if isinstance(examples, str) else list(examples)
        ends = [tuple(one) if isinstance(one, tuple | list | np.ndarray) else (one,) for one in given]
        if {len(one) for one in ends} not in ({1}, {2}) or len(ends) > MAX_NODES:
            raise InputError(f"Give either nodes or pairs of nodes, from 2 to {MAX_NODES} of them.")
        if max_length > _LONGEST_FROM_EXAMPLES:
            raise InputError(f"Paths from examples have at most {_LONGEST_FROM_EXAMPLES} steps, not {max_length}.")
        columns, main = list(zip(*ends, strict=True)), graph.schema.main
        tables = [
            _of_any_type(graph, column[0], named, usual)[0]
            for column, named, usual in zip(columns, (source, target), (main.source, main.target), strict=False)
        ]
        rows = [[find_node(nodes, one) for one in column] for nodes, column in zip(tables, columns, strict=True)]
        distinct, sources, targets = np.unique(np.column_stack(rows), axis=0), tables[0], tables[-1]
        if len(distinct) < 2:
            raise InputError("Give at least two different examples. For one pair, `pathrec why` lists the paths.")
        one_set = len(tables) == 1
        pairs = np.array(list(itertools.permutations(distinct[:, 0], 2))) if one_set else distinct
        found = Examples(graph, (sources.type, targets.type), pairs, one_set, max_length)
        if one_set:
            scores = np.mean([found.scores(row) for row in distinct[:, 0].tolist()], axis=0, dtype=float)
            scores[distinct[:, 0]] = 0
            top = best(scores, k, sources)
            more = {"id": sources.ids[top], "name": sources.names[top], "score": scores[top]}
        else:
            (first, second), scores = found.more_pairs(k)
            top = np.lexsort((targets.id_rank[second], sources.id_rank[first], -scores))[:k]
            more = {"id": sources.ids[first[top]], "name": sources.names[first[top]], "other": targets.ids[second[top]]}
            more |= {"other_name": targets.names[second[top]], "score": scores[top].astype(float)}
        return FromExamples(pd.DataFrame(list(found.weights.items()), columns=["path", "weight"]), pd.DataFrame(more))

    def subgraph(self, path: str, node: object, other: object, max_nodes: int = 30) -> Subgraph:
        """The nodes and edges of the walks between two nodes; if they are too many, of those by the busiest middles."""
        check_whole("max_nodes", max_nodes)
        engines = self._current()
        counts = next(iter(engines.values()))
        parsed, graph = counts.path(path), counts.graph
        chain = parsed.chain
        stops = [graph.nodes(stop.type) for stop in chain.stops]
        source, target = find_node(stops[0], node), find_node(stops[-1], other)
        by_middle = counts_between(counts, chain, source, target)[1]
        cut, node_of = len(chain.steps) // 2, [stop_nodes(graph, stop) for stop in chain.stops]
        busiest = best(np.bincount(node_of[cut], by_middle, len(stops[cut])), max_nodes, stops[cut], chain.fades)
        # Their rows, in their order: at an ordered stop a node has several.
        place = np.where(by_middle > 0, pd.Index(busiest).get_indexer(pd.Index(node_of[cut])), -1)
        middles = np.argsort(place, kind="stable")[(place < 0).sum() :][:max_nodes]
        walks = instances(engines["matrix"], chain, source, target, middles, max_nodes)
        shown = walk_weights(engines["matrix"], chain, walks).sum()
        totals = as_counts(np.array([shown, by_middle.sum()]), chain.fades)
        walks = np.column_stack([nodes[rows] for nodes, rows in zip(node_of, walks.T, strict=True)])
        nodes, edges = [], []
        for at, stop in enumerate(stops):
            rows = pd.unique(walks[:, at])
            nodes.append(pd.DataFrame({"stop": at, "type": stop.type, "id": stop.ids[rows], "name": stop.names[rows]}))
        for at, step in enumerate(chain.steps):
            leaving, reached = np.unique(walks[:, at : at + 2], axis=0).T
            order = np.lexsort((stops[at + 1].id_rank[reached], stops[at].id_rank[leaving]))
            leaving, reached = leaving[order], reached[order]
            ends = {"step": at, "source": stops[at].ids[leaving], "target": stops[at + 1].ids[reached]}
            values = edge_values(graph, step, leaving, reached)
            edges.append(pd.DataFrame(ends).assign(relation=step.relation, direction=step.direction, value=values))
        tables = [pd.concat(parts, ignore_index=True) for parts in (nodes, edges)]
        return Subgraph(parsed.short, tables[0], tables[1], *totals.tolist())

    def counts(self, path: str, node: object = None, *, engine: str | None = None) -> dict[str, LabelledMatrix]:
        """The instances of each atomic path, from one node or from all."""
        counts = self._counts(engine)
        chain, graph = counts.path(path).chain.all_tied(), counts.graph
        sources, targets = graph.nodes(chain.source), graph.nodes(chain.target)
        rows = sources.id_order if node is None else np.array([find_node(sources, node)])
        # Each atomic path's matrix has an index for every row and column, however empty.
        check_counts(graph, chain, len(chain.allowed) * max(len(rows), len(targets)), "atomic paths of")
        matrix = (counts.count(chain)[rows] if node is None else counts.count_from(chain, rows)).tocsc(copy=True)
        matrix.data = as_counts(matrix.data, chain.fades)
        width = len(targets)
        return {
            spell_atomic(graph.schema, chain, levels): LabelledMatrix(
                matrix[:, number * width + targets.id_order].tocsr(), sources.ids[rows], targets.ids[targets.id_order]
            )
            for number, levels in enumerate(chain.atomic())
        }

    def matrix(
        self,
        path: str,
        *,
        measure: str = "pathsim",
        k: int | None = None,
        engine: str | None = None,
        scheduler: str | None = None,
    ) -> LabelledMatrix:
        """The scores of all pairs of nodes; with k, only each node's k best among the others.

        With `scheduler`, the blocks of rows are computed on that Dask cluster.
        """
        counts = self._counts(engine)
        parsed = counts.path(path)
        if k is not None:
            check_whole("k", k)
        sources, targets = counts.graph.nodes(parsed.chain.source), counts.graph.nodes(parsed.chain.target)
        similarity = counts.similarity(parsed, measure).in_id_order(sources, targets)
        with running(scheduler) as blocks:
            matrix = similarity.neighbours(k, blocks, keep_self=k is None or sources.type != targets.type)
        if measure == "count":
            matrix.data = as_counts(matrix.data, parsed.chain.fades)
        return LabelledMatrix(matrix, sources.ids[sources.id_order], targets.ids[targets.id_order])

    def _counts(self, engine: str | None = None) -> PathCounts:
        """Path counts on the data as it is now. One question should use one such snapshot throughout."""
        engines = self._current()
        if engine is None:
            return next(iter(engines.values()))
        if engine == "cypher" and engine not in engines:
            raise InputError("A data set in memory has no database. Use the matrix engine, or load it into Neo4j.")
        if engine not in engines:
            raise InputError(f"There is no engine {engine!r}. {choices(engine, engines)}")
        return engines[engine]

    @property
    def _graph(self) -> Graph:
        return self._counts().graph


def _listed_paths(schema: Schema, source: str | None, target: str | None, max_length: int) -> Sequence[MetaPath]:
    return with_order(schema, with_equal_ends(schema, list_paths(schema, source, target, max_length)))


def _outline(parsed: MetaPath) -> tuple[list[dict[str, Any]], list[dict[str, Any]], str | None]:
    """A path's stops, its steps with what stands in their brackets, and its conditions."""
    rest, stops, steps = parsed.long, [], []
    for stop, step in zip(parsed.chain.stops, [*parsed.chain.steps, None], strict=True):
        where = str(stop.where) if stop.where else None
        stops.append({"type": stop.type, "where": where})
        rest = rest.removeprefix(spelled_name(stop.type) + (f"{{{where}}}" if where else ""))
        if step:
            before, _, after = spelled_step(step, "\0").rpartition("\0")
            found = re.match(rf"{re.escape(before)}(?:\(([^()]*)\))?{re.escape(after)}", rest)
            assert found
            steps.append({"relation": step.relation, "direction": step.direction, "selector": found[1]})
            rest = rest[found.end() :]
    return stops, steps, rest.removeprefix("|") or None


def _question(
    counts: PathCounts, path: Paths, node: object, k: int, measure: str, where: str | None
) -> tuple[list[tuple[MetaPath, float]], list[int], Where | None]:
    """The checked parts of a question: paths with shares that add up to 1, the nodes' rows, and the condition."""
    check_whole("k", k)
    weights = path if isinstance(path, Mapping) else dict.fromkeys([path] if isinstance(path, str) else path, 1.0)
    total = sum(weights.values())
    if not 0 < total < math.inf or min(weights.values()) < 0:
        raise InputError("Give at least one path, with weights that are not negative and not all zero.")
    paths = [(counts.path(text), weight / total) for text, weight in weights.items()]
    first, schema = paths[0][0], counts.graph.schema
    for one, _ in paths:
        check_measure(one, measure, schema)
        if (one.chain.source, one.chain.target) != (first.chain.source, first.chain.target):
            raise InputError(f"{first} and {one} cannot be mixed: they must begin and end at the same node types.")
    only = None if where is None else parse_where(where, schema.node_types[first.chain.target])
    wanted = list(node) if isinstance(node, Iterable) and not isinstance(node, str | bytes) else [node]
    if not 0 < len(wanted) <= MAX_NODES:
        raise InputError(f"Give from 1 to {MAX_NODES} nodes, not {len(wanted):,}.")
    nodes = counts.graph.nodes(first.chain.source)
    return paths, sorted({find_node(nodes, one) for one in wanted}), only


def check_whole(name: str, value: int) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")


def _described(nodes: Nodes, row: int) -> dict[str, str]:
    return {"type": nodes.type, "id": nodes.ids[row], "name": nodes.names[row]}


def _of_any_type(graph: Graph, wanted: object, given: str | None, likeliest: str) -> tuple[Nodes, int]:
    if given is not None:
        nodes = graph.nodes(graph.schema.node_type(given).name)
        return nodes, find_node(nodes, wanted)
    text = as_id(wanted)
    types = [graph.nodes(name) for name in dict.fromkeys([likeliest, *graph.schema.node_types])]
    # Ids repeat across types, so the likeliest type wins; part of a name must fit one type alone.
    if fitting := [nodes for nodes in types if lookup.exact_rows(nodes, text)]:
        if others := ", ".join(nodes.type for nodes in fitting[1:]):
            log.info("Taking %r for a node of type %s. Name the type if you mean: %s.", text, fitting[0].type, others)
        return fitting[0], find_node(fitting[0], text)
    parts = [(nodes, rows) for nodes in types if (rows := lookup.partial_rows(nodes, text))]
    if len(parts) == 1:
        return parts[0][0], find_node(parts[0][0], text)
    near = parts or [(n, rows) for n in types if (rows := lookup.search(n, text)[0].tolist())]
    lists = "".join(f"\n{nodes.type}:{lookup.listed(nodes, rows)}" for nodes, rows in near)
    if parts:
        raise InputError(f"{text!r} fits nodes of several types. Give an id, or name the type.{lists}")
    raise NotFoundError(f"No node has the id or name {text!r}.{' Did you mean:' if lists else ''}{lists}")
