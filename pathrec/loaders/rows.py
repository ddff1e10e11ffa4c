"""The rows behind one node type or relation, across its files, and the account of those that go."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathrec._types import Array
from pathrec.errors import choices
from pathrec.graph_schema.where import Value, Where
from pathrec.loaders import limits, values
from pathrec.loaders.manifest import FileSpec, RelationSpec, numbered
from pathrec.loaders.report import EXAMPLES, Problem, Report, Tally
from pathrec.loaders.spool import release
from pathrec.loaders.table import LIST_MARK, Column, Table, is_header, marked_lists, positions
from pathrec.loaders.text import Budget
from pathrec.loaders.times import times
from pathrec.loaders.values import EXACT_ID, as_integers, rounded

log = logging.getLogger(__name__)

_DATE = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TOTAL = re.compile(r"(?i)((grand |sub-?)?totals?|totale|sum|summe|gesamt(ergebnis)?):?")


class Rows:
    def __init__(self, part: str, tables: Sequence[Table], spec: FileSpec, report: Report) -> None:
        self.spec, self.report, self.tally = spec, report, Tally(part)
        report.parts.append(self.tally)
        self.files = tables[0].file + (f" (and {len(tables) - 1:,} more)" if len(tables) > 1 else "")
        self.tables = [self._selected(table.with_columns(spec.needed)) for table in tables]
        for table in tables:
            self._reject_broken(table)
            if not spec.layout.header and spec.header is None and table.header is None:
                _warn_of_header(table)
        self._count()
        self._reject_totals()
        if isinstance(spec.where, Where):
            self._select(spec.where)

    def _select(self, where: Where) -> None:
        """Drop the rows that do not pass. Those that cannot be compared stay, as bad rows."""
        stays = where.passing(self._operands) | ~self.good
        if len(stays) and not stays.any():
            log.warning(f"{self.files} has no row where {where}.")
        self.tally.ignored += int((~stays).sum())
        good = self.good[stays]
        self.tables = self.taken(np.flatnonzero(stays))
        self._count()
        self.good &= good

    def _operands(self, comparison: Where) -> tuple[pd.Series, Value]:
        column, value = numbered(comparison.property), comparison.value
        cells = self.text(column)
        if isinstance(value, bool):
            parsed, expected = values.truths(cells), "true or false"
        elif not isinstance(value, str):
            parsed, expected = self.numbers(column), "a number"
        elif _DATE.match(value):
            parsed, expected = times(cells, self.place, getattr(self.spec, "time_format", None)), "a date or a time"
            value = float(times(pd.Series([value], dtype="str"), str)[0])
        else:
            return cells.mask(cells == "") if value else cells, value
        self.require(np.isnan(parsed) & (cells != "").to_numpy(), column, "bad value", f"{expected}, as `where` needs")
        return pd.Series(parsed), value

    def taken(self, rows: Array) -> list[Table]:
        """The tables with only these rows, given in order."""
        parts = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        return [t.keeping(own - start) for t, own, start in zip(self.tables, parts, self._starts, strict=False)]

    def _reject_totals(self) -> None:
        last = np.zeros(len(self.good), bool)
        for table, end in zip(self.tables, self._starts[1:], strict=True):
            if _ends_in_totals(table):
                last[end - 1] = True
        self.reject(last, "malformed", "it looks like a row of totals")

    def _count(self) -> None:
        self._starts = np.cumsum([0, *map(len, self.tables)])
        self.good: Array = np.ones(self._starts[-1], bool)

    def _selected(self, table: Table) -> Table:
        for column, wanted in self.spec.where.items() if isinstance(self.spec.where, dict) else ():
            matches = table[column].str.lower().isin([value.lower() for value in wanted]).to_numpy()
            if len(table) and not matches.any():
                seen = list(table[column].unique()[:1000])
                log.warning(
                    f"{table.file} has no row where {column} is {' or '.join(map(repr, wanted))}. "
                    + choices("".join(wanted[:1]), seen)
                )
            self.tally.ignored += int((~matches).sum())
            table = table.keeping(matches)
        return table

    def spread(self, column: Column, mark: str | None) -> bool:
        """Give each entry of a list a row of its own, and say whether the column held lists."""
        if not mark and not any(table.position(column) in table.lists for table in self.tables):
            return False
        self.tables = self.taken(np.flatnonzero(self.good))
        for number, table in enumerate(self.tables):
            at = table.position(column)
            if mark or at in table.lists:
                cells = marked_lists(table[column], mark) if mark else table[column]
                entries = pc.split_pattern(pa.chunked_array(pa.array(cells.array)).combine_chunks(), LIST_MARK)
                _check_spread(table, at, np.array(pc.list_value_length(entries)))
                spread = table.cells.iloc[np.array(pc.list_parent_indices(entries))]
                spread[at] = pd.array(pc.utf8_trim_whitespace(entries.flatten()), dtype="str")
                self.tables[number] = replace(table, cells=spread)
        self._count()
        return True

    @property
    def run_lengths(self) -> Array | None:
        """How many equal rows each stands for, if any stands for several."""
        if all(table.run_lengths is None for table in self.tables):
            return None
        return np.concatenate(
            [np.ones(len(t), np.int64) if t.run_lengths is None else t.run_lengths[t.cells.index] for t in self.tables]
        )

    def has(self, column: Column) -> bool:
        """Whether every file has this column."""
        if isinstance(column, int):
            return all(column <= table.width for table in self.tables)
        return all(len(positions(table.header or (), column)) == 1 for table in self.tables)

    def written(self, column: Column) -> pd.Series:
        release()
        return pd.concat([table[column] for table in self.tables], ignore_index=True)

    def text(self, column: Column) -> pd.Series:
        """A column in which the manifest's placeholders are empty."""
        cells = self.written(column)
        return cells.mask(self.is_placeholder(column), "") if self.spec.missing else cells

    def is_placeholder(self, column: Column) -> Array:
        return self.written(column).isin(self.spec.missing).to_numpy()

    def numbers(self, column: Column) -> Array:
        return values.numbers(self.text(column), self.place, self.spec.decimal, self.tables[0].separator)

    def times(self, spec: RelationSpec) -> Array:
        """The times or the positions of a relation that has either."""
        assert spec.order
        return times(self.text(spec.time), self.place, spec.time_format) if spec.time else self.numbers(spec.order)

    def ids(self, columns: Sequence[Column], optional: bool = False, integers: bool = False) -> pd.Series:
        """Each row's id. Several columns are joined by "|". Rows without one go."""
        parts = [self.text(column) for column in columns]
        for at, column in enumerate(columns):
            empty = ((parts[at] == "") | parts[at].str.isspace()).to_numpy()
            if optional:
                self.ignore(empty)
            self.require(empty, column, "empty id", "an id")
            self.require(rounded(parts[at], self.tables[0].unit == "line"), column, "bad value", EXACT_ID)
            if integers:
                parts[at] = as_integers(parts[at])
                self.require((parts[at] == "").to_numpy(), column, "bad value", "a whole number")
        ids = _joined(parts)
        too_long = np.array(pc.greater(pc.binary_length(pa.array(ids.array)), limits.ID_BYTES))
        self.reject(too_long, "bad value", f"the id is longer than the limit of {limits.ID_BYTES:,} bytes")
        return ids

    def named_ids(self, columns: Sequence[Column], integers: bool) -> pd.Series:
        """`ids`, where a row needs none."""
        return _joined([as_integers(self.text(column)) if integers else self.text(column) for column in columns])

    def require(self, bad: Array, column: Column, kind: str, expected: str, if_empty: str = "") -> None:
        """Reject the rows whose cell is of no use. A placeholder in `missing` is leave to do so."""
        if not (bad & self.good).any():
            return
        cells, label = self.written(column), f"column {column!r}"
        self.reject(bad & self.is_placeholder(column), kind, f"{label} is marked as missing", agreed=True)
        self.reject(bad & (cells == "").to_numpy(), kind, f"{label} is empty{if_empty}")
        self.reject(bad, kind, f"in {label} is not {expected}", cells)

    def ignore(self, rows: Array) -> None:
        self.tally.ignored += int((rows & self.good).sum())
        self.good &= ~rows

    def reject(self, bad: Array, kind: str, message: str, cells: pd.Series | None = None, agreed: bool = False) -> None:
        """Drop rows. The message follows the row's value in `cells`."""
        found = np.flatnonzero(bad & self.good)
        if not len(found):
            return
        self.good[found] = False
        self.note(found, kind, lambda at: message if cells is None else f"{cells[at][:60]!r} {message}", not agreed)
        for table, start, end in zip(self.tables, self._starts, self._starts[1:], strict=False):
            here = found[(start <= found) & (found < end)]
            gone = table.cells.iloc[here - start]
            text = _as_lines(gone, table.separator or ",")
            reason = message if cells is None else f"the value {message}"
            self._keep_rejected(table, {"line": gone.index, "reason": reason, "row": text.array}, agreed)

    def _reject_broken(self, table: Table) -> None:
        if table.broken:
            self.report.problems += [
                Problem(table.file, bad.line, "malformed", f"{bad.reason}: {bad.text[:60]!r}", True)
                for bad in table.broken[:EXAMPLES]
            ]
            columns = zip(*table.broken, strict=True)
            self._keep_rejected(table, dict(zip(("line", "reason", "row"), columns, strict=True)), agreed=False)

    def _keep_rejected(self, table: Table, columns: dict[str, object], agreed: bool) -> None:
        gone = pd.DataFrame({"part": self.tally.part, **columns})
        self.tally.rejected += len(gone)
        self.report._keep_rejected(table.file, gone, agreed)

    def note_ids(self, node_type: str, codes: Array, ids: pd.Index) -> None:
        """Tell the report which node each row that was not taken names."""
        for table, start in zip(self.tables, self._starts, strict=False):
            left = np.flatnonzero(~self.good[start : start + len(table)])
            by_line = pd.Series(ids.take(codes[start + left]), index=table.cells.index[left])
            self.report._keep_ids(self.tally.part, table.file, node_type, by_line)

    def note(self, rows: Array, kind: str, message: Callable[[int], str], blocks: bool = False) -> None:
        for at in rows[:EXAMPLES]:
            table, line = self._locate(at)
            self.report.problems.append(Problem(table.file, line, kind, message(at), blocks, table.unit))

    def _locate(self, at: int) -> tuple[Table, int]:
        number = int(np.searchsorted(self._starts, at, side="right")) - 1
        table = self.tables[number]
        return table, int(table.cells.index[at - self._starts[number]])

    def place(self, at: int) -> str:
        table, line = self._locate(at)
        return table.place(line)


def _joined(parts: Sequence[pd.Series]) -> pd.Series:
    if len(parts) == 1:
        return parts[0]
    escaped = [cells.str.replace(r"([|\\])", r"\\\1", regex=True) for cells in parts]
    return sum(("|" + cells for cells in escaped[1:]), escaped[0])


def _check_spread(table: Table, at: int, entries: Array) -> None:
    """Each entry of a list repeats the rest of its row."""
    sizes = {c: column.str.len().to_numpy(np.int64) + limits.CELL_BYTES for c, column in table.cells.items()}
    budget = Budget(Path(table.file), sum(int(size.sum()) for size in sizes.values()), tight=True)
    budget.spend(sum(int(size @ entries) for c, size in sizes.items() if c != at))


def _as_lines(rows: pd.DataFrame, separator: str) -> pd.Series:
    def quoted(cells: pd.Series) -> pd.Series:
        plain = ~cells.str.contains(f'{re.escape(separator)}|["\n]')
        return cells.where(plain, '"' + cells.str.replace('"', '""') + '"')

    return sum((separator + quoted(rows[at]) for at in rows.columns[1:]), quoted(rows.iloc[:, 0]))


def _ends_in_totals(table: Table) -> bool:
    """Whether the last row has gaps, and a word such as "Total" in a column of numbered things."""
    if len(table) < 3 or table.cells.columns.empty:
        return False
    last = list(table.cells.iloc[-1])
    at = next((at for at, cell in enumerate(last) if cell), 0)
    named = _TOTAL.fullmatch(last[at]) and "" in last
    return bool(named and table.cells.iloc[-20:-1, at].str.contains("[0-9]").all())


def _warn_of_header(table: Table) -> None:
    first, *below = table.cells.iloc[:100].to_numpy().tolist() or [[]]
    if len(below) > 1 and is_header(first, below):
        log.warning(
            f"{table.file} starts with {max(first, key=bool)[:60]!r}, which was read as data. "
            "Set header = true if it is a header, `skip` if it is a title, or else header = false."
        )
