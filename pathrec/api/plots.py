"""Pictures of results, with matplotlib."""

import math
from importlib.util import find_spec
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from pathrec.api.dataset import Dataset
from pathrec.api.diagrams import LINE, draw_schema, draw_walks, one_line
from pathrec.api.path_results import Subgraph, labelled
from pathrec.errors import InputError, missing_extra
from pathrec.runs.explain import Explanation
from pathrec.runs.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RAISING, _LOWERING = "#2b7bba", "#d1603d"


def plot(result: Dataset | Explanation | Run | Subgraph) -> "Figure":
    """Draw a data set's schema, an explanation's parts, a run's learning curves or the walks between two nodes.

    The figure shows as a notebook cell's value, and `savefig` writes it to a file.
    """
    if find_spec("matplotlib") is None:
        raise missing_extra("Plotting", "plots")
    import matplotlib
    from matplotlib.figure import Figure

    class Shown(Figure):
        # Without pyplot, no backend has told the notebook how to show a figure.
        def _repr_png_(self) -> bytes:
            self.savefig(image := BytesIO(), format="png")
            return image.getvalue()

    drawers: dict[type, Any] = {Dataset: draw_schema, Explanation: _parts, Run: _curves, Subgraph: draw_walks}
    draw = next((draw for kind, draw in drawers.items() if isinstance(result, kind)), None)
    if draw is None:
        raise InputError(f"Cannot plot a {type(result).__name__}. Give a Dataset, Explanation, Run or Subgraph.")
    # A name such as "$5 or $10" is text, not a formula.
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Shown(layout="constrained")
        draw(figure, result)
    return figure


def _parts(figure: "Figure", explanation: Explanation) -> None:
    """A waterfall: each part begins where the one before it ends, and the last bar is their sum."""
    sources, values = explanation.parts["source"].tolist(), explanation.parts["contribution"].to_numpy()
    figure.set_size_inches(8, 1.5 + 0.36 * len(values))
    axes = figure.subplots()
    ends = np.cumsum(values)
    colours = [*(_RAISING if value >= 0 else _LOWERING for value in values), LINE]
    rows, widths, starts = range(len(values) + 1), np.r_[values, explanation.score], np.r_[ends - values, 0]
    axes.barh(rows, widths, left=starts, color=colours, height=0.65)
    axes.vlines(ends, rows[:-1], rows[1:], color=LINE, lw=0.6)
    labels = [*(f"{value:+.3g}" for value in values), f"{explanation.score:.4g}"]
    for row, label, right in zip(rows, labels, np.maximum(starts, starts + widths), strict=True):
        axes.annotate(label, (right, row), (4, 0), textcoords="offset points", va="center", size=9)
    axes.set_yticks(rows, [*(one_line(source, 45) for source in sources), "score"])
    axes.invert_yaxis()
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    item = one_line(labelled(explanation.item, explanation.name), 45)
    figure.suptitle(f"{item} for user {one_line(explanation.user, 20)}")


def _curves(figure: "Figure", run: Run) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    curves = run.curves.dropna(axis="columns", how="all")
    measured = [name for name in curves.select_dtypes("number") if name != "step"]
    if not measured:
        raise InputError(f"The run {run.name!r} has no curves: {run.info.model} is fitted in one step.")
    columns = min(len(measured), 3)
    rows = math.ceil(len(measured) / columns)
    figure.set_size_inches(max(3.6 * columns, 5), 0.4 + 2.8 * rows)
    names = (one_line(name, 16 * columns) for name in (run.name, run.info.model, run.info.dataset))
    figure.suptitle("{}: {} on {}".format(*names))
    across = "parts tried for the blend" if run.info.model == "auto" else "step"
    for number, name in enumerate(measured, 1):
        axes = figure.add_subplot(rows, columns, number, title=one_line(name, 30), xlabel=across)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.ticklabel_format(axis="y", useOffset=False)
        for colour, (stage, points) in enumerate(curves.groupby("stage", sort=False)):
            points = points.dropna(subset=[name])
            steps = points["step"].to_numpy() if "step" in points else np.arange(len(points))
            # A model that tries several settings starts counting again for each. All but the last are pale.
            for tried in np.split(np.arange(len(steps)), np.flatnonzero(np.diff(steps) <= 0) + 1):
                look = {"label": stage} if len(steps) - 1 in tried else {"alpha": 0.35}
                if "alpha" in look:
                    axes.set_xlabel(f"{across}; pale lines are earlier fits")
                axes.plot(steps[tried], points[name].iloc[tried], ".-", color=f"C{colour}", ms=4, **look)
        if curves["stage"].nunique() > 1:
            axes.legend(frameon=False)
