"""doctor."""

import typer

from pathrec.cli import output
from pathrec.cli.shared import command, group

app = group()


@command(app)
def doctor() -> None:
    """Check Java, the server, memory, the extras and the GPU, and say how to mend each."""
    from pathrec.api.doctor import doctor

    checks = doctor()
    cures = [f"{row.check}: {row.cure}" for row in checks.itertuples() if row.cure]
    output.show(checks, checks.drop(columns="cure"), "", *cures)
    if (checks["status"] == "problem").any():
        raise typer.Exit(1)
