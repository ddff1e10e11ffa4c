"""What the routes share: the database, the open runs, the limits and the threads."""

import functools
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, Request

from pathrec.api.database import Database
from pathrec.errors import InputError
from pathrec.web.open_runs import OpenRuns
from pathrec.web.options import Options
from pathrec.web.workers import Answer, Workers


class Service:
    def __init__(self, database: Database, options: Options) -> None:
        self.database, self.options = database, options
        # A data set follows changes by itself, so keeping it saves each request a round trip to Neo4j.
        self.dataset = functools.cache(database.dataset)
        self.runs = OpenRuns(options.trust)
        # Apart, so that a slow or absent database never holds up recommendations.
        self.database_workers = Workers(options.time_limit, quantum=2)
        self.run_workers = Workers(options.time_limit, quantum=0.25)

    def checked_k(self, k: int) -> int:
        if k > self.options.max_k:
            raise InputError(f"k may be at most {self.options.max_k:,} on this server (--max-k), not {k:,}.")
        return k

    def close(self) -> None:
        self.database_workers.close()
        self.run_workers.close()


async def _service(request: Request) -> Service:
    return request.app.state.service


Serving = Annotated[Service, Depends(_service)]


def _on(workers: Callable[[Service], Workers], route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
    @functools.wraps(route)
    async def limited(service: Service, **arguments: Any) -> Answer:
        return await workers(service).answer(functools.partial(route, service, **arguments))

    return limited


def asks_database(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
    """Runs a route, whose first argument is `service`, on a worker's thread."""
    return _on(lambda service: service.database_workers, route)


def asks_run(route: Callable[..., Answer]) -> Callable[..., Awaitable[Answer]]:
    """The same for a route that needs no database."""
    return _on(lambda service: service.run_workers, route)
