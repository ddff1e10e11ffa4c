"""Handing each part of a manifest its tables, from files or from the caller's frames."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pathrec.errors import InputError, choices
from pathrec.loaders.manifest import FileSpec, Manifest, NodeSpec, RelationSpec
from pathrec.loaders.sources import Source, find_files, read_table
from pathrec.loaders.table import Layout, Table, holds

log = logging.getLogger(__name__)


class Inputs:
    """A key of `frames` is a file's name as the manifest has it, or a node type or a relation.

    The last two stand for the part's file, so other parts that read that file get the frame too.
    """

    def __init__(self, manifest: Manifest, folder: Path, frames: Mapping[str, Source]) -> None:
        self._folder = folder
        parts = manifest.sections
        files = [file for _, spec in parts for one in (spec, *spec.join) for file in one.file]
        keys = [*(name for name, _ in parts), *files]
        for key in frames:
            if key not in keys:
                raise InputError(f"The manifest has no file, node type or relation {key!r}. {choices(str(key), keys)}")
        self._frames = dict(frames)
        self._held: dict[str, list[Table]] = {}
        self._stand_ins = {spec.file: name for name, spec in parts if name in frames and spec.file}
        self._uses = Counter(source for name, spec in parts for source in self.sources(name, spec))
        self._kept: dict[str | Path, tuple[Layout, Table]] = {}
        self._read: set[Path] = set()

    def hold(self, tables: list[Table]) -> str:
        """A `file` under which a part finds these tables. No real one has such a name."""
        key = f"\0{len(self._held)}"
        self._held[key] = tables
        return key

    def has_read(self, path: Path) -> bool:
        return path.resolve() in self._read

    def is_given(self, name: str, spec: FileSpec) -> bool:
        """Whether the caller supplied this part's rows."""
        return any(isinstance(source, str) for source in self.sources(name, spec))

    def is_named(self, name: str, spec: FileSpec) -> bool:
        """Whether they were supplied for this part or for its file, and not just for another that shares the file."""
        return any(key in self._frames for key in (name, *spec.file))

    def problem(self, name: str, spec: FileSpec) -> str | None:
        """Why a part cannot read its columns from the rows that the caller supplied, if so."""
        try:
            for source in self.sources(name, spec):
                if isinstance(source, str) and source not in self._held:
                    table = self._joined(self._table(source, spec.layout, shared=True), spec)
                    for column in spec.needed:
                        table.position(column)
        except InputError as error:
            return str(error)
        return None

    def sources(self, name: str, spec: FileSpec) -> list[str | Path]:
        """Keys of `frames`, and patterns of files."""
        if spec.file and spec.file[0] in self._held:
            return [spec.file[0]]
        if name in self._frames or spec.file in self._stand_ins:
            return [name if name in self._frames else self._stand_ins[spec.file]]
        if not spec.file and isinstance(spec, RelationSpec):
            raise InputError(f"The relation {name} has no `file`. Name one, or pass a frame for it.")
        return self._named(spec.file)

    def _named(self, files: Sequence[str]) -> list[str | Path]:
        return [file if file in self._frames else Path(file) for file in files]

    def _found(self, sources: Sequence[str | Path]) -> list[str | Path]:
        files = find_files([str(source) for source in sources if isinstance(source, Path)], self._folder)
        return [*files, *(source for source in sources if isinstance(source, str))]

    def tables(self, name: str, spec: FileSpec, again: bool = False) -> list[Table]:
        """`again` says that the part will ask once more."""
        sources = self.sources(name, spec)
        if sources[0] in self._held:
            return self._held[str(sources[0])]
        shared = again or any(self._uses[source] > 1 for source in sources)
        self._uses.subtract([] if again else sources)
        splits = spec.splits if isinstance(spec, RelationSpec) and sources == self._named(spec.file) else {}
        parts = {source: part for part, files in splits.items() for source in self._found(self._named(files))}
        return [
            self._joined(replace(self._table(source, spec.layout, shared), part=parts.get(source)), spec)
            for source in self._found(sources)
        ]

    def _joined(self, table: Table, spec: FileSpec) -> Table:
        for join in spec.join:
            layout = join.layout_for([join.key or join.on])
            others = [self._table(source, layout, shared=True) for source in self._found(self._named(join.file))]
            table = table.joined(join.on, others, join.key or join.on)
        return table

    def _table(self, source: str | Path, layout: Layout, shared: bool) -> Table:
        """A file that several parts use is read once, and held only until the last of them."""
        settings = replace(layout, names=(), least_width=min(layout.least_width, 2), runs=False)
        earlier, table = self._kept.pop(source, (None, None))
        if table is None or earlier != settings or not holds(table.header or (), layout.names):
            content = source if isinstance(source, Path) else self._frames[source]
            table = read_table(content, layout, f"the frame {source!r}")
            self._read.add(Path(table.file).resolve())
        if shared and table.run_lengths is None:
            self._kept[source] = settings, table
        return table


def given_parts(manifest: Manifest, inputs: Inputs) -> Manifest:
    """What an append reads: the parts that were named, and those that share their file and find their columns."""

    def is_read(name: str, spec: FileSpec) -> bool:
        if not inputs.is_given(name, spec):
            return False
        if not inputs.is_named(name, spec) and (problem := inputs.problem(name, spec)):
            log.info("Nothing is appended to %s: %s", name, problem)
            return False
        return True

    nodes = {name: _present(name, spec, inputs) for name, spec in manifest.nodes.items() if is_read(name, _with(spec))}
    relations = [spec for spec in manifest.relations if is_read(spec.type, spec)]
    return manifest.model_copy(update={"nodes": nodes, "relations": relations, "interactions": {}})


def _with(spec: NodeSpec, **kept: Any) -> NodeSpec:
    """A node type's section that reads only ids, and what is `kept`."""
    return spec.model_copy(update={"name": None, "properties": {}, "features": {}, **kept})


def _present(name: str, spec: NodeSpec, inputs: Inputs) -> NodeSpec:
    """Without the values that the file has no column for, so that a file of stock levels needs no prices."""
    if not inputs.problem(name, spec) or inputs.problem(name, _with(spec)):
        return spec
    lacking = []

    def has(label: object, **kept: Any) -> bool:
        if problem := inputs.problem(name, _with(spec, **kept)):
            lacking.append(str(label))
        return not problem

    present = _with(
        spec,
        name=spec.name if has(spec.name, name=spec.name) else None,
        properties={key: kept for key, kept in spec.properties.items() if has(key, properties={key: kept})},
        features={key: source for key, source in spec.features.items() if has(key, features={key: source})},
    )
    log.warning("The new %s rows have no column for %s. The stored values stay.", name, ", ".join(lacking))
    return present
