"""load and init."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pathrec.cli import output
from pathrec.cli.shared import command, connect, group
from pathrec.errors import InputError

if TYPE_CHECKING:
    from pathrec.loaders.report import Report

app = group()


@command(app)
def load(
    source: Annotated[
        Path | None, typer.Argument(metavar="MANIFEST", help="A manifest or, with --preset, a folder.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The data set's name, if not the manifest's.")] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The layout of a published data set, such as movielens.")
    ] = None,
    append: Annotated[bool, typer.Option("--append", help="Add the rows to those that are stored.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Drop stored data that the files lack.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Append also the rows that are stored already.")] = False,
    readmit: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Let the rows of this forgotten node back in.")
    ] = None,
    file: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PART=FILE",
            help="Read a relation or node type from this file. With --append, nothing else is read.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the files and load nothing.")] = False,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Load the good rows, and write the others to a file.")
    ] = False,
    rejects: Annotated[Path | None, typer.Option(metavar="FILE", help="Where rejected rows go.")] = None,
) -> None:
    """Load the files that a manifest describes."""
    if any("=" not in pair for pair in file or ()):
        raise InputError("--file needs a relation or node type, and a file: --file RATED=new.csv")
    options: dict[str, Any] = {
        "name": name,
        "preset": preset,
        "frames": dict(pair.split("=", 1) for pair in file or ()),
        "append": append,
        "replace": replace,
        "again": again,
        "readmit": readmit or (),
        "skip_bad_rows": skip_bad_rows,
        "rejects": rejects,
    }
    if dry_run:
        from pathrec.api.files import check
        from pathrec.api.server import server_status

        running = server_status()["running"]
        with connect() as db:
            found = check(source, db=db if running else None, **options)
        problems = ["", "The first problems of each kind:", *map(str, found.problems), ""] if found.problems else []
        alone = "" if running else " No database is running, so the rows were not compared with stored ones."
        _show(found, *problems, f"Checked {found.dataset}; nothing was loaded.{alone}")
        if found.bad_rows and not skip_bad_rows:
            raise InputError(found._refusal("a load would stop"))
        return
    with connect() as db:
        dataset = db.load(source, **options)
    report = dataset.report
    assert report is not None
    done = f"{'Appended to' if append else 'Loaded'} {dataset.name}."
    said = done if report.changed else f"Nothing changed: {dataset.name} holds these rows already."
    _show(report, said, **({"changed": report.changed} if append else {}))


@command(app)
def init(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Exports, or the folder that holds them.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The manifest to write. [default: NAME.toml]")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The data set's name. [default: the folder's]")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a manifest that exists.")] = False,
) -> None:
    """Draft a manifest from your files."""
    from pathrec.api import files as api
    from pathrec.loaders.build import dataset_name

    manifest = api.init(*files, out=out, name=name, overwrite=overwrite)
    text = manifest.read_text(encoding="utf-8")
    commands = [line.lstrip("# ") for line in text.split("\n")[1:3]]
    result = {"manifest": manifest, "dataset": dataset_name(manifest), "text": text, "next": commands}
    body = text.partition("\n\n")[2]
    output.show(result, body, f"Wrote {manifest}. Check its guesses, then:", *(f"  {line}" for line in commands))


def _show(report: "Report", *lines: str, **more: bool) -> None:
    import pandas as pd

    nodes = pd.DataFrame({"node type": list(report.nodes), "nodes": list(report.nodes.values())})
    edges = pd.DataFrame({"relation": list(report.relations), "edges": list(report.relations.values())})
    rows = "Rows: {read:,} read = {loaded:,} loaded + {merged:,} merged + {rejected:,} rejected."
    if report.rows["ignored"]:
        rows += " Not counted: {ignored:,} that `where` left out or that name nothing."
    notes = [rows.format(**report.rows)]
    if report.repeated:
        notes.append(f"Left out {report.repeated:,} rows that are stored already. To count them twice, add --again.")
    if report.forgotten:
        notes.append(f"Left out {report.forgotten:,} rows of forgotten nodes. To let one back in, add --readmit ID.")
    output.show(report.to_json() | more, nodes, "", edges, "", *notes, *lines)
