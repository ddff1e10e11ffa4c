"""Drafting a manifest from a user's files."""

import logging
import os
import re
import shlex
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from pathrec._atomic import replacing
from pathrec._row_files import check_destination
from pathrec.errors import InputError
from pathrec.loaders.drafting.drafter import Drafter
from pathrec.loaders.drafting.exports import read_exports
from pathrec.loaders.sources import expanded
from pathrec.loaders.toml_text import comment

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
    drafter = Drafter(exports, destination.absolute().parent)
    body = drafter.manifest(name)
    for note in [*left_out, *drafter.left_out]:
        log.warning(note)
    head = [
        'Drafted by `pathrec init`. Check the comments that start with "guess", then:',
        f"    {shlex.join(['pathrec', 'load', str(destination)])}",
        f"    {shlex.join(['pathrec', 'similar', name, *drafter.example()])}",
        *left_out,
        *drafter.left_out,
    ]
    with replacing(destination) as draft:
        draft.write_text("\n".join([*map(comment, head), "", body]), encoding="utf-8", errors="replace")
    return destination
