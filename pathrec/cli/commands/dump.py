"""dump."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pathrec.cli import output
from pathrec.cli.shared import DatasetName, command, connect, group
from pathrec.errors import InputError

app = group()


@command(app)
def dump(
    dataset: DatasetName,
    folder: Annotated[Path | None, typer.Argument(metavar="FOLDER", help="A new or empty folder.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="The same as FOLDER.")] = None,
    format: Annotated[
        Literal["parquet", "recbole"], typer.Option(help="Parquet with a manifest, or RecBole's atomic files.")
    ] = "parquet",
) -> None:
    """Write a data set to files: a backup that loads back equal."""
    destination = folder or out
    if destination is None or (folder and out):
        raise InputError(f"Name one folder to write to, as in: pathrec dump {dataset} backup")
    with connect() as db:
        opened = db.dataset(dataset)
        manifest = opened.dump(destination) if format == "parquet" else None
        if manifest is None:
            opened.to_recbole(destination)
    result = {"dataset": dataset, "folder": destination, "manifest": manifest}
    output.show(result, f"Wrote {destination}." + (f" To restore it: pathrec load {manifest}" if manifest else ""))
