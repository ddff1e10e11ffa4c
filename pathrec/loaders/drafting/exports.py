"""A table that `init` was given, and the keys with which a manifest reads it."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pathrec.errors import InputError
from pathrec.loaders import words
from pathrec.loaders.drafting.fields import Field
from pathrec.loaders.sources import find_files
from pathrec.loaders.table import Lists, Table
from pathrec.loaders.text import ending

FRAME = "rows"  # what a manifest calls the frame that it was drafted from

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
PART_NAME = "|".join(name for names in words.PARTS.values() for name in names)
_SERIAL = re.compile(rf"\d+|{_MONTH}|{PART_NAME}")  # the words in which a table's files differ


@dataclass(eq=False)
class Export:
    """One table, which may be spread over several files. A frame has none."""

    paths: list[Path]
    stem: str
    table: Table
    options: dict[str, Any] = field(default_factory=dict)  # the keys that reading it needs
    dialect: dict[str, Any] = field(default_factory=dict)  # what was sniffed, where all its files agree
    titles: Sequence[str] | None = None  # a header that is in a file of its own
    remarks: str = ""  # the comments at the top of its file
    joins: list[tuple[Field, "Export", Field]] = field(default_factory=list)  # own column, other table, its key

    @cached_property
    def columns(self) -> list[Field]:
        headers = self.titles or self.table.header or [""] * self.table.width
        return [Field(self.table, at, headers[at]) for at in self.table.cells]

    @cached_property
    def fields(self) -> list[Field]:
        """The columns that could be of use."""
        return [column for column in self.columns if not self.flaw(column)]

    def flaw(self, column: Field) -> str | None:
        if not len(column.distinct):
            return "it is empty"
        if column.header.upper().endswith(":IGNORE"):
            return "its header says to ignore it"
        is_index = self.table.header and not column.header and not column.is_text
        return "it has no header, like a column of row numbers" if is_index else None

    @property
    def is_graph(self) -> bool:
        """Whether the format, or a comment, says that the rows are edges among one type of node."""
        is_said = re.search(r"(?i)\b((un)?directed|a?sym|symmetric)\b", self.remarks)
        return bool(is_said) or any(ending(path) == ".adjlist" for path in self.paths)

    @property
    def lists(self) -> Lists:
        return self.options.get("lists", False)

    @property
    def has_words(self) -> bool:
        return any(field.words for field in self.fields)

    @property
    def name_words(self) -> list[str]:
        """Those of the file's name, without dates and the parts of a split."""
        return [word for word in words.split(self.stem) if not _SERIAL.fullmatch(word)]

    @property
    def words(self) -> list[str]:
        return [word for word in words.nouns(" ".join(self.name_words)) if word not in words.FILLERS]

    @property
    def splits(self) -> dict[str, list[Path]]:
        """The files of each part, if they are those of a split."""
        parts = {part: [path for path in self.paths if part_of(path) == part] for part in words.PARTS}
        whole = sum(map(len, parts.values())) == len(self.paths) and 0 < len(parts["train"]) < len(self.paths)
        return {part: paths for part, paths in parts.items() if paths} if whole else {}

    def join(self, on: Field, other: "Export", key: Field) -> None:
        """Take in the other table's columns, as the manifest's `join` will."""
        start, table = self.table.width, self.table.joined(on.label, [other.table], key.label)
        headers = table.header or ()
        added = [at for at in range(start, table.width) if other.table.position(headers[at]) in other.table.cells]
        own, self.table = self.columns, table.with_columns([at + 1 for at in added])
        self.columns = [*own, *(Field(self.table, at, headers[at]) for at in added)]
        self.fields = [column for column in self.columns if not self.flaw(column)]
        self.joins.append((on, other, key))

    def keys(self, folder: Path, splits: bool = False) -> dict[str, Any]:
        """Those with which a section of a manifest in that folder reads the table."""
        if splits and self.splits:
            files: dict[str, Any] = {"splits": {part: _named(paths, folder) for part, paths in self.splits.items()}}
        else:
            files = {"file": _named(self.paths, folder) if self.paths else FRAME}
        joins = [
            {**other.keys(folder), "on": on.label, "key": None if key.label == on.label else key.label}
            for on, other, key in self.joins
        ]
        numbered = self.table.header and any(isinstance(field.label, int) for field in self.fields)
        extra = {"escape": self.table.escape, "join": joins[0] if len(joins) == 1 else joins or None}
        keys = {**files, **self.options, **self.dialect, **extra, **({"header": True} if numbered else {})}
        return {key: value for key, value in keys.items() if value is not None}

    def __str__(self) -> str:
        name = self.paths[0].name if self.paths else "the frame"
        more = f" and {len(self.paths) - 1:,} more" if len(self.paths) > 1 else ""
        return name + more + (f" (sheet {self.stem})" if "sheet" in self.options else "")


def part_of(path: Path) -> str | None:
    own = set(words.split(path.name))
    return next((part for part, names in words.PARTS.items() if own.intersection(names)), None)


def _named(paths: list[Path], folder: Path) -> str | list[str]:
    """A pattern if one fits just these numbered files, so that it takes in the next one too."""
    files = [
        Path(os.path.relpath(path, folder) if path.is_relative_to(folder.parent) else path).as_posix() for path in paths
    ]
    if len(files) > 2:
        start = re.sub(r"[0-9][-0-9_.]*$", "", os.path.commonprefix(files))  # noqa: RUF071
        pattern = f"{glob.escape(start)}[0-9]*{glob.escape(''.join(paths[0].suffixes[-1:]))}"
        with suppress(InputError):
            if {file.resolve() for file in find_files([pattern], folder)} == {path.resolve() for path in paths}:
                return pattern
    return files[0] if len(files) == 1 else files


def some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
