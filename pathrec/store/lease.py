"""One writer at a time for each data set, on however many machines; and the steps that a killed writer may leave.

The lease is a node under a uniqueness constraint, in a transaction that is never committed. A second writer
waits for it, and it vanishes with its holder's connection, so a killed writer leaves no lock behind.

A switch moves a data set's labels from its old nodes to its new ones. A transaction holds every node that it changes
in the server's heap, so a large switch takes several, and the catalogue entry lists the moves that are left. If the
writer is killed, readers find the new nodes under either label, and the next writer makes the rest of the moves.

A sweep deletes what no reader can see: replaced copies, dropped data sets and the drafts of killed loads.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Lock
from typing import Any

from pathrec._progress import track
from pathrec.errors import ServerError
from pathrec.store.catalogue import MARK, fold_markers
from pathrec.store.connection import BatchSize, Connection, Result, Row, Runner
from pathrec.store.cypher import quote
from pathrec.store.layout import DRAFT, ENTRY, LOCK_ENTRY, RESERVED, Binding, draft_label, incoming_label, own_label

log = logging.getLogger(__name__)
LEASE, CONSTRAINT = f"{RESERVED}Lease", "pathrec_lease"
# Holds the lease of the data set `$name` until its own transaction ends, and leaves nothing.
TAKE_TURN = f"CREATE (lease:{LEASE} {{name: $name}}) DELETE lease WITH count(*) AS turn"
_HEAP_A_NODE = 5_000  # bytes. A changed node takes about a third of that
_ASSUMED_HEAP = 512 * 2**20
_OUT, _IN = "-", "+"
_NODES = 5_000
_EDGES = 50_000


class Lease:
    def __init__(self, connection: Connection, name: str, held: Runner) -> None:
        self.connection = connection
        self.name = name
        self._held = held
        self._lock = Lock()
        self._marked = False

    def check(self) -> None:
        """Raise if the lease was lost, as when the server restarted."""
        with self._lock:
            self._held("RETURN 1")

    def write(self, query: str, /, **parameters: Any) -> list[Row]:
        return self.commit(lambda run: run(query, **parameters))

    def commit(self, work: Callable[[Runner], Result]) -> Result:
        """As `Connection.commit`, marked as pathrec's own."""

        def marked(run: Runner) -> Result:
            result = work(run)
            self._mark(run)
            return result

        return self.connection.commit(marked)

    @contextmanager
    def transaction(self) -> Iterator[Runner]:
        """As `Connection.transaction`, marked as pathrec's own."""
        with self.connection.transaction() as run:
            yield run
            self._mark(run)

    def _mark(self, run: Runner) -> None:
        run(MARK)
        self._marked = True
        self.check()

    def fold(self) -> None:
        if self._marked:
            with suppress(ServerError):  # the change is made, and the next writer can do this
                self.connection.commit(fold_markers)


def leased_names(connection: Connection) -> set[str]:
    """The data sets that are being written now."""
    rows = connection.read_everywhere("SHOW TRANSACTIONS YIELD metaData RETURN metaData.pathrec_lease")
    return {name for (name,) in rows}


@contextmanager
def leased(connection: Connection, name: str) -> Iterator[Lease]:
    if not connection.read(f"SHOW CONSTRAINTS YIELD name WHERE name = '{CONSTRAINT}' RETURN name"):
        connection.write(
            f"CREATE CONSTRAINT {CONSTRAINT} IF NOT EXISTS FOR (lease:{LEASE}) REQUIRE lease.name IS UNIQUE"
        )
    if name in leased_names(connection):
        log.info("Waiting for another change to %r to finish.", name)
    with connection.transaction(keep=False, pathrec_lease=name) as held:
        held(f"CREATE (:{LEASE} {{name: $name}})", name=name)
        lease = Lease(connection, name, held)
        finish(lease)
        yield lease
        lease.fold()


def nodes_at_once(connection: Connection) -> int:
    return (connection.heap() or _ASSUMED_HEAP) // _HEAP_A_NODE


def switch(lease: Lease, old_types: Iterable[str], new_types: Iterable[str], change: Callable[[Runner], None]) -> None:
    """`change` writes the entry. As many nodes as fit switch in its transaction, and the rest follow."""
    moves = [*(_OUT + name for name in old_types), *(_IN + name for name in new_types)]

    def first(run: Runner, most: int) -> None:
        change(run)
        run(f"MATCH {ENTRY} SET entry.moves = $moves", name=lease.name, moves=moves)
        _advance(run, lease.name, most)

    size = BatchSize(nodes_at_once(lease.connection))
    size.fit(lambda most: lease.commit(lambda run: first(run, most)))
    finish(lease, size)


def finish(lease: Lease, size: BatchSize | None = None) -> None:
    while lease.connection.read(f"MATCH {ENTRY} WHERE entry.moves IS NOT NULL RETURN 1", name=lease.name):
        size = size or BatchSize(nodes_at_once(lease.connection))
        size.fit(lambda most: lease.commit(lambda run: _advance(run, lease.name, most)))


def midway(binding: Binding, dataset: str, moves: Sequence[str]) -> Binding:
    """Where the new nodes are while these moves are left. No new node has its label until all old ones have lost it."""
    nodes = dict(binding.nodes)
    for name, bound in binding.nodes.items():
        if _IN + name in moves:
            shown = [] if _OUT + name in moves else [bound.label]
            nodes[name] = replace(bound, midway=[incoming_label(dataset, name), *shown])
    return replace(binding, nodes=nodes)


def _advance(run: Runner, dataset: str, most: int) -> None:
    rows = run(f"MATCH {ENTRY} {LOCK_ENTRY} RETURN entry.moves", name=dataset)
    moves = rows[0][0] if rows else None
    if moves is None:
        return
    while moves and most:
        most -= _move(run, dataset, moves[0], most)
        if most:
            del moves[0]
    # A dropped data set's entry has no description, and was kept only for its moves.
    run(
        f"MATCH {ENTRY} SET entry.moves = $moves "
        "WITH entry WHERE entry.moves IS NULL AND entry.description IS NULL DETACH DELETE entry",
        name=dataset,
        moves=moves or None,
    )


def _move(run: Runner, dataset: str, move: str, most: int) -> int:
    way, name = move[0], move[1:]
    shown, draft = [own_label(dataset, name), name], draft_label(dataset)
    before, after = (shown, [draft]) if way == _OUT else ([incoming_label(dataset, name), draft], shown)
    return run(
        f"MATCH (n:{quote(before[0])}) WITH n LIMIT $most "
        f"REMOVE n:{':'.join(map(quote, before))} SET n:{':'.join(map(quote, after))} RETURN count(*)",
        most=most,
    )[0][0]


def sweep(lease: Lease) -> None:
    delete_nodes(lease, draft_label(lease.name))


def delete_nodes(lease: Lease, label: str) -> None:
    """In batches, edges first, so that a hub needs no more memory than any node."""
    match = f"MATCH (n:{quote(label)})"
    [(left,)] = lease.connection.read(f"{match} RETURN count(n)")
    if not left:
        return
    edges = BatchSize(_EDGES)

    def delete(most: int) -> int:
        """One batch. Returns the number of nodes in it, or -1 while those have edges left."""
        some = f"{match} WITH n LIMIT $nodes"
        sizes = {"nodes": max(1, _NODES * most // _EDGES), "edges": most}
        if lease.write(f"{some} MATCH (n)-[r]-() WITH r LIMIT $edges DELETE r RETURN count(*)", **sizes) == [(most,)]:
            return -1
        return lease.write(f"{some} DETACH DELETE n RETURN count(*)", **sizes)[0][0]

    with track("Deleting old data", left) as advance:
        while deleted := edges.fit(delete):
            advance(max(deleted, 0))


def leftovers(connection: Connection) -> set[str]:
    """The names that have a draft and no writer."""
    labels = connection.read("CALL db.labels() YIELD label WHERE label STARTS WITH $draft RETURN label", draft=DRAFT)
    names = {label.removeprefix(DRAFT) for (label,) in labels}
    return names and names - leased_names(connection)


def sweep_leftovers(connection: Connection) -> None:
    for name in leftovers(connection):
        with leased(connection, name) as lease:
            sweep(lease)
