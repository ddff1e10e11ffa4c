"""The members' own explanations as parts of the ensemble's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pathrec._types import Array
from pathrec.models.base import Evidence, Part, Term, largest_first, leading


def scaled_part(part: Part, factor: float) -> Part:
    evidence = [
        piece._replace(contribution=piece.contribution and factor * piece.contribution) for piece in part.evidence
    ]
    return Part(part.source, factor * part.contribution, evidence, part.reason if factor > 0 else None)


def scaled_terms(terms: Iterable[Term], factors: Array) -> list[Term]:
    return [term._replace(amounts=term.amounts * factors) for term in terms]


def as_one_part(name: str, contribution: float, factor: float, parts: Sequence[Part]) -> Part:
    """A ranking member's term. `factor` is what the term gains for each unit of the member's own score."""
    shares: dict[tuple[Any, int], float] = defaultdict(float)
    for piece in (piece for part in parts for piece in part.evidence):
        if piece.row is not None and piece.contribution:
            shares[piece.kind, piece.row] += factor * piece.contribution
    keys, values = list(shares), np.array(list(shares.values()))
    evidence = leading(largest_first(values), values, lambda at: Evidence(*keys[at]), contribution)
    return Part(name, contribution, evidence)


def weighted_parts(score: float, members: Iterable[tuple[float, Sequence[Part]]]) -> list[Part]:
    """The rating members' parts, each times its member's weight. Those that several have, like biases, are joined."""
    found = {"mean": Part("mean", 0.0)}
    for weight, parts in members:
        for part in (scaled_part(part, weight) for part in parts):
            before = found.get(part.source, Part(part.source, 0.0))
            total, evidence = before.contribution + part.contribution, [*before.evidence, *part.evidence]
            found[part.source] = Part(part.source, total, evidence, before.reason or part.reason)
    others = [part for source, part in found.items() if source != "mean"]
    return [Part("mean", score - sum(part.contribution for part in others)), *others]
