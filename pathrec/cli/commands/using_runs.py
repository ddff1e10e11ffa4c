"""`pathrec predict`, `recommend`, `related`, `explain` and `weights`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pathrec.cli import output
from pathrec.cli.run_options import Scheduler, Trust, Where, check_out, opened
from pathrec.cli.shared import Out, RunName, TopK, command, group
from pathrec.cli.streaming import show_batches
from pathrec.errors import InputError

app = group()
_Policy = Literal["error", "skip", "fallback"]
_UNKNOWN = "What to do about ids that the model knows nothing of."


def _items(entries: list[str] | None) -> list[str] | None:
    """Each entry is a file of items, or else one item."""
    from pathrec.runs.tables import read_ids

    if not entries:
        return None
    return [item for entry in entries for item in (read_ids(entry) if _is_file(entry) else [entry])]


def _is_file(entry: str) -> bool:
    # A mistyped file name must not pass for an item, or a deny list would be ignored.
    return entry.lower().endswith((".csv", ".tsv", ".txt", ".parquet", ".gz")) or (
        len(entry.encode()) < 256 and Path(entry).is_file()
    )


@command(app)
def predict(
    run: RunName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table with the columns user and item.")],
    unknown: Annotated[_Policy, typer.Option(help=_UNKNOWN)] = "fallback",
    trust: Trust = None,
    out: Out = None,
) -> None:
    """Score pairs of a user and an item."""
    check_out(out)
    output.show_rows(opened(run, trust).predict(file, unknown=unknown), out)


@command(app)
def recommend(
    run: RunName,
    users: Annotated[list[str] | None, typer.Argument(metavar="[USER]...", help="Ids or names.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="For every user.")] = False,
    history: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For new users: a table of item, with rating and user if there are any."),
    ] = None,
    k: TopK = 10,
    where: Where = None,
    include_seen: Annotated[bool, typer.Option("--include-seen", help="Also the user's own items.")] = False,
    allow: Annotated[list[str] | None, typer.Option(metavar="FILE|ITEM", help="Only these items.")] = None,
    deny: Annotated[list[str] | None, typer.Option(metavar="FILE|ITEM", help="Never these items.")] = None,
    unknown: Annotated[_Policy | None, typer.Option(help=_UNKNOWN)] = None,
    scheduler: Scheduler = None,
    trust: Trust = None,
    out: Out = None,
) -> None:
    """List the best items that users have not seen."""
    if bool(users) + everyone + (history is not None) != 1:
        raise InputError("Say whom to recommend to, in one way: name users, or give --all or --history FILE.")
    check_out(out)
    options: dict[str, Any] = {"allow": _items(allow), "deny": _items(deny), "unknown": unknown, "history": history}
    options["scheduler"] = scheduler
    batches = opened(run, trust).recommend_batches(users or None, k, where=where, include_seen=include_seen, **options)
    show_batches(batches, out, "There is nothing to recommend.")


@command(app)
def related(
    run: RunName,
    items: Annotated[list[str], typer.Argument(metavar="ITEM...", help="Ids or names.")],
    k: TopK = 10,
    by: Annotated[str | None, typer.Option(metavar="VIEW", help="One view of closeness, such as a modality.")] = None,
    where: Where = None,
    trust: Trust = None,
    out: Out = None,
) -> None:
    """List the items that a model puts closest to an item."""
    output.show_rows(opened(run, trust).related(items, k, by=by, where=where), out, "No related items.")


@command(app)
def explain(
    run: RunName,
    user: Annotated[str, typer.Argument(metavar="USER", help="An id or a name.")],
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An id or a name.")],
    trust: Trust = None,
) -> None:
    """Take a score apart, and name the users and items behind each part."""
    explanation = opened(run, trust).explain(user, item)
    output.show(vars(explanation), repr(explanation))


@command(app)
def weights(
    run: RunName,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these users or items.")] = None,
    table: Annotated[str, typer.Option(metavar="NAME", help="Another table, such as item_embeddings.")] = "weights",
    trust: Trust = None,
    out: Out = None,
) -> None:
    """Show what a model learned, such as each user's path weights."""
    output.show_rows(opened(run, trust).weights(ids or None, table=table), out)
