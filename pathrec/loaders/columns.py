"""Small tables that a user hands in with no manifest: pairs to score, split files, lists of ids."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError, choices
from pathrec.loaders import words
from pathrec.loaders.sources import Source, read_table
from pathrec.loaders.table import Layout, Table, positions
from pathrec.loaders.values import EXACT_ID, INEXACT, numbers, weights

log = logging.getLogger(__name__)

# A score is what a model gave, and a note is mostly text.
_RATINGS = (words.RATINGS | {"vote"}) - {"score", "note"}
_SYNONYMS = {"user": words.USERS, "item": words.ITEMS, "rating": _RATINGS, "time": words.TIMES | {"created", "event"}}


def read_columns(source: Source, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """These columns as text, indexed by line number. `attrs` holds the source's `file` and `header`.

    Columns are found by header, in any letter case or by a usual synonym, or else by position.
    Absent optional ones are left out.
    """
    table = read_table(source, Layout(names=tuple(required), least_width=len(required), guarded=True)).unbroken()
    found = _locate(table, required, optional)
    frame = pd.DataFrame({name: table[found[name] + 1] for name in [*required, *optional] if name in found})
    for name in required:
        if (empty := frame[name] == "").any():
            raise InputError(f"{table.place(empty.idxmax())}: the {name} is empty. Fill it or remove the row.")
    for name in frame.columns.intersection(["user", "item"]):
        if (inexact := frame[name].str.fullmatch(INEXACT)).any():
            at = inexact.idxmax()
            raise InputError(f"{table.place(at)}: the {name} {frame[name][at]} is not {EXACT_ID}.")
    frame.attrs.update(file=table.file, separator=table.separator, header=table.header)
    return frame


def _locate(table: Table, required: Sequence[str], optional: Sequence[str]) -> dict[str, int]:
    wanted, width = [*required, *optional], table.width
    if table.header is None or all(name.isdigit() for name in table.header):
        if width < len(required):
            raise InputError(f"{table.file} needs the columns {', '.join(required)}, but has only {width}.")
        return dict(zip(wanted, range(width), strict=False))
    found = {}
    for name in wanted:
        if spelling := next((s for s in (name, f"{name} id") if positions(table.header, s)), None):
            found[name] = table.position(spelling)
    for name in (name for name in wanted if name in _SYNONYMS and name not in found):
        fitting = [at for at, header in enumerate(table.header) if at not in found.values() and _means(header, name)]
        if len(fitting) > 1:
            headers = " or ".join(repr(table.header[at]) for at in fitting)
            raise InputError(f"In {table.file}, {headers} could be the {name}. Call one of them {name!r}.")
        if fitting:
            found[name] = fitting[0]
    for at, name in enumerate(required):
        if name not in found:
            if at >= width or at in found.values():
                raise InputError(f"{table.file} has no column {name!r}. {choices(name, table.header)}")
            log.warning(f"{table.file} has no column {name!r}, so {table.header[at]!r} is taken for it.")
            found[name] = at
    return found


def _means(header: str, name: str) -> bool:
    subject = set(words.nouns(header)) - (frozenset() if name == "rating" else words.IDS)
    if name == "time" and subject.isdisjoint(words.TIMES):
        return False
    return bool(subject) and subject <= _SYNONYMS[name]


def parse_numbers(column: pd.Series) -> Array:
    """A column of `read_columns` as float64."""
    cells = column.astype("str").fillna("")

    def where(at: int) -> str:
        return f"{column.attrs.get('file', 'The input')}, line {cells.index[at]}"

    values = weights(cells, numbers(cells, where, None, column.attrs.get("separator")))
    if np.isnan(values).any():
        at = int(np.isnan(values).argmax())
        raise InputError(f"{where(at)}: {cells.iloc[at][:60]!r} is not a number. Correct or remove it.")
    return values
