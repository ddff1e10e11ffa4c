import os
import signal
import socket
import threading
import time
from contextlib import suppress

import pytest

import pathrec
from pathrec._deadline import Deadline, TimeLimitError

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


def test_another_thread_can_end_a_query(db):
    def ask():
        with suppress(pathrec.ServerError):
            db._connection.read(ENDLESS)

    threading.Thread(target=ask, daemon=True).start()
    wait_until(db, True)
    db._connection.interrupt()
    wait_until(db, False)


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
