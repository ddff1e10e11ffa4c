"""From the rows of a node file to ids, names and properties."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.schema import PropertyType
from pathrec.loaders import values
from pathrec.loaders.manifest import NodeSpec
from pathrec.loaders.report import Tally
from pathrec.loaders.rows import Rows
from pathrec.loaders.table import LIST_MARK, Column

log = logging.getLogger(__name__)

DTYPES = {"int": "Int64", "float": "Float64", "bool": "boolean", "str": "string"}
_EXPECTED = {"int": "a whole number", "float": "a number", "bool": "true or false"}


@dataclass(frozen=True)
class Listed:
    """The nodes that a file lists. Both frames are indexed by id."""

    file: str
    texts: pd.DataFrame  # the columns that names and features come from
    properties: pd.DataFrame
    rejected: pd.Index  # the ids of bad rows
    tally: Tally

    def without(self, going: Array) -> "Listed":
        self.tally.loaded -= int(going.sum())
        return replace(self, texts=self.texts[~going], properties=self.properties[~going])


def read_nodes(rows: Rows, spec: NodeSpec, keys: Sequence[Column]) -> Listed:
    """`keys` are the columns of other ids, by which relations name the nodes."""
    ids = rows.ids(spec.id, integers=spec.id_type == "int")
    properties = {name: _property(rows, kept.column or name, kept.type) for name, kept in spec.properties.items()}
    wanted = [spec.name, *keys, *(column for feature in spec.features.values() for column in feature.columns)]
    texts = {column: rows.text(column) for column in wanted if column}

    rows.note_ids(rows.tally.part, np.arange(len(ids)), pd.Index(ids))
    good = np.flatnonzero(rows.good)
    earlier = ids[good].duplicated(keep="last").to_numpy()
    if earlier.any():
        repeats = good[ids[good].duplicated().to_numpy()]
        rows.note(repeats, "duplicate", lambda at: f"the id {ids[at][:60]!r} is listed again; its last values count")
        whole = pd.concat([ids, *properties.values(), *texts.values()], axis=1, ignore_index=True).iloc[good]
        if len(differing := np.setdiff1d(repeats, good[whole.duplicated().to_numpy()])):
            at = int(differing[0])
            log.warning(
                f"{rows.place(at)}: the id {ids[at][:60]!r} is listed again with other values "
                f"({len(differing):,} such rows). The last value in each column counts."
            )
        # An empty cell replaces no value, here as in an append.
        owners = ids.where(rows.good)
        properties = {key: column.groupby(owners).ffill() for key, column in properties.items()}
        texts = {key: column.mask(column == "").groupby(owners).ffill().fillna("") for key, column in texts.items()}
    kept = good[~earlier]
    rows.tally.loaded, rows.tally.merged = len(kept), len(good) - len(kept)
    index = pd.Index(ids[kept])
    text_frame, property_frame = (
        pd.DataFrame({key: column.array[kept] for key, column in columns.items()}, index=index)
        for columns in (texts, properties)
    )
    return Listed(rows.files, text_frame, property_frame, pd.Index(ids[~rows.good]), rows.tally)


def _property(rows: Rows, column: Column, kind: PropertyType) -> pd.Series:
    """An empty cell is a property that the node lacks."""
    cells = rows.text(column)
    filled = (cells != "").to_numpy()
    if kind == "str":
        listed = rows.tables[0].position(column) in rows.tables[0].lists
        return (cells.str.replace(LIST_MARK, "|") if listed else cells).astype("string").where(filled)
    parsed = values.truths(cells) if kind == "bool" else rows.numbers(column)
    if kind == "int":
        parsed[(parsed != np.floor(parsed)) | (np.abs(parsed) >= 2.0**63)] = np.nan
    expected = f"{_EXPECTED[kind]} (list placeholders in `missing`)"
    rows.require(filled & np.isnan(parsed), column, "bad value", expected)
    typed = pd.Series(parsed).astype(DTYPES[kind])
    if kind == "int":  # a float holds only 15 digits
        long = ~np.isnan(parsed) & cells.str.fullmatch("-?[0-9]{16,}").to_numpy(bool)
        typed[long] = pd.array([int(cell) for cell in cells[long]], dtype="Int64")
    return typed
