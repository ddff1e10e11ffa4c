"""The `rules` model: its answers, its explanations and its state."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from pathrec._deadline import checkpoint
from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.base import (
    ChainNode,
    Evidence,
    Listed,
    Part,
    Prediction,
    Range,
    Settings,
    Table,
    Term,
    Who,
    as_terms,
    user_of,
)
from pathrec.models.built_in import BuiltIn
from pathrec.models.change import Change
from pathrec.models.erasure import Erasure
from pathrec.models.paths import checked_paths
from pathrec.models.rules import _kernels
from pathrec.models.rules.chains import strongest_chains
from pathrec.models.rules.network import Link, Network, Path, links_of
from pathrec.models.rules.score import Terms, degree_features
from pathrec.models.training import State, Training

log = logging.getLogger(__name__)

_SUMMARISED, _EXPLAINED, _CHAINS = 12, 8, 3  # rules, rules, and chains for each
_NAMED = 2  # rules, and chains for each, among which a reason chooses


class RulesSettings(Settings):
    paths: Listed[str] | None = Field(None, min_length=1, max_length=200, description="Default: search for them")
    max_length: int = Field(6, ge=1, le=8, description="The most steps that a path may have")
    rounds: int = Field(4, ge=1, le=100, description="Of the search. Each tries 200 more paths")
    penalty: float = Field(3.0, gt=0, description="On the squares of the weights")


class PathRules(BuiltIn):
    """Scores a pair by the paths that join it. The score is the same from either end."""

    name = "rules"
    settings: RulesSettings
    search_space: ClassVar[Mapping[str, Any]] = {"max_length": Range(2, 6), "penalty": Range(0.3, 30.0, log=True)}

    def fit(self, data: Training) -> None:
        # Imported here: a saved model answers without it.
        from pathrec.models.rules.search import Search

        settings, graph = self.settings, data.graph
        links, main = links_of(graph), graph.schema.main
        names = [link.name for link in links]
        search = Search(links, names.index(main.name), data.options, settings.penalty, data.validation)
        if settings.paths is None:
            search.grow(settings.max_length, settings.rounds)
        else:
            search.weigh(_given(data, settings.paths, names))
        terms, worth, by_degree = search.result()
        if not len(terms):
            log.warning("No path tells the pairs of %s from others, so rules ranks by degree alone.", main.name)
        self._types = main.source, main.target
        self._by_degree: list[list[list[Any]]] = [
            [[names[step // 2], step % 2, *pair] for step, pair in end.items()] for end in by_degree
        ]
        used = sorted({step // 2 for path in terms.paths for step in path})
        paths = [tuple(2 * used.index(step // 2) + step % 2 for step in path) for path in terms.paths]
        self._terms, self._worth = replace(terms, paths=paths), worth
        self._take(graph, links, [links[at] for at in used])

    def refresh(self, data: Training, change: Change) -> None:
        links = links_of(data.graph)
        present = {link[:3]: link for link in links}
        self._take(data.graph, links, [present.get(link[:3]) or _emptied(link, data.graph) for link in self._links])

    def _take(self, graph: Graph, everything: list[Link], used: list[Link]) -> None:
        """The edges that the rules follow, the names of the nodes on them, and the terms of the ends' degrees."""
        self._links, self._biases, network = used, [], Network(everything)
        vars(self).pop("_network", None)
        places = {link.name: at for at, link in enumerate(everything)}
        for node_type, rows in zip(self._types, self._by_degree, strict=True):
            steps = {2 * places[name] + way: weights for name, way, *weights in rows if name in places}
            steps = {step: weights for step, weights in steps.items() if network.reaches(step ^ 1) == node_type}
            features = degree_features(network, list(steps), graph.size(node_type))
            self._biases.append((features @ np.ravel(list(steps.values()))).astype(np.float32))
        types = dict.fromkeys([*self._types, *(end for link in used for end in (link.source, link.target))])
        tables = (graph.nodes(name) for name in types if name in graph.schema.node_types)
        self._labels = {one.type: {"names": one.names.tolist()} for one in tables}
        for name in self._labels.keys() - set(self._types):
            self._labels[name]["ids"] = graph.nodes(name).ids.tolist()

    @cached_property
    def _network(self) -> Network:
        return Network(self._links)

    def _rows(self, nodes: Array, backwards: bool) -> Array:
        block = self._biases[backwards][nodes, None] + self._biases[not backwards]
        plan = self._terms.plans[backwards]
        for node, row in zip(nodes.tolist(), block, strict=True):
            checkpoint()
            self._terms.add_scores(self._network.walk(plan, node)[0], plan.places, row)
        return block

    def scores(self, users: Array) -> Array:
        return self._rows(users, backwards=False)

    def reverse_scores(self, items: Array, users: int) -> Array:
        return self._rows(items, backwards=True)

    def predict(self, users: Array, items: Array) -> Prediction:
        """By walks from the end that has fewer nodes."""
        backwards = len(np.unique(items)) < len(np.unique(users))
        asked, others = (items, users) if backwards else (users, items)
        score, order = np.empty(len(users)), np.argsort(asked, kind="stable")
        for pairs in np.split(order, np.flatnonzero(np.diff(asked[order])) + 1):
            score[pairs] = self._rows(asked[pairs[:1]], backwards).ravel()[others[pairs]]
        return Prediction(score, self._unreached(users))

    def _unreached(self, users: Array, cold: Array | None = None) -> Array:
        reached = np.full(len(users), () in self._terms.paths)
        for step in {path[0] for path in self._terms.paths if path}:
            reached |= self._network.degrees(step)[users] > 0
        return ~reached

    def _explained(self, who: Who, item: int) -> list[Part]:
        """A known user keeps the same scores in a session."""
        if (user := user_of(who)) < 0:
            return super()._explained(who, item)
        return next(self._parts(user, np.array([item]), _EXPLAINED, _CHAINS))

    def terms(self, who: Who, items: Array) -> list[Term]:
        """Only the chains that a reason can name are searched for: each rule's search is a walk of its own."""
        if (user := user_of(who)) < 0:
            return super().terms(who, items)
        found = zip(self._parts(user, items, _NAMED, _NAMED), np.eye(len(items)), strict=True)
        return [term for parts, column in found for term in as_terms(parts, column)]

    def _parts(self, user: int, items: Array, rules: int, chains: int) -> Iterator[list[Part]]:
        """For each item, with so many chains of each of its first `rules`."""
        terms, plan = self._terms, self._terms.plans[0]
        walks, _ = self._network.walk(plan, user)
        distinct, places = np.unique(items, return_inverse=True)
        rows = terms.values(walks, plan.places, distinct, len(self._biases[1]))[places]
        for item, values in zip(items.tolist(), rows, strict=True):
            shares, by_path = terms.shares(values), dict[Path, Array]()
            for at in np.flatnonzero(shares):
                # For each measure: its share of the score, and that of one unit of it.
                sums = by_path.setdefault(terms.paths[at], np.zeros((2, _kernels.MEASURES)))
                sums[:, terms.measures[at]] += shares[at], shares[at] / values[at]
            order = sorted(by_path, key=lambda path: -by_path[path][0].sum())
            parts = [self._part(path, user, item, chains, *by_path[path]) for path in order[:rules]]
            if others := order[rules:]:
                parts.append(Part("other rules", float(sum(by_path[path][0].sum() for path in others))))
            yield [*parts, Part("degrees", float(self._biases[0][user] + self._biases[1][item]))]

    def _part(self, path: Path, user: int, item: int, chains: int, shares: Array, worth: Array) -> Part:
        types, evidence = self._stops(path), []
        for nodes, share in strongest_chains(self._network, path, user, item, worth, chains):
            names = [self._labels[kind]["names"][row] for kind, row in zip(types, nodes, strict=True)]
            steps = [(None, None), *(step.side for step in self._network.steps(path))]
            chain = tuple(ChainNode(kind, name, *step) for kind, name, step in zip(types, names, steps, strict=True))
            text = self._network.joined(path, names, " ")
            evidence.append(Evidence("chain", None, contribution=share, text=text, chain=chain))
        whole, reason = float(shares.sum()), evidence[0].text if evidence else None
        if evidence and (rest := whole - sum(piece.contribution or 0 for piece in evidence)) > 1e-5 * whole:
            evidence.append(Evidence("rest", None, contribution=rest))
        return Part(self._network.spelled(self._types[0], path), whole, evidence, reason)

    def _stops(self, path: Path) -> list[str]:
        return [self._types[0], *map(self._network.reaches, path)]

    def _weights(self) -> dict[str, float]:
        """What each rule adds to the score of a known pair, on average."""
        return self._network.weights(self._types[0], self._terms.paths, self._worth)

    def tables(self) -> dict[str, Table]:
        weights = self._weights()
        return {"weights": Table("model", list(weights), np.array(list(weights.values())))}

    def summary(self) -> list[dict[str, Any]]:
        rows = list(self._weights().items())
        if len(others := rows[_SUMMARISED:]) > 1:
            rows[_SUMMARISED:] = [(f"{len(others)} more", math.fsum(weight for _, weight in others))]
        return [{"rule": rule, "weight": round(weight, 4)} for rule, weight in rows]

    def state(self) -> State:
        terms = self._terms
        return {
            "types": self._types,
            "links": self._links,
            "terms": [terms.paths, terms.measures, terms.knees, terms.weights],
            "worth": self._worth,
            "by_degree": self._by_degree,
            "biases": self._biases,
            "labels": self._labels,
        }

    def restore(self, state: State) -> None:
        paths, *arrays = state["terms"]
        self._types, self._links = tuple(state["types"]), [Link(*link) for link in state["links"]]
        self._terms, self._worth = Terms(list(map(tuple, paths)), *arrays), state["worth"]
        self._by_degree, self._biases, self._labels = state["by_degree"], state["biases"], state["labels"]
        vars(self).pop("_network", None)
        self._check()

    def _check(self) -> None:
        """A run may come from anyone, and the kernels index with these numbers unchecked."""
        terms, network = self._terms, self._network
        sizes = dict(zip(self._types, map(len, self._biases), strict=True))
        fits = len(self._biases[0]) == sizes[self._types[0]] and {*terms.measures} <= {*range(_kernels.MEASURES)}
        for link in self._links:
            shape = link.matrix.shape
            fits &= shape == (sizes.setdefault(link.source, shape[0]), sizes.setdefault(link.target, shape[1]))
        for path in terms.paths:
            leaves = [network.reaches(step ^ 1) for step in path if step >= 0]
            fits &= self._stops(path) == [*leaves, self._types[1]]
        count, curves = terms.knees.shape
        if not (fits and len(terms) == len(terms.measures) == count and terms.weights.shape == (count, 2, curves)):
            raise ValueError("its rules do not fit its graph")

    @classmethod
    def other_nodes(cls, state: State) -> dict[str, Nodes]:
        held = {name: labels for name, labels in state["labels"].items() if "ids" in labels}
        return {
            name: Nodes(name, *(np.array(one[key], object) for key in ("ids", "names"))) for name, one in held.items()
        }

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        for _, source, target, _, matrix in state["links"]:
            node.erase(matrix, source, target)
        for node_type, biases in zip(state["types"], state["biases"], strict=True):
            node.erase(biases, node_type)
        for labels in state["labels"].get(node.type, {}).values():
            labels[node.row] = ""


def _given(data: Training, texts: list[str], names: list[str]) -> list[Path]:
    paths = []
    for path in checked_paths(data, texts, "rules", data.user_type, data.item_type):
        chain = path.chain
        if any(stop.where for stop in chain.stops) or any(step.levels is not None for step in chain.steps):
            raise InputError(f"rules takes no path with conditions, such as {path}. The model pathscore does.")
        paths.append(tuple(2 * names.index(step.relation) + (step.direction < 0) for step in chain.steps))
    return paths


def _emptied(link: Link, graph: Graph) -> Link:
    """For a relation that the data set no longer has."""
    shape = [graph.size(end) if end in graph.schema.node_types else 1 for end in (link.source, link.target)]
    return link._replace(matrix=sp.csr_array(tuple(shape), dtype=bool))
