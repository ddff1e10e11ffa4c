import logging
import os
import signal
import socket
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import pytest

import pathrec
from pathrec._deadline import Deadline, TimeLimitError
from pathrec.store import connection, publishing
from pathrec.store.connection import Connection
from pathrec.store.lease import leased, leased_names
from tests.store.comparing import count
from tests.store.proxy import Proxy

ENDLESS = "UNWIND range(1, 1000000) AS a UNWIND range(1, 1000000) AS b RETURN sum(a % b) AS endless"


def wait_until(db, running):
    for _ in range(600):
        if bool(db._connection.read("SHOW TRANSACTIONS WHERE currentQuery ENDS WITH 'AS endless'")) == running:
            return
        time.sleep(0.05)
    pytest.fail("the query did not " + ("start" if running else "end"))


def test_a_read_cannot_write(db):
    with pytest.raises(pathrec.ServerError, match="read access"):
        db._connection.read("CREATE ()")


def test_a_time_limit_ends_the_query_and_only_applies_inside_its_block(db):
    with Deadline(0.3).applied():
        with pytest.raises(TimeLimitError):
            db._connection.read(ENDLESS)
        with pytest.raises(TimeLimitError):
            db._connection.read("RETURN 1")
    assert db._connection.read("RETURN 1") == [(1,)]


def test_ctrl_c_ends_the_query_in_the_database(db):
    threading.Thread(target=lambda: (wait_until(db, True), os.kill(os.getpid(), signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        db._connection.read(ENDLESS)
    wait_until(db, False)
    assert [db._connection.read("RETURN $n", n=n) for n in range(3)] == [[(0,)], [(1,)], [(2,)]]


def test_ctrl_c_in_the_middle_of_a_reply_ends_a_write_quietly(db, monkeypatch):
    receive = socket.socket.recv_into

    def interrupted(*arguments):
        monkeypatch.setattr(socket.socket, "recv_into", receive)
        receive(*arguments)  # these bytes are lost to the driver
        raise KeyboardInterrupt

    def work(run):
        run("CREATE (:Half)")
        monkeypatch.setattr(socket.socket, "recv_into", interrupted)
        run("RETURN 1")

    printed = []
    monkeypatch.setattr(logging.getLogger("neo4j"), "propagate", False)
    monkeypatch.setattr(logging.lastResort, "emit", printed.append)
    with pytest.raises(KeyboardInterrupt), leased(db._connection, "test") as lease:
        lease.commit(work)
    with leased(db._connection, "test"):
        assert (count(db, "()"), printed) == (0, [])


def test_another_thread_can_end_a_query(db):
    def ask():
        with suppress(pathrec.ServerError):
            db._connection.read(ENDLESS)

    threading.Thread(target=ask, daemon=True).start()
    wait_until(db, True)
    db._connection.interrupt()
    wait_until(db, False)


@pytest.fixture
def proxy(db, neo4j_address):
    proxy = Proxy(neo4j_address.uri)
    with closing(proxy), closing(Connection(lambda: replace(neo4j_address, uri=proxy.uri))) as proxy.connection:
        yield proxy


@pytest.mark.parametrize("idle_seconds", [0, 60], ids=["found by the check", "found by the query"])
def test_a_dropped_idle_connection_ends_no_other_query_and_no_lease(db, proxy, monkeypatch, idle_seconds):
    monkeypatch.setattr(connection, "_IDLE_SECONDS", idle_seconds)
    with leased(proxy.connection, "test") as lease:
        rows = proxy.connection.stream("UNWIND range(1, 5000) AS i RETURN i")
        next(rows)
        busy = set(proxy.links)
        for ask in (lambda: proxy.connection.read("RETURN 1"), lambda: lease.write("CREATE (:Once) RETURN 1")):
            proxy.connection.read("RETURN 0")
            proxy.doomed = set(proxy.links) - busy
            assert ask() == [(1,)]
        assert len(list(rows)) == 4999
    assert count(db, "(:Once)") == 1


def test_a_write_is_repeated_only_if_it_surely_failed(db, proxy):
    def work(run):
        run("MATCH (n:Counter) SET n.value = n.value + 1")  # the server keeps this lock when the link breaks
        run("RETURN 'second'")

    proxy.connection.write("CREATE (:Counter {value: 0})")
    proxy.cut_at = b"second"
    proxy.connection.commit(work)
    assert db._connection.read("MATCH (n:Counter) RETURN n.value") == [(1,)]
    proxy.cut_at, proxy.cut_after = b"\xb0\x12", True  # Bolt's COMMIT
    with pytest.raises(pathrec.ServerError, match="during a commit"):
        proxy.connection.commit(work)
    assert db._connection.write("MATCH (n:Counter) SET n.lock = 1 RETURN n.value") == [(2,)]


def test_transactions_are_sought_on_every_server_of_a_cluster(db, neo4j_address, monkeypatch):
    """Community has no clusters, so the server is listed as two members, beside one that is down."""
    with closing(Proxy(neo4j_address.uri)) as second, socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        hosts = [f"127.0.0.1:{down.getsockname()[1]}", second.uri.removeprefix("bolt://")]
        routed = Connection(lambda: replace(neo4j_address, uri=neo4j_address.uri.replace("bolt", "neo4j")))
        with closing(routed), leased(db._connection, "test"):
            assert routed._cluster() == []
            read = routed.read
            listed = [(host, "online") for host in hosts]
            monkeypatch.setattr(routed, "read", lambda query, **p: listed if "SHOW DATA" in query else read(query, **p))
            for links, ask in enumerate([leased_names, publishing.await_readers, Connection.interrupt]):
                assert len(second.links) == links
                ask(routed)
            assert len(second.links) == 3
            assert routed.read_everywhere("RETURN 1") == [(1,), (1,)]


@pytest.mark.parametrize(
    ("variable", "value", "cure"),
    [
        ("NEO4J_PASSWORD", "not-the-secret", "NEO4J_PASSWORD"),
        ("NEO4J_PASSWORD", "", "NEO4J_PASSWORD"),
        ("NEO4J_DATABASE", "absent", "NEO4J_DATABASE"),
        ("NEO4J_URI", "http://127.0.0.1:{port}", "bolt://"),
        ("NEO4J_URI", "bolt://127.0.0.1:{port}", "Cannot reach"),
        ("NEO4J_URI", "neo4j://127.0.0.1:{port}", "Cannot reach"),
        ("NEO4J_URI", "bolt://neo4j:not-the-secret@127.0.0.1:{port}", "NEO4J_PASSWORD"),
    ],
)
def test_wrong_settings_are_the_users_input(db, cli, monkeypatch, variable, value, cure):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, value.format(port=closed.getsockname()[1]))
        done = cli("datasets")
    assert done.status == 2
    assert cure in done.err
    assert "secret" not in done.err
