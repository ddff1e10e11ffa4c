"""similar, why and export: questions along a meta path."""

from pathlib import Path
from typing import Annotated

import typer

from pathrec.cli.output import show, show_rows
from pathrec.cli.shared import DatasetName, Engine, Out, TopK, command, group
from pathrec.errors import InputError

app = group()

MetaPath = Annotated[str, typer.Argument(metavar="PATH", help="A meta path, such as UMU or 'U(i)M(j)U|i=j'.")]
Node = Annotated[str, typer.Argument(help="An id, or else a name or part of one.")]
Measure = Annotated[str, typer.Option(help="pathsim, count, pcrw or hetesim.")]


@command(app)
def similar(
    dataset: DatasetName,
    path: MetaPath,
    node: Node,
    k: TopK = 10,
    measure: Measure = "pathsim",
    engine: Engine = "cypher",
    also: Annotated[list[str] | None, typer.Option("--path", help="One more path; may be repeated.")] = None,
    weights: Annotated[str | None, typer.Option(help="A weight for each path in turn, such as 2,1.")] = None,
    where: Annotated[str | None, typer.Option(help="A condition on the results, such as 'year>=2000'.")] = None,
    show_cypher: Annotated[bool, typer.Option("--show-cypher", help="Print the query that answers this.")] = False,
    out: Out = None,
) -> None:
    """List the nodes most like NODE along a meta path."""
    from pathrec.api.database import connect

    paths = weighted_paths([path, *(also or [])], weights)
    with connect() as db:
        data = db.dataset(dataset)
        if show_cypher:
            query = data.cypher(paths, node, k, measure=measure, where=where)
            show({"cypher": query}, query)
        else:
            rows = data.similar(paths, node, k, measure=measure, where=where, engine=engine)
            show_rows(rows, out, empty=f"{path} leads from {node} to no other node.")


def weighted_paths(paths: list[str], weights: str | None) -> dict[str, float]:
    try:
        return dict(zip(paths, map(float, weights.split(",") if weights else "1" * len(paths)), strict=True))
    except ValueError:
        raise InputError(f"--weights needs {len(paths)} numbers with commas between, one for each path.") from None


@command(app)
def why(
    dataset: DatasetName,
    path: MetaPath,
    node: Node,
    other: Node,
    measure: Measure = "pathsim",
    engine: Engine = "cypher",
) -> None:
    """Show why two nodes are alike: the count of each atomic path, and the nodes in the middle."""
    from pathrec.api.database import connect

    with connect() as db:
        found = db.dataset(dataset).why(path, node, other, measure=measure, engine=engine)
    heading = f"{found.measure} of {found.node} and {found.other} along {found.path}: {found.score:.4g}\n"
    through = ["\nMost instances pass through:", found.through] if len(found.through) else []
    show(vars(found), heading, found.atomic, *through)


@command(app)
def export(
    dataset: DatasetName,
    path: MetaPath,
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="The file to write.")],
    measure: Measure = "pathsim",
    k: Annotated[int | None, typer.Option("-k", min=1, help="Keep only each node's k best.")] = None,
    engine: Engine = "cypher",
) -> None:
    """Write the scores of all pairs as a scipy matrix, with the ids of its rows and columns."""
    from pathrec._row_files import check_destination
    from pathrec.api.database import connect

    check_destination(out, (".npz",))
    with connect() as db:
        found = db.dataset(dataset).matrix(path, measure=measure, k=k, engine=engine)
    found.save(out)
    (rows, columns), entries = found.matrix.shape, found.matrix.nnz
    summary = {"file": str(out), "measure": measure, "shape": [rows, columns], "entries": entries}
    show(summary, f"Wrote {entries:,} {measure} scores, {rows:,} by {columns:,}, to {out}.")
