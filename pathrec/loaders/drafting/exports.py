"""The files that `init` was given, and what each of their columns holds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders import values, words
from pathrec.loaders.manifest import name_problem
from pathrec.loaders.sources import JSON_ENDINGS, WORKBOOK_ENDINGS, is_workbook, read_table
from pathrec.loaders.table import LIST_MARK, Column, Layout, Table, marked_lists
from pathrec.loaders.text import ending, media_type, read_bytes
from pathrec.loaders.times import date_order, times
from pathrec.loaders.workbook import filled_sheets

_TABLES = (".csv", ".tsv", ".txt", ".dat", ".data", ".inter", ".parquet", *WORKBOOK_ENDINGS, *JSON_ENDINGS)
_RECBOLE_TYPE = re.compile(":(token|float)(_seq)?$")


class Field:
    """One column."""

    def __init__(self, table: Table, at: int) -> None:
        self.label: Column = at + 1 if name_problem(str(table.labels[at])) else table.labels[at]
        self.words = words.nouns(_RECBOLE_TYPE.sub("", table.header[at])) if table.header else []
        self.cells = table.cells[at]
        self.stored_as_list = at in table.lists
        self.distinct = pd.Series(self.cells[self.cells != ""].unique(), dtype="str")
        self.is_key = False  # whether another table has a column of this name and these values
        self._table = table

    def says(self, vocabulary: frozenset[str]) -> bool:
        return bool(vocabulary.intersection(self.words))

    @property
    def subject(self) -> list[str]:
        """The header without "id"."""
        return [word for word in self.words if word not in words.IDS]

    @property
    def is_id(self) -> bool:
        last = self.words[-1] if self.words else ""
        coded = last in ("code", "no", "nr", "number", "key") and self.says(words.USERS | words.ITEMS)
        return self.is_key or coded or last in {"id", "uuid", "guid"} | words.USERS | words.ITEMS | words.PEERS

    @property
    def is_unique(self) -> bool:
        """Allowing for a few rows listed twice."""
        return len(self.distinct) >= 0.9 * len(self.cells)

    @cached_property
    def placeholders(self) -> list[str]:
        return list(self.distinct[self.distinct.str.lower().isin(words.PLACEHOLDERS)])

    @cached_property
    def _sample(self) -> pd.Series:
        return self.distinct[~self.distinct.isin(self.placeholders)].iloc[:50_000]

    def _place(self, at: int) -> str:
        return f"line {(self.cells == self._sample.iloc[at]).idxmax()}"

    @cached_property
    def kind(self) -> tuple[str, str]:
        """int, float, bool, date, str or empty; and, if the column cannot be read as that, why not."""
        cells = self._sample
        if cells.empty:
            return "empty", ""
        if not np.isnan(values.truths(cells)).any() and not cells.str.fullmatch(r"[\d.]+|[FfNnTt]").all():
            return "bool", ""
        if set(cells) <= {"0", "1"} and self.says(frozenset({"is", "has", "in", "available", "active"})):
            return "bool", ""
        if cells.str.fullmatch("0[0-9]+").any() or cells.str.len().max() > 60:
            return "str", ""
        try:
            numbers = values.numbers(cells, self._place, separator=self._table.separator)
        except InputError as doubt:
            return "float", str(doubt)
        if not np.isnan(numbers).any():
            return "int" if (numbers == np.floor(numbers)).all() and abs(numbers).max() < 2**53 else "float", ""
        if np.isnan(numbers).mean() < 0.5:  # else they would pass for times
            at = int(np.isnan(numbers).argmax())
            return "float", f"{self._place(at)}: {cells.iloc[at]!r} is not a number."
        try:
            return "date" if np.isnan(times(cells, self._place)).mean() < 0.5 else "str", ""
        except InputError as doubt:
            return "date", str(doubt)

    @property
    def is_number(self) -> bool:
        return self.kind[0] in ("int", "float")

    @property
    def is_time(self) -> bool:
        if self.kind[0] == "date" or not self.is_number:
            return self.kind[0] == "date"
        unix = self._sample.str.fullmatch(r"([5-9][0-9]{8}|[12][0-9]{9})([0-9]{3})?(\.[0-9]+)?").all()
        lasting = self.says(frozenset({"watch", "play", "dwell", "spent", "duration", "read"}))
        return (self.says(words.TIMES) and not lasting) or bool(unix and not self.words)

    @property
    def time_doubt(self) -> str:
        try:
            times(self._sample, self._place)
        except InputError as doubt:
            return str(doubt)
        return ""

    @cached_property
    def date_order(self) -> str | None:
        with suppress(InputError):
            return date_order(self.distinct, str) if self.kind[0] == "date" else None
        return None

    @cached_property
    def decimal_mark(self) -> str | None:
        """None if no number has a mark, and "" if the marks leave a doubt."""
        if not self.is_number or not self.distinct.str.contains("[.,]").any():
            return None
        with suppress(InputError):
            parsed, mark = values.numbers_and_mark(self.distinct, str, separator=self._table.separator)
            other = values.numbers(self.distinct, str, "," if mark == "." else ".", self._table.separator)
            return mark if np.isnan(other).sum() > np.isnan(parsed).sum() else ""
        return ""

    @property
    def is_prose(self) -> bool:
        return bool(self.distinct.iloc[:1000].str.count(" ").mean() > 7)

    @cached_property
    def list_mark(self) -> str | None:
        """What stands between the entries, if cells are lists: entries recur where whole cells do not."""
        if self.stored_as_list:
            return LIST_MARK
        cells = self.cells.iloc[:5000]
        for mark in "|;," if self.kind[0] == "str" else "":
            if cells.str.contains(mark, regex=False).mean() >= 0.1:
                entries = cells.str.split(mark).explode().str.strip()
                named = self.says(words.CATEGORIES | words.PEERS | {"id"})
                if named or (entries.nunique() < 0.7 * len(entries) and (mark != "," or not self.is_prose)):
                    return mark
        return None

    @cached_property
    def entries(self) -> pd.Series:
        if self.list_mark is None:
            return self.distinct
        entries = marked_lists(self.distinct, self.list_mark).str.split(LIST_MARK).explode().str.strip()
        return pd.Series(entries[entries != ""].unique(), dtype="str")

    @cached_property
    def is_widened(self) -> bool:
        """Whether these are whole numbers that were saved as 7.0."""
        return bool(len(self.distinct) and self.distinct.str.fullmatch(r"[0-9]+\.0").all())

    @cached_property
    def ids(self) -> pd.Series:
        entries = self.entries[~self.entries.isin(self.placeholders)] if self.list_mark else self.entries
        return entries.str.removesuffix(".0") if self.is_widened else entries

    def share_in(self, other: "Field") -> float:
        return float(self.ids.isin(other.ids).mean()) if len(self.ids) else 0.0


@dataclass(eq=False)
class Export:
    """One table, which may be spread over several files."""

    paths: list[Path]
    stem: str
    table: Table
    options: dict[str, Any] = field(default_factory=dict)  # the keys that reading it needs
    dialect: dict[str, Any] = field(default_factory=dict)  # what was sniffed, where all its files agree

    @cached_property
    def fields(self) -> list[Field]:
        """Without empty columns, and without the row numbers that pandas writes under no header."""
        found = [Field(self.table, at) for at in self.table.cells if not self.table.header or self.table.header[at]]
        return [field for field in found if len(field.distinct)]

    @property
    def words(self) -> list[str]:
        return [word for word in words.nouns(self.stem) if word not in words.FILLERS]

    def __str__(self) -> str:
        return self.paths[0].name + (f" (sheet {self.stem})" if "sheet" in self.options else "")


def read_exports(paths: Sequence[Path]) -> tuple[list[Export], list[str]]:
    """The tables, and a note on each file of a folder that is none."""
    groups: dict[object, list[Export]] = {}
    left_out = []
    for given in paths:
        files = _files_in(given) if given.is_dir() else [given]
        tables = [path for path in files if path is given or ending(path) in _TABLES or _role_ending(path)]
        if others := [path.name for path in files if path not in tables and ending(path) != ".toml"]:
            left_out.append(f"Left out, for their endings: {_some(others)}. Name a file to include it.")
        for path in tables:
            try:
                for export in _read(path):
                    if unread := [
                        name for at, name in enumerate(export.table.header or ()) if name and at in export.table.unread
                    ]:
                        left_out.append(f"Left out, as too large or too rare: {_some(unread)} of {export}.")
                    # Daily exports differ only in the digits of their names.
                    series = re.sub(r"[\W\d_]+|train(ing)?|test|valid(ation)?", "", export.stem.lower())
                    shape = export.table.header or export.table.width
                    groups.setdefault((series, str(shape), str(export.options)), []).append(export)
            except InputError as error:
                if not given.is_dir():
                    raise
                left_out.append(f"Left out: {error}")
    if not groups:
        found = " ".join([f"Tables end in {', '.join(_TABLES)}.", *left_out])
        raise InputError(f"There is no table among the files in {', '.join(map(str, paths))}. {found}")
    return [_joined(group) for group in groups.values()], left_out


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _files_in(folder: Path) -> list[Path]:
    unwanted = re.compile(r"(?i)[.~_]|readme|licen[cs]e")
    files = sorted(folder.glob("*")) + sorted(folder.glob("[!._]*/*"))
    return [path for path in files if not unwanted.match(path.name) and path.is_file()]


def _role_ending(path: Path) -> str:
    """The "item" of u.item."""
    word = ending(path)[1:]
    return word if word in words.USERS | words.ITEMS else ""


def _read(path: Path) -> list[Export]:
    stem = _role_ending(path) or Path(re.sub(r"(?i)\.gz$", "", path.name)).stem
    stem = path.parent.stem if re.match(r"part-[0-9]", stem) else stem  # as Spark writes a table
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


def _joined(group: list[Export]) -> Export:
    if len(group) == 1:
        return group[0]
    escape = next(filter(None, (export.table.escape for export in group)), None)  # some days have no quotes
    table = replace(
        group[0].table, cells=pd.concat([export.table.cells for export in group], join="inner"), escape=escape
    )
    dialect = {key: value for key, value in group[0].dialect.items() if all(e.dialect[key] == value for e in group)}
    return replace(group[0], paths=[export.paths[0] for export in group], table=table, dialect=dialect)
