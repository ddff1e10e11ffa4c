"""Finding nodes and paths: what comes before a question along one path."""

import logging

import numpy as np
import pandas as pd

from pathrec._progress import track
from pathrec.algorithms.atomic_counts import as_counts
from pathrec.algorithms.following import estimator, joiner
from pathrec.algorithms.measures import measures_for
from pathrec.api.dataset_base import DatasetBase
from pathrec.api.path_results import Joining, PathInfo, check_whole, labelled
from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema import lookup
from pathrec.graph_schema.completion import continuations
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.listing import list_paths, with_equal_ends
from pathrec.graph_schema.nodes import Nodes, as_id
from pathrec.graph_schema.plain_words import reading
from pathrec.graph_schema.spelling import spell_atomic

log = logging.getLogger(__name__)

_LISTED = {"path": "str", "reading": "str", "steps": "int64", "atomic": "int64", "pathsim": "bool"}
_ESTIMATED = {"reached": "float64", "cost": "int64", "megabytes": "float64"}
_COUNT_BYTES = 12


class Exploring(DatasetBase):
    def paths(self, source: str | None = None, target: str | None = None, max_length: int = 4) -> pd.DataFrame:
        """The meta paths from one node type to another (by default any), shortest first.

        `reached` is the share of the end type's nodes that a node reaches, `cost` the number of edges that counting
        the path follows, and `megabytes` the size of its kept counts. All three are estimated from 64 nodes.
        """
        counts = self._counts("matrix")
        schema, estimate = counts.graph.schema, estimator(counts)
        paths = with_equal_ends(schema, list_paths(schema, source, target, max_length))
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

    def find(self, node_type: str, text: object = "", k: int = 10) -> pd.DataFrame:
        """Up to k nodes with this id or these parts of a name, in any letter case; else near misses, marked `near`."""
        check_whole("k", k)
        graph, wanted = self._graph, as_id(text)
        nodes = graph.nodes(graph.schema.node_type(node_type).name)
        found = lookup.search(nodes, wanted) if wanted.strip() else list(range(len(nodes))[:k])
        rows = (found or lookup.near_misses(nodes, wanted))[:k]
        return pd.DataFrame({"id": nodes.ids[rows], "name": nodes.names[rows]}, dtype="str").assign(near=not found)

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
        check_whole("k", k)
        counts = self._counts("matrix")
        graph, schema = counts.graph, counts.graph.schema
        sources, start = _of_any_type(graph, node, source, schema.main.source)
        targets, end = _of_any_type(graph, other, target, sources.type)
        paths = with_equal_ends(schema, list_paths(schema, sources.type, targets.type, max_length))
        measure = joiner(counts, start, end)
        joining = [(path, pair) for path in paths if (pair := measure(path.chain)).instances]
        # Stable, so the shorter of two equal paths comes first.
        joining = sorted(joining, key=lambda found: -round(found[1].lift, 9))[:k]
        instances, pcrw, lift = np.array([pair for _, pair in joining]).reshape(-1, 3).T
        words = [(path.short, reading(schema, path)) for path, _ in joining]
        table = pd.DataFrame(words, columns=["path", "reading"], dtype="str")
        table = table.assign(count=as_counts(instances), pcrw=pcrw, lift=lift)[
            ["path", "count", "pcrw", "lift", "reading"]
        ]
        ends = [
            {"type": n.type, "id": n.ids[row], "name": n.names[row]} for n, row in [(sources, start), (targets, end)]
        ]
        return Joining(ends[0], ends[1], table)

    def _repr_html_(self) -> str:
        from pathrec.api.notebook import dataset_html

        return dataset_html(self._graph)


def found_row(nodes: Nodes, wanted: object) -> int:
    """The node's row, with a note if only part of its name was given."""
    row = lookup.find_node(nodes, wanted)
    if (text := as_id(wanted)) not in (nodes.ids[row], nodes.names[row]):
        log.info("Taking %r for %s %s.", text, nodes.type, labelled(nodes.ids[row], nodes.names[row]))
    return row


def _of_any_type(graph: Graph, wanted: object, given: str | None, likeliest: str) -> tuple[Nodes, int]:
    if given is not None:
        nodes = graph.nodes(graph.schema.node_type(given).name)
        return nodes, found_row(nodes, wanted)
    text = as_id(wanted)
    types = [graph.nodes(name) for name in dict.fromkeys([likeliest, *graph.schema.node_types])]
    # Ids repeat across types, so the likeliest type wins; part of a name must fit one type alone.
    if fitting := [nodes for nodes in types if lookup.exact_rows(nodes, text)]:
        if others := ", ".join(nodes.type for nodes in fitting[1:]):
            log.info("Taking %r for a node of type %s. Name the type if you mean: %s.", text, fitting[0].type, others)
        return fitting[0], found_row(fitting[0], text)
    parts = [(nodes, rows) for nodes in types if (rows := lookup.partial_rows(nodes, text))]
    if len(parts) == 1:
        return parts[0][0], found_row(parts[0][0], text)
    near = parts or [(n, rows) for n in types if (rows := lookup.search(n, text) or lookup.near_misses(n, text))]
    lists = "".join(f"\n{nodes.type}:{lookup.listed(nodes, rows)}" for nodes, rows in near)
    if parts:
        raise InputError(f"{text!r} fits nodes of several types. Give an id, or name the type.{lists}")
    raise NotFoundError(f"No node has the id or name {text!r}.{' Did you mean:' if lists else ''}{lists}")
