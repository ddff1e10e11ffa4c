"""Work that reports on, or kills, the Dask worker that does it."""

import os
import signal
import time
import uuid

import numpy as np

from pathrec.algorithms.similarity import _strongest


class Counted:
    """Each copy that arrives anywhere has a mark of its own."""

    def __init__(self):
        self.mark = uuid.uuid4().hex

    def __reduce__(self):
        return Counted, ()


def whereabouts(shared, block):
    time.sleep(0.01)
    return block, os.getpid(), shared.mark


def strongest_or_death(shared, span):
    """The first worker to reach row 30 kills these processes, or else itself."""
    similarity, flag, victims = shared
    if span.start == 30 and not flag.exists():
        flag.touch()
        for pid in sorted(victims or [os.getpid()], key=lambda pid: pid == os.getpid()):
            os.kill(pid, signal.SIGKILL)
    return _strongest((similarity, 5, False), np.r_[span])


def reach_or_death(shared, users):
    route, flag = shared
    if users[0] == 1500 and not flag.exists():
        flag.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return route.reach(users)
