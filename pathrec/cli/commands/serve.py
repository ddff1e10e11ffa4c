"""Commands that keep running and answer: at a prompt, to a browser or to an assistant."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from pathrec.cli.options import DatasetName, Trust, connect
from pathrec.cli.output import show
from pathrec.errors import missing_extra


def shell(
    dataset: DatasetName,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="For recommend and explain. The default is the data set's newest."),
    ] = None,
    trust: Trust = None,
) -> None:
    """Ask questions at a prompt, with history, completion and warm caches."""
    from pathrec.cli.shell import Session

    with connect() as db:
        raise typer.Exit(Session(db, dataset, run, trust or []).serve())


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
    allow_writes: Annotated[
        bool,
        typer.Option(
            "--allow-writes", help="Open the routes that record events, forget users, refresh runs and train."
        ),
    ] = False,
    trust: Trust = None,
) -> None:
    """Serve the explorer page and the JSON API."""
    from pathrec.web.app import address_of, create_app, listen, server_for
    from pathrec.web.guard import Options

    options = Options(host, token, allow_host or (), time_limit, max_k, trust or (), allow_writes)
    with listen(host, port) as listener, connect() as database, suppress(KeyboardInterrupt):
        server, url = server_for(create_app(database, options), listener), address_of(listener)
        show(
            {"url": url, "api": f"{url}/api/v1", "openapi": f"{url}/openapi.json"},
            f"The explorer is at {url}",
            f"The API is under {url}/api/v1, and described at {url}/openapi.json",
            "Press Ctrl-C to stop.",
        )
        sys.stdout.flush()
        server.run([listener])


def mcp(
    dataset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Offer only this data set and its runs. May be repeated.")
    ] = None,
    time_limit: Annotated[
        float, typer.Option(min=0.001, max=86400, metavar="SECONDS", help="The longest that a call may take.")
    ] = 50,
    trust: Trust = None,
) -> None:
    """Offer read-only tools to an assistant, by MCP over standard input and output."""
    try:
        from pathrec.cli.assistant import Server, Tools
    except ImportError as error:
        if (error.name or "").partition(".")[0] != "mcp":
            raise
        raise missing_extra("Answering an assistant", "mcp") from None
    if sys.stdin.isatty():
        print("An assistant starts this command and speaks MCP to it. Press Ctrl-D to stop.", file=sys.stderr)
    with connect() as db:
        Server(Tools(db, dataset or [], trust or []), time_limit).run()
