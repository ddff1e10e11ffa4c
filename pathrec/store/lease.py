"""One writer at a time for each data set, on however many machines.

The lease is a node under a uniqueness constraint, in a transaction that is never committed. A second writer
waits for it, and it vanishes with its holder's connection, so a killed writer leaves no lock behind.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from pathrec.store.connection import Connection, Row, Run
from pathrec.store.layout import RESERVED

log = logging.getLogger(__name__)
_LABEL = f"{RESERVED}Lease"


class Lease:
    def __init__(self, connection: Connection, name: str, held: Run) -> None:
        self.connection = connection
        self.name = name
        self._held = held
        self._lock = Lock()

    def check(self) -> None:
        """Raise if the lease was lost, as when the server restarted."""
        with self._lock:
            self._held("RETURN 1")

    def write(self, query: str, /, **parameters: Any) -> list[Row]:
        self.check()
        return self.connection.write(query, **parameters)


def leased_names(connection: Connection) -> set[str]:
    """The data sets that are being written now."""
    return {name for (name,) in connection.read("SHOW TRANSACTIONS YIELD metaData RETURN metaData.pathrec_lease")}


@contextmanager
def leased(connection: Connection, name: str) -> Iterator[Lease]:
    if not connection.read("SHOW CONSTRAINTS YIELD name WHERE name = 'pathrec_lease' RETURN name"):
        connection.write(
            f"CREATE CONSTRAINT pathrec_lease IF NOT EXISTS FOR (lease:{_LABEL}) REQUIRE lease.name IS UNIQUE"
        )
    if name in leased_names(connection):
        log.info("Waiting for another change to %r to finish.", name)
    with connection.transaction(keep=False, pathrec_lease=name) as held:
        held(f"CREATE (:{_LABEL} {{name: $name}})", name=name)
        yield Lease(connection, name, held)
