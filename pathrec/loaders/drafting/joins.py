"""Which tables list nodes, and which of their columns of unique values another table's column refers to."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pathrec.loaders import words
from pathrec.loaders.drafting.ends import named_ends, triple_ends
from pathrec.loaders.drafting.exports import Export
from pathrec.loaders.drafting.fields import SUPPORT, Field
from pathrec.loaders.mixed import node_type_name

# How sure a reference is: small numbers that merely fit; values that would not fit by chance; headers that agree.
FITS, SHOWN, NAMED = 1, 2, 3
_ANY_NODES = {"node", "vertex", "vertice", "entity"}
_KINDS = words.KINDS | {"category", "group"}


@dataclass(eq=False)
class Listing:
    """A table with one row for each node."""

    export: Export
    key: Field
    node: str  # empty if its nodes are of several types
    kinds: Field | None = None  # the column of types

    @property
    def role(self) -> frozenset[str] | None:
        return words.role([*self.key.words, *self.export.words])

    @property
    def types(self) -> list[str]:
        return sorted(set(map(node_type_name, self.kinds.distinct))) if self.kinds else [self.node]


class Reference(NamedTuple):
    strength: int
    share: float  # of the column's values that the key has
    listing: Listing
    key: Field  # the listing's own, or another id of its nodes


def _keys(export: Export) -> list[Field]:
    """The columns that could identify the rows."""
    return [
        field
        for field in export.fields
        if field.is_unique and field.can_be_id and not field.list_mark and not export.lists
        if field.is_id or field.is_text or field is export.fields[0] or _is_mapping(export)
    ]


def _is_mapping(export: Export) -> bool:
    """Whether it only gives each node another id, or a name."""
    if len(export.fields) != 2 or any(len(field.distinct) < len(export.table) for field in export.fields):
        return False
    if export.has_words:
        return len(export.table) > SUPPORT and len({field.role for field in export.fields}) == 1
    numbers, texts = sorted(export.fields, key=lambda field: field.is_text)
    return texts.is_text and numbers.kind == "int" and (numbers.is_code or len(export.table) > SUPPORT)


def _strength(field: Field, hint: Sequence[str], key: Field, export: Export, share: float) -> int:
    """`hint` is what the field's header, or its file's name, says that it holds."""
    if field.id_space and key.id_space:
        return NAMED if field.id_space == key.id_space else 0
    own = {*key.subject, *export.words}
    if hint and (list(hint) == key.subject or (key.is_id and list(hint) == export.words)):
        return NAMED if share or field.is_id else 0
    role, other = words.role(hint), words.role(sorted(own))
    akin = role and role is other and (role is words.USERS or own.intersection(hint) or {"item"} & {*own, *hint})
    is_same = field.is_id and {*key.subject[-1:], *export.words[-1:]}.intersection(hint[-1:])
    if share > 0.5 and key.is_id and (akin or is_same):
        return SHOWN
    if field.is_distinctive or (field.is_sparse and key.is_sparse):
        return SHOWN if share > 0.5 else 0
    unnamed = not hint or not words.PEERS.isdisjoint(hint) or (role and not other and share == 1)
    return FITS if unnamed and share >= 0.8 and (key.is_id or key is export.fields[0] or _is_mapping(export)) else 0


def references(field: Field, hint: Sequence[str], listings: Sequence[Listing]) -> list[Reference]:
    """The likeliest first. Within a table the values choose the key, and the header only breaks ties."""
    found = []
    for listing in listings if field.can_be_id else ():
        shares = {key: field.share_in(key) for key in _keys(listing.export) or [listing.key] if key is not field}
        strengths = {key: _strength(field, hint, key, listing.export, share) for key, share in shares.items()}
        if strength := max(strengths.values(), default=0):
            key = max(
                (key for key in shares if strengths[key] or key.is_id),
                key=lambda key: (round(shares[key], 1), strengths[key], key.words == field.words, key is listing.key),
            )
            found.append(Reference(strength, shares[key], listing, key))
    return sorted(found, key=lambda one: (-one.strength, -round(one.share, 2), len(one.key.distinct)))


def find_listings(exports: Sequence[Export]) -> list[Listing]:
    """The richest first."""
    listings = []
    for export in exports:
        if not (keys := _keys(export)):
            continue
        trial = Listing(export, keys[0], "")
        others = [other for other in exports if other is not export]
        fields = [field for other in others for field in other.fields]
        found = [
            (f, r) for f in fields for r in references(f, f.subject, [trial]) if r.strength > FITS and r.share > 0.5
        ]
        referred = {reference.key for _, reference in found}
        key = max(keys, key=lambda key: (key.is_id and key in referred, key.is_id, key in referred, key.is_code))
        if _lists_nodes(export, key, bool(referred), others):
            for field, reference in found:
                field.is_key = reference.key.is_key = True
            listings.append(_listing(export, key, others))
    listings.sort(key=lambda listing: -sum(not field.is_id for field in listing.export.fields))
    for first, later in itertools.combinations(listings, 2):
        is_alike = later.key.subject and later.key.words == first.key.words and not (first.kinds or later.kinds)
        if is_alike and later.key.is_distinctive and later.key.share_in(first.key) >= 0.8:
            later.node = first.node
    return listings


def _lists_nodes(export: Export, key: Field, is_referred: bool, exports: Sequence[Export]) -> bool:
    """Else the key is the id of an event, or one end of a pair that happens to be unique."""
    others, is_alone = [field for field in export.fields if field is not key], not exports
    if _is_mapping(export) and not is_alone and not named_ends(export):
        return True
    if not export.has_words:
        known = {*words.NODES, *_ANY_NODES, *(word for other in exports if other.words[1:] for word in other.words)}
        one_noun = len(export.words) == 1 and export.words[0] in known
        titled = any(f.is_text and f.distinct.str.contains(" ").any() and f.is_unique for f in others)
        return not is_alone and key is export.fields[0] and (one_noun or titled or (is_referred and len(others) > 3))
    ids = [field for field in others if field.is_id]
    roles = {field.role for field in ids if not field.is_unique or field.role is not key.role}
    if named_ends(export) or (key.role is not words.ITEMS and {words.USERS, words.ITEMS} <= roles):
        return False
    is_named = any(field.says(words.NAMES) for field in others)
    if not (is_referred or is_named or key.role) and sum(not field.is_unique for field in ids) >= 2:
        return False  # such as the lines of invoices, with ids of their own
    is_link = any(f.subject and f.subject != key.subject and {*f.subject} <= {*export.words} for f in ids)
    if key.subject and export.words[-len(key.subject) :] == key.subject and not is_link:
        return True
    if {key.role, *roles} >= {words.USERS, words.ITEMS}:
        return key.role is words.ITEMS and is_named and is_referred
    if is_named:
        return key.is_id or is_referred
    is_pair = len(others) == len(ids) == 1 and bool(key.subject) and (not is_referred or ids[0].role is words.USERS)
    links = any(field.says(words.PEERS) or (field.role and key.role) for field in ids if not field.list_mark)
    if is_pair or (links and key.subject) or (len(others) == len(ids) == 1 and len(export.words) > 1):
        return False
    return is_referred or (key.is_id and sum(not field.is_unique for field in ids) < 2 and not is_alone)


def _listing(export: Export, key: Field, others: Sequence[Export]) -> Listing:
    if kinds := _kinds(export, key, others):
        listing = Listing(export, key, "", kinds)
        listing.node = listing.types[0] if len(listing.types) == 1 else ""
        return listing
    own = key.subject if key.is_id else []
    usual = [word for word in export.words if words.role([word])]
    named = [word for word in export.words if word not in words.IDS]
    if (
        len(own) == 1
        and words.role(own)
        and words.role(own) is words.role(usual)
        and own[0] not in words.split(key.title)
    ):
        own = []  # the SKUs in books.csv are books
    return Listing(export, key, key.id_space or words.type_name(own or usual[:1] or named) or "Item")


def _kinds(export: Export, key: Field, others: Sequence[Export]) -> Field | None:
    """The column that gives each node's type. In a table of one thing, such as products, a type is a category."""
    for field in export.fields:
        if field.header.upper() in ("~LABEL", "_LABELS") or field.header.upper().endswith(":LABEL"):
            return field
    if _ANY_NODES.isdisjoint([*export.words, *key.subject]):
        return None
    named = [f for f in export.fields if not f.words or set(f.words) - _ANY_NODES in ({w} for w in _KINDS)]
    few = [f for f in named if f.can_be_id and f.filled == 1 and len(f.distinct) <= 100 and not f.is_unique]
    for field in sorted((f for f in few if f is not key), key=lambda field: not field.says({"type", "kind"})):
        if field.says({"type", "kind"}) or _parts_edges(field, key, others):
            return field
    return None


def _parts_edges(kinds: Field, key: Field, exports: Sequence[Export]) -> bool:
    """Whether some kinds have edges only to other kinds. The papers of every topic also cite each other."""
    linked, within = set(), set()
    by_id = kinds.codes[np.unique(key.codes, return_index=True)[1][-len(key.distinct) :]]
    for export in exports:
        ends = named_ends(export) or triple_ends(export) or export.fields[:2]
        if len(ends) == 2 and not any(end.list_mark or end.filled < 1 for end in ends):
            rows = np.array([end.places_in(key)[end.codes] for end in ends])
            source, target = by_id[rows[:, (rows >= 0).all(axis=0)]]
            linked |= {*np.unique([source, target])}
            within |= {*np.unique(source[source == target])}
    return len(within) < 0.8 * len(linked)
