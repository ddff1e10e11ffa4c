"""datasets, schema, forget and drop."""

import sys
from typing import Annotated

import typer

from pathrec.cli import output
from pathrec.cli.schema_tables import show_schema
from pathrec.cli.shared import DatasetName, Out, command, connect, group
from pathrec.errors import InputError, PathrecError

app = group()


@command(app)
def datasets(out: Out = None) -> None:
    """List the loaded and attached data sets."""
    with connect() as db:
        output.show_rows(db.datasets(), out, "No data sets yet. See `pathrec load --help`, or try `pathrec demo`.")


@command(app)
def schema(dataset: DatasetName) -> None:
    """Show a data set's node types, letters, relations, levels and counts."""
    with connect() as db:
        show_schema(db.dataset(dataset))


@command(app)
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


@command(app)
def drop(dataset: DatasetName, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Delete a loaded data set, or detach an attached one. Runs stay."""
    with connect() as db:
        going = db._going(dataset)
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
