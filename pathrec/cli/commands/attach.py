"""attach."""

from typing import Annotated, Any

import typer

from pathrec.cli.schema_tables import show_schema
from pathrec.cli.shared import command, connect, group
from pathrec.errors import InputError

app = group()


def _many(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@command(app)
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
    with connect() as db:
        attached = db.attach(
            dataset,
            labels=label or (),
            keys=_pairs("--key", key),
            names=_pairs("--name", name),
            letters=_pairs("--letter", letter),
            relations=relation or (),
            ratings=_pairs("--rating", rating),
            weights=_pairs("--weight", weight),
            times=_pairs("--time", time),
            symmetric=symmetric or (),
            interactions=interactions,
        )
        show_schema(attached, f"Attached {dataset}. To correct a guess, attach again with options: see --help.")


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise InputError(f"{flag} {text} does not say which label or type it is for. Write {flag} NAME={text}.")
    return dict(text.rsplit("=", 1) for text in texts or ())
