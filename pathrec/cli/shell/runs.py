"""The runs that a shell has open."""

import logging
from typing import TYPE_CHECKING

from pathrec.errors import InputError

if TYPE_CHECKING:
    from pathrec.runs.run import Run

log = logging.getLogger(__name__)


class Runs:
    def __init__(self, dataset: str, trust: list[str]) -> None:
        self.chosen: str | None = None
        self._dataset, self._trust = dataset, trust
        self._opened: dict[str, Run] = {}

    def names(self) -> list[str]:
        """The data set's finished runs, newest first."""
        from pathrec.runs.catalogue import list_runs

        runs = list_runs()
        ours = runs[(runs["dataset"] == self._dataset) & (runs["status"] == "done")]
        return ours.sort_values("created", ascending=False)["run"].tolist()

    def choose(self, name: str) -> "Run":
        run = self.open(name)
        self.chosen = name
        return run

    def open(self, name: str | None = None) -> "Run":
        """The named run, else the chosen one, else the newest. A run that was trained again is read again."""
        from pathrec.runs.files import read_record
        from pathrec.runs.run import open_run

        name = name or self.chosen or next(iter(self.names()), None)
        if name is None:
            raise InputError(f"{self._dataset} has no run yet. Train one, as with: pathrec train {self._dataset} auto")
        run = self._opened.get(name)
        if run is None or read_record(run.folder).id != run.info.id:
            run = self._opened[name] = open_run(name, trust=self._trust)
            log.info("Opened the run %s (%s).", run.name, run.info.model)
        return run
