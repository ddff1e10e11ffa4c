"""Answering on a few threads, so that small questions pass large ones, until the time is up or the client leaves."""

import asyncio
import contextvars
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from typing import TypeVar

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pathrec._deadline import Deadline
from pathrec.errors import ServerError
from pathrec.web.failures import failure

Answer = TypeVar("Answer")
_SMALL, _LARGE = 6, 2  # threads
_LONG_WAIT = 4  # seconds


class Workers:
    """A feedback queue of two levels. Each question gets one quantum of time, and then needs a place among the large.

    If there is none, it is cancelled, and starts again in its turn: while it waits, it holds no thread, lock or
    memory. So questions must be idempotent, unless there is no quantum.
    """

    def __init__(self, seconds: float, quantum: float | None) -> None:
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


_SMALL_BODY = 16 * 2**10
_LARGE_BODIES = 8  # at a time. The others wait unread, so they take neither memory nor time to parse.


class RequestLimits:
    """Cancels the request's task, which `Workers` passes on to its thread and its queries."""

    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app, self._seconds = app, seconds
        self._large_bodies = asyncio.Semaphore(_LARGE_BODIES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("path", "").startswith("/api/") or scope["path"] == "/api/v1/health":
            await self._app(scope, receive, send)
            return
        headers, read, answering = Headers(scope=scope), asyncio.Event(), asyncio.Event()
        large = "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _SMALL_BODY

        async def reading() -> Message:
            message = await receive()
            if not message.get("more_body"):
                read.set()
            return message

        async def sending(message: Message) -> None:
            answering.set()
            await send(message)

        async def answer() -> None:
            async with self._large_bodies if large else nullcontext():
                await self._app(scope, reading, sending)

        async def departure() -> None:
            await read.wait()
            await receive()  # after the body, the only message is that the client has left

        tasks = work, left = asyncio.create_task(answer()), asyncio.create_task(departure())
        try:
            await asyncio.wait(tasks, timeout=self._seconds, return_when=asyncio.FIRST_COMPLETED)
            if work.done() or answering.is_set():
                await work
                return
        finally:
            work.cancel()
            left.cancel()
        message = (
            f"There was no answer within the time limit of {self._seconds:g} s. "
            "Try again, ask for less, or start the server with a higher --time-limit."
        )
        await failure(504, message)(scope, receive, send)
