"""What a run has to publish, for the nodes that its data set holds now."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pathrec._progress import track
from pathrec._types import Array
from pathrec.algorithms.blocks import Threads, row_blocks
from pathrec.errors import InputError, choices
from pathrec.graph_schema.nodes import UNKNOWN, Nodes
from pathrec.models.base import RelatesItems, require
from pathrec.rules import Rules
from pathrec.runs import recommend, related
from pathrec.runs.audience import Audience
from pathrec.runs.record import now
from pathrec.runs.shaping import Shaper
from pathrec.store import publishing
from pathrec.store.attached.graph import AttachedGraph
from pathrec.store.graph import StoredGraph
from pathrec.store.publications import Kind, Part, Publication, reading_query

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)
_NODES_AT_ONCE = 2_000
Parts = dict[str, tuple[Part, publishing.Rows]]


@dataclass(frozen=True, eq=False)
class Results:
    """A run's answers. The methods refuse at once what the model lacks, and compute their rows when asked."""

    run: "Run"
    k: int
    users: Array  # the rows of those that the data set still holds
    items: Array
    shaper: Shaper

    def recommendations(self) -> Parts:
        run = self.run
        properties = ["rank", "score", "fallback", *(["rating"] if self.run.scorer.scale else [])]
        audience = Audience.of(run, run.users.ids[self.users], None, strict=True)
        lists = recommend.lists(run, audience, self.k, self.shaper, run.info.job.include_seen, "fallback", Threads())
        rows = (table.rename(columns={"user": "source", "item": "target"}) for table in lists)
        return {"recommendations": (Part("RECOMMENDED", run.users.type, run.items.type, properties), rows)}

    def similar(self) -> Parts:
        items = self.run.items
        require(self.run.scorer.model, RelatesItems)

        def rows() -> Iterator[pd.DataFrame]:
            with track("Finding similar items", len(self.items)) as advance:
                for block in row_blocks(len(self.items), 8 * self.k, most=_NODES_AT_ONCE):
                    ids = items.ids[self.items[block]]
                    table = related.related(self.run, ids, self.k, self.shaper, None)
                    yield table.rename(columns={"item": "target"})
                    advance(len(ids))

        return {"similar": (Part("SIMILAR", items.type, items.type, ["rank", "score"]), rows())}

    def weights(self) -> Parts:
        return self._tables("WEIGHTS", ["weights"])

    def embeddings(self) -> Parts:
        return self._tables("EMBEDDING", ["user_embeddings", "item_embeddings"])

    def _tables(self, kind: Kind, names: list[str]) -> Parts:
        tables = self.run.scorer.tables()
        if not tables.keys() & set(names):
            raise InputError(f"{self.run.info.model} has no {names[0].split('_')[-1]} to publish. Leave them out.")

        def rows(nodes: Nodes | None, held: Array, columns: Sequence[str], values: Array) -> Iterator[pd.DataFrame]:
            for block in row_blocks(len(held), 32 * len(columns), most=_NODES_AT_ONCE):
                lists = np.reshape(values, (-1, len(columns)))[held[block]].astype(float).tolist()
                named = {"names": [list(columns)] * len(lists), "weights": lists}
                source = nodes.ids[held[block]] if nodes else None
                yield pd.DataFrame({**(named if kind == "WEIGHTS" else {"vector": lists}), "source": source})

        owners = {"user": (self.run.users, self.users), "item": (self.run.items, self.items)}
        properties = ["names", "weights"] if kind == "WEIGHTS" else ["vector"]
        parts: Parts = {}
        for name in filter(tables.__contains__, names):
            per, columns, values = tables[name]
            nodes, held = owners.get(per, (None, np.arange(1)))
            part = Part(kind, nodes.type if nodes else None, None, properties)
            parts[name] = part, rows(nodes, held, columns, values)
        return parts


_PARTS: dict[str, Callable[[Results], Parts]] = {
    "recommendations": Results.recommendations,
    "weights": Results.weights,
    "similar": Results.similar,
    "embeddings": Results.embeddings,
}


def publish(
    graph: StoredGraph,
    run: "Run",
    *,
    name: str,
    tag: str,
    what: Sequence[str],
    k: int,
    **rules: Any,
) -> dict[str, Any]:
    for wanted in what or [""]:
        if wanted not in _PARTS:
            raise InputError(f"A run cannot publish {wanted!r}. {choices(wanted, _PARTS)}")
    users, items = _still_held(graph, run.users), _still_held(graph, run.items)
    shaper = Shaper.of(run, given := Rules.of(rules))
    shaper = replace(shaper, allowed=shaper.allowed & items)
    if not shaper.allowed.any():
        condition = repr(given.where) if given.where else "the rules"
        raise InputError(f"No item fits {condition}, so there is nothing to publish. Widen the condition.")
    results = Results(run, k, np.flatnonzero(users), np.flatnonzero(items), shaper)
    chosen = {key: part for wanted in what for key, part in _PARTS[wanted](results).items()}
    parts = {key: part for key, (part, _) in chosen.items()}
    publication = Publication(
        id=f"{name}@{uuid.uuid4().hex[:12]}",
        tag=tag,
        dataset=graph.name,
        run=name,
        created=now(),
        attached=isinstance(graph, AttachedGraph),
        parts=parts,
        cypher={key: reading_query(graph.name, tag, part, graph.binding) for key, part in parts.items()},
    )
    edges = publishing.publish(graph, publication, {key: rows for key, (_, rows) in chosen.items()})
    return {"tag": tag, "dataset": graph.name, "run": name, "edges": edges, "cypher": publication.cypher}


def _still_held(graph: StoredGraph, nodes: Nodes) -> Array:
    """A node that was forgotten since the training must not come back."""
    known = nodes.type in graph.schema.node_types
    held = graph.nodes(nodes.type).rows(nodes.ids) != UNKNOWN if known else np.zeros(len(nodes), bool)
    if not held.any():
        raise InputError(f"{graph.name!r} holds none of the run's {nodes.type} nodes. Name the right --dataset.")
    if not held.all():
        log.warning("%r lacks %d of the run's %s nodes, which are left out.", graph.name, (~held).sum(), nodes.type)
    return held
