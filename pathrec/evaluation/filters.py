"""The rating threshold and the k-core, which apply before a split."""

from dataclasses import dataclass

import numpy as np

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.evaluation.hiding import among_nodes, keeping
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph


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
