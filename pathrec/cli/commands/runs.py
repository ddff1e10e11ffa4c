"""Using a run: its answers, refreshing it, and publishing it in Neo4j."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import pathrec
from pathrec.cli import output
from pathrec.cli.options import IncludeSeen, Out, Reasons, RunName, Scheduler, TopK, Trust, connect, job_flags, opened
from pathrec.errors import InputError, NotFoundError, choices
from pathrec.rules import RULES, Rules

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


def predict(
    run: RunName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table with the columns user and item, and any time.")],
    unknown: Annotated[_Policy, typer.Option(help=_UNKNOWN)] = "fallback",
    history: _History = None,
    trust: Trust = None,
    out: Out = None,
) -> None:
    """Score pairs of a user and an item."""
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
    why: Reasons = False,
    include_seen: IncludeSeen = None,
    unknown: Annotated[_Policy | None, typer.Option(help=_UNKNOWN)] = None,
    scheduler: Scheduler = None,
    trust: Trust = None,
    out: Out = None,
    **rules: Any,
) -> None:
    """List the best items for users, for a user with a cart, or for a session."""
    if everyone == (bool(users) or history is not None):
        raise InputError("Say whom to recommend to: name users, or give --history FILE, or both; or else give --all.")
    rules |= {"include_seen": include_seen, "unknown": unknown, "scheduler": scheduler}
    model = opened(run, trust)
    batches = model.recommend_batches(users or None, k, history=history, reverse=reverse, why=why, **rules)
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
    found = model.related(items, k, by=by, combine=combine, **rules)
    output.show_rows(found, out, empty=f"No related {model.info.words['items']}.", words=model.info.words)


@job_flags(of=Rules)
def explain(
    run: RunName,
    user: Annotated[str, typer.Argument(metavar="USER", help="An id or a name; with --history, also a new one.")],
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An id or a name.")],
    history: _History = None,
    k: TopK = 10,
    include_seen: IncludeSeen = None,
    trust: Trust = None,
    **rules: Any,
) -> None:
    """Say why an item has its score, and what keeps it out of the list that these options give."""
    explanation = opened(run, trust).explain(user, item, k, history=history, include_seen=include_seen, **rules)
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
    wide = len(rows) == 1 and "name" not in rows and rows.shape[1] > _WIDEST
    downwards = [rows.melt(var_name="of", value_name="value")] if wide else []
    output.show_rows(rows, out, *downwards, words=model.info.words)


def refresh(run: RunName, trust: Trust = None) -> None:
    """Bring a run to its data set's present state, without training, and say whether training would pay."""
    before = pathrec.open_run(run, trust=trust or (), stale_ok=True)
    after = before.refresh()
    changed, report = after.info.id != before.info.id, after.record["refreshed"]
    lines = [f"The run {after.name!r} is up to date with {after.info.dataset!r}."]
    if changed:
        lines = [
            f"Refreshed {after.name!r} in {report['seconds']:.1f} s.{_counted(report, 'new')}{_counted(report, 'gone')}"
        ]
        if before.info.refreshed is None and before.metrics and not before.info.job.refit:
            lines.append("It now holds the rows that its test held out too. The test's results stay.")
    if report:
        lines.append(report["drift"]["advice"])
    if report and report["drift"]["train"]:
        lines.append(f"To train it again: pathrec train --config {after.folder / 'job.toml'} --run {after.name}")
    result = {"run": after.name, "dataset": after.info.dataset, "version": after.info.data.version, "changed": changed}
    output.show(result | {"refreshed": report}, *lines)


def _counted(report: dict[str, Any], key: str) -> str:
    counts = [f"{count:,} {name[:-1] if count == 1 else name}" for name, count in report[key].items() if count]
    return f" {key.capitalize()}: {', '.join(counts)}." if counts else ""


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
    with connect() as db:
        done = db.publish(
            opened(run, trust), parts, k=k, tag=tag, dataset=dataset, write_attached=write_attached, **rules
        )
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
    queries = [f"\n// {row.part}\n{row.cypher};" for row in rows.itertuples() if tag is not None]
    listed = rows.drop(columns="cypher") if len(rows) else "Nothing is published. See `pathrec publish --help`."
    output.show_rows(rows, out, listed, *queries)
