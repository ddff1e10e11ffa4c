"""Which two columns a table of pairs joins: by their headers, by what they refer to, or by what depends on what."""

import itertools

import numpy as np

from pathrec.errors import InputError
from pathrec.graph_schema.edges import among, pair_keys
from pathrec.loaders import words
from pathrec.loaders.drafting.exports import Export, some
from pathrec.loaders.drafting.fields import SUPPORT, Field

Ends = tuple[Field, Field]

_MEASURES = words.RATINGS | words.AMOUNTS | words.PRICES


def named_ends(export: Export) -> Ends | None:
    """The ends of a graph's edges, under headers such as source and target, or node1 and node2."""
    fields = [field for field in export.fields if field.can_be_id and not (field.is_plural and field.is_number)]
    if {words.USERS, words.ITEMS} <= {field.role for field in fields if field.is_id}:
        return None
    for names in words.EDGE_ENDS:
        found = [
            [f for f in fields if name in f.subject and (len(f.subject) == 1 or f.is_id or f.says({"node"}))]
            for name in names
        ]
        found = [[field for field in own if not field.says(words.KINDS)] for own in found]
        if all(found):
            return max(found[0], key=lambda field: field.is_id), max(found[1], key=lambda field: field.is_id)
    for marks in words.SIDES:
        one, other = (
            {tuple(w for w in words.split(f.title) if w != mark): f for f in fields if mark in words.split(f.title)}
            for mark in marks
        )
        if stem := next((stem for stem in one if stem in other and set() < set(stem) <= words.NODES), None):
            return one[stem], other[stem]
    return None


def beside(export: Export, end: Field, vocabulary: frozenset[str]) -> Field | None:
    """source_type beside source, or name_1 beside id_1."""
    side = set(words.split(end.title)) - words.IDS
    found = (f for f in export.fields if f.is_text and set(words.split(f.title)) - vocabulary == side)
    return next((field for field in found if side and field is not end and field.says(vocabulary)), None)


def overlap(one: Field, other: Field) -> bool:
    """Whether two columns seem to draw on one set of ids."""
    shares = one.share_in(other), other.share_in(one)
    return max(shares) >= 0.3 if one.is_distinctive and other.is_distinctive else min(shares) >= 0.3


def is_one_type(one: Field, other: Field) -> bool:
    """Whether the values show it. Two types that are numbered from 0 overlap too, but by chance they then have about
    as many rows with one number twice as there are rows for an id, and few pairs in both directions."""
    if one.list_mark or other.list_mark or not overlap(one, other):
        return False
    if (one.is_distinctive and other.is_distinctive) or (one.is_sparse and other.is_sparse):
        return True
    if not end_together(one, other):
        return False
    rows = (one.codes >= 0) & (other.codes >= 0)
    source, target = one.codes[rows], other.places_in(one)[other.codes[rows]]
    source, target = source[target >= 0], target[target >= 0]
    by_chance = np.bincount(one.codes[rows], minlength=len(one.distinct))[target].sum() / rows.sum()
    mutual = among(pair_keys(target, source), pair_keys(source, target)).sum()
    lacks_loops = by_chance >= 6 and (source == target).sum() <= by_chance / 20
    return bool(lacks_loops or mutual > max(rows.sum() / 2, 3 * by_chance**2, SUPPORT))


def end_together(one: Field, other: Field) -> bool:
    """Whether both are numbered up to about the same id."""
    if not one.kind == other.kind == "int" or min(len(one.distinct), len(other.distinct)) <= SUPPORT:
        return False
    low, high = sorted(np.nanmax(field.numbers) for field in (one, other))
    return bool(low >= 0.95 * high)


def triple_ends(export: Export) -> Ends | None:
    """The outer columns of head, relation and tail, whatever the headers are."""
    if len(export.fields) < 3 or any(field.role for field in export.fields[:3]):
        return None
    head, middle, tail = export.fields[:3]
    is_few = len(middle.distinct) <= min(len(head.distinct), len(tail.distinct))
    if not (is_few and head.can_be_id and tail.can_be_id):
        return None
    if not middle.is_text:  # a count in the third column has mostly small values, and an id does not
        is_numbered = len(export.fields) == 3 and not export.has_words and middle.is_code and tail.kind == "int"
        is_rare = 5 * len(middle.distinct) < min(len(head.distinct), len(tail.distinct))
        is_triple = is_numbered and is_rare and np.median(tail.numbers[tail.codes]) > np.nanmax(tail.numbers) / 10
        return (head, tail) if is_triple and max(head.share_in(tail), tail.share_in(head)) >= 0.3 else None
    is_bare = len(export.fields) == 3 and head.is_distinctive and tail.is_distinctive and not overlap(head, middle)
    is_fewer = len(middle.distinct) < min(len(head.distinct), len(tail.distinct))
    return (head, tail) if overlap(head, tail) or (is_bare and is_fewer) else None


def is_matrix(export: Export) -> bool:
    """Whether the columns beside the ids are all one kind of value, so that each is an item."""
    has_index = not export.paths and export.columns[-1].is_id  # a frame's comes last
    rest = export.fields[:-1] if has_index else export.fields[1:]
    if len(rest) < 3 or not all(f.is_number and not (f.is_time or f.is_id or f.says(_MEASURES)) for f in rest):
        return False
    if export.has_words or len(rest) > 5:
        return export.columns[-has_index].is_unique or not export.has_words
    return rest[0].kind == "float" or rest[0].filled < 1


def pair_ends(export: Export) -> Ends:
    """The source and the target. `InputError` says why the table has none."""
    if export.lists:
        return export.columns[0], export.columns[1]
    if ends := named_ends(export) or triple_ends(export):
        return ends
    if is_matrix(export):
        raise InputError(f"{export} looks like a matrix, with a column for each item. Save a row for each pair.")
    pool = [field for field in export.fields if field.can_be_id and (field.is_id or not field.says(_MEASURES))]
    if len(pool) < 2:
        raise InputError(f"{export} has no two columns of ids.")
    user, item = (_of_role(pool, role) for role in (words.USERS, words.ITEMS))
    if not (user and item) and (found := _around_baskets(export, pool, user, item)):
        return found
    ranked = sorted((f for f in pool if f not in (user, item)), key=lambda field: _doubt(field, pool))
    if user and item:
        return user, item
    if user:
        return user, next((f for f in ranked if not _describes(f, user) and not f.says(words.BASKETS)), ranked[0])
    if item:
        other = next((field for field in ranked if not _describes(field, item)), ranked[0])
        is_trait = other.says(words.CATEGORIES) or (export.fields == [item, other] and not other.says(words.BASKETS))
        is_trait |= words.is_peer(other.subject) and export.fields.index(item) < export.fields.index(other)
        return (item, other) if is_trait else (other, item)
    _refuse_rivals(export, ranked)
    first, second = sorted(ranked[:2], key=export.fields.index)
    if first.is_unique and second.is_unique and second.says(words.NAMES):
        raise InputError(f"{export} has no two columns of ids.")
    return first, second


def _of_role(pool: list[Field], role: frozenset[str]) -> Field | None:
    """Of users the first, who acts; of items the finest, as a track is beside its artist."""
    fitting = [field for field in pool if field.role is role and field.is_id and not field.says(words.PEERS - {"from"})]
    if role is words.USERS:
        return max(fitting, key=lambda field: field.says(words.IDS), default=None)
    named = [field for field in pool if field.role is role and field.says(words.NAMES)]
    plain = [field for field in fitting if not field.says(words.BASKETS)]
    return max(plain or fitting or named, key=lambda field: (len(field.distinct), field.says(words.IDS)), default=None)


def _doubt(field: Field, pool: list[Field]) -> tuple[bool, ...]:
    """Row numbers and columns of a few kinds are the least likely ends."""
    is_long, has_choice = len(field.cells) > SUPPORT, sum(len(other.distinct) > 1 for other in pool) > 2
    own_id = field.numbers_rows or (field.is_unique and not field.is_key and (field.is_id or (is_long and field.words)))
    kinds = len(field.distinct) <= (5 if field.is_text else 1) and is_long
    return bool(own_id and has_choice), not (field.is_id or field.is_key), kinds


def _describes(field: Field, end: Field) -> bool:
    return not field.is_id and field.determined_by(end) >= SUPPORT


def baskets_of(export: Export, candidates: list[Field]) -> list[Field]:
    """The columns whose rows of one value share their time. The finest first."""
    times = [field for field in export.fields if field.is_time]
    found = [f for f in candidates if f.can_be_id and times and times[0].determined_by(f) >= SUPPORT]
    return sorted(found, key=lambda field: -len(field.distinct))


def _around_baskets(export: Export, pool: list[Field], user: Field | None, item: Field | None) -> Ends | None:
    """In order lines, the order fixes the time and the customer, but not the item."""
    for basket in baskets_of(export, [field for field in pool if field not in (user, item)]) if len(pool) > 2 else ():
        others = [field for field in pool if field is not basket]
        fixed = [field for field in others if field.determined_by(basket) >= SUPPORT]
        many = [f for f in fixed if not f.says(words.CATEGORIES) and len(f.distinct) > len(basket.distinct) / 100]
        free = [field for field in others if field not in fixed and not field.is_unique]
        source = user or max(many, key=lambda field: len(field.distinct), default=basket)
        # A name has about as many values as its code.
        most = max((len(field.distinct) for field in free), default=0)
        finest = [field for field in free if len(field.distinct) >= 0.8 * most]
        target = item or min(finest, key=lambda field: field.distinct.str.contains(" ").mean(), default=None)
        if target and target is not source:
            return source, target
    return None


def _refuse_rivals(export: Export, ranked: list[Field]) -> None:
    rivals = [f for f in ranked if _doubt(f, ranked) == _doubt(ranked[0], ranked) and len(f.distinct) > SUPPORT]
    rivals = [field for field in rivals if field.is_id or field.is_key or field.is_text]
    related = any(one.determined_by(other) for one, other in itertools.permutations(rivals[:10], 2))
    if len(rivals) > 2 and export.has_words and not related:
        raise InputError(
            f"In {export}, any two of {some(list(map(str, rivals)), 10)} could be the user and the item: neither "
            "their headers nor their values tell. Call two of them user and item."
        )
