"""Blocks on the workers of a Dask scheduler."""

import functools
import hashlib
import itertools
import logging
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import cloudpickle
import dask.config
from distributed import Client, Future, KilledWorker
from distributed.comm.addressing import get_address_host, get_address_host_port

from pathrec.algorithms.blocks import Block, Result, Shared
from pathrec.algorithms.parcels import Holder, Packed, Place, fill, open_parcel, pack, room, run_batch
from pathrec.algorithms.shards import Sharder
from pathrec.errors import InputError, ServerError

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # how long to wait while no worker is there, answers, or has room for a lost shard
_POLL_SECONDS = 0.2
# Blocks travel in batches that take about this long, so that scheduling costs a few percent.
_TASK_SECONDS = 0.25
_CHUNK_BYTES = 16 * 2**20  # in which a shard travels, so that its worker never holds it twice
_MOST_BUILT = 6  # times a model's stored size: the transposes and the like that it may make in order to answer
_TRIES = 5  # of one batch


@dataclass(eq=False)
class _Parcel:
    """The work and what all its blocks share.

    Batches name it and do not depend on it: Dask drops spare copies of a dependency, and would send it again and again.
    """

    name: str
    packed: "Future[Packed]"  # a task, not scattered data, so that it outlives every worker
    common_bytes: int  # that it takes on each worker
    shards: list[Packed]  # kept here, to replace those of a lost worker
    copies: "dict[str, Future[Any]]" = field(default_factory=dict)  # by worker
    holders: "dict[int, tuple[str, Future[Any]]]" = field(default_factory=dict)  # by shard, with their workers

    @property
    def key(self) -> str:
        """Its name on the workers, where another job may have the same data cut otherwise."""
        return str(self.packed.key)

    @property
    def places(self) -> list[Place]:
        return [Place(worker, str(holder.key)) for _, (worker, holder) in sorted(self.holders.items())]


def _size(packed: Packed) -> int:
    return sum(part.nbytes for part in packed)


def _check_room(common: int, shards: list[int], least: int, workers: int) -> None:
    if (needed := common + max(shards, default=0)) <= least:
        return
    cure = "Give each more with --memory-limit, or fewer threads"
    if shards and least > common:
        cure = f"Start at least {max(workers + 1, -(-sum(shards) // (least - common)))} workers, or {cure.lower()}"
    raise ServerError(
        f"This job needs {needed / 2**20:,.0f} MiB on each Dask worker, and one has room for "
        f"{max(least, 0) / 2**20:,.0f} MiB. {cure}."
    )


class Cluster:
    """A `BlockMap`. Dask places the tasks, and runs those of a lost worker again.

    Every worker gets all that the blocks share if it has room for that. Otherwise each gets one shard of the users.
    """

    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address
        self._last: _Parcel | None = None
        self._room: dict[str, int] = {}

    def workers(self) -> dict[str, int]:
        """The threads of each worker. Waits for one if there is none."""
        while not (threads := self._client.nthreads()):
            log.warning("The Dask scheduler at %s has no workers. Waiting %d s for one.", self._address, WORKER_SECONDS)
            try:
                self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
            except TimeoutError:
                raise ServerError(f"No Dask worker came. Start some with: dask worker {self._address}") from None
        return threads

    def map(self, work: Callable[[Shared, Block], Result], shared: Shared, blocks: Iterable[Block]) -> Iterator[Result]:
        rest, size = iter(blocks), 1
        pending: deque[tuple[bytes, Future[Any]]] = deque()
        with self._explained():
            parcel = self._parcel(functools.partial(work, shared))
            slots = self._deliver(parcel)
            while True:
                # Few batches are in flight, which bounds memory and lets Ctrl-C end the rest.
                while len(pending) < 3 * slots and (some := list(itertools.islice(rest, size))):
                    batch = cloudpickle.dumps(some)
                    pending.append((batch, self._submit(run_batch, parcel.key, None, parcel.places, batch)))
                if not pending:
                    return
                batch, task = pending.popleft()
                done, tries = self._result(task), 0
                while done is None:  # it went to a worker that has joined since, or asked one that has left
                    if (tries := tries + 1) > _TRIES:
                        raise ServerError("The Dask workers cannot reach each other, or keep dying. See their logs.")
                    slots = self._deliver(parcel)
                    done = self._result(self._submit(run_batch, parcel.key, parcel.packed, parcel.places, batch))
                results, seconds = done
                size = max(1, min(4 * len(results), int(_TASK_SECONDS * len(results) / max(seconds, 1e-6))))
                yield from results

    def _parcel(self, work: Callable[[Any], Any]) -> _Parcel:
        """The last map's, if it is the same: workers then keep what they have built on it, such as path counts."""
        packed, shards = pack(work), []
        name = hashlib.sha256(b"".join(hashlib.sha256(part.data).digest() for part in packed)).hexdigest()
        if self._last is not None and self._last.name == name:
            return self._last
        self._last, rooms = None, self._rooms()
        # A worker holds a parcel twice, as it came and opened, and then builds on it. Shards show how much that is.
        if (2 + _MOST_BUILT) * _size(packed) > (least := min(rooms.values())):
            common = pack(work, sharder := Sharder(len(rooms)))
            cut = [pack(shard) for shard in sharder.shards if shard]
            if 2 * _size(packed) + sum(map(_size, cut)) > least:
                packed, shards = common, cut
                _check_room(2 * _size(packed), [_size(shard) for shard in shards], least, len(rooms))
                log.info("Each of %d workers holds its own share of the users.", len(rooms))
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            self._last = _Parcel(name, self._submit(list, packed), 2 * _size(packed), shards)
        return self._last

    def _rooms(self) -> dict[str, int]:
        """Of each worker, measured before it holds anything of ours."""
        deadline = time.monotonic() + WORKER_SECONDS
        while True:
            workers = self.workers()
            hosts = Counter(map(get_address_host, workers))
            for worker in workers.keys() - self._room.keys():
                with suppress(OSError):  # it has just died
                    self._room |= self._client.run(room, hosts[get_address_host(worker)], workers=[worker])
            if rooms := {worker: self._room[worker] for worker in workers if worker in self._room}:
                return rooms
            if time.monotonic() > deadline:
                raise ServerError(f"No worker of the Dask scheduler at {self._address} answers. See their logs.")
            time.sleep(_POLL_SECONDS)

    def _deliver(self, parcel: _Parcel) -> int:
        """To each worker that lacks it. Returns how many blocks run at once."""
        self._place_shards(parcel)
        workers, copies = self.workers(), parcel.copies
        for worker in copies.keys() - workers.keys():
            del copies[worker]
        for worker in workers.keys() - copies.keys():
            copies[worker] = self._submit(open_parcel, parcel.key, parcel.packed, workers=[worker], priority=1)
        # A worker that is slow, busy or gone holds nobody up for long, since a batch can also bring the parcel along.
        with suppress(TimeoutError):
            for copy in copies.values():
                copy.exception(timeout=CONNECT_SECONDS)
        return sum(workers.values())

    def _place_shards(self, parcel: _Parcel) -> None:
        """Each that has no worker goes to the one with most room, or waits for a new one."""
        deadline = time.monotonic() + WORKER_SECONDS
        while parcel.shards:
            rooms = {worker: free - parcel.common_bytes for worker, free in self._rooms().items()}
            parcel.holders = {at: held for at, held in parcel.holders.items() if held[0] in rooms}
            for at, (worker, _) in parcel.holders.items():
                rooms[worker] -= _size(parcel.shards[at])
            if (at := next((at for at in range(len(parcel.shards)) if at not in parcel.holders), -1)) < 0:
                return
            if rooms[worker := max(rooms, key=rooms.__getitem__)] >= _size(parcel.shards[at]):
                with suppress(OSError):
                    parcel.holders[at] = worker, self._send(parcel.shards[at], worker)
                    deadline = time.monotonic() + WORKER_SECONDS
                    continue
            if time.monotonic() > deadline and rooms.keys() == self.workers().keys():  # else one has just come
                raise ServerError(
                    f"A Dask worker was lost, and the others have no room for its users. Start another with: "
                    f"dask worker {self._address}"
                )
            time.sleep(_POLL_SECONDS)

    def _send(self, shard: Packed, worker: str) -> "Future[Any]":
        """Raises OSError if the worker dies meanwhile."""
        holder = self._submit(Holder, [len(part) for part in shard], actor=True, workers=[worker])
        while not holder.done():
            if worker not in self.workers():
                raise ConnectionError(worker)
            time.sleep(0.02)
        for number, part in enumerate(shard):
            for start in range(0, len(part), _CHUNK_BYTES):
                self._client.run(fill, holder.key, number, start, part[start : start + _CHUNK_BYTES], workers=[worker])
        return holder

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
                "Dask workers keep dying on one task. Give each more with --memory-limit: "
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
