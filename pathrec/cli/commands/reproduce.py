"""`pathrec reproduce`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pathrec.cli import job_options as opt
from pathrec.cli import output
from pathrec.cli.run_options import check_out, given
from pathrec.cli.shared import Out, command, group

app = group()


@command(app)
@opt.job_flags("threads", "device")
def reproduce(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="semrec, hoprec or lattice.")],
    data: Annotated[Path, typer.Argument(metavar="DIR|MANIFEST", help="The unpacked data, or a manifest.")],
    seeds: Annotated[int, typer.Option(metavar="N", help="How many times each model is trained.")] = 3,
    published: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the paper's data sets this is, such as amazon-book.")
    ] = None,
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="The folder's layout, if it is not found.")] = None,
    split: Annotated[str | None, typer.Option(metavar="S", help="Only this split, such as random:0.2.")] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Only this model. Repeat for more.")] = None,
    path: opt.Paths = None,
    setting: opt.Settings = None,
    out: Out = None,
    **options: Any,
) -> None:
    """Run a paper's protocol, and print its figures beside ours."""
    from pathrec._row_files import write_rows
    from pathrec.api.reproducing import reproduce

    check_out(out)
    options |= given(published=published, preset=preset, split=split, only=only)
    found = reproduce(paper, data, seeds=seeds, settings=opt.parse_settings(setting, path), **options)
    output.show(vars(found), found.readable(), "", found.notes())
    if out is not None:
        write_rows(found.table, out)
