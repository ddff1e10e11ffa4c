"""What a load read, merged and rejected."""

import logging
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.loaders import rejected
from pathrec.loaders.stored import Forgotten

log = logging.getLogger(__name__)

EXAMPLES = 20  # problems of each kind that are described for each part
_COUNTS = ("read", "loaded", "merged", "rejected", "ignored")


@dataclass
class Tally:
    """The rows behind one node type or relation."""

    part: str
    loaded: int = 0
    merged: int = 0
    rejected: int = 0
    ignored: int = 0  # not meant for this part: left out by `where`, or an empty optional cell

    @property
    def read(self) -> int:
        return self.loaded + self.merged + self.rejected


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
    forgotten: int = 0  # rows left out because they name a forgotten node
    repeated: int = 0  # appended rows that the data set held already
    changed: bool = True  # false if the data set is as it was before the load
    draft: str | None = None  # the manifest that was drafted, if none was given
    _given_letters: set[str] = field(default_factory=set)  # node types whose letter the manifest states
    _banded: dict[str, int] = field(default_factory=dict)  # relations that have bands, and at which end
    _digests: dict[str, list[str]] = field(default_factory=dict)  # of the files whose rows each relation takes
    _row_counts: dict[str, int] = field(default_factory=dict)  # that each relation takes
    _ends: list[tuple[str, str, str]] = field(default_factory=list, repr=False)  # part, file and node type
    _left_ids: list[pd.DataFrame] = field(default_factory=list, repr=False)
    _rejected: list[pd.DataFrame] = field(default_factory=list, repr=False)
    _bad_lines: dict[str, Array] = field(default_factory=dict, repr=False)

    def _keep_rejected(self, file: str, rows: pd.DataFrame, agreed: bool) -> None:
        self._rejected.append(rows.assign(file=file)[rejected.COLUMNS])
        if not agreed:
            self._bad_lines[file] = np.union1d(self._bad_lines.get(file, []), rows["line"])

    def _keep_ids(self, part: str, file: str, node_type: str, ids: pd.Series) -> None:
        """Note that a part reads nodes from a file. `ids` are those of the rows that it did not take, by line."""
        self._ends.append((part, file, node_type))
        self._left_ids.append(
            ids.rename_axis("line").reset_index(name="id").assign(part=part, file=file, type=node_type)
        )

    def _finish(
        self,
        destination: str | PathLike[str] | None,
        *,
        dry_run: bool = False,
        append: bool = False,
        forgotten: Forgotten | None = None,
    ) -> None:
        """Let go of the rejected rows, after writing them out. A dry run writes only to a `destination`."""
        parts, ids, self._rejected, self._left_ids = self._rejected, self._left_ids, [], []
        if not parts or (dry_run and destination is None):
            return
        rows = pd.concat(parts, ignore_index=True).sort_values(["file", "line"], kind="stable")
        rows = rejected.with_nodes(rows, pd.DataFrame(self._ends, columns=["part", "file", "type"]), pd.concat(ids))
        if forgotten:
            going = rejected.of_forgotten(rows, forgotten)
            for tally in self.parts:
                tally.rejected -= int((rows["part"][going] == tally.part).sum())
            rows, self.forgotten = rows[~going], self.forgotten + int(going.sum())
        if rows.empty:
            return
        if destination is None:
            self.rejects = rejected.home_file(self.dataset)
            self.rejects.parent.mkdir(parents=True, exist_ok=True)
            rejected.save(rows, self.rejects, keep_earlier=append)
        else:
            self.rejects = Path(destination)
            rejected.save(rows[rejected.COLUMNS], self.rejects, keep_earlier=False)
        log.warning(f"Rejected {len(rows):,} of {self.rows['read']:,} rows. They are in {self.rejects}.")

    @property
    def bad_rows(self) -> int:
        """Rows rejected without the manifest's say. One that several parts read counts once."""
        return sum(map(len, self._bad_lines.values()))

    @property
    def rows(self) -> dict[str, int]:
        return {key: sum(getattr(part, key) for part in self.parts) for key in _COUNTS}

    def refusal(self, outcome: str = "nothing was loaded") -> str:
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
            "forgotten": self.forgotten,
            "repeated": self.repeated,
            "parts": [{key: getattr(part, key) for key in ("part", *_COUNTS)} for part in self.parts],
            "problems": [
                {key: getattr(problem, key) for key in ("file", "line", "kind", "message")} for problem in self.problems
            ],
            "rejects": self.rejects and str(self.rejects),
        }
