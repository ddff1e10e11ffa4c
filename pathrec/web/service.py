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
        self.database_workers = Workers(options.time_limit, quantum=2)
        self.batch_workers = Workers(options.time_limit, quantum=1)
        self.run_workers = Workers(options.time_limit, quantum=options.time_limit)
        # A write has no quantum: started again, an event without a key would be stored twice.
        self.event_workers = Workers(options.time_limit, quantum=None)
        self.upkeep_workers = Workers(options.time_limit, quantum=None)
        self.workers = {
            "datasets": self.database_workers,
            "batches": self.batch_workers,
            "runs": self.run_workers,
            "events": self.event_workers,
            "upkeep": self.upkeep_workers,
            "jobs": Workers(options.time_limit, quantum=None),
        }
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

    def about(self, served: Served, found: pd.DataFrame, warnings: list[str]) -> dict[str, Any]:
        """The fields of `FromRun`, for an answer with these rows, whose fallbacks are counted."""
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


def _on(workers: Callable[..., Workers], route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
    @functools.wraps(route)
    async def limited(service: Service, **arguments: Any) -> Answer:
        return await workers(service, **arguments).answer(functools.partial(route, service, **arguments))

    return limited


def asks_database(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
    """Runs a route, whose first argument is `service`, on a worker's thread."""
    return _on(lambda service, **_: service.database_workers, route)


def asks_run(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
    """The same for a route that needs no database."""
    return _on(lambda service, **_: service.run_workers, route)


def asks_jobs(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
    """The same for a route about training jobs."""
    return _on(lambda service, **_: service.workers["jobs"], route)


def asks_run_in_bulk(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
    """The same for a route whose `request` says how many users it asks about."""
    return _on(
        lambda service, request, **_: service.batch_workers if request.size > _FEW else service.run_workers, route
    )


def writes(pool: str) -> Callable[[Callable[..., Answer]], Callable[..., Awaitable[Answer]]]:
    """The same for a route that writes. Once begun it runs to its end, though its client leaves or its time is up."""

    def decorate(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
        @functools.wraps(route)
        def to_its_end(service: Service, **arguments: Any) -> Answer:
            with Deadline(_LONGEST_WRITE).applied():
                return route(service, **arguments)

        return _on(lambda service, **_: service.workers[pool], to_its_end)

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
