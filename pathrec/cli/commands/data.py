"""Getting data sets in, looking at them, and getting them out."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import pathrec
from pathrec.cli import output, reports
from pathrec.cli.job_options import pairs
from pathrec.cli.options import DatasetName, Out, connect
from pathrec.errors import InputError, PathrecError


def init(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Exports, or the folder that holds them.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The manifest to write. [default: NAME.toml]")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The data set's name. [default: the folder's]")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a manifest that exists.")] = False,
) -> None:
    """Draft a manifest from your files."""
    import tomllib

    manifest = pathrec.init(*files, out=out, name=name, overwrite=overwrite)
    text = manifest.read_text(encoding="utf-8")
    commands = [line.lstrip("# ") for line in text.split("\n")[1:3]]
    result = {"manifest": manifest, "dataset": tomllib.loads(text)["name"], "text": text, "next": commands}
    body = text.partition("\n\n")[2]
    output.show(result, body, f"Wrote {manifest}. Check its guesses, then:", *(f"  {line}" for line in commands))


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
    options: dict[str, Any] = {
        "name": name,
        "preset": preset,
        "frames": pairs("--file", "RELATION=FILE or TYPE=FILE", file),
        "append": append,
        "replace": replace,
        "again": again,
        "readmit": readmit or (),
        "skip_bad_rows": skip_bad_rows,
        "rejects": rejects,
    }
    if dry_run:
        running = pathrec.server_status()["running"]
        with connect() as db:
            found = pathrec.check(source, db=db if running else None, **options)
        problems = ["", "The first problems of each kind:", *map(str, found.problems), ""] if found.problems else []
        alone = "" if running else " No database is running, so the rows were not compared with stored ones."
        reports.show_load(found, *problems, f"Checked {found.dataset}; nothing was loaded.{alone}")
        if found.bad_rows and not skip_bad_rows:
            raise InputError(found.refusal("a load would stop"))
        return
    with connect() as db:
        dataset = db.load(source, **options)
    report = dataset.report
    assert report is not None
    done = f"{'Appended to' if append else 'Loaded'} {dataset.name}."
    said = done if report.changed else f"Nothing changed: {dataset.name} holds these rows already."
    reports.show_load(report, said, **({"changed": report.changed} if append else {}))


def record(
    dataset: DatasetName,
    events: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Events: user, item, and any of relation, rating, time, key.")
    ] = None,
    items: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Item updates: item, and any of name, properties, neighbours.")
    ] = None,
) -> None:
    """Store new events and item updates, in one transaction and with no manifest."""
    if events is None and items is None:
        raise InputError(f"Name a file of events, or of --items, as in: pathrec record {dataset} today.csv")
    with connect() as db:
        done = db.dataset(dataset).record(events, items)
    result = {key: getattr(done, key) for key in ("version", "recorded", "repeated", "forgotten", "items")}
    lines = [f"Recorded {done.recorded:,} events and {done.items:,} item updates in {dataset}."]
    lines += [f"Left out {done.repeated:,} events whose key was known."] if done.repeated else []
    lines += [f"Left out {done.forgotten:,} rows of forgotten nodes."] if done.forgotten else []
    output.show({"dataset": dataset, **result}, *lines)


def _many(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def attach(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The name that the graph gets in pathrec.")],
    label: Annotated[list[str] | None, _many("LABEL", "A label to use. Default: all that have edges.")] = None,
    key: Annotated[list[str] | None, _many("LABEL=PROPERTY", "The property that holds a label's ids.")] = None,
    name: Annotated[list[str] | None, _many("LABEL=PROPERTY", "The property that holds a label's names.")] = None,
    letter: Annotated[list[str] | None, _many("LABEL=LETTER", "A label's letter in paths.")] = None,
    relation: Annotated[list[str] | None, _many("TYPE", "A relationship type to use. Default: all.")] = None,
    rating: Annotated[list[str] | None, _many("TYPE=PROPERTY", "The property that holds ratings.")] = None,
    weight: Annotated[list[str] | None, _many("TYPE=PROPERTY", "A weight that is no rating, such as plays.")] = None,
    time: Annotated[list[str] | None, _many("TYPE=PROPERTY", "The property that holds times.")] = None,
    symmetric: Annotated[list[str] | None, _many("TYPE", "A type whose direction does not matter.")] = None,
    interactions: Annotated[str | None, typer.Option(metavar="TYPE", help="What models learn from.")] = None,
) -> None:
    """Use the graph that is already in Neo4j, in place and read-only.

    Options can be repeated. Whatever they leave open is guessed and shown; attach again to correct it.
    """

    def by_name(flag: str, texts: list[str] | None) -> dict[str, str]:
        return pairs(flag, "NAME=VALUE, where NAME is the label or type", texts, str.rpartition)

    with connect() as db:
        attached = db.attach(
            dataset,
            labels=label or (),
            keys=by_name("--key", key),
            names=by_name("--name", name),
            letters=by_name("--letter", letter),
            relations=relation or (),
            ratings=by_name("--rating", rating),
            weights=by_name("--weight", weight),
            times=by_name("--time", time),
            symmetric=symmetric or (),
            interactions=interactions,
        )
        reports.show_schema(attached, f"Attached {dataset}. To correct a guess, attach again with options: see --help.")


def datasets(out: Out = None) -> None:
    """List the loaded and attached data sets."""
    with connect() as db:
        output.show_rows(
            db.datasets(), out, empty="No data sets yet. See `pathrec load --help`, or try `pathrec demo`."
        )


def schema(dataset: DatasetName) -> None:
    """Show a data set's node types, letters, relations, levels and counts."""
    with connect() as db:
        reports.show_schema(db.dataset(dataset))


def forget(
    dataset: DatasetName,
    node: Annotated[str, typer.Argument(metavar="NODE", help="A user's id, or else an exact name.")],
    node_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="The node's type, if it is no user.")
    ] = None,
) -> None:
    """Erase a user from the database and from this machine's runs, and keep them out of later loads."""
    with connect() as db:
        erased = db.forget(dataset, node, node_type=node_type)
    lines = ["Erased {type} {id!r}, with {edges:,} edges and {rejected:,} rejected rows.".format(**erased)]
    for key, said in {"runs": "Erased from the runs", "training": "In training, and to be saved without it"}.items():
        if erased[key]:
            lines.append(f"{said}: {', '.join(erased[key])}")
    output.show(
        erased,
        *lines,
        *erased["notes"],
        "What stays: its part in other nodes' weights and in recorded metrics, until the runs are trained again; "
        "Neo4j's logs and freed space, until it overwrites them; and copies elsewhere, such as your files, dumps, "
        "and the runs of other machines.",
    )
    if erased["failed"]:
        raise PathrecError(f"It is gone from the database, but these may still hold it: {', '.join(erased['failed'])}")


def drop(dataset: DatasetName, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Delete a loaded data set, or detach an attached one. Runs stay."""
    with connect() as db:
        going = db.drop(dataset, dry_run=True)
        counts = ", ".join(
            f"{count:,} {name}" for part in ("nodes", "relations") for name, count in going[part].items()
        )
        plan = f"deletes {dataset!r}: {counts or 'what an unfinished change left'}"
        plan = f"detaches {dataset!r}, and leaves its graph as it is" if going["attached"] else plan
        if tags := ", ".join(going["published"]):
            fate = "stays until `pathrec unpublish`" if going["attached"] else "goes too"
            plan += f". What is published in it {fate}: {tags}"
        print(output.printable(f"This {plan}."), file=sys.stderr)
        if not yes:
            print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError("Nothing was dropped. Answer y, or add --yes.")
        db.drop(dataset)
    output.show({"dataset": dataset, **going}, f"{'Detached' if going['attached'] else 'Dropped'} {dataset}.")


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
