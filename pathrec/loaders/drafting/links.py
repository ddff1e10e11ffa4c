"""Which node type each column of ids names, and the sections of the relations between such columns."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pathrec.loaders import words
from pathrec.loaders.drafting.draft import Draft
from pathrec.loaders.drafting.ends import Ends, beside, end_together, is_one_type, named_ends, overlap, triple_ends
from pathrec.loaders.drafting.exports import Export
from pathrec.loaders.drafting.fields import Field
from pathrec.loaders.drafting.joins import FITS, Listing, Reference, references
from pathrec.loaders.manifest_text import Section

_SOCIAL = ("friend", "follow", "trust")
_GRAPH = ("edge", "graph", "network", "citation", "cite", "adjacency")
_OF_A_NODE = {"name", "title", "symbol", "description"}  # item_name names Item nodes


class End(NamedTuple):
    """What a column of ids names."""

    field: Field
    node: str  # empty if the type differs from row to row
    reference: Reference | None = None
    kinds: Field | None = None  # the column of its types, in the same table


class Links:
    def __init__(self, draft: Draft, listings: list[Listing]) -> None:
        self.draft, self.listings = draft, listings
        self.reached: set[Listing] = set()  # by some relation
        self._id_fields: dict[str, list[Field]] = {}  # by node type

    def end(
        self, field: Field, hint: list[str], default: str, beside: End | None = None, is_graph: bool = False
    ) -> End:
        """`beside` is the row's other end."""
        found = references(field, hint, self.listings)
        # Small numbers fit any table, so they count only for one that this end is expected to name.
        if beside and (is_graph or words.PEERS.intersection(hint)):
            fitting = [r for r in found if r.listing.node == beside.node] or (found if beside.reference else [])
        elif beside:
            fitting = [
                r for r in found if r.listing.node != beside.node and (hint or r.listing.role is not words.USERS)
            ]
        else:
            fitting = [r for r in found if hint or default != "User" or r.listing.role is not words.ITEMS]
        found = [r for r in found if r.strength > FITS or r in fitting]
        if is_graph and (holders := self._holders(field, found)):
            self.reached.update(holders)
            return End(field, "")
        if found:
            self.reached.add(found[0].listing)
            return End(field, found[0].listing.node, found[0])
        if beside and beside.node and (is_graph or self._is_peer(field, hint, beside)):
            return End(field, beside.node)
        hint = [word for word in hint if word not in words.PEERS]
        name = words.type_name(hint[:-1] if hint[1:] and hint[-1] in _OF_A_NODE else hint) or default
        role = words.role_of(name)
        for node, (known, *_) in self._id_fields.items() if name not in self._id_fields else ():
            akin = field.is_distinctive or (role and role is words.role_of(node) and name in ("User", "Item"))
            if akin and (not beside or node != beside.node) and field.share_in(known) > 0.8:
                return End(field, node)
        if not hint and name in self._id_fields and not field.is_distinctive:
            self.draft.doubt(
                f"Unsure: several tables have plain numbers that are taken for {name} ids. If they number different "
                "things, give their ends different values of `node`."
            )
        return End(field, name)

    def _holders(self, field: Field, found: list[Reference]) -> list[Listing]:
        """The tables among which a column's ids are spread, if no one of them has all."""
        if found and found[0].share == 1:
            return []
        held = {listing: field.found_in(listing.key) for listing in self.listings}
        held = {listing: own for listing, own in held.items() if own.any()}
        counts = np.sum(list(held.values()), axis=0)
        return list(held) if len(held) > 1 and counts.max() == 1 and counts.mean() >= 0.8 else []

    @staticmethod
    def _is_peer(field: Field, hint: list[str], beside: End) -> bool:
        """Whether a column holds nodes of the same type as the row's other end."""
        if hint == ["target"] and field.is_distinctive and not field.share_in(beside.field):
            return False  # as of a drug
        if words.PEERS.intersection(hint) or words.role(hint) is words.role_of(beside.node) is words.USERS:
            known = beside.reference.key if beside.reference else beside.field if beside.field.is_unique else None
            return not field.is_distinctive or not known or field.share_in(known) > 0
        return field.is_distinctive and beside.field.is_distinctive and overlap(field, beside.field)

    def both_ends(self, export: Export, ends: Ends) -> tuple[End, End]:
        hints = [end.subject for end in ends] if export.has_words else self.hints_from_name(export)
        social = any(word.startswith(_SOCIAL) for word in [*export.words, *ends[1].words])
        # User, kind of event and item look like a triple too.
        has_events = export.fields[1].is_text and all(map(words.confidence, export.fields[1].distinct[:20]))
        is_triple = ends == triple_ends(export) and (overlap(*ends) or not has_events)
        is_graph = social or is_triple or ends == named_ends(export) or export.is_graph
        if not export.has_words and not any(hints):
            tables = [[r.listing for r in references(end, [], self.listings)] for end in ends]
            shared = any(listing in tables[1] and not listing.role for listing in tables[0])
            is_graph |= shared or any(word.startswith(_GRAPH) for word in export.words)
            roles = [{listing.role for listing in own} for own in tables]
            if not is_graph and {words.ITEMS} == roles[0] and words.USERS in roles[1] and ends[0].is_key:
                ends = ends[1], ends[0]
        if not is_graph and not any(words.NODES.intersection(hint) for hint in hints):
            is_graph = self._is_one_type(export, ends)
            hints = [[], []] if is_graph and hints[0] != hints[1] else hints
        if is_graph:
            hints = [[word for word in hint if word not in words.PLACES_IN_EDGES and word[1:]] for hint in hints]
        default = "User" if social or not is_graph else "Entity" if is_triple else "Node"
        kinds = self._kinds(export, ends) if is_graph else [None, None]
        source = End(ends[0], "", kinds=kinds[0]) if kinds[0] else self.end(ends[0], hints[0], default, None, is_graph)
        if kinds[1]:
            return source, End(ends[1], "", kinds=kinds[1])
        is_other = is_graph and words.role(hints[1]) not in (None, words.role_of(source.node))
        default = default if is_graph else "Item"
        return source, self.end(ends[1], hints[1], default, source, is_graph and not is_other)

    def hints_from_name(self, export: Export) -> list[list[str]]:
        """user_movie.dat holds users and movies, but user_ratings.dat does not hold Rating nodes."""
        if export.lists == "lines":
            return [["basket"], ["item"]]
        known = {*words.USERS, *words.ITEMS, *words.THINGS, *(listing.node.lower() for listing in self.listings)}
        for pair in itertools.pairwise(export.name_words):
            one, other = map(words.singular, pair)
            is_event = words.confidence(other) and (one in words.USERS or other != pair[1])
            if one in known - words.PLACES_IN_EDGES and not is_event and other not in words.NO_NODES:
                return [[one], [other]]
        return [[], []]

    def _is_one_type(self, export: Export, ends: Ends) -> bool:
        if export.lists == "lines" or any(end.is_key for end in ends):
            return False
        if not (is_shown := is_one_type(*ends)) and end_together(*ends) and overlap(*ends):
            self.draft.doubt(
                f"Unsure: {ends[0]} and {ends[1]} of {export} have about the same numbers, and are drafted as two "
                "types of node. If they are one, give both ends the same `node`."
            )
        return is_shown

    def _kinds(self, export: Export, ends: Ends) -> list[Field | None]:
        """The column of each end's types: one beside it or, for ids such as Gene::9021 that no file lists, its own."""
        prefixes = pd.concat([end.distinct for end in ends]).str.extract(r"^([^\W\d][\w ]*)::", expand=False)
        if prefixes.notna().all() and 1 < prefixes.nunique() <= 100 and not any(end.is_key for end in ends):
            return list(ends)
        return [beside(export, end, words.KINDS - {"label"}) for end in ends]

    def relate(self, name: str | Field, export: Export, *ends: End, splits: bool = False) -> Section:
        """`name` may be a column of names."""
        section = Section()
        if isinstance(name, str):
            section.set("type", self.draft.relation_name(name, ends[0].node))
        else:
            section.set("type_column", name.label, "guess: one relation for each value")
            self.draft.use(name, "the type of relation")
        section.keys.update(self.draft.reading(export, splits))
        for key, (field, node, reference, kinds) in zip(("from", "to"), ends, strict=True):
            end: dict[str, Any] = {"node": node or None, "node_column": kinds and kinds.label, "column": field.label}
            remarks = [] if node or kinds else ["each id has the type of the node that it names"]
            self.draft.use(field, f"{node or 'node'} ids")
            if kinds:
                self.draft.use(kinds, "the type of node")
            if field.list_mark and key == "to" and node:
                end["split"] = None if field.stored_as_list else field.list_mark
                remarks.append("each cell is a list")
            listing = next((listing for listing in self.listings if node and listing.node == node), None)
            known = reference.key if reference else listing.key if listing else field
            if listing and known is not field:
                self.reached.add(listing)
                remarks.append(self._refer(end, field, listing, known, export))
            if node:
                self.draft.nodes.setdefault(node, Section())
                own = self._id_fields.setdefault(node, [listing.key] if listing else [])
                own += [] if "key" in end else [field]
            section.set(key, {k: v for k, v in end.items() if v}, f"guess: {'; '.join(remarks)}" if remarks else "")
        if not export.has_words and export.paths and not export.lists and export.table.header is None:
            section.comments["header"] = "guess: the first row is data"
        self.draft.relations.append(section)
        return section

    def _refer(self, end: dict[str, Any], field: Field, listing: Listing, key: Field, export: Export) -> str:
        """Make an end name the nodes of a table, and give the remark on that."""
        remark = f"these are the ids of {listing.export}"
        if key is not listing.key:
            end["key"], remark = key.label, f"these are values of {key} in {listing.export}"
            self.draft.use(key, f"another id of {listing.node} nodes")
        if absent := int((~field.found_in(key)).sum()):
            end["unlisted"] = "add" if key is listing.key else "skip"
            remark += f", which lacks {absent:,} of them"
        if absent > 0.9 * len(field.ids):
            self.draft.doubt(
                f"Unsure: {field} of {export} is taken for {listing.node} ids by its header, but {listing.export} "
                f"lacks {absent:,} of its {len(field.ids):,} values. Check that the two spell ids alike."
            )
        return remark

    def note_widened_ids(self) -> None:
        for node, fields in self._id_fields.items():
            if any(f.is_widened for f in fields) and all(f.ids.str.fullmatch("0|[1-9][0-9]*").all() for f in fields):
                self.draft.nodes[node].set("id_type", "int", "guess: 7.0 is the id 7")
