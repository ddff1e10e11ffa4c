"""Errors as HTTP answers, all of one shape, and refusing what FastAPI would drop without a word."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from pathrec._deadline import TimeLimitError
from pathrec.errors import InputError, NotFoundError, PathrecError, ServerError, choices


class ForbiddenError(PathrecError):
    """This server does not do that, or not for this caller."""


# The first that fits: a wrong NEO4J_URI is an InputError too, but not the client's.
_STATUSES = [
    (ForbiddenError, 403),
    (TimeLimitError, 504),
    (ServerError, 503),
    (NotFoundError, 404),
    (InputError, 400),
    (PathrecError, 500),
]


class Failure(BaseModel):
    error: str = Field(description="What is wrong, and how to mend it.")


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    # A message may quote a client's lone surrogate, which UTF-8 cannot hold.
    body = Failure(error=message.encode(errors="replace").decode()).model_dump_json()
    return Response(body, status, headers, "application/json")


def answer_failures(app: FastAPI) -> None:
    @app.exception_handler(PathrecError)
    async def ours(request: Request, error: PathrecError) -> Response:
        return failure(next(status for kind, status in _STATUSES if isinstance(error, kind)), str(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        part, *place = first["loc"]
        if first["type"] == "json_invalid" or (part == "body" and not place):
            return failure(400, "Send one JSON object, with the header Content-Type: application/json.")
        problem = "there is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        return failure(400, f"{'.'.join(map(str, place))}: {problem}. The parameters are described at /openapi.json.")

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        return failure(error.status_code, f"{error.detail}. The routes are described at /openapi.json.", error.headers)

    @app.exception_handler(ClientDisconnect)
    async def unheard(request: Request, error: ClientDisconnect) -> Response:
        return failure(400, "The request ended before its body did.")

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        return failure(500, f"The server failed with a {type(error).__name__}. Its standard error has the details.")


async def only_what_is_described(request: Request) -> None:
    """A dependency of every route: holds the request against the route's entry in the OpenAPI document."""
    methods = request.app.openapi()["paths"].values()
    operation = next(
        one for path in methods for one in path.values() if one["operationId"] == request.scope["route"].name
    )
    taken = {one["name"]: one["schema"] for one in operation.get("parameters", []) if one["in"] == "query"}
    for name, times in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in taken:
            cure = choices(name, taken) if taken else "This route takes none there."
            cure += " Use the JSON body." if "requestBody" in operation else ""
            raise InputError(f"{name[:200]!r}: there is no such parameter in the query. {cure}")
        if times > 1 and not any(kind.get("type") == "array" for kind in taken[name].get("anyOf", [taken[name]])):
            raise InputError(f"The parameter {name!r} takes one value, and is given {times} times. Give it once.")
    if body := await request.body():
        if "requestBody" not in operation:
            raise InputError(f"{request.method} on this route takes no body. Put the parameters in the query.")
        # The route's model refuses unknown keys, and whatever is not JSON.
        with suppress(json.JSONDecodeError, UnicodeDecodeError, RecursionError):
            json.loads(body, object_pairs_hook=_each_key_once, parse_int=float)


def _each_key_once(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        ((name, times),) = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"The key {name[:200]!r} is given {times} times in one JSON object. Give it once.")
