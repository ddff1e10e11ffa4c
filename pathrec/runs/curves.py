"""A run's learning curves as charts with named axes. A setting that was tried is an axis, never a curve."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from pathrec.evaluation.evaluator import VALIDATION_K
from pathrec.runs.record import RunRecord

_MEASURES = {"validation": f"NDCG@{VALIDATION_K} on the validation rows", "loss": "Training loss"}


class Chart(NamedTuple):
    measure: str
    across: str
    lines: list[tuple[str, list[tuple[float, float]]]]  # each with its stage
    ticks: dict[float, str]  # where the axis is a setting, its values


def charts(record: RunRecord) -> Iterator[Chart]:
    points: list[dict[str, Any]] = [{"step": at + 1} | point for at, point in enumerate(record.curves)]
    keys = dict.fromkeys(key for point in points for key in point if key not in ("stage", "step"))
    tried = [key for key in keys if key in record.settings and key not in _MEASURES]
    across, ticks = "trial" if tried else "candidate" if record.model == "auto" else "step", {}
    if len(tried) == 1 and all(point.get(tried[0]) is not None for point in points):
        across, values = tried[0], sorted({point[tried[0]] for point in points})
        points = [point | {"step": values.index(point[across])} for point in points]
        points.sort(key=lambda point: (point["stage"], point["step"]))
        ticks = {float(at): f"{value:.3g}" for at, value in list(enumerate(values))[:: math.ceil(len(values) / 6)]}
    for key in (key for key in keys if key not in tried):
        lines: list[tuple[str, list[tuple[float, float]]]] = []
        for point in (point for point in points if isinstance(point.get(key), int | float)):
            # A new line begins wherever training starts over.
            if not lines or lines[-1][0] != point["stage"] or lines[-1][1][-1][0] >= point["step"]:
                lines.append((point["stage"], []))
            lines[-1][1].append((point["step"], point[key]))
        if lines:
            yield Chart(_MEASURES.get(key, key), across, lines, ticks)
