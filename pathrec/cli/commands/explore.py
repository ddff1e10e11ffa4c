"""Questions about a data set: along meta paths, or in Cypher."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pathrec
from pathrec.cli.job_options import pairs
from pathrec.cli.options import MEASURES, DatasetName, Engine, Out, Scheduler, TopK, connect
from pathrec.cli.output import mode, plain, show, show_rows
from pathrec.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MetaPath = Annotated[str, typer.Argument(metavar="PATH", help="A meta path, such as UMU or 'U(i)M(j)U|i=j'.")]
_Measure = Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(MEASURES[:-1])} or {MEASURES[-1]}.")]
Source = Annotated[str | None, typer.Option("--from", metavar="TYPE", help="The node type at which paths begin.")]
Target = Annotated[str | None, typer.Option("--to", metavar="TYPE", help="The node type at which paths end.")]
MaxLength = Annotated[int, typer.Option(metavar="N", help="The most steps that a path may have.")]

# The shell runs these same commands, and keeps its data set open here so that its caches stay warm.
held_open: "dict[str, pathrec.Dataset]" = {}


@contextmanager
def _opened(name: str) -> "Iterator[pathrec.Dataset]":
    if name in held_open:
        yield held_open[name]
        return
    with connect() as db:
        yield db.dataset(name)


def paths(
    dataset: DatasetName, source: Source = None, target: Target = None, max_length: MaxLength = 4, out: Out = None
) -> None:
    """List the meta paths, with what they mean and what they cost.

    "reached" is the share of the end type's nodes that a node reaches, "cost" the edges that counting the path
    follows once, and "MB" the size of the kept counts. All three are estimates.
    """
    with _opened(dataset) as data:
        rows = data.paths(source, target, max_length)
    if not len(rows):
        show_rows(rows, out, empty="No path of this length joins these node types. Try a larger --max-length.")
        return
    readable = rows[["path", "atomic"]].assign(
        pathsim=rows["pathsim"].map({True: "yes", False: ""}),
        reached=[f"{share:7.1%}" if share >= 0.001 or not share else "  <0.1%" for share in rows["reached"]],
        cost=[f"{_rounded(edges):>4}" for edges in rows["cost"]],
        MB=[f"{size:2.0f}" if size >= 1 else "<1" for size in rows["megabytes"]],
        reading=rows["reading"],
    )
    show_rows(rows, out, readable)


def _rounded(number: float) -> str:
    for unit in ["", "k", "M", "G"]:
        if number < 999.5:
            return f"{number:.2g}{unit}" if number < 10 else f"{number:.0f}{unit}"
        number /= 1000
    return f"{number:.0f}T"


def similar(
    dataset: DatasetName,
    path: MetaPath,
    node: Annotated[list[str], typer.Argument(metavar="NODE", help="An id, or else a name or part of one.")],
    k: TopK = 10,
    measure: _Measure = "pathsim",
    engine: Engine = "cypher",
    also: Annotated[
        list[str] | None, typer.Option("--path", metavar="PATH", help="One more path; may be repeated.")
    ] = None,
    weights: Annotated[str | None, typer.Option(metavar="W,W", help="A weight for each path, such as 2,1.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="EXPR", help="A condition on the results, such as 'year>=2000'.")
    ] = None,
    combine: Annotated[
        bool, typer.Option("--combine", help="Take each word of NODE for a node, and add up their scores.")
    ] = False,
    show_cypher: Annotated[bool, typer.Option("--show-cypher", help="Print the query that answers this.")] = False,
    out: Out = None,
) -> None:
    """List the nodes most like NODE along a meta path."""
    weighted, wanted = _weighted([path, *(also or [])], weights), node if combine else " ".join(node)
    with _opened(dataset) as data:
        if show_cypher:
            query = data.cypher(weighted, wanted, k, measure=measure, where=where)
            show({"cypher": query}, query)
        else:
            rows = data.similar(weighted, wanted, k, measure=measure, where=where, engine=engine)
            passing = " that passes --where" if where else ""
            start = (", " if combine else " ").join(node)
            show_rows(rows, out, empty=f"{' or '.join(weighted)} leads from {start} to no other node{passing}.")


def _weighted(paths: list[str], weights: str | None) -> dict[str, float]:
    if len(set(paths)) < len(paths):
        raise InputError("A path is given twice. Give it once, with a larger weight in --weights.")
    try:
        return dict(zip(paths, map(float, weights.split(",") if weights else "1" * len(paths)), strict=True))
    except ValueError:
        raise InputError(f"--weights needs a number for each path, {len(paths)} in all, with commas between.") from None


def why(
    dataset: DatasetName,
    words: Annotated[list[str], typer.Argument(metavar="[PATH] NODE OTHER", help="A meta path, and two ids or names.")],
    measure: _Measure = "pathsim",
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
    with _opened(dataset) as data:
        if len(words) == 3:
            along = data.why(*words, measure=measure, engine=engine)
            _show_result(along, along.atomic, out)
        else:
            joining = data.paths_between(words[0], words[1], source, target, max_length, k)
            _show_result(joining, joining.paths, out)


def _show_result(
    result: "pathrec.Why | pathrec.Joining | pathrec.FromExamples", rows: "pd.DataFrame", out: Path | None
) -> None:
    """Of its tables, --out gets `rows`."""
    spaced = [part for piece in result.pieces() for part in (piece, "")][:-1]
    show_rows(rows, out, *spaced, value=vars(result))


def examples(
    dataset: DatasetName,
    nodes: Annotated[list[str], typer.Argument(metavar="NODE...", help="Ids or names of nodes that belong together.")],
    paired: Annotated[bool, typer.Option("--pairs", help="Take the nodes two by two, as pairs.")] = False,
    source: Source = None,
    target: Target = None,
    max_length: MaxLength = 4,
    k: TopK = 10,
    out: Out = None,
) -> None:
    """Find the weighted paths that join a few nodes or pairs, and more like them."""
    if paired and len(nodes) % 2:
        raise InputError(f"--pairs needs two nodes for each pair, and {nodes[-1]!r} has no partner.")
    with _opened(dataset) as data:
        given = list(zip(nodes[::2], nodes[1::2], strict=True)) if paired else nodes
        found = data.from_examples(given, source, target, max_length, k)
    _show_result(found, found.more, out)


def export(
    dataset: DatasetName,
    path: MetaPath,
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="The file to write.")],
    measure: _Measure = "pathsim",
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


def query(
    cypher: Annotated[str, typer.Argument(metavar="CYPHER", help="The query, or - to take it from standard input.")],
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="The value of $NAME: JSON, or else text. May be repeated."),
    ] = None,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="The longest that the query may take.")] = 60,
    max_rows: Annotated[int, typer.Option(min=1, metavar="N", help="Further rows are left out.")] = 10_000,
    out: Out = None,
) -> None:
    """Run a Cypher query that only reads, such as one from --show-cypher."""
    parameters = {name: _json_or_text(text) for name, text in pairs("--param", "NAME=VALUE", param).items()}
    with connect() as db:
        text = sys.stdin.read() if cypher == "-" else cypher
        rows = db.query(text, parameters, time_limit=time_limit, max_rows=max_rows)
    # Lists, nodes and mixed values become text: JSON in a file, whose columns have one type each.
    spelled = (lambda cell: json.dumps(plain(cell), ensure_ascii=False)) if out else str
    for name in rows.columns[rows.dtypes.eq(object)] if out or not mode.json else []:
        rows[name] = rows[name].map(spelled, "ignore").astype("str")
    numbers = any(type(value) is int for value in parameters.values())
    hint = """ If a parameter is an id, give it as text: --param 'id="42"'."""
    show_rows(rows, out, empty="No rows." + hint * numbers)


def _json_or_text(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
