"""One writer at a time for each data set, on however many machines.

The lease is a node under a uniqueness constraint, in a transaction that is never committed. A second writer
waits for it, and it vanishes with its holder's connection, so a killed writer leaves no lock behind.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any

from pathrec.errors import ServerError
from pathrec.store import switching
from pathrec.store.commits import MARK, fold_markers
from pathrec.store.connection import Connection, Result, Row, Run
from pathrec.store.layout import RESERVED

log = logging.getLogger(__name__)
_LABEL = f"{RESERVED}Lease"


class Lease:
    def __init__(self, connection: Connection, name: str, held: Run) -> None:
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

    def commit(self, work: Callable[[Run], Result]) -> Result:
        """As `Connection.commit`, marked as pathrec's own."""

        def marked(run: Run) -> Result:
            result = work(run)
            self._mark(run)
            return result

        return self.connection.commit(marked)

    @contextmanager
    def transaction(self) -> Iterator[Run]:
        """As `Connection.transaction`, marked as pathrec's own."""
        with self.connection.transaction() as run:
            yield run
            self._mark(run)

    def _mark(self, run: Run) -> None:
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
    if not connection.read("SHOW CONSTRAINTS YIELD name WHERE name = 'pathrec_lease' RETURN name"):
        connection.write(
            f"CREATE CONSTRAINT pathrec_lease IF NOT EXISTS FOR (lease:{_LABEL}) REQUIRE lease.name IS UNIQUE"
        )
    if name in leased_names(connection):
        log.info("Waiting for another change to %r to finish.", name)
    with connection.transaction(keep=False, pathrec_lease=name) as held:
        held(f"CREATE (:{_LABEL} {{name: $name}})", name=name)
        lease = Lease(connection, name, held)
        switching.finish(lease)
        yield lease
        lease.fold()
