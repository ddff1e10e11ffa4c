"""A loaded data set as the database holds it now, whoever changed it.

The catalogue entry is trusted for as long as only pathrec has committed. After anyone else's commit the data set is
read again, and known by its checksum: changes elsewhere leave its version, its kept counts and its runs as they were.
"""

import json
import logging
import threading
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pathrec._deadline import checkpoint
from pathrec._files import replacing
from pathrec._progress import Advance, track
from pathrec._types import Array
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.schema import NodeType, Relation, Schema
from pathrec.store import catalogue
from pathrec.store.catalogue import Checksum, Entry, State, checksum
from pathrec.store.connection import Connection
from pathrec.store.cypher import quote
from pathrec.store.graph import READINGS, ChangedError, StoredGraph, agree, dataset_folder, file_name, tables_of
from pathrec.store.layout import Binding, NodeBinding, bind, is_key
from pathrec.store.lease import midway
from pathrec.store.reader import Reader, as_nodes, read_edges

_TYPES = {"int": "INTEGER", "float": "INTEGER | FLOAT", "bool": "BOOLEAN", "str": "STRING"}
log = logging.getLogger(__name__)
_SEEN = "inspected.json"
_turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)  # so that one thread reads for all


@dataclass(frozen=True)
class Inspection:
    graph: MemoryGraph  # in id order, and without its features
    keys: dict[str, Array]
    numbers: dict[str, Array]
    binding: Binding  # says where queries must allow for edits
    checksum: Checksum
    next_keys: dict[str, int]


def inspect(
    reader: Reader, name: str, schema: Schema, advance: Advance = lambda _: None, *, tidy_nodes: bool = False
) -> Inspection:
    """`tidy_nodes` says that the nodes are known to be in pathrec's layout."""
    nodes, properties, keys, numbers, crcs, next_keys = {}, {}, {}, {}, {}, {}
    for node_type, kind in schema.node_types.items():
        if not tidy_nodes:
            reader, next_keys[node_type] = _allowing_for_edits(reader, kind)
        table = reader.nodes(node_type)
        nodes[node_type] = as_nodes(node_type, table)
        keys[node_type], numbers[node_type] = table["key"].to_numpy(), table["number"].to_numpy("int64")
        properties[node_type] = reader.properties(node_type, kind.properties, keys[node_type])
        for label, feature in kind.features.items():
            crcs[node_type, label] = reader.feature_crcs(node_type, label, feature, keys[node_type])
        advance(1)

    def rows_of(node_type: str, wanted: Any) -> Array:
        return pd.Index(keys[node_type]).get_indexer(wanted)

    edges, relations = {}, dict(reader.binding.relations)
    for label, relation in schema.relations.items():
        edges[label], tidy = read_edges(reader, relation, rows_of, nodes[relation.source])
        if not tidy or (reader.pairs is None and _has_strays(reader, relation, len(edges[label]))):
            relations[label] = replace(relations[label], foreign=True, parallel=True)
        advance(1)
    graph = MemoryGraph(name, schema, nodes, edges, properties, {})
    binding = replace(reader.binding, relations=relations)
    return Inspection(graph, keys, numbers, binding, checksum(graph, keys, crcs), next_keys)


def _allowing_for_edits(reader: Reader, kind: NodeType) -> tuple[Reader, int]:
    """A reader that copes with this type's nodes as they are, and a key above all of theirs."""
    nodes = reader.binding.nodes[kind.name]
    rows = list(reader.node_rows(kind.name, [replace(nodes, edited=True).id_of("n"), _tidy_test(nodes, kind)]))
    keys = {key for key, _, _ in rows if is_key(key)}
    ids = [id for _, id, _ in rows if id is not None]
    twins = len(set(ids)) < len(ids)
    if twins or len(keys) < len(rows) or not all(tidy for _, _, tidy in rows):
        edited = {**reader.binding.nodes, kind.name: replace(nodes, key=nodes.id, edited=True)}
        reader = replace(reader, binding=replace(reader.binding, nodes=edited, twins=reader.binding.twins or twins))
    return reader, max(keys, default=-1) + 1


def _tidy_test(nodes: NodeBinding, kind: NodeType) -> str:
    tests = ["n.id IS :: STRING NOT NULL", "n.name IS :: STRING"]
    for name, held in kind.properties.items():
        value = f"n.{quote(nodes.properties[name])}"
        tests.append(f"({value} IS NULL OR {value} IS :: {_TYPES[held]} AND {value} = {value})")  # NaN is unequal
    return " AND ".join(tests)


def _has_strays(reader: Reader, relation: Relation, count: int) -> bool:
    """Whether edges of this type also join the nodes to others. Neo4j keeps these two numbers ready."""
    start, end = (reader.binding.nodes[end].pattern("n") for end in (relation.source, relation.target))
    edge = f"-[r:{quote(relation.name)}]->"
    return any(
        reader.run(f"MATCH {half} RETURN count(r)") != [(count,)] for half in (f"{start}{edge}()", f"(){edge}{end}")
    )


class LoadedGraph(StoredGraph):
    def refreshed(self) -> "LoadedGraph | None":
        return open_loaded(self.connection, self.name, self)


def open_loaded(connection: Connection, name: str, known: LoadedGraph | None = None) -> LoadedGraph | None:
    """`known`, for as long as it is current. That costs one small query while nothing is committed."""
    commit = connection.last_commit()
    if known and known.commit == commit:
        return known
    server = connection.identity()
    root = dataset_folder(server, name)
    while not _turns[root].acquire(timeout=0.1):
        checkpoint()
    try:
        return _open(connection, name, known, server, root)
    finally:
        _turns[root].release()


def _open(connection: Connection, name: str, known: LoadedGraph | None, server: str, root: Path) -> LoadedGraph | None:
    seen: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        seen = json.loads((root / _SEEN).read_text())
    state, found = _settled(connection, name, seen.get("state"))
    if state.entry is None:
        return None
    if found:
        baseline = _baseline(state.entry, found, seen.get("baselines", {}))
        entry, binding = _described(state, found, baseline), found.binding
        seen = {
            "state": state.key,
            "entry": entry.dumps(),
            "binding": asdict(binding),
            "baselines": {state.entry.stamp: baseline},
        }
    elif state.trusted:
        entry, binding, seen = state.entry, bind(name, state.entry.schema), {}
    else:
        entry, binding = Entry.loads(seen["entry"]), Binding.from_json(seen["binding"])
    if known is None or (known.entry.stamp, known.server) != (entry.stamp, server):
        known = LoadedGraph(connection, entry, binding, server)
        if binding.twins:
            log.warning("Some nodes of %r share an id, and count as one. Delete or rename the copies.", name)
    with suppress(OSError):  # a full disk costs only another reading
        if found:
            known.keep(found.graph, found.keys, found.numbers)
            with replacing(root / _SEEN) as draft:
                draft.write_text(json.dumps(seen))
        elif not seen:
            (root / _SEEN).unlink(missing_ok=True)
    known.entry, known.commit = entry, state.commit
    return known


def _settled(connection: Connection, name: str, seen: str | None) -> tuple[State, Inspection | None]:
    """The catalogue's state and, unless that is trusted or was seen before, a reading that mixes no versions."""
    state, earlier, tries = catalogue.state(connection, name), None, 0
    while state.entry and not state.trusted and state.key != seen:
        if tries == READINGS:
            raise ChangedError(
                f"The data set {name!r} changed during each of {READINGS} readings. Try again while its writers pause."
            )
        schema = state.entry.schema
        reader = Reader(connection.read, midway(bind(name, schema), name, state.moves))
        with track("Checking the data set for changes", len(schema.node_types) + len(schema.relations)) as advance:
            found = inspect(reader, name, schema, advance)
        after = catalogue.state(connection, name)
        repeated = found.checksum in (state.entry.checksum, earlier)
        if after.key == state.key or (repeated and (after.entry, after.moves) == (state.entry, state.moves)):
            return state, found
        tries += not state.moves or after.own == state.own  # a switch that goes on will end
        state, earlier = after, found.checksum
    return state, None


def _baseline(entry: Entry, found: Inspection, noted: dict[str, Checksum | None]) -> Checksum | None:
    """The checksum that goes with the entry's version. Format 1 has none, so its counts and copies must tell."""
    if entry.checksum or entry.stamp in noted:
        return entry.checksum or noted[entry.stamp]
    counted = entry.counting(found.graph)
    same = all(getattr(counted, part) == getattr(entry, part) for part in ("sizes", "edge_counts", "level_counts"))
    return found.checksum if same and agree(entry.name, entry.stamp, tables_of(found.graph, found.keys)) else None


def _described(state: State, found: Inspection, baseline: Checksum | None) -> Entry:
    """The entry that is true of what was found."""
    assert state.entry is not None
    entry, tidy = state.entry, found.binding == bind(state.entry.name, state.entry.schema)
    if tidy and found.checksum == entry.checksum:
        return replace(entry, tidy=True, verified=state.others)
    if baseline is None or found.checksum[0] != baseline[0]:
        entry = entry.after(str(found.checksum[0]))
    numbering = [zlib.crc32(numbers.tobytes()) for numbers in found.numbers.values()]
    return replace(
        entry.counting(found.graph),
        next_keys={name: max(key, entry.next_keys[name]) for name, key in found.next_keys.items()},
        stamp=file_name(f"{state.entry.stamp} {found.checksum} {numbering} {found.binding}"),
        checksum=found.checksum,
        tidy=tidy,
        verified=state.others,
    )
