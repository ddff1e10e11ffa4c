"""Drafting a manifest from a user's files."""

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
from pathrec.loaders.build import read_graph
from pathrec.loaders.drafting.drafter import Drafter
from pathrec.loaders.drafting.exports import read_exports
from pathrec.loaders.manifest import comment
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

    exports, left_out = read_exports(paths)
    drafter = Drafter(exports, destination.absolute().parent, left_out)
    body = drafter.manifest(name)
    notes, doubts, path = drafter.left_out, drafter.doubts, drafter.example_path()
    del exports, drafter  # the trial reads the files again
    with replacing(destination) as draft:
        draft.write_text(body, encoding="utf-8", errors="replace")
        trial = _try(draft)
        notes += trial.notes
        head = [
            'Drafted by `pathrec init`. Check the comments that start with "guess", then:',
            "    " + shlex.join(["pathrec", "load", str(destination), *trial.options]),
            "    " + shlex.join(["pathrec", "similar", name, path, trial.node]),
            *notes,
        ]
        draft.write_text("\n".join([*map(comment, head), "", body]), encoding="utf-8", errors="replace")
    for note in [*notes, *doubts]:
        log.warning(note)
    return destination


class _Trial(NamedTuple):
    node: str  # one to ask about first
    options: list[str]  # that a load needs
    notes: list[str]


def _try(manifest: Path) -> _Trial:
    """Read the draft as a load would, so that the commands it suggests work."""
    readers = logging.getLogger("pathrec.loaders")
    level = readers.level
    readers.setLevel(logging.ERROR)  # their warnings were just given, or belong to the load
    try:
        graph, report = read_graph(manifest, dry_run=True)
    except InputError as error:
        return _Trial("ID", [], [f"A load will stop: {str(error).replace(str(manifest), 'the manifest')}"])
    finally:
        readers.setLevel(level)
    main = graph.schema.main
    degrees = np.bincount(graph.edges(main.name).source)
    node = graph.nodes(main.source).ids[degrees.argmax()] if len(degrees) else "ID"
    if not report.bad_rows:
        return _Trial(node, [], [])
    first = next(problem for problem in report.problems if problem.blocks)
    note = f"Bad rows: {report.bad_rows:,}, such as {first}. `load --dry-run` lists them; --skip-bad-rows skips them."
    return _Trial(node, ["--skip-bad-rows"], [note])
