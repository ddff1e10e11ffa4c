"""Finding a node from what a person types."""

import bisect
import difflib
import re
from collections.abc import Sequence

import pandas as pd

from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.nodes import UNKNOWN, Nodes, as_id

_SHOWN = 8
# A slip is looked for in this many words of the text, among this many words of the names: each comparison is slow.
_CORRECTED = 6
_COMPARED = 20_000
_WORD = re.compile(r"\w+")


def find_node(nodes: Nodes, wanted: object) -> int:
    """The row of the node with this id; else of the one with this name, or this part of a name, in any letter case."""
    text = as_id(wanted)
    found = exact_rows(nodes, text) or partial_rows(nodes, text)
    if len(found) == 1:
        return found[0]
    if found:
        raise _ambiguous(nodes, text, found)
    near = search(nodes, text) or near_misses(nodes, text)
    hint = f"{'Did you mean' if near else 'Some that exist'}:{listed(nodes, near or nodes.id_order[:3].tolist())}"
    raise NotFoundError(f"No {nodes.type} has the id or name {text!r:.200}. {hint}")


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
    """The nodes that may be taken for part of a name.

    A number is taken for an id: 42 must never quietly mean 1042 or "Route 42". Nor is part of an id a name, unless
    it is whole words of one: "spielberg" finds the id "Steven Spielberg", but "u1" does not find "u12".
    """
    if not any(map(str.isalpha, text)):
        return []
    words = set(text.casefold().split())
    return [
        row
        for row in search(nodes, text)
        if nodes.names[row] != nodes.ids[row] or words <= set(nodes.folded_names[row].split())
    ]


def search(nodes: Nodes, text: str) -> list[int]:
    """The rows whose name holds every word of the text, best first, after the node with that very id."""
    words = text.casefold().split()
    if not words:
        return _with_id(nodes, text)
    names, start = nodes.folded_names, " ".join(words)
    rows = [row for row, name in enumerate(names) if words[0] in name]
    for word in dict.fromkeys(words[1:]):
        rows = [row for row in rows if word in names[row]]
    rows.sort(key=lambda row: (not names[row].startswith(start), len(names[row]), nodes.ids[row]))
    return list(dict.fromkeys(_with_id(nodes, text) + rows))


def near_misses(nodes: Nodes, text: str) -> list[int]:
    """What `search` finds once each word is replaced by the nearest one that any name holds."""
    known = set(_WORD.findall(" ".join(nodes.folded_names)))
    corrected = []
    for word in _WORD.findall(text.casefold()[:200])[:_CORRECTED]:
        alike = sorted(other for other in known if abs(len(other) - len(word)) <= 2 and set(other[:2]) & set(word[:2]))
        corrected += [word] if word in known else difflib.get_close_matches(word, alike[:_COMPARED], 1, 0.7)
    return search(nodes, " ".join(corrected))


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
    """Up to k rows of id and name that `search` finds, or all for no text; else near misses, marked `near`."""
    text = as_id(wanted)
    found = search(nodes, text) if text.strip() else nodes.id_order[:k].tolist()
    rows = (found or near_misses(nodes, text))[:k]
    return pd.DataFrame({"id": nodes.ids[rows], "name": nodes.names[rows]}, dtype="str").assign(near=not found)
