"""db start, db stop and db status."""

from typing import Any

from pathrec.cli import output
from pathrec.cli.shared import command, group

app = group(name="db", help="Start, stop or look at the Neo4j server.")


@command(app)
def start() -> None:
    """Start pathrec's own Neo4j. Other commands do this when they need it."""
    from pathrec.api.server import start_server

    _show(start_server())


@command(app)
def stop() -> None:
    """Stop pathrec's own Neo4j. Its data stays."""
    from pathrec.api.server import stop_server

    _show(stop_server())


@command(app)
def status() -> None:
    """Say whether the server runs, and where. Starts nothing."""
    from pathrec.api.server import server_status

    _show(server_status())


def _show(status: dict[str, Any]) -> None:
    lines = [
        f"Neo4j is running at {status['uri']}." if status["running"] else status.get("problem", "Neo4j is stopped.")
    ]
    if status["running"] and status["local"]:
        lines.append(f"Sign in as {status['username']}, with the password in {status['password_file']}")
    output.show(status, *lines)
