"""A reproduction's table: our figures over the seeds, the paper's, and the gains over the best baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.evaluation.paired import holm, paired_test
from pathrec.jobs.fitting import Tested
from pathrec.jobs.reproducing.protocols import Contender

_ERRORS = {"rmse": 2, "mae": 1}  # with the power that each takes the mean of
_SIGNIFICANT = 0.05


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
    contenders: Sequence[Contender], results: Mapping[str, Sequence[Tested]], metric: str, paper: Mapping[str, float]
) -> list[dict[str, Any]]:
    """One split's rows. `results` holds each contender's tests, seed by seed."""
    values = {label: pd.Series([test.evaluation.metrics[metric] for test in tests]) for label, tests in results.items()}
    sign = -1 if metric in _ERRORS else 1
    best = max((c.label for c in contenders if c.baseline), key=lambda name: sign * values[name].mean(), default=None)
    gains, p = {}, {}
    if best is not None:
        bar, (users, reference) = values[best].mean(), _pooled(results[best], metric)
        gains = {c.label: sign * (values[c.label].mean() / bar - 1) if bar else np.nan for c in contenders}
        ours = [c.label for c in contenders if not c.baseline]
        tests = [paired_test(_pooled(results[label], metric)[1], reference, users, metric == "rmse") for label in ours]
        p = dict(zip(ours, holm([test.p for test in tests]), strict=True))
    return [
        {
            "model": c.label,
            "metric": metric,
            "value": values[c.label].mean(),
            "deviation": values[c.label].std(),
            "published": paper.get(c.label, np.nan),
            "best_baseline": best,
            "gain": gains[c.label] if c.label in p else np.nan,
            "p": p.get(c.label, np.nan),
            "seconds": np.mean([test.seconds for test in results[c.label]]),
        }
        for c in contenders
    ]


def _pooled(tests: Sequence[Tested], metric: str) -> tuple[Array, Array]:
    """The users and values of all seeds' test units. A user who recurs is still one member of the sample."""
    details = {key: np.concatenate([test.details[key] for test in tests]) for key in tests[0].details}
    if metric in _ERRORS:
        return details["user"], np.abs(details["predicted"] - details["rating"]) ** _ERRORS[metric]
    return details["user"], details[metric]
