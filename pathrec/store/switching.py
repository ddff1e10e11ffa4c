"""Moving a data set's labels from its old nodes to its new ones.

A transaction holds every node that it changes in the server's heap, so a large switch takes several. The catalogue
entry lists the moves that are left. Whoever finds some makes them, so a writer that is killed leaves nothing half done.
"""

from collections.abc import Iterable

from pathrec.store.connection import Connection, Run
from pathrec.store.layout import ENTRY, draft_label, incoming_label, own_label
from pathrec.store.quoting import quote

_HEAP_A_NODE = 5_000  # bytes. A changed node takes about a third of that
_ASSUMED_HEAP = 512 * 2**20
_OUT, _IN = "-", "+"


def nodes_at_once(connection: Connection) -> int:
    return (connection.heap() or _ASSUMED_HEAP) // _HEAP_A_NODE


def begin(run: Run, dataset: str, old_types: Iterable[str], new_types: Iterable[str], most: int) -> None:
    """Call in the transaction that changes the entry. Up to `most` nodes switch with it."""
    moves = [*(_OUT + name for name in old_types), *(_IN + name for name in new_types)]
    run(f"MATCH {ENTRY} SET entry.moves = $moves", name=dataset, moves=moves)
    _advance(run, dataset, most)


def finish(connection: Connection, dataset: str) -> None:
    """Needs no lease: the entry's lock makes all who try take turns."""
    while connection.read(f"MATCH {ENTRY} WHERE entry.moves IS NOT NULL RETURN 1", name=dataset):
        most = nodes_at_once(connection)
        with connection.transaction() as run:
            _advance(run, dataset, most)


def _advance(run: Run, dataset: str, most: int) -> None:
    rows = run(f"MATCH {ENTRY} SET entry.wait = 1 REMOVE entry.wait RETURN entry.moves", name=dataset)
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
