"""The seam between work that splits into blocks and whatever runs the blocks."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Protocol, TypeVar

from pathrec._deadline import checkpoint
from pathrec._machine import cores as cores
from pathrec.errors import missing_extra

Shared = TypeVar("Shared")
Block = TypeVar("Block")
Result = TypeVar("Result")

# No dense block of scores or similarities grows past this, unless one row alone does.
BLOCK_BYTES = 32 * 2**20


class BlockMap(Protocol):
    def map(self, work: Callable[[Shared, Block], Result], shared: Shared, blocks: Iterable[Block]) -> Iterator[Result]:
        """`work(shared, block)` for each block, in order.

        `work` is a module-level function without side effects, so that another machine can run it, twice if need be.
        """


@dataclass(frozen=True)
class Threads:
    count: int = field(default_factory=cores)

    def map(self, work: Callable[[Shared, Block], Result], shared: Shared, blocks: Iterable[Block]) -> Iterator[Result]:
        with ThreadPoolExecutor(self.count) as pool:
            # Few blocks are in flight, which bounds memory and lets Ctrl-C end the rest.
            pending: deque[Future[Result]] = deque()
            for block in blocks:
                pending.append(pool.submit(contextvars.copy_context().run, _in_time, work, shared, block))
                if len(pending) > 2 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def _in_time(work: Callable[[Shared, Block], Result], shared: Shared, block: Block) -> Result:
    checkpoint()
    return work(shared, block)


def running(scheduler: str | None, threads: int | None = None) -> AbstractContextManager[BlockMap]:
    """The workers of the Dask scheduler at this address, or without one this machine's threads."""
    if scheduler is None:
        return nullcontext(Threads(threads or cores()))
    if find_spec("distributed") is None:
        raise missing_extra("A scheduler", "dask")
    from pathrec.algorithms.cluster import connected

    return connected(scheduler)


def row_blocks(rows: int, row_bytes: int, most: int = 1024) -> list[slice]:
    """Slices that cover `rows`, each within BLOCK_BYTES and at most `most` long."""
    step = max(1, min(most, BLOCK_BYTES // max(row_bytes, 1)))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
