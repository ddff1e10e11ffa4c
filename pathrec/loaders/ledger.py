"""Knowing a file again by its rows, however they are ordered or saved. That makes appending idempotent."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.util import hash_array

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges, blocks
from pathrec.graph_schema.schema import BASKET, PROVENANCE
from pathrec.loaders.manifest import RelationSpec
from pathrec.loaders.rows import Rows
from pathrec.loaders.spool import release
from pathrec.loaders.table import Table, header_key

Digests = Mapping[str, Mapping[str, str]]  # by relation, then by file


def file_digests(rows: Rows, spec: RelationSpec, edges: Edges, ends: Sequence[pd.Index], read: Array) -> dict[str, str]:
    """A digest for each file, of the rows that are `read`. They are stored, so the way they are made must stay.

    It has three sums: of the values that the relation reads, of the other columns' headers, and of their cells.
    An order number or a date that is not read still tells two days' files apart.
    """
    hashed = [hash_array(ids.to_numpy(object), categorize=False) for ids in ends]
    digests, start, lengths = {}, 0, rows.run_lengths
    for table in rows.tables:
        first, start = start, start + len(table)
        if not read[first:start].any():
            continue
        others = _other_columns(table, spec) if spec.order is None and spec.repeats != "latest" else {}
        sums = [0, _sum(np.array(list(others), object)), 0 if others else _sum(np.zeros(1, np.uint64))]
        for block in blocks(len(table)):
            which = first + block.start + np.flatnonzero(read[first:start][block])
            copies = 1 if lengths is None else lengths[which].astype(np.uint64)
            sums[0] += _sum(_row_hashes(edges.take(which), hashed, bool(spec.symmetric)), copies)
            if others:
                cells = np.sum([_cell_hashes(cells.iloc[block]) for cells in others.values()], axis=0)
                sums[2] += _sum(cells[which - first - block.start], copies)
            release()
        digests[table.file] = " ".join(f"{total % 2**64:x}" for total in sums)
    return digests


def _row_hashes(edges: Edges, ends: Sequence[Array], symmetric: bool) -> Array:
    source, target = ends[0][edges.source], ends[1][edges.target]
    if symmetric:
        source, target = np.minimum(source, target), np.maximum(source, target)
    hashes = hash_array(source) ^ target
    for values in (edges.weight, edges.time, *map(edges.columns.get, (*PROVENANCE, BASKET))):
        if values is not None:
            hashes = hash_array(hashes) ^ hash_array(values)
    return hashes


def _sum(values: Array, copies: Array | int = 1) -> int:
    return int((hash_array(values) * copies).sum())


def _other_columns(table: Table, spec: RelationSpec) -> dict[str, pd.Series]:
    """A column without a header, in a file that has one, only numbers the rows."""
    valued = [*spec.source.column, *spec.target.column, *([spec.weight] if spec.repeats != "count" else [])]
    read = {table.position(column) for column in valued if column}
    labels = table.header or list(map(str, table.labels))
    return {header_key(labels[at]): table.cells[at] for at in table.cells if labels[at] and at not in read}


def _cell_hashes(cells: pd.Series) -> Array:
    """4 and 4.0 are one value, as are TRUE and True."""
    codes, distinct = cells.factorize()
    plain = distinct.str.lower().str.replace(r"^(-?[0-9]+)(?:\.0*|(\.[0-9]*[1-9])0*)$", r"\1\2", regex=True)
    return hash_array(plain.to_numpy(object), categorize=False)[codes]


def held_files(digests: Digests, held: Mapping[str, Sequence[str]]) -> set[str]:
    """The files that every relation holds already, of those that read them. Each held file stands for one."""
    left, found = {relation: list(held.get(relation, ())) for relation in digests}, set()
    for file in sorted({file for own in digests.values() for file in own}):
        twins = {relation: _twin(own[file], left[relation]) for relation, own in digests.items() if file in own}
        if all(twins.values()):
            found.add(file)
            for relation, twin in twins.items():
                left[relation].remove(twin)
    return found


def _twin(digest: str, held: Sequence[str]) -> str:
    """The other columns count only between files that have the same ones."""
    values, headers, _ = digest.split()
    if digest in held:
        return digest
    return next((other for other in held if other.startswith(f"{values} ") and other.split()[1] != headers), "")
