"""The one door to Neo4j."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Protocol

import neo4j
from neo4j.exceptions import DriverError, Neo4jError, ServiceUnavailable, SessionExpired

from pathrec.errors import PathrecError
from pathrec.store.address import Address
from pathrec.store.failures import DeadlockError, TimeLimitError, explain

Row = tuple[Any, ...]
_CONNECT_SECONDS = 5
_DEADLOCK_TRIES = 20
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


class Run(Protocol):
    """Runs a query and returns its rows."""

    def __call__(self, query: str, /, **parameters: Any) -> list[Row]: ...


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """The reads of this thread or task share this much time; then they end with a `TimeLimitError`."""
    token = _deadline.set(min(time.monotonic() + seconds, _deadline.get() or float("inf")))
    try:
        yield
    finally:
        _deadline.reset(token)


class Connection:
    """Opens on first use, and again after the server was lost. Threads may share one."""

    def __init__(self, locate: Callable[[], Address]) -> None:
        self._locate = locate
        self._lock = threading.Lock()
        self._opened: tuple[neo4j.Driver, Address] | None = None
        self._reached = False
        self._tag = uuid.uuid4().hex

    @property
    def address(self) -> Address:
        return self._open()[1]

    def close(self) -> None:
        with self._lock:
            opened, self._opened = self._opened, None
        if opened:
            opened[0].close()

    def read(self, query: str, /, **parameters: Any) -> list[Row]:
        """All the rows of a query. The server refuses one that writes."""
        return list(self.stream(query, **parameters))

    def stream(self, query: str, /, **parameters: Any) -> Iterator[Row]:
        """The rows as they arrive. Ctrl-C, or leaving the rest unread, ends the query in the database too."""
        with self._reading(query, parameters) as (_, result):
            yield from map(tuple, result)

    def last_commit(self) -> str:
        """Text that changes with every commit in the database."""
        with self._reading("RETURN 1", {}) as (session, _):
            return " ".join(sorted(session.last_bookmarks().raw_values))

    def heap(self) -> int | None:
        """The bytes of the server's heap, if this account may see them."""
        with suppress(PathrecError):
            return self.read(
                "CALL dbms.queryJmx('java.lang:type=Memory') YIELD attributes "
                "RETURN attributes.HeapMemoryUsage.value.properties.max"
            )[0][0]
        return None

    def write(self, query: str, /, **parameters: Any) -> list[Row]:
        """Run a query in a transaction of its own."""
        for _ in range(_DEADLOCK_TRIES - 1):
            with suppress(DeadlockError):
                return self._write_once(query, parameters)
        return self._write_once(query, parameters)

    @contextmanager
    def transaction(self, *, keep: bool = True, **tags: str) -> Iterator[Run]:
        """One transaction, committed at the end of the block if that succeeds and `keep` is true."""
        with self._session(neo4j.WRITE_ACCESS) as (session, own_tags):
            # A timeout of 0 lifts the server's own: a load's lease lasts as long as the load.
            work = session.begin_transaction({**own_tags, **tags}, timeout=0)
            yield lambda query, /, **parameters: [tuple(row) for row in work.run(query, parameters)]
            if keep:
                work.commit()

    def interrupt(self, query_tag: str = "") -> None:
        """End this connection's running queries in the database, whichever threads started them."""
        with suppress(PathrecError):
            found = self.read(
                "SHOW TRANSACTIONS YIELD transactionId, metaData, currentQuery "
                "WHERE metaData.pathrec STARTS WITH $tag AND NOT currentQuery STARTS WITH 'SHOW TRANS' "
                "RETURN transactionId",
                tag=query_tag or self._tag,
            )
            if found:
                self.read("TERMINATE TRANSACTIONS $ids", ids=[id for (id,) in found])

    def _write_once(self, query: str, parameters: dict[str, Any]) -> list[Row]:
        with self._session(neo4j.WRITE_ACCESS) as (session, tags):
            return [tuple(row) for row in session.run(neo4j.Query(query, tags), parameters)]

    @contextmanager
    def _reading(self, text: str, parameters: dict[str, Any]) -> Iterator[tuple[neo4j.Session, neo4j.Result]]:
        deadline = _deadline.get()
        seconds = None if deadline is None else deadline - time.monotonic()
        if seconds is not None and seconds <= 0:
            raise TimeLimitError("The question ran past its time limit. Try a shorter path.")
        for may_retry in (self._reached, False):
            with self._session(neo4j.READ_ACCESS) as (session, tags):
                try:
                    result = session.run(neo4j.Query(text, tags, seconds), parameters)
                except (ServiceUnavailable, SessionExpired):
                    if not may_retry:
                        raise
                    # The server may have been restarted, or be ours to start again.
                    self.close()
                    continue
                yield session, result
                return

    @contextmanager
    def _session(self, access: str) -> Iterator[tuple[neo4j.Session, dict[str, Any]]]:
        driver, address = self._open()
        tag = self._tag + uuid.uuid4().hex
        try:
            with driver.session(
                database=address.database,
                default_access_mode=access,
                # In a cluster, a read then waits for this connection's earlier writes.
                bookmark_manager=driver.execute_query_bookmark_manager,
            ) as session:
                try:
                    yield session, {"pathrec": tag}
                except KeyboardInterrupt:
                    self.interrupt(tag)
                    raise
        except (DriverError, Neo4jError) as error:
            raise explain(error, address, reached=self._reached) from error
        self._reached = True

    def _open(self) -> tuple[neo4j.Driver, Address]:
        with self._lock:
            if self._opened is None:
                address = self._locate()
                try:
                    driver = neo4j.GraphDatabase.driver(
                        address.uri,
                        auth=None if address.password is None else (address.username, address.password),
                        connection_timeout=_CONNECT_SECONDS,
                        connection_acquisition_timeout=2 * _CONNECT_SECONDS,
                        notifications_min_severity="OFF",
                        telemetry_disabled=True,
                    )
                except (DriverError, ValueError) as error:
                    raise explain(error, address, reached=False) from error
                self._opened = driver, address
            return self._opened
