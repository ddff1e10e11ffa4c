"""Ending a request at its time limit, or when its client leaves."""

import asyncio
from contextlib import nullcontext

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pathrec.web.failures import failure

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
