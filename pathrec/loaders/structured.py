"""Formats whose cells have types: frames, Parquet, JSON Lines and workbooks. All become text."""

import datetime as dt
import io
import itertools
import json
import logging
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathrec.errors import InputError, choices
from pathrec.graph_schema.nodes import as_id
from pathrec.loaders import limits
from pathrec.loaders.table import LIST_MARK, Broken, Layout, Table, find_header, holds
from pathrec.loaders.text import check_size

log = logging.getLogger(__name__)

_LISTS = (list, tuple, set, np.ndarray)


def read_frame(frame: pd.DataFrame, label: str) -> Table:
    """Rows are counted from 1. A named index counts as columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    parts = [column for _, column in frame.items()] + [frame.index.get_level_values(n) for n in named]
    columns = []
    for part in parts:
        try:
            columns.append(_texts(part) if part.dtype == object else pa.array(part, from_pandas=True))
        except (pa.ArrowException, TypeError):
            columns.append(_texts(part))
    lists = {at for at, part in enumerate(parts) if part.dtype == object and any(isinstance(v, _LISTS) for v in part)}
    return _typed_table(label, [str(name) for name in [*frame.columns, *named]], columns, lists)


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
        return _texts(column.to_pylist())


def _texts(values: Any) -> Any:
    return pa.array([_text(value) for value in values], pa.large_string())


def _text(value: object) -> str:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, _LISTS):
        return LIST_MARK.join(map(_text, value))
    if value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value):
        return ""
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
        columns = {key: pd.array(_texts(r.get(key) for r in batch.values()), dtype="str") for key in keys}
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
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # numbers stay as written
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
            yield _text(prefix + key), value


def read_workbook(content: bytes, path: Path, layout: Layout) -> Table:
    """The named sheet; else the first that has the wanted headers; else the longest."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if content.startswith(b"PK"):
            entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
            check_size(path, sum(entry.file_size for entry in entries), limits.FILE_BYTES)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if layout.sheet is not None and layout.sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet {layout.sheet!r}. {choices(layout.sheet, book.sheet_names)}")
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)[layout.skip :]
            for name in ([layout.sheet] if layout.sheet else book.sheet_names)
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is an archive or a damaged workbook ({error}). Unpack it, or save it as .xlsx or CSV."
        ) from None
    heads = {
        name: [[_text(cell).strip() for cell in row] for row in rows[: limits.HEADER_SEARCH_ROWS]]
        for name, rows in sheets.items()
        if rows
    }
    if not heads:
        raise InputError(f"{path} is empty. Export it again.")
    fitting = [name for name, head in heads.items() if any(holds(row, layout.names) for row in head)]
    name = fitting[0] if layout.names and fitting else max(heads, key=lambda sheet: len(sheets[sheet]))
    if len(fitting) > 1:
        log.warning(f"{path}: read the sheet {name!r} alone. Set `sheet` for another. {choices('', fitting)}")
    at = find_header(heads[name], layout, str(path))
    start = 0 if at is None else at + 1
    body = sheets[name][start:]
    cells = pd.DataFrame(
        {c: pd.array(_texts(row[c] for row in body), dtype="str") for c in range(len(heads[name][0]))},
        index=pd.RangeIndex(len(body)) + layout.skip + start + 1,
    )
    return Table(str(path), cells, None if at is None else heads[name][at], unit="row").tidied()
