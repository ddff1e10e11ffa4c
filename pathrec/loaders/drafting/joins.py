"""Which tables list nodes, and which node type each column of ids refers to."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from pathrec.loaders import words
from pathrec.loaders.drafting.exports import Export, Field


@dataclass(frozen=True)
class Listing:
    """A table with one row for each node of a type."""

    export: Export
    key: Field
    node: str

    @property
    def aliases(self) -> set[str]:
        return {self.node, words.type_name(self.key.subject), words.type_name(self.export.words)}

    @property
    def role(self) -> frozenset[str] | None:
        return role([*self.key.words, *self.export.words])


def role(nouns: Sequence[str]) -> frozenset[str] | None:
    return next((kind for kind in (words.USERS, words.ITEMS) if kind.intersection(nouns)), None)


def find_listings(exports: Sequence[Export]) -> list[Listing]:
    """The richest first."""
    _mark_keys(exports)
    found = []
    for export in exports if len(exports) > 1 else ():
        first = [f for f in export.fields[:1] if not f.is_time and sum(f.is_id for f in export.fields) < 2]
        candidates = [f for f in export.fields if f.is_id and f.is_unique] or first
        if candidates and candidates[0].is_unique and _lists_nodes(export, candidates[0], exports):
            key = candidates[0]
            own = key.subject if key.is_id and not key.is_key else []
            usual = [word for word in export.words if role([word])]
            if len(own) == 1 and role(own) and role(own) is role(usual) and own[0] not in words.split(str(key.label)):
                own = []  # the SKUs in books.csv are books
            found.append(Listing(export, key, words.type_name(own or usual[:1] or export.words) or "Item"))
    return sorted(found, key=lambda listing: -sum(not f.is_id for f in listing.export.fields))


def _mark_keys(exports: Sequence[Export]) -> None:
    """Columns that join two tables are ids, whatever they are called."""
    for listed, other in itertools.permutations(exports, 2):
        if sum(f.is_id and not f.is_key for f in other.fields) >= 2:
            continue
        for key, field in itertools.product(listed.fields, other.fields):
            named = key.words and key.words == field.words and (key.is_key or not key.is_id)
            distinct = named and key.is_unique and not field.is_unique and key.kind[0] in ("int", "str")
            if distinct and not key.is_time and field.share_in(key) > 0.8:
                key.is_key = field.is_key = True


def _lists_nodes(export: Export, key: Field, exports: Sequence[Export]) -> bool:
    others = [f for f in export.fields if f is not key]
    if export.table.header is None:
        one_noun = len(export.words) == 1 and role(export.words) is not None
        return one_noun or any(f.kind[0] == "str" and f.distinct.str.contains(" ").any() for f in others)
    ids = [f for f in others if f.is_id]
    referred = any(
        f.is_id and f.subject in (key.subject or None, export.words) and f.share_in(key) > 0.5
        for other in exports
        if other is not export
        for f in other.fields
    )
    if role(key.words) is None and len(ids) >= 2 and not referred and not role(export.words[-1:]):
        return False  # events with an id of their own
    if any(f.says(words.NAMES) for f in others) and not any(role(f.words) is words.USERS for f in ids):
        return True
    pairs = any(role(f.words) or f.says(words.PEERS) for f in ids)
    eventful = role(key.words) and (pairs or (len(export.words) > 1 and len(export.fields) == 2 and ids))
    return not eventful or (len(export.words) == 1 and export.words == key.subject)


def pair_ends(export: Export) -> list[Field]:
    """The two columns that a table of pairs joins, or fewer if it has none."""
    fields = [field for field in export.fields if not field.is_time]
    ids = [field for field in fields if field.is_id]
    if len(ids) < 2:
        # Row numbers, measures and columns of a few kinds are the least likely.
        def doubt(field: Field) -> tuple[bool, ...]:
            measured = field.says(words.RATINGS | words.AMOUNTS) or field.kind[0] in ("float", "bool")
            numbering = len(field.distinct) == len(field.cells) > 20 and len(fields) > 2 and bool(field.words)
            kinds = field.kind[0] == "str" and len(field.distinct) <= 5 and len(field.cells) > 20
            return not field.is_id, measured, numbering, kinds

        ids = sorted(sorted(fields, key=doubt)[:2], key=fields.index)
    # A user and an item if there are such; the row's own id comes last.
    ids.sort(key=lambda f: (role(f.words) is not words.USERS, not role(f.words), f.is_unique and len(ids) > 2))
    ends = ids[:2]
    if len(ids) > 2 and role(ids[1].words) is words.USERS:
        ends[1] = next((f for f in ids if role(f.words) is words.ITEMS), ends[1])
    others = [field for field in ends if role(field.words) is not words.ITEMS]
    if others and (others[0].says(words.BASKETS) or not others[0].is_id) and not others[0].says(words.CATEGORIES):
        ends.sort(key=lambda field: field is not others[0])
    return ends if _are_ends(export, ends) else []


def _are_ends(export: Export, ends: list[Field]) -> bool:
    """False if the likeliest two columns are prose, a rating, an id with its name, or a corner of a matrix."""
    guessed = [end for end in ends if not end.is_id]
    if any(end.is_prose and not end.list_mark for end in ends) or any(end.says(words.RATINGS) for end in guessed):
        return False
    if not guessed or not export.fields[0].is_unique:
        return True
    is_matrix = len(export.fields) > 3 and all(f.is_number and f.words and not f.is_time for f in export.fields[1:])
    return not is_matrix and not any(end.says(words.NAMES) and end.is_unique for end in guessed)


def referent(field: Field, hint: list[str], listings: Sequence[Listing]) -> Listing | None:
    """The table whose ids a column holds: by its name if possible, else by its values."""
    shares = {listing: field.share_in(listing.key) for listing in listings}
    named = [listing for listing in listings if words.type_name(hint) in listing.aliases - {""}]
    akin = [listing for listing in listings if listing.role and listing.role is role(hint) and shares[listing] > 0.5]
    if named or akin:
        return max(named or akin, key=lambda listing: shares[listing])
    # Small whole numbers are in every table, so they prove nothing about a column that has a name.
    if field.kind[0] == "int" and hint and not words.PEERS.intersection(hint):
        fitting = [listing for listing in listings if role(hint) and not listing.role and shares[listing] == 1]
    else:
        fitting = [listing for listing in listings if shares[listing] >= 0.8]
    return max(fitting, key=lambda listing: (shares[listing], -len(listing.key.distinct)), default=None)
