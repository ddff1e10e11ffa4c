"""`pathrec shell`."""

from typing import Annotated

import typer

from pathrec.cli.run_options import Trust
from pathrec.cli.shared import DatasetName, command, connect, group

app = group()


@command(app)
def shell(
    dataset: DatasetName,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="For recommend and explain. The default is the data set's newest."),
    ] = None,
    trust: Trust = None,
) -> None:
    """Ask questions at a prompt, with history, completion and warm caches."""
    from pathrec.cli.shell.session import Session

    with connect() as db:
        raise typer.Exit(Session(db, dataset, run, trust or []).serve())
