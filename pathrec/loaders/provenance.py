"""Which (user, item) pair each row of a side relation names, so that a split can hide the edge with the pair.

Tags read from rows of (user, item, tag) would otherwise lead a model from the user straight to the held-out item.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from pathrec.errors import InputError
from pathrec.graph_schema.schema import PROVENANCE
from pathrec.loaders.manifest import End, RelationSpec
from pathrec.loaders.rows import Rows
from pathrec.loaders.table import Column


@dataclass(frozen=True)
class Siblings:
    """The relations that can tell which columns of a side relation's files hold users and items."""

    interactions: Sequence[RelationSpec]
    same_files: Sequence[RelationSpec]  # the side relation among them


def provenance(rows: Rows, spec: RelationSpec, others: Siblings, integers: Collection[str]) -> dict[str, pd.Series]:
    """Each row's user, item and time as text, empty where it has none. Nothing, if the rows name no pair."""
    if not others.interactions or spec.type in [relation.type for relation in others.interactions]:
        return {}
    main = others.interactions[0]
    kinds = [relation for relation in others.interactions if relation in others.same_files]
    siblings = [end for other in (spec, *others.same_files) for end in (other.source, other.target)]
    own = {_place(rows, end.column): end.node for end in (spec.source, spec.target)}

    def find(role: str) -> End | None:
        wanted: End = getattr(main, role)
        by_type = [end for end in siblings if end.node == wanted.node and main.source.node != main.target.node]
        by_header = [wanted] if all(isinstance(column, str) for column in wanted.column) else []
        for end in [*(getattr(kind, role) for kind in kinds), *by_type, *by_header]:
            place = _place(rows, end.column)
            is_plain = not (end.bins or end.key) and (place in own or not end.split)
            # In a file of several relations, the same column holds another type in other rows.
            if place and own.get(place, end.node) == end.node and is_plain:
                return end
        return None

    user, item = find("source"), find("target")
    if user is None or item is None:
        return {}
    places = {_place(rows, user.column), _place(rows, item.column)}
    if len(places) < 2 or places == set(own):  # a split hides an edge between the pair itself anyway
        return {}
    ids = [rows.named_ids(end.column, end.node in integers) for end in (user, item)]
    return dict(zip(PROVENANCE, [*ids, _moments(rows, kinds if spec.order is None else [])], strict=True))


def _place(rows: Rows, columns: Sequence[Column]) -> tuple[int, ...]:
    """The columns' positions; none if any file lacks one."""
    return tuple(rows.tables[0].position(column) for column in columns) if all(map(rows.has, columns)) else ()


def _moments(rows: Rows, kinds: Sequence[RelationSpec]) -> pd.Series:
    for kind in kinds:
        if kind.order and rows.has(kind.order):
            with suppress(InputError):  # these rows alone may not tell the day from the month
                codes, seconds = pd.factorize(rows.times(kind))
                return pd.Series(pd.Index([*map(repr, seconds.tolist()), ""], dtype="str")[codes])
    return pd.Series("", index=range(len(rows.good)), dtype="str")
