"""Who may ask: the Host header, other sites' pages, and the token."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pathrec.web.failures import failure
from pathrec.web.options import Options, as_address, is_loopback

_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d*)?")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    # A replaced run, or a new version of the page, must show at once.
    (b"cache-control", b"no-cache"),
]


class Guard:
    def __init__(self, app: ASGIApp, options: Options) -> None:
        self._app, self._options = app, options
        self._names = {name.lower() for name in (options.host, *options.allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        refusal = self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, with_headers)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        if not self._is_ours(headers.get("host", "")):
            return failure(400, "The Host header does not name this server. To use this name, add --allow-host NAME.")
        # The page's own files hold no data, and it asks for the token itself.
        if path in ("/", "/docs", "/api/v1/health") or path.startswith("/static/"):
            return None
        elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if elsewhere and headers.get("sec-fetch-dest") != "document":
            return failure(403, "Pages of other sites may not call this API. Call it from your application's server.")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        token = self._options.token
        if token and not (scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode())):
            message = "This server needs its token, in the header Authorization: Bearer TOKEN."
            return failure(401, message, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_ours(self, header: str) -> bool:
        """Anyone can point a name of theirs at this machine, so only known names pass. An address is no such name."""
        parts = _HOST.fullmatch(header.lower())
        host = parts and (parts["address"] or parts["name"])
        if not host:
            return False
        return is_loopback(host) or host in self._names or bool(as_address(host) and self._options.token)
