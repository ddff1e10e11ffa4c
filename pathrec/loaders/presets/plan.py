"""What a preset makes of a folder: a manifest, and frames for whatever is no plain table."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders.sources import read_table
from pathrec.loaders.structured import ORIGIN
from pathrec.loaders.table import Layout, Table, positions


def as_frame(table: Table, names: list[str]) -> pd.DataFrame:
    """The table under these headers."""
    return derived(table, table.cells.set_axis(names, axis=1))


def derived(table: Table, columns: pd.DataFrame | dict[str, pd.Series]) -> pd.DataFrame:
    """Columns made from a table's, whose bad rows are reported by its file and line."""
    frame = pd.DataFrame(columns)
    frame.attrs[ORIGIN] = table.file
    return frame


def present(frame: pd.DataFrame, name: str) -> str | None:
    """The header, in any spelling, if there is one."""
    return next((str(frame.columns[at]) for at in positions(list(frame.columns), name)), None)


@dataclass
class Plan:
    preset: str
    folder: Path
    chosen: str | None = None  # the file that was named in place of its folder
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    node_files: list[dict[str, Any]] = field(default_factory=list)
    interactions: str | None = None
    relations: list[dict[str, Any]] = field(default_factory=list)
    frames: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def manifest(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("interactions", "nodes", "node_files", "relations")}

    def matches(self, *patterns: str) -> list[str]:
        """The files, gzipped or not, of the first pattern that has any."""
        for pattern in patterns:
            in_capitals = re.sub(r"\.\w+$", lambda ending: ending[0].upper(), pattern)
            spellings = (sorted(self.folder.glob(one)) for one in (pattern, f"{pattern}.gz", in_capitals))
            if found := next(filter(None, spellings), None):
                return [path.relative_to(self.folder).as_posix() for path in found]
        return []

    def find(self, *patterns: str) -> str:
        if found := self.matches(*patterns):
            return found[0]
        raise InputError(
            f"{self.folder} has no {' or '.join(patterns)}, which the {self.preset} preset needs. "
            "Name the folder of the unpacked data, or draft a manifest with `pathrec init`."
        )

    def only(self, *patterns: str, unless: str) -> str:
        """The file that was named, or else the folder's only one whose name does not hold the expression `unless`."""
        if self.chosen:
            return self.chosen
        files = (name for pattern in patterns for end in ("", ".gz") for name in self.matches(pattern + end))
        found = [name for name in dict.fromkeys(files) if not re.search(f"(?i:^readme|^licen[cs]e)|{unless}", name)]
        if len(found) != 1:
            held = ", ".join(found[:10]) or f"no {' or '.join(patterns)}"
            raise InputError(f"{self.folder} has {held}. Name the one file for the {self.preset} preset to read.")
        return found[0]

    def table(self, file: str, layout: Layout) -> Table:
        table = read_table(self.folder / file, layout)
        if table.broken:
            raise InputError(f"{table.file}, line {table.broken[0].line}: {table.broken[0].reason}.")
        return table

    def letters(self, **letters: str) -> None:
        for name, letter in letters.items():
            self.nodes.setdefault(name, {})["letter"] = letter

    def relate(
        self, name: str, file: str | list[str], source: tuple[str, Any], target: tuple[str, Any], **keys: Any
    ) -> None:
        """Add a relation. Each end is a node type and a column; `split` and `bins` belong to the second."""
        end = {key: keys.pop(key) for key in ("split", "bins") if key in keys}
        self.relations.append(
            {
                "type": name,
                "file": file,
                "from": {"node": source[0], "column": source[1], "unlisted": "add"},
                "to": {"node": target[0], "column": target[1], "unlisted": "add", **end},
                **keys,
            }
        )
