"""Answering questions on a few threads, within the time limit."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pathrec.store.connection import time_limit
from pathrec.store.failures import TimeLimitError

Answer = TypeVar("Answer")
_THREADS = 4


class Workers:
    """Neo4j ends a query at the limit. Arithmetic cannot be stopped, so it finishes unheard, on its one thread."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._pool = ThreadPoolExecutor(_THREADS)

    async def answer(self, question: Callable[[], Answer]) -> Answer:
        with time_limit(self._seconds):
            work = asyncio.wrap_future(self._pool.submit(contextvars.copy_context().run, question))
        try:
            return await asyncio.wait_for(work, self._seconds)
        except TimeoutError:
            raise TimeLimitError(
                f"There was no answer within the time limit of {self._seconds:g} s. "
                "Try again, ask for less, or start the server with a higher --time-limit."
            ) from None

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
