"""Showing a data set's schema."""

from typing import TYPE_CHECKING, Any

from pathrec.cli import output

if TYPE_CHECKING:
    from pathrec.api.dataset import Dataset

_LEVELS_SHOWN = 12


def show_schema(dataset: "Dataset", *lines: str) -> None:
    import pandas as pd

    schema = dataset.schema()
    nodes = [_node_row(kind, schema["attached"]) for kind in schema["node_types"]]
    tables = [pd.DataFrame(rows) for rows in (nodes, [_relation_row(relation) for relation in schema["relations"]])]
    nodes_table, relations_table = (table.loc[:, (table != "").any()] for table in tables)
    learned = f"Models learn from {', '.join(schema['interactions'])}."
    output.show(schema, nodes_table, "", relations_table, "", learned, *lines)


def _node_row(kind: dict[str, Any], attached: bool) -> dict[str, Any]:
    features = (f"{name} ({held['width'] or held['kind']})" for name, held in kind["features"].items())
    return {
        "node type": kind["name"],
        "letter": kind["letter"],
        "nodes": kind["count"],
        **({"key": kind["id_property"], "name": kind["name_property"] or ""} if attached else {}),
        "properties": ", ".join(f"{name} ({held})" for name, held in kind["properties"].items()),
        "features": ", ".join(features),
    }


def _relation_row(relation: dict[str, Any]) -> dict[str, Any]:
    levels = _numbers(relation["levels"]) or ("continuous" if relation["weight"] and relation["count"] else "")
    return {
        "relation": relation["name"],
        "joins": f"{relation['source']} {'--' if relation['symmetric'] else '->'} {relation['target']}",
        "edges": relation["count"],
        "weight": f"{relation['weight']} ({relation['feedback']})" if relation["weight"] else "",
        "levels": levels,
        "bins": _numbers(relation["bins"] or ()),
        "time": relation["time_property"] or "",
    }


def _numbers(values: tuple[float, ...]) -> str:
    texts = [f"{value:g}" for value in values]
    return ", ".join(texts if len(texts) <= _LEVELS_SHOWN else [*texts[:3], "...", texts[-1]])
