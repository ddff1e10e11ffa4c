"""Schemas, loads and test results as lines and tables to read."""

from typing import Any

import pathrec
from pathrec.cli import output

_LEVELS_SHOWN = 12
_COMMON_REPEATS = 0.1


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


def results(evaluation: "pathrec.Evaluation", users: str = "users") -> list[Any]:
    """The readable form of test results."""
    if not evaluation.metrics:
        return ["No rows were held out, so there are no test results."]
    counts = "Tested on {rows:,} rows of {users:,} {}; fallbacks: {fallbacks:,}.".format(users, **evaluation.tested)
    if "repeats" in evaluation.tested:
        counts += " Of the rows, {repeats:,} repeat an earlier pair.".format(**evaluation.tested)
    return [counts, "", evaluation.table()]


def protocol(record: "pathrec.RunRecord") -> list[str]:
    """Publications differ in what they do with each user's validation items, so that is said."""
    split = record.split
    if not split.spec.startswith(("last", "leave")) or split.valid_use is None:
        return []
    use = {
        "learned": "were learned from too",
        "history": "were history at the test, and were not learned from",
        "left out": f"were not learned from. Nor were they history at the test, since {record.model} takes none",
    }[split.valid_use]
    return [f"Under {split.spec}, each user's validation rows {use}."]


def _windows(trending: dict[str, float]) -> str:
    def span(days: float) -> str:
        return "all time" if not days else "the last day" if days == 1 else f"the last {days:g} days"

    baseline, fallback = trending.get("baseline", 0), trending.get("fallback", 0)
    apart = "" if baseline == fallback else f" for the baseline, and of {span(fallback)} for unknown users"
    return f"Popular items are those of {span(baseline)}{apart}."


def training(record: "pathrec.RunRecord") -> list[Any]:
    """The split, the paths taken, the best trials of a search, what the model kept, and the test results."""
    import pandas as pd

    reason = f", since {record.split.reason}" if record.split.reason else ""
    refit = " After the test, the run learned from every row." if record.job.refit and record.metrics else ""
    pieces: list[Any] = [f"The split is {record.split.spec}{reason}.{refit}", *protocol(record)]
    if record.trending:
        pieces.append(_windows(record.trending))
    if paths := record.paths:
        pieces.append("Paths: " + "   ".join(paths))
    if record.tuning:
        rows, metric = record.trials(), record.tuning.metric
        best = rows.dropna(subset=metric).sort_values(metric, ascending=metric == "rmse", kind="stable")
        states = rows["state"].replace("best", "complete").value_counts()
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        shown = pd.concat([best[:5], best[5:].query("trial == 0")]).drop(columns="state")
        pieces += [f"Trials: {counts}. The best on the validation rows (trial 0 is untuned):", shown, ""]
    if record.summary:
        pieces += [pd.DataFrame(record.summary), ""]
    pieces += [
        *results(record.evaluation, record.words["users"]),
        *(line for note in record.notes for line in ("", note)),
    ]
    if record.task == "ranking" and record.split.repeats >= _COMMON_REPEATS and not record.job.include_seen:
        hint = (
            f"{record.split.repeats:.0%} of the events repeat an earlier pair, and this run neither recommends nor "
            "scores those. --include-seen would learn, rank and score them too."
        )
        pieces += ["", hint]
    return pieces


def show_evaluation(evaluation: "pathrec.Evaluation", *lines: str, words: dict[str, str] | None = None) -> None:
    import pandas as pd

    words = words or {"users": "users"}
    slices = pd.DataFrame([band | {"by": words.get(band["by"], band["by"])} for band in evaluation.slices])
    wide = slices.columns.str.match("precision|map|hit_rate")
    pieces = [*lines, *results(evaluation, words["users"]), "", "By training interactions:", slices.loc[:, ~wide]]
    output.show(evaluation.to_json(), *pieces)
