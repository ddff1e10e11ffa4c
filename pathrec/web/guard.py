"""How a server is set up, and who may ask: the Host header, other sites' pages, and the token."""

import ipaddress
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pathrec.errors import InputError
from pathrec.web.failures import failure

_SHORTEST_TOKEN = 16
_LONGEST_TIME_LIMIT = 10**9  # seconds. Neo4j counts them in nanoseconds


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    time_limit: float = 60
    max_k: int = 1000
    trust: Sequence[str] = ()
    allow_writes: bool = False

    def __post_init__(self) -> None:
        token = self.token
        if token is None and not is_loopback(self.host):
            raise InputError(
                f"Other machines can reach the address {self.host!r}, so it needs a token. Set PATHREC_TOKEN to a long "
                "secret, such as the output of `openssl rand -hex 16`, or leave out --host."
            )
        if token is not None and (len(token) < _SHORTEST_TOKEN or not all("!" <= letter <= "~" for letter in token)):
            raise InputError(f"The token must be at least {_SHORTEST_TOKEN} ASCII characters, with no spaces.")
        if not 0 < self.time_limit <= _LONGEST_TIME_LIMIT:
            raise InputError(
                f"The time limit must be above 0 and at most {_LONGEST_TIME_LIMIT:,} seconds, not {self.time_limit:g}."
            )
        for name in self.allowed_hosts:
            if not as_address(name) and set(name) & set(":/*"):
                raise InputError(f"Give --allow-host one name, with no scheme, port or wildcard, not {name!r}.")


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

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        path, headers = scope["path"], Headers(scope=scope)
        if not self._is_ours(headers.get("host", "")):
            return failure(400, "The Host header does not name this server. To use this name, add --allow-host NAME.")
        # The page's own files hold no data, and it asks for the token itself.
        if path in ("/", "/docs", "/api/v1/health") or path.startswith("/static/"):
            return None
        elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        # A link may lead here. A form may not.
        if elsewhere and (scope["method"], headers.get("sec-fetch-dest")) != ("GET", "document"):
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
