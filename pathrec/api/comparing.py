"""Comparing runs."""

import os
from collections.abc import Iterable

from pathrec.api.run import Run
from pathrec.jobs.comparing import Comparison, compare_runs
from pathrec.jobs.opening import warn_if_stale
from pathrec.jobs.run_folder import Contents, read_run
from pathrec.jobs.run_places import locate

__all__ = ["Comparison", "compare"]

_Named = Run | str | os.PathLike[str]


def compare(*runs: _Named | Iterable[_Named], metric: str | None = None) -> Comparison:
    """Runs of one split side by side, each tested against the first. `metric` defaults to rmse or ndcg@10."""
    listed = [run for given in runs for run in ([given] if isinstance(given, Run | str | os.PathLike) else given)]
    return compare_runs([_results(run) for run in listed], metric)


def _results(run: _Named) -> tuple[str, Contents]:
    if isinstance(run, Run):
        return run.name, run._contents
    contents = read_run(locate(run), with_model=False)
    warn_if_stale(contents.record)
    return os.fspath(run), contents
