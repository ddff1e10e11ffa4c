"""From the rows of a relation's files to its edges."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges, pair_keys
from pathrec.graph_schema.schema import PROVENANCE, Relation
from pathrec.loaders.ids import cure, folded
from pathrec.loaders.manifest import End, RelationSpec, name_problem
from pathrec.loaders.node_rows import Listed
from pathrec.loaders.provenance import Neighbours, provenance
from pathrec.loaders.report import Tally
from pathrec.loaders.rows import Rows
from pathrec.loaders.table import Column
from pathrec.loaders.times import times
from pathrec.loaders.values import weights

# A spare column with up to this many values is kept on the edges: it may name a split.
_FEW_VALUES = 20


@dataclass
class Draft:
    """A relation's good rows. Their ends are numbered by the ids in `ends`, until all nodes are known."""

    rows: Edges
    ends: tuple[pd.Index, pd.Index]
    tally: Tally
    files: str

    def edges(self, relation: Relation, ids: Mapping[str, pd.Index]) -> Edges:
        source = ids[relation.source].get_indexer(self.ends[0]).astype(np.int32)[self.rows.source]
        target = ids[relation.target].get_indexer(self.ends[1]).astype(np.int32)[self.rows.target]
        self.rows = rows = replace(self.rows, source=source, target=target)
        edges = (_one_way(rows, relation) if relation.symmetric else rows).merged(relation.repeats)
        self.tally.read += len(rows)
        self.tally.loaded, self.tally.merged = len(edges), len(rows) - len(edges)
        return edges


def read_edges(
    rows: Rows,
    spec: RelationSpec,
    listed: Mapping[str, Listed],
    *,
    describes: Sequence[bool],
    integers: Collection[str],
    spare: Sequence[str] | bool,
    neighbours: Neighbours,
) -> Draft:
    """`describes` says of each end whether these are its node file's rows, where the other may be empty.

    `integers` are the node types whose ids are whole numbers.
    `spare` names further columns to keep, or says whether to choose some.
    """
    ends = (spec.source, spec.target)
    lists = [len(end.column) == 1 and rows.spread(end.column[0], end.split) for end in ends]
    optional = [lists[at] or describes[1 - at] for at in (0, 1)]
    coded = {
        at: _end(rows, ends[at], optional[at], ends[at].node in integers)
        for at in sorted((0, 1), key=lambda at: not optional[at])
    }
    weight = time = None
    if spec.weight and spec.repeats != "count":
        weight = weights(rows.text(spec.weight), rows.numbers(spec.weight))
        unread = np.isnan(weight)
        if spec.empty_weight == "keep":
            unread &= (rows.text(spec.weight) != "").to_numpy()
        rows.require(unread, spec.weight, "bad value", "a number")
    if spec.time:
        time = times(rows.text(spec.time), rows.place, spec.time_format)
        rows.require(np.isnan(time), spec.time, "bad value", "a date or a time (see `time_format`)")
    for at, end in enumerate(ends):
        if end.node in listed and end.unlisted != "add":
            _reject_unlisted(rows, end, *coded[at], listed[end.node])

    kept = {str(label): cells for label, cells in _kept_columns(rows, spec, spare).items()}
    # A dump brings its own, and appended rows keep the columns that the stored ones have.
    if not rows.has(PROVENANCE[0]) and (isinstance(spare, bool) or PROVENANCE[0] in spare):
        kept |= provenance(rows, spec, neighbours, integers)
    columns = {label: _shared_text(cells) for label, cells in kept.items()}
    edges = Edges(coded[0][0], coded[1][0], weight, time, columns)
    if not rows.good.all():
        edges = edges.take(rows.good)
    _note_duplicates(rows, edges, spec)
    source, source_ids = _used(edges.source, coded[0][1])
    target, target_ids = _used(edges.target, coded[1][1])
    return Draft(replace(edges, source=source, target=target), (source_ids, target_ids), rows.tally, rows.files)


def _end(rows: Rows, end: End, optional: bool, integers: bool) -> tuple[Array, pd.Index]:
    ids = rows.ids(end.column, optional, integers)
    if end.bins is None:
        codes, distinct = ids.factorize()
        return codes.astype(np.int32), distinct
    values = rows.numbers(end.column[0])
    rows.require(np.isnan(values), end.column[0], "bad value", "a number")
    cuts = np.array(end.bins)
    if isinstance(end.bins, int):
        known = values[rows.good] if rows.good.any() else np.zeros(1)
        cuts = np.unique(np.quantile(known, np.arange(1, end.bins) / end.bins, method="higher"))
    marks = [np.format_float_positional(cut, trim="-") for cut in cuts]
    bands = [f"<{marks[0]}", *map("..".join, zip(marks, marks[1:], strict=False)), f">={marks[-1]}"]  # noqa: RUF007
    return np.searchsorted(cuts, values, side="right").astype(np.int32), pd.Index(bands, dtype="str")


def _reject_unlisted(rows: Rows, end: End, codes: Array, ids: pd.Index, listed: Listed) -> None:
    absent = listed.texts.index.get_indexer(ids) < 0
    if not absent.any():
        return
    skip, cells = end.unlisted == "skip", pd.Series(ids.take(codes))
    fallen = absent & ids.isin(listed.rejected)
    rows.reject(fallen[codes], "unlisted", f"has a bad row of its own in {listed.file}", cells, skip)
    message = f"is no {end.node} in {listed.file}" + ("" if len(listed.texts) else ", which lists none")
    if not skip:
        known, strangers = listed.texts.index, ids[absent]
        twins = known[folded(known).isin(folded(strangers))]
        if len(twins):
            stranger = strangers[folded(strangers) == folded(twins[:1])[0]][0]
            hint = f", which spells {stranger[:60]!r} as {twins[0][:60]!r}. {cure(end.node, stranger, twins[0])}"
            rows.reject((absent & folded(ids).isin(folded(twins)))[codes], "unlisted", message + hint, cells)
        message += ' (to allow that, set unlisted = "add" or "skip" on this end)'
    rows.reject(absent[codes], "unlisted", message, cells, agreed=skip)


def _used(codes: Array, ids: pd.Index) -> tuple[Array, pd.Index]:
    """Without the ids that only rejected rows named."""
    used = np.bincount(codes, minlength=len(ids)) > 0
    return (codes, ids) if used.all() else ((np.cumsum(used) - 1).astype(np.int32)[codes], ids[used])


def _kept_columns(rows: Rows, spec: RelationSpec, spare: Sequence[str] | bool) -> dict[Column, pd.Series]:
    first = rows.tables[0]

    if not isinstance(spare, bool):
        labels: list[Column] = [int(n) if n.isdecimal() and not rows.has(n) else n for n in spare]
        blank = pd.Series("", index=range(len(rows.good)), dtype="str")
        return {label: rows.text(label) if rows.has(label) else blank for label in labels}
    if spec.columns is not None or not spare:
        return {column: rows.text(column) for column in spec.columns or ()}
    claimed = {first.position(column) for column in spec.needed} | first.lists
    kept = {}
    for at, label in enumerate(first.labels):
        usable = at not in claimed and not name_problem(str(label)) and rows.has(label)
        if usable and first.cells[at].iloc[:1000].nunique() <= _FEW_VALUES:
            cells = rows.text(label)
            if 2 <= cells[rows.good].nunique() <= _FEW_VALUES:
                kept[label] = cells
    return kept


def _shared_text(cells: pd.Series) -> Array:
    """Text as objects, with one string for each distinct value."""
    codes, distinct = cells.factorize()
    return distinct.to_numpy(object)[codes]


def _note_duplicates(rows: Rows, edges: Edges, spec: RelationSpec) -> None:
    keys = np.sort(edges.keys)
    repeated = keys[1:][keys[1:] == keys[:-1]][:1000]
    if len(repeated):
        keys = edges.keys
        involved = np.flatnonzero(pd.Series(keys).isin(repeated))
        again = np.flatnonzero(rows.good)[involved[pd.Series(keys[involved]).duplicated().to_numpy()]]
        message = f'this {spec.type} pair is listed again, and merged by repeats = "{spec.repeats}"'
        rows.note(again, "duplicate", lambda at: message)


def _one_way(rows: Edges, relation: Relation) -> Edges:
    """Every row from its lower end. A row that mirrors another is the same event, and goes."""
    backward = rows.source > rows.target
    low, high = np.minimum(rows.source, rows.target), np.maximum(rows.source, rows.target)
    rows = replace(rows, source=low, target=high)
    if relation.repeats == "latest" and rows.time is None:
        return rows
    facts = {"pair": pair_keys(low, high), "weight": rows.weight, "time": rows.time}
    events = pd.DataFrame({key: values for key, values in facts.items() if values is not None})
    events["nth"] = events.assign(backward=backward).groupby([*events.columns, "backward"], dropna=False).cumcount()
    return rows.take(~events.duplicated(keep="last").to_numpy())
