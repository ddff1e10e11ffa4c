"""Parquet, a column at a time. A few bytes can stand for any number of cells, so each is charged before it is made."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.loaders import limits
from pathrec.loaders.spool import spooled_table
from pathrec.loaders.structured import column_text, is_list, read_wanted
from pathrec.loaders.table import Layout, Table
from pathrec.loaders.text import Budget, ExpansionError, check_size

_BATCH_ROWS = 1 << 20
_TEXT = pa.schema({"text": pa.large_string()})
_NANOSECOND_YEARS = range(1678, 2262)


def read_parquet(content: bytes, path: Path, layout: Layout) -> Table:
    with _reading(path):
        file = ParquetColumns(content, path)
    try:
        return _read_rows(file, path, layout)
    except ExpansionError:
        if not (layout.runs and file.can_count_runs):
            raise
    return _read_runs(file, path)


def _read_rows(file: "ParquetColumns", path: Path, layout: Layout) -> Table:
    Budget(path, tight=True).spend(cells=file.rows)
    lists = frozenset(at for at, field in enumerate(file.fields) if is_list(field.type))
    header, index = [field.name for field in file.fields], pd.RangeIndex(1, file.rows + 1)

    def read(at: int, budget: Budget, first: int | None) -> Any:
        with _reading(path):
            parts = (pa.table([column_text(part)], schema=_TEXT) for part in file.batches(at, budget, first))
            return spooled_table((batch for part in parts for batch in part.to_batches()), _TEXT).column(0)

    empty = Table(str(path), pd.DataFrame(index=index), header, lists=lists, unit="row")
    return read_wanted(empty, read, range(len(header)), layout)


def _read_runs(file: "ParquetColumns", path: Path) -> Table:
    """One row for each run of equal ones. A dump lists a counted pair once for each event, which may be millions."""
    budget = Budget(path, tight=True)
    with _reading(path):
        columns = [file.runs(at, budget) for at in range(len(file.fields))]
    starts = np.unique(np.concatenate([own for own, _ in columns]))
    cells = pd.DataFrame(index=starts + 1)
    for at, (own, texts) in enumerate(columns):
        column = pa.DictionaryArray.from_arrays(np.searchsorted(own, starts, side="right") - 1, texts)
        budget.spend(_text_bytes(column), len(column))
        cells[at] = pd.array(column_text(column), dtype="str")
    lengths = pd.Series(np.diff(starts, append=file.rows), cells.index)
    return Table(str(path), cells, [field.name for field in file.fields], unit="row", run_lengths=lengths)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({error}). Export it again.") from None


class ParquetColumns:
    """The fields of a struct count as columns."""

    def __init__(self, source: bytes | Path, path: Path) -> None:
        self._source, self._path = pa.py_buffer(source) if isinstance(source, bytes) else source, path
        file = pq.ParquetFile(self._source)
        self._metadata, self.rows = file.metadata, file.metadata.num_rows
        self.fields = [part for field in file.schema_arrow for part in field.flatten()]
        self._leaves = [file.schema.column(at) for at in range(len(file.schema))]
        if len(self._leaves) > limits.COLUMNS:
            raise InputError(f"{path} has more than the limit of {limits.COLUMNS:,} columns. Drop some.")
        self._paths = [leaf.path + "." for leaf in self._leaves]

    def batches(self, at: int, budget: Budget, first: int | None = None) -> Iterator[Any]:
        """The column in parts, or its first rows. Repeated text stays in its dictionary."""
        name = self.fields[at].name
        leaves = [number for number, path in enumerate(self._paths) if path.startswith(name + ".")]
        chunks = [(self._leaves[leaf], chunk) for leaf in leaves for chunk in self._chunks(leaf)]
        size = sum(max(chunk.total_uncompressed_size, chunk.num_values * leaf.length) for leaf, chunk in chunks)
        if not limits.is_trusted():
            check_size(self._path, size, limits.FILE_BYTES)
        budget.spend(size, sum(chunk.num_values for _, chunk in chunks))

        # Arrow makes no dictionary of text that is stored as differences, of which a long one can repeat too.
        delta = any(_is_delta_text(chunk) for _, chunk in chunks)
        texts = [self._leaves[leaf].path for leaf in leaves if self._leaves[leaf].physical_type == "BYTE_ARRAY"]
        rows = max(64, budget.limit // (8 * size + 1)) if delta else _BATCH_ROWS
        options = {"read_dictionary": None if delta else texts, "coerce_int96_timestamp_unit": "us"}
        if any(leaf.physical_type == "INT96" for leaf, _ in chunks) and pa.types.is_timestamp(self.fields[at].type):
            years = (pc.min_max(pc.year(part)).as_py().values() for part in self._parts(at, rows, options))
            if all(year is None or year in _NANOSECOND_YEARS for ends in years for year in ends):
                options["coerce_int96_timestamp_unit"] = "ns"
        for part in self._parts(at, min(rows, first or rows), options):
            budget.spend(_text_bytes(part))
            yield part
            if first:
                return

    @property
    def can_count_runs(self) -> bool:
        """Whether the columns are those of a dump's relation, and can be passed over in seconds."""
        return (
            all(field.type in (pa.string(), pa.large_string(), pa.float64()) for field in self.fields)
            and 0 < self.rows * len(self.fields) <= limits.REPEATED_CELLS
            and not any(_is_delta_text(chunk) for leaf in range(len(self._leaves)) for chunk in self._chunks(leaf))
        )

    def runs(self, at: int, budget: Budget) -> tuple[Array, Any]:
        """The rows at which runs of one value start, and those values as text."""
        budget.spend(sum(chunk.total_uncompressed_size for chunk in self._chunks(at)))
        starts, texts, offset = [], [], 0
        for part in self._parts(at, _BATCH_ROWS, {"read_dictionary": [self._leaves[at].path]}):
            coded = pa.types.is_dictionary(part.type)
            keys = np.asarray(part.indices.fill_null(-1)) if coded else np.asarray(part).view(np.int64)
            first = np.r_[0, np.flatnonzero(keys[1:] != keys[:-1]) + 1]
            values = part.take(first)
            budget.spend(_text_bytes(values) + (part.dictionary.nbytes if coded else 0), 2 * len(first))
            starts.append(offset + first)
            texts.append(column_text(values))
            if (offset := offset + len(part)) > self.rows:
                break
        if offset != self.rows:
            raise pa.ArrowInvalid("it has another number of rows than it says")
        return np.concatenate(starts), pa.concat_arrays(texts)

    def _chunks(self, leaf: int) -> list[Any]:
        return [self._metadata.row_group(group).column(leaf) for group in range(self._metadata.num_row_groups)]

    def _parts(self, at: int, rows: int, options: dict[str, Any]) -> Iterator[Any]:
        name = self.fields[at].name
        namesakes = sum(field.name == name for field in self.fields[:at])
        file = pq.ParquetFile(self._source, metadata=self._metadata, **options)
        for batch in file.iter_batches(rows, columns=[name], use_threads=False):
            table = pa.Table.from_batches([batch]).flatten()
            yield table.column(table.schema.get_all_field_indices(name)[namesakes]).chunk(0)


def _is_delta_text(chunk: Any) -> bool:
    return any(encoding.startswith("DELTA_") and "BYTE" in encoding for encoding in chunk.encodings)


def _text_bytes(array: Any) -> int:
    """What its text takes, once each cell has its own copy."""
    if isinstance(array, pa.ExtensionArray):
        return _text_bytes(array.storage)
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    if is_list(array.type) or pa.types.is_map(array.type):
        return _text_bytes(array.values)
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(column_text(array.dictionary)).take(array.indices)).as_py() or 0
    return 0 if pa.types.is_primitive(array.type) else array.nbytes
