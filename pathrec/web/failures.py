"""Errors as HTTP answers, all of one shape."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from pathrec._deadline import TimeLimitError
from pathrec.errors import InputError, NotFoundError, PathrecError, ServerError

# The first that fits: a wrong NEO4J_URI is an InputError too, but not the client's.
_STATUSES = [(TimeLimitError, 504), (ServerError, 503), (NotFoundError, 404), (InputError, 400), (PathrecError, 500)]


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
