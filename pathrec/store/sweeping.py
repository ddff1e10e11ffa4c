"""Deleting what no reader can see: replaced copies, dropped data sets and the drafts of killed loads."""

from pathrec._progress import track
from pathrec.store import switching
from pathrec.store.connection import Connection
from pathrec.store.layout import DRAFT, draft_label
from pathrec.store.lease import Lease, leased, leased_names
from pathrec.store.quoting import quote

_NODES = 5_000
_EDGES = 50_000


def sweep(lease: Lease) -> None:
    """Delete a data set's draft in batches, edges first, so that a hub needs no more memory than any node."""
    switching.finish(lease.connection, lease.name)  # or a killed load's new nodes would go too
    drafts = f"MATCH (n:{quote(draft_label(lease.name))})"
    [(left,)] = lease.connection.read(f"{drafts} RETURN count(n)")
    if not left:
        return
    some = f"{drafts} WITH n LIMIT {_NODES}"
    with track("Deleting old data", left) as advance:
        while left:
            if lease.write(f"{some} MATCH (n)-[r]-() WITH r LIMIT {_EDGES} DELETE r RETURN count(*)") != [(_EDGES,)]:
                [(left,)] = lease.write(f"{some} DETACH DELETE n RETURN count(*)")
                advance(left)


def leftovers(connection: Connection) -> set[str]:
    """The names that have a draft and no writer."""
    labels = connection.read("CALL db.labels() YIELD label WHERE label STARTS WITH $draft RETURN label", draft=DRAFT)
    names = {label.removeprefix(DRAFT) for (label,) in labels}
    return names and names - leased_names(connection)


def sweep_leftovers(connection: Connection) -> None:
    for name in leftovers(connection):
        with leased(connection, name) as lease:
            sweep(lease)
