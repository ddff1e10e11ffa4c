"""Learning curves as charts with named axes, for the page, a report and a plot."""

import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from pathrec.evaluation.evaluator import VALIDATION_K

_MEASURES = {
    "loss": ("Training loss", "lower is better"),
    "validation": (f"NDCG@{VALIDATION_K} on the validation rows", "higher is better"),
}
_AUTO_LOSS = "Loss on the validation rows", "lower is better"
_STEPS = dict.fromkeys(["als", "bpr", "kos", "lattice", "lightgcn", "mf", "ngcf", "warp"], "epochs")
_STEPS |= {"auto": "candidates tried", "factors": "sweeps", "hoprec": "walks", "rules": "rounds of the search"}
_MOST_TICKS = 6


class Chart(NamedTuple):
    measure: str
    across: str
    lines: list[tuple[str, list[tuple[float, float]]]]  # each with its stage
    ticks: dict[float, str]  # where the axis is a setting, its values
    better: str | None  # which way
    tried: dict[float, str]  # the settings at each step, where a model searched some


def charts(curves: list[dict[str, Any]], model: str, settings: Collection[str] | None = None) -> Iterator[Chart]:
    """A setting that was tried is an axis, never a curve. Only a model of the user's own needs `settings` to tell."""
    points: list[dict[str, Any]] = [{"step": at + 1} | point for at, point in enumerate(curves)]
    keys = dict.fromkeys(key for point in points for key in point if key not in ("stage", "step"))
    searched = [key for key in keys if key not in _MEASURES and (settings is None or key in settings)]
    across, ticks = f"trials of {', '.join(searched)}" if searched else _STEPS.get(model, "steps"), {}
    varied = [key for key in searched if len({point.get(key) for point in points}) > 1]
    if len(varied) == 1 and all(point.get(varied[0]) is not None for point in points):
        across, values = varied[0], sorted({point[varied[0]] for point in points})
        points = [point | {"step": values.index(point[across])} for point in points]
        points.sort(key=lambda point: (point["stage"], point["step"]))
        ticks = {float(at): f"{values[at]:.5g}" for at in range(0, len(values), math.ceil(len(values) / _MOST_TICKS))}
    tried = {
        point["step"]: text
        for point in points
        if (text := ", ".join(f"{key} {point[key]:.5g}" for key in searched if point.get(key) is not None))
    }
    for key in (key for key in keys if key not in searched):
        lines: list[tuple[str, list[tuple[float, float]]]] = []
        for point in (point for point in points if isinstance(point.get(key), int | float)):
            # A new line begins wherever training starts over.
            if not lines or lines[-1][0] != point["stage"] or lines[-1][1][-1][0] >= point["step"]:
                lines.append((point["stage"], []))
            lines[-1][1].append((point["step"], point[key]))
        measure, better = _AUTO_LOSS if (model, key) == ("auto", "loss") else _MEASURES.get(key, (key, None))
        if lines:
            yield Chart(measure, across, lines, ticks, better, tried)
