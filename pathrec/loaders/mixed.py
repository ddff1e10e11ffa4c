"""Files that mix several types of node or relation, cut into a plain section of the manifest for each type."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError, choices
from pathrec.loaders import limits
from pathrec.loaders.inputs import Inputs
from pathrec.loaders.manifest import End, FileSpec, Manifest, NodeFile, NodeSpec, RelationSpec
from pathrec.loaders.report import Report
from pathrec.loaders.rows import Rows
from pathrec.loaders.specs import name_problem
from pathrec.loaders.stored import Forgotten, Stored
from pathrec.loaders.table import Column, Table
from pathrec.loaders.values import folded

log = logging.getLogger(__name__)

Spec = TypeVar("Spec", bound=FileSpec)


def node_type_name(cell: str) -> str:
    """The first label of Movie;Sequel or :Movie:Sequel, or the prefix of Gene::9021."""
    label = (cell.split(":")[1] if cell.startswith(":") else re.split("[;\x1f]|::", cell)[0]).strip().replace(":", "_")
    return f"Type{label}" if label.isdecimal() else label  # a number alone could not stand in a path


def relation_type_name(cell: str) -> str:
    return f"TYPE_{cell}" if cell.isdecimal() else cell


class _Group(NamedTuple):
    """The rows of a section that have one type of relation, between two types of node."""

    name: str
    source: str
    target: str
    tables: list[Table]


@dataclass
class Unmixer:
    manifest: Manifest
    inputs: Inputs
    report: Report
    stored: Stored | None
    forgotten: Forgotten | None
    only_given: bool  # whether only the files that the caller supplied are read

    def plain(self) -> Manifest:
        """The manifest with one type in each section. Its new sections read rows that `inputs` now holds."""
        nodes = dict(self.manifest.nodes)
        for listing in self.manifest.node_files:
            if self._is_read(listing.title, listing):
                nodes |= dict(self._node_types(listing, nodes))
        sections = [s for s in self.manifest.relations if not s.is_mixed or self._is_read(s.title, s)]
        groups = [self._groups(spec, nodes) if spec.is_mixed else [] for spec in sections]
        shapes = {(g.name, g.source, g.target) for own in groups for g in own}
        shapes |= {(s.type, s.source.node, s.target.node) for s in sections if not s.is_mixed}
        uses = Counter(name for name, _, _ in shapes)
        relations = []
        for spec, own in zip(sections, groups, strict=True):
            self._check_symmetric(spec, own)
            relations += [self._relation(spec, g, uses[g.name] > 1) for g in own] if spec.is_mixed else [spec]
            nodes |= {end: NodeSpec() for group in own for end in (group.source, group.target) if end not in nodes}
        return self.manifest.model_copy(update={"nodes": nodes, "node_files": [], "relations": relations})

    def _is_read(self, name: str, spec: FileSpec) -> bool:
        return not self.only_given or self.inputs.is_given(name, spec)

    def _section(self, spec: Spec, tables: list[Table], **keys: Any) -> Spec:
        """A copy that reads just these rows, which are selected and joined already."""
        done = {"file": (self.inputs.hold(tables),), "where": {}, "join": (), "header": tables[0].header is not None}
        return spec.model_copy(update=done | keys)

    def _node_types(self, listing: NodeFile, nodes: Mapping[str, NodeSpec]) -> Iterator[tuple[str, NodeSpec]]:
        rows = Rows(listing.title, self.inputs.tables(listing.title, listing), listing, self.report)
        kinds = _names(rows, listing.type_column, node_type_name)
        for (name,), tables in sorted(self._cut(rows, [kinds]), key=lambda group: group[0]):
            declared = nodes.get(name, NodeSpec())
            if declared.file or declared.id:
                raise InputError(
                    f"{rows.files} lists {name} nodes, and so does another section of the manifest. "
                    "List both files in one `file`, or leave some rows out with `where`."
                )
            kept = {
                key: one for key, one in listing.properties.items() if _is_filled(tables, one.column or key, listing)
            }
            own = {key: getattr(declared, key) for key in declared.model_fields_set & {"letter", "features", "id_type"}}
            yield name, self._section(listing, tables, properties=kept, **own)

    def _groups(self, spec: RelationSpec, nodes: Mapping[str, NodeSpec]) -> list[_Group]:
        """The largest first."""
        rows = Rows(spec.title, self.inputs.tables(spec.title, spec), spec, self.report)
        if spec.type_column:
            names = _names(rows, spec.type_column, relation_type_name)
        else:
            names = np.full(len(rows.good), spec.type, object)
        ends = [self._end_types(rows, end, nodes) for end in (spec.source, spec.target)]
        for end, kinds in zip((spec.source, spec.target), ends, strict=True):
            for kind in filter(None, pd.unique(kinds)) if not rows.good.all() else ():
                rows.note_ids(kind, *rows.named_ids(end.column, False).factorize())
        groups = [_Group(name, one, other, tables) for (name, one, other), tables in self._cut(rows, [names, *ends])]
        if not groups and not self.stored and not self.report.bad_rows:
            raise InputError(f"There are no rows in {rows.files}. Check the export{' and `where`' * bool(spec.where)}.")
        return sorted(groups, key=lambda group: (-sum(map(len, group.tables)), group[:3]))

    def _end_types(self, rows: Rows, end: End, nodes: Mapping[str, NodeSpec]) -> Array:
        if end.node:
            return np.full(len(rows.good), end.node, object)
        if end.node_column:
            return _names(rows, end.node_column, node_type_name)
        cells = rows.ids(end.column)
        codes, ids = cells.factorize()
        holders = self._holders(ids, nodes)
        if holders.columns.empty:
            raise InputError(
                f"An end of {rows.tally.part} has no `node`, and there is no file of nodes to look its ids up in. "
                'Name the node type, as in { node = "User", column = 1 }.'
            )
        counts = holders.sum(axis=1).to_numpy()
        cure = 'is in no file of nodes (to allow that, set unlisted = "skip" on this end)'
        rows.reject((counts == 0)[codes], "unlisted", cure, cells, agreed=end.unlisted == "skip")
        if (counts > 1).any():
            both = " and ".join(holders.columns[holders.iloc[int(counts.argmax())]][:2])
            cure = f"is the id of several types, such as {both}. Give this end a `node` or a `node_column`"
            rows.reject((counts > 1)[codes], "unlisted", cure, cells)
        return holders.columns.to_numpy(object)[holders.to_numpy().argmax(axis=1)][codes]

    def _holders(self, ids: pd.Index, nodes: Mapping[str, NodeSpec]) -> pd.DataFrame:
        """For each id and node type, whether the type has that id."""
        found = {}
        for name, spec in nodes.items():
            if spec.id and self.inputs.sources(name, spec) and self._is_read(name, spec):
                rows = Rows(name, self.inputs.tables(name, spec, again=True), spec, Report(""))
                found[name] = ids.isin(rows.named_ids(spec.id, spec.id_type == "int")[rows.good])
        for name in self.stored.schema.node_types if self.stored else ():
            assert self.stored
            gone = self.forgotten.marks(name, ids) if self.forgotten else False
            found[name] = found.get(name, False) | self.stored.holds(name, ids) | gone
        return pd.DataFrame(found, index=ids, dtype=bool)

    def _cut(self, rows: Rows, keys: list[Array]) -> Iterator[tuple[tuple[str, ...], list[Table]]]:
        """The good rows of each combination of keys. They keep their file and line."""
        good = np.flatnonzero(rows.good)
        frame = pd.DataFrame({at: key[good] for at, key in enumerate(keys)})
        groups = frame.groupby(list(frame), sort=False)
        if groups.ngroups > limits.TYPES:
            raise InputError(
                f"{rows.files} holds {groups.ngroups:,} types, past the limit of {limits.TYPES:,}. "
                "Check that the column of types is the right one."
            )
        if not rows.tally.read and not rows.tally.ignored:
            self.report.parts.remove(rows.tally)
        for places in groups.indices.values():
            yield tuple(frame.iloc[places[0]]), [replace(table, broken=()) for table in rows.taken(good[places])]

    def _check_symmetric(self, spec: RelationSpec, groups: list[_Group]) -> None:
        names, is_whole = [group.name for group in groups], not (self.stored or self.report.bad_rows)
        for name in spec.symmetric if isinstance(spec.symmetric, tuple) and is_whole else ():
            if name not in names:
                raise InputError(f"`symmetric` names {name!r}, which {spec.title} lacks. {choices(name, names)}")

    def _relation(self, spec: RelationSpec, group: _Group, ambiguous: bool) -> RelationSpec:
        """A relation has one pair of node types, so a name that has several gets them added."""
        held = self.stored.schema.relations if self.stored else {}
        name = f"{group.name}_{group.source}_{group.target}"
        if group.name in held:
            ambiguous = (held[group.name].source, held[group.name].target) != group[1:3]
        name = name if ambiguous or name in held else group.name
        listed = group.name in spec.symmetric if isinstance(spec.symmetric, tuple) else spec.symmetric
        keys: dict[str, Any] = {
            "type": name,
            "source": spec.source.model_copy(update={"node": group.source}),
            "target": spec.target.model_copy(update={"node": group.target}),
            "symmetric": listed and group.source == group.target,
            "columns": [column for column in spec.columns or () if _is_filled(group.tables, column, spec)],
        }
        # In one file for all relations, most have no use for some columns.
        if spec.weight and not (held[name].weight if name in held else _is_filled(group.tables, spec.weight, spec)):
            keys |= {"weight": None, "bins": None, "feedback": None, "repeats": "latest"}
        if spec.order and not (held[name].timed if name in held else _is_filled(group.tables, spec.order, spec)):
            keys |= {"time": None, "position": None}
        return self._section(spec, group.tables, **keys)


def _is_filled(tables: list[Table], column: Column, spec: FileSpec) -> bool:
    return not all(table[column].isin(["", *spec.missing]).all() for table in tables)


def _names(rows: Rows, column: Column, naming: Callable[[str], str]) -> Array:
    """The type that each row names. Rows that name none go."""
    codes, cells = rows.text(column).factorize()
    names = np.array([naming(cell) for cell in cells], object)
    unfit = np.array([name_problem(name) is not None for name in names], bool)
    expected = f"a name of up to {limits.NAME_LENGTH} characters, without backticks and backslashes"
    rows.require(unfit[codes], column, "bad value", expected)
    distinct = pd.Index(pd.unique(names[~unfit]), dtype="str")
    if (alike := folded(distinct).duplicated(keep=False)).any():
        one, other = distinct[folded(distinct) == folded(distinct[alike])[0]][:2]
        log.warning(f"{one!a} and {other!a} in {rows.files} are two types. If they are one, spell them the same.")
    return np.where(unfit, "", names)[codes]
