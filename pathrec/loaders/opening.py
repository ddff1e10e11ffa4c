"""From what the caller named to a manifest: their own, or one drafted for a frame, files or a networkx graph."""

import logging
import re
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pandas as pd

from pathrec.errors import InputError
from pathrec.graph_schema.schema import Schema
from pathrec.loaders.manifest import MANIFEST, Manifest, parse_manifest, read_manifest
from pathrec.loaders.manifest_text import comment
from pathrec.loaders.sources import TABLE_ENDINGS, expanded
from pathrec.loaders.text import ending

if TYPE_CHECKING:
    import networkx as nx

log = logging.getLogger(__name__)

ManifestSource: TypeAlias = "str | PathLike[str] | Mapping[str, Any] | pd.DataFrame | nx.Graph[Any] | None"


class Opened(NamedTuple):
    manifest: Manifest
    folder: Path
    frames: Mapping[str, pd.DataFrame]
    draft: str | None


def _path(source: str | PathLike[str]) -> tuple[Path, bool]:
    """Also whether it is a manifest's. A dump's folder stands for its manifest."""
    path = expanded(source)
    if (path / MANIFEST).is_file():
        return path / MANIFEST, True
    return path, not path.is_dir() and ending(path) not in TABLE_ENDINGS


def source_name(source: ManifestSource) -> str:
    """Found without reading any data."""
    if isinstance(source, Mapping):
        return parse_manifest(source).name or "dataset"
    if not isinstance(source, str | PathLike):
        name = "" if isinstance(source, pd.DataFrame) else str(getattr(source, "name", ""))
    else:
        path, is_manifest = _path(source)
        if is_manifest and (given := read_manifest(path).name):
            return given
        name = path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return re.sub(r"[^\w.-]+", "-", name) or "dataset"


def open_source(source: ManifestSource, name: str, stored: Schema | None) -> Opened:
    """`stored` is the schema of the data set that the rows are appended to."""
    if isinstance(source, Mapping):
        return Opened(parse_manifest(source), Path(), {}, None)
    if isinstance(source, str | PathLike) and (found := _path(source))[1]:
        return Opened(read_manifest(found[0]), found[0].parent, {}, None)
    from pathrec.loaders.drafting.drafter import drafted
    from pathrec.loaders.drafting.exports import FRAME

    if isinstance(source, pd.DataFrame):
        draft, frames = drafted(source, Path.cwd()), {FRAME: source}
    elif isinstance(source, str | PathLike):
        draft, frames = drafted([expanded(source).resolve()], Path.cwd()), {}
    elif source is not None and hasattr(source, "is_multigraph"):
        from pathrec.loaders.networkx_graphs import from_networkx

        draft, frames = from_networkx(source)
    elif source is not None:
        raise InputError(f"Give a manifest, a path, a DataFrame or a networkx graph, not {type(source).__name__}.")
    else:
        raise InputError("Name a manifest, a data file or a preset. `pathrec init FILE...` drafts a manifest.")
    for note in draft.notes:
        log.warning(note)
    text = "\n".join([draft.text(name), *map(comment, draft.account)])
    content = tomllib.loads(text.encode(errors="replace").decode())
    if stored:
        _follow(content, stored)
    return Opened(parse_manifest(content, "The drafted manifest"), Path(), frames, text)


def _follow(content: dict[str, Any], stored: Schema) -> None:
    """A few new rows are poor evidence, so the stored relations decide how they merge."""
    for section in content["relations"]:
        if "type" in section and section["type"] not in stored.relations:
            raise InputError(
                f"These rows are drafted as {section['type']}, and the data set has only "
                f"{', '.join(stored.relations)}. Append them with the manifest that loaded it."
            )
        if held := stored.relations.get(section.get("type", "")):
            section["repeats"] = held.repeats if held.repeats == "count" or "weight" in section else "latest"
