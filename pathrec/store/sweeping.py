"""Deleting what no reader can see: replaced copies, dropped data sets and the drafts of killed loads."""

from pathrec._progress import track
from pathrec.store.batches import BatchSize
from pathrec.store.connection import Connection
from pathrec.store.layout import DRAFT, draft_label
from pathrec.store.lease import Lease, leased, leased_names
from pathrec.store.quoting import quote

_NODES = 5_000
_EDGES = 50_000


def sweep(lease: Lease) -> None:
    """Delete a data set's draft in batches, edges first, so that a hub needs no more memory than any node."""
    drafts = f"MATCH (n:{quote(draft_label(lease.name))})"
    [(left,)] = lease.connection.read(f"{drafts} RETURN count(n)")
    if not left:
        return
    edges = BatchSize(_EDGES)

    def delete(most: int) -> int:
        """One batch. Returns the number of nodes in it, or -1 while those have edges left."""
        some = f"{drafts} WITH n LIMIT $nodes"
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
