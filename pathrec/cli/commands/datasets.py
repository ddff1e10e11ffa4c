"""datasets, schema, forget and drop."""

import sys
from typing import Annotated

import typer

from pathrec.cli import output
from pathrec.cli.schema_tables import show_schema
from pathrec.cli.shared import DatasetName, Out, command, connect, group
from pathrec.errors import InputError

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
    node: Annotated[str, typer.Argument(metavar="NODE", help="An id, or else an exact name.")],
    node_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="The node's type, where several have this id.")
    ] = None,
) -> None:
    """Erase a node and its edges, and name the runs that still hold it."""
    with connect() as db:
        erased = db.forget(dataset, node, node_type=node_type)
    runs = ", ".join(erased["runs"])
    output.show(
        erased,
        "Erased {type} {id!r} and its {edges:,} edges.".format(**erased),
        f"These runs still hold it, so train them again or remove them: {runs}" if runs else "No run holds it.",
    )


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
