"""Blocks on the workers of a Dask scheduler."""

import ctypes
import functools
import hashlib
import itertools
import logging
import platform
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker
from distributed.comm.addressing import get_address_host_port

from pathrec.algorithms.blocks import BLOCK_BYTES, Block, Result, Shared
from pathrec.errors import InputError, ServerError

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # how long to wait while the scheduler has no worker
# Blocks travel in batches that take about this long, so that scheduling costs a few percent.
_TASK_SECONDS = 0.25
_RESENDS = 3
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Parcel:
    """What all blocks share. A worker opens it once, inside a task, where a failure reaches the caller."""

    def __init__(self, packed: bytes) -> None:
        self._packed, self._lock = packed, threading.Lock()
        self._content: Any = None

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Parcel, (self._packed,)

    def __sizeof__(self) -> int:
        return len(self._packed)

    def open(self) -> Any:
        with self._lock:
            if self._content is None:
                try:
                    self._content = cloudpickle.loads(self._packed)
                except (ImportError, AttributeError) as error:
                    raise InputError(f"A Dask worker lacks code that this job needs: {error}. Install it.") from None
            return self._content


@functools.cache
def _reuse_memory() -> None:
    """Dask tells glibc to return all freed memory at once, and each block would then spend a third on page faults."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, BLOCK_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * BLOCK_BYTES)


def _run_batch(parcel: _Parcel, blocks: bytes) -> tuple[list[Any], float]:
    _reuse_memory()
    work, shared = parcel.open()
    started = time.perf_counter()
    return [work(shared, block) for block in cloudpickle.loads(blocks)], time.perf_counter() - started


class Cluster:
    """A `BlockMap`. Dask places the tasks, and runs those of a lost worker again."""

    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address
        self._sent: tuple[bytes, Future[_Parcel]] | None = None

    @property
    def slots(self) -> int:
        """How many blocks run at once. Waits for a worker if there is none."""
        if not self._client.nthreads():
            log.warning("The Dask scheduler at %s has no workers. Waiting %d s for one.", self._address, WORKER_SECONDS)
            try:
                self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
            except TimeoutError:
                raise ServerError(f"No Dask worker came. Start some with: dask worker {self._address}") from None
        return sum(self._client.nthreads().values())

    def map(self, work: Callable[[Shared, Block], Result], shared: Shared, blocks: Iterable[Block]) -> Iterator[Result]:
        packed, rest, size = cloudpickle.dumps((work, shared)), iter(blocks), 1
        pending: deque[tuple[bytes, Future[Any]]] = deque()
        resends = 0
        with self._explained():
            slots, parcel = self.slots, self._send(packed)
        while True:
            # Few batches are in flight, which bounds memory and lets Ctrl-C end the rest.
            while len(pending) < 3 * slots and (batch := list(itertools.islice(rest, size))):
                pending.append(self._submit(parcel, cloudpickle.dumps(batch)))
            if not pending:
                return
            with self._explained():
                try:
                    results, seconds = self._result(pending[0][1])
                except CancelledError:
                    # Every worker that held the parcel is gone, and Dask cannot make it again.
                    if (resends := resends + 1) > _RESENDS or self._client.status != "running":
                        raise
                    self._sent = None
                    slots, parcel = self.slots, self._send(packed)
                    pending = deque(self._submit(parcel, batch) for batch, _ in pending)
                    continue
            pending.popleft()
            size = max(1, min(4 * len(results), int(_TASK_SECONDS * len(results) / max(seconds, 1e-6))))
            yield from results

    def _send(self, packed: bytes) -> "Future[_Parcel]":
        """To every worker, unless they hold it from the last map."""
        digest = hashlib.sha256(packed).digest()
        if self._sent is None or self._sent[0] != digest:
            self._sent = digest, self._client.scatter(_Parcel(packed), broadcast=True, hash=False)
        return self._sent[1]

    def _submit(self, parcel: "Future[_Parcel]", batch: bytes) -> "tuple[bytes, Future[Any]]":
        with self._explained():
            return batch, self._client.submit(_run_batch, parcel, batch, key=f"pathrec-{uuid.uuid4().hex}")

    def _result(self, task: "Future[Any]") -> Any:
        while True:
            try:
                return task.result(timeout=5)
            except TimeoutError:
                _ = self.slots  # raises if no worker is left and none comes

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ServerError("Dask workers keep dying on one task. Give each worker more memory.") from error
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
        slots = cluster.slots
        for worker, theirs in client.run(version, "pathrec", on_error="return").items():
            if theirs != ours:
                raise InputError(f"The Dask worker {worker} does not have pathrec {ours}. Install that version there.")
        log.info("Using %d worker threads of %s.", slots, address)
        yield cluster
