"""What one column holds, and how its values relate to another's: the evidence that a draft rests on."""

import re
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.edges import pair_keys
from pathrec.loaders import values, words
from pathrec.loaders.specs import name_problem
from pathrec.loaders.table import LIST_MARK, Column, Table, marked_lists
from pathrec.loaders.times import date_order, times

# Rows that must agree before a dependency counts with no header to back it.
SUPPORT = 20
_SAMPLE = 50_000
# The types that RecBole, neo4j-admin and Gremlin write after a column's name.
_DECLARED = re.compile(
    r"(?i):(token|float|int|long|short|byte|double|bool|boolean|string|char|date|datetime)(_seq|\[\]|\(\w+\))?$"
)
_ID_SPACE = re.compile(r"(?i)(:(?:start_|end_)?id)\((.+)\)$")
_ENTITY = r"&(?:[a-zA-Z]+|#[0-9]+|#x[0-9a-fA-F]+);"


class Field:
    def __init__(self, table: Table, at: int, header: str) -> None:
        self.label: Column = at + 1 if name_problem(str(table.labels[at])) else table.labels[at]
        self.header, self.cells, self._table = header, table.cells[at], table
        self.title = _ID_SPACE.sub(r"\1", _DECLARED.sub("", header))
        self.words = words.nouns(self.title)
        self.id_space = space[2] if (space := _ID_SPACE.search(header)) else None
        self.stored_as_list = at in table.lists
        codes, distinct = self.cells.mask(self.cells == "").factorize()
        self.codes: Array = codes.astype(np.int32)  # -1 for an empty cell
        self.distinct = pd.Series(distinct, dtype="str")
        self.is_key = False  # whether values join it to another table

    def __str__(self) -> str:
        return repr(self.label) if isinstance(self.label, str) else f"column {self.label}"

    # What the header hints at

    def says(self, vocabulary: frozenset[str] | set[str]) -> bool:
        return not vocabulary.isdisjoint(self.words)

    @property
    def subject(self) -> list[str]:
        """The header without "id"."""
        return [word for word in self.words if word not in words.IDS]

    @property
    def role(self) -> frozenset[str] | None:
        return words.role(self.words)

    @property
    def is_plural(self) -> bool:
        return any(words.singular(word) != word for word in words.split(self.title)[-1:])

    @cached_property
    def is_id(self) -> bool:
        """By its header. Numbers under "members" count them, and name none."""
        last = self.words[-1] if self.words else ""
        coded = last in words.IDS and self.says(words.USERS | words.ITEMS | words.BASKETS)
        is_node = last in words.USERS | words.ITEMS or words.is_peer(self.words)
        bare = is_node and not (self.is_plural and self.is_number)
        return coded or bare or last in ("id", "uuid", "guid")

    # What the values are

    @property
    def filled(self) -> float:
        return float((self.codes >= 0).mean())

    @property
    def is_unique(self) -> bool:
        """Allowing for a few rows listed twice."""
        return len(self.distinct) >= 0.9 * len(self.cells)

    @cached_property
    def placeholders(self) -> list[str]:
        """NA is none among codes such as KE and ZA."""
        marked = self.distinct.str.lower().isin(words.PLACEHOLDERS)
        found, others = self.distinct[marked], self.distinct[~marked]
        return [
            cell
            for cell in found
            if not (cell.isupper() and len(others) > 1 and others.str.fullmatch(f"[A-Z]{{{len(cell)}}}").mean() > 0.9)
        ]

    @cached_property
    def _sample(self) -> pd.Series:
        return self.distinct[~self.distinct.isin(self.placeholders)].iloc[:_SAMPLE]

    def _place(self, at: int) -> str:
        return f"{self._table.unit} {(self.cells == self._sample.iloc[at]).idxmax()}"

    @property
    def kind(self) -> str:
        """int, float, bool, date, str or empty."""
        return self._inferred[0]

    @property
    def doubt(self) -> str:
        """Why the column cannot be read as its kind, if so."""
        return self._inferred[1]

    @cached_property
    def _inferred(self) -> tuple[str, str]:
        cells = self._sample
        if cells.empty:
            return "empty", ""
        if not np.isnan(values.truths(cells)).any() and not cells.str.fullmatch(r"[\d.]+|[FfNnTt]").all():
            return "bool", ""
        if set(cells) <= {"0", "1"} and self.says({"is", "has", "in", "available", "active"}):
            return "bool", ""
        if (
            cells.str.fullmatch("0[0-9]+").any()
            or cells.str.len().max() > 60
            or self.header.lower().endswith(":string")
        ):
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
            return ("date", str(doubt)) if cells.str.match(r"\d{1,2}[-/.] ?\d+[-/.]").mean() > 0.5 else ("str", "")

    @property
    def is_number(self) -> bool:
        return self.kind in ("int", "float")

    @property
    def is_text(self) -> bool:
        return self.kind == "str"

    @cached_property
    def numbers(self) -> Array:
        """Of each distinct value; NaN where it is none, or the decimal mark is in doubt."""
        with suppress(InputError):
            return values.numbers(self.distinct, str, self.decimal_mark or None, self._table.separator)
        return np.full(len(self.distinct), np.nan)

    @cached_property
    def numbers_rows(self) -> bool:
        is_long = self.kind == "int" and len(self.distinct) == len(self.cells) > SUPPORT
        return is_long and bool((np.diff(self.numbers) == 1).all())

    @cached_property
    def is_code(self) -> bool:
        """Whether the values are 0, 1, 2 and so on, as numbered kinds are."""
        is_whole = self.kind == "int" and len(self.distinct) > 2 and self.filled == 1
        return is_whole and np.array_equal(np.sort(self.numbers), np.arange(len(self.distinct)))

    @cached_property
    def is_time(self) -> bool:
        if self.kind == "date" or not self.is_number:
            return self.kind == "date"
        unix = self._sample.str.fullmatch(r"([5-9][0-9]{8}|[12][0-9]{9})([0-9]{3})?(\.[0-9]+)?").all()
        lasting = self.says({"watch", "play", "dwell", "spent", "duration", "read"})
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
            return date_order(self.distinct, str) if self.kind == "date" else None
        return None

    @cached_property
    def decimal_mark(self) -> str | None:
        """None if no number has a mark, and "" if the marks leave a doubt."""
        if not self.is_number or not self.distinct.str.contains("[.,]").any():
            return None
        point, comma = (np.isnan(values.numbers(self.distinct, str, m, self._table.separator)).sum() for m in ".,")
        return "" if point == comma else "." if point < comma else ","

    @cached_property
    def is_prose(self) -> bool:
        return not self.list_mark and bool(self.distinct.iloc[:1000].str.count(r"\s").mean() > 7)

    @cached_property
    def list_mark(self) -> str | None:
        """What stands between the entries, if cells are lists."""
        if self.stored_as_list:
            return LIST_MARK
        if self.header.endswith(":token_seq") and self.says(words.CATEGORIES | words.KINDS):
            return " "
        cells = self.cells.iloc[:5000]
        for mark in "|;," if self.is_text else "":
            if cells.str.contains(mark, regex=False).mean() < 0.1 or (
                mark == ";" and cells.str.contains(_ENTITY).any()
            ):
                continue
            named = self.says(words.CATEGORIES | words.PEERS | words.ITEMS | {"id"})
            if (named and (mark == "|" or self.is_plural)) or self.header.endswith("[]"):
                return mark
            lists = marked_lists(cells.drop_duplicates().reset_index(drop=True), mark).str.split(LIST_MARK)
            entries = lists.explode().str.strip()
            # Entries recur in other company, and in other places: unlike the parts of a name or an address.
            first = ~entries.index.duplicated()
            moves = mark == "|" or cells.str.startswith("[").any() or entries[first].isin(entries[~first]).mean() > 0.2
            if moves and entries.duplicated(keep=False).mean() >= 0.3 and entries.str.count(r"\s").mean() < 3:
                return mark
        return None

    # As ids

    @cached_property
    def can_be_id(self) -> bool:
        """Codes such as 85123 and 85123A are numbers in most rows, and numbers too long for a float are ids too."""
        if self.is_time or self.is_prose or self.kind == "empty":
            return False
        return self.is_id or self.kind in ("int", "str") or not self._sample.str.contains("[.,]").any()

    @cached_property
    def is_distinctive(self) -> bool:
        """Whether two columns would share such values only for a reason. Small numbers are everywhere."""
        return bool(self.ids.iloc[:1000].str.fullmatch("-?[0-9]{1,6}").mean() < 0.5)

    @cached_property
    def is_sparse(self) -> bool:
        """Whether these are whole numbers that lie too far apart for two such columns to share many by chance."""
        is_many = self.kind == "int" and len(self.distinct) > SUPPORT
        return is_many and bool(np.median(np.diff(np.sort(self.numbers))) >= 10)

    @cached_property
    def is_widened(self) -> bool:
        """Whether these are whole numbers that were saved as 7.0."""
        return bool(len(self.distinct) and self.distinct.str.fullmatch(r"[0-9]+\.0").all())

    @cached_property
    def ids(self) -> pd.Series:
        """The distinct values, or the distinct entries of lists."""
        entries = self.distinct
        if self.list_mark:
            entries = marked_lists(entries, self.list_mark).str.split(LIST_MARK).explode().str.strip()
            entries = pd.Series(entries[~entries.isin(["", *self.placeholders])].unique(), dtype="str")
        return entries.str.removesuffix(".0") if self.is_widened else entries

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.ids.to_numpy(object), dtype=object)

    def places_in(self, other: "Field") -> Array:
        """Of this column's `ids` among the other's; -1 where it lacks one."""
        return other._index.get_indexer(self._index)

    def found_in(self, other: "Field") -> Array:
        return self.places_in(other) >= 0

    def share_in(self, other: "Field") -> float:
        sample = self._index[:: 1 + len(self._index) // 2000]
        return float((other._index.get_indexer(sample) >= 0).mean()) if len(sample) else 0.0

    def determined_by(self, other: "Field") -> int:
        """How many rows bear out that the other column's value fixes this one's; 0 if it does not.

        A few exceptions pass, but far fewer than always guessing the commonest value would make.
        """
        rows = (self.codes >= 0) & (other.codes >= 0) & (other.codes % (1 + len(self.codes) // (2 * _SAMPLE)) == 0)
        if not rows.any():
            return 0
        pairs, counts = np.unique(pair_keys(other.codes[rows], self.codes[rows]), return_counts=True)
        starts = np.flatnonzero(np.diff(pairs >> 32, prepend=-1))
        tested = int(rows.sum()) - len(starts)
        exceptions = int(rows.sum() - np.maximum.reduceat(counts, starts).sum())
        by_chance = 1 - np.bincount(self.codes[rows]).max() / rows.sum()
        return tested if by_chance and exceptions <= 0.1 * by_chance * tested else 0
