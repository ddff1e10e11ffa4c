"""`pathrec serve`."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from pathrec.cli import output
from pathrec.cli.run_options import Trust
from pathrec.cli.shared import command, connect, group

app = group()


@command(app)
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any address but loopback needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            envvar="PATHREC_TOKEN",
            metavar="SECRET",
            help="What clients must send. Prefer the variable: other users can see a command's arguments.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further name by which clients reach this server.")
    ] = None,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="The longest that a request may take.")] = 60,
    max_k: Annotated[int, typer.Option(min=1, metavar="N", help="The longest list that a client may ask for.")] = 1000,
    trust: Trust = None,
) -> None:
    """Serve the explorer page and the JSON API."""
    from pathrec.web.app import create_app
    from pathrec.web.listening import address_of, listen, server_for
    from pathrec.web.options import Options

    options = Options(host, token, allow_host or (), time_limit, max_k, trust or ())
    with listen(host, port) as listener, connect() as database, suppress(KeyboardInterrupt):
        server, url = server_for(create_app(database, options), listener), address_of(listener)
        output.show(
            {"url": url, "api": f"{url}/api/v1", "openapi": f"{url}/openapi.json"},
            f"The explorer is at {url}",
            f"The API is under {url}/api/v1, and described at {url}/openapi.json",
            "Press Ctrl-C to stop.",
        )
        sys.stdout.flush()
        server.run([listener])
