"""What Dask workers would hold of an object, in one process."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose

from pathrec.algorithms.shards import Sharder, on_shards
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.history import Histories
from pathrec.models.base import FoldsIn, Sessions


@contextmanager
def in_shards(value, count=3):
    from pathrec.algorithms.parcels import pack, unpack

    sharder = Sharder(count)
    with patch("pathrec.algorithms.shards._LEAST_BYTES", 0):
        common = unpack([part.copy() for part in pack(value, sharder)])
    shards = [unpack([part.copy() for part in pack(shard)]) for shard in sharder.shards]
    token = on_shards.set(lambda calls: [work(shards[at]) for at, work in calls.items()])
    yield common
    on_shards.reset(token)


def check_sharded(scorer):
    """Every question that a worker may be asked."""
    users, items = np.array([7, 0, 119, 7, 120, 50]), np.array([4, 9, 4, 2, 61, 30])
    events = Edges(np.array([0, 0, 1, 1]), np.array([3, 6, 1, 4]), np.array([5.0, 4, 5, 2]), np.arange(4.0))
    values = np.zeros((2, len(scorer.item_part)), np.float32)
    values[events.source, events.target] = events.weight
    known = np.array([100, 1 if scorer.model.lacks(FoldsIn) else -1])
    sessions = Sessions(Histories.ordered(2, events), sp.csr_array(values), known)

    def answers(one):
        scores = one.scores(users), one.predict(users, items).score, one.predict_sessions(sessions).score
        return np.concatenate([np.ravel(each) for each in (*scores, one.reverse_scores(items))])

    with in_shards(scorer) as sharded:
        assert_allclose(answers(sharded), answers(scorer), rtol=1e-4, atol=1e-4)
