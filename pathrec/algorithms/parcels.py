"""Packing a map's work for Dask workers, and opening and running it there."""

import asyncio
import copyreg
import io
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import psutil
from distributed import get_worker, rpc
from distributed.protocol.serialize import to_serialize

from pathrec._machine import free_memory
from pathrec._types import Array
from pathrec.algorithms.shards import Calls, Shard, Shardable, Sharder, on_shards
from pathrec.errors import InputError

Packed = list[Array]  # a pickle, then its arrays. Dask passes arrays on as they are, and would copy bytes at every stop

_CONNECT_SECONDS = 3  # to another worker. If it was only slow, the batch is tried again
_PAUSES_AT = 0.8  # of its memory limit, a Dask worker stops running tasks
_WORKING_BYTES = 256 * 2**20  # for a thread's block, and the libraries that it loads

# On a worker: the opened parcels by name. Each lives as long as Dask keeps the task that opened it.
_opened: weakref.WeakValueDictionary[str, Callable[[Any], Any]] = weakref.WeakValueDictionary()
_opening = threading.Lock()


class _Packer(cloudpickle.Pickler):
    sharder: Sharder | None = None

    def reducer_override(self, one: Any) -> Any:
        shardable = self.sharder and not isinstance(one, type) and isinstance(one, Shardable)
        if shardable and (replaced := one.sharded(self.sharder)) is not None:
            return copyreg.__newobj__, (type(one),), vars(one) | replaced  # type: ignore[attr-defined]
        return super().reducer_override(one)


def pack(value: Any, sharder: Sharder | None = None) -> Packed:
    """With a `sharder`, whatever is `Shardable` leaves its users' data in that."""
    head, buffers = io.BytesIO(), list[Any]()
    packer = _Packer(head, protocol=5, buffer_callback=lambda buffer: buffers.append(buffer.raw()))
    packer.sharder = sharder
    packer.dump(value)
    return [np.frombuffer(part, np.uint8) for part in (head.getbuffer(), *buffers)]


def unpack(packed: Packed) -> Any:
    try:
        return cloudpickle.loads(packed[0], buffers=packed[1:])
    except (ImportError, AttributeError) as error:
        raise InputError(f"A Dask worker lacks code that this job needs: {error}. Install it.") from None


def open_parcel(name: str, packed: Packed) -> Callable[[Any], Any]:
    with _opening:
        # numpy's own copies are aligned and lie in huge pages, which the kernels' random reads need.
        return _opened.get(name) or _opened.setdefault(name, unpack([part.copy() for part in packed]))


def room(neighbours: int, dask_worker: Any) -> int:
    """The bytes that a worker has left for parcels. One without a limit shares its machine's with `neighbours`."""
    if limit := dask_worker.memory_manager.memory_limit:
        left = _PAUSES_AT * limit - psutil.Process().memory_info().rss
    else:
        left = free_memory() / neighbours
    return int(left - _WORKING_BYTES * dask_worker.state.nthreads)


class Holder:
    """A Dask actor with one shard. Actors are never spilled to disk, and answer while the worker's threads are busy."""

    def __init__(self, sizes: list[int]) -> None:
        self.packed = [np.empty(size, np.uint8) for size in sizes]
        self._shard: Shard | None = None

    def call(self, work: Callable[[Shard], Any]) -> Any:
        if self._shard is None:
            self._shard = unpack(self.packed)
        return work(self._shard)


def fill(key: str, part: int, start: int, values: Array, dask_worker: Any) -> None:
    dask_worker.state.actors[key].packed[part][start : start + len(values)] = values


class Place(NamedTuple):
    """Of a `Holder`."""

    worker: str
    key: str


class _WorkerLost(Exception):
    pass


async def _ask(asking: Any, place: Place, work: Callable[[Shard], Any]) -> Any:
    """With the message of Dask's own `Actor`, which would wait for ever on a worker that has died."""
    try:
        async with rpc(place.worker, timeout=_CONNECT_SECONDS, connection_args=asking.connection_args) as peer:
            answer = await peer.actor_execute(actor=place.key, function="call", args=[to_serialize(work)])
    except OSError:
        raise _WorkerLost from None
    if answer["status"] != "OK":
        raise answer["exception"]
    return answer["result"]


def _call(places: list[Place], calls: Calls) -> list[Any]:
    worker: Any = get_worker()
    asked = (_ask(worker, places[at], work) for at, work in calls.items())
    answers = [asyncio.run_coroutine_threadsafe(one, worker.loop.asyncio_loop) for one in asked]
    return [answer.result() for answer in answers]


def run_batch(name: str, packed: Packed | None, places: list[Place], blocks: bytes) -> tuple[list[Any], float] | None:
    """The results and their seconds. None on a worker that lacks the parcel, or if a shard is lost."""
    work = _opened.get(name) if packed is None else open_parcel(name, packed)
    started = time.perf_counter()
    on_shards.set(partial(_call, places))
    try:
        return None if work is None else (list(map(work, cloudpickle.loads(blocks))), time.perf_counter() - started)
    except _WorkerLost:
        return None
