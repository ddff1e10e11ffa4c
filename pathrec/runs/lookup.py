"""The rows of the users and items that a request names, and what happens to those that a run lacks."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

import numpy as np

from pathrec._types import Array
from pathrec.errors import InputError, NotFoundError, choices
from pathrec.graph_schema.lookup import find_node, warn_of_title, whole_row
from pathrec.graph_schema.nodes import UNKNOWN, Nodes, as_id

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)

Unknown = Literal["error", "skip", "fallback"]
Ids = str | int | Iterable[object]
GO_ON = "To go on, choose --unknown skip or --unknown fallback."


def id_list(ids: Ids) -> list[str]:
    return [as_id(value) for value in (ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids])]


def find_rows(nodes: Nodes, ids: Ids, strict: bool = True) -> Array:
    """Rows by id, or else by name. Unless strict, by whole name only, and with a row past the last for none."""
    asked = np.array(id_list(ids), object)
    rows = nodes.rows(asked)
    missing = np.flatnonzero(rows == UNKNOWN)
    find = find_node if strict else whole_row
    found = {text: find(nodes, text) for text in dict.fromkeys(asked[missing])}
    rows[missing] = [found[text] for text in asked[missing]]
    return np.where(rows == UNKNOWN, len(nodes), rows)


def find_users(users: Nodes, ids: Ids, strict: bool = True) -> Array:
    """By id or whole name only: a guess, and even a suggestion, would give away another person."""
    asked = id_list(ids)
    rows = find_rows(users, asked, strict=False)
    if strict and len(missing := np.flatnonzero(rows == len(users))):
        raise NotFoundError(no_such_user(users, asked[missing[0]]))
    return rows


def no_such_user(users: Nodes, asked: str) -> str:
    return f"No {users.type} has the id or whole name {asked!r:.200}."


def find_items(run: "Run", ids: Ids) -> Array:
    asked = id_list(ids)
    rows = (find_users if run.one_type else find_rows)(run.items, asked)
    if len(asked) == 1:  # longer lists come from programs, which mean ids
        warn_of_title(run.items, asked[0], rows[0])
    return rows


def answered(unknown_ones: Array, ids: Array, what: str, unknown: Unknown) -> Array:
    """Which entries to answer, after raising or warning about the unknown ones, as chosen."""
    policies = ["error", "skip", "fallback"]
    if unknown not in policies:
        raise InputError(f"Unknown ids cannot be handled by {unknown!r}. {choices(unknown, policies)}")
    if unknown_ones.any():
        problem = f"{unknown_ones.sum():,} of {len(unknown_ones):,} {what}, such as {ids[unknown_ones.argmax()]!r}."
        if unknown == "error":
            raise NotFoundError(f"{problem} {GO_ON}")
        log.warning("%s They %s.", problem, "are skipped" if unknown == "skip" else "get a fallback")
    return ~unknown_ones if unknown == "skip" else np.ones(len(unknown_ones), bool)
