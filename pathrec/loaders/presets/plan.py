"""What a preset makes of a folder: a manifest, and frames for whatever is no plain table."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders import words
from pathrec.loaders.sources import read_table
from pathrec.loaders.structured import ORIGIN
from pathrec.loaders.table import Layout, Table


def as_frame(table: Table, names: list[str] | None = None) -> pd.DataFrame:
    """The table under its own headers, or these."""
    return derived(table, table.cells.set_axis(names or list(table.header or ()), axis=1))


def derived(table: Table, columns: pd.DataFrame | dict[str, pd.Series]) -> pd.DataFrame:
    """Columns made from a table's, whose bad rows are reported by its file and line."""
    frame = pd.DataFrame(columns)
    frame.attrs[ORIGIN] = table.file
    return frame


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

    def splits(self, *patterns: str) -> dict[str, str]:
        """The file of each part of a published split that has one. A pattern has {} in place of the part's name."""
        named = {part: [one.format(name) for name in names for one in patterns] for part, names in words.PARTS.items()}
        return {part: found[0] for part, own in named.items() if (found := self.matches(*own))}

    def table(self, file: str, layout: Layout) -> Table:
        return read_table(self.folder / file, layout).unbroken()

    def letters(self, **letters: str) -> None:
        for name, letter in letters.items():
            self.nodes.setdefault(name, {})["letter"] = letter

    def relate(
        self, name: str, file: str | dict[str, str], source: tuple[str, Any], target: tuple[str, Any], **keys: Any
    ) -> None:
        """From a file, or `splits`. Each end is a node type and a column; `split` and `bins` belong to the second."""
        end = {key: keys.pop(key) for key in ("split", "bins") if key in keys}
        self.relations.append(
            {
                "type": name,
                "file" if isinstance(file, str) else "splits": file,
                "from": {"node": source[0], "column": source[1], "unlisted": "add"},
                "to": {"node": target[0], "column": target[1], "unlisted": "add", **end},
                **keys,
            }
        )
