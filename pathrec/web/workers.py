"""Answering questions on a few threads, so that small ones pass large ones."""

import asyncio
import contextvars
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from typing import TypeVar

from pathrec._deadline import Deadline
from pathrec.errors import ServerError

Answer = TypeVar("Answer")
_SMALL, _LARGE = 6, 2  # threads
_LONG_WAIT = 4  # seconds


class Workers:
    """A feedback queue of two levels. Each question gets one quantum of time, and then needs a place among the large.

    If there is none, it is cancelled, and starts again in its turn: while it waits, it holds no thread, lock or
    memory. So questions must be idempotent.
    """

    def __init__(self, seconds: float, quantum: float) -> None:
        self._seconds, self._quantum = seconds, quantum
        self._pool = ThreadPoolExecutor(_SMALL + _LARGE)
        self._small, self._large = asyncio.Semaphore(_SMALL), asyncio.Semaphore(_LARGE)
        # Since when each thread has been at work, and each new question has waited.
        self._running: dict[int, float] = {}
        self._waiting: dict[object, float] = {}

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def stalled(self) -> bool:
        """Whether even a small question would have to wait long."""
        long_ago = time.monotonic() - min(self._seconds, _LONG_WAIT)
        stuck = sum(since < long_ago for since in list(self._running.values()))
        return stuck == _SMALL + _LARGE or any(since < long_ago for since in self._waiting.values())

    async def answer(self, question: Callable[[], Answer]) -> Answer:
        with ExitStack() as attempt:
            async with self._first_turn():
                work, deadline = attempt.enter_context(self._started(question))
                await asyncio.wait([work], timeout=self._quantum)
                if work.done():
                    return work.result()
                if self._large.locked():
                    deadline.cancel()
                    # One that meets no more checkpoints ends as usual.
                    with suppress(ServerError):
                        return await work
            if not work.done():
                async with self._large:
                    return await work
        del work  # its exception's frames hold arrays
        async with self._large:
            with self._started(question) as (work, _):
                return await work

    @asynccontextmanager
    async def _first_turn(self) -> AsyncIterator[None]:
        ticket = object()
        self._waiting[ticket] = time.monotonic()
        try:
            async with self._small:
                del self._waiting[ticket]
                yield
        finally:
            self._waiting.pop(ticket, None)

    @contextmanager
    def _started(self, question: Callable[[], Answer]) -> Iterator[tuple[asyncio.Future[Answer], Deadline]]:
        deadline = Deadline(self._seconds)

        def timed() -> Answer:
            self._running[threading.get_ident()] = time.monotonic()
            try:
                with deadline.applied():
                    return question()
            finally:
                del self._running[threading.get_ident()]

        work = asyncio.wrap_future(self._pool.submit(contextvars.copy_context().run, timed))
        try:
            yield work, deadline
        finally:
            work.cancel()
            deadline.cancel()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
