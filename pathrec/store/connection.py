"""The one door to Neo4j, and batches that shrink until they fit the server's limit on a transaction's memory."""

import base64
import logging
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import neo4j
from neo4j.exceptions import DriverError, Neo4jError

from pathrec._deadline import checkpoint, interruptible
from pathrec.errors import PathrecError, ServerError
from pathrec.store.address import Address, BookmarkError, DeadlockError, LostError, TooLargeError, explain

# In a bookmark, as PackStream: a database's id of 16 bytes, and the number of its last commit.
_POSITION = re.compile(rb"\xcc\x10(.{16})(?:([\x00-\x7f])|\xc9(.{2})|\xca(.{4})|\xcb(.{8}))", re.DOTALL)
_SYSTEM = (1).to_bytes(16, "big")
Row = tuple[Any, ...]
Result = TypeVar("Result")
_CONNECT_SECONDS = 5
_IDLE_SECONDS = 1  # a connection that was idle for longer is checked before it is used
_DEADLOCK_TRIES = 20
_NO_TIMEOUT = 0  # lifts db.transaction.timeout: our batches are bounded, and a lease lasts as long as its load

# The driver logs what it also raises, and Python prints the lines of a logger that has no handler.
logging.getLogger("neo4j").addHandler(logging.NullHandler())


class Commit(NamedTuple):
    """Changes with every commit in a database."""

    database: str
    number: int | None  # None if the bookmark is of an unknown form. Then `database` is the whole of it

    def others(self, own: int) -> str | None:
        """Text that changes with every commit but pathrec's."""
        return None if self.number is None else f"{self.database}:{self.number - own}"


def commit_of(bookmarks: Iterable[str]) -> Commit:
    packed = b"".join(base64.b64decode(text[3:] + "==") for text in bookmarks if text.startswith("FB:"))
    found = [(id, b"".join(number)) for id, *number in _POSITION.findall(packed) if id != _SYSTEM]
    if len(found) != 1:
        return Commit(" ".join(sorted(bookmarks)), None)
    return Commit(found[0][0].hex(), int.from_bytes(found[0][1], "big"))


class Runner(Protocol):
    """Runs a query and returns its rows."""

    def __call__(self, query: str, /, **parameters: Any) -> list[Row]: ...


class Connection:
    """Opens on first use, and again after the server was lost. Threads may share one."""

    def __init__(self, locate: Callable[[], Address]) -> None:
        self._locate = locate
        self._lock = threading.Lock()
        self._opened: tuple[neo4j.Driver, Address] | None = None
        # With it, a query waits until every commit that this connection has heard of is fully applied.
        self._bookmarks = neo4j.GraphDatabase.bookmark_manager()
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
        return self.read_with_commit(query, **parameters)[0]

    def read_with_commit(self, query: str, /, **parameters: Any) -> tuple[list[Row], Commit]:
        """The rows, and the database's last commit when the query ended."""
        return self._retried(lambda: self._read_once(query, parameters), relocate=True)

    def stream(self, query: str, /, **parameters: Any) -> Iterator[Row]:
        """The rows of a user's question as they arrive, within the server's own time limit.

        Ctrl-C, or leaving the rest unread, ends the query in the database too.
        """
        with ExitStack() as stack:
            _, result = self._retried(
                lambda: stack.enter_context(self._reading(query, parameters, None)), relocate=True
            )
            yield from map(tuple, result)

    @contextmanager
    def rolled_back(self) -> Iterator[neo4j.Transaction]:
        """A transaction with read access that is never committed, for Cypher that pathrec did not write."""
        with self._session(neo4j.READ_ACCESS) as (session, tag), interruptible(lambda: self.interrupt(tag)) as seconds:
            yield session.begin_transaction({"pathrec": tag}, timeout=seconds)

    def last_commit(self) -> Commit:
        return self.read_with_commit("RETURN 1")[1]

    def identity(self) -> str:
        """The database's own id, which is the same under any address and on every server of a cluster."""
        return self.read("CALL db.info() YIELD id RETURN toLower(left(id, 32))")[0][0]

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
        return self.commit(lambda run: run(query, **parameters))

    def commit(self, work: Callable[[Runner], Result]) -> Result:
        """Do some work in one transaction. It is repeated if a deadlock or a broken connection surely undid it."""

        def attempt() -> Result:
            with self._writing(True, {}) as run:
                return work(run)

        for _ in range(_DEADLOCK_TRIES - 1):
            with suppress(DeadlockError):
                return self._retried(attempt)
        return self._retried(attempt)

    @contextmanager
    def transaction(self, *, keep: bool = True, **tags: str) -> Iterator[Runner]:
        """One transaction, committed at the end of the block if that succeeds and `keep` is true."""
        with ExitStack() as stack:
            yield self._retried(lambda: stack.enter_context(self._writing(keep, tags)))

    def read_everywhere(self, query: str, /, **parameters: Any) -> list[Row]:
        """The rows from each server of a cluster that answers. SHOW TRANSACTIONS sees one server only."""
        rows = self._retried(lambda: self._read_once(query, parameters))[0]
        for address in self._cluster():
            with suppress(ServerError), closing(Connection(partial(replace, address))) as member:
                rows += member.read(query, **parameters)
        return rows

    def await_transactions(self, condition: str, seconds: float) -> bool:
        """Wait for those that are open now and meet a condition in Cypher. False if some outlast the time."""
        query = (
            "SHOW TRANSACTIONS YIELD transactionId, startTime, metaData, currentQuery "
            f"WHERE {condition} RETURN transactionId, startTime"
        )
        deadline, waiting = time.monotonic() + seconds, set(self.read_everywhere(query))
        while waiting and (waiting := waiting & set(self.read_everywhere(query))):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def interrupt(self, query_tag: str = "") -> None:
        """End this connection's running queries in the database, whichever threads started them."""
        with suppress(PathrecError):
            self.read_everywhere(
                "SHOW TRANSACTIONS YIELD transactionId AS id, metaData, currentQuery WHERE metaData.pathrec = $tag "
                "OR metaData.pathrec STARTS WITH $tag AND currentQuery <> '' AND NOT currentQuery STARTS WITH 'SHOW' "
                "TERMINATE TRANSACTIONS id YIELD message RETURN message",
                tag=query_tag or self._tag,
            )

    def _cluster(self) -> list[Address]:
        """A direct address for each server that holds the database, if the driver chooses among several."""
        scheme = self.address.uri.lower().partition("://")[0]
        if not scheme.startswith("neo4j"):
            return []
        [(name,)] = self.read("CALL db.info() YIELD name RETURN name")
        hosts = self.read("SHOW DATABASE $name YIELD address, currentStatus WHERE currentStatus = 'online'", name=name)
        direct = scheme.replace("neo4j", "bolt")
        return [replace(self.address, uri=f"{direct}://{host}", database=name) for host, _ in hosts if len(hosts) > 1]

    def _retried(self, attempt: Callable[[], Result], relocate: bool = False) -> Result:
        """Try once more on a new connection. The driver stays open: other queries and leases are using it."""
        try:
            return attempt()
        except BookmarkError:
            self._bookmarks = neo4j.GraphDatabase.bookmark_manager()
        except LostError:
            # The server may be ours to start again, and then have another port.
            if relocate and self._locate() != self.address:
                self.close()
        return attempt()

    def _read_once(self, query: str, parameters: dict[str, Any]) -> tuple[list[Row], Commit]:
        with self._reading(query, parameters, _NO_TIMEOUT) as (session, result):
            return [tuple(row) for row in result], commit_of(session.last_bookmarks().raw_values)

    @contextmanager
    def _reading(
        self, text: str, parameters: dict[str, Any], timeout: int | None
    ) -> Iterator[tuple[neo4j.Session, neo4j.Result]]:
        with self._session(neo4j.READ_ACCESS) as (session, tag), interruptible(lambda: self.interrupt(tag)) as seconds:
            yield session, session.run(neo4j.Query(text, {"pathrec": tag}, seconds or timeout), parameters)

    @contextmanager
    def _writing(self, keep: bool, tags: dict[str, str]) -> Iterator[Runner]:
        tag = None
        try:
            with self._session(neo4j.WRITE_ACCESS) as (session, tag):
                work = session.begin_transaction({"pathrec": tag, **tags}, timeout=_NO_TIMEOUT)
                yield lambda query, /, **parameters: [tuple(row) for row in work.run(query, parameters)]
                if keep:
                    work.commit()
        except LostError:
            if tag:  # a server that has not noticed the loss still holds the transaction's locks
                self.interrupt(tag)
            raise

    @contextmanager
    def _session(self, access: str) -> Iterator[tuple[neo4j.Session, str]]:
        driver, address = self._open()
        tag = self._tag + uuid.uuid4().hex
        try:
            with driver.session(
                database=address.database, default_access_mode=access, bookmark_manager=self._bookmarks
            ) as session:
                try:
                    yield session, tag
                except KeyboardInterrupt:
                    self._abandon(driver, session, tag)
                    raise
        except (DriverError, Neo4jError) as error:
            checkpoint()  # the caller's deadline may be why the query ended
            raise explain(error, address, reached=self._reached) from error
        self._reached = True

    def _abandon(self, driver: neo4j.Driver, session: neo4j.Session, tag: str) -> None:
        """Ctrl-C may have cut a message in two. That socket is then useless, and only the driver can close it."""
        if self._opened and self._opened[0] is driver:
            self.close()
            self.interrupt(tag)
        with suppress(Exception):
            session.close()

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
                        liveness_check_timeout=_IDLE_SECONDS,
                        notifications_min_severity="OFF",
                        telemetry_disabled=True,
                    )
                except (DriverError, ValueError) as error:
                    raise explain(error, address, reached=False) from error
                self._opened = driver, address
            return self._opened


class BatchSize:
    def __init__(self, most: int) -> None:
        self.most = most

    def fit(self, work: Callable[[int], Result]) -> Result:
        """Call `work`, which is one transaction, with this size. A size that is too large is halved for good."""
        while True:
            try:
                return work(self.most)
            except TooLargeError:
                if self.most <= 1:
                    raise
                self.most //= 2


def halving(work: Callable[[Any], Result], items: Any, most: int | None = None) -> Iterator[Result]:
    """The results of `work` on consecutive slices of the items: as long as fit, and up to `most`."""
    size = BatchSize(min(most or len(items), len(items)))
    start = 0
    while start < len(items):
        yield size.fit(lambda count: work(items[start : start + count]))  # noqa: B023
        start += size.most
