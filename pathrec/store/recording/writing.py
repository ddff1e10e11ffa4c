"""A batch's second query, which writes its nodes, edges and keys, the change log and the catalogue entry."""

import uuid
from dataclasses import replace
from typing import Any

import numpy as np

from pathrec.graph_schema.schema import Relation
from pathrec.store import catalogue, changes
from pathrec.store.catalogue import Entry
from pathrec.store.changes import NodeValues
from pathrec.store.checksum import Checksum, edge_checksum, hashed_ids, node_checksum
from pathrec.store.connection import Runner
from pathrec.store.cypher import Parameters, quote, set_edges, set_nodes
from pathrec.store.layout import KEY, bind, edge_properties, event_keys, pending_label
from pathrec.store.recording.batch import Batch
from pathrec.store.values import Events, Pair, edge_values, edges_from, merged
from pathrec.store.writer import create_nodes


class Writing:
    def __init__(self, run: Runner, batch: Batch) -> None:
        self._run, self._posted, self._stored, self._change = run, batch.posted, batch.stored, batch.change
        self._entry = batch.stored.entry
        self._values, self._lines = Parameters(name=self._entry.name), [catalogue.COUNT_COMMIT]

    def write(self) -> Entry:
        """Gives the new entry."""
        old = self._entry
        for name, nodes in sorted(self._change.nodes.items()):
            if nodes:
                self._add_nodes(name, nodes)
        for name, pairs in sorted(self._change.pairs.items()):
            if pairs:
                self._add_pairs(old.schema.relations[name], pairs)
        if self._change:
            pending, keyed = quote(pending_label(old.name)), quote(event_keys(old.name).label)
            for labels, has_key in {pending: False, f"{pending}:{keyed}": True}.items():
                rows = [row for row in self._posted if bool(row.get("key")) == has_key]
                self._lines.append(f"UNWIND {self._values.add(rows)} AS row CREATE (p:{labels}) SET p = row")
            self._entry, logged = changes.logged(self._change, self._entry.after(uuid.uuid4().hex), old, old.stamp)
            self._lines += [changes.statement(old.name), catalogue.WRITE_ENTRY]
            self._values |= logged | {"description": self._entry.dumps(), "stamp": self._entry.stamp}
        self._run(" ".join(f"CALL () {{ {line} }}" for line in self._lines), **self._values)
        return self._entry

    def _add_nodes(self, name: str, nodes: dict[str, NodeValues]) -> None:
        """New ones are created at once, since their edges need their element ids."""
        binding, element_ids = bind(self._entry.name, self._entry.schema).nodes[name], self._stored.node_ids[name]
        new = {id: node for id, node in nodes.items() if id not in element_ids}
        old = {id: self._stored.items[id] for id in nodes if id not in new}
        self._change.count(_node_sum(name, old), _node_sum(name, nodes))
        if new:
            columns: dict[str, list[Any]] = {KEY: [node.number for node in new.values()], "id": list(new)}
            columns["name"] = [node.name for node in new.values()]
            for key, stored in binding.properties.items():
                columns[stored] = [node.properties.get(key) for node in new.values()]
            element_ids |= zip(new, create_nodes(self._run, [name, binding.label], columns), strict=True)
            self._entry = self._entry.resized(name, len(new))
        if old:
            rows = [[element_ids[id], _differences(node, nodes[id], binding.properties)] for id, node in old.items()]
            self._lines.append(set_nodes(self._values.add(rows)))

    def _add_pairs(self, relation: Relation, pairs: dict[Pair, Events]) -> None:
        name, ends = relation.name, (relation.source, relation.target)
        old, new = (
            merged(edges_from(events, relation), relation)
            for events in ([self._stored.events[name].get(pair, []) for pair in pairs], list(pairs.values()))
        )
        hashed = [hashed_ids(end, ids) for end, ids in zip(ends, zip(*pairs, strict=True), strict=True)]
        self._change.count(edge_checksum(relation, old, *hashed), edge_checksum(relation, new, *hashed))
        self._entry = self._entry.recounted(name, old, new)

        columns = edge_values(new if relation.has_events else replace(new, events=None), relation, np.arange(len(new)))
        listed, node_ids, edge_ids = list(pairs), self._stored.node_ids, self._stored.edge_ids[name]
        changed, created = [], []
        for place, *row in zip(new.source.tolist(), *columns.values(), strict=True):
            pair, properties = listed[place], dict(zip(columns, row, strict=True))
            if not relation.has_events:  # the log holds no more than the edge does
                pairs[pair] = [
                    [np.nan if properties[key] is None else properties[key] for key in edge_properties(relation)]
                ]
            if pair in edge_ids:
                changed.append([edge_ids[pair], properties])
            else:
                created.append([node_ids[ends[0]][pair[0]], node_ids[ends[1]][pair[1]], properties])
        add = self._values.add
        self._lines += [
            set_edges(add(changed)),
            f"UNWIND {add(created)} AS row MATCH (a) WHERE elementId(a) = row[0] "
            f"MATCH (b) WHERE elementId(b) = row[1] CREATE (a)-[r:{quote(name)}]->(b) SET r = row[2]",
        ]
        if deleted := [edge_ids[pair] for pair, events in pairs.items() if not events and pair in edge_ids]:
            self._lines.append(f"UNWIND {add(deleted)} AS id MATCH ()-[r]->() WHERE elementId(r) = id DELETE r")


def _differences(old: NodeValues, new: NodeValues, stored: Any) -> dict[str, Any]:
    changed = {stored[key]: value for key, value in new.properties.items() if value != old.properties.get(key)}
    return {"name": new.name} | changed


def _node_sum(node_type: str, nodes: dict[str, NodeValues]) -> Checksum:
    if not nodes:
        return [0, 0]
    numbers, names, properties = zip(*nodes.values(), strict=True)
    keys = {key for held in properties for key in held}
    columns = {key: np.array([held.get(key) for held in properties], object) for key in keys}
    return node_checksum(hashed_ids(node_type, nodes), numbers, names, columns)
