"""What the routes share: the database, the open runs, the jobs, the limits, the threads, metrics and warnings."""

import functools
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any

import pandas as pd
from fastapi import Depends, Request

from pathrec import Database, Dataset, JobQueue, LiveRuns, Served
from pathrec._deadline import Deadline
from pathrec.errors import InputError
from pathrec.web.guard import Options
from pathrec.web.metrics import Metrics, answer_headers
from pathrec.web.workers import Answer, Workers

_FEW = 16  # users
_LONGEST_WRITE = 24 * 3600  # seconds


class Service:
    def __init__(self, database: Database, options: Options) -> None:
        self.database, self.options = database, options
        # A data set follows changes by itself, so keeping it saves each request a round trip to Neo4j.
        self._dataset = functools.cache(database.dataset)
        self.runs = LiveRuns(database, options.trust)
        self.jobs = JobQueue(database)
        # Apart, so that neither a slow database nor a batch holds up one user's recommendations.
        quanta: dict[str, float | None] = {"datasets": 2, "batches": 1, "runs": options.time_limit}
        # A write has no quantum: started again, an event without a key would be stored twice.
        quanta |= dict.fromkeys(["events", "upkeep", "jobs"])
        self.workers = {pool: Workers(options.time_limit, quantum) for pool, quantum in quanta.items()}
        self.metrics = Metrics(self.runs, self.workers)

    def dataset(self, name: str) -> Dataset:
        """The data set as it is now. The answer's header names its version."""
        dataset = self._dataset(name).snapshot()
        answer_headers({"Pathrec-Version": dataset.version})
        return dataset

    def served(self, name: str) -> Served:
        """The run as it is now. The answer's headers say what it reflects."""
        served = self.runs.served(name)
        answer_headers({"Pathrec-Version": served.version, "Pathrec-Freshness": served.freshness})
        return served

    def about(self, served: Served, warnings: list[str], found: pd.DataFrame | None = None) -> dict[str, Any]:
        """The fields of `FromRun`. The rows that were `found`, and their fallbacks, are counted."""
        if found is not None:
            self.metrics.count_rows(served.name, len(found), int(found["fallback"].to_numpy().sum()))
        return {"version": served.version, "freshness": served.freshness, "warnings": served.warnings + warnings}

    def checked_k(self, k: int) -> int:
        if k > self.options.max_k:
            raise InputError(f"k may be at most {self.options.max_k:,} on this server (--max-k), not {k:,}.")
        return k

    def close(self) -> None:
        self.jobs.close()
        self.runs.close()
        for workers in self.workers.values():
            workers.close()


async def _service(request: Request) -> Service:
    return request.app.state.service


Serving = Annotated[Service, Depends(_service)]


def in_pool(pool: str, large: str | None = None) -> Callable[[Callable[..., Answer]], Callable[..., Awaitable[Answer]]]:
    """Runs a route, whose first argument is `service`, on a thread of that pool.

    A `request` whose `size` is more than a few users goes to the pool `large`, if one is named.
    """

    def decorate(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
        @functools.wraps(route)
        async def limited(service: Service, **arguments: Any) -> Answer:
            workers = service.workers[large if large and arguments["request"].size > _FEW else pool]
            return await workers.answer(functools.partial(route, service, **arguments))

        return limited

    return decorate


def writes(pool: str) -> Callable[[Callable[..., Answer]], Callable[..., Awaitable[Answer]]]:
    """The same for a route that writes. Once begun it runs to its end, though its client leaves or its time is up."""

    def decorate(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
        @functools.wraps(route)
        def to_its_end(service: Service, **arguments: Any) -> Answer:
            with Deadline(_LONGEST_WRITE).applied():
                return route(service, **arguments)

        return in_pool(pool)(to_its_end)

    return decorate


_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """The library's warnings about a request go to its client, not to the server's terminal."""
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


class _Relay(logging.Handler):
    def __init__(self, usual: list[logging.Handler]) -> None:
        super().__init__()
        self._usual = usual

    def emit(self, record: logging.LogRecord) -> None:
        notices = _collected.get()
        if notices is None:
            for handler in self._usual:
                handler.handle(record)
        elif record.levelno >= logging.WARNING:
            notices.append(record.getMessage())


@contextmanager
def relaying() -> Iterator[None]:
    logger = logging.getLogger("pathrec")
    usual, logger.handlers = logger.handlers, [_Relay(logger.handlers)]
    try:
        yield
    finally:
        logger.handlers = usual
