"""The ways from one item to another, each as a product of sparse matrices. Busy nodes along them are damped."""

import threading
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.order import MAX_LINKS
from pathrec.algorithms.sparse import product_at, scaled
from pathrec.graph_schema.timing import Window
from pathrec.models.sequence.ordered import Log

NEXT, SOON, BEFORE, NEAR, TOGETHER, USERS = "next", "soon", "before", "near", "together", "users"
ATTRIBUTES = "attributes"  # all kinds side by side. Each kind is also a hop of its own, under its name
_PREVIOUS = "previous"
_OPPOSITES = {NEXT: _PREVIOUS, SOON: BEFORE, BEFORE: SOON}  # any other hop is the same both ways
# Moments, and their fade.
_WINDOWS = {NEXT: (1, 1.0), _PREVIOUS: (1, 1.0), SOON: (7, 0.8), BEFORE: (7, 0.8), NEAR: (4, 0.7)}
_MOST_MULTIPLIED = 4e7  # pairs of events. Past this, items by items would be larger than its factors


class Hops:
    """Counted when they are first needed, so that a stored or refreshed model holds only the events."""

    def __init__(self, log: Log) -> None:
        self._log, self._found, self._lock = log, dict[str, list[Sparse]](), threading.Lock()

    def factors(self, hop: str) -> list[Sparse]:
        with self._lock:
            if hop not in self._found:
                self._found[hop] = [_compact(factor) for factor in self._count(hop)]
        return self._found[hop]

    def forward(self, hop: str, values: Array) -> Array:
        """Carry a block of items by users along the hop."""
        return _carried(self.factors(hop), values)

    def between(self, chain: Sequence[str], sources: Array, targets: Array) -> Array:
        """The weight of the walks from each of some items to each of a few."""
        factors = [factor for hop in chain for factor in self.factors(hop)]
        if len(factors) == len(chain):  # all are multiplied out, and too large to hold the other way too
            return product_at(factors, sources, targets)
        ends = np.zeros((self._log.items, len(targets)), np.float32)
        ends[targets, np.arange(len(targets))] = 1
        back = [factor for hop in reversed(chain) for factor in self.factors(_OPPOSITES.get(hop, hop))]
        return factors[0][sources] @ _carried(back[:-1], ends)

    @cached_property
    def _events(self) -> tuple[Sparse, Sparse]:
        """Items by moments, and the reverse."""
        events = _damped(self._log.moments.events)
        return events.T.tocsr(), events

    def _count(self, hop: str) -> list[Sparse]:
        log, moments = self._log, self._log.moments
        if hop == USERS:
            taken = _damped(sp.csr_array(moments.recent(Window()) > 0))
            return [taken.T, taken]
        if hop == TOGETHER:
            return list(self._events)
        if hop not in _WINDOWS:
            # A kind that the data has lost since training reaches nothing.
            kinds = [matrix for name, matrix in log.attributes.items() if hop in (name, ATTRIBUTES)]
            held = sp.hstack([sp.csr_array((log.items, 1)), *kinds], format="csr")
            return [held, held.T]
        reach, fade = _WINDOWS[hop]
        links = moments.links(Window(int(np.clip(MAX_LINKS // max(len(moments), 1), 1, reach)), fade=fade))
        links = links.T if hop in (BEFORE, _PREVIOUS) else links + links.T if hop == NEAR else links
        (into, out), links = self._events, links.astype(np.float32)
        sizes = np.diff(out.indptr).astype(float)
        return [into @ (links @ out)] if sizes @ (links.sign() @ sizes) <= _MOST_MULTIPLIED else [into, links, out]


def _carried(factors: Sequence[Sparse], values: Array) -> Array:
    # Imported here: numba is slow to load, and erasing a node needs only the class.
    from pathrec.models.sequence._kernels import push

    for factor in factors:
        out = np.zeros((factor.shape[1], values.shape[1]), np.float32)
        push(values, factor.indptr, factor.indices.view(np.uint32), factor.data, out)
        values = out
    return values


def _compact(factor: Sparse) -> Sparse:
    """As the kernel takes it. Converting for each answer would take a fifth of its time."""
    factor = sp.csr_array(factor, dtype=np.float32)
    factor.indices, factor.indptr = sp.safely_cast_index_arrays(factor)
    return factor


def _damped(matrix: Sparse) -> Sparse:
    return scaled(matrix, *(matrix.sum(axis=axis).clip(1e-6) ** -0.5 for axis in (1, 0)))
