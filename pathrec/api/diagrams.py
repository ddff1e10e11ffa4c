"""Pictures of boxes and lines: a schema, and the walks between two nodes.

Places are in inches. Texts are measured first, and the figure takes the size that they need.
"""

import itertools
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pathrec._types import Array
from pathrec.api.dataset import Dataset
from pathrec.api.path_results import Subgraph
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.scanner import spelled_number
from pathrec.graph_schema.schema import Relation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINE = "#8a8f98"
_FILLS = ["#cfe3f5", "#fde0c5", "#d5ecd0", "#e6dcf2", "#f9d5dc", "#f3eec2", "#d0ecea", "#e2e2e2"]
_PADDING, _CLEARANCE, _MARGIN, _TITLE = 0.07, 0.22, 0.25, 0.35
_LONGEST_STEP = 6  # labels that all but coincide must not make the figure huge
_ROW, _GAP = 0.38, 1.2
_RELATIONS_LISTED = 5


def one_line(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"


def draw_schema(figure: "Figure", data: Dataset) -> None:
    graph, axes = data._graph, _canvas(figure)
    types = list(graph.schema.node_types)
    joined: dict[tuple[int, int], list[Relation]] = {}
    for relation in graph.schema.relations.values():
        low, high = sorted([types.index(relation.source), types.index(relation.target)])
        joined.setdefault((low, high), []).append(relation)
    boxes = [
        _box(axes, f"{one_line(name, 24)} ({one_line(kind.letter, 8)})\n{graph.size(name):,}", number, 11)
        for number, (name, kind) in enumerate(graph.schema.node_types.items())
    ]
    texts = [*boxes, *(_label(axes, _listing(graph, relations), 9) for relations in joined.values())]
    sizes = _sizes(texts)
    places = _spread(_outline(len(types), list(joined)), sizes + _CLEARANCE)
    _arrange(figure, texts, places, sizes, graph.name)

    def rim(box: int, towards: Array) -> Array:
        way = towards - places[box]
        return places[box] + way / np.abs(2 * way / sizes[box]).max()

    for label, ((low, high), relations) in enumerate(joined.items(), len(types)):
        heads = {relation.target for relation in relations if not relation.symmetric}
        first, last = "<|" * (types[low] in heads), "|>" * (types[high] in heads)
        if low != high:
            _arrow(axes, rim(low, places[high]), rim(high, places[low]), f"{first}-{last}")
            continue
        tip = places[label]
        aside = 0.3 * (tip - places[low])[::-1] * [1, -1]
        _arrow(axes, rim(low, tip + aside), rim(label, places[low] + aside), "-", bend=0.25)
        _arrow(axes, rim(label, places[low] - aside), rim(low, tip - aside), f"-{last}", bend=0.25)


def _listing(graph: Graph, relations: list[Relation]) -> str:
    """The relations between two types. A knowledge graph has dozens."""
    shown = relations if len(relations) <= _RELATIONS_LISTED else relations[: _RELATIONS_LISTED - 1]
    lines = [f"{one_line(r.name, 28)}  {graph.edge_count(r.name):,}{_range(r)}" for r in shown]
    return "\n".join(lines if shown is relations else [*lines, f"and {len(relations) - len(shown):,} more"])


def _range(relation: Relation) -> str:
    levels = relation.levels
    if relation.bins or not levels:
        return f"\n{len(levels)} bins" if relation.bins else ""
    return f"\n{spelled_number(levels[0])} to {spelled_number(levels[-1])}"


def _outline(count: int, pairs: list[tuple[int, int]]) -> Array:
    """Places for the types and then for the pairs' labels, about one unit from each type to the next."""
    # A loop leads to a node of its own, so that it gets a free side.
    ends = [(low, high if high != low else count + number) for number, (low, high) in enumerate(pairs)]
    outline = nx.Graph(ends)
    outline.add_nodes_from(range(count))
    nx.add_path(outline, [max(part) for part in nx.connected_components(outline)])  # unseen: keeps the parts near
    found = nx.kamada_kawai_layout(outline)
    # Off the middle, where two crossing lines would put their labels on one spot.
    labels = [found[low] + (0.47 if high < count else 0.7) * (found[high] - found[low]) for low, high in ends]
    step = np.mean([np.linalg.norm(found[high] - found[low]) for low, high in ends])
    return np.array([*(found[number] for number in range(count)), *labels]) / step


def _spread(places: Array, sizes: Array) -> Array:
    """The places turned and stretched until no two texts meet, in the way that best fits a landscape page."""
    one, other = np.triu_indices(len(places), 1)
    needed, tried = (sizes[one] + sizes[other]) / 2, []
    for angle, stretch in itertools.product(np.linspace(0, np.pi, 24, endpoint=False), [1.2, 1.6, 2.2]):
        turned = places @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]] * [stretch, 1]
        apart = np.maximum(np.abs(turned[one] - turned[other]), 1e-9)
        tried.append(turned * min((needed / apart).min(axis=1).max(), _LONGEST_STEP))
    return min(tried, key=lambda spread: (np.ptp(_corners(spread, sizes), axis=0) / [1.6, 1]).max())


def draw_walks(figure: "Figure", found: Subgraph) -> None:
    if not found.shown:
        raise InputError(f"No instance of {found.path} joins the two nodes, so there is nothing to draw.")
    axes, nodes = _canvas(figure), found.nodes
    types, stops = list(dict.fromkeys(nodes["type"])), nodes["stop"].to_numpy(int)
    boxes = [
        _box(axes, one_line(name if any(map(str.isalpha, name)) else f"{kind} {name}", 28), types.index(kind), 8)
        for kind, name in nodes[["type", "name"]].to_numpy()
    ]
    sizes, heights = _sizes(boxes), np.bincount(stops)
    widths = np.array([sizes[stops == stop, 0].max() for stop in range(len(heights))])
    rights = np.cumsum(widths + _GAP)
    shares = (nodes.groupby("stop").cumcount().to_numpy() + 0.5) / heights[stops]
    places = np.c_[(rights - widths / 2)[stops], -shares * _ROW * heights.max()]
    _arrange(figure, boxes, places, sizes, f"{one_line(found.path, 50)}: {found.shown:,} of {found.count:,} instances")

    place_of = dict(zip(zip(stops, nodes["id"], strict=True), places, strict=True))
    for step, source, target, value in found.edges[["step", "source", "target", "value"]].to_numpy():
        one, other = place_of[step, source], place_of[step + 1, target]
        # Lines slope only between the columns, where they cross no box.
        start, end = np.array([[rights[step], one[1]], [rights[step] + _GAP, other[1]]])
        axes.plot(*np.transpose([one, start, end, other]), color=LINE, lw=0.9)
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
    frame = {"boxstyle": shape, "facecolor": _FILLS[kind % len(_FILLS)], "edgecolor": LINE}
    return axes.text(0, 0, text, ha="center", va="center", size=size, bbox=frame, zorder=5)


def _label(axes: Any, text: str, size: int) -> Any:
    backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
    return axes.text(0, 0, text, ha="center", va="center", size=size, bbox=backing, zorder=4)


def _arrow(axes: Any, start: Array, end: Array, style: str, bend: float = 0) -> None:
    look = {"arrowstyle": style, "color": LINE, "connectionstyle": f"arc3,rad={bend}", "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=look, zorder=2)


def _sizes(texts: list[Any]) -> Array:
    return np.array([text.get_window_extent().size / text.figure.dpi for text in texts]) + 2 * _PADDING


def _corners(places: Array, sizes: Array) -> Array:
    return np.r_[places - sizes / 2, places + sizes / 2]


def _arrange(figure: "Figure", texts: list[Any], places: Array, sizes: Array, title: str) -> None:
    """Put the texts in their places, and fit the figure around them and the title."""
    for text, place in zip(texts, places, strict=True):
        text.set_position(place)
    corners = _corners(places, sizes)
    low, high = corners.min(axis=0) - _MARGIN, corners.max(axis=0) + np.array([_MARGIN, _MARGIN + _TITLE])
    heading = figure.suptitle(one_line(title, 80), y=1 - 0.12 / (high - low)[1])
    spare = max(0, _sizes([heading])[0, 0] + _MARGIN - (high - low)[0])
    figure.set_size_inches((high - low)[0] + spare, (high - low)[1])
    figure.axes[0].set(xlim=(low[0] - spare / 2, high[0] + spare / 2), ylim=(low[1], high[1]))
