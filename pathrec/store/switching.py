"""Moving a data set's labels from its old nodes to its new ones.

A transaction holds every node that it changes in the server's heap, so a large switch takes several. The catalogue
entry lists the moves that are left. If the writer is killed, readers find the new nodes under either label, and the
next writer makes the rest of the moves.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pathrec.store.batches import BatchSize
from pathrec.store.binding import Binding
from pathrec.store.connection import Connection, Run
from pathrec.store.layout import ENTRY, LOCK_ENTRY, draft_label, incoming_label, own_label
from pathrec.store.quoting import quote

if TYPE_CHECKING:
    from pathrec.store.lease import Lease

_HEAP_A_NODE = 5_000  # bytes. A changed node takes about a third of that
_ASSUMED_HEAP = 512 * 2**20
_OUT, _IN = "-", "+"


def nodes_at_once(connection: Connection) -> int:
    return (connection.heap() or _ASSUMED_HEAP) // _HEAP_A_NODE


def switch(lease: "Lease", old_types: Iterable[str], new_types: Iterable[str], change: Callable[[Run], None]) -> None:
    """`change` writes the entry. As many nodes as fit switch in its transaction, and the rest follow."""
    moves = [*(_OUT + name for name in old_types), *(_IN + name for name in new_types)]

    def first(run: Run, most: int) -> None:
        change(run)
        run(f"MATCH {ENTRY} SET entry.moves = $moves", name=lease.name, moves=moves)
        _advance(run, lease.name, most)

    size = BatchSize(nodes_at_once(lease.connection))
    size.fit(lambda most: lease.commit(lambda run: first(run, most)))
    finish(lease, size)


def finish(lease: "Lease", size: BatchSize | None = None) -> None:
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


def _advance(run: Run, dataset: str, most: int) -> None:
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


def _move(run: Run, dataset: str, move: str, most: int) -> int:
    way, name = move[0], move[1:]
    shown, draft = [own_label(dataset, name), name], draft_label(dataset)
    before, after = (shown, [draft]) if way == _OUT else ([incoming_label(dataset, name), draft], shown)
    return run(
        f"MATCH (n:{quote(before[0])}) WITH n LIMIT $most "
        f"REMOVE n:{':'.join(map(quote, before))} SET n:{':'.join(map(quote, after))} RETURN count(*)",
        most=most,
    )[0][0]
