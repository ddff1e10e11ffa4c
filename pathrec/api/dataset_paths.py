"""Questions along meta paths."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pathrec.algorithms.atomic_counts import as_counts, counts_between
from pathrec.algorithms.blocks import running
from pathrec.algorithms.instances import edge_values, instances
from pathrec.algorithms.measures import check_measure
from pathrec.algorithms.node_scores import node_scores
from pathrec.algorithms.path_costs import check_counts
from pathrec.algorithms.path_counts import PathCounts
from pathrec.algorithms.similarity import best
from pathrec.api.dataset_exploring import Exploring, found_row
from pathrec.api.path_results import LabelledMatrix, Subgraph, Why, check_whole
from pathrec.errors import InputError
from pathrec.graph_schema.path import MetaPath
from pathrec.graph_schema.plain_words import reading
from pathrec.graph_schema.spelling import spell_atomic
from pathrec.graph_schema.where import Where, parse_where

Paths = str | Sequence[str] | Mapping[str, float]
_THROUGH = 10


class PathQueries(Exploring):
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
        paths, row, only = _question(counts, path, node, k, measure, where)
        chain = paths[0][0].chain
        each = [node_scores(counts, one, measure, row) for one, _ in paths]
        scores = np.array([share for _, share in paths]) @ np.array(each)
        if only is not None:
            scores[~only.mask(counts.graph.properties(chain.target))] = 0
        if chain.source == chain.target:
            scores[row] = 0
        top, nodes = best(scores, k), counts.graph.nodes(chain.target)
        columns = {"id": nodes.ids[top], "name": nodes.names[top], "score": scores[top]}
        if len(paths) > 1:
            columns |= {one.short: values[top] for (one, _), values in zip(paths, each, strict=True)}
        elif measure == "count":
            columns["score"] = as_counts(scores[top])
        return pd.DataFrame(columns)

    def cypher(
        self, path: Paths, node: object, k: int = 10, *, measure: str = "pathsim", where: str | None = None
    ) -> str:
        """One query that gives the ids, names and scores of `similar` when pasted into Neo4j Browser."""
        from pathrec.store.graph import StoredGraph
        from pathrec.store.path_query import similar_query

        counts = self._counts("cypher")
        assert isinstance(counts.graph, StoredGraph)
        paths, row, only = _question(counts, path, node, k, measure, where)
        k = min(k, counts.graph.size(paths[0][0].chain.target))  # Cypher's integers have 64 bits
        return similar_query(counts.graph, [(one.chain, share) for one, share in paths], row, measure, k, only)

    def why(
        self, path: str, node: object, other: object, *, measure: str = "pathsim", engine: str | None = None
    ) -> Why:
        """The score of two nodes along a path, with the count of each atomic path and the nodes in the middle."""
        counts = self._counts(engine)
        parsed, graph = counts.path(path), counts.graph
        chain = parsed.chain
        sources, targets = graph.nodes(chain.source), graph.nodes(chain.target)
        source, target = found_row(sources, node), found_row(targets, other)
        score = node_scores(counts, parsed, measure, source)[target]
        by_path, by_middle = counts_between(counts, chain, source, target)
        names = [spell_atomic(graph.schema, chain, levels) for levels in chain.atomic()]
        middle = graph.nodes(chain.stops[len(chain.steps) // 2].type)
        top = best(by_middle, _THROUGH)[: None if len(chain.steps) > 1 else 0]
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
            pd.DataFrame({"path": names, "count": as_counts(by_path)}),
            pd.DataFrame({**through, "count": as_counts(by_middle[top])}),
        )

    def subgraph(self, path: str, node: object, other: object, max_nodes: int = 30) -> Subgraph:
        """The nodes and edges of the walks between two nodes; if they are too many, of those by the busiest middles."""
        check_whole("max_nodes", max_nodes)
        engines = self._current()
        counts = next(iter(engines.values()))
        parsed, graph = counts.path(path), counts.graph
        chain = parsed.chain
        stops = [graph.nodes(stop.type) for stop in chain.stops]
        source, target = found_row(stops[0], node), found_row(stops[-1], other)
        by_middle = counts_between(counts, chain, source, target)[1]
        walks = instances(engines["matrix"], chain, source, target, best(by_middle, max_nodes), max_nodes)
        nodes, edges = [], []
        for at, stop in enumerate(stops):
            rows = pd.unique(walks[:, at])
            nodes.append(pd.DataFrame({"stop": at, "type": stop.type, "id": stop.ids[rows], "name": stop.names[rows]}))
        for at, step in enumerate(chain.steps):
            leaving, reached = np.unique(walks[:, at : at + 2], axis=0).T
            ends = {"step": at, "source": stops[at].ids[leaving], "target": stops[at + 1].ids[reached]}
            values = edge_values(graph, step, leaving, reached)
            edges.append(pd.DataFrame(ends).assign(relation=step.relation, direction=step.direction, value=values))
        tables = [pd.concat(parts, ignore_index=True) for parts in (nodes, edges)]
        return Subgraph(parsed.short, tables[0], tables[1], len(walks), int(by_middle.sum()))

    def counts(self, path: str, node: object = None, *, engine: str | None = None) -> dict[str, LabelledMatrix]:
        """The instances of each atomic path, from one node or from all."""
        counts = self._counts(engine)
        chain, graph = counts.path(path).chain.all_tied(), counts.graph
        sources, targets = graph.nodes(chain.source), graph.nodes(chain.target)
        rows = np.arange(len(sources)) if node is None else np.array([found_row(sources, node)])
        # Each atomic path's matrix has an index for every row and column, however empty.
        check_counts(graph, chain, len(chain.allowed) * max(len(rows), len(targets)), "atomic paths of")
        matrix = (counts.count(chain) if node is None else counts.count_from(chain, rows)).tocsc(copy=True)
        matrix.data = as_counts(matrix.data)
        width = len(targets)
        return {
            spell_atomic(graph.schema, chain, levels): LabelledMatrix(
                matrix[:, number * width : (number + 1) * width].tocsr(), sources.ids[rows], targets.ids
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
        similarity = counts.similarity(parsed, measure)
        ends = parsed.chain.source, parsed.chain.target
        with running(scheduler) as blocks:
            matrix = similarity.neighbours(k, blocks, keep_self=k is None or ends[0] != ends[1])
        if measure == "count":
            matrix.data = as_counts(matrix.data)
        return LabelledMatrix(matrix, *(counts.graph.nodes(end).ids for end in ends))


def _question(
    counts: PathCounts, path: Paths, node: object, k: int, measure: str, where: str | None
) -> tuple[list[tuple[MetaPath, float]], int, Where | None]:
    """The checked parts of a question: paths with shares that add up to 1, the node's row, and the condition."""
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
    return paths, found_row(counts.graph.nodes(first.chain.source), node), only
