"""A model's meta paths: the check of those that are given, those that the schema offers, and walks along them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.shards import Sharder
from pathrec.errors import InputError
from pathrec.graph_schema.listing import path_along
from pathrec.graph_schema.path import MetaPath, Step
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import steps_from
from pathrec.models.training import Training

_DENSE = 0.05  # a block with a greater share of non-zeros multiplies faster as a dense one


def checked_paths(
    data: Training,
    texts: Sequence[str],
    model: str,
    source: str,
    target: str,
    *,
    example: MetaPath | None = None,
    symmetric: bool = False,
    timed: bool = False,
    if_repeated: str | None = None,
) -> list[MetaPath]:
    """The paths, which must lead from the type `source` to `target`, and ask for order or time only if `timed`.

    A repeated path counts once. If other settings run parallel to the paths, give `if_repeated`: the cure with which
    a repeat is refused.
    """
    paths: list[MetaPath] = []
    for path in map(data.counts.path, texts):
        chain = path.chain
        if (chain.source, chain.target) != (source, target):
            such_as = "" if example is None else f", such as {example}"
            raise InputError(
                f"{model} needs paths from {source} to {target}{such_as}; {path} goes from {chain.source} to "
                f"{chain.target}. `pathrec paths {data.graph.name} --from {source} --to {target}` lists those that fit."
            )
        if chain.timed and not timed:
            raise InputError(f"{model} takes no path with order or time, such as {path}. The model pathscore does.")
        if symmetric and not chain.symmetric:
            raise InputError(f"{model} needs paths that read the same in both directions, and {path} does not.")
        if path not in paths:
            paths.append(path)
        elif if_repeated:
            raise InputError(f"The path {path} is given twice. {if_repeated}")
    return paths


def target_step(schema: Schema) -> Step:
    """From a user to the items of its history."""
    return Step(schema.main.name, 0 if schema.main.symmetric else 1)


def schema_paths(schema: Schema, *, shortest: bool = False) -> list[MetaPath]:
    """The paths of two or three steps from users to items that are likely to say something.

    First come items that are linked or share a neighbour, then users who do, then users and items that meet at
    another node, and last the items of users who chose the same items. `shortest` keeps to the first two kinds, with
    one path for each step that is no interaction, such as UMGM and UUM.
    """
    user, item, liked = schema.main.source, schema.main.target, target_step(schema)
    skipped = set(schema.interactions) if shortest else {schema.main.name}

    def beside(node_type: str) -> list[tuple[Step, str]]:
        return [(step, end) for step, end in steps_from(schema, node_type) if step.relation not in skipped]

    def loops(end: str) -> list[tuple[list[str], list[Step]]]:
        links = {step: ([end, end], [step]) for step, other in beside(end) if other == end}
        shared = {step: ([end, other, end], [step, step.reversed()]) for step, other in beside(end)}
        return list((shared | links).values()) if shortest else [*links.values(), *shared.values()]

    found = [([user, *types], [liked, *steps]) for types, steps in loops(item)]
    if user != item or not shortest:
        found += [([*types, item], [*steps, liked]) for types, steps in loops(user)]
    if not shortest:
        for first, middle in beside(user):
            found += [([user, middle, item], [first, step]) for step, end in beside(middle) if end == item]
            if middle == item:
                found += [([user, *types], [first, *steps]) for types, steps in loops(item)]
                found.append(([user, item, user, item], [first, liked.reversed(), liked]))
        found.append(([user, item, user, item], [liked, liked.reversed(), liked]))
    return list(dict.fromkeys(path_along(schema, types, steps) for types, steps in found))


def schema_properties(schema: Schema) -> dict[str, tuple[str, str]]:
    """The node type and the column of each property of items and users, by its name in the settings."""
    ends = schema.main.target, schema.main.source
    return {f"{end}.{column}": (end, column) for end in ends for column in schema.node_types[end].properties}


@dataclass(frozen=True, eq=False)
class Route:
    """A way from users to items, as a chain of weighted sparse steps. Its fields are its stored form."""

    name: str
    steps: Sequence[Sparse]
    # Explanations name the first users or items on the way, which are this many steps along.
    via: int = 1
    via_kind: Literal["user", "item"] = "item"
    confidence: float = 1.0  # its weight among a model's routes

    @classmethod
    def along(cls, data: Training, path: MetaPath, steps: Sequence[Sparse], confidence: float = 1.0) -> "Route":
        kinds: dict[str, Literal["user", "item"]] = {data.user_type: "user", data.item_type: "item"}
        stops = enumerate(path.chain.stops[1:], 1)
        via, kind = next((at, kinds[stop.type]) for at, stop in stops if stop.type in kinds)
        return cls(path.short, steps, via, kind, confidence)

    def onward(self, first: Array | Sparse, steps: int | None = None) -> Array:
        """Rows of the first step, carried on until this many steps are taken; by default all."""
        # A stop at the users may be far wider than the last.
        widest = max((step.shape[1] for step in self.steps[1:steps][:-1]), default=0)
        if len(blocks := row_blocks(first.shape[0], 4 * widest, most=first.shape[0])) > 1:
            return np.vstack([self.onward(first[block], steps) for block in blocks])
        reached: Any = first
        for step in self.steps[1:steps]:
            if not isinstance(reached, np.ndarray) and reached.nnz > _DENSE * np.prod(reached.shape):
                reached = reached.toarray()
            reached = reached @ step
        return reached if isinstance(reached, np.ndarray) else reached.toarray()

    def reach(self, users: Array) -> Array:
        """For each user, the weight of the walks that end at each item."""
        return self.onward(self.steps[0][users].toarray())

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        """A later step is cut along its longer side, which is that of the users or their moments if it has one."""
        first, *others = self.steps
        return {"steps": [sharder.matrix(first), *(sharder.matrix(one, int(np.argmax(one.shape))) for one in others)]}

    def ends(self) -> Array:
        """The items at which any walk can end."""
        reached = np.ones(self.steps[0].shape[0], bool)
        for step in self.steps:
            reached = reached @ step > 0
        return reached
