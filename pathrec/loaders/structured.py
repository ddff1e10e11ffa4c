"""Formats whose cells have types: frames, Parquet and JSON. All become text."""

import datetime as dt
import io
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.nodes import as_id
from pathrec.loaders import limits
from pathrec.loaders.table import LIST_MARK, Broken, Layout, Table
from pathrec.loaders.text import Budget

ORIGIN = "pathrec.file"  # in a frame's attrs: the file whose lines its index counts
_LISTS = (list, tuple, set, np.ndarray)
# An unnamed column may still be kept on the edges, if its few short values could name the parts of a split.
_SPARE_COLUMNS, _SPARE_VALUES, _SPARE_BYTES = 20, 20, 100

# From a column's position, and a budget to charge, to its text: all of it, or at least the first rows.
ColumnReader = Callable[[int, Budget, int | None], Any]

_OBJECT_BYTES = 80  # what Python takes for a list or a dict
_RARE = 0.01  # a key in a smaller share of the rows, or rare among many keys, is read only if it is named
_PREFIX_LENGTH = 1000


def read_frame(frame: pd.DataFrame, label: str) -> Table:
    """Rows are counted from 1. A named index counts as columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    parts = [column for _, column in frame.items()] + [frame.index.get_level_values(n) for n in named]
    columns = []
    for part in parts:
        try:
            columns.append(as_texts(part) if part.dtype == object else pa.array(part, from_pandas=True))
        except (pa.ArrowException, TypeError):
            columns.append(as_texts(part))
    lists = {at for at, part in enumerate(parts) if part.dtype == object and any(isinstance(v, _LISTS) for v in part)}
    lists |= {at for at, column in enumerate(columns) if is_list(column.type)}
    cells = pd.DataFrame({at: pd.Series(column_text(c), dtype="str") for at, c in enumerate(columns)}, copy=False)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    table = Table(label, cells, [str(name) for name in [*frame.columns, *named]], lists=frozenset(lists), unit="row")
    if ORIGIN in frame.attrs:
        return replace(table, file=frame.attrs[ORIGIN], cells=table.cells.set_axis(frame.index), unit="line")
    return table


def read_wanted(empty: Table, read: ColumnReader, optional: Iterable[int], layout: Layout) -> Table:
    """Give a table that has its header and index the columns that the layout names. The rest are read on demand.

    Of the `optional` ones it also gets those that may be kept on edges or, if none is named, all that it can afford.
    """
    index = empty.cells.index
    named, probes, others = (Budget(Path(empty.file), tight=True) for _ in range(3))

    def column(at: int, budget: Budget) -> pd.Series:
        return pd.Series(read(at, budget, None), dtype="str").set_axis(index)

    unread = {at: cache(partial(column, at, named)) for at in range(len(empty.header or ()))}
    table = replace(empty, unread=unread).with_columns(layout.names)
    everything = not layout.names and layout.header is not False
    found: list[int] = []
    for at in filter(table.unread.__contains__, optional):
        if not everything and (len(found) == _SPARE_COLUMNS or at in table.lists):
            continue
        budget = copy(others)  # a column that is too large leaves the others their share
        with suppress(InputError):
            if everything or _is_spare(read(at, probes, 1000)):
                cells = column(at, budget)
                if everything or (cells.nunique() > 1 and _is_spare(pa.array(cells.array))):
                    found.append(at + 1)
                    unread[at] = cells.copy
            others = budget
    return replace(table, unread={at: unread[at] for at in table.unread}).with_columns(found)


def _is_spare(texts: Any) -> bool:
    values = pc.unique(texts)
    return len(values) <= _SPARE_VALUES and all(len(value) <= _SPARE_BYTES for value in values.to_pylist())


def is_list(kind: Any) -> bool:
    return hasattr(kind, "value_field")


def column_text(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        return column_text(column.dictionary).take(column.indices).fill_null("")
    if is_list(column.type) and not pa.types.is_map(column.type) and isinstance(column, pa.Array):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        entries = pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(lengths)], column_text(column.flatten()))
        return pc.binary_join(entries, pa.scalar(LIST_MARK, pa.large_string()))
    if isinstance(column.type, pa.ExtensionType):  # pandas's periods and intervals, which are stored as other things
        return as_texts(column.to_pandas())
    if pa.types.is_duration(column.type):
        column = pa.array(column.to_pandas().dt.total_seconds())
    if pa.types.is_floating(column.type):
        column = _float_text(column)
    elif pa.types.is_decimal(column.type):
        column = pc.replace_substring_regex(
            column.cast(pa.string()), r"^(0)E.*|^(-?\d+)\.0*$|(\.\d*[1-9])0+$", r"\1\2\3"
        )
    elif pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # UTC
    try:
        return column.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        return as_texts(column.to_pylist())


def _float_text(column: Any) -> Any:
    """Whole numbers are spelled in full: they may be ids in a column that an empty cell widened."""
    exact = _exact_below(column.type.to_pandas_dtype())
    column = column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
    values = np.asarray(column)
    whole, small = np.floor(values) == values, np.abs(values) < exact
    digits = pa.array(np.where(whole & small, values, 0).astype(np.int64)).cast(pa.string())
    texts = pc.if_else(whole & small, digits, pa.array(values, from_pandas=True).cast(pa.string()))
    large = whole & ~small
    return pc.replace_with_mask(
        texts, large, pa.array([f"{value:.17e}" for value in values[large].tolist()], pa.string())
    )


def _exact_below(kind: Any) -> float:
    """From here on, a float of this type stands for several whole numbers."""
    return 2.0 ** (np.finfo(kind).nmant + 1)


def as_texts(values: Any) -> Any:
    return pa.array([cell_text(value) for value in values], pa.large_string())


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, _LISTS):
        return LIST_MARK.join(map(cell_text, _entries(value)))
    if value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and abs(float(value)) >= _exact_below(type(value)):
        return f"{value:.17e}"  # see values.INEXACT
    if isinstance(value, Decimal):
        return "" if value.is_nan() else re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", f"{value:f}")
    return value.isoformat() if isinstance(value, dt.date) else as_id(value)


def _entries(nested: Any) -> Iterator[object]:
    """Of lists within lists, however deep."""
    pending = [nested]
    while pending:
        value = pending.pop()
        if isinstance(value, _LISTS):
            pending += reversed(list(value))
        else:
            yield value


def read_json_lines(text: bytes, path: Path, layout: Layout) -> Table:
    """One object on each line, or one array of objects. Nested keys are joined with dots."""
    objects = sum(map(text.count, (b"{", b"[", b"\n")))
    Budget(path).spend(len(text) + _OBJECT_BYTES * objects, text.count(b","))
    broken: list[Broken] = []
    lists: set[str] = set()
    is_array = text[:1000].lstrip().startswith(b"[")
    records = _records([text] if is_array else io.BytesIO(text), is_array, broken, lists)
    no_table = InputError(f"{path} is no table: each line should be an object with the same few keys.")
    # Only the cells that are there are held, since each row may have keys of its own.
    parts: dict[str, list[tuple[Array, Any]]] = defaultdict(list)
    numbers: list[int] = []
    while batch := list(itertools.islice(records, 10_000)):
        filled: dict[str, dict[int, str]] = defaultdict(dict)
        for row, (_, record) in enumerate(batch, len(numbers)):
            for key, cell in record:
                filled[key][row] = cell
        numbers += [number for number, _ in batch]
        if len(parts.keys() | filled.keys()) > limits.COLUMNS:
            raise no_table
        for key, cells in filled.items():
            parts[key].append((np.array(list(cells)), pa.array(cells.values(), pa.large_string())))
    if len(broken) > limits.BROKEN_LINES:
        raise no_table
    if not numbers:
        where = f", line {broken[0].line}: {broken[0].reason}" if broken else " holds no rows"
        raise InputError(f'{path}{where}. Write one object on each line, as in {{"user": "1", "item": "2"}}.')
    header, index = list(parts), pd.Index(numbers)

    def read(at: int, budget: Budget, first: int | None) -> Any:
        budget.spend(cells=first or len(index))
        rows, texts = zip(*parts[header[at]], strict=True)
        places = np.zeros(len(index), np.int64)
        places[np.concatenate(rows)] = 1 + np.arange(sum(map(len, rows)))
        return pa.concat_arrays([pa.array([""], pa.large_string()), *texts]).take(places[:first])

    least = _RARE * max(len(index), len(header))
    common = [at for at, key in enumerate(header) if sum(len(rows) for rows, _ in parts[key]) >= least]
    listed = frozenset(at for at, key in enumerate(header) if key in lists)
    empty = Table(
        str(path), pd.DataFrame(index=index), header, broken, lists=listed, unit="row" if is_array else "line"
    )
    return read_wanted(empty, read, common, layout)


def _records(
    lines: Iterable[bytes], is_array: bool, broken: list[Broken], lists: set[str]
) -> Iterator[tuple[int, list[tuple[str, str]]]]:
    # Numbers stay as written. NaN is how Python writes an empty cell.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=float)
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = decoder.decode(line.decode())
            for at, record in enumerate(value, 1) if is_array else [(number, value)]:
                if isinstance(record, dict):
                    yield at, list(_flattened(record, lists))
                elif len(broken) <= limits.BROKEN_LINES:
                    broken.append(Broken(at, "it is not a JSON object", str(record)[:1000]))
        except (ValueError, RecursionError) as error:
            at = getattr(error, "lineno", 1) if is_array else number
            reason = f"it is not valid JSON ({getattr(error, 'msg', 'nested too deeply')})"
            broken.append(Broken(at, reason, line[:1000].decode(errors="replace").strip()))
        if len(broken) > limits.BROKEN_LINES:
            return


def _flattened(record: Mapping[str, Any], lists: set[str], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Keys and their text. Those that hold lists are added to `lists`."""
    for name, value in record.items():
        key = cell_text(prefix + name)
        if isinstance(value, dict):
            yield from _flattened(value, lists, f"{key[:_PREFIX_LENGTH]}.")
            continue
        if isinstance(value, list):
            lists.add(key)
        yield key, cell_text(value)
