"""Training every model of a protocol on every split and seed, and setting our figures beside the paper's."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec._progress import track
from pathrec._types import Array
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError, NotFoundError, choices
from pathrec.evaluation.metrics import Evaluation
from pathrec.evaluation.significance import holm, paired_test
from pathrec.evaluation.splits import Split
from pathrec.job import Job
from pathrec.jobs.reproduce.fits import Fits
from pathrec.jobs.reproduce.papers import PUBLISHED, Published
from pathrec.jobs.reproduce.protocols import PROTOCOLS, Contender, Protocol
from pathrec.models.registry import make_model, model_class

_ERRORS = {"rmse": 2, "mae": 1}  # with the power that each takes the mean of
_SIGNIFICANT = 0.05

Results = dict[str, dict[int, Evaluation]]  # by contender and seed


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction:
    """`table` has a row for each split, model and metric. `published` names the paper's data set, if any."""

    paper: str
    dataset: str
    published: str | None
    seeds: int
    metric: str  # the one whose gain `readable` shows
    table: pd.DataFrame
    departures: list[str]

    def readable(self) -> pd.DataFrame:
        """A row for each split and model."""
        lines: dict[tuple[str, str], dict[str, str]] = {}
        for row in self.table.to_dict("records"):
            line = lines.setdefault((row["split"], row["model"]), {"split": row["split"], "model": row["model"]})
            line[row["metric"]] = (
                f"{row['value']:.4f}" + _cell(" ±{:.4f}", row["deviation"]) + _cell(" ({:.4f})", row["published"])
            )
        for row in self.table[self.table["metric"] == self.metric].to_dict("records"):
            p = "<0.001" if row["p"] < 0.001 else _cell("{:.3f}", row["p"])
            lines[row["split"], row["model"]] |= {
                "gain": "best baseline" if row["model"] == row["best_baseline"] else _cell("{:+.1%}", row["gain"]),
                "p": p + " *" * (row["p"] < _SIGNIFICANT),
            }
            if (self.table["seeds"] < self.seeds).any():
                lines[row["split"], row["model"]]["seeds"] = str(row["seeds"])
        return pd.DataFrame(lines.values())

    def notes(self) -> str:
        paper = f" In brackets: the paper's figure on {self.published}." if self.published else ""
        return "\n".join(
            [
                f"Seeds: {self.seeds}; ± is the standard deviation between them.{paper}",
                f"The gain is in {self.metric}, over the best baseline; above 0 is better. p is a paired test's, "
                f"with Holm's correction; * marks p < {_SIGNIFICANT}.",
                "",
                "Departures from the paper:",
                *(f"- {departure}" for departure in self.departures),
            ]
        )

    def __repr__(self) -> str:
        return f"{self.readable().to_string(index=False)}\n\n{self.notes()}"


def _cell(form: str, value: float) -> str:
    return "" if np.isnan(value) else form.format(value)


def metric_rows(
    contenders: Sequence[Contender], results: Results, metric: str, paper: Mapping[str, float]
) -> list[dict[str, Any]]:
    """One split's rows. A gain and its test are over the seeds that both models have finished."""
    contenders = [c for c in contenders if results[c.label]]
    values = {c.label: pd.Series({s: t.metrics[metric] for s, t in results[c.label].items()}) for c in contenders}
    sign = -1 if metric in _ERRORS else 1
    best = max((c.label for c in contenders if c.baseline), key=lambda name: sign * values[name].mean(), default=None)
    gains, tests = {}, {}
    for label in (c.label for c in contenders if not c.baseline):
        if best is not None and (both := sorted(results[label].keys() & results[best].keys())):
            bar = values[best][both].mean()
            gains[label] = sign * (values[label][both].mean() / bar - 1) if bar else np.nan
            (users, ours), (_, theirs) = (_pooled([results[name][s] for s in both], metric) for name in (label, best))
            tests[label] = paired_test(ours, theirs, users, metric == "rmse").p
    p = dict(zip(tests, holm(list(tests.values())), strict=True))
    return [
        {
            "model": c.label,
            "metric": metric,
            "value": values[c.label].mean(),
            "deviation": values[c.label].std(),
            "published": paper.get(c.label, np.nan),
            "best_baseline": best,
            "gain": gains.get(c.label, np.nan),
            "p": p.get(c.label, np.nan),
            "seconds": np.mean([test.seconds for test in results[c.label].values()]),
            "seeds": len(results[c.label]),
        }
        for c in contenders
    ]


def _pooled(tests: Sequence[Evaluation], metric: str) -> tuple[Array, Array]:
    """The users and values of all seeds' test units. A user who recurs is still one member of the sample."""
    details = {key: np.concatenate([test.details[key] for test in tests]) for key in tests[0].details}
    if metric in _ERRORS:
        return details["user"], np.abs(details["predicted"] - details["rating"]) ** _ERRORS[metric]
    return details["user"], details[metric]


log = logging.getLogger(__name__)

MAX_SEEDS = 100


def reproduce(
    counts: PathCounts,
    paper: str,
    data: Published | None,
    seeds: int,
    split: str | None,
    only: Sequence[str],
    settings: Mapping[str, Any],
    options: Mapping[str, Any],
    keep: Path | None,
    train: bool,
) -> Reproduction:
    """`options` are a job's."""
    if not isinstance(seeds, int) or not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"There must be from 1 to {MAX_SEEDS} seeds, not {seeds!r}.")
    if keep is None and not train:
        raise InputError("--no-train shows the results in a folder. Name it with --keep.")
    graph = counts.graph
    protocol = PROTOCOLS[paper](graph, data)
    task = make_model(paper, {**protocol.contenders[-1].settings, **settings}).task  # refuses bad settings at once
    contenders = [_with_settings(contender, paper, settings) for contender in _chosen(protocol, only)]
    filters = {"dataset": graph.name, "model": paper, "min_rating": protocol.min_rating, "core": protocol.core}
    departures, rows = list(protocol.departures), []
    if settings:
        departures.append(f"You set {', '.join(f'{key}={value}' for key, value in settings.items())}.")
    if split is not None and split not in protocol.splits:
        departures.append(f"You chose the split {split}, for which the paper has no figures.")
    splits = list(protocol.splits) if split is None else [split]
    fits = Fits(counts, task, keep)
    with track("Reproducing", len(splits) * seeds * len(contenders)) as advance:
        for spec in splits:
            results: Results = {contender.label: {} for contender in contenders}
            for seed in range(seeds):
                job = Job.checked({**filters, **options, "split": spec, "seed": seed})
                for contender, test in fits.tests(job, contenders, train):
                    results[contender.label][seed], found = test, test.metrics[protocol.lead]
                    log.info("%s, seed %d, %s: %s %.4f", spec, seed, contender.label, protocol.lead, found)
                    advance(1)
            departures += _choices_made(contenders, results)
            figures = data.figures.get(protocol.splits.get(spec, ""), {}) if data else {}
            for at, metric in enumerate(protocol.metrics):
                column = {label: values[at] for label, values in figures.items()}
                rows += [{"split": spec, **row} for row in metric_rows(contenders, results, metric, column)]
    if not rows:
        raise NotFoundError(f"{keep} has no result for this data and these settings. Leave out --no-train.")
    departures = _about_the_data(paper, data, fits.split(job)) + departures
    name = data.name if data else None
    return Reproduction(paper, graph.name, name, seeds, protocol.lead, pd.DataFrame(rows), departures)


def _chosen(protocol: Protocol, only: Sequence[str]) -> list[Contender]:
    known = {name: None for contender in protocol.contenders for name in (contender.model, contender.label)}
    for name in only:
        if name not in known:
            raise InputError(f"This protocol has no model {name!r}. {choices(name, known)}")
    return [c for c in protocol.contenders if not only or c.model in only or c.label in only]


def _with_settings(contender: Contender, paper: str, settings: Mapping[str, Any]) -> Contender:
    """The user's settings are for the paper's model. A backbone shares them, so that it stays comparable."""
    if contender.baseline and paper != "lattice":
        return contender
    known = model_class(contender.model).settings_class().model_fields
    given = {key: value for key, value in settings.items() if key in known}
    # Under other settings, each variant of SemRec may tune its features in its own way.
    shares = contender.shares and given.keys() <= {"paths"}
    return contender._replace(settings={**contender.settings, **given}, shares=shares)


def _choices_made(contenders: Sequence[Contender], results: Results) -> list[str]:
    return [
        f"{c.label} chose {', '.join(f'{key}={test.settings[key]:g}' for key in [*c.tuned, 'epochs'])}."
        for c in contenders
        if c.tuned
        for test in list(results[c.label].values())[:1]
    ]


def _about_the_data(paper: str, data: Published | None, split: Split) -> list[str]:
    if data is None:
        names = "|".join(each.name for each in PUBLISHED[paper])
        return [f"The data is not named like one of the paper's. If it is one, add --published {names}."]
    parts = split.graph.edges(split.graph.schema.main.name), split.validation, split.test
    size = tuple(len(np.unique(np.concatenate([getattr(p, end) for p in parts]))) for end in ("source", "target"))
    if data.size in (None, size):
        return []
    return ["The paper's data has {:,} users and {:,} items; this has {:,} and {:,}.".format(*data.size or (), *size)]
