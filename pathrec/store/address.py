"""Where a server is, and how to sign in to it."""

import os
from dataclasses import dataclass, field

from pathrec.errors import InputError, ServerError


class SettingsError(ServerError, InputError):
    """The server cannot be used as the user configured it."""


class PasswordError(SettingsError):
    """The server answers, and refuses the account."""


@dataclass(frozen=True)
class Address:
    uri: str
    username: str
    password: str | None = field(repr=False)  # None for a server without authentication
    database: str | None = None  # None for the account's home database
    password_cure: str = "Check NEO4J_USERNAME and NEO4J_PASSWORD."


def configured_address(
    uri: str | None = None,
    username: str | None = None,
    password: str | None = None,
    database: str | None = None,
) -> Address | None:
    """The server that the arguments or the environment name, if any."""
    uri = (uri or os.environ.get("NEO4J_URI", "")).strip()
    if not uri:
        return None
    if "@" in uri:
        raise SettingsError("Keep the account out of NEO4J_URI: set NEO4J_USERNAME and NEO4J_PASSWORD.")
    if not uri.lower().startswith(("bolt", "neo4j")):
        raise SettingsError(f"NEO4J_URI is {uri}. It must start with bolt:// or neo4j://, as in bolt://localhost:7687.")
    return Address(
        uri,
        username or os.environ.get("NEO4J_USERNAME") or "neo4j",
        password or os.environ.get("NEO4J_PASSWORD") or None,
        database or os.environ.get("NEO4J_DATABASE") or None,
    )
