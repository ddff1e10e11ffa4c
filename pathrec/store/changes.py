"""The change log: what each of pathrec's latest writes left, so that readers need read nothing else.

A change holds the whole new state of the nodes and pairs that it touched, and is committed with them. So it can be
applied to a graph of the version before it, and also to a reading that it overtook.
"""

import json
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pathrec.graph_schema.schema import PROVENANCE, Schema
from pathrec.store.catalogue import Entry
from pathrec.store.checksum import Checksum, moved
from pathrec.store.connection import Connection, Runner
from pathrec.store.cypher import quote, set_nodes
from pathrec.store.layout import ENTRY, change_log, column_place
from pathrec.store.values import Events, Pair

KEPT_ROWS = 200_000  # a reader that is further behind reads everything
PROPERTIES = ("position", "change")
_TRIMMED_AT_ONCE = 1_000


class NodeValues(NamedTuple):
    number: int
    name: str
    properties: dict[str, Any]  # None for a missing value


@dataclass
class Change:
    nodes: dict[str, dict[str, NodeValues]] = field(default_factory=dict)  # by type and id
    pairs: dict[str, dict[Pair, Events]] = field(default_factory=dict)  # by relation. A deleted one has no events
    erased: dict[str, list[int]] = field(default_factory=dict)  # the numbers of nodes, which take their edges along
    checksum: Checksum = field(default_factory=lambda: [0, 0])  # what it adds to the data set's

    def __len__(self) -> int:
        return sum(len(rows) for part in (self.nodes, self.pairs, self.erased) for rows in part.values())

    def count(self, before: Checksum, after: Checksum) -> None:
        self.checksum = moved(self.checksum, before, after)

    def applied(self, checksum: Checksum) -> Checksum:
        return moved(checksum, [0, 0], self.checksum)


def statement(dataset: str) -> str:
    """Writes a change, with the parameters that `logged` gives, and deletes those that have grown old."""
    label = quote(change_log(dataset).label)
    return (
        f"CALL () {{ MATCH (old:{label}) WHERE old.position < $oldest DELETE old }} "
        f"CREATE (:{label} {{position: $position, change: $change}})"
    )


def logged(change: Change, entry: Entry, old: Entry, recorded: str) -> tuple[Entry, dict[str, Any]]:
    """The new entry with its place in the log, and the parameters of `statement`.

    `recorded` is the catalogue's stamp, which differs from that of `old` after an edit.
    """
    assert old.checksum is not None
    position = old.position + max(len(change), 1)
    entry = replace(entry, position=position, origin=old.lineage, checksum=change.applied(old.checksum))
    stored = {
        "from": [old.position, recorded],
        "to": [position, entry.stamp],
        "nodes": change.nodes,
        "pairs": {name: [[*pair, events] for pair, events in pairs.items()] for name, pairs in change.pairs.items()},
        "erased": change.erased,
        "checksum": change.checksum,
    }
    due = position // _TRIMMED_AT_ONCE > old.position // _TRIMMED_AT_ONCE
    return entry, {"position": position, "change": json.dumps(stored), "oldest": (position - KEPT_ROWS) * due}


def add(run: Runner, change: Change, entry: Entry, old: Entry) -> Entry:
    """Log a change in its transaction, before the entry that this returns is recorded."""
    [(recorded,)] = run(f"MATCH {ENTRY} RETURN entry.stamp", name=entry.name)
    entry, parameters = logged(change, entry, old, recorded)
    run(statement(entry.name), **parameters)
    return entry


def read(connection: Connection, name: str, start: tuple[int, str | None], end: tuple[int, str]) -> Change | None:
    """All changes between two versions as one, if the log has them. Each version is a position and a recorded stamp."""
    total, (position, stamp) = Change(), start
    if position > end[0] or end[0] - position > KEPT_ROWS:
        return None
    query = (
        f"MATCH (c:{quote(change_log(name).label)}) WHERE $start < c.position <= $end "
        "WITH c ORDER BY c.position RETURN collect(c.change)"
    )
    [(texts,)] = connection.read(query, start=position, end=end[0]) if position < end[0] else [([],)]
    for stored in map(json.loads, texts):
        if stored["from"] != [position, stamp or stored["from"][1]] or stored.get("scrubbed", 0) > end[0]:
            return None
        position, stamp = stored["to"]
        for kind, nodes in stored["nodes"].items():
            total.nodes.setdefault(kind, {}).update((id, NodeValues(*values)) for id, values in nodes.items())
        for kind, pairs in stored["pairs"].items():
            total.pairs.setdefault(kind, {}).update(((source, target), events) for source, target, events in pairs)
        for kind, numbers in stored["erased"].items():
            total.erased.setdefault(kind, []).extend(numbers)
        total.count([0, 0], stored["checksum"])
    return total if (position, stamp or end[1]) == end else None


def scrub(run: Runner, entry: Entry, node_type: str, id: str) -> None:
    """Take a node out of the logged changes. They then lead only to versions that lack it: `entry` and later ones."""
    label = quote(change_log(entry.name).label)
    rewritten = []
    for element_id, text in run(
        f"MATCH (c:{label}) WHERE c.change CONTAINS $id RETURN elementId(c), c.change", id=json.dumps(id)
    ):
        stored = json.loads(text)
        stored["nodes"].get(node_type, {}).pop(id, None)
        for name, pairs in stored["pairs"].items():
            pairs[:] = [pair for pair in pairs if not _names(entry.schema, name, pair, node_type, id)]
        if json.dumps(stored) != text:
            rewritten.append([element_id, {"change": json.dumps(stored | {"scrubbed": entry.position})}])
    run(set_nodes("$rows"), rows=rewritten)


def _names(schema: Schema, name: str, pair: list[Any], node_type: str, id: str) -> bool:
    if name not in schema.relations:  # left by a load that was killed
        return True
    relation, (source, target, events) = schema.relations[name], pair
    named = {(relation.source, source), (relation.target, target)}
    if relation.has_provenance:
        for column, end in zip(PROVENANCE, (schema.main.source, schema.main.target), strict=False):
            named |= {(end, event[column_place(relation, column)]) for event in events}
    return (node_type, id) in named
