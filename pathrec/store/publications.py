"""Published runs as they are stored, and the Cypher that applications read them with.

All that a run publishes is edges of our own types, marked with the id of one publication. A node for each tag
holds the id that counts now, so changing that one property shows or hides a whole run. No property is ever put
on the data's own nodes, and no query of ours follows these edges, so nothing can learn from them.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Literal, get_args

from pathrec.errors import check_format
from pathrec.store.connection import Connection
from pathrec.store.cypher import literal, quote
from pathrec.store.layout import PUBLISHED, RESERVED, Binding

FORMAT = 1
POINTER = f"{RESERVED}Publication"
Kind = Literal["RECOMMENDED", "SIMILAR", "WEIGHTS", "EMBEDDING"]
TYPES = [PUBLISHED + kind for kind in get_args(Kind)]


@dataclass(frozen=True)
class Part:
    """The edges of one type between two node types. An end without a type is the tag's node."""

    kind: Kind
    source: str | None
    target: str | None
    properties: list[str]

    @property
    def type(self) -> str:
        return PUBLISHED + self.kind


@dataclass(frozen=True)
class Publication:
    id: str
    tag: str
    dataset: str
    run: str
    created: str
    attached: bool
    parts: Mapping[str, Part]
    cypher: Mapping[str, str]

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def loads(cls, text: str) -> "Publication":
        stored = json.loads(text)
        check_format(stored.pop("format"), FORMAT, f"The publication {stored['tag']!r}")
        return cls(**{**stored, "parts": {name: Part(**part) for name, part in stored["parts"].items()}})


def publications(connection: Connection, dataset: str | None = None) -> list[Publication]:
    """Those that readers see now."""
    rows = connection.read(
        f"MATCH (p:{POINTER}) WHERE p.id IS NOT NULL AND p.dataset = coalesce($dataset, p.dataset) "
        "RETURN p.description ORDER BY p.dataset, p.tag",
        dataset=dataset,
    )
    return [Publication.loads(text) for (text,) in rows]


def tagged(connection: Connection) -> list[tuple[str, str, bool]]:
    """The tag, the data set and whether that is attached, of finished and unfinished publications."""
    return connection.read(f"MATCH (p:{POINTER}) RETURN p.tag, p.dataset, p.attached")


def reading_query(dataset: str, tag: str, part: Part, binding: Binding) -> str:
    """What was published for the node whose id is `$id`."""
    start, end = "(p)", "(p)"
    if part.source:
        nodes = binding.nodes[part.source]
        start = f"(:{quote(nodes.label)} {{{quote(nodes.id)}: $id}})"
    if part.target:
        nodes, end = binding.nodes[part.target], "(item)"
        named = [f"item.{quote(nodes.name)} AS name"] if nodes.name else []
        columns = [f"item.{quote(nodes.id)} AS item", *named, *(f"r.{name} AS {name}" for name in part.properties)]
        ending = f"RETURN {', '.join(columns)}\nORDER BY rank"
    elif part.kind == "WEIGHTS":
        ending = "UNWIND range(0, size(r.names) - 1) AS i\nRETURN r.names[i] AS name, r.weights[i] AS weight"
    else:
        ending = "RETURN r.vector AS vector"
    return (
        f"MATCH (p:{POINTER} {{dataset: {literal(dataset)}, tag: {literal(tag)}}})\n"
        "WITH p, p.id AS current\n"
        f"MATCH {start}-[r:{part.type} {{publication: current}}]->{end}\n{ending}"
    )
