"""Views of a graph in which held-out pairs or events leave no trace, and the filters that apply before a split."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.evaluation.holdout import event_keys
from pathrec.graph_schema.edges import Edges, among, pair_keys
from pathrec.graph_schema.graph import Graph, View
from pathrec.graph_schema.schema import PROVENANCE, Relation


def _showing(graph: Graph, visible: Mapping[str, Edges]) -> Graph:
    # Untouched relations stay out of the view, so that their kept counts serve every split.
    changed = {name: edges for name, edges in visible.items() if edges is not graph.edges(name)}
    return graph.showing(changed) if changed else graph


def _where(edges: Edges, keep: Array) -> Edges:
    return edges if keep.all() else edges.take(keep)


def _comparable(relation: Relation, main: Relation) -> bool:
    """Whether its times can be held against those of the evaluated relation."""
    return relation.timed and relation.positions == main.positions


def _parallel(graph: Graph, held: Edges, left: Edges | None, cut_follows: bool) -> dict[str, Edges]:
    """The other relations between users and items, in either direction, without the held-out pairs."""
    if graph.link_prediction:
        return {}  # that a compound palliates a disease is fair evidence that it treats it
    main = graph.schema.main
    gone = held if left is None else held.take(~among(held.keys, left.keys))
    visible = {}
    for name, relation in graph.schema.relations.items():
        forwards = (relation.source, relation.target) == (main.source, main.target)
        backwards = (relation.target, relation.source) == (main.source, main.target)
        if name != main.name and (forwards or backwards) and not (cut_follows and _comparable(relation, main)):
            edges = graph.edges(name)
            # A weight or a time may come from the held-out event. A bare edge tells no more than the pair's others.
            pairs = gone if edges.weight is None and edges.time is None else held
            keys = [pairs.keys] * forwards + [pair_keys(pairs.target, pairs.source)] * backwards
            visible[name] = _where(edges, ~among(edges.keys, np.concatenate(keys)))
    return visible


def _derived(graph: Graph, held: Edges, left: Edges | None, cut: float | None) -> dict[str, Edges]:
    """The side relations without what their rows of held-out pairs made. Given a cut, a row's own time decides."""
    main = graph.schema.main
    if isinstance(graph, View) and graph.base.schema.main.name != main.name:
        return {}  # the rows name pairs of the manifest's interactions
    keys = np.r_[held.keys, pair_keys(held.target, held.source)] if main.symmetric else held.keys
    visible = {}
    for name, relation in graph.schema.relations.items():
        if relation.has_provenance and len(keys):
            rows = graph.edges(name).unmerged()
            users, items, moments = (rows.columns[column] for column in PROVENANCE)
            pairs = pair_keys(_each(graph.nodes(main.source).rows, users), _each(graph.nodes(main.target).rows, items))
            hidden = among(pairs, keys)
            if cut is not None:
                time = _each(_times, moments)
                hidden = np.where(np.isnan(time), hidden, time >= cut)
            elif left is not None:
                time = _each(_times, moments)
                hidden &= np.isnan(time) | ~among(event_keys(pairs, time), event_keys(left.keys, left.time))
            if hidden.any():
                visible[name] = rows.take(~hidden).merged(relation.repeats)
    return visible


def _times(texts: Array) -> Array:
    return np.array([float(text or "nan") for text in texts])


def _each(read: Callable[[Array], Array], cells: Array) -> Array:
    """`read` of every cell, at the cost of the distinct ones."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return read(np.where(pd.isna(distinct), "", distinct))[codes]


def _without(
    graph: Graph, held: Edges, left: Edges | None = None, cut: float | None = None, cut_follows: bool = False
) -> Graph:
    """With no trace of the `held` pairs in any relation but the evaluated one, beyond their events that are `left`.

    If a `cut_follows`, that takes care of the timed relations between users and items.
    """
    graph = _showing(graph, _derived(graph, held, left, cut))
    return _showing(graph, _parallel(graph, held, left, cut_follows))


def keeping(graph: Graph, keep: Array, held: Edges) -> Graph:
    """Only the marked edges of the evaluated relation, and the `held` pairs in no other."""
    main = graph.schema.main.name
    return _showing(_without(graph, held), {main: _where(graph.edges(main), keep)})


def keeping_events(graph: Graph, left: Edges, held: Edges, cut_follows: bool = False) -> Graph:
    """`keeping`, where a pair may have both events that are `left` and `held` ones."""
    main = graph.schema.main
    return _showing(_without(graph, held, left, cut_follows=cut_follows), {main.name: left.merged(main.repeats)})


def without_marked(graph: Graph, column: str, marks: Callable[[Array], Array]) -> Graph:
    """Without the edges of the other relations whose cell in this column `marks` finds held out."""
    others = [name for name, one in graph.schema.relations.items() if column in one.columns]
    tables = {name: graph.edges(name) for name in others if name != graph.schema.main.name}
    return _showing(graph, {name: _where(edges, ~marks(edges.columns[column])) for name, edges in tables.items()})


def among_nodes(graph: Graph, users: Array, items: Array) -> Graph:
    """Only the interactions, of every kind, between the marked users and items."""
    kinds = {name: graph.edges(name) for name in graph.schema.interactions}
    return _showing(graph, {name: _where(e, users[e.source] & items[e.target]) for name, e in kinds.items()})


def before(graph: Graph, cut: float, held: Edges, include_seen: bool = False) -> Graph:
    """Every timed relation as it stood before a time. An untimed one cannot tell, and loses the `held` pairs."""
    main = graph.schema.main
    timed = {
        name: graph.edges(name).before(cut, relation.repeats)
        for name, relation in graph.schema.relations.items()
        if _comparable(relation, main)
    }
    return _showing(_without(graph, held, timed[main.name] if include_seen else None, cut, cut_follows=True), timed)


def before_each_users(graph: Graph, held: Edges) -> Graph:
    """Without what each user did in other timed relations from the first of their `held` pairs on."""
    main = graph.schema.main
    assert held.time is not None
    cuts = np.full(graph.size(main.source), np.inf)
    np.fmin.at(cuts, held.source, held.time)
    visible = {}
    for name, relation in graph.schema.relations.items():
        if _comparable(relation, main) and name != main.name and main.source in (relation.source, relation.target):
            events = graph.edges(name).unmerged()
            ends = [(relation.source, events.source), (relation.target, events.target)]
            cut = np.min([cuts[rows] for node_type, rows in ends if node_type == main.source], axis=0)
            # An event without a time may be a later one.
            if (later := (cut < np.inf) & ~(events.time < cut)).any():
                visible[name] = events.take(~later).merged(relation.repeats)
    return _showing(graph, visible)


def likings(graph: Graph, relations: Iterable[str]) -> Graph:
    """Without the edges of these relations that are no liking."""
    return _showing(graph, {name: _where(graph.edges(name), graph.edges(name).liked) for name in relations})


@dataclass(frozen=True, eq=False)
class Filter:
    min_rating: float | None
    users: Array  # masks of the nodes in the core; of all nodes, without one
    items: Array

    @classmethod
    def fit(cls, graph: Graph, min_rating: float | None, core: int | None) -> "Filter":
        main = graph.schema.main
        edges = graph.edges(main.name)
        if not len(edges):
            raise InputError(f"{graph.name} has no {main.name} edges to learn from.")
        if min_rating is not None:
            if edges.weight is None:
                raise InputError(f"{main.name} has no ratings, so --min-rating cannot apply. Leave it out.")
            if not (edges.weight >= min_rating).any():
                raise InputError(
                    f"--min-rating {min_rating:g} leaves no edges: the highest value in {main.name} "
                    f"is {np.nanmax(edges.weight):g}. Lower it."
                )
            edges = edges.take(edges.weight >= min_rating)
        users, items = np.ones(graph.size(main.source), bool), np.ones(graph.size(main.target), bool)
        source, target = edges.source, edges.target
        while core:
            users = np.bincount(source, minlength=len(users)) >= core
            items = np.bincount(target, minlength=len(items)) >= core
            stays = users[source] & items[target]
            if not stays.any():
                raise InputError(f"--core {core} leaves no edges of {main.name}. Lower it.")
            if stays.all():
                break
            source, target = source[stays], target[stays]
        return cls(min_rating, users, items)

    def admits(self, edges: Edges, unrated: bool = False) -> Array:
        """A mask of edges. A row past the last stands for a node that the graph lacks, which is admitted."""
        users, items = np.r_[self.users, True], np.r_[self.items, True]
        keep = users.take(edges.source, mode="clip") & items.take(edges.target, mode="clip")
        if self.min_rating is not None and edges.weight is not None:
            keep &= (edges.weight >= self.min_rating) | (unrated & np.isnan(edges.weight))
        return keep

    def applied(self, graph: Graph) -> Graph:
        if not (self.users.all() and self.items.all()):
            graph = among_nodes(graph, self.users, self.items)
        if self.min_rating is None:
            return graph
        edges = graph.edges(graph.schema.main.name)
        return keeping(graph, self.admits(edges), edges.take(np.arange(0)))
