"""Using a run: its answers, and publishing them in Neo4j."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import pathrec
from pathrec.cli import output
from pathrec.cli.options import Out, RunName, Scheduler, TopK, Trust, check_out, connect, job_flags, opened
from pathrec.errors import InputError, NotFoundError, choices
from pathrec.rules import ITEM_LISTS, RULES, Rules

_Policy = Literal["error", "skip", "fallback"]
_WIDEST = 8  # columns of a single row; with more it is shown downwards
_UNKNOWN = "What to do about ids that the model knows nothing of."
_History = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Events that the run has not seen, in order: a table of item, with any user, rating, time and relation.",
    ),
]
_IncludeSeen = Annotated[
    bool | None, typer.Option(help="Also the user's own items. [default: as in training]", show_default=False)
]


def with_files_read(rules: dict[str, Any]) -> dict[str, Any]:
    """Each entry of a list of items is a file of items, or else one item."""
    return rules | {
        key: [item for entry in rules[key] for item in (pathrec.read_ids(entry) if _is_file(entry) else [entry])]
        for key in rules.keys() & ITEM_LISTS
    }


def _is_file(entry: str) -> bool:
    # A mistyped file name must not pass for an item, or a deny list would be ignored.
    return entry.lower().endswith((".csv", ".tsv", ".txt", ".parquet", ".gz")) or (
        len(entry.encode()) < 256 and Path(entry).is_file()
    )


def predict(
    run: RunName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table with the columns user and item, and any time.")],
    unknown: Annotated[_Policy, typer.Option(help=_UNKNOWN)] = "fallback",
    history: _History = None,
    trust: Trust = None,
    out: Out = None,
) -> None:
    """Score pairs of a user and an item."""
    check_out(out)
    model = opened(run, trust)
    output.show_rows(model.predict(file, unknown=unknown, history=history), out, words=model.info.words)


@job_flags(of=Rules)
def recommend(
    run: RunName,
    users: Annotated[list[str] | None, typer.Argument(metavar="[USER]...", help="Ids or names.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="For every user.")] = False,
    reverse: Annotated[bool, typer.Option("--reverse", help="Name items, and list the best users for each.")] = False,
    history: _History = None,
    k: TopK = 10,
    why: Annotated[bool, typer.Option("--why", help="Add each row's reason, in words.")] = False,
    include_seen: _IncludeSeen = None,
    unknown: Annotated[_Policy | None, typer.Option(help=_UNKNOWN)] = None,
    scheduler: Scheduler = None,
    trust: Trust = None,
    out: Out = None,
    **rules: Any,
) -> None:
    """List the best items for users, for a user with a cart, or for a session."""
    if everyone == (bool(users) or history is not None):
        raise InputError("Say whom to recommend to: name users, or give --history FILE, or both; or else give --all.")
    check_out(out)
    options = with_files_read(rules)
    options |= {"include_seen": include_seen, "unknown": unknown, "scheduler": scheduler}
    model = opened(run, trust)
    batches = model.recommend_batches(users or None, k, history=history, reverse=reverse, why=why, **options)
    output.show_batches(batches, out, "There is nothing to recommend.", model.info.words)


@job_flags(of=Rules)
def related(
    run: RunName,
    items: Annotated[list[str], typer.Argument(metavar="ITEM...", help="Ids or names.")],
    k: TopK = 10,
    by: Annotated[
        str | None, typer.Option(metavar="VIEW", help="next, together, or a view of the model, such as a modality.")
    ] = None,
    combine: Annotated[bool, typer.Option("--combine", help="One list for all the items, not one for each.")] = False,
    trust: Trust = None,
    out: Out = None,
    **rules: Any,
) -> None:
    """List the items that are closest to an item, or that users took next or together with it."""
    model = opened(run, trust)
    found = model.related(items, k, by=by, combine=combine, **with_files_read(rules))
    output.show_rows(found, out, f"No related {model.info.words['items']}.", model.info.words)


@job_flags(of=Rules)
def explain(
    run: RunName,
    user: Annotated[str, typer.Argument(metavar="USER", help="An id or a name; with --history, also a new one.")],
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An id or a name.")],
    history: _History = None,
    k: TopK = 10,
    include_seen: _IncludeSeen = None,
    trust: Trust = None,
    **rules: Any,
) -> None:
    """Say why an item has its score, and what keeps it out of the list that these options give."""
    options = with_files_read(rules)
    explanation = opened(run, trust).explain(user, item, k, history=history, include_seen=include_seen, **options)
    output.show(vars(explanation), repr(explanation))


def weights(
    run: RunName,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these users or items.")] = None,
    table: Annotated[str, typer.Option(metavar="NAME", help="Another table, such as item_embeddings.")] = "weights",
    trust: Trust = None,
    out: Out = None,
) -> None:
    """Show what a model learned, such as each user's path weights."""
    model = opened(run, trust)
    rows = model.weights(ids or None, table=table)
    if out is None and len(rows) == 1 and "name" not in rows and rows.shape[1] > _WIDEST:
        output.show(rows, rows.melt(var_name="of", value_name="value"))
    else:
        output.show_rows(rows, out, words=model.info.words)


_WriteAttached = Annotated[bool, typer.Option("--write-attached", help="Allow writing to an attached graph.")]


@job_flags(*RULES, of=Rules)
def publish(
    run: RunName,
    what: Annotated[
        list[str] | None,
        typer.Option(metavar="PART", help="recommendations (the default), weights, similar or embeddings. Repeatable."),
    ] = None,
    k: TopK = 10,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name that applications read. [default: the run's]")
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="The data set, if not the run's own.")] = None,
    write_attached: _WriteAttached = False,
    trust: Trust = None,
    **rules: Any,
) -> None:
    """Write a run's results into Neo4j, and print the Cypher that reads them."""
    parts = [part.strip() for text in what or ["recommendations"] for part in text.split(",")]
    options = with_files_read(rules)
    options |= {"tag": tag, "dataset": dataset, "write_attached": write_attached}
    with connect() as db:
        done = db.publish(opened(run, trust), parts, k=k, **options)
    queries = [f"\n// {part}: {done['edges'][part]:,} edges\n{query};" for part, query in done["cypher"].items()]
    summary = "Published {run} in {dataset} under the tag {tag!r}. To read it, give a node's id as $id:"
    output.show(done, summary.format(**done), *queries)


def unpublish(
    tag: Annotated[str, typer.Argument(metavar="RUN|TAG", help="The run's name, or the tag that it was given.")],
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Where several data sets have the tag.")] = None,
    write_attached: _WriteAttached = False,
) -> None:
    """Remove a published run from Neo4j. The run's folder stays."""
    with connect() as db:
        dataset = db.unpublish(tag, dataset=dataset, write_attached=write_attached)
    output.show({"tag": tag, "dataset": dataset}, f"Removed {tag!r} from {dataset}.")


def published(
    tag: Annotated[str | None, typer.Argument(metavar="[TAG]", help="Print the Cypher that reads this one.")] = None,
    out: Out = None,
) -> None:
    """List what is published in Neo4j."""
    with connect() as db:
        rows = db.published()
    if tag is not None:
        if tag not in set(rows["tag"]):
            raise NotFoundError(f"Nothing is published as {tag!r}. {choices(tag, rows['tag'].unique())}")
        rows = rows[rows["tag"] == tag]
    if out is not None or rows.empty:
        output.show_rows(rows, out, "Nothing is published. See `pathrec publish --help`.")
        return
    queries = [f"\n// {row.part}\n{row.cypher};" for row in rows.itertuples() if tag is not None]
    output.show(rows, rows.drop(columns="cypher"), *queries)
