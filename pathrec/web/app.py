"""The application, which is the page, the API and the guards around them, and the HTTP server for it."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import uvicorn
from fastapi import APIRouter, Depends, FastAPI
from fastapi.responses import FileResponse, RedirectResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from pathrec import Database
from pathrec.errors import InputError, ServerError
from pathrec.web.failures import Failure, answer_failures, only_what_is_described
from pathrec.web.guard import Guard, Options
from pathrec.web.metrics import Measured
from pathrec.web.routes import datasets, jobs, paths, recommendations, runs, similarity, writes
from pathrec.web.service import Service, Serving, relaying
from pathrec.web.workers import RequestLimits

_STATIC = Path(__file__).parent / "static"
_LARGEST_BODY = 4 * 2**20
_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "The request is wrong, lacks the token or names something unknown."},
    "5XX": {"model": Failure, "description": "Neo4j is away (503), or the time limit has passed (504)."},
}

_server = APIRouter(tags=["Server"])


class Health(BaseModel):
    status: Literal["ok", "busy"] = Field(
        description="Busy while even small batches, writes or questions about data sets must wait."
    )
    ready: bool = Field(description="Not busy, and each open run has been compared with its data set once.")
    running: int = Field(description="The requests that are being worked on.")
    database: Literal["up", "down", "unused"] = Field(description="As the open runs last found Neo4j.")
    refreshing: bool
    lag: float = Field(description="The seconds since all open runs were last known to be current.")
    allow_writes: bool
    max_k: int
    time_limit: float = Field(description="In seconds.")


@_server.get("/health")
async def health(service: Serving) -> Health:
    """Whether the server can answer, and its limits. Needs no token and no database."""
    if service.workers["runs"].stalled:
        raise ServerError("The server is overloaded: even requests for one user must wait. Send fewer at a time.")
    busy, following = any(workers.stalled for workers in service.workers.values()), service.runs.following()
    return Health(
        status="busy" if busy else "ok",
        ready=following.caught_up and not busy,
        running=sum(workers.running for workers in service.workers.values()),
        database=following.database,
        refreshing=following.refreshing,
        lag=max(following.lags.values(), default=0),
        allow_writes=service.options.allow_writes,
        max_k=service.options.max_k,
        time_limit=service.options.time_limit,
    )


def create_app(database: Database, options: Options) -> FastAPI:
    service = Service(database, options)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with relaying(), closing(service):
            service.runs.start()
            yield

    app = FastAPI(
        title="pathrec",
        version=version("pathrec"),
        description="Similarity along meta paths, and recommendations from trained runs. Ids are strings.",
        lifespan=lifespan,
        # FastAPI's own viewers come from another host. The page has one.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.add_middleware(RequestLimits, seconds=options.time_limit)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=_LARGEST_BODY)
    app.add_middleware(Guard, options=options)
    app.add_middleware(Measured, metrics=service.metrics)
    answer_failures(app)

    # This only declares the token in the OpenAPI document; the guard checks it.
    bearer = [Depends(HTTPBearer(auto_error=False))] if options.token else []
    api = APIRouter(prefix="/api/v1", responses=_FAILURES, dependencies=[Depends(only_what_is_described)])
    for module in (recommendations, writes, jobs, runs, similarity, paths, datasets):
        api.include_router(module.router, dependencies=bearer)
    api.include_router(_server)
    app.include_router(api)

    @app.get("/metrics", include_in_schema=False)  # where Prometheus looks
    @app.get("/api/v1/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return service.metrics.response()

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def reference() -> RedirectResponse:
        return RedirectResponse("./#/api")

    app.mount("/static", StaticFiles(directory=_STATIC))
    app.openapi()  # builds every route's models now: the first requests would build them on several threads at once
    return app


def listen(host: str, port: int) -> socket.socket:
    """Opened before the server starts, so that the address can be shown and clients may connect at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --port (0 for any) or --host."
        ) from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: FastAPI, listener: socket.socket) -> uvicorn.Server:
    # Connections inherit this. Without it, each answer's body waits 40 ms for the client to confirm its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # No access log: addresses hold users' ids.
    config = uvicorn.Config(
        app, ws="none", log_level="warning", access_log=False, server_header=False, timeout_graceful_shutdown=3
    )
    return uvicorn.Server(config)
