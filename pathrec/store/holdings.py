"""What a data set holds, as far as loads and appends must know: its ids and bands, and the files that made it.

A `Comparison` finds what a load would drop of it. Changed values are no loss.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.edges import Edges, pair_keys
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.graph_schema.schema import Relation
from pathrec.loaders.report import Report
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Connection
from pathrec.store.cypher import quote
from pathrec.store.graph import StoredGraph
from pathrec.store.layout import KEY, PUBLISHED, own_label, stored_properties


@dataclass(frozen=True)
class Ledger:
    """By relation. A data set that release 0.1 stored has none until it is loaded again."""

    digests: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of the files that went in
    rows: Mapping[str, int] = field(default_factory=dict)  # how many went in, which a sum does not tell

    @classmethod
    def of(cls, entry: Entry) -> "Ledger":
        return cls(**entry.notes.get("ledger", {}))

    @classmethod
    def read(cls, report: Report) -> "Ledger":
        return cls({name: sorted(digests) for name, digests in report._digests.items()}, report._row_counts)

    def noted(self, entry: Entry) -> Entry:
        return replace(entry, notes={**entry.notes, "ledger": asdict(self)})

    def appended(self, new: "Ledger") -> "Ledger":
        digests = {name: sorted([*self.digests.get(name, ()), *own]) for name, own in new.digests.items()}
        rows = {name: count + new.rows.get(name, 0) for name, count in self.rows.items()}
        return Ledger({**self.digests, **digests}, rows)

    def covering(self, old: "Ledger") -> "Ledger":
        """The ledger of a load that still has the rows of earlier files, perhaps in one longer export."""
        digests = {name: Counter(own) | Counter(old.digests.get(name, ())) for name, own in self.digests.items()}
        return Ledger({name: sorted(own.elements()) for name, own in digests.items()}, self.rows)


class Holdings:
    """Answers the readers of an append's files. Use it under the lease."""

    def __init__(self, connection: Connection, entry: Entry) -> None:
        self._connection = connection
        self._name = entry.name
        self.schema = entry.schema
        self.digests = Ledger.of(entry).digests

    def holds(self, node_type: str, ids: pd.Index) -> Array:
        if node_type not in self.schema.node_types:
            return np.zeros(len(ids), bool)
        [(found,)] = self._connection.read(
            f"UNWIND $ids AS id MATCH {self._nodes(node_type)} WHERE n.id = id RETURN collect(id)", ids=ids.tolist()
        )
        return ids.isin(found)

    def bands(self, relation: str, node_type: str) -> list[str]:
        if relation not in self.schema.relations:
            return []
        # Another relation may have other bands of the same type. A band without edges has lost them since.
        rows = self._connection.read(
            f"MATCH {self._nodes(node_type)} WHERE EXISTS {{ (n)-[:{quote(relation)}]-() }} "
            f"OR NOT EXISTS {{ (n)--() }} RETURN n.id ORDER BY n.{KEY}"
        )
        return [str(id) for (id,) in rows]

    def _nodes(self, node_type: str) -> str:
        return f"(n:{quote(own_label(self._name, node_type))})"


@dataclass
class Comparison:
    """A stored graph and the one that is to take its place. `banded` has the end at which a relation has bands."""

    old: StoredGraph
    new: Graph
    old_ledger: Ledger
    new_ledger: Ledger
    banded: Mapping[str, int]
    lowers_sums: bool = field(default=False, init=False)  # known after `check`

    def check(self) -> None:
        losses = [loss for name in self.old.schema.relations for loss in self._of_relation(name)]
        losses += [loss for name in self.old.schema.node_types for loss in self._of_nodes(name)]
        losses += [*self._of_other_edges(), *self._of_other_properties()]
        if losses:
            lines = "".join(f"  {loss}\n" for loss in losses)
            raise InputError(
                f"This load would drop data that {self.old.name!r} holds, so nothing was loaded:\n{lines}"
                "To add the rows, use --append (append=True). To keep only them, use --replace (replace=True). "
                "For another data set, use --name."
            )

    def _of_relation(self, name: str) -> Iterator[str]:
        was, now, before = self.old.schema.relations[name], self.new.schema.relations.get(name), self.old.edges(name)
        if not len(before):
            return
        if now is None or (now.source, now.target) != (was.source, was.target):
            yield f"{name}: {len(before):,} edges now, 0 after the load"
            return
        after = self.new.edges(name)
        counts = f"{name}: {len(before):,} edges now, {len(after):,} after the load"
        places = self._places(was, now, before, after)

        def example(going: Array) -> str:
            at = int(going.argmax())
            source, target = self.old.nodes(was.source).ids, self.old.nodes(was.target).ids
            return f"such as from {source[before.source[at]][:60]!r} to {target[before.target[at]][:60]!r}"

        if (gone := places == UNKNOWN).any():
            yield f"{counts}; {gone.sum():,} would go, {example(gone)}"
        elif (was.weight and not now.weight) or (was.timed and not now.timed):
            yield f"{counts}, but without their {'weights' if was.weight and not now.weight else 'times'}"
        elif name not in self.banded and (fewer := self._with_fewer_events(was, now, before, after, places)).any():
            yield f"{counts}, but {fewer.sum():,} would lose some of their repeated rows, {example(fewer)}"

    def _places(self, was: Relation, now: Relation, before: Edges, after: Edges) -> Array:
        """Where each stored pair is among the new edges."""
        ends = [self._rows(was.source)[before.source], self._rows(was.target)[before.target]]
        if (at := self.banded.get(was.name)) is not None:
            # A band is a value, which moves with a correction or with the quantiles of a longer export.
            return np.where(np.isin(ends[1 - at], (after.source, after.target)[1 - at]), 0, UNKNOWN)
        keys = pd.Index(after.keys)
        places = keys.get_indexer(pd.Index(pair_keys(*ends)))
        if was.symmetric or now.symmetric:
            places = np.maximum(places, keys.get_indexer(pd.Index(pair_keys(ends[1], ends[0]))))
        return places

    def _with_fewer_events(self, was: Relation, now: Relation, before: Edges, after: Edges, places: Array) -> Array:
        fewer = np.zeros(len(before), bool)
        had, has = _event_counts(before, was), _event_counts(after, now)
        if had is not None and has is not None:
            fewer = has[places] < had
            if was.repeats == "latest" and before.time is not None and after.time is not None:
                fewer &= after.time[places] < before.time  # or an export of each pair's last row would never load
        elif was.repeats == "sum" and before.weight is not None and after.weight is not None:
            # A sum keeps no events. One that falls was corrected, unless there are fewer rows too.
            lower = (after.weight[places] < before.weight) & ~np.isclose(after.weight[places], before.weight, 1e-12, 0)
            self.lowers_sums |= bool(lower.any())
            fewer = lower & (self.new_ledger.rows.get(was.name, 0) < self.old_ledger.rows.get(was.name, 0))
        return fewer

    def _of_nodes(self, name: str) -> Iterator[str]:
        """A node that is only an id holds nothing but its edges."""
        was, now, nodes = self.old.schema.node_types[name], self.new.schema.node_types.get(name), self.old.nodes(name)
        gone, named = self._rows(name) == UNKNOWN, nodes.names != nodes.ids
        if gone.any():
            described = named | self.old.properties(name).notna().any(axis=1).to_numpy()
            for feature in was.features:
                described |= (self.old.feature(name, feature) != 0).sum(axis=1) > 0
            if (going := gone & described).any():
                yield (
                    f"{name}: {len(nodes):,} nodes now, {self.new.size(name) if now else 0:,} after the load; "
                    f"{gone.sum():,} would go, such as {nodes.ids[going][0][:60]!r}"
                )
        if now is None or gone.all():
            return
        lost = [key for key in was.properties if key not in now.properties]
        lost += [key for key in was.features if key not in now.features]
        if named[~gone].any() and (self.new.nodes(name).names == self.new.nodes(name).ids).all():
            lost.append("names")
        if lost:
            yield f"{name}: {len(nodes):,} nodes would lose their {', '.join(lost)}"

    def _of_other_edges(self) -> list[str]:
        """Edges that someone's own Cypher put on the nodes go with them, and no file brings them back."""
        read, nodes = self.old.connection.read, self.old.binding.nodes
        labels = "|".join(quote(bound.label) for bound in nodes.values())
        [degrees] = read(f"MATCH (n:{labels}) RETURN sum(COUNT {{ (n)-->() }}), sum(COUNT {{ (n)<--() }})")
        if max(degrees) <= sum(self.old.entry.edge_counts.values()):
            return []
        ends = {
            name: [nodes[kind.source].label, nodes[kind.target].label]
            for name, kind in self.old.schema.relations.items()
        }
        rows = read(
            f"MATCH (:{labels})-[r]-() WHERE NOT type(r) STARTS WITH $published WITH r, $ends[type(r)] AS ends "
            "WHERE ends IS NULL OR NOT (ends[0] IN labels(startNode(r)) AND ends[1] IN labels(endNode(r))) "
            "RETURN type(r) AS type, count(DISTINCT r) ORDER BY type",
            published=PUBLISHED,
            ends=ends,
        )
        return [f"{name}: {count:,} edges that were added with Cypher, 0 after the load" for name, count in rows]

    def _of_other_properties(self) -> Iterator[str]:
        """Likewise for properties that neither schema has. They need a commit of someone else's since the load."""
        old, entry = self.old, self.old.entry
        if entry.verified is not None and entry.notes.get("loaded") == entry.verified:
            return
        nodes, known = old.binding.nodes, [stored_properties(graph.name, graph.schema) for graph in (old, self.new)]
        patterns = {("nodes", name): bound.pattern("x") for name, bound in nodes.items()}
        for name, kind in old.schema.relations.items():
            patterns["edges", name] = (
                f"{nodes[kind.source].pattern('a')}-[x:{quote(name)}]->{nodes[kind.target].pattern('b')}"
            )
        for (what, name), pattern in patterns.items():
            for key, count in old.connection.read(
                f"MATCH {pattern} UNWIND keys(x) AS key WITH key WHERE NOT key IN $known "
                "RETURN key, count(*) ORDER BY key",
                known=[key for properties in known for key in properties.get((what, name), ())],
            ):
                yield f"{name}: {count:,} {what} would lose their {key}, which was set with Cypher"

    def _rows(self, node_type: str) -> Array:
        """The new row of each stored node."""
        ids = self.new.nodes(node_type).ids if node_type in self.new.schema.node_types else np.empty(0, object)
        return pd.Index(ids, dtype=object).get_indexer(pd.Index(self.old.nodes(node_type).ids, dtype=object))


def _event_counts(edges: Edges, relation: Relation) -> Array | None:
    """How many rows made each edge, where the edges tell."""
    if relation.repeats == "count":
        return edges.weight
    if not relation.has_events:
        return None
    return np.bincount(np.searchsorted(edges.keys, edges.unmerged().keys), minlength=len(edges))
