"""A server that allows a transaction little memory."""

from contextlib import contextmanager

import pytest

from pathrec.store.address import TooLargeError
from pathrec.store.connection import Connection
from tests.store.comparing import RATINGS, assert_same, count, from_neo4j, published, small

BATCHES = ("most", "nodes", "edges", "source", "source_at", "p0")


@pytest.fixture
def limit(monkeypatch):
    """Refuses any batch of more than `limit[0]` rows. Community cannot change its own limit while it runs."""
    most, writing, reading = [2], Connection._writing, Connection._reading

    def check(parameters):
        sizes = [parameters[name] for name in BATCHES if name in parameters]
        sizes += [9 // parameters["parts"]] if "parts" in parameters else []  # pages of a reading
        if any((size if isinstance(size, int) else len(size)) > most[0] for size in sizes):
            raise TooLargeError("too large")

    @contextmanager
    def limited(*arguments):
        with writing(*arguments) as run:
            yield lambda query, /, **parameters: check(parameters) or run(query, **parameters)

    monkeypatch.setattr(Connection, "_writing", limited)
    monkeypatch.setattr(Connection, "_reading", lambda *given: check(given[2]) or reading(*given))
    return most


def test_batches_shrink_until_they_fit(db, limit):
    run = db._write(small()).train("popular", run="r", split="none")
    for k in (1, 3):
        db.publish(run, k=k)
    db._write(small(ratings=RATINGS[1:]))
    assert_same(from_neo4j("test"), small(ratings=RATINGS[1:]))
    assert (len(published(db, "r", "ann")), count(db, "()-->()")) == (3, 6 + 9)
    limit[0] = 0
    with pytest.raises(TooLargeError):
        db.drop("test")
    limit[0] = 2
    db.drop("test")
    assert count(db, "()") == 0
