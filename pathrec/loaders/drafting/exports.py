"""The tables in the files that `init` was given: which files are one table, and how each must be read."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders import limits, words
from pathrec.loaders.drafting.fields import Field
from pathrec.loaders.sources import TABLE_ENDINGS, WORKBOOK_ENDINGS, find_files, is_workbook, read_table
from pathrec.loaders.table import Layout, Table, is_header_word
from pathrec.loaders.text import decode, detect_encoding, ending, media_type, read_bytes
from pathrec.loaders.workbook import filled_sheets

FRAME = "rows"  # what a manifest calls the frame that it was drafted from

_PARTS = {"train": "train|training", "valid": "valid|validation|val|dev", "test": "test|testing"}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_SERIAL = re.compile("|".join([r"\d+", _MONTH, *_PARTS.values()]))  # the words in which a table's files differ


@dataclass(eq=False)
class Export:
    """One table, which may be spread over several files. A frame has none."""

    paths: list[Path]
    stem: str
    table: Table
    options: dict[str, Any] = field(default_factory=dict)  # the keys that reading it needs
    dialect: dict[str, Any] = field(default_factory=dict)  # what was sniffed, where all its files agree
    titles: Sequence[str] | None = None  # a header that is in a file of its own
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
        return "it has no header, like a column of row numbers" if self.table.header and not column.header else None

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
        parts = {part: [path for path in self.paths if _part(path) == part] for part in _PARTS}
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


def _part(path: Path) -> str | None:
    own = words.split(path.name)
    return next((part for part, names in _PARTS.items() if any(re.fullmatch(names, word) for word in own)), None)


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


def frame_export(frame: pd.DataFrame) -> Export:
    if frame.empty:
        raise InputError("The frame has no rows, or no columns.")
    return Export([], "", read_table(frame, Layout()))


def read_exports(paths: Sequence[Path]) -> tuple[list[Export], list[str]]:
    """The tables, and a note on each file of a folder that is none."""
    groups: dict[object, list[Export]] = {}
    left_out = []
    for given in paths:
        files = _files_in(given) if given.is_dir() else [given]
        tables = [path for path in files if path is given or ending(path) in TABLE_ENDINGS or _role_ending(path)]
        if others := [path.name for path in files if path not in tables and ending(path) != ".toml"]:
            left_out.append(f"Left out, for their endings: {some(others)}. Name a file to include it.")
        headers = {path: stem for path in tables if (stem := _header_for(path, tables))}
        for path in (path for path in tables if path not in headers):
            try:
                header = max((file for file, stem in headers.items() if path.name.startswith(stem)), default=None)
                for export in _read(path, header):
                    header_row = enumerate(export.table.header or ())
                    if unread := [name for at, name in header_row if name and at in export.table.unread]:
                        left_out.append(f"Left out, as too large or too rare: {some(unread)} of {export}.")
                    shape = export.titles or export.table.header or export.table.width
                    groups.setdefault(("".join(export.name_words), str(shape), str(export.options)), []).append(export)
            except InputError as error:
                if not given.is_dir():
                    raise
                left_out.append(f"Left out: {error}")
    if not groups:
        found = " ".join([f"Tables end in {', '.join(TABLE_ENDINGS)}.", *left_out])
        raise InputError(f"There is no table among the files in {', '.join(map(str, paths))}. {found}")
    return [_stacked(group) for group in groups.values()], left_out


def some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _files_in(folder: Path) -> list[Path]:
    unwanted = re.compile(r"(?i)[.~_]|readme|licen[cs]e")
    files = sorted(folder.glob("*")) + sorted(folder.glob("[!._]*/*"))
    return [path for path in files if not unwanted.match(path.name) and path.is_file()]


def _role_ending(path: Path) -> str:
    """The "item" of u.item."""
    word = ending(path)[1:]
    return word if word in words.USERS | words.ITEMS else ""


def _header_for(path: Path, files: Sequence[Path]) -> str | None:
    """neo4j-admin's movies_header.csv is the header of the files that start with "movies"."""
    named = re.match(r"(?i)(.+?)[-_.]headers?\.", path.name)
    return named[1] if named and sum(file.name.startswith(named[1]) for file in files) > 1 else None


def _read(path: Path, header: Path | None) -> list[Export]:
    stem = _role_ending(path) or Path(re.sub(r"(?i)\.gz$", "", path.name)).stem
    stem = path.parent.stem if re.match(r"part-[0-9]", stem) else stem  # as Spark writes a table
    if header:
        titles = list(read_table(header, Layout(least_width=2, header=False)).cells.iloc[0])
        table = read_table(path, Layout(least_width=len(titles), header=False))
        if table.width != len(titles):
            raise InputError(f"{path} has {table.width} columns, but {header.name} names {len(titles)}.")
        stem = re.sub(r"(?i)[-_.]headers?\..*", "", header.name)
        return [Export([path], stem, table, {"header": False}, {"separator": table.separator}, titles)]
    if lists := _as_lists(path):
        return [Export([path], stem, lists, {"lists": True}, {"encoding": lists.encoding})]
    has_sheets = ending(path) in WORKBOOK_ENDINGS and is_workbook(media_type(read_bytes(path)), path)
    sheets = filled_sheets(path) if has_sheets else []
    exports = []
    for sheet in sheets if len(sheets) > 1 else [None]:
        options: dict[str, Any] = {"sheet": sheet} if sheet else {}
        table = read_table(path, Layout(least_width=2, sheet=sheet, sniff_escape=True))
        if table.header is None and len(table):
            if table.broken and table.broken[0].line < table.cells.index[0]:
                options["skip"] = int(table.cells.index[0]) - 1
            options["header"] = False
        if len(table):
            dialect = {"separator": table.separator, "encoding": table.encoding}
            exports.append(Export([path], sheet or stem, table, options, dialect))
    if not exports:
        raise InputError(f"{path} has no rows. Export it again.")
    return exports


def _as_lists(path: Path) -> Table | None:
    """The table of a file whose lines are ids in differing numbers, or of a JSON object of lists."""
    if ending(path) not in (".txt", ".dat", ".adjlist", ".json"):
        return None
    content = read_bytes(path)
    head = decode(content, path, detect_encoding(content, path))[: limits.LINE_BYTES // 16].decode(errors="ignore")
    if ending(path) == ".json":
        if (first := re.match(r'\s*\{\s*"([^"]*)"\s*:\s*\[', head)) and not is_header_word(first[1]):
            with suppress(InputError):  # JSON Lines may begin so too
                return read_table(path, Layout(lists=True))
        return None
    lines = [line for line in head.split("\n")[: 2 * limits.HEADER_SEARCH_ROWS] if line.strip()]
    rows = [row for row in map(str.split, lines) if all(map(_is_numbered, row))]
    widths, tabs = Counter(map(len, rows)), Counter(line.count("\t") for line in lines)
    is_ragged = len(widths) > 2 and max(widths.values()) < 0.9 * len(rows) and len(rows) > 0.8 * len(lines)
    if ending(path) != ".adjlist" and (not is_ragged or (len(tabs) == 1 and max(tabs) > 1)):
        return None
    if len(rows) > 2 and all(row[0] == str(len(row) - 1) for row in rows[:-1]):
        raise InputError(f"{path} has lists that start with their length, and no ids. Try `load --preset citeulike`.")
    return read_table(path, Layout(lists=True))


def _is_numbered(cell: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", cell) and re.search("[0-9]", cell))


def _stacked(group: list[Export]) -> Export:
    if len(group) == 1:
        return group[0]
    group = sorted(group, key=lambda export: [None, *_PARTS].index(_part(export.paths[0])))
    escape = next(filter(None, (export.table.escape for export in group)), None)  # some days have no quotes
    cells = pd.concat([export.table.cells for export in group], join="inner")
    table = replace(group[0].table, cells=cells, escape=escape, unread={})
    dialect = {key: value for key, value in group[0].dialect.items() if all(e.dialect[key] == value for e in group)}
    return replace(group[0], paths=[export.paths[0] for export in group], table=table, dialect=dialect)
