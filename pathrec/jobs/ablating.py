"""What each path or modality adds: a run beside the same model without it."""

from dataclasses import asdict
from typing import Any

from pathrec._progress import track
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.jobs.comparing import Comparison, Entry, check_tested, chosen_metric, run_entry, side_by_side
from pathrec.jobs.fitting import Bench, Tested, job_split, working
from pathrec.jobs.job import Job
from pathrec.jobs.run_folder import Contents
from pathrec.models.base import Model

_LISTS = ("paths", "features")


def ablate(
    counts: PathCounts, run: Contents, kind: type[Model], metric: str | None, scheduler: str | None
) -> Comparison:
    record = run.record
    name, job = record["run"], Job(**record["job"])
    check_tested(name, record)
    metric = chosen_metric(record, metric)
    used = {key: record["settings"][key] for key in _LISTS if record["settings"].get(key) is not None}
    if not any(used.values()):
        see = f" For what its parts add: pathrec runs show {name}" if record["summary"] else ""
        raise InputError(f"The settings of {name!r} name no meta path and no feature, so none can be left out.{see}")
    if counts.graph.version != record["data"]["version"]:
        raise InputError(f"The run {name!r} was trained on other data than {counts.graph.name} holds. Train it again.")
    split = job_split(counts.graph, job, record["task"])
    if split.fingerprint != record["split"]["fingerprint"]:
        raise InputError(f"The split's files have changed since the run {name!r} was trained. Train it again.")

    variants = [
        (counts.path(entry).short if key == "paths" else entry, used | _without(key, at, used[key], job.settings))
        for key in used
        for at, entry in enumerate(used[key])
    ]
    entries = [run_entry(run, {"without": "(nothing)"}, {"seconds": record["fit_seconds"]})]
    with working(job, scheduler) as blocks, track("Training without each", len(variants)) as advance:
        found = Bench(counts, job, kind, split).each(blocks, _test_variant, [settings for _, settings in variants])
        for (label, _), result in zip(variants, found, strict=True):
            results, cost = asdict(result.evaluation), {"seconds": result.seconds}
            entries.append(Entry({"without": label}, results, result.details, split.user_ids, split.item_ids, cost))
            advance(1)
    return side_by_side(entries, metric)


def _without(key: str, at: int, entries: list[str], given: dict[str, Any]) -> dict[str, Any]:
    """The list without one entry, and so too the given settings that have a value for each, like path_confidences."""
    beside = {
        name: values
        for name, values in given.items()
        if name.startswith(f"{key[:-1]}_") and isinstance(values, list) and len(values) == len(entries)
    }
    return {name: values[:at] + values[at + 1 :] for name, values in {key: entries, **beside}.items()}


def _test_variant(bench: Bench, settings: dict[str, Any]) -> Tested:
    assert bench.split is not None
    lists = {key: settings[key] for key in _LISTS if key in settings}
    alone = InputError(f"{bench.job.model} cannot do without its only path or feature. Train it with two or more.")
    try:
        result = bench.fit_and_test(settings, bench.split)
    except InputError as error:
        raise error if any(lists.values()) else alone from None
    # Left with none, a model may choose its own.
    if any(len(result.settings[key]) != len(entries) for key, entries in lists.items()):
        raise alone
    return result
