"""paths, similar, why and export: questions along meta paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pathrec.cli.output import show, show_rows
from pathrec.cli.run_options import Scheduler
from pathrec.cli.shared import DatasetName, Engine, Out, TopK, command, connect, group
from pathrec.errors import InputError

if TYPE_CHECKING:
    from pathrec.api.dataset import Dataset

app = group()

MetaPath = Annotated[str, typer.Argument(metavar="PATH", help="A meta path, such as UMU or 'U(i)M(j)U|i=j'.")]
Measure = Annotated[str, typer.Option(metavar="NAME", help="pathsim, count, pcrw or hetesim.")]
Source = Annotated[str | None, typer.Option("--from", metavar="TYPE", help="The node type at which paths begin.")]
Target = Annotated[str | None, typer.Option("--to", metavar="TYPE", help="The node type at which paths end.")]
MaxLength = Annotated[int, typer.Option(metavar="N", help="The most steps that a path may have.")]

# The shell runs these same commands, and keeps its data set open here so that its caches stay warm.
held_open: "dict[str, Dataset]" = {}


@contextmanager
def _opened(name: str) -> "Iterator[Dataset]":
    if name in held_open:
        yield held_open[name]
        return
    with connect() as db:
        yield db.dataset(name)


def _check(out: Path | None) -> None:
    from pathrec._row_files import check_destination

    if out is not None:
        check_destination(out)


@command(app)
def paths(
    dataset: DatasetName, source: Source = None, target: Target = None, max_length: MaxLength = 4, out: Out = None
) -> None:
    """List the meta paths, with what they mean and what they cost.

    "reached" is the share of the end type's nodes that a node reaches, "cost" the edges that counting the path
    follows once, and "MB" the size of the kept counts. All three are estimates.
    """
    _check(out)
    with _opened(dataset) as data:
        rows = data.paths(source, target, max_length)
    if out or not len(rows):
        show_rows(rows, out, empty="No path of this length joins these node types. Try a larger --max-length.")
        return
    readable = rows[["path", "atomic"]].assign(
        pathsim=rows["pathsim"].map({True: "yes", False: ""}),
        reached=[f"{share:7.1%}" if share >= 0.001 or not share else "  <0.1%" for share in rows["reached"]],
        cost=[f"{_rounded(edges):>4}" for edges in rows["cost"]],
        MB=[f"{size:2.0f}" if size >= 1 else "<1" for size in rows["megabytes"]],
        reading=rows["reading"],
    )
    show(rows, readable)


def _rounded(number: float) -> str:
    for unit in ["", "k", "M", "G"]:
        if number < 999.5:
            return f"{number:.2g}{unit}" if number < 10 else f"{number:.0f}{unit}"
        number /= 1000
    return f"{number:.0f}T"


@command(app)
def similar(
    dataset: DatasetName,
    path: MetaPath,
    node: Annotated[list[str], typer.Argument(metavar="NODE", help="An id, or else a name or part of one.")],
    k: TopK = 10,
    measure: Measure = "pathsim",
    engine: Engine = "cypher",
    also: Annotated[
        list[str] | None, typer.Option("--path", metavar="PATH", help="One more path; may be repeated.")
    ] = None,
    weights: Annotated[str | None, typer.Option(metavar="W,W", help="A weight for each path, such as 2,1.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="EXPR", help="A condition on the results, such as 'year>=2000'.")
    ] = None,
    show_cypher: Annotated[bool, typer.Option("--show-cypher", help="Print the query that answers this.")] = False,
    out: Out = None,
) -> None:
    """List the nodes most like NODE along a meta path."""
    _check(out)
    weighted, wanted = _weighted([path, *(also or [])], weights), " ".join(node)
    with _opened(dataset) as data:
        if show_cypher:
            query = data.cypher(weighted, wanted, k, measure=measure, where=where)
            show({"cypher": query}, query)
        else:
            rows = data.similar(weighted, wanted, k, measure=measure, where=where, engine=engine)
            passing = " that passes --where" if where else ""
            show_rows(rows, out, empty=f"{' or '.join(weighted)} leads from {wanted} to no other node{passing}.")


def _weighted(paths: list[str], weights: str | None) -> dict[str, float]:
    if len(set(paths)) < len(paths):
        raise InputError("A path is given twice. Give it once, with a larger weight in --weights.")
    try:
        return dict(zip(paths, map(float, weights.split(",") if weights else "1" * len(paths)), strict=True))
    except ValueError:
        raise InputError(f"--weights needs a number for each path, {len(paths)} in all, with commas between.") from None


@command(app)
def why(
    dataset: DatasetName,
    words: Annotated[list[str], typer.Argument(metavar="[PATH] NODE OTHER", help="A meta path, and two ids or names.")],
    measure: Measure = "pathsim",
    engine: Engine = "cypher",
    source: Source = None,
    target: Target = None,
    max_length: MaxLength = 4,
    k: TopK = 10,
    out: Out = None,
) -> None:
    """Show why two nodes are alike.

    Along a PATH: the count of each atomic path, and the nodes in the middle. With no PATH: the paths that join the
    two, ranked by how much likelier they lead to OTHER from NODE than from any node; --from, --to, --max-length and
    -k apply to this list.
    """
    if len(words) not in (2, 3):
        raise InputError("Give two nodes, after a path or without one. Put quotes around a name that has spaces.")
    _check(out)
    with _opened(dataset) as data:
        if len(words) == 3:
            along = data.why(*words, measure=measure, engine=engine)
            value, pieces, rows = vars(along), along._pieces(), along.atomic
        else:
            joining = data.paths_between(words[0], words[1], source, target, max_length, k)
            value, pieces, rows = vars(joining), joining._pieces(), joining.paths
    if out:
        from pathrec._row_files import write_rows

        write_rows(rows, out)
        show(value, f"Wrote {len(rows):,} rows to {out}.")
    else:
        show(value, *[part for piece in pieces for part in (piece, "")][:-1])


@command(app)
def export(
    dataset: DatasetName,
    path: MetaPath,
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="The file to write.")],
    measure: Measure = "pathsim",
    k: Annotated[int | None, typer.Option("-k", min=1, help="Keep only each node's k best.")] = None,
    engine: Engine = "cypher",
    scheduler: Scheduler = None,
) -> None:
    """Write the scores of all pairs as a scipy matrix, with the ids of its rows and columns."""
    from pathrec._row_files import check_destination

    check_destination(out, (".npz",))
    with _opened(dataset) as data:
        found = data.matrix(path, measure=measure, k=k, engine=engine, scheduler=scheduler)
    found.save(out)
    (rows, columns), entries = found.matrix.shape, found.matrix.nnz
    summary = {"file": str(out), "measure": measure, "shape": [rows, columns], "entries": entries}
    show(summary, f"Wrote {entries:,} {measure} scores, {rows:,} by {columns:,}, to {out}.")
