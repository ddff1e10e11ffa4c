"""What every part of a `Dataset` stands on: its graph and its path counts."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError, choices
from pathrec.graph_schema.graph import Graph

if TYPE_CHECKING:
    from pathrec.loaders.report import Report

Engines = Mapping[str, PathCounts]


class DatasetBase:
    report: "Report | None" = None  # what reading found, on a data set that was just loaded or read

    def __init__(self, current: Callable[[], Engines]) -> None:
        # Asked before each question, so that a data set that changed gives fresh answers.
        # The first engine is the default.
        self._current = current

    def _counts(self, engine: str | None = None) -> PathCounts:
        """Path counts on the data as it is now. One question should use one such snapshot throughout."""
        engines = self._current()
        if engine is None:
            return next(iter(engines.values()))
        if engine == "cypher" and engine not in engines:
            raise InputError("A data set in memory has no database. Use the matrix engine, or load it into Neo4j.")
        if engine not in engines:
            raise InputError(f"There is no engine {engine!r}. {choices(engine, engines)}")
        return engines[engine]

    @property
    def _graph(self) -> Graph:
        return self._counts().graph

    @property
    def name(self) -> str:
        return self._graph.name

    @property
    def version(self) -> str:
        """Changes whenever the data does."""
        return self._graph.version
