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
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pathrec._deadline import checkpoint
from pathrec._files import replacing
from pathrec._progress import track
from pathrec.store import cache, catalogue, switching
from pathrec.store.binding import Binding
from pathrec.store.catalogue import Entry, State
from pathrec.store.checksum import Checksum
from pathrec.store.commits import Commit
from pathrec.store.connection import Connection
from pathrec.store.graph import READINGS, ChangedError, StoredGraph, tables_of
from pathrec.store.inspecting import Inspection, inspect
from pathrec.store.layout import bind
from pathrec.store.reading import Reader

log = logging.getLogger(__name__)
_SEEN = "inspected.json"
_turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)  # so that one thread reads for all


class LoadedGraph(StoredGraph):
    commit: Commit | None = None  # the last at which this was known to be current

    def refreshed(self) -> "LoadedGraph | None":
        return open_loaded(self.connection, self.name, self)


def open_loaded(connection: Connection, name: str, known: LoadedGraph | None = None) -> LoadedGraph | None:
    """`known`, for as long as it is current. That costs one small query while nothing is committed."""
    commit = connection.last_commit()
    if known and known.commit == commit:
        return known
    server = connection.identity()
    root = cache.dataset_folder(server, name)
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
        reader = Reader(connection.read, switching.midway(bind(name, schema), name, state.moves))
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
    return found.checksum if same and cache.agree(entry.name, entry.stamp, tables_of(found.graph, found.keys)) else None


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
        stamp=cache.file_name(f"{state.entry.stamp} {found.checksum} {numbering} {found.binding}"),
        checksum=found.checksum,
        tidy=tidy,
        verified=state.others,
    )
