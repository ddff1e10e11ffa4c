"""Users' tables of (user, item) pairs, as row numbers."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.nodes import UNKNOWN, Nodes

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read_table(source: TableSource, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Ids as text; ratings, scores and ranks as numbers."""
    # Imported here: the readers are slow to load, and most jobs read no file.
    from pathrec.loaders.columns import parse_numbers, read_columns

    table = read_columns(source if isinstance(source, pd.DataFrame) else Path(source), required, optional)
    return table.assign(**{name: parse_numbers(table[name]) for name in table.columns.difference(["user", "item"])})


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
