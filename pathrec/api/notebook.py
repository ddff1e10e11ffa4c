"""How results look in a notebook. All text from the data is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

from pathrec._html import pieces_html
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.scanner import spelled_number

_BOX = "border:1px solid;border-radius:1em;padding:.15em .7em"
_LEVELS_SHOWN = 10


def dataset_html(graph: Graph) -> str:
    schema = graph.schema
    nodes = [
        (kind.name, kind.letter, f"{graph.size(kind.name):,}", ", ".join([*kind.properties, *kind.features]))
        for kind in schema.node_types.values()
    ]
    relations = [
        (kind.name, kind.source, kind.target, f"{graph.edge_count(kind.name):,}", _levels(kind.bins or kind.levels))
        for kind in schema.relations.values()
    ]
    return pieces_html(
        [
            f"Data set {graph.name}",
            pd.DataFrame(nodes, columns=["node type", "letter", "nodes", "properties and features"]),
            pd.DataFrame(relations, columns=["relation", "from", "to", "edges", "levels"]),
        ]
    )


def _levels(levels: Sequence[float]) -> str:
    spelled = list(map(spelled_number, levels))
    return ", ".join(spelled) if len(spelled) <= _LEVELS_SHOWN else f"{spelled[0]} to {spelled[-1]}"


def path_html(path: str, reading: str, types: Sequence[str], relations: Sequence[str], facts: Mapping[str, str]) -> str:
    boxes = [f'<span style="{_BOX}">{escape(name)}</span>' for name in types]
    joints = [f"<small> &mdash; {escape(name)} &mdash; </small>" for name in relations]
    chain = "".join(box + joint for box, joint in zip(boxes, [*joints, ""], strict=True))
    listed = "<br>".join(f"{key}: <code>{escape(text)}</code>" for key, text in facts.items())
    return f"<div><p><b><code>{escape(path)}</code></b>: {escape(reading)}</p><p>{chain}</p><p>{listed}</p></div>"
