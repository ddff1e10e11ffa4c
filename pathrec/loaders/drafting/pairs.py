"""From tables of pairs to relations: events, lists, and the edges of a graph."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pathrec.errors import InputError
from pathrec.graph_schema.where import Where
from pathrec.loaders import limits, words
from pathrec.loaders.drafting.ends import Ends, beside, named_ends, triple_ends
from pathrec.loaders.drafting.exports import Export
from pathrec.loaders.drafting.fields import SUPPORT, Field
from pathrec.loaders.drafting.joins import Listing
from pathrec.loaders.drafting.links import End, Links
from pathrec.loaders.drafting.measures import Measures, event_field
from pathrec.loaders.drafting.nodes import NodeDrafter
from pathrec.loaders.edge_rows import FEW_VALUES
from pathrec.loaders.lists import POSITION
from pathrec.loaders.manifest_text import Section
from pathrec.loaders.mixed import relation_type_name


class _Candidate(NamedTuple):
    """A relation that models could learn from."""

    rank: tuple[Any, ...]
    confidence: float
    section: Section
    export: Export


class PairDrafter:
    def __init__(self, links: Links, nodes: NodeDrafter) -> None:
        self._links, self._nodes, self._draft = links, nodes, links.draft
        self._candidates: list[_Candidate] = []
        self._typed: list[tuple[Export, Ends, Field, Section]] = []

    def add(self, export: Export, fields: Ends) -> None:
        source, target = self._links.both_ends(export, fields)
        fields = source.field, target.field
        spare = [field for field in export.fields if field not in (*fields, source.kinds, target.kinds)]
        if export.lists:
            self._add_lists(export, source, target)
        elif source.node == target.node or not (source.node and target.node):
            self._add_edges(export, source, target, spare)
        elif tags := [field for field in spare if _is_tag(field) and self._candidates]:
            self._nodes.add_attribute(export, target, tags[0])
            for field in export.fields:
                self._draft.leave_out(field, "who gave a tag, and when, matters less than the tag")
        elif fields in (named_ends(export), triple_ends(export)) and _types_of(export, source, target, spare):
            is_log = not named_ends(export) and event_field(spare)
            (self._add_events if is_log else self._add_edges)(export, source, target, spare)
        elif types := next((field for field in spare if field.is_text and field.says(words.RELATIONS)), None):
            self._add_edges(export, source, target, spare, types)
        else:
            self._add_events(export, source, target, spare)

    def _propose(self, section: Section, export: Export, source: End, target: End, rows: int) -> None:
        confidence = words.confidence(section.keys.get("type", ""))
        roles = [words.role_of(end.node) for end in (source, target)]
        usual = roles[0] is words.USERS, roles[1] is words.ITEMS
        rank = (
            source.node != target.node or not source.node,
            *usual,
            bool(export.splits),
            _is_rated(section),
            confidence,
            rows,
        )
        self._candidates.append(_Candidate(rank, confidence, section, export))

    def _add_events(self, export: Export, source: End, target: End, spare: list[Field]) -> None:
        event = event_field(spare)
        kinds = event.cells.str.lower() if event else None
        for value in sorted(event.distinct.str.lower().unique()) if event else [None]:
            rows = np.ones(len(export.table), bool) if kinds is None else (kinds == value).to_numpy()
            name = words.relation_name(value or " ".join(export.name_words))
            section = self._links.relate(name or "INTERACTED", export, source, target, splits=True)
            if event:
                section.set("where", {event.label: value}, "guess: one relation for each kind of event")
                self._draft.use(event, "the kind of event")
            others = [field for field in spare if field is not event]
            rates = words.THINGS.isdisjoint(words.nouns(source.node))
            Measures(self._draft, section, export, (source.field, target.field), others, rows, rates).describe(True)
            quantity = any(f.says({"quantity", "qty"}) and f.label == section.keys.get("weight") for f in spare)
            better = "RATED" if _is_rated(section) else "BOUGHT" * (not name and (quantity or "basket" in section.keys))
            if better and not event and self._draft.relation_name(better, "") == better:
                section.keys["type"] = better
            self._propose(section, export, source, target, int(rows.sum()))
        if not (export.has_words or target.reference or any(self._links.hints_from_name(export))):
            section.comments["symmetric"] = "If both columns hold one type of node, give both ends the same `node`."
        self._add_dependants(export, source, target, [field for field in spare if not self._draft.is_used(field)])

    def _add_dependants(self, export: Export, source: End, target: End, spare: list[Field]) -> None:
        """A wide table of events also says things about its items and users: those that the id fixes."""
        for end, other in ((target, source), (source, target)):
            fields = []
            for field in (field for field in spare if field.role in (None, end.field.role) or field.is_id):
                is_hinted = field.says(words.NAMES | words.CATEGORIES | {"description"})
                is_price = end is target and field.is_number and field.says(words.PRICES) and not field.says({"total"})
                if is_price or field.determined_by(end.field) >= (1 if is_hinted else SUPPORT):
                    fields.append(field)
                elif end is target and _is_tag(field):
                    self._nodes.add_attribute(export, end, field)
            spare = [field for field in spare if field not in fields]
            if fields and not end.field.list_mark:
                # The rows that the interactions reject should not be rejected once more for each of these.
                gaps = [one.field for one in (end, other) if one.field.filled < 1]
                where = " and ".join(f"`{field.label}` != ''" for field in gaps) or None
                self._nodes.describe(Listing(export, end.field, end.node), fields, where)
        for field in (field for field in spare if len(field.distinct) > 1):
            if field.is_unique and (field.is_id or field.kind == "int"):
                self._draft.leave_out(field, "it only tells the rows apart")
            self._draft.leave_out(field, f"neither the {source.node} nor the {target.node} fixes its value")

    def _add_lists(self, export: Export, source: End, target: End) -> None:
        owners, entries, positions = export.columns
        if entries.is_time:
            raise InputError(f"{export} holds times. With its sequences, use `load --preset timed-sequences`.")
        name = words.relation_name(" ".join(export.name_words))
        is_trait = words.role_of(source.node) is words.ITEMS or export.lists == "lines"
        name = f"HAS_{words.relation_name(target.node)}" if is_trait else name or "INTERACTED"
        section = self._links.relate(name, export, source, target, splits=True)
        self._draft.leave_out(positions, "it is the place in the list")
        if source.node == target.node:
            self._judge_symmetry(section, export, (owners, entries), None)
        if pd.DataFrame({"owner": owners.codes, "position": positions.codes}).duplicated().any() and not export.splits:
            self._draft.set(section, "position", positions, "the baskets are in order")
            section.keys.update(basket=POSITION, repeats="count")
        elif not (is_trait or export.splits or source.node == target.node):
            self._draft.doubt(
                f"Unsure: the lists in {export} are drafted without an order. "
                f"If each is in order of time, add to its relation: position = {POSITION}"
            )
        self._propose(section, export, source, target, len(export.table))

    def _add_edges(
        self, export: Export, source: End, target: End, spare: list[Field], types: Field | None = None
    ) -> None:
        """The edges of a graph, which may have a column of types, or Gephi's column of directions."""
        ends = source.field, target.field
        direction = next((f for f in spare if set(f.distinct.str.lower()) <= {"directed", "undirected"}), None)
        types = types or _types_of(export, source, target, [field for field in spare if field is not direction])
        if types:
            self._settle_repeats(export, ends, types)
        if types and types.is_number and not types.words and source.node:
            self._draft.doubt(
                f"Unsure: the numbers in {types} of {export} are drafted as types of relation. If they are weights, "
                f"replace `type_column` with a `type`, and add: weight = {types.label}"
            )
        spare = [field for field in spare if field not in (types, direction)]
        ways = sorted(direction.distinct.str.lower().unique()) if direction else [None]
        for way in ways:
            rows = (direction.cells.str.lower() == way).to_numpy() if direction else np.ones(len(export.table), bool)
            name = words.relation_name(" ".join(export.name_words) + f" {way}" * (len(ways) > 1)) or "RELATED"
            section = self._links.relate(types or name, export, source, target, splits=True)
            self._typed += [(export, ends, types, section)] if types else []
            for key, end in zip(("from", "to"), ends, strict=True):
                shown = beside(export, end, words.NAMES)
                if shown and not end.list_mark and len(shown.distinct) > len(end.distinct) / 2:
                    section.keys[key]["name"] = shown.label
                    self._draft.use(shown, "the name")
            if direction:
                self._draft.use(direction, "the direction")
                section.select({direction.label: way} if len(ways) > 1 else None)
                section.set("symmetric", way == "undirected" or None, f"guess: {direction} says {way}")
            else:
                self._judge_symmetry(section, export, ends, types)
            Measures(self._draft, section, export, ends, spare, rows, rates=False).describe(False)
            for field in (f for f in spare if f.is_text and "train" in set(f.distinct[:3])):
                section.set("columns", [field.label], "guess: the parts of a split")
                self._draft.use(field, "kept on the edges, as text")
            self._propose(section, export, source, target, int(rows.sum()))
        for field in spare:
            self._draft.leave_out(field, "an edge keeps it only if `columns` lists it")

    def _settle_repeats(self, export: Export, ends: Ends, types: Field) -> None:
        """A published split may list again all the edges of some relations. They are then read from its files."""
        for other, pairs, kinds, section in self._typed:
            if not _pair_texts(ends).isin(_pair_texts(pairs)).all():
                continue
            theirs = _pair_texts(pairs)[kinds.cells.isin(types.distinct).to_numpy()]
            is_whole = set(types.distinct) < set(kinds.distinct) and theirs.isin(_pair_texts(ends)).all()
            if not (export.splits and is_whole) or any(map(section.keys.get, ("where", "weight", "time", "symmetric"))):
                raise InputError(f"the edges in {export} are also in {other}.")
            where = " and ".join(str(Where("!=", (), str(kinds.label), name)) for name in types.distinct)
            section.set("where", where, f"guess: {export} have these edges, in the parts of a split")

    @staticmethod
    def _judge_symmetry(section: Section, export: Export, ends: Ends, types: Field | None) -> None:
        if export.splits:  # the two directions may be in different parts
            return
        if re.search(r"(?i)\b(undirected|sym|symmetric)\b", export.remarks):
            section.set("symmetric", True, "guess: the comments at the top of the file say so")
            return
        if types:
            shares = _has_reverse(ends, types.cells).groupby(types.cells.array).mean()
            mirrored = [relation_type_name(name) for name in shares.index[shares >= 0.95] if name]
            section.set("symmetric", mirrored or None, "guess: listed both ways" if mirrored else "")
            return
        share = _has_reverse(ends).mean()
        if share >= 0.95:
            section.set("symmetric", True, "guess: the pairs are listed both ways")
        elif any(word.startswith("friend") for word in [*export.words, *ends[1].words]):
            section.set(
                "symmetric", True, f"guess: friendship is mutual, though {share:.0%} of rows have their reverse"
            )
        else:
            section.comments["symmetric"] = (
                f"guess: direction matters ({share:.0%} of rows have their reverse); if not, add symmetric = true"
            )

    def choose_interactions(self) -> None:
        """The main relation comes first. A file of several types leaves the choice to the dry run."""
        self._candidates.sort(key=lambda candidate: candidate.rank, reverse=True)
        best, main = self._candidates[0][1:3] if self._candidates else (0, self._draft.relations[0])
        self._draft.relations.sort(key=lambda section: section is not main)
        if "type" not in main.keys or not all(_nodes(main)):
            return
        confidences = {
            section.keys["type"]: round(confidence / best, 3) if best else 1.0
            for _, confidence, section, _ in self._candidates
            if section is main or (confidence and _nodes(section) == _nodes(main) and not _is_rated(main))
        }
        for _, _, section, export in self._candidates:
            for field in export.fields if section.keys.get("type") in confidences and _is_plain(export) else ():
                if 2 <= len(field.distinct) <= FEW_VALUES and not self._draft.is_used(field) and not field.list_mark:
                    self._draft.use(field, "kept on the edges, as text")
        if len(confidences) > 1:
            remark = "guess: what models learn from, and how much; the first is evaluated"
            self._draft.top.set("interactions", confidences, remark)
        else:
            self._draft.top.set("interactions", main.keys["type"], "guess: what models learn from")


def _types_of(export: Export, source: End, target: End, spare: list[Field]) -> Field | None:
    """The column that names each edge's relation: by its header, by its place, or as it fixes the ends' types."""
    few = [f for f in spare if f.can_be_id and f.filled > 0.9 and len(f.distinct) <= limits.TYPES]
    for field in few:
        if field.header.upper() == "~LABEL" or field.header.upper().endswith(":TYPE"):
            return field
    few = [field for field in few if not field.is_unique or len(field.cells) < SUPPORT]
    for vocabulary in (words.RELATIONS, words.KINDS | words.EVENTS):
        for field in few:
            if field.says(vocabulary) and (field.is_text or field.says(words.RELATIONS | {"type"})):
                return field
    is_middle = (source.field, target.field) == triple_ends(export)
    for field in few:
        if (is_middle and field is export.fields[1]) or (not field.words and (field.is_text or field.is_code)):
            return field
    kinds = [end.reference.listing.kinds if end.reference else None for end in (source, target)]
    if kinds[0] is None or kinds[1] is None:
        return None
    pairs = pd.Series("", source.field.cells.index, dtype="str")
    for end, own in zip((source, target), kinds, strict=True):
        assert end.reference and own
        by_id = dict(zip(end.reference.key.cells, own.cells, strict=True))
        pairs += end.field.cells.map(by_id).fillna("") + "\0"
    few = [field for field in few if not field.is_id and pairs.nunique() > 1]
    return next((f for f in few if (pairs.groupby(f.codes).nunique() == 1).all()), None)


def _is_tag(field: Field) -> bool:
    return "tag" in field.words and (field.is_text or field.is_id)


def _is_plain(export: Export) -> bool:
    return not export.joins and not export.lists


def _pair_texts(ends: Ends) -> pd.Series:
    return ends[0].cells + "\0" + ends[1].cells


def _has_reverse(ends: Ends, types: pd.Series | str = "") -> pd.Series:
    """Which pairs are also listed the other way round."""
    return (_pair_texts((ends[1], ends[0])) + "\0" + types).isin(_pair_texts(ends) + "\0" + types)


def _is_rated(section: Section) -> bool:
    return "weight" in section.keys and "feedback" not in section.keys


def _nodes(section: Section) -> tuple[str | None, str | None]:
    return section.keys["from"].get("node"), section.keys["to"].get("node")
