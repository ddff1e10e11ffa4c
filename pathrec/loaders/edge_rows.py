"""From the rows of a relation's files to its edges."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.edges import Edges, pair_keys
from pathrec.graph_schema.schema import BASKET, PROVENANCE, Relation
from pathrec.loaders.ledger import file_digests
from pathrec.loaders.manifest import End, RelationSpec
from pathrec.loaders.node_rows import Listed
from pathrec.loaders.provenance import Siblings, provenance
from pathrec.loaders.report import Tally
from pathrec.loaders.rows import Rows
from pathrec.loaders.specs import name_problem
from pathrec.loaders.stored import Forgotten, Stored
from pathrec.loaders.table import Column
from pathrec.loaders.text import Budget
from pathrec.loaders.values import banded, cure, first_cuts, folded, quantile_cuts, weights

log = logging.getLogger(__name__)

# A spare column with up to this many values is kept on the edges: it may name a split.
FEW_VALUES = 20
SPLIT = "split"  # the column that says which of a relation's `splits` holds an edge


@dataclass
class EdgeRows:
    """A relation's good rows. Their ends are numbered by the ids in `ends`, until all nodes are known."""

    rows: Edges
    ends: tuple[pd.Index, pd.Index]
    tally: Tally
    files: str
    origins: Array  # each row's place in `file_names`
    file_names: list[str]
    digests: dict[str, str]  # by file
    run_lengths: Array | None  # how many equal rows each stands for, if any stands for several
    names: dict[int, pd.Series]  # by id, for each end that has a column of names

    def count(self, which: Array | slice = slice(None)) -> int:
        """Of the files' rows."""
        return len(self.origins[which]) if self.run_lengths is None else int(self.run_lengths[which].sum())

    def naming(self, relation: Relation, test: Callable[[str, pd.Index], Array]) -> Array:
        """The rows with an end whose node type and id pass a test."""
        sources, targets = test(relation.source, self.ends[0]), test(relation.target, self.ends[1])
        return sources[self.rows.source] | targets[self.rows.target]

    def coming_from(self, files: Collection[str]) -> Array:
        return np.array([name in files for name in self.file_names], bool)[self.origins]

    def remove(self, going: Array) -> None:
        """Take rows out, with the ids that no other row names."""
        if going.any():
            self.rows, self.origins = self.rows.take(~going), self.origins[~going]
            self.run_lengths = None if self.run_lengths is None else self.run_lengths[~going]
        source, source_ids = _used(self.rows.source, self.ends[0])
        target, target_ids = _used(self.rows.target, self.ends[1])
        self.rows, self.ends = replace(self.rows, source=source, target=target), (source_ids, target_ids)

    def blank_provenance(self, main: Relation, forgotten: Forgotten) -> None:
        """A side edge stays when the user or item of its row is forgotten, but no longer tells whose it was."""
        columns, going = dict(self.rows.columns), np.zeros(len(self.rows), bool)
        for node_type, column in zip((main.source, main.target), PROVENANCE, strict=False):
            codes, ids = pd.factorize(columns[column])
            going |= forgotten.marks(node_type, ids)[codes]
        columns |= {column: np.where(going, "", columns[column]) for column in PROVENANCE}
        self.rows = replace(self.rows, columns=columns)

    def edges(self, relation: Relation, ids: Mapping[str, pd.Index]) -> Edges:
        source = ids[relation.source].get_indexer(self.ends[0]).astype(np.int32)[self.rows.source]
        target = ids[relation.target].get_indexer(self.ends[1]).astype(np.int32)[self.rows.target]
        self.rows = rows = replace(self.rows, source=source, target=target)
        rule, lengths = relation.repeats, self.run_lengths
        if relation.symmetric:
            rows, kept = _one_way(rows, self.origins, lengths, relation)
            rows, lengths = rows.take(kept), None if lengths is None else lengths[kept]
        keeps_events = rows.time is not None or PROVENANCE[0] in rows.columns or BASKET in rows.columns
        if lengths is not None and rule == "count" and not keeps_events:
            rows, rule = replace(rows, weight=lengths.astype(np.float64)), "sum"  # no event is kept
        elif lengths is not None:
            files = [Path(name) for name in self.file_names]
            budget = Budget(files[0], sum(file.stat().st_size for file in files if file.is_file()), tight=True)
            budget.spend(cells=self.count() * (2 + len(rows.columns)))
            rows = rows.take(np.repeat(np.arange(len(rows)), lengths))
        edges = rows.merged(rule)
        self.tally.loaded += len(edges)
        self.tally.merged += self.count() - len(edges)
        return edges


def read_edges(
    rows: Rows,
    spec: RelationSpec,
    listed: Mapping[str, Listed | None],
    *,
    describes: Sequence[bool],
    integers: Collection[str],
    spare: Sequence[str] | bool,
    neighbours: Siblings,
    stored: Stored | None,
    forgotten: Forgotten | None,
) -> EdgeRows:
    """`listed` has the node types that have a file: None if this append does not read it.

    `describes` says of each end whether these are its node file's rows, where the other may be empty.
    `integers` are the node types whose ids are whole numbers.
    `spare` names further columns to keep, or says whether to choose some.
    """
    ends = (spec.source, spec.target)
    lists = [len(end.column) == 1 and rows.spread(end.column[0], end.split) for end in ends]
    optional = [lists[at] or describes[1 - at] for at in (0, 1)]
    coded = {
        at: _end(rows, ends[at], optional[at], ends[at].node in integers and not ends[at].key, stored)
        for at in sorted((0, 1), key=lambda at: not optional[at])
    }
    coded |= {at: _by_key(rows, end, *coded[at], listed.get(end.node)) for at, end in enumerate(ends) if end.key}
    weight = time = None
    if spec.weight and spec.repeats != "count":
        weight = weights(rows.text(spec.weight), rows.numbers(spec.weight))
        _require_values(rows, weight, spec.weight, "a number", "weight", spec.empty_weight)
        weight = np.where(np.isin(weight, spec.unrated), np.nan, weight) if spec.unrated else weight
    if spec.order:
        time = rows.times(spec)
        expected = "a date or a time (see `time_format`)" if spec.time else "a number"
        _require_values(rows, time, spec.order, expected, "time", spec.empty_time)
    read = rows.good.copy()
    for at, end in enumerate(ends):
        if end.node in listed and end.unlisted != "add":
            absent = _absent(end.node, coded[at][1], listed[end.node], stored, forgotten)
            _reject_unlisted(rows, end, *coded[at], absent, listed[end.node], appended=stored is not None)

    kept = {str(label): cells for label, cells in _kept_columns(rows, spec, spare).items()}
    if any(table.part for table in rows.tables):
        kept[SPLIT] = pd.Series(np.repeat([t.part for t in rows.tables], list(map(len, rows.tables))), dtype="str")
    # A dump brings its own, and appended rows keep the columns that the stored ones have.
    if not rows.has(PROVENANCE[0]) and (isinstance(spare, bool) or PROVENANCE[0] in spare):
        kept |= provenance(rows, spec, neighbours, integers)
    if spec.basket:
        kept[BASKET] = rows.text(spec.basket)
        time = None if time is None else _basket_times(time, coded[0][0], kept[BASKET], read)
    for at, end in enumerate(ends):
        rows.note_ids(end.node, *coded[at])
    for main in neighbours.interactions[:1] if PROVENANCE[0] in kept else ():
        for end, column in zip((main.source, main.target), PROVENANCE, strict=False):
            rows.note_ids(end.node, *kept[column].factorize())
    columns = {label: _shared_text(cells) for label, cells in kept.items()}
    edges, ids = Edges(coded[0][0], coded[1][0], weight, time, columns), (coded[0][1], coded[1][1])
    names = [table.file for table in rows.tables]
    origins = np.repeat(
        np.arange(len(names), dtype=np.min_scalar_type(len(names))), [len(table) for table in rows.tables]
    )
    # With the unlisted rows, or a file would seem another once their nodes have been appended.
    digests = file_digests(rows, spec, edges, ids, read)
    shown = {at: _last_names(rows, end.name, *coded[at]) for at, end in enumerate(ends) if end.name}
    draft = EdgeRows(edges, ids, rows.tally, rows.files, origins, names, digests, rows.run_lengths, shown)
    draft.remove(~rows.good)
    _note_duplicates(rows, draft.rows, spec)
    return draft


def _end(rows: Rows, end: End, optional: bool, integers: bool, stored: Stored | None) -> tuple[Array, pd.Index]:
    ids = rows.ids(end.column, optional, integers)
    if end.bins is None:
        codes, distinct = ids.factorize()
        return codes.astype(np.int32), distinct
    values = rows.numbers(end.column[0])
    rows.require(np.isnan(values), end.column[0], "bad value", "a number")
    if not isinstance(end.bins, int):
        return banded(values, np.array(end.bins))
    cuts = first_cuts(stored.bands(rows.tally.part, end.node) if stored else ())
    return banded(values, cuts if len(cuts) else quantile_cuts(values[rows.good], end.bins))


def _require_values(rows: Rows, values: Array, column: Column, expected: str, key: str, if_empty: str) -> None:
    unread = np.isnan(values) & (rows.text(column) != "").to_numpy() if if_empty == "keep" else np.isnan(values)
    rows.require(unread, column, "bad value", expected, f' (to load such rows, set empty_{key} = "keep")')


def _last_names(rows: Rows, column: Column, codes: Array, ids: pd.Index) -> pd.Series:
    names = rows.text(column)
    given = rows.good & (names != "").to_numpy()
    last = names[given].groupby(codes[given]).last()
    return last.set_axis(ids[last.index])


def _by_key(rows: Rows, end: End, codes: Array, keys: pd.Index, listed: Listed | None) -> tuple[Array, pd.Index]:
    """From the values of another column of the node type's file to the nodes' own ids."""
    if listed is None:
        raise InputError(f"{rows.tally.part} names {end.node} nodes by `key`, which needs their file. Give it too.")
    known = listed.texts[end.key].drop_duplicates(keep=False)
    ids = pd.Series(known.index, known.array).reindex(keys, fill_value="")
    message = f"is the {end.key} of no {end.node} in {listed.file}, or of several"
    rows.reject((ids == "").to_numpy()[codes], "unlisted", message, pd.Series(keys.take(codes)), end.unlisted == "skip")
    places, distinct = ids.factorize()
    return places.astype(np.int32)[codes], distinct


def _basket_times(time: Array, users: Array, baskets: pd.Series, read: Array) -> Array:
    """A basket is one moment: its lines take the time of the first, so that no cut in time parts them."""
    keys = pair_keys(users, baskets.factorize()[0])
    first = pd.Series(np.where(read, time, np.nan)).groupby(keys).transform("min")
    return np.where(baskets == "", time, first)


def _absent(
    node_type: str, ids: pd.Index, listed: Listed | None, stored: Stored | None, forgotten: Forgotten | None
) -> Array:
    """Which ids are neither listed nor stored. An append leaves out the forgotten ones later, and says so."""
    absent = listed.texts.index.get_indexer(ids) < 0 if listed else np.ones(len(ids), bool)
    if stored:
        absent[absent] = ~stored.holds(node_type, ids[absent])
    if stored and forgotten:
        absent &= ~(forgotten.marks(node_type, ids) | forgotten.readmits(node_type, ids))
    return absent


def _reject_unlisted(
    rows: Rows, end: End, codes: Array, ids: pd.Index, absent: Array, listed: Listed | None, appended: bool
) -> None:
    if not absent[codes[rows.good]].any():
        return
    if listed is None and "unlisted" not in end.model_fields_set:
        # A day's events bring new users, and this append was given no file that could list them.
        new = ids[np.unique(codes[rows.good & absent[codes]])]
        log.warning(f"{rows.files} adds {len(new):,} {end.node} nodes that no file lists, such as {new[0][:60]!r}.")
        return
    skip, cells = end.unlisted == "skip", pd.Series(ids.take(codes))
    message = f"is no {end.node} in the data set"
    if listed:
        fallen = absent & ids.isin(listed.rejected)
        rows.reject(fallen[codes], "unlisted", f"has a bad row of its own in {listed.file}", cells, skip)
        alone = f"is no {end.node} in {listed.file}" + ("" if len(listed.texts) else ", which lists none")
        message = f"{message} or in {listed.file}" if appended else alone
    if not skip:
        known, unknown_ids = listed.texts.index if listed else ids[:0], ids[absent]
        twins = known[folded(known).isin(folded(unknown_ids))]
        if len(twins):
            unknown_id = unknown_ids[folded(unknown_ids) == folded(twins[:1])[0]][0]
            hint = f", which spells {unknown_id[:60]!r} as {twins[0][:60]!r}. {cure(end.node, unknown_id, twins[0])}"
            rows.reject((absent & folded(ids).isin(folded(twins)))[codes], "unlisted", message + hint, cells)
        message += ' (to allow that, set unlisted = "add" or "skip" on this end)'
    rows.reject(absent[codes], "unlisted", message, cells, agreed=skip)


def _used(codes: Array, ids: pd.Index) -> tuple[Array, pd.Index]:
    """Without the ids that no row has."""
    used = np.bincount(codes, minlength=len(ids)) > 0
    return (codes, ids) if used.all() else ((np.cumsum(used) - 1).astype(np.int32)[codes], ids[used])


def _kept_columns(rows: Rows, spec: RelationSpec, spare: Sequence[str] | bool) -> dict[Column, pd.Series]:
    if not isinstance(spare, bool):
        labels: list[Column] = [int(n) if n.isdecimal() and not rows.has(n) else n for n in spare]
        blank = pd.Series("", index=range(len(rows.good)), dtype="str")
        return {label: rows.text(label) if rows.has(label) else blank for label in labels}
    if spec.columns is not None or not spare or spec.lists:
        return {column: rows.text(column) for column in spec.columns or ()}
    first = rows.tables[0]
    claimed = {first.position(column) for column in spec.needed} | first.lists
    kept = {}
    for at, label in enumerate(first.labels):
        usable = at in first.cells and at not in claimed and not name_problem(str(label)) and rows.has(label)
        if usable and first.cells[at].iloc[:1000].nunique() <= FEW_VALUES:
            cells = rows.text(label)
            if 2 <= cells[rows.good].nunique() <= FEW_VALUES:
                kept[label] = cells
    return kept


def _shared_text(cells: pd.Series) -> Array:
    """Text as objects, with one string for each distinct value."""
    codes, distinct = cells.factorize()
    return distinct.to_numpy(object)[codes]


def _note_duplicates(rows: Rows, edges: Edges, spec: RelationSpec) -> None:
    keys = edges.keys
    keys.sort()
    repeated = keys[1:][keys[1:] == keys[:-1]][:1000]
    if len(repeated):
        keys = edges.keys
        involved = np.flatnonzero(pd.Series(keys).isin(repeated))
        again = np.flatnonzero(rows.good)[involved[pd.Series(keys[involved]).duplicated().to_numpy()]]
        message = f'this {spec.type} pair is listed again, and merged by repeats = "{spec.repeats}"'
        rows.note(again, "duplicate", lambda at: message)


def _one_way(rows: Edges, origins: Array, run_lengths: Array | None, relation: Relation) -> tuple[Edges, Array]:
    """Every row from its lower end, and which are events: all, unless their file lists each in both directions."""
    way = np.sign(rows.target - rows.source) * (1 if run_lengths is None else run_lengths)
    low, high = np.minimum(rows.source, rows.target), np.maximum(rows.source, rows.target)
    rows = replace(rows, source=low, target=high)
    if relation.repeats == "latest" and rows.time is None:
        return rows, np.ones(len(rows), bool)
    facts = {"file": origins, "pair": pair_keys(low, high), "weight": rows.weight, "time": rows.time}
    events = pd.DataFrame({key: values for key, values in facts.items() if values is not None})
    surplus = events.assign(way=way).groupby(list(events), dropna=False, sort=False)["way"].transform("sum")
    return rows, (way >= 0) | np.isin(origins, origins[surplus.to_numpy() != 0])
