"""A loaded data set as the database holds it now, whoever changed it.

While only pathrec commits, an earlier version in memory or on disk is patched from the change log. After anyone else's
commit the data set is read again, and known by its checksum: changes elsewhere leave its version, its kept counts and
its runs as they were. The log also mends a reading that pathrec's own writes overtake, so they never starve it.
"""

import json
import logging
import shutil
import threading
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from pathrec._deadline import checkpoint
from pathrec._progress import track
from pathrec.graph_schema.graph import Changed
from pathrec.store import catalogue, changes
from pathrec.store.catalogue import Entry, State
from pathrec.store.changes import Change
from pathrec.store.checksum import Checksum, moved
from pathrec.store.connection import Connection
from pathrec.store.graph import (
    CACHE_FORMAT,
    READINGS,
    ChangedError,
    StoredGraph,
    agree,
    dataset_folder,
    features_version,
    file_name,
    tables_of,
    write_copy,
)
from pathrec.store.inspection import Inspection, allowing_for_strays, inspect, replayed
from pathrec.store.layout import Binding, bind
from pathrec.store.lease import midway
from pathrec.store.patching import pair_rows, patched
from pathrec.store.reader import Reader

log = logging.getLogger(__name__)
_SNAPSHOT = "snapshot.json"
_SNAPSHOT_ROWS = 10_000  # changed rows after which the copies on disk are renewed
_turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)  # so that one thread reads for all
_latest: WeakValueDictionary[tuple[Connection, str], "LoadedGraph"] = WeakValueDictionary()


@dataclass(frozen=True)
class Snapshot:
    """What was true of a data set in one state of the catalogue."""

    entry: Entry  # differs from the catalogue's after an edit
    binding: Binding
    recorded: str  # the catalogue's stamp
    key: str
    others: str | None
    baselines: dict[str, Checksum | None]  # by the stamp of an entry of format 1

    @classmethod
    def of(cls, state: State, entry: Entry, binding: Binding, baseline: Checksum | None = None) -> "Snapshot":
        assert state.entry is not None
        baselines = {} if state.entry.checksum else {state.entry.stamp: baseline}
        return cls(entry, binding, state.entry.stamp, state.key, None if state.moves else state.others, baselines)

    @classmethod
    def read(cls, root: Path) -> "Snapshot | None":
        for path in root.glob(f"{CACHE_FORMAT}-*/{_SNAPSHOT}"):
            with suppress(OSError, ValueError):
                stored = json.loads(path.read_text())
                entry, binding = Entry.loads(stored.pop("entry")), Binding.from_json(stored.pop("binding"))
                return cls(entry, binding, **stored)
        return None

    def save(self, folder: Path) -> None:
        text = json.dumps({**vars(self), "entry": self.entry.dumps(), "binding": asdict(self.binding)})
        write_copy(folder / _SNAPSHOT, lambda draft: draft.write_text(text))

    def change_to(self, connection: Connection, entry: Entry) -> Change | None:
        return changes.read(connection, entry.name, (self.entry.position, self.recorded), (entry.position, entry.stamp))


class LoadedGraph(StoredGraph):
    def __init__(self, connection: Connection, snapshot: Snapshot, server: str) -> None:
        super().__init__(connection, snapshot.entry, snapshot.binding, server)
        self.snapshot = snapshot

    def refreshed(self) -> "LoadedGraph | None":
        return open_loaded(self.connection, self.name)

    def changed_since(self, position: int) -> Changed | None:
        change = changes.read(self.connection, self.name, (position, None), (self.position, self.snapshot.recorded))
        if change is None or change.erased:
            return None
        relations = self.schema.relations
        return Changed(
            {name: pair_rows(self, relations[name], list(pairs))[:2] for name, pairs in change.pairs.items() if pairs},
            {name: self.nodes(name).rows(nodes) for name, nodes in change.nodes.items() if nodes},
        )


def open_loaded(connection: Connection, name: str) -> LoadedGraph | None:
    """The same object for as long as it is current and someone holds it. That costs one small query."""
    commit, known = connection.last_commit(), _latest.get((connection, name))
    if known and known.commit == commit:
        return known
    same = known and known.commit and known.commit.database == commit.database
    server = known.server if known and same else connection.identity()
    root = dataset_folder(server, name)
    while not _turns[root].acquire(timeout=0.1):
        checkpoint()
    try:
        known = _latest.get((connection, name))
        graph = _open(connection, name, known if known and known.server == server else None, server, root)
        if graph:
            _latest[connection, name] = graph
        return graph
    finally:
        _turns[root].release()


def _open(connection: Connection, name: str, known: LoadedGraph | None, server: str, root: Path) -> LoadedGraph | None:
    kept, offset, tries = Snapshot.read(root), None, 0
    expected = [snapshot.others for snapshot in (known and known.snapshot, kept) if snapshot]
    state = catalogue.state(connection, name, expected)
    while state.entry:
        graph = _without_reading(connection, state, known, kept, server)
        if graph is None:
            if tries == READINGS:
                raise ChangedError(
                    f"The data set {name!r} changed during each of {READINGS} readings. "
                    "Try again while its writers pause."
                )
            after, found = _reading(connection, state)
            # A reading that commits overtook counts if it agrees with the entry, or differs as the one before did.
            earlier, offset = offset, found and after.entry and _offset(after.entry, found.checksum)
            calm = after.others is not None and after.others == state.others and not state.moves
            if not found or not (after.key == state.key or offset in ([0, 0], earlier)):
                tries += not state.moves or after.own == state.own  # a switch that goes on will end
                state = after
                continue
            state = after if calm else replace(after, commit=state.commit, others=state.others)
            graph = _inspected(connection, state, found, known, kept, server)
        graph.commit = state.commit
        return graph
    return None


def _without_reading(
    connection: Connection, state: State, known: LoadedGraph | None, kept: Snapshot | None, server: str
) -> LoadedGraph | None:
    """The graph from an earlier version and the log, or else one that reads its tables when they are needed."""
    assert state.entry is not None
    entry = state.entry
    same = known and (known.snapshot.key == state.key or (state.trusted and known.entry.stamp == entry.stamp))
    # While events may come, tables cannot wait to be read: the database would have moved on.
    if known and same and (not entry.recording or known.read_copies()):
        return _known_again(known, Snapshot.of(state, entry, known.binding) if state.trusted else known.snapshot)
    if kept and kept.key == state.key:
        graph = LoadedGraph(connection, kept, server)
        if not entry.recording or graph.read_copies():
            return graph
    for base in (known, kept):
        if base and (followed := _followed(connection, state, base, server)):
            near = kept and kept.entry.lineage == followed.lineage and kept.others == state.others
            if not (kept and near) or entry.position - kept.entry.position > _SNAPSHOT_ROWS:
                followed.write_copies()
                followed.snapshot.save(followed.folder)
            return followed
    if not state.trusted:
        return None
    graph = _started(connection, state, Snapshot.of(state, entry, bind(entry.name, entry.schema)), kept, server)
    if entry.recording and not graph.read_copies():
        return None
    graph.snapshot.save(graph.folder)
    return graph


def _known_again(known: LoadedGraph, snapshot: Snapshot) -> LoadedGraph:
    known.snapshot, known.entry = snapshot, snapshot.entry
    return known


def _followed(connection: Connection, state: State, base: LoadedGraph | Snapshot, server: str) -> LoadedGraph | None:
    """An earlier version, brought up to date from the log. That needs rows that follow the nodes' numbers."""
    assert state.entry is not None
    entry, earlier = state.entry, base.snapshot if isinstance(base, LoadedGraph) else base
    calm = state.others is not None and earlier.others == state.others and not state.moves
    numbered = earlier.entry.origin or earlier.entry.stamp == earlier.recorded
    if not (calm or state.trusted) or not numbered or earlier.entry.checksum is None or entry.checksum is None:
        return None
    if any(nodes.edited for nodes in earlier.binding.nodes.values()):
        return None
    if (change := earlier.change_to(connection, entry)) is None:
        return None
    total = change.applied(earlier.entry.checksum)
    old = base if isinstance(base, LoadedGraph) else LoadedGraph(connection, earlier, server)
    if not (calm or (total == entry.checksum and earlier.entry.tidy)) or not old.read_copies():
        return None
    numbers = {name: old.keys(name) for name in old.schema.node_types}
    graph, keys = patched(old.in_memory(), numbers, change, entry.schema)
    binding = bind(entry.name, entry.schema)
    binding = replace(binding, relations={**binding.relations, **earlier.binding.relations})
    true = _described(state, Inspection(graph, keys, keys, binding, total, {}, {}), entry.checksum)
    if true.stamp == old.entry.stamp:
        return _known_again(old, Snapshot.of(state, true, binding))
    new = LoadedGraph(connection, Snapshot.of(state, true, binding), server)
    new.hold(
        graph if features_version(true) == features_version(old.entry) else replace(graph, feature_tables={}), keys
    )
    return new


def _reading(connection: Connection, state: State) -> tuple[State, Inspection | None]:
    """The state after a reading of everything, and the reading as of then, unless the log cannot tell that."""
    assert state.entry is not None
    entry = state.entry
    reader = Reader(connection.read, midway(bind(entry.name, entry.schema), entry.name, state.moves))
    with track("Checking the data set for changes", len(reader.binding.nodes) + len(entry.edge_counts)) as advance:
        found = inspect(reader, entry.name, entry.schema, advance)
    after = catalogue.state(connection, entry.name, [state.others])
    if after.entry is None or after.moves != state.moves:
        return after, None
    if after.entry.stamp != entry.stamp:
        same = features_version(after.entry) == features_version(entry)
        same &= bind(entry.name, after.entry.schema) == bind(entry.name, entry.schema)
        ends = (entry.position, entry.stamp), (after.entry.position, after.entry.stamp)
        if not same or (change := changes.read(connection, entry.name, *ends)) is None:
            return after, None
        found = replayed(found, change, after.entry.schema)
    return after, allowing_for_strays(connection, found, after.entry)


def _inspected(
    connection: Connection,
    state: State,
    found: Inspection,
    known: LoadedGraph | None,
    kept: Snapshot | None,
    server: str,
) -> LoadedGraph:
    assert state.entry is not None
    baseline = _baseline(state.entry, found, kept.baselines if kept else {})
    snapshot = Snapshot.of(state, _described(state, found, baseline), found.binding, baseline)
    if known and known.entry.stamp == snapshot.entry.stamp:
        graph = _known_again(known, snapshot)
    else:
        graph = _started(connection, state, snapshot, kept, server)
        if found.binding.twins:
            log.warning("Some nodes of %r share an id, and count as one. Delete or rename the copies.", graph.name)
    graph.keep(found.graph, found.keys, found.numbers)
    snapshot.save(graph.folder)
    return graph


def _started(
    connection: Connection, state: State, snapshot: Snapshot, kept: Snapshot | None, server: str
) -> LoadedGraph:
    """Counts are kept by their position, which may have meant another version before a backup was restored."""
    assert state.entry is not None
    graph = LoadedGraph(connection, snapshot, server)
    elsewhere = kept and kept.entry.lineage == graph.lineage and kept.entry.stamp != graph.entry.stamp
    if kept and elsewhere and kept.change_to(connection, state.entry) is None:
        shutil.rmtree(graph.folder, ignore_errors=True)
    return graph


def _offset(entry: Entry, checksum: Checksum) -> Checksum:
    """What edits have added to the checksum. pathrec's own writes leave it as it is."""
    return moved(checksum, entry.checksum or [0, 0], [0, 0])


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
    next_keys = {name: max(key, found.next_keys.get(name, 0)) for name, key in entry.next_keys.items()}
    edited = [name for name, nodes in found.binding.nodes.items() if nodes.edited]
    layout = [zlib.crc32(np.ascontiguousarray(found.numbers[name]).data) for name in edited], found.binding
    # The edits and the lineage that they were made in are one lineage, while new nodes still come last.
    lasting = entry.checksum and not edited and next_keys == entry.next_keys
    origin = file_name(f"{entry.lineage} {_offset(entry, found.checksum)} {layout}") if lasting else ""
    if baseline is None or found.checksum[0] != baseline[0]:
        entry = entry.after(str(found.checksum[0]))
    return replace(
        entry.counting(found.graph),
        next_keys=next_keys,
        stamp=file_name(f"{state.entry.stamp} {found.checksum} {layout}"),
        origin=origin,
        checksum=found.checksum,
        tidy=tidy,
        verified=state.others,
    )
