"""The kinds of model that can be members, and how a member is stored."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.models.auto.path_ease import PathEase
from pathrec.models.auto.residuals import Residuals
from pathrec.models.base import Model
from pathrec.models.registry import model_class
from pathrec.models.training import State

RatingKind = Literal["bias", "residuals", "factors", "semrec"]
RankingKind = Literal["rp3beta", "pathscore", "ease", "als", "lattice", "hoprec"]
_OWN: dict[str, type[Model]] = {"ease": PathEase, "residuals": Residuals}


def member_class(kind: str) -> type[Model]:
    """Never an import that a stored run names."""
    if kind not in get_args(RatingKind) + get_args(RankingKind):
        raise InputError(f"auto has no member {kind!r}. If the run is from a newer version, upgrade pathrec.")
    return _OWN.get(kind) or model_class(kind)


def unreached(members: Iterable[Model], users: Array, counts: Array) -> Array:
    """Which users no ranking member has anything to go on for. `counts` are their numbers of interactions."""
    # A user without interactions may be reached along other relations.
    found = counts == 0
    for member in members:
        idle = np.flatnonzero(found)
        if len(idle) and (said := member.predict(users[idle], np.zeros_like(idle)).fallback) is not None:
            found[idle] = said
    return found


def stored(member: Model) -> State:
    return {"kind": member.name, "settings": member.settings.model_dump(mode="json"), "state": member.state()}


def restored(state: State) -> Model:
    member = member_class(state["kind"])(**state["settings"])
    member.restore(state["state"])
    return member
