"""The measures by listing every walk: slow, and sharing no code with the product."""

import itertools
import math
import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

TYPES = {"U": "User", "M": "Movie", "G": "Genre"}
# name: (source, target, has levels, symmetric)
RELATIONS = {
    "RATED": ("U", "M", True, False),
    "PLAYED": ("U", "M", True, False),
    "IN": ("M", "G", False, False),
    "KNOWS": ("U", "U", False, True),
    "TRUSTS": ("U", "U", True, False),
}
BINS = (1.0, 10.0, 100.0)
NODES = {"U": ["a", "b", "c", "d"], "M": ["007", "7", "m", "n"], "G": ["g", "h"]}
YEARS = {"007": 1990, "7": 2005, "m": 2010}
TESTS = {
    "{0}={1}": lambda i, j: i == j,
    "abs({0}-{1})<=1": lambda i, j: abs(i - j) <= 1,
    "{0}<={1}": lambda i, j: i <= j,
    "{0}!={1}": lambda i, j: i != j,
}


def random_edges(rng):
    """{relation: {(source, target): weight}}; every weighted relation holds the levels 1, 2 and 3."""
    edges = {}
    for name, (source, target, weighted, symmetric) in RELATIONS.items():
        pairs = [p for p in itertools.product(NODES[source], NODES[target]) if not symmetric or p[0] <= p[1]]
        values = [3, 10, 250] if name == "PLAYED" else [1, 2, 3]
        chosen = rng.sample(pairs, rng.randint(4, len(pairs) - 1))
        edges[name] = {pair: values[at % 3] if weighted else None for at, pair in enumerate(chosen)}
    return edges


@dataclass
class RandomPath:
    types: list
    steps: list  # (relation, direction)
    selectors: list  # None, a variable, or a set of levels
    conditions: list  # (template, step, step)
    recent: list  # whether each stop asks for year >= 2000

    def text(self):
        text = ""
        for at, letter in enumerate(self.types):
            text += letter + ("{year>=2000}" if self.recent[at] else "")
            if at < len(self.steps):
                (name, direction), selector = self.steps[at], self.selectors[at]
                if isinstance(selector, set):
                    selector = ",".join(str(BINS[v - 1] if name == "PLAYED" else v) for v in selector)
                inside = name + (f"({selector})" if selector else "")
                text += {1: f"-[{inside}]->", -1: f"<-[{inside}]-", 0: f"-[{inside}]-"}[direction]
        tests = [template.format(f"v{a}", f"v{b}") for template, a, b in self.conditions]
        return text + ("|" + " and ".join(tests) if tests else "")

    def atomic(self):
        """Every allowed choice of levels, with None for a step that has no condition."""
        options = [[None] if s is None else sorted(s) if isinstance(s, set) else [1, 2, 3] for s in self.selectors]
        return [c for c in itertools.product(*options) if all(TESTS[t](c[a], c[b]) for t, a, b in self.conditions)]


def random_path(rng: random.Random, mirrored):
    types, steps = [rng.choice("UUM")], []
    for _ in range(rng.randint(1, 2 if mirrored else 4)):
        ways = [(n, 0 if r[3] else 1, r[1]) for n, r in RELATIONS.items() if r[0] == types[-1]]
        ways += [(n, -1, r[0]) for n, r in RELATIONS.items() if r[1] == types[-1] and not r[3]]
        name, direction, reached = rng.choice(ways)
        steps.append((name, direction))
        types.append(reached)
    selectors = [rng.choice([None, "v", "v", "v", {1, 3}, {2}]) if RELATIONS[n][2] else None for n, _ in steps]
    recent = [letter == "M" and rng.random() < 0.2 for letter in types]
    if mirrored:
        types, recent, selectors = types + types[-2::-1], recent + recent[-2::-1], selectors + selectors[::-1]
        steps += [(name, -direction) for name, direction in steps[::-1]]
    selectors = [f"v{at}" if s == "v" else s for at, s in enumerate(selectors)]
    variables, last = [at for at, s in enumerate(selectors) if isinstance(s, str)], len(steps) - 1
    conditions = []
    for _ in range(rng.randint(1, 2) if len(variables) > 1 else 0):
        template, (a, b) = rng.choice(list(TESTS)), rng.sample(variables, 2)
        conditions += [(template, a, b), (template, last - a, last - b)] if mirrored else [(template, a, b)]
    path = RandomPath(types, steps, selectors, conditions, recent)
    return path if path.atomic() else random_path(rng, mirrored)


def _neighbours(edges, name, direction, node):
    found = {t: w for (s, t), w in edges[name].items() if s == node and direction >= 0}
    found |= {s: w for (s, t), w in edges[name].items() if t == node and direction <= 0}
    return {other: sum(b <= w for b in BINS) if name == "PLAYED" else w for other, w in found.items()}


def _walks(edges, path, start, count, backwards=False):
    """(nodes, levels, chance) of each walk over the path's first steps, or its last, that some atomic path allows."""
    order = slice(None, None, -1 if backwards else 1)
    steps = [(name, -d if backwards else d) for name, d in path.steps[order]]
    recent, selectors = path.recent[order], path.selectors[order]
    allowed = {levels[order][:count] for levels in path.atomic()}
    walks = [((start,), (), 1.0)]
    for at, step in enumerate(steps[:count]):
        walks = [
            ((*nodes, other), (*levels, level if selectors[at] else None), chance / len(ways))
            for nodes, levels, chance in walks
            for ways in [_neighbours(edges, *step, nodes[-1])]
            for other, level in ways.items()
        ]
    passes = lambda nodes: all(YEARS.get(n, 0) >= 2000 for n, asks in zip(nodes, recent, strict=False) if asks)  # noqa: E731
    return [walk for walk in walks if walk[1] in allowed and passes(walk[0])]


def atomic_counts(edges, path, x, y):
    ended = [levels for nodes, levels, _ in _walks(edges, path, x, len(path.steps)) if nodes[-1] == y]
    return [ended.count(levels) for levels in path.atomic()]


def measure(edges, path, name):
    sources, targets = NODES[path.types[0]], NODES[path.types[-1]]
    if name == "hetesim":
        return np.array([[_hetesim(edges, path, x, y) for y in targets] for x in sources])
    total = np.zeros((len(sources), len(targets)))
    for row, x in enumerate(sources):
        for nodes, _, chance in _walks(edges, path, x, len(path.steps)):
            weight = chance if name == "pcrw" else _degree_weight(edges, path, nodes) if name == "dwpc" else 1
            total[row, targets.index(nodes[-1])] += weight
    if name != "pathsim":
        return total
    both = np.add.outer(total.diagonal(), total.diagonal())
    return np.divide(2 * total, both, out=np.zeros_like(total), where=both > 0)


def _degree_weight(edges, path, nodes):
    if len(set(nodes)) < len(nodes):
        return 0
    degrees = [
        len(_neighbours(edges, name, direction, one)) * len(_neighbours(edges, name, -direction, other))
        for (name, direction), one, other in zip(path.steps, nodes, nodes[1:], strict=False)
    ]
    return math.prod(degrees) ** -0.4


def _hetesim(edges, path, x, y):
    length = len(path.steps)
    half, odd, allowed = (length + 1) // 2, length % 2, set(path.atomic())
    sides = _walks(edges, path, x, half), _walks(edges, path, y, half, backwards=True)
    product = sum(
        p * q
        for (out, a, p), (back, b, q) in itertools.product(*sides)
        if out[-1 - odd :] == back[-1 - odd :][::-1] and a + b[::-1][odd:] in allowed
    )
    norms = 1.0
    for backwards, walks in enumerate(sides):
        place = (lambda at: length - 1 - at) if backwards else (lambda at: at)
        inside = range(length // 2)
        links = [(place(a), place(b)) for _, a, b in path.conditions]
        keyed = {at for link in links for at in link if at in inside and (link[0] in inside) != (link[1] in inside)}
        vector = defaultdict(float)
        for nodes, levels, chance in walks:
            vector[nodes[-1 - odd :], tuple(levels[at] for at in sorted(keyed))] += chance
        norms *= sum(value**2 for value in vector.values())
    return product / math.sqrt(norms) if norms else 0.0
