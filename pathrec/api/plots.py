"""Pictures of results, with matplotlib."""

import math
from collections import Counter
from importlib.util import find_spec
from io import BytesIO
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pathrec.api.dataset import Dataset
from pathrec.api.path_results import Subgraph, labelled
from pathrec.api.run import Explanation, Run
from pathrec.errors import InputError, missing_extra
from pathrec.graph_schema.scanner import spelled_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RAISING, _LOWERING, _LINE = "#2b7bba", "#d1603d", "#8a8f98"
_FILLS = ["#cfe3f5", "#fde0c5", "#d5ecd0", "#e6dcf2", "#f9d5dc", "#f3eec2", "#d0ecea", "#e2e2e2"]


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

    drawers: dict[type, Any] = {Dataset: _schema, Explanation: _parts, Run: _curves, Subgraph: _walks}
    draw = next((draw for kind, draw in drawers.items() if isinstance(result, kind)), None)
    if draw is None:
        raise InputError(f"Cannot plot a {type(result).__name__}. Give a Dataset, Explanation, Run or Subgraph.")
    # A name such as "$5 or $10" is text, not a formula.
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Shown(layout="constrained")
        draw(figure, result)
    return figure


def _schema(figure: "Figure", data: Dataset) -> None:
    graph = data._graph
    schema = graph.schema
    outline = nx.Graph([(r.source, r.target) for r in schema.relations.values() if r.source != r.target])
    outline.add_nodes_from(schema.node_types)
    places = nx.kamada_kawai_layout(outline) if nx.is_connected(outline) else nx.circular_layout(outline)
    figure.set_size_inches(8, 5.5)
    axes = figure.subplots()
    axes.set(xlim=(-1.45, 1.45), ylim=(-1.45, 1.45), title=graph.name)
    axes.set_axis_off()
    boxes = {
        name: _box(axes, places[name], f"{name} ({kind.letter})\n{graph.size(name):,}", number, 11)
        for number, (name, kind) in enumerate(schema.node_types.items())
    }
    between: dict[frozenset[str], list[str]] = {}
    for name, relation in schema.relations.items():
        between.setdefault(frozenset([relation.source, relation.target]), []).append(name)
    for names in between.values():
        relations = [schema.relations[name] for name in names]
        text = "\n".join(f"{r.name}  {graph.edge_count(r.name):,}{_range(r.levels, r.bins)}" for r in relations)
        source, target = relations[0].source, relations[0].target
        if source == target:
            _loop(axes, places[source], np.mean([places[n] for n in outline[source]] or [(0, -9)], axis=0), text)
            continue
        style = "-|>" if all(r.source == source for r in relations) else "<|-|>"
        _line(axes, boxes[source], boxes[target], style, text, 9)


def _range(levels: tuple[float, ...], bins: tuple[float, ...] | None) -> str:
    if bins or not levels:
        return f"\n{len(levels)} bins" if bins else ""
    return f"\n{spelled_number(levels[0])} to {spelled_number(levels[-1])}"


def _box(axes: Any, place: Any, text: str, kind: int, size: int) -> Any:
    frame = {"boxstyle": "round,pad=0.45", "facecolor": _FILLS[kind % len(_FILLS)], "edgecolor": _LINE}
    return axes.text(*place, text, ha="center", va="center", size=size, bbox=frame, zorder=4)


def _line(axes: Any, one: Any, other: Any, style: str, text: str, size: int, along: float = 0.5) -> None:
    start, end = np.array(one.get_position()), np.array(other.get_position())
    arrow = {"arrowstyle": style, "color": _LINE, "patchA": one.get_bbox_patch(), "patchB": other.get_bbox_patch()}
    # Drawn after the boxes, whose outlines are only known then.
    axes.annotate("", end, start, arrowprops=arrow, zorder=5)
    if text:
        backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
        axes.text(*(start + along * (end - start)), text, ha="center", va="center", size=size, bbox=backing, zorder=6)


def _loop(axes: Any, place: Any, neighbours: Any, text: str) -> None:
    """A relation from a type to itself: a ring above or below its box, away from its neighbours."""
    side = 1 if place[1] >= neighbours[1] else -1
    turn = np.linspace(0, 2 * math.pi, 60)
    axes.plot(place[0] + 0.09 * np.cos(turn), place[1] + side * 0.17 + 0.13 * np.sin(turn), color=_LINE, lw=1)
    axes.text(place[0], place[1] + side * 0.33, text, ha="center", va="bottom" if side > 0 else "top", size=9)


def _parts(figure: "Figure", explanation: Explanation) -> None:
    """A waterfall: each part begins where the one before it ends, and the last bar is their sum."""
    sources, values = explanation.parts["source"].tolist(), explanation.parts["contribution"].to_numpy()
    figure.set_size_inches(8, 1.5 + 0.36 * len(values))
    axes = figure.subplots()
    ends = np.cumsum(values)
    colours = [*(_RAISING if value >= 0 else _LOWERING for value in values), _LINE]
    rows, widths, starts = range(len(values) + 1), np.r_[values, explanation.score], np.r_[ends - values, 0]
    axes.barh(rows, widths, left=starts, color=colours, height=0.65)
    axes.vlines(ends, rows[:-1], rows[1:], color=_LINE, lw=0.6)
    labels = [*(f"{value:+.3g}" for value in values), f"{explanation.score:.4g}"]
    for row, label, right in zip(rows, labels, np.maximum(starts, starts + widths), strict=True):
        axes.annotate(label, (right, row), (4, 0), textcoords="offset points", va="center", size=9)
    axes.set_yticks(rows, [*(_short(source, 45) for source in sources), "score"])
    axes.invert_yaxis()
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.set_title(f"{_short(labelled(explanation.item, explanation.name), 50)} for user {explanation.user}")


def _curves(figure: "Figure", run: Run) -> None:
    from matplotlib.ticker import MaxNLocator

    curves = run.curves.dropna(axis="columns", how="all")
    measured = [name for name in curves.select_dtypes("number") if name != "step"]
    if not measured:
        raise InputError(f"The run {run.name!r} has no curves: {run.record['model']} is fitted in one step.")
    columns = min(len(measured), 3)
    rows = math.ceil(len(measured) / columns)
    figure.set_size_inches(max(3.6 * columns, 5), 0.4 + 2.8 * rows)
    figure.suptitle(f"{run.name}: {run.record['model']} on {run.record['dataset']}")
    for number, name in enumerate(measured, 1):
        axes = figure.add_subplot(rows, columns, number, title=name, xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        for colour, (stage, points) in enumerate(curves.groupby("stage", sort=False)):
            points = points.dropna(subset=[name])
            steps = points["step"].to_numpy() if "step" in points else np.arange(len(points))
            # A model that tries several settings starts counting again for each. All but the last are pale.
            for tried in np.split(np.arange(len(steps)), np.flatnonzero(np.diff(steps) <= 0) + 1):
                look = {"label": stage} if len(steps) - 1 in tried else {"alpha": 0.35}
                axes.plot(steps[tried], points[name].iloc[tried], ".-", color=f"C{colour}", ms=4, **look)
        if curves["stage"].nunique() > 1:
            axes.legend(frameon=False)


def _walks(figure: "Figure", found: Subgraph) -> None:
    if not found.shown:
        raise InputError(f"No instance of {found.path} joins the two nodes, so there is nothing to draw.")
    heights = Counter(found.nodes["stop"])
    figure.set_size_inches(max(6, 2.1 * len(heights)), 1.2 + 0.42 * max(heights.values()))
    axes = figure.subplots()
    title = f"{found.path}: {found.shown:,} of {found.count:,} instances"
    axes.set(xlim=(-0.4, len(heights) - 0.6), ylim=(1, 0), title=title)
    axes.set_axis_off()
    types, boxes = list(dict.fromkeys(found.nodes["type"])), {}
    for stop, nodes in found.nodes.groupby("stop"):
        for row, (node_type, id, name) in enumerate(nodes[["type", "id", "name"]].to_numpy()):
            text = _short(name if any(map(str.isalpha, name)) else f"{node_type} {name}", 24)
            boxes[stop, id] = _box(axes, (stop, (row + 0.5) / len(nodes)), text, types.index(node_type), 8)
    for step, source, target, value in found.edges[["step", "source", "target", "value"]].to_numpy():
        # A value stands towards the end where the edges fan out, so that it is clear whose it is.
        along = 0.55 if heights[step] < heights[step + 1] else 0.45
        _line(
            axes, boxes[step, source], boxes[step + 1, target], "-", "" if np.isnan(value) else f"{value:g}", 8, along
        )


def _short(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"
