"""Starting, stopping and looking at the server."""

from contextlib import closing
from typing import Any

from pathrec._files import home
from pathrec.errors import InputError
from pathrec.store.address import SettingsError, configured_address
from pathrec.store.connection import Connection
from pathrec.store.local.server import LocalServer


def local_server() -> LocalServer:
    return LocalServer(home() / "neo4j")


def server_status() -> dict[str, Any]:
    """Whether the server is `running`, and its `uri`. Starts nothing."""
    if named := configured_address():
        status = {"running": True, "uri": named.uri, "local": False}
        try:
            with closing(Connection(lambda: named)) as connection:
                connection.read("RETURN 1")
        except SettingsError as error:
            return {**status, "running": False, "problem": str(error)}
        return status
    server = local_server()
    address = server.running()
    return {
        "running": address is not None,
        "uri": address.uri if address else None,
        "local": True,
        "folder": str(server.folder),
        "username": "neo4j",
        "password_file": str(server.password_file),
    }


def start_server() -> dict[str, Any]:
    """Start pathrec's own server, or check the one that NEO4J_URI names."""
    if not configured_address():
        local_server().start()
    status = server_status()
    if "problem" in status:
        raise SettingsError(status["problem"])
    return status


def stop_server() -> dict[str, Any]:
    if configured_address():
        raise InputError("NEO4J_URI names a server that pathrec does not run. Unset it to stop pathrec's own server.")
    local_server().stop()
    return server_status()
