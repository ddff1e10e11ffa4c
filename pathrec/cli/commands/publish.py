"""publish, unpublish and published."""

from typing import Annotated

import typer

from pathrec.cli import output
from pathrec.cli.run_options import Trust, Where, opened
from pathrec.cli.shared import Out, RunName, TopK, command, connect, group
from pathrec.errors import NotFoundError, choices

app = group()
_WriteAttached = Annotated[bool, typer.Option("--write-attached", help="Allow writing to an attached graph.")]


@command(app)
def publish(
    run: RunName,
    what: Annotated[
        list[str] | None,
        typer.Option(metavar="PART", help="recommendations (the default), weights, similar or embeddings. Repeatable."),
    ] = None,
    k: TopK = 10,
    where: Where = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name that applications read. [default: the run's]")
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="The data set, if not the run's own.")] = None,
    write_attached: _WriteAttached = False,
    trust: Trust = None,
) -> None:
    """Write a run's results into Neo4j, and print the Cypher that reads them."""
    parts = [part.strip() for text in what or ["recommendations"] for part in text.split(",")]
    with connect() as db:
        done = db.publish(
            opened(run, trust), parts, k=k, where=where, tag=tag, dataset=dataset, write_attached=write_attached
        )
    queries = [f"\n// {part}: {done['edges'][part]:,} edges\n{query};" for part, query in done["cypher"].items()]
    summary = "Published {run} in {dataset} under the tag {tag!r}. To read it, give a node's id as $id:"
    output.show(done, summary.format(**done), *queries)


@command(app)
def unpublish(
    tag: Annotated[str, typer.Argument(metavar="RUN|TAG", help="The run's name, or the tag that it was given.")],
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Where several data sets have the tag.")] = None,
    write_attached: _WriteAttached = False,
) -> None:
    """Remove a published run from Neo4j. The run's folder stays."""
    with connect() as db:
        dataset = db.unpublish(tag, dataset=dataset, write_attached=write_attached)
    output.show({"tag": tag, "dataset": dataset}, f"Removed {tag!r} from {dataset}.")


@command(app)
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
