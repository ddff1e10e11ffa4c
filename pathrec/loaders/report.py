"""What a load read, merged and rejected."""

import logging
import re
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec import _folders
from pathrec._row_files import write_rows
from pathrec._types import Array

log = logging.getLogger(__name__)

EXAMPLES = 20  # problems of each kind that are described for each part


@dataclass
class Tally:
    """The rows behind one node type or relation. read = loaded + merged + rejected."""

    part: str
    read: int = 0
    loaded: int = 0
    merged: int = 0
    rejected: int = 0
    ignored: int = 0  # not meant for this part: left out by `where`, or an empty optional cell


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    kind: str  # malformed, empty id, bad value, unlisted or duplicate
    message: str
    blocks: bool  # whether it stops a load that may not skip rows
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.line}: {self.message}"


@dataclass
class Report:
    dataset: str
    nodes: dict[str, int] = field(default_factory=dict)
    relations: dict[str, int] = field(default_factory=dict)
    parts: list[Tally] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    rejects: Path | None = None  # where the rejected rows were written
    _given_letters: set[str] = field(default_factory=set)  # node types whose letter the manifest states
    _rejected: list[pd.DataFrame] = field(default_factory=list, repr=False)
    _bad_lines: dict[str, Array] = field(default_factory=dict, repr=False)

    def _keep_rejected(self, file: str, rows: pd.DataFrame, agreed: bool) -> None:
        self._rejected.append(rows.assign(file=file)[["part", "file", "line", "reason", "row"]])
        if not agreed:
            self._bad_lines[file] = np.union1d(self._bad_lines.get(file, []), rows["line"])

    def _finish(self, destination: str | PathLike[str] | None, write: bool) -> None:
        """Let go of the rejected rows, after writing them out if asked."""
        parts, self._rejected = self._rejected, []
        if not parts or not write:
            return
        if destination is None:
            destination = _folders.home() / "rejected" / (re.sub(r"[^\w-]", "_", self.dataset) + ".csv")
            destination.parent.mkdir(parents=True, exist_ok=True)
        self.rejects = Path(destination)
        rows = pd.concat(parts, ignore_index=True)
        write_rows(rows.sort_values(["file", "line"], kind="stable"), self.rejects)
        log.warning(f"Rejected {len(rows):,} of {self.rows['read']:,} rows. They are in {self.rejects}.")

    @property
    def bad_rows(self) -> int:
        """Rows rejected without the manifest's say. One that several parts read counts once."""
        return sum(map(len, self._bad_lines.values()))

    @property
    def rows(self) -> dict[str, int]:
        keys = ("read", "loaded", "merged", "rejected", "ignored")
        return {key: sum(getattr(part, key) for part in self.parts) for key in keys}

    def _refusal(self, outcome: str = "nothing was loaded") -> str:
        """The message for bad rows that nobody agreed to skip."""
        shown: dict[tuple[str, str], list[Problem]] = {}
        for problem in self.problems:
            if problem.blocks:
                shown.setdefault((problem.file, problem.kind), []).append(problem)
        lines = list(dict.fromkeys(f"  {problem}" for group in shown.values() for problem in group[:3]))
        count = "1 row is" if self.bad_rows == 1 else f"{self.bad_rows:,} rows are"
        return "\n".join(
            [
                f"{count} bad, so {outcome}:",
                *lines[:12],
                "Correct them, or add --skip-bad-rows (skip_bad_rows=True) to load the rest.",
            ]
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "dataset": self.dataset,
            "nodes": self.nodes,
            "relations": self.relations,
            "rows": self.rows,
            "parts": [asdict(part) for part in self.parts],
            "problems": [
                {key: getattr(problem, key) for key in ("file", "line", "kind", "message")} for problem in self.problems
            ],
            "rejects": self.rejects and str(self.rejects),
        }
