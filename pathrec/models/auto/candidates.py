"""The members that suit the data, in the order in which they are tried."""

from importlib.util import find_spec
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from pathrec.errors import InputError
from pathrec.graph_schema.path import MetaPath
from pathrec.models.base import Model
from pathrec.models.path_score import given_paths, schema_paths, schema_properties
from pathrec.models.registry import model_class
from pathrec.models.training import Training

RatingKind = Literal["factors", "semrec"]
RankingKind = Literal["rp3beta", "pathscore", "ease", "lattice", "hoprec"]

# Rough speeds of one thread. They only decide what is not worth starting.
_EDGE_STEPS_A_SECOND = 1e9
_EASE_CUBED_ITEMS_A_SECOND = 4e10
_SEMREC_RATINGS_A_SECOND = 1e4
_WALKED_INTERACTIONS_A_SECOND = 2e4
_MOST_EASE_ITEMS = 12_000
_MOST_PATHS = 24


class Candidate(NamedTuple):
    name: str
    kind: str
    settings: dict[str, Any]
    seconds: float = 0.0  # a guess at the least time that it needs
    obstacle: str | None = None

    def model(self) -> Model:
        return member_class(self.kind)(**self.settings)


def member_class(kind: str) -> type[Model]:
    """Never an import that a stored run names."""
    if kind not in get_args(RatingKind) + get_args(RankingKind):
        raise InputError(f"auto has no member {kind!r}. If the run is from a newer version, upgrade pathrec.")
    return model_class(kind)


def candidates(
    data: Training, task: str, kinds: list[str] | None, paths: list[str] | None, seconds: float
) -> list[Candidate]:
    suited = get_args(RatingKind if task == "rating" else RankingKind)
    if unsuited := [kind for kind in kinds or [] if kind not in suited]:
        raise InputError(f"The member {unsuited[0]} does not suit {task}s. Choose from: {', '.join(suited)}.")
    found = _for_ratings(data, paths) if task == "rating" else _for_rankings(data, paths, seconds)
    found = [one for one in found if kinds is None or one.kind in kinds]
    if all(one.obstacle for one in found):
        reasons = "".join(f" {one.name}: {one.obstacle}." for one in found)
        raise InputError(f"None of the members can be trained on this data.{reasons} Leave out the setting members.")
    return found


def _for_ratings(data: Training, paths: list[str] | None) -> list[Candidate]:
    semrec = Candidate(
        "semrec", "semrec", {"paths": paths or None, "caution": 0}, len(data.ratings) / _SEMREC_RATINGS_A_SECOND
    )
    return [Candidate("factors", "factors", {}), semrec._replace(obstacle="no path is given" if paths == [] else None)]


def _for_rankings(data: Training, texts: list[str] | None, seconds: float) -> list[Candidate]:
    schema = data.graph.schema
    paths = schema_paths(schema)[:-1] if texts is None else given_paths(data, texts)
    features = schema.node_types[data.item_type].features
    found = [Candidate("rp3beta", "rp3beta", {})]
    found += [Candidate(f"feature {name}", "pathscore", {"features": [name]}) for name in features]
    for number, path in enumerate(paths):
        obstacle = f"only {_MOST_PATHS} paths are tried" if texts is None and number >= _MOST_PATHS else None
        found.append(Candidate(path.short, "pathscore", {"paths": [path.long]}, _walking(data, path), obstacle))
    found += [Candidate(name, "pathscore", {"properties": [name]}) for name in schema_properties(schema)]
    items = int(np.clip((seconds / 30 * _EASE_CUBED_ITEMS_A_SECOND) ** (1 / 3), 2, _MOST_EASE_ITEMS))
    found.append(Candidate("ease", "ease", {"max_items": items}))
    learning = data.interactions.nnz / _WALKED_INTERACTIONS_A_SECOND
    if features or paths:
        found.append(Candidate("lattice", "lattice", {}, learning, None if find_spec("torch") else "needs torch"))
    return [*found, Candidate("hoprec", "hoprec", {}, learning)]


def _walking(data: Training, path: MetaPath) -> float:
    """The seconds that scoring all users along a path takes, at most."""
    edges = sum(data.graph.edge_count(step.relation) for step in path.chain.steps[1:])
    return min(data.shape[0], 10_000) * edges / _EDGE_STEPS_A_SECOND
