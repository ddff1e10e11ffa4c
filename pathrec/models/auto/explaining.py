"""The members' own explanations, scaled to what each adds to the blend."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from pathrec.models.base import Evidence, Part, leading


def as_one_part(name: str, contribution: float, factor: float, parts: Sequence[Part]) -> Part:
    """A ranking member's term. `factor` is what the term gains for each unit of the member's own score."""
    shares: dict[tuple[Literal["user", "item", "rest"], int], float] = defaultdict(float)
    for piece in (piece for part in parts for piece in part.evidence):
        if piece.row is not None and piece.contribution:
            shares[piece.kind, piece.row] += factor * piece.contribution
    keys, values = list(shares), np.array(list(shares.values()))
    order = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]
    return Part(name, contribution, leading(order, values, lambda at: Evidence(*keys[at]), contribution))


def weighted_parts(score: float, members: Iterable[tuple[float, Sequence[Part]]]) -> list[Part]:
    """The rating members' parts, each times its member's weight. Those that several have, like biases, are joined."""
    found = {"mean": Part("mean", 0.0)}
    for weight, parts in members:
        for source, contribution, evidence in parts:
            scaled = [
                piece._replace(contribution=piece.contribution and weight * piece.contribution) for piece in evidence
            ]
            before = found.get(source, Part(source, 0.0))
            found[source] = Part(source, before.contribution + weight * contribution, [*before.evidence, *scaled])
    others = [part for source, part in found.items() if source != "mean"]
    return [Part("mean", score - sum(part.contribution for part in others)), *others]
