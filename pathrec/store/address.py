"""Where a server is, how to sign in to it, and the driver's errors as ours."""

import os
from dataclasses import dataclass, field

from neo4j.exceptions import AuthError, IncompleteCommit, Neo4jError

from pathrec.errors import InputError, PathrecError, ServerError

# After one failed write, Neo4j reports a critical error until it is restarted.
_DISK_FAILURES = ("No space left", "critical error", "Could not apply the transaction")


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


class LostError(ServerError):
    """A connection broke, and its transaction was not committed."""


class BookmarkError(LostError):
    """The database lacks a commit that it had before, as after a restore."""


class TooLargeError(ServerError):
    """A transaction passed the server's limit on memory, and was undone."""


class DeadlockError(ServerError):
    """Two writers waited for each other, and this one's transaction was undone."""


def explain(error: Exception, address: Address, *, reached: bool) -> PathrecError:
    """Our error for one of the driver's. `reached` says whether this server has answered before."""
    server = f"Neo4j at {address.uri}"
    if not isinstance(error, Neo4jError):
        if isinstance(error, IncompleteCommit):
            return ServerError(f"Lost the connection to {server} during a commit. Check that it runs, and try again.")
        if reached:
            return LostError(f"Lost the connection to {server}. Check that it runs, and try again.")
        reason = str(error).partition("\n")[0].rstrip(":.")
        return SettingsError(
            f"Cannot reach {server} ({reason}). Start it, correct NEO4J_URI (as in bolt://localhost:7687), "
            "or unset that to use pathrec's own server."
        )
    code = error.code or ""
    if "RateLimit" in code:
        return PasswordError(f"{server} has locked the account briefly after wrong passwords. {address.password_cure}")
    if isinstance(error, AuthError):
        return PasswordError(
            f"{server} refused the user name {address.username!r} or its password. {address.password_cure}"
        )
    if "CredentialsExpired" in code:
        return SettingsError(f"{server} wants a new password for {address.username!r}. Set it with cypher-shell.")
    if "DatabaseNotFound" in code:
        return SettingsError(f"{server} has no database {address.database!r}. Check NEO4J_DATABASE.")
    if "Forbidden" in code or "ReadOnly" in code:
        return SettingsError(f"{server} does not allow this: {error.message} Use an account that may.")
    if "ConstraintValidationFailed" in code:
        return InputError(f"A constraint in {server} refuses the data: {error.message} Rename that node type.")
    if "TimedOut" in code:
        return ServerError(f"{server} ended a query at db.transaction.timeout. Use the matrix engine, or raise that.")
    if "Bookmark" in code:
        return BookmarkError(f"{server} is behind its own last commit. Try again.")
    if "DeadlockDetected" in code:
        return DeadlockError(f"Another writer in {server} was in the way. Try again.")
    if "db.memory.transaction.max" in str(error.message):
        return TooLargeError(
            f"{server} allows a transaction less memory than this one needs. "
            "Append fewer rows at a time, ask for less, or raise db.memory.transaction.max."
        )
    if "OutOfMemory" in code or "MemoryLimit" in code:
        return TooLargeError(
            f"{server} ran out of memory. Give it a larger heap; for pathrec's own server, "
            "run `pathrec db stop` and set PATHREC_JAVA_OPTIONS=-Xmx8g."
        )
    if "TransactionLogError" in code or any(sign in str(error.message) for sign in _DISK_FAILURES):
        return ServerError(
            f"{server} cannot write to its disk, which may be full. What was committed is safe. Free some space, "
            "restart it (for pathrec's own server, `pathrec db stop` is enough), and try again."
        )
    if "DatabaseUnavailable" in code:  # as while it stops
        return LostError(f"{server} is not available: {error.message} Check that it runs, and try again.")
    return ServerError(f"{server} failed: {error.message}")
