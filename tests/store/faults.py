"""A load, an append and a publish that are all half done when a fault strikes. One fault then tries all three."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pathrec
from pathrec.store import appending, publishing, writing
from tests.store.comparing import RATINGS, assert_same, count, from_neo4j, published, small

NAMES = ("loaded", "appended", "published")
NEW = [(f"new{number}", "7", 1, 99) for number in range(6)]
CHANGES = [
    lambda db: db._write(small("loaded", NEW)),
    lambda db: db._append(small("appended", NEW)),
    lambda db: db.publish("r", k=3),
]


def prepare(db):
    for name in NAMES:
        dataset = db._write(small(name))
    db.publish(dataset.train("popular", run="r", split="none"), k=1)


def strike(fault):
    """Each change writes its first batch; then `fault` is called once. Returns their errors."""
    halfway = threading.Barrier(len(CHANGES), fault, timeout=120)

    def pausing(write):
        calls, turn = itertools.count(), threading.Lock()

        def paused(*arguments):
            with turn:
                written = write(*arguments)
                if not next(calls):
                    halfway.wait()
                return written

        return paused

    def attempt(change):
        with pathrec.connect() as db, pytest.raises(pathrec.ServerError) as error:
            change(db)
        return str(error.value)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(len(CHANGES)) as pool:
        patch.setattr(writing, "EDGE_BATCH", 2)
        patch.setattr(publishing, "BATCH_VALUES", 10)
        for module, name in [(writing, "create_edges"), (appending, "create_edges"), (publishing, "_write_batch")]:
            patch.setattr(module, name, pausing(getattr(module, name)))
        return list(pool.map(attempt, CHANGES))


def check_recovery(db):
    """Half of the changes is there and unseen; all that came before is whole; and trying again works exactly."""
    assert count(db, "()-[:RATED]->()") > 3 * 6
    assert count(db, "()-[:PATHREC_RECOMMENDED]->()") > 3
    assert count(db, "(:User)-[:RATED]->()") == 3 * 6
    for name in NAMES:
        assert_same(from_neo4j(name), small(name))
    assert len(published(db, "r", "ann")) == 1
    for change in CHANGES:
        change(db)
    assert_same(from_neo4j("loaded"), small("loaded", NEW))
    assert_same(from_neo4j("appended"), small("appended", RATINGS + NEW))
    assert len(published(db, "r", "ann")) == 3
    assert count(db, "()-->()") == 6 + 12 + 6 + 3 * 3


if __name__ == "__main__":
    strike(lambda: os.kill(os.getpid(), 9))
