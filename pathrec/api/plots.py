"""Pictures of results, with matplotlib. networkx lays out those of boxes and lines."""

import math
from collections.abc import Mapping
from importlib.util import find_spec
from io import BytesIO
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pathrec._curves import charts
from pathrec._types import Array
from pathrec.api.dataset import Dataset
from pathrec.api.results import Subgraph
from pathrec.errors import InputError, missing_extra
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.lookup import labelled
from pathrec.graph_schema.scanner import spelled_number
from pathrec.graph_schema.schema import Relation
from pathrec.runs.explain import Explanation
from pathrec.runs.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RAISING, _LOWERING, _LINE = "#2b7bba", "#d1603d", "#8a8f98"
_FILLS = ["#cfe3f5", "#fde0c5", "#d5ecd0", "#e6dcf2", "#f9d5dc", "#f3eec2", "#d0ecea", "#e2e2e2"]
_PADDING, _MARGIN, _TITLE = 0.07, 0.25, 0.35  # inches
_LARGEST = 60  # inches: labels that all but coincide must not make the figure huge
_RELATIONS_LISTED = 5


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


def _parts(figure: "Figure", explanation: Explanation) -> None:
    """A waterfall: each part begins where the one before it ends, and the last bar is their sum."""
    sources, values = explanation.parts["reading"].tolist(), explanation.parts["contribution"].to_numpy()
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
    axes.set_yticks(rows, [*(_one_line(source, 45) for source in sources), "score"])
    axes.invert_yaxis()
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    item = _one_line(labelled(explanation.item, explanation.name), 36)
    figure.suptitle(f"{item} for {_one_line(explanation.asker, 32)}")


def _curves(figure: "Figure", run: Run) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    if not (measured := list(charts(run.info.curves, run.info.model, run.info.settings))):
        raise InputError(f"The run {run.name!r} has no curves: {run.info.model} is fitted in one step.")
    columns = min(len(measured), 3)
    rows = math.ceil(len(measured) / columns)
    figure.set_size_inches(max(3.6 * columns, 5), 0.4 + 2.8 * rows)
    names = (_one_line(name, 16 * columns) for name in (run.name, run.info.model, run.info.dataset))
    figure.suptitle("{}: {} on {}".format(*names))
    for number, (measure, across, lines, ticks, *_) in enumerate(measured, 1):
        axes = figure.add_subplot(rows, columns, number, title=_one_line(measure, 32), xlabel=across)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if ticks:
            axes.set_xticks(list(ticks), list(ticks.values()))
        axes.ticklabel_format(axis="y", useOffset=False)
        last = {stage: at for at, (stage, _) in enumerate(lines)}
        for at, (stage, points) in enumerate(lines):
            look = {"label": stage} if at == last[stage] else {"alpha": 0.35}
            axes.plot(*zip(*points, strict=True), ".-", color=f"C{list(last).index(stage)}", ms=4, **look)
        if len(lines) > len(last):
            axes.set_xlabel(f"{across}; pale lines are earlier fits")
        if len(last) > 1:
            axes.legend(frameon=False)


def _schema(figure: "Figure", data: Dataset) -> None:
    """The label of the relations between two types is a node of the layout too, so that it gets room of its own."""
    graph, axes, outline = data._graph, _canvas(figure), nx.Graph()
    texts: dict[object, Any] = {
        name: _box(axes, f"{_one_line(name, 24)} ({_one_line(kind.letter, 8)})\n{graph.size(name):,}", number, 11)
        for number, (name, kind) in enumerate(graph.schema.node_types.items())
    }
    outline.add_nodes_from(texts)
    joined: dict[frozenset[str], list[Relation]] = {}
    for relation in graph.schema.relations.values():
        joined.setdefault(frozenset([relation.source, relation.target]), []).append(relation)
    for pair, relations in joined.items():
        label = texts[pair] = _label(axes, _listing(graph, relations), 9)
        heads = {relation.target for relation in relations if not relation.symmetric}
        for end, may_point in [(relations[0].source, len(pair) == 2), (relations[0].target, True)]:
            outline.add_edge(pair, end)
            bend = 0 if len(pair) == 2 else 0.4 if may_point else -0.4  # a loop
            _arrow(label, texts[end], "-|>" if may_point and end in heads else "-", bend)
    # Unseen edges keep the parts of the schema near each other.
    nx.add_path(outline, [min(part, key=list(texts).index) for part in nx.connected_components(outline)])
    _arrange(figure, texts, nx.kamada_kawai_layout(outline), graph.name, stretch=1.8, gap=(0.25, 0.25))


def _listing(graph: Graph, relations: list[Relation]) -> str:
    """The relations between two types. A knowledge graph has dozens."""
    shown = relations if len(relations) <= _RELATIONS_LISTED else relations[: _RELATIONS_LISTED - 1]
    lines = [f"{_one_line(r.name, 28)}  {graph.edge_count(r.name):,}{_range(r)}" for r in shown]
    return "\n".join(lines if shown is relations else [*lines, f"and {len(relations) - len(shown):,} more"])


def _range(relation: Relation) -> str:
    levels = relation.levels
    if relation.bins or not levels:
        return f"\n{len(levels)} bins" if relation.bins else ""
    return f"\n{spelled_number(levels[0])} to {spelled_number(levels[-1])}"


def _walks(figure: "Figure", found: Subgraph) -> None:
    if not found.shown:
        raise InputError(f"No instance of {found.path} joins the two nodes, so there is nothing to draw.")
    axes, types = _canvas(figure), list(dict.fromkeys(found.nodes["type"]))
    texts: dict[object, Any] = {}
    columns: dict[int, list[object]] = {}
    for stop, kind, id, name in found.nodes[["stop", "type", "id", "name"]].to_numpy():
        shown = name if any(map(str.isalpha, name)) else f"{kind} {name}"
        texts[stop, id] = _box(axes, _one_line(shown, 28), types.index(kind), 8)
        columns.setdefault(stop, []).insert(0, (stop, id))  # from the bottom up
    title = f"{_one_line(found.path, 50)}: {round(found.shown, 3):,} of {round(found.count, 3):,} instances"
    _arrange(figure, texts, nx.multipartite_layout(nx.empty_graph(texts), columns), title, stretch=6, gap=(1, 0.12))
    # The middles of each box's left and right sides.
    sides = {key: text.get_position() + _size(text) * [[-0.5, 0], [0.5, 0]] for key, text in texts.items()}
    heights = found.nodes["stop"].value_counts()
    for step, source, target, value in found.edges[["step", "source", "target", "value"]].to_numpy():
        start, end = sides[step, source][1], sides[step + 1, target][0]
        axes.plot(*np.transpose([start, end]), color=_LINE, lw=0.9)
        if not np.isnan(value):
            # A value stands towards the end where the edges fan out, so that it is clear whose it is.
            along = 0.5 + 0.25 * np.sign(heights[step + 1] - heights[step])
            _label(axes, f"{value:g}", 8).set_position(start + along * (end - start))


def _canvas(figure: "Figure") -> Any:
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    return axes


def _box(axes: Any, text: str, kind: int, size: int) -> Any:
    shape = f"round,pad={_PADDING * 72 / size}"
    frame = {"boxstyle": shape, "facecolor": _FILLS[kind % len(_FILLS)], "edgecolor": _LINE}
    return axes.text(0, 0, text, ha="center", va="center", size=size, bbox=frame, zorder=5)


def _label(axes: Any, text: str, size: int) -> Any:
    backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
    return axes.text(0, 0, text, ha="center", va="center", size=size, bbox=backing, zorder=4)


def _arrow(start: Any, end: Any, style: str, bend: float) -> None:
    """From one text's frame to another's, wherever they are put later."""
    look = {"arrowstyle": style, "color": _LINE, "connectionstyle": f"arc3,rad={bend}", "shrinkA": 0, "shrinkB": 0}
    look |= {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    start.axes.annotate("", (0.5, 0.5), (0.5, 0.5), xycoords=end, textcoords=start, arrowprops=look, zorder=6)


def _size(text: Any) -> Array:
    return text.get_window_extent().size / text.figure.dpi + 2 * _PADDING


def _arrange(
    figure: "Figure",
    texts: dict[object, Any],
    layout: Mapping[Any, Any],
    title: str,
    stretch: float,
    gap: tuple[float, float],
) -> None:
    """Widen a layout by `stretch`, enlarge it until all texts are `gap` apart, and fit the figure around it."""
    places = np.array([layout[key] for key in texts]) * [stretch, 1]
    sizes = np.array([_size(text) for text in texts.values()])
    one, other = np.triu_indices(len(places), 1)
    needed, apart = (sizes[one] + sizes[other]) / 2 + gap, np.abs(places[one] - places[other]) + 1e-9
    places *= min((needed / apart).min(axis=1).max(), _LARGEST / np.ptp(places))
    for text, place in zip(texts.values(), places, strict=True):
        text.set_position(place)
    low, high = (places - sizes / 2).min(axis=0) - _MARGIN, (places + sizes / 2).max(axis=0) + _MARGIN
    height = high[1] - low[1] + _TITLE
    heading = figure.suptitle(_one_line(title, 80), y=1 - 0.12 / height)
    width = max(high[0] - low[0], _size(heading)[0] + _MARGIN)
    figure.set_size_inches(width, height)
    figure.axes[0].set(xlim=(low[0] + high[0] + np.array([-width, width])) / 2, ylim=(low[1], low[1] + height))


def _one_line(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"
