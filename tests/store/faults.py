"""A load, an append and a publish that are all half done when a fault strikes. One fault then tries all three."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pathrec
from pathrec.store import appender, publishing, writer
from tests.neo4j_fixtures import keep_indexes
from tests.store.comparing import RATINGS, assert_same, count, from_neo4j, published, small

NEW = [(f"new{number}", "7", 1, 99) for number in range(6)]
# Each takes the name of a case, which has three data sets and a run of its own.
CHANGES = [
    lambda db, case: db._write(small(f"{case}-loaded", NEW)),
    lambda db, case: db._append(small(f"{case}-appended", NEW)),
    lambda db, case: db.publish(case, k=3),
]
WRITES = [
    (module, name, getattr(module, name))
    for module, name in [(writer, "create_edges"), (appender, "create_edges"), (publishing, "_write_batch")]
]


def names(case):
    return [f"{case}-{change}" for change in ("loaded", "appended", "published")]


def prepare(db, case):
    for name in names(case):
        dataset = db._write(small(name))
    db.publish(dataset.train("popular", run=case, split="none"), k=1)


def strike(case, fault):
    """Each change writes its first batch; then `fault` is called once. Returns their errors."""
    halfway = threading.Barrier(len(CHANGES), fault, timeout=600)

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
            change(db, case)
        return str(error.value)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(len(CHANGES)) as pool:
        keep_indexes(patch)
        patch.setattr(writer, "EDGE_BATCH", 2)
        patch.setattr(publishing, "BATCH_VALUES", 10)
        for module, name, write in WRITES:
            patch.setattr(module, name, pausing(write))
        return list(pool.map(attempt, CHANGES))


def check_recovery(db, *cases):
    """Half of the changes is there and unseen; all that came before is whole; and trying again works exactly."""
    assert count(db, "(:User)-[:RATED]->()") == 3 * 6 * len(cases)
    for case in cases:
        assert count(db, f"(:`_PathrecDraft:{case}-loaded`)-[:RATED]->()") > 0
        assert count(db, f"(:`{case}-published:User`)-[:PATHREC_RECOMMENDED]->()") > 3
        for name in names(case):
            assert_same(from_neo4j(name), small(name))
        assert len(published(db, case, "ann")) == 1
    for case in cases:
        for change in CHANGES:
            change(db, case)
        assert_same(from_neo4j(f"{case}-loaded"), small(ratings=NEW))
        assert_same(from_neo4j(f"{case}-appended"), small(ratings=RATINGS + NEW))
        assert len(published(db, case, "ann")) == 3
    assert count(db, "()-->()") == (6 + 12 + 6 + 3 * 3) * len(cases)


if __name__ == "__main__":
    strike("kill", lambda: os.kill(os.getpid(), 9))
