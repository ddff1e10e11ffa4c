"""Formats whose cells have types: frames, Parquet and JSON. All become text."""

import datetime as dt
import io
import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathrec.errors import InputError
from pathrec.graph_schema.nodes import as_id
from pathrec.loaders import limits
from pathrec.loaders.table import LIST_MARK, Broken, Table
from pathrec.loaders.text import check_size

ORIGIN = "pathrec.file"  # in a frame's attrs: the file whose lines its index counts
_LISTS = (list, tuple, set, np.ndarray)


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
    table = _typed_table(label, [str(name) for name in [*frame.columns, *named]], columns, lists)
    if ORIGIN in frame.attrs:
        return replace(table, file=frame.attrs[ORIGIN], cells=table.cells.set_axis(frame.index), unit="line")
    return table


def read_parquet(content: bytes, path: Path) -> Table:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(path, sum(group.total_byte_size for group in groups), limits.FILE_BYTES)
        table = file.read().flatten()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({error}). Export it again.") from None
    return _typed_table(str(path), table.column_names, table.columns, set())


def _typed_table(label: str, header: list[str], columns: list[Any], lists: set[int]) -> Table:
    lists |= {at for at, column in enumerate(columns) if hasattr(column.type, "value_field")}
    cells = pd.DataFrame({at: pd.Series(_as_text(c), dtype="str") for at, c in enumerate(columns)}, copy=False)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return Table(label, cells, header, lists=frozenset(lists), unit="row")


def _as_text(column: Any) -> Any:
    if isinstance(column.type, pa.ExtensionType):  # pandas's periods and intervals, which are stored as other things
        return as_texts(column.to_pandas())
    if pa.types.is_duration(column.type):
        column = pa.array(column.to_pandas().dt.total_seconds())
    elif pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    if pa.types.is_floating(column.type):
        # Whole numbers are spelled in full: they may be ids in a column that an empty cell widened.
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        digits = pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        column = pc.coalesce(digits, pc.if_else(pc.is_nan(column), None, column).cast(pa.string()))
    elif pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # UTC
    try:
        return column.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        return as_texts(column.to_pylist())


def as_texts(values: Any) -> Any:
    return pa.array([cell_text(value) for value in values], pa.large_string())


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, _LISTS):
        return LIST_MARK.join(map(cell_text, value))
    if value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return value.isoformat() if isinstance(value, dt.date) else as_id(value)


def read_json_lines(text: bytes, path: Path) -> Table:
    """One object on each line, or one array of objects. Nested keys are joined with dots."""
    broken: list[Broken] = []
    lists: set[str] = set()
    batches = []
    is_array = text[:1000].lstrip().startswith(b"[")
    records = _json_records([text] if is_array else io.BytesIO(text), is_array, broken)
    while batch := dict(itertools.islice(records, 100_000)):
        keys = dict.fromkeys(key for record in batch.values() for key in record)
        if len(keys) > limits.COLUMNS or len(broken) > limits.BROKEN_LINES:
            raise InputError(f"{path} is no table: each line should be an object with the same few keys.")
        lists.update(key for r in batch.values() for key, value in r.items() if isinstance(value, list))
        columns = {key: pd.array(as_texts(r.get(key) for r in batch.values()), dtype="str") for key in keys}
        batches.append(pd.DataFrame(columns, index=pd.Index(list(batch))))
    if not batches:
        where = f", line {broken[0].line}: {broken[0].reason}" if broken else " holds no rows"
        raise InputError(f'{path}{where}. Write one object on each line, as in {{"user": "1", "item": "2"}}.')
    cells = pd.concat(batches).fillna("").astype("str")
    header = list(cells.columns)
    cells.columns = pd.RangeIndex(len(header))
    listed = frozenset(map(header.index, lists))
    return Table(str(path), cells, header, broken, lists=listed, unit="row" if is_array else "line")


def _json_records(lines: Any, is_array: bool, broken: list[Broken]) -> Iterator[tuple[int, dict[str, Any]]]:
    # Numbers stay as written. NaN is how Python writes an empty cell.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=float)
    for number, line in enumerate(lines, 1):
        if not line.strip() or len(broken) > limits.BROKEN_LINES:
            continue
        try:
            value = decoder.decode(line.decode())
            for at, record in enumerate(value, 1) if is_array else [(number, value)]:
                if isinstance(record, dict):
                    yield at, dict(_flattened(record))
                else:
                    broken.append(Broken(at, "it is not a JSON object", str(record)[:1000]))
        except (ValueError, RecursionError) as error:
            at = getattr(error, "lineno", 1) if is_array else number
            reason = f"it is not valid JSON ({getattr(error, 'msg', 'nested too deeply')})"
            broken.append(Broken(at, reason, line[:1000].decode(errors="replace").strip()))


def _flattened(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield cell_text(prefix + key), value
