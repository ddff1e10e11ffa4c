"""Drafting a manifest from a user's files, or from a frame.

Values are the evidence: which columns are unique, which refer to another table, and which depend on which. Headers are
hints. `files` reads the `exports`, `fields` profiles their columns, `joins` and `ends` tell tables of nodes from tables
of pairs, and `drafter` has `pairs` and `nodes` turn them into the sections of a `draft`.
"""

import logging
import os
import re
import shlex
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pathrec._files import replacing
from pathrec._row_files import check_destination
from pathrec.errors import InputError
from pathrec.graph_schema.edges import among, pair_keys
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.scanner import spelled_name
from pathrec.loaders.build import read_graph
from pathrec.loaders.drafting.draft import Draft
from pathrec.loaders.drafting.drafter import drafted
from pathrec.loaders.drafting.exports import some
from pathrec.loaders.manifest_text import comment, spelled
from pathrec.loaders.report import Report
from pathrec.loaders.sources import expanded

log = logging.getLogger(__name__)


def write_draft(
    files: Sequence[str | PathLike[str]], out: str | PathLike[str] | None, name: str | None, overwrite: bool
) -> Path:
    if not files:
        raise InputError("Name the files, or the folder that holds them.")
    paths = [Path(os.path.abspath(expanded(file))) for file in files]  # noqa: PTH100 (links stay as typed)
    if name is None:
        stem = Path(out).stem if out else (paths[0] if paths[0].is_dir() else paths[0].parent).name
        name = re.sub(r"[^\w-]+", "-", stem).strip("-")[:60] or "data"
    destination = expanded(out or f"{name}.toml")
    check_destination(destination, (".toml",))
    if destination.exists() and not overwrite:
        raise InputError(f"{destination} exists. Name another file with --out, or replace it with --overwrite.")

    draft = drafted(paths, destination.absolute().parent)
    with replacing(destination) as file:
        file.write_text(draft.text(name), encoding="utf-8", errors="replace")
        trial = _try(file, draft)
        head = [
            'Drafted by `pathrec init`. Check the comments that start with "guess", then:',
            "    " + shlex.join(["pathrec", "load", str(destination), *trial.options]),
            "    " + shlex.join(["pathrec", "similar", name, trial.path, trial.node]),
            *draft.notes,
        ]
        tail = [*draft.account, *trial.counts]
        lines = [*map(comment, head), "", draft.text(name), *map(comment, tail), ""]
        file.write_text("\n".join(lines), encoding="utf-8", errors="replace")
    for note in draft.notes:
        log.warning(note)
    return destination


class _Trial(NamedTuple):
    path: str  # and node, to ask about first
    node: str
    options: list[str]  # that a load needs
    counts: list[str]


def _try(manifest: Path, draft: Draft) -> _Trial:
    """Read the draft as a load would, so that its counts can be checked and the commands that it suggests work."""
    readers = logging.getLogger("pathrec.loaders")
    level = readers.level
    readers.setLevel(logging.ERROR)  # their warnings were just given, or belong to the load
    try:
        graph, report = read_graph(manifest, dry_run=True)
    except InputError as error:
        draft.doubt(f"A load will stop: {str(error).replace(str(manifest), 'the manifest')}")
        return _Trial("PATH", "ID", [], [])
    finally:
        readers.setLevel(level)
    main = graph.schema.main
    if "interactions" not in draft.top.keys:
        draft.top.set("interactions", main.name, "guess: what models learn from, unless --target names another")
    if len(graph.schema.node_types) > 1 and any("type_column" in section.keys for section in draft.relations):
        _doubt_directions(graph, draft)
    if report.bad_rows:
        first = next(problem for problem in report.problems if problem.blocks)
        draft.doubt(
            f"Bad rows: {report.bad_rows:,}, such as {first}. `load --dry-run` lists them; --skip-bad-rows skips them."
        )
    degrees = np.bincount(graph.edges(main.name).source)
    node = graph.nodes(main.source).ids[degrees.argmax()] if len(degrees) else "ID"
    return _Trial(_example_path(graph), node, ["--skip-bad-rows"] * bool(report.bad_rows), _counts(report))


def _doubt_directions(graph: Graph, draft: Draft) -> None:
    one_way = []
    for name, relation in graph.schema.relations.items():
        edges = graph.edges(name)
        back = pair_keys(edges.target, edges.source)[edges.source != edges.target]
        if relation.source == relation.target and not relation.symmetric and not among(back, edges.keys).any():
            one_way.append(name)
    if one_way:
        draft.doubt(
            f"Unsure: no pair of {some(one_way)} is listed both ways, so they are drafted with a direction. For those "
            f"that have none, add beside their `type_column`: symmetric = {spelled(one_way[:20])}"
        )


def _example_path(graph: Graph) -> str:
    main, types = graph.schema.main, graph.schema.node_types
    letters = [types[node].letter for node in (main.source, main.target, main.source)]
    rivals = sum(
        {main.source, main.target} == {other.source, other.target} for other in graph.schema.relations.values()
    )
    if rivals == 1 and main.source != main.target and all(letter.isalpha() for letter in letters):
        return "".join(letters)
    source, target, step = spelled_name(main.source), spelled_name(main.target), f"[{spelled_name(main.name)}]"
    return f"{source}-{step}->{target}<-{step}-{source}"


def _counts(report: Report) -> list[str]:
    def listed(counts: dict[str, int]) -> str:
        return some([f"{count:,} {name}" for name, count in counts.items()], 30)

    sizes = {"nodes": report.nodes, "edges": report.relations, "rows": report.rows}
    return ["A dry run of this draft gave:", *(f"    {what}: {listed(counts)}" for what, counts in sizes.items())]
