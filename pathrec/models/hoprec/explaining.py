"""Relating a user's vector to the walks that trained it.

Training pulls a user towards the items where the walks end. The least-squares image of those ends in the item
space therefore resembles the user's vector, and is a sum over routes and over the history. It explains scores,
and stands in for the vector of a new user.
"""

from collections.abc import Sequence

import numpy as np

from pathrec._types import Array
from pathrec.models.base import Evidence, Part, leading
from pathrec.models.hoprec.routes import Route
from pathrec.models.item_space import ItemSpace


def route_parts(
    space: ItemSpace, vector: Array, user: int, item: int, routes: Sequence[Route], sizes: dict[str, int]
) -> list[Part]:
    """The user's mean score, a part for each route, and what these leave of the score."""
    asked = np.array([user])
    pulled = space.image(np.sum([route.confidence * route.reach(asked) for route in routes], axis=0))[0]
    # The one fitted number: the scale at which the image's scores of all items best match the user's own.
    fit, norm = vector @ space.gram @ pulled, pulled @ space.gram @ pulled
    scale = max(fit, 0) / norm if norm > 0 else 0.0
    closeness = space.centred @ (space.inverse @ space.centred[item])
    parts = [_part(route, asked, item, scale * route.confidence * closeness, sizes[route.via_kind]) for route in routes]
    rest = float(vector @ space.centred[item]) - sum(part.contribution for part in parts)
    return [Part("baseline", float(vector @ space.mean)), *parts, Part("unexplained", rest)]


def _part(route: Route, user: Array, item: int, worth: Array, size: int) -> Part:
    """`worth` is what a walk that ends at each item adds to the score."""
    onward = np.column_stack([worth, np.arange(len(worth)) == item]).astype(np.float32)
    for step in reversed(route.steps[route.via :]):
        onward = step @ onward
    # Between tied steps a node has several copies.
    shares, chances = (route.reach(user, route.via).T * onward).reshape(-1, size, 2).sum(axis=0, dtype=float).T
    passed = np.flatnonzero(shares)
    order = passed[np.argsort(-shares[passed], kind="stable")]
    evidence = leading(order, shares, lambda row: Evidence(route.via_kind, row, float(chances[row]) or None))
    return Part(route.name, float(shares.sum()), evidence)
