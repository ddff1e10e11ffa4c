"""Users' tables of (user, item) pairs, as row numbers, and their times."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.nodes import UNKNOWN, Nodes

log = logging.getLogger(__name__)

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame
_NUMBER = int, float, np.integer, np.floating
_LAST_SECOND = 1e11  # a larger number is in a finer unit


def read_cells(source: TableSource, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    # Imported here: the readers are slow to load, and most jobs read no file.
    from pathrec.loaders.columns import read_columns

    return read_columns(source if isinstance(source, pd.DataFrame) else Path(source), required, optional)


def read_table(source: TableSource, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Ids as text; ratings, scores and ranks as numbers."""
    from pathrec.loaders.columns import parse_numbers

    table = read_cells(source, required, optional)
    return table.assign(**{name: parse_numbers(table[name]) for name in table.columns.difference(["user", "item"])})


def read_pairs(source: TableSource | Iterable[Sequence[object]], timed: bool) -> tuple[pd.DataFrame, Array | None]:
    """Users and items. If `timed`, also the times of a column with such a header, or of each pair's third entry."""
    ends = ["user", "item"]
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        pairs = [tuple(pair) for pair in source]
        times = [pair[2] if len(pair) > 2 else None for pair in pairs]
        table = read_cells(pd.DataFrame([pair[:2] for pair in pairs], columns=ends, dtype=object), ends)
        return table, listed_times(times, "Pair") if timed and any(time is not None for time in times) else None
    table = read_cells(source, ends, ["time"] * timed)
    if "time" in table and table.attrs["header"]:
        try:
            return table[ends], parsed_times(table["time"], f"{table.attrs['file']}, line")
        except InputError as error:
            log.warning("%s Until then, the ratings are predicted for now.", error)
    return table[ends], None


def listed_times(values: Sequence[Any], place: str) -> Array:
    """Numbers are seconds since 1970. Anything else is read as a file's cell is."""
    plain = np.array([isinstance(value, _NUMBER) and -_LAST_SECOND < value < _LAST_SECOND for value in values])
    times = np.array([value if number else np.nan for value, number in zip(values, plain, strict=True)], float)
    if others := {at: str(values[at]) for at in np.flatnonzero(~plain).tolist() if values[at] is not None}:
        cells = pd.Series(list(others.values()), np.array(list(others)) + 1, dtype="str")
        times[list(others)] = parsed_times(cells, place)
    return times


def parsed_times(cells: "pd.Series[str]", place: str) -> Array:
    from pathrec.loaders.times import times

    parsed = times(cells.reset_index(drop=True), lambda at: f"{place} {cells.index[at]}")
    if len(wrong := np.flatnonzero(~np.isfinite(parsed) & (cells != "").to_numpy(bool))):
        at, text = cells.index[wrong[0]], cells.iloc[wrong[0]]
        raise InputError(f"{place} {at}: {text!r:.60} is no time. Write it as 2024-01-31T18:30:00Z, or leave it out.")
    return parsed


def read_ids(file: str) -> list[str]:
    """A table's `item` column, or the lines of a .txt file."""
    from pathrec.loaders.text import read_text

    if file.lower().endswith(".txt"):
        # On a day when nothing is out of stock, that list is empty.
        text = "" if Path(file).is_file() and not Path(file).stat().st_size else read_text(Path(file))
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        return lines[lines[:1] == ["item"] :]
    return read_table(file, ["item"])["item"].tolist()


def label(source: TableSource) -> str:
    return "the table" if isinstance(source, pd.DataFrame) else str(source)


def numbered(nodes: Nodes, ids: "pd.Series[str]") -> tuple[Array, Array]:
    """Each id's row, and all the ids by row. Those that `nodes` lacks get rows after its last, in order."""
    codes, found = pd.factorize(ids, sort=True)
    distinct = np.asarray(found, object)
    rows = nodes.rows(distinct)
    new = rows == UNKNOWN
    rows[new] = len(nodes) + np.arange(new.sum())
    return rows.astype(np.int32)[codes], np.r_[nodes.ids, distinct[new]]
