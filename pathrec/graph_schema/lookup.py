"""Finding a node from what a person types."""

import difflib

import numpy as np

from pathrec._types import Array
from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.nodes import UNKNOWN, Nodes, as_id

_SHOWN = 8
# Near misses are looked for among this many names at most, since each comparison is slow.
_COMPARED = 20_000


def find_node(nodes: Nodes, wanted: object) -> int:
    """The row of the node with this id; else of the one with this name, or this part of a name, in any letter case."""
    text = as_id(wanted)
    row = int(np.searchsorted(nodes.ids, text))
    if row < len(nodes) and nodes.ids[row] == text:
        return row
    rows = search(nodes, text)
    whole = [row for row in rows if nodes.names[row].casefold() == text.strip().casefold()]
    # Part of an id is no name, and a number is taken for an id: 42 must never quietly mean 1042 or "Route 42".
    partial = [] if text.strip().isdigit() else [row for row in rows if nodes.names[row] != nodes.ids[row]]
    found = [row for row in whole if nodes.names[row] == text] or whole or partial
    if len(found) == 1:
        return int(found[0])
    if found:
        raise InputError(f"{text!r} fits {len(found):,} {nodes.type} nodes. Give an id:{_listed(nodes, found)}")
    near = list(rows) or _near(nodes, text)
    hint = (
        f"Did you mean:{_listed(nodes, near)}" if near else f"Some that exist:{_listed(nodes, range(len(nodes))[:3])}"
    )
    raise NotFoundError(f"No {nodes.type} has the id or name {text!r}. {hint}")


def search(nodes: Nodes, text: str) -> Array:
    """The rows whose name holds every word of the text, best first, after the node with that very id."""
    words = text.casefold().split()
    names = nodes.folded_names
    rows = [row for row, name in enumerate(names) if words and words[0] in name]
    rows = [row for row in rows if all(word in names[row] for word in words[1:])]
    rows.sort(key=lambda row: (not names[row].startswith(words[0]), len(names[row])))
    exact = [row for row in nodes.rows([text]) if row != UNKNOWN]
    return np.array(list(dict.fromkeys(exact + rows)), np.intp)


def _near(nodes: Nodes, text: str) -> list[int]:
    text = text.casefold()[:100]
    # Against the beginning of each name, so that a year or a subtitle does not hide a typing slip.
    row_of = {name[: len(text) + 2]: row for row, name in enumerate(nodes.folded_names) if name[:1] == text[:1]}
    return [row_of[name] for name in difflib.get_close_matches(text, list(row_of)[:_COMPARED], 3, 0.7)]


def _listed(nodes: Nodes, rows: "list[int] | range") -> str:
    lines = [
        f"\n  {nodes.ids[r]}" + ("" if nodes.names[r] == nodes.ids[r] else f"  {nodes.names[r]}") for r in rows[:_SHOWN]
    ]
    return "".join(lines) + ("\n  ..." if len(rows) > _SHOWN else "")
