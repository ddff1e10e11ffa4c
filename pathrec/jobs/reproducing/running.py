"""Training every model of a protocol on every split and seed. No run is saved."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pathrec._progress import track
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError, choices
from pathrec.evaluation.splits import Split
from pathrec.jobs.fitting import Bench, Tested, job_split, working
from pathrec.jobs.job import Job
from pathrec.jobs.reproducing.protocols import PROTOCOLS, Contender, Protocol
from pathrec.jobs.reproducing.published import PUBLISHED, Published
from pathrec.jobs.reproducing.results import Reproduction, metric_rows
from pathrec.models.registry import make_model, model_class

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
) -> Reproduction:
    """`options` are a job's."""
    if not isinstance(seeds, int) or not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"There must be from 1 to {MAX_SEEDS} seeds, not {seeds!r}.")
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
    with track("Reproducing", len(splits) * seeds * len(contenders)) as advance:
        for spec in splits:
            results: dict[str, list[Tested]] = {contender.label: [] for contender in contenders}
            for seed in range(seeds):
                job = Job.checked({**filters, **options, "split": spec, "seed": seed})
                made = job_split(graph, job, task)
                if not len(made.test):
                    raise InputError(f"The split {spec!r} has no test rows to evaluate on. Choose another.")
                for contender in contenders:
                    results[contender.label].append(test := _tested(counts, job, contender, made))
                    found = test.evaluation.metrics[protocol.lead]
                    log.info("%s, seed %d, %s: %s %.4f", spec, seed, contender.label, protocol.lead, found)
                    advance(1)
            figures = data.figures.get(protocol.splits.get(spec, ""), {}) if data else {}
            for at, metric in enumerate(protocol.metrics):
                column = {label: values[at] for label, values in figures.items()}
                rows += [{"split": spec, **row} for row in metric_rows(contenders, results, metric, column)]
    departures = _about_the_data(paper, data, made) + departures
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
    return contender._replace(settings={**contender.settings, **{k: v for k, v in settings.items() if k in known}})


def _tested(counts: PathCounts, job: Job, contender: Contender, split: Split) -> Tested:
    job = job.model_copy(update={"model": contender.model, "settings": dict(contender.settings)})
    with working(job, None) as blocks:
        (test,) = Bench(counts, job, model_class(contender.model)).each(blocks, _fit_and_test, [split])
    return test


def _fit_and_test(bench: Bench, split: Split) -> Tested:
    return bench.fit_and_test({}, split)


def _about_the_data(paper: str, data: Published | None, split: Split) -> list[str]:
    if data is None:
        names = "|".join(each.name for each in PUBLISHED[paper])
        return [f"The data is not named like one of the paper's. If it is one, add --published {names}."]
    parts = split.graph.edges(split.graph.schema.main.name), split.validation, split.test
    size = tuple(len(np.unique(np.concatenate([getattr(p, end) for p in parts]))) for end in ("source", "target"))
    if data.size in (None, size):
        return []
    return ["The paper's data has {:,} users and {:,} items; this has {:,} and {:,}.".format(*data.size or (), *size)]
