"""JSON: one object on each line, or one array of objects. Nested keys are joined with dots."""

import io
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.loaders import limits
from pathrec.loaders.structured import cell_text, read_wanted
from pathrec.loaders.table import Broken, Layout, Table
from pathrec.loaders.text import Budget

_OBJECT_BYTES = 80  # what Python takes for a list or a dict
_RARE = 0.01  # a key in a smaller share of the rows, or rare among many keys, is read only if it is named
_PREFIX_LENGTH = 1000


def read_json_lines(text: bytes, path: Path, layout: Layout) -> Table:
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
