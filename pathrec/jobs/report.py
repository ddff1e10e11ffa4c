"""A report on some runs: one HTML file to hand on, with no script, that loads nothing."""

import json
import math
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from pathrec import _charts, _results
from pathrec._curves import charts
from pathrec._deadline import checkpoint
from pathrec._files import replacing
from pathrec._html import Html, Piece, blocks, tag
from pathrec.errors import InputError
from pathrec.job import Job
from pathrec.jobs.compare import ERRORS, Named, chosen_metric, compare, item_metric, listed, with_results
from pathrec.models.registry import BUILT_IN
from pathrec.runs.record import RunRecord, now
from pathrec.runs.run import Run, Trust, open_run

_STYLE = """
.pathrec { font: 15px/1.5 system-ui, sans-serif; max-width: 1040px; margin: 0 auto; padding: 8px 12px 40px }
.pathrec :is(h1, h2, p, figcaption) { overflow-wrap: anywhere }
.pathrec h2 { margin-top: 44px; padding-top: 14px; border-top: 2px solid #8884; font-size: 20px }
.pathrec h3 { margin: 28px 0 6px; font-size: 16px }
.pathrec table { border-collapse: collapse; margin: 8px 0; font-size: 13.5px; font-variant-numeric: tabular-nums }
.pathrec :is(th, td) { padding: 4px 16px 4px 0; border-bottom: 1px solid #8884; white-space: nowrap }
.pathrec figcaption { font-size: 13.5px; font-weight: 600; margin-bottom: 4px }
.pathrec pre { padding: 10px; border-radius: 6px; background: #8882; white-space: pre-wrap; overflow-wrap: anywhere }
.pathrec .charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(320px, 100%), 1fr)); gap: 0 24px }
.pathrec :is(figure, pre, tr) { break-inside: avoid }
@media print { .pathrec :is(th, td) { white-space: normal; font-size: 10px; padding-right: 6px } }
"""
_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta name="color-scheme" content="light dark">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_HIDDEN = "(left out)"
_LISTED, _MOST_ROWS, _MOST_POINTS = 10, 200, 200
_Runs = Mapping[str, Run]


def report(
    *runs: Named | Iterable[Named],
    out: str | os.PathLike[str] | None = None,
    metric: str | None = None,
    users: Iterable[object] | str | int = (),
    trust: Trust = (),
) -> Html:
    """The data, the split, the results and how to repeat them, as HTML text. With `out`, that is written there too.

    Runs of one split are tested against the first of them. The report holds no user's id or history, but for those
    of `users`, whose lists need the model, and so may need `trust`.
    """
    file, given = None if out is None else Path(out).expanduser(), listed(runs)
    if file and file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is HTML, so the name of {file} must end in .html.")
    if not given:
        raise InputError("Name at least one run. To see them: pathrec runs")
    named: dict[str, Run] = {}
    for one in given:
        checkpoint()
        run = with_results(one)[1]
        name = run.name if run.name not in named else f"{run.name} ({len(named) + 1})"
        named[name] = replace(run, info=_without_private(run.info))
    metrics, groups = _metrics(named, metric), dict[tuple[str, ...], dict[str, Run]]()
    for name, run in named.items():
        groups.setdefault((metrics[name], run.info.task, run.info.split.fingerprint), {})[name] = run
    asked = [users] if isinstance(users, str | int) else list(users)

    title = f"Report on {', '.join(dict.fromkeys(run.info.dataset for run in named.values()))}"
    held = "It holds the history of the users that were asked for." if asked else "It holds no user's id or history."
    pieces = [tag("h1", title), f"Made by pathrec on {now()[:10]}. {held}", _overview(named, metrics)]
    if sum(bool(key[0]) for key in groups) > 1:
        pieces.append("These runs differ in their test rows or their task. Compare only those under one heading below.")
    for key, group in groups.items():
        pieces += _test(group, key[0])
    for one, (name, run) in zip(given, named.items(), strict=True):
        pieces += _run(name, run.info)
        if asked:
            pieces += _users(one if isinstance(one, Run) else open_run(one, trust=trust, stale_ok=True), asked)
    head = tag("head", Html(_HEAD), tag("title", title), tag("style", Html(_STYLE)))
    body = tag("body", tag("main", *blocks(pieces, most_rows=_MOST_ROWS), class_="pathrec mathjax_ignore"))
    page = Html("<!doctype html>\n" + tag("html", head, body, lang="en") + "\n")
    if file:
        try:
            with replacing(file) as draft:
                draft.write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise InputError(f"Cannot write {file}: {error.strerror}. Name another file.") from None
    return page


def _without_private(record: RunRecord) -> RunRecord:
    """Without the folders of split files, and without any text from a user's own model, which may be anything."""

    def safe(value: Any) -> Any:
        if record.model in BUILT_IN:
            return value
        return {key: one if isinstance(one, int | float | None) else _HIDDEN for key, one in value.items()}

    kind, _, files = record.split.spec.partition(":")
    spec = record.split.spec
    if kind == "files":
        spec = "files:" + ",".join(PureWindowsPath(file).name for file in files.split(","))  # reads / and \ alike
    tuning = record.tuning
    if tuning:
        tuning = replace(tuning, trials=[trial | {"settings": safe(trial["settings"])} for trial in tuning.trials])
    return replace(
        record,
        split=replace(record.split, spec=spec),
        job=replace(record.job, split=spec, settings=safe(record.job.settings)),
        settings=safe(record.settings),
        summary=record.summary if record.model in BUILT_IN else [],
        tuning=tuning,
    )


def _metrics(runs: _Runs, metric: str | None) -> dict[str, str]:
    """For each run, the one that was asked for or else its usual one; or none, if it is untested."""
    tested = {name: run.info for name, run in runs.items() if run.info.metrics}
    having = [record for record in tested.values() if metric and metric.lower() in record.intervals]
    if metric and tested and not having:
        chosen_metric(next(iter(tested.values())), metric)
    chosen = {name: chosen_metric(one, metric if one in having else None) for name, one in tested.items()}
    return dict.fromkeys(runs, "") | chosen


def _figure(record: RunRecord, metric: str) -> str:
    if metric not in record.metrics:
        return ""
    span = " ({:.4f} to {:.4f})".format(*record.intervals[metric]) if metric in record.intervals else ""
    return f"{record.metrics[metric]:.4f}{span}"


def _overview(runs: _Runs, metrics: Mapping[str, str]) -> pd.DataFrame:
    def row(name: str, record: RunRecord, metric: str) -> list[str]:
        rivals = [(values[metric], rival) for rival, values in record.baselines.items() if metric in values]
        best = "{:.4f} {}".format(*(min if metric in ERRORS else max)(rivals)) if rivals else ""
        return [name, record.model, record.split.spec, metric or "not tested", _figure(record, metric), best]

    rows = [row(name, run.info, metrics[name]) for name, run in runs.items()]
    return pd.DataFrame(rows, columns=["run", "model", "split", "metric", "result (95% interval)", "best baseline"])


def _data(run: Run) -> Iterator[Piece]:
    record, schema, words = run.info, run.info.graph_schema, run.info.words
    counts = f"{len(run.users):,} {words['users']} and {len(run.items):,} {words['items']}"
    period = ""
    if run.has_clock:
        times = np.asarray(run.histories.time)
        with suppress(ValueError, OverflowError, OSError):  # none, or beyond the calendar
            ends = [datetime.fromtimestamp(end(times[np.isfinite(times)]), UTC).date() for end in (np.min, np.max)]
            period = ", from {} to {}".format(*ends)
    yield (
        f"{record.dataset} has {counts}, with {len(run.histories.item):,} interactions in {run.seen.nnz:,} pairs"
        f"{period}. The {'relation to predict is' if record.job.target else 'interactions are'} "
        f"{', '.join(schema.interactions)}. The data's version is {record.data.version}."
    )
    nodes = [
        (kind.name, kind.letter, ", ".join([*kind.properties, *kind.features])) for kind in schema.node_types.values()
    ]
    yield pd.DataFrame(nodes, columns=["node type", "letter", "properties and features"])
    links = [(one.name, one.source, one.target, one.weight, one.timed) for one in schema.relations.values()]
    yield pd.DataFrame(links, columns=["relation", "from", "to", "weight", "times"])


def _split(record: RunRecord) -> Iterator[Piece]:
    job, split = record.job, record.split
    filters = [
        f"Only ratings of {job.min_rating:g} and up count." if job.min_rating is not None else "",
        f"Only those with {job.core} interactions or more are kept." if job.core else "",
        "Repeats are targets too." if job.include_seen else "",
    ]
    yield " ".join([_results.split_taken(record), *filter(None, filters)])
    sizes = [f"{size:,}" for size in (split.train, split.valid, split.test)]
    yield pd.DataFrame([[*sizes, split.fingerprint]], columns=["training rows", "validation", "test", "fingerprint"])
    yield from _results.caveats(record)


def _test(runs: _Runs, metric: str) -> Iterator[Piece]:
    """The runs of one task and one split."""
    records = {name: run.info for name, run in runs.items()}
    record = next(iter(records.values()))
    task = f"Predicting {record.job.target}" if record.job.target else record.task.capitalize()
    yield from [tag("h2", f"{task} on {record.dataset}: {', '.join(runs)}"), tag("h3", "Data")]
    # Data sets that differ in their other relations can share a split.
    for run in {(run.info.dataset, run.info.data.version): run for run in runs.values()}.values():
        yield from _data(run)
    yield from [tag("h3", "Split"), *_split(record), tag("h3", "Results")]
    yield _results.results(record.evaluation, record.words["users"])[0].partition(";")[0].rstrip(".") + "."
    if not metric:
        return
    baselines = {f"{name} (baseline)": values for one in records.values() for name, values in one.baselines.items()}
    rows = [(name, one.metrics[metric], *one.intervals[metric]) for name, one in records.items()]
    rows += [(name, values[metric], math.nan, math.nan) for name, values in baselines.items() if metric in values]
    yield _charts.intervals(f"{metric}, {'lower' if metric in ERRORS else 'higher'} is better", rows)  # type: ignore[arg-type]

    def table(names: Iterable[str]) -> list[list[Any]]:
        return [
            [name, *(_figure(one, name) for one in records.values()), *(one.get(name) for one in baselines.values())]
            for name in names
        ]

    names, columns = dict.fromkeys(name for one in records.values() for name in one.metrics), [*runs, *baselines]
    coverage = [name for name in names if name.startswith("coverage")]
    yield pd.DataFrame(table(name for name in names if name not in coverage), columns=["metric", *columns])
    yield f"In brackets are 95% intervals, with the {record.words['users']} as the sample."
    if len(runs) > 1:
        comparison = compare(runs.values(), metric=metric)
        comparison = replace(comparison, table=comparison.table.assign(run=list(runs)))
        yield from [tag("h3", "Paired differences"), comparison._picture(), comparison.readable().iloc[:, :5]]
        yield comparison.legend().partition("\n")[0]
    yield from [tag("h3", "Slices"), *_slices(records, metric), tag("h3", "Coverage")]
    unit = "rows" if record.task == "rating" else "users"
    counts = ["{fallbacks:,} of {:,}".format(one.tested[unit], **one.tested) for one in records.values()]
    yield pd.DataFrame([*table(coverage), ["fallbacks", *counts, *[None] * len(baselines)]], columns=["", *columns])
    yield (
        f"Coverage is the share of the {record.words['items']} that are in some list. " * bool(coverage)
        + f"Fallbacks are the test {record.words.get(unit, unit)} for which a model had nothing personal to go on."
    )


def _slices(records: Mapping[str, RunRecord], metric: str) -> Iterator[Piece]:
    first, keys = next(iter(records.values())), {"user": metric, "item": item_metric(metric)}
    rows: dict[tuple[str, str], list[Any]] = {}
    for at, record in enumerate(records.values()):
        for band in record.slices:
            by, size = band["by"], band["interactions"]
            start = [first.words[by], size, band["count"], keys[by], *[None] * len(records)]
            rows.setdefault((by, size), start)[4 + at] = band.get(keys[by])
    yield pd.DataFrame(list(rows.values()), columns=["by", "training interactions", "count", "metric", *records])


def _run(name: str, record: RunRecord) -> Iterator[Piece]:
    yield tag("h2", f"The run {name}")
    refit = " After the test, it learned from every row." if record.job.refit and record.metrics else ""
    yield (
        f"{record.model} on {record.dataset}, trained on {record.created[:10]} in {record.seconds:,.1f} s, "
        f"with {record.peak_memory / 2**20:,.0f} MiB at the peak.{refit}"
    )
    yield from _results.method(record)[1:]
    if record.summary:
        blend = record.model == "auto"
        yield from [tag("h3", "What the blend kept" if blend else "What it learned"), pd.DataFrame(record.summary)]
        if blend:
            yield "On the validation rows, alone is a part's own result, and added is the gain as it joined."
    if record.tuning:
        yield from [tag("h3", "Tuning"), *_results.best_trials(record)]
    if charts := list(_curves(record)):
        yield from [tag("h3", "Learning curves"), tag("div", *charts, class_="charts")]
    if record.settings:
        settings = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in record.settings.items())
        yield from [tag("h3", "Settings, with those that it chose"), tag("pre", "  ".join(settings))]
    yield from [tag("h3", "To repeat it"), *_repeating(name, record.job)]
    yield (
        "It was trained with " + ", ".join(f"{library} {version}" for library, version in record.versions.items()) + "."
    )


def _repeating(name: str, job: Job) -> Iterator[Piece]:
    file, beside = f"{name}.toml", " beside the split's files" if str(job.split).startswith("files:") else ""
    yield f"Load the same data as {job.dataset}, and save this as {file}{beside}:"
    yield tag("pre", job.to_toml())
    if job.model not in BUILT_IN:
        yield "The model is the author's own. Any of its settings that is no number is left out here."
    yield tag("pre", f"pathrec train --config {shlex.quote(file)}")


def _curves(record: RunRecord) -> Iterator[Html]:
    for measure, across, lines, ticks, *_ in charts(record.curves, record.model, record.settings):
        drawn = [
            (_charts.COLOURS[stage != "fit"], [*line[: -1 : math.ceil(len(line) / _MOST_POINTS)], line[-1]])
            for stage, line in lines
        ]
        refit = "; the refit is orange" if any(stage != "fit" for stage, _ in lines) else ""
        yield _charts.curves(f"{measure}, by {across}{refit}", drawn, ticks)


def _users(run: Run, users: Iterable[object]) -> Iterator[Piece]:
    words = run.info.words
    for user in users:
        history = run.history(user)
        yield tag("h3", f"The {words['user']} {user}")
        yield f"Has {len(history):,} {words['items']}" + (", among them:" if len(history) > _LISTED else ":")
        yield history.head(_LISTED).dropna(axis=1, how="all")
        yield from ["Is recommended:", run.recommend([user], _LISTED).drop(columns="user")]
