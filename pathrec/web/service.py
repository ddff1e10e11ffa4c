"""What the routes share: the database, the open runs, the limits, the threads and the library's warnings."""

import functools
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any

from fastapi import Depends, Request

from pathrec import Database, RunCache
from pathrec.errors import InputError
from pathrec.web.guard import Options
from pathrec.web.workers import Answer, Workers

_FEW = 16  # users


class Service:
    def __init__(self, database: Database, options: Options) -> None:
        self.database, self.options = database, options
        # A data set follows changes by itself, so keeping it saves each request a round trip to Neo4j.
        self.dataset = functools.cache(database.dataset)
        self.runs = RunCache(options.trust)
        # Apart, so that neither a slow database nor a batch holds up one user's recommendations.
        self.database_workers = Workers(options.time_limit, quantum=2)
        self.batch_workers = Workers(options.time_limit, quantum=1)
        self.run_workers = Workers(options.time_limit, quantum=options.time_limit)
        self.workers = self.database_workers, self.batch_workers, self.run_workers

    def checked_k(self, k: int) -> int:
        if k > self.options.max_k:
            raise InputError(f"k may be at most {self.options.max_k:,} on this server (--max-k), not {k:,}.")
        return k

    def close(self) -> None:
        for workers in self.workers:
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


def asks_run_in_bulk(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
    """The same for a route whose `request` says how many users it asks about."""
    return _on(
        lambda service, request, **_: service.batch_workers if request.size > _FEW else service.run_workers, route
    )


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
