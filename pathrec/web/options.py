"""How a server is set up."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field

from pathrec.errors import InputError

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
