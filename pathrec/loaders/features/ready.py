"""Vectors and neighbour graphs that were computed elsewhere."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.errors import choices
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.loaders.columns import parse_numbers
from pathrec.loaders.features.source import FeatureInput, some
from pathrec.loaders.parquet import ParquetColumns
from pathrec.loaders.structured import column_text, is_list
from pathrec.loaders.table import Table, header_key, positions
from pathrec.loaders.text import Budget
from pathrec.loaders.values import EXACT_ID, rounded

MAX_WIDTH = 65_536
_WEIGHTS = ("weight", "similarity", "score", "cosine")  # unlike a rank or a distance


def read_vectors(feature: FeatureInput) -> Array:
    file = feature.path(feature.source.file)
    if not file.is_file():
        raise feature.error(f"there is no file {file}. Check the name and the folder.")
    listed, given = _from_npy(feature, file) if feature.source.form == "npy" else _from_parquet(feature, file)
    Budget(file, tight=True).spend(4 * len(feature.ids) * given.shape[1])  # every node gets a vector
    rows = feature.rows(listed, feature.path(feature.source.ids) if feature.source.ids else file)
    vectors, wanted = np.zeros((len(feature.ids), given.shape[1]), np.float32), np.flatnonzero(rows != UNKNOWN)
    with np.errstate(over="ignore"):
        for part in row_blocks(len(wanted), 8 * given.shape[1]):
            vectors[rows[wanted[part]]] = given[wanted[part]]
    if len(bad := feature.ids[~np.isfinite(vectors).all(axis=1)]):
        raise feature.error(
            f"in {file}, the vectors of {some(bad)} hold NaN, or a number too large for float32. "
            "Mend them, or use zeros where a node lacks this feature."
        )
    return vectors


def _check_width(feature: FeatureInput, file: Path, width: int) -> None:
    if not 1 <= width <= MAX_WIDTH:
        raise feature.error(f"the vectors in {file} have {width:,} numbers; from 1 to {MAX_WIDTH:,} are allowed.")


def _from_npy(feature: FeatureInput, file: Path) -> tuple[Array, Array]:
    try:
        given = np.lib.format.open_memmap(file, mode="r")
    except (OSError, ValueError, SyntaxError) as error:
        raise feature.error(f"cannot read {file} ({error}). Save a matrix of numbers with numpy.save.") from None
    if given.ndim != 2 or given.dtype.kind not in "fiub":
        raise feature.error(
            f"{file} holds {given.dtype} of shape {given.shape}. It needs a row of numbers for each node."
        )
    _check_width(feature, file, given.shape[1])
    if feature.source.ids is not None:
        listed = _listed_ids(feature)
        if len(listed) != len(given):
            raise feature.error(
                f"{file} has {len(given):,} rows, but {feature.path(feature.source.ids)} lists {len(listed):,} ids. "
                "It needs one id for each row; if its first line is a header, set header = true."
            )
        return listed, given
    known = set(feature.ids)
    if "0" not in known and str(len(given)) in known:
        raise feature.error(
            f"without `ids`, row n of {file} is id n from 0, but these ids seem to start from 1. "
            "Name a file that lists each row's id as `ids`."
        )
    return np.arange(len(given)).astype(str), given


def _listed_ids(feature: FeatureInput) -> Array:
    column = feature.source.id
    table = _without_guessed_header(feature, feature.source.ids, [column])
    if column is None and (table.cells.drop(columns=0, errors="ignore") != "").any(axis=None):
        raise feature.error(
            f"{table.file} has several columns. Name the one with the ids as `id`, or if each whole line is an id, "
            'set separator = "\\t".'
        )
    return table[column or 1].to_numpy(object)


def _without_guessed_header(feature: FeatureInput, file: str | None, columns: list[str | int | None]) -> Table:
    """A first line that only looks like a header, such as the id "NA", stays a row."""
    table = feature.table(file, columns)
    return feature.table(file, columns, header=False) if table.header and table.header[0] in feature.ids else table


def _from_parquet(feature: FeatureInput, file: Path) -> tuple[Array, Array]:
    try:
        columns, budget = ParquetColumns(file, file), Budget(file, tight=True)
        header = [field.name for field in columns.fields]
        lists = [field.name for field in columns.fields if is_list(field.type)]
        others = [name for name in header if name not in lists and not name.startswith("__index_level_")]
        given = feature.source.id
        given = header[given - 1] if isinstance(given, int) and given <= len(header) else given
        names = _one_of(feature, "id", given, others), _one_of(feature, "vector", feature.source.vector, lists)
        id_parts, vector_parts = (columns.batches(header.index(name), budget) for name in names)
        ids = pd.Series(pa.chunked_array(map(column_text, id_parts), pa.large_string()), dtype="str")
        cells = pa.chunked_array(list(vector_parts) or [pa.array([], pa.list_(pa.float64()))])
        values = pc.list_flatten(cells).cast(pa.float64(), safe=False).to_numpy()
    except (OSError, pa.ArrowException) as error:
        raise feature.error(f"cannot read {file} as Parquet with a list of numbers ({error}).") from None
    if (ids == "").any():
        raise feature.error(f"row {(ids == '').argmax() + 1} of {file} has no id. Fill it or remove the row.")
    if (lost := rounded(ids, from_text=False)).any():
        raise feature.error(f"row {lost.argmax() + 1} of {file} lacks {EXACT_ID}.")
    listed = ids.to_numpy(object)
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    if not lengths.any():
        raise feature.error(f"the column {names[1]!r} of {file} holds no vector.")
    width = np.bincount(lengths[lengths > 0]).argmax()
    if len(bad := listed[(lengths > 0) & (lengths != width)]):
        raise feature.error(
            f"in {file}, the vectors of {some(bad)} do not have {width} numbers like the rest. Mend them."
        )
    _check_width(feature, file, int(width))
    return listed[lengths > 0], values.reshape(-1, width)


def _one_of(feature: FeatureInput, key: str, given: str | int | None, suitable: list[str]) -> str:
    found = positions(suitable, str(given)) if given is not None else range(len(suitable))
    if len(found) != 1:
        problem = f"set `{key}` to a column of" if given is None else f"{given!r} is no `{key}` column of"
        raise feature.error(f"{problem} {feature.source.file}. {choices(str(given or ''), suitable)}")
    return suitable[found[0]]


def read_graph(feature: FeatureInput) -> Sparse:
    source = feature.source
    table = _without_guessed_header(feature, source.graph, [source.id, source.neighbour])
    if source.id is None and table.header and not table.header[0]:
        raise feature.error(
            f"the first column of {table.file} has no header. Name the columns as `id` and `neighbour`."
        )
    guessed = source.id is None and source.weight is None and table.header
    if guessed and any(guessed[2:]) and header_key(guessed[2]) not in _WEIGHTS:
        raise feature.error(
            f"the column {guessed[2]!r} of {table.file} may be no similarity. Name the columns as `id`, "
            "`neighbour` and, if one is a similarity, `weight`."
        )
    columns = [source.id or 1, source.neighbour or 2]
    if source.weight is not None:
        columns.append(source.weight)
    elif source.id is None and source.neighbour is None and table.width > 2 and (table[3] != "").any():
        columns.append(3)
    cells = [table[column] for column in columns]
    if (empty := pd.concat(cells, axis=1).eq("").any(axis=1)).any():
        raise feature.error(f"{table.place(empty.idxmax())}, has an empty cell. Fill it or remove the row.")
    weights = np.ones(len(table), np.float32)
    if len(cells) > 2:
        cells[2].attrs.update(file=table.file, separator=table.separator)
        with np.errstate(over="ignore"):
            weights = parse_numbers(cells[2]).astype(np.float32)
        if np.isinf(weights).any():
            raise feature.error(f"{table.place(cells[2].index[np.isinf(weights)][0])}: the weight is too large.")
    ends = feature.rows(pd.concat(cells[:2]).to_numpy(object), table.file, once=False).reshape(2, -1)
    edges = pd.DataFrame({"node": ends[0], "neighbour": ends[1], "weight": weights})
    # As with cosines, what is not positive is no neighbour.
    edges = edges[(ends != UNKNOWN).all(axis=0) & (weights > 0)]
    edges = edges.groupby(["node", "neighbour"], as_index=False).max()
    return sp.csr_array((edges["weight"], (edges["node"], edges["neighbour"])), shape=(len(feature.ids),) * 2)
