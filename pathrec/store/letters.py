"""Letters stay as they were at the first load, so that saved paths keep their meaning as a schema grows."""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain, count

from pathrec.graph_schema.schema import Schema


def keeping_letters(schema: Schema, old: Schema, given: Collection[str]) -> Schema:
    """The schema with the old letters, except for the node types in `given`, whose letters the user chose."""
    letters = {name: kind.letter for name, kind in schema.node_types.items() if name in given}
    for name, kind in old.node_types.items():
        if name in schema.node_types and kind.letter not in letters.values():
            letters.setdefault(name, kind.letter)
    for name, kind in schema.node_types.items():
        if name not in letters:
            letters[name] = free_letter(name, letters.values(), kind.letter)
    return replace(
        schema, node_types={name: replace(kind, letter=letters[name]) for name, kind in schema.node_types.items()}
    )


def free_letter(name: str, taken: Collection[str], *preferred: str) -> str:
    """The first of the preferred letters, or else the shortest start of the name, that is not taken."""
    word = "".join(filter(str.isalpha, name)).capitalize() or "N"
    starts = (word[:size] for size in range(1, len(word) + 1))
    longer = (word + "x" * size for size in count(1))
    return next(letter for letter in chain(preferred, starts, longer) if letter not in taken)
