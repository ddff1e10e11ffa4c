"""Finding a node from what a person types."""

import bisect
import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.names import plain, titled, words_in
from pathrec.graph_schema.nodes import UNKNOWN, Nodes, as_id

log = logging.getLogger(__name__)

_SHOWN = 8


def find_node(nodes: Nodes, wanted: object) -> int:
    """The row of the node with this id; else of the one with this name; else, with a note, with this part of a name.

    A slip is never taken: it gets suggestions.
    """
    text = as_id(wanted)
    found = exact_rows(nodes, text) or partial_rows(nodes, text)
    if len(found) > 1:
        raise _ambiguous(nodes, text, found)
    if not found:
        near = search(nodes, text)[0][: _SHOWN + 1].tolist()
        hint = f"{'Did you mean' if near else 'Some that exist'}:{listed(nodes, near or nodes.id_order[:3].tolist())}"
        raise NotFoundError(f"No {nodes.type} has the id or name {text!r:.200}. {hint}")
    [row] = found
    if text not in (nodes.ids[row], nodes.names[row]):
        log.info("Taking %r for %s %s.", text, nodes.type, labelled(nodes.ids[row], nodes.names[row]))
    warn_of_title(nodes, text, row)
    return row


def warn_of_title(nodes: Nodes, text: str, row: int) -> None:
    """An id comes first, so say where it is another node's title."""
    if text.isdigit() and (other := nodes.by_number.get(text, row)) != row and nodes.ids[row] == text:
        taken, name, id = labelled(text, nodes.names[row]), nodes.names[other], nodes.ids[other]
        log.warning("Taking %s for the id of %s %s. For %s, give the id %s.", text, nodes.type, taken, name, id)


def labelled(id: str, name: str) -> str:
    return id if name == id else f"{name} [{id}]"


def whole_row(nodes: Nodes, text: str) -> int:
    """The row of the node with this id or this whole name, or UNKNOWN. An id in another letter case is another id."""
    found = [row for row in exact_rows(nodes, text) if nodes.ids[row] == text or nodes.names[row] != nodes.ids[row]]
    if len(found) > 1:
        raise _ambiguous(nodes, text, found)
    return found[0] if found else UNKNOWN


def _ambiguous(nodes: Nodes, text: str, found: list[int]) -> InputError:
    return InputError(f"{text!r:.200} fits {len(found):,} {nodes.type} nodes. Give an id:{listed(nodes, found)}")


def exact_rows(nodes: Nodes, text: str) -> list[int]:
    """The node with this id; else those with this whole name, in this letter case if there are any."""
    if rows := _with_id(nodes, text):
        return rows
    whole = nodes.by_name.get(text.strip().casefold(), [])
    return [row for row in whole if nodes.names[row] == text] or whole


def partial_rows(nodes: Nodes, text: str) -> list[int]:
    """The nodes that may be taken for part of a name, best first; only those whose whole title it is, if there are any.

    A number is taken for an id: 42 must never quietly mean 1042 or "Route 42". Nor is part of an id a name, unless
    it is whole words of one: "spielberg" finds the id "Steven Spielberg", but "u1" does not find "u12".
    """
    if not any(map(str.isalpha, text)):
        return []
    index, typed, title = nodes.name_index, set(text.casefold().split()), plain(text).split()
    numbers, accented = set(filter(str.isdigit, typed)), {word for word in typed if plain(word) != word}
    rows, whole = [], []
    for place in index.holding(text):
        row, name = int(nodes.id_order[place]), index.plain[place]
        if (
            (nodes.names[row] != nodes.ids[row] or set(title) <= set(name.split()))
            and (not numbers or numbers <= set(words_in(name)))  # "rocky 2" is not "Rocky Balboa (2006)"
            and all(word in nodes.names[row].casefold() for word in accented)  # accents may be left out, not added
        ):
            rows.append(row)
            if name.count(" ", 0, (name + " (").index(" (")) < len(title) and titled(name).split() == title:
                whole.append(row)
    if len(whole or rows) < 2:
        return whole or rows
    ranked = search(nodes, text)[0]
    return ranked[np.isin(ranked, whole or rows)].tolist()


def search(nodes: Nodes, text: str) -> tuple[Array, Array]:
    """The rows that fit the text, best first, and a mask of the near misses: those whose name lacks a word of it.

    The node with that very id is first, or second to one with that title.
    """
    places, near = nodes.name_index.ranked(text)
    rows = nodes.id_order[places]
    for row in _with_id(nodes, text):
        at = int(len(rows) > 0 and rows[0] != row and titled(plain(nodes.names[rows[0]])) == plain(text))
        rows, near = np.insert(rows[rows != row], at, row), np.insert(near[rows != row], at, False)
    return rows, near


def listed(nodes: Nodes, rows: Sequence[int]) -> str:
    lines = [
        f"\n  {nodes.ids[r]}" + ("" if nodes.names[r] == nodes.ids[r] else f"  {nodes.names[r]}") for r in rows[:_SHOWN]
    ]
    return "".join(lines) + ("\n  ..." if len(rows) > _SHOWN else "")


def _with_id(nodes: Nodes, text: str) -> list[int]:
    # A binary search, since hashing every id would not pay for one question.
    place = bisect.bisect_left(nodes.id_order, text, key=nodes.ids.__getitem__)
    return [row for row in nodes.id_order[place : place + 1].tolist() if nodes.ids[row] == text]


def matches(nodes: Nodes, wanted: object, k: int) -> pd.DataFrame:
    """Up to k rows of id, name and `near` that `search` finds, or the first k for no text."""
    text = as_id(wanted)
    rows, near = search(nodes, text) if text.strip() else (nodes.id_order, np.zeros(len(nodes), bool))
    return pd.DataFrame({"id": nodes.ids[rows[:k]], "name": nodes.names[rows[:k]]}, dtype="str").assign(near=near[:k])
