"""A table as it was read, with every cell still text, and the search for its header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError, choices
from pathrec.loaders import words

Column = str | int  # a header, or a number from 1
Grid = Sequence[Sequence[str]]
Lists = bool | Literal["lines"]  # whether a file is no table, but has a list for each id, or just one on each line

LIST_MARK = "\x1f"  # joins the entries of a cell that its format stores as a list

_VALUE = re.compile(r"[-+$€£]?\d[\d\s.,:/+TZ-]*|\d+(\.\d+)?[eE][-+]?\d+")
_EXPORTED = re.compile(r":(START_|END_)?ID(\(.*\))?$")  # as neo4j-admin's
_HEADER_WORD = re.compile(
    r"(user|item|customer|product|movie|friend|source|target|tag|genre|category)?(id|name)?"
    r"|title|rating|score|rank|sku|from|to|time(stamp)?|date"
)


@dataclass(frozen=True)
class Layout:
    """What the caller knows of a file. The rest is sniffed."""

    names: tuple[str, ...] = ()  # headers that it must have
    least_width: int = 1
    header: bool | None = None  # None: judge by the first rows
    skip: int = 0
    separator: str | None = None
    encoding: str | None = None
    quote: str | None = None
    sheet: str | None = None
    escape: str | None = None
    sniff_escape: bool = False  # takes a pass over the file, so `init` does it once for all loads
    guarded: bool = False  # whether it may be rows that pathrec wrote and another program saved again
    runs: bool = False  # whether the caller can take `Table.run_lengths`
    lists: Lists = False


class Broken(NamedTuple):
    """A line that could not be cut into the table's columns."""

    line: int
    reason: str
    text: str


@dataclass(frozen=True)
class Table:
    file: str
    cells: pd.DataFrame  # columns numbered from 0; the index is the line; an empty cell is ""
    header: Sequence[str] | None
    broken: Sequence[Broken] = ()
    separator: str | None = None  # of a delimited file
    lists: frozenset[int] = field(default_factory=frozenset)  # columns joined by LIST_MARK
    unit: str = "line"  # what the index counts
    escape: str | None = None  # what precedes a quote within quotes, unless that is a second quote
    encoding: str | None = None  # of a text file
    # Columns that `cells` lacks, to save memory. Each is read when it is asked for.
    unread: Mapping[int, Callable[[], pd.Series]] = field(default_factory=dict)
    run_lengths: pd.Series | None = None  # by line, if each row stands for a run of equal ones
    part: str | None = None  # of a published split

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def width(self) -> int:
        return self.cells.shape[1] + len(self.unread) if self.header is None else len(self.header)

    @property
    def labels(self) -> list[Column]:
        """How a manifest would name each column."""
        header = self.header or [""] * self.width
        counts = Counter(header)
        return [name if name and counts[name] == 1 else at + 1 for at, name in enumerate(header)]

    def position(self, column: Column) -> int:
        if isinstance(column, int):
            if column > self.width:
                raise InputError(
                    f"{self.file} has no column {column}, only {self.width}. Check the number, or set `separator`."
                )
            return column - 1
        found = positions(self.header or (), column)
        if not found:
            raise InputError(f"{self.file} has no column {column!r}. {choices(column, self.header or ())}")
        if len(found) > 1:
            raise InputError(
                f"{self.file} has {len(found)} columns called {column!r}. Rename one, or name it by number."
            )
        return found[0]

    def place(self, line: object) -> str:
        return f"{self.file}, {self.unit} {line}"

    def unbroken(self) -> "Table":
        """For a reader that may not leave out a line."""
        if self.broken:
            raise InputError(f"{self.place(self.broken[0].line)}: {self.broken[0].reason}.")
        return self

    def __getitem__(self, column: Column) -> pd.Series:
        at = self.position(column)
        return self.unread[at]().reindex(self.cells.index) if at in self.unread else self.cells[at]

    def with_columns(self, columns: Sequence[Column]) -> "Table":
        """With those of these columns that it has in `cells`."""
        named = {at for c in columns for at in ([c - 1] if isinstance(c, int) else positions(self.header or (), c))}
        if not named & self.unread.keys():
            return self
        cells = pd.DataFrame(
            {at: self[at + 1] for at in sorted({*self.cells, *named & self.unread.keys()})}, copy=False
        )
        return replace(self, cells=cells, unread={at: read for at, read in self.unread.items() if at not in named})

    def joined(self, on: Column, others: Sequence["Table"], key: Column) -> "Table":
        """With the other tables' further columns, from the row whose `key` is this row's `on`; else empty."""
        first, keys = others[0], pd.concat([other.unbroken()[key] for other in others], ignore_index=True)
        keys = keys[keys != ""]
        if (again := keys.duplicated()).any():
            raise InputError(f"{first.file} lists {keys[again].iloc[0][:60]!r} twice. To be joined, list each once.")
        rows = pd.Series(keys.index, keys.array).reindex(self[on].array, fill_value=-1).to_numpy()

        def column(name: str) -> pd.Series:
            cells = pd.concat([other[name] for other in others], ignore_index=True)
            return cells.reindex(rows, fill_value="").set_axis(self.cells.index)

        own = self.header or ()
        added = dict(enumerate((n for n in first.labels if isinstance(n, str) and not holds(own, [n])), len(own)))
        table = self.with_columns([on])
        return replace(
            table,
            header=[*own, *added.values()],
            unread={**table.unread, **{at: cache(partial(column, n)) for at, n in added.items()}},
            lists=self.lists | {at for at, name in added.items() if first.position(name) in first.lists},
        )

    def keeping(self, rows: Array) -> "Table":
        return replace(self, cells=self.cells.iloc[rows])

    def tidied(self) -> "Table":
        """Without spaces around cells, and without junk."""
        cells = pd.DataFrame({at: column.str.strip() for at, column in self.cells.items()}, copy=False)
        return replace(self, cells=cells).without_junk()

    def without_junk(self) -> "Table":
        """Without empty rows, and the headers that joined exports repeat."""
        cells = self.cells
        junk = np.zeros(len(cells), bool)
        for pattern in filter(None, ([""] * self.width, self.header)):
            same = np.ones(len(cells), bool)
            for at, column in cells.items():
                if same.any():
                    same &= (column == pattern[at]).to_numpy(bool)
            junk |= same
        return replace(self, cells=cells[~junk] if junk.any() else cells)


def marked_lists(cells: pd.Series, mark: str) -> pd.Series:
    """Lists with LIST_MARK between their entries. Those that Python or JSON printed lose brackets and quotes."""
    marked = cells.str.replace(mark, LIST_MARK, regex=False)
    if mark == "," and cells.str.startswith("[").any():
        quoted = cells.str.replace(r"""['"], ?['"]""", LIST_MARK, regex=True).str[2:-2]
        marked = marked.mask(cells.str.fullmatch(r"""\[['"].*['"]\]"""), quoted)
        marked = marked.mask(cells.str.fullmatch(r"\[[-0-9., ]*\]"), marked.str[1:-1])
    return marked


def header_key(name: str) -> str:
    """What "userId", "USER_ID" and "User ID" have in common."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def positions(header: Sequence[str], name: str) -> list[int]:
    key = header_key(name)
    exact = [at for at, cell in enumerate(header) if cell == name]
    return exact or [at for at, cell in enumerate(header) if header_key(cell) == key]


def holds(row: Sequence[str], names: Sequence[str]) -> bool:
    return {header_key(name) for name in names} <= {header_key(cell) for cell in row}


def filled_width(row: Sequence[str]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def find_header(rows: Grid, layout: Layout, file: str) -> int | None:
    """Which of a file's first rows is its header, if any. Rows above it are titles."""
    if layout.header is False:
        return None
    if layout.names:
        found = next((at for at, row in enumerate(rows) if holds(row, layout.names)), None)
        if found is not None:
            return found
        if layout.header:
            nearest = max(rows, key=lambda row: (sum(holds(row, [n]) for n in layout.names), len(row) > 1))
            absent = next(name for name in layout.names if not holds(nearest, [name]))
            raise InputError(
                f"{file} has no column {absent!r}. {choices(absent, [c[:40] for c in nearest if c])} "
                "If the file has no header, name columns by number; if they run together, set `separator`."
            )
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(count for count in reversed(filled) if count).most_common(1)
    if not usual:
        return None
    # A header may leave one cell empty, as pandas does above its index.
    least = max(usual[0][0] - 1, min(usual[0][0], 2))
    near = [at for at, count in enumerate(filled) if count >= least]
    first = near[0]
    if len(near) > 1 and filled[first] < filled[near[1]] and is_header(rows[near[1]], rows[near[1] + 1 :]):
        first = near[1]
    return first if layout.header or is_header(rows[first], rows[first + 1 :]) else None


def is_header_word(cell: str) -> bool:
    return bool(cell and _HEADER_WORD.fullmatch(header_key(cell)))


def is_header(row: Sequence[str], below: Grid) -> bool:
    if any(_VALUE.fullmatch(cell) for cell in row):
        return False
    # A value may be a word such as "head", but hardly all the values of a row.
    known = (not re.search("[0-9]", cell) and set() < set(words.nouns(cell)) <= words.HEADERS for cell in row)
    keys = set(map(header_key, row))
    has_ends = any(keys >= set(ends) for ends in words.EDGE_ENDS) or any(_EXPORTED.search(cell) for cell in row)
    if any(map(is_header_word, row)) or (len(row) > 1 and all(known)) or has_ends:
        return True
    if len(row) > 1 and (twins := re.fullmatch(r"(\D{3,})1\0\1[2]", "\0".join(row[:2]))):  # as hero1 and hero2
        return len(below) > 1 and not any(re.fullmatch(rf"{re.escape(twins[1])}\d+", c) for r in below for c in r)
    for at, cell in enumerate(row):
        values = [other[at] for other in below if at < len(other) and other[at]]
        numbered = sum(any(map(str.isdigit, value)) for value in values)
        if cell and not any(map(str.isdigit, cell)) and len(row) > 1 and numbered > 0.9 * len(values):
            return True
    return False
