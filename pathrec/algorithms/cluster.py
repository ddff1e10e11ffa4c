"""Blocks on the workers of a Dask scheduler."""

import functools
import hashlib
import itertools
import logging
import threading
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, NamedTuple

import cloudpickle
import dask.config
import numpy as np
from distributed import Client, Future, KilledWorker
from distributed.comm.addressing import get_address_host_port

from pathrec._types import Array
from pathrec.algorithms.blocks import Block, Result, Shared
from pathrec.errors import InputError, ServerError

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # how long to wait while the scheduler has no worker
# Blocks travel in batches that take about this long, so that scheduling costs a few percent.
_TASK_SECONDS = 0.25

# On a worker: the opened parcels by name. Each lives as long as Dask keeps the task that opened it.
_opened: weakref.WeakValueDictionary[str, Callable[[Any], Any]] = weakref.WeakValueDictionary()
_opening = threading.Lock()


class _Parcel(NamedTuple):
    """The work and what all its blocks share.

    Batches name it and do not depend on it: Dask drops spare copies of a dependency, and would send it again and again.
    """

    name: str
    packed: "Future[list[Array]]"  # a task, not scattered data, so that it outlives every worker
    copies: "dict[str, Future[Any]]"  # by worker


def _pack(work: Callable[[Any], Any]) -> list[Array]:
    """A pickle, then its arrays. Dask passes arrays on as they are, and would copy bytes at every stop."""
    buffers: list[Any] = []
    head = cloudpickle.dumps(work, protocol=5, buffer_callback=lambda buffer: buffers.append(buffer.raw()))
    return [np.frombuffer(part, np.uint8) for part in (head, *buffers)]


def _open(name: str, packed: list[Array]) -> Callable[[Any], Any]:
    with _opening:
        try:
            # numpy's own copies are aligned and lie in huge pages, which the kernels' random reads need.
            copies = (part.copy() for part in packed[1:])
            return _opened.get(name) or _opened.setdefault(name, cloudpickle.loads(packed[0], buffers=copies))
        except (ImportError, AttributeError) as error:
            raise InputError(f"A Dask worker lacks code that this job needs: {error}. Install it.") from None


def _run_batch(name: str, packed: list[Array] | None, blocks: bytes) -> tuple[list[Any], float] | None:
    """The results and their seconds, or None on a worker that lacks the parcel."""
    work = _opened.get(name) if packed is None else _open(name, packed)
    started = time.perf_counter()
    return None if work is None else (list(map(work, cloudpickle.loads(blocks))), time.perf_counter() - started)


class Cluster:
    """A `BlockMap`. Dask places the tasks, and runs those of a lost worker again."""

    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address
        self._last: _Parcel | None = None

    def workers(self) -> dict[str, int]:
        """The threads of each worker. Waits for one if there is none."""
        while not (threads := self._client.nthreads()):
            log.warning("The Dask scheduler at %s has no workers. Waiting %d s for one.", self._address, WORKER_SECONDS)
            try:
                self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
            except TimeoutError:
                raise ServerError(
                    f"No Dask worker came. Start some with: dask worker {self._address} --memory-limit 0"
                ) from None
        return threads

    def map(self, work: Callable[[Shared, Block], Result], shared: Shared, blocks: Iterable[Block]) -> Iterator[Result]:
        rest, size = iter(blocks), 1
        pending: deque[tuple[bytes, Future[Any]]] = deque()
        with self._explained():
            parcel = self._parcel(_pack(functools.partial(work, shared)))
            slots = self._deliver(parcel)
            while True:
                # Few batches are in flight, which bounds memory and lets Ctrl-C end the rest.
                while len(pending) < 3 * slots and (some := list(itertools.islice(rest, size))):
                    batch = cloudpickle.dumps(some)
                    pending.append((batch, self._submit(_run_batch, parcel.name, None, batch)))
                if not pending:
                    return
                batch, task = pending.popleft()
                if (done := self._result(task)) is None:
                    # It went to a worker that has joined since.
                    slots = self._deliver(parcel)
                    done = self._result(self._submit(_run_batch, parcel.name, parcel.packed, batch))
                results, seconds = done
                size = max(1, min(4 * len(results), int(_TASK_SECONDS * len(results) / max(seconds, 1e-6))))
                yield from results

    def _parcel(self, packed: list[Array]) -> _Parcel:
        """The last map's, if it is the same: workers then keep what they have built on it, such as path counts."""
        name = hashlib.sha256(b"".join(hashlib.sha256(part.data).digest() for part in packed)).hexdigest()
        if self._last is None or self._last.name != name:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
                self._last = _Parcel(name, self._submit(list, packed), {})
        return self._last

    def _deliver(self, parcel: _Parcel) -> int:
        """To each worker that lacks it. Returns how many blocks run at once."""
        workers, copies = self.workers(), parcel.copies
        for worker in copies.keys() - workers.keys():
            del copies[worker]
        for worker in workers.keys() - copies.keys():
            copies[worker] = self._submit(_open, parcel.name, parcel.packed, workers=[worker], priority=1)
        # A worker that is slow, busy or gone holds nobody up for long, since a batch can also bring the parcel along.
        with suppress(TimeoutError):
            for copy in copies.values():
                copy.exception(timeout=CONNECT_SECONDS)
        return sum(workers.values())

    def _submit(self, *call: Any, **options: Any) -> "Future[Any]":
        return self._client.submit(*call, key=f"pathrec-{uuid.uuid4().hex}", **options)

    def _result(self, task: "Future[Any]") -> Any:
        while True:
            try:
                return task.result(timeout=5)
            except TimeoutError:
                self.workers()  # raises if no worker is left and none comes

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ServerError(
                "Dask workers keep dying on one task. Give each more memory, and start it with --memory-limit 0: "
                "by default a worker may use only its threads' share of the machine."
            ) from error
        except Exception as error:
            if isinstance(error, CancelledError) or self._client.status != "running":
                raise ServerError(f"The Dask cluster at {self._address} was lost. Check it, and try again.") from error
            raise


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    try:
        # Checked here, since Dask would start a cluster of its own for some values, and wait in vain for others.
        get_address_host_port(address)
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"{address!r} is no Dask scheduler's address ({error}). Write tcp://HOST:PORT.") from None
    except OSError as error:
        raise ServerError(f"No Dask scheduler answers at {address}. Start one with: dask scheduler") from error
    with client:
        cluster, ours = Cluster(client, address), version("pathrec")
        slots = sum(cluster.workers().values())
        for worker, theirs in client.run(version, "pathrec", on_error="return").items():
            if theirs != ours:
                raise InputError(f"The Dask worker {worker} does not have pathrec {ours}. Install that version there.")
        log.info("Using %d worker threads of %s.", slots, address)
        yield cluster
