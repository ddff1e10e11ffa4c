"""The order of the tests, and how workers share them.

Neo4j takes about 100 ms to plan a new query, and far longer while its Java is cold. So the tests that need it come
first, and one worker takes them from the front. The others work from the back, and start a server only if they get
that far. Each library is then imported, and each kernel compiled, by fewer workers too.
"""

from itertools import groupby

import pytest
from xdist.scheduler import LoadScopeScheduling

# By the first of these fixtures that a test uses. Restarts and new indexes lose every plan, so they precede the rest.
_FIRST = ["started", "indexing", "neo4j_address"]


def _rank(item):
    used = getattr(item, "fixturenames", ())
    return next((rank for rank, name in enumerate(_FIRST) if name in used), len(_FIRST))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=_rank)


class FromBothEnds(LoadScopeScheduling):
    """A unit of work is a run of tests from one file, which share its fixtures."""

    def schedule(self):
        if self.collection is None:
            runs = groupby(next(iter(self.registered_collections.values())), lambda test: test.partition("::")[0])
            self._units = {test: number for number, (_, tests) in enumerate(runs) for test in tests}
        super().schedule()

    def _split_scope(self, nodeid):
        return self._units[nodeid]

    def _assign_work_unit(self, node):
        end = min if node is self.nodes[0] else max
        self.workqueue.move_to_end(end(self.workqueue), last=False)
        super()._assign_work_unit(node)


def pytest_xdist_make_scheduler(config, log):
    return FromBothEnds(config, log)
