"""`pathrec split` and `pathrec evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pathrec.cli import output
from pathrec.cli.job_options import job_flags
from pathrec.cli.run_options import Trust, opened, show_evaluation
from pathrec.cli.shared import DatasetName, command, connect, group
from pathrec.errors import InputError
from pathrec.job import option_names

app = group()


@command(app, "split")
@job_flags(*option_names("rows"))
def write_split(
    dataset: DatasetName,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|FOLDER",
            help="A .csv or .parquet file with a `part` column, or a folder for train.csv, valid.csv and test.csv.",
        ),
    ] = None,
    **splitting: Any,
) -> None:
    """Write the rows of a split, for other tools."""
    from pathrec._row_files import write_rows

    with connect() as db:
        rows = db.dataset(dataset).split(**splitting)
    if out is None or (out.suffix and not out.is_dir()):
        output.show_rows(rows, out)
        return
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}. Name another.") from error
    parts = {part: rows[rows["part"] == part].drop(columns="part") for part in ("train", "valid", "test")}
    _spare_other_files([out / f"{part}.csv" for part in parts])
    for part, table in parts.items():
        write_rows(table, out / f"{part}.csv")
    files = [{"part": part, "rows": len(table), "file": str(out / f"{part}.csv")} for part, table in parts.items()]
    output.show(files, *("Wrote {rows:,} rows to {file}.".format(**file) for file in files))


def _spare_other_files(files: list[Path]) -> None:
    """Only an earlier split is replaced. A folder's own train.csv may be the data itself."""

    def is_part(file: Path) -> bool:
        with file.open("rb") as text:
            return text.readline(100).strip() in (b"user,item", b"user,item,rating")

    there = [file for file in files if file.exists()]
    if there and not (there == files and all(map(is_part, files))):
        raise InputError(f"{there[0]} exists, and is not from an earlier split. Name another folder.")


@command(app)
@job_flags(*option_names("rows"))
def evaluate(
    name: Annotated[
        str, typer.Argument(metavar="RUN|DATASET", help="A run; with --lists or --predictions, a data set.")
    ],
    k: Annotated[list[int] | None, typer.Option("-k", min=1, help="A list length. Repeat for more.")] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Test the run on these rows: user, item and any rating.")
    ] = None,
    lists: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another tool's lists: user, item, and rank or score.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another tool's ratings: user, item and prediction.")
    ] = None,
    trust: Trust = None,
    **splitting: Any,
) -> None:
    """Score a run, or the lists or predictions that another tool made."""
    if lists is None and predictions is None:
        if splitting:
            raise InputError("A run is evaluated on its own split. To use other rows, give --test FILE.")
        show_evaluation(opened(name, trust).evaluate(k=k or None, test=test))
        return
    if test is not None:
        raise InputError("--test is for a run. For lists or predictions, give --split files:TRAIN,TEST.")
    with connect() as db:
        show_evaluation(db.dataset(name).evaluate(lists=lists, predictions=predictions, k=k or None, **splitting))
