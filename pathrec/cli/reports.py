"""Schemas, loads and test results as lines and tables to read."""

from typing import Any

import pathrec
from pathrec._results import best_trials, caveats, method, results, sliced_results
from pathrec.cli import output

_LEVELS_SHOWN = 12


def show_schema(dataset: "pathrec.Dataset", *lines: str) -> None:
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


def show_load(report: "pathrec.Report", *lines: str, **more: bool) -> None:
    import pandas as pd

    nodes = pd.DataFrame({"node type": list(report.nodes), "nodes": list(report.nodes.values())})
    edges = pd.DataFrame({"relation": list(report.relations), "edges": list(report.relations.values())})
    rows = "Rows: {read:,} read = {loaded:,} loaded + {merged:,} merged + {rejected:,} rejected."
    if report.rows["ignored"]:
        rows += " Not counted: {ignored:,} that `where` left out or that name nothing."
    notes = [rows.format(**report.rows)]
    if report.repeated:
        notes.append(f"Left out {report.repeated:,} rows that are stored already. To count them twice, add --again.")
    if report.forgotten:
        notes.append(f"Left out {report.forgotten:,} rows of forgotten nodes. To let one back in, add --readmit ID.")
    output.show(report.to_json() | more, nodes, "", edges, "", *notes, *lines)


def training(record: "pathrec.RunRecord") -> list[Any]:
    """The split, the paths taken, the best trials of a search, what the model kept, and the test results."""
    import pandas as pd

    return [
        *method(record),
        *best_trials(record),
        *([pd.DataFrame(record.summary), ""] if record.summary else []),
        *results(record.evaluation, record.words["users"]),
        *(line for note in caveats(record) for line in ("", note)),
    ]


def show_evaluation(evaluation: "pathrec.Evaluation", *lines: str, words: dict[str, str] | None = None) -> None:
    output.show(evaluation.to_json(), *lines, *sliced_results(evaluation, words))
