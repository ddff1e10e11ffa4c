"""The candidates that suit the data and the settings, in the order in which they are tried: the cheapest first."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, Literal, get_args

import numpy as np
from pydantic import Field

from pathrec._types import Array
from pathrec.algorithms.order import Moments
from pathrec.errors import InputError
from pathrec.graph_schema.path import MetaPath
from pathrec.graph_schema.spelling import steps_from
from pathrec.models.auto.members import CONTRAST, PRODUCT, RankingKind, RatingKind, member_class
from pathrec.models.base import Listed, Model, Settings
from pathrec.models.graph_features import described, step_name
from pathrec.models.path_score import MAX_PATHS, scoring_paths
from pathrec.models.paths import checked_paths, schema_paths, schema_properties
from pathrec.models.training import Training


class AutoSettings(Settings):
    task: Literal["rating", "ranking"] | None = Field(None, description="Default: rating, if there are ratings")
    minutes: float = Field(15.0, gt=0, description="The time budget for training")
    members: Listed[Literal[RatingKind, RankingKind]] | None = Field(
        None, min_length=1, description="Default: all that suit"
    )
    paths: Listed[str] | None = Field(None, max_length=MAX_PATHS, description="Those to try. Default: the schema's")


# Rough speeds of one thread. They only decide what is not worth starting.
_EDGE_STEPS_A_SECOND = 1e9
_COMPARED_NUMBERS_A_SECOND = 1e10
_CUBED_ITEMS_A_SECOND = 4e10
_INTERACTIONS_A_SECOND = {
    "sequence": 1e5,
    "lstm": 1e4,
    "residuals": 1e6,
    "factors": 1e5,
    "semrec": 1e4,
    "itemknn": 1e5,
    "userknn": 1e5,
    "spectral": 1e5,
    "als": 1e5,
    "lightgcn": 2e4,
    "lattice": 2e4,
    "hoprec": 5e4,
}

_EASE_SHARE = 1 / 30  # of the budget, for each of its solutions
_MOST_EASE_ITEMS = 12_000
_NEIGHBOURS = 300
_MOST_PATHS = 24
# Steps that leave the target's two ends. With more, the first paths of a list are too few; then too many to list.
_WIDE, _TOO_WIDE = 12, 80
_FEWEST_STEPS = 20_000  # from one moment to the next. A network learns little from fewer
_LIBRARIES = {"als": ("implicit", "baselines"), **dict.fromkeys(["lstm", "lightgcn", "lattice"], ("torch", "torch"))}
# Among many items, a softmax needs longer vectors, more negatives and a lower temperature to tell near ones apart.
_LARGE_SOFTMAX = {"dimensions": 128, "negatives": 1024, "temperature": 0.1, "max_epochs": 32}


@dataclass(eq=False)
class Candidate:
    """A model that may become a member, and what the search finds out about it."""

    name: str
    kind: str
    settings: dict[str, Any]
    least_seconds: float = 0.0  # a guess at the least time that it needs
    note: str | None = None  # why it is left out, or how it serves. One that has a note from the start is never tried
    attribute: str | None = None  # the kind of item attribute whose worth it measures

    model: Model | None = None  # once it is trained
    seconds: float = 0.0
    predictions: Array | None = None  # of the validation ratings
    results: Array | None = None  # each validation rating's squared error, or each validation user's NDCG
    alone: float | None = None  # its validation RMSE or NDCG
    added: float | None = None  # how much it improved that of the ensemble

    def untrained(self, **more: Any) -> Model:
        return member_class(self.kind)(**self.settings, **more)


def candidates(data: Training, task: str, settings: AutoSettings) -> list[Candidate]:
    suited, kinds = get_args(RatingKind if task == "rating" else RankingKind), settings.members
    if unsuited := [kind for kind in kinds or [] if kind not in suited]:
        raise InputError(f"The member {unsuited[0]} does not suit {task}s. Choose from: {', '.join(suited)}.")
    found = _for_ratings(data, settings.paths) if task == "rating" else _for_rankings(data, settings)
    found = [one for one in found if kinds is None or one.kind in kinds]
    if all(one.note for one in found):
        reasons = "".join(f" {one.name} {one.note}." for one in found)
        raise InputError(f"None of the members can be trained on this data.{reasons} Leave out the setting members.")
    return found


def _learner(data: Training, kind: str, **settings: Any) -> Candidate:
    library, extra = _LIBRARIES.get(kind, (None, None))
    obstacle = f"needs the {extra!r} extra" if library and not find_spec(library) else None
    return Candidate(kind, kind, settings, data.interactions.nnz / _INTERACTIONS_A_SECOND[kind], obstacle)


def _for_ratings(data: Training, texts: list[str] | None) -> list[Candidate]:
    users, sources = data.user_type, [PRODUCT, CONTRAST]
    if texts is None:
        ends = (described(data, end) for end in (data.user_type, data.item_type))
        sources += [name for kinds in ends for name, kind in kinds.items() if kind.links][:_MOST_PATHS]
    small = [replace(_learner(data, "residuals", source=source), name=source) for source in dict.fromkeys(sources)]
    found = [Candidate("bias", "bias", {}), *small, _learner(data, "factors")]
    # A wrong path is refused before anything is trained.
    if texts is None or checked_paths(data, texts, "SemRec", users, users, symmetric=True, if_repeated="Remove one."):
        found.append(_learner(data, "semrec", paths=texts, caution=0))
    return found


def _for_rankings(data: Training, settings: AutoSettings) -> list[Candidate]:
    schema, texts, linking = data.graph.schema, settings.paths, data.graph.link_prediction
    # The last of the schema's paths is RP3beta's.
    if texts is None:
        paths = schema_paths(schema)[:-1] if _steps(data) <= (_WIDE if linking else _TOO_WIDE) else []
    else:
        paths = scoring_paths(data, texts, "auto")
    features, found = schema.node_types[data.item_type].features, [Candidate("rp3beta", "rp3beta", {})]
    if texts is None and (linking or is_wide(data) or "rules" in (settings.members or ())):
        found.insert(0 if linking else 1, Candidate("rules", "rules", {}))
    for number, path in enumerate(paths):
        obstacle = f"is past the first {_MOST_PATHS} paths" if texts is None and number >= _MOST_PATHS else None
        edges = sum(data.graph.edge_count(step.relation) for step in path.chain.steps[1:])
        seconds = min(data.shape[0], 10_000) * edges / _EDGE_STEPS_A_SECOND
        found.append(Candidate(path.short, "pathscore", {"paths": [path.long]}, seconds, obstacle, _kind(data, path)))
    for name, (owner, _) in schema_properties(schema).items():
        attribute = name if owner == data.item_type else None
        found.append(Candidate(name, "pathscore", {"properties": [name]}, attribute=attribute))
    timed, cold = any(schema.relations[name].timed for name in schema.interactions), _asks_for_new_items(data)
    for key, feature in features.items():
        seconds = data.shape[1] * min(data.shape[1], 30_000) * feature.width / _COMPARED_NUMBERS_A_SECOND
        found.append(Candidate(f"feature {key}", "pathscore", {"features": [key]}, seconds, None, f"feature {key}"))
        if cold or timed:
            found.append(Candidate(f"content {key}", "content", {"feature": key}, seconds))
    if timed and texts is None and data.options.include_seen:
        # Only `sequence` learns repeats, so it comes first, and the walk beside it is not worth a search.
        others = [one for one in found if one.kind != "rp3beta"]
        found = [_learner(data, "sequence"), Candidate("rp3beta", "rp3beta", {"beta": 0.0}), *others]
    elif timed and texts is None:
        found.append(_learner(data, "sequence"))
    affordable = (60 * settings.minutes * _EASE_SHARE * _CUBED_ITEMS_A_SECOND) ** (1 / 3)
    items = int(np.clip(min(affordable, data.shape[1]), 2, _MOST_EASE_ITEMS))
    solving = items**3 / _CUBED_ITEMS_A_SECOND
    found.append(Candidate("ease", "ease", {"max_items": items}, 3 * solving))
    if any(one.attribute for one in found):
        alone = {"max_items": items, "interactions": False, "penalty": 3.0}
        found.append(Candidate("ease on attributes", "ease", alone, solving))
    if timed and texts is None:
        found.append(_network(data))
    if large := _needs_more_than_ease(data, items) or settings.members:
        found += [_learner(data, "itemknn", locality=2, neighbours=_NEIGHBOURS), _learner(data, "userknn")]
        # Poor alone, but they single out the few very near neighbours, which the others average away.
        sharp = [_learner(data, "itemknn", locality=4), _learner(data, "userknn", locality=4, beta=0.2)]
        found += [*(replace(one, name=f"sharp {one.kind}") for one in sharp), _learner(data, "spectral")]
    found += [_learner(data, "als"), _learner(data, "hoprec", paths=texts)]
    # Without features LATTICE takes its graphs from the schema, which would bring in paths that were not named.
    if with_graphs := features or (paths and texts is None):
        found.append(_learner(data, "lattice"))
    if settings.members or (large and not with_graphs):
        found.append(_learner(data, "lightgcn", **_LARGE_SOFTMAX))
    return found


def _needs_more_than_ease(data: Training, items: int) -> bool:
    """Whether it leaves items out. For a user's next event, the time is better spent on the members that read order."""
    ahead = data.validation and data.validation.ahead
    return data.active_items > items and ahead not in ("event", "basket")


def _steps(data: Training) -> int:
    return sum(len(steps_from(data.graph.schema, end)) for end in (data.user_type, data.item_type))


def is_wide(data: Training) -> bool:
    return _steps(data) > _WIDE


def _asks_for_new_items(data: Training) -> bool:
    """Whether most validation rows are of items without interactions, as under a cold-start split."""
    if (validation := data.validation) is None:
        return False
    return bool(np.mean(validation.training.interactions.sum(axis=0)[validation.rows.target] == 0) > 0.5)


def _network(data: Training) -> Candidate:
    candidate, moments = _learner(data, "lstm"), Moments.of(data.histories, data.shape[1])
    if data.validation is None or data.validation.ahead not in ("event", "basket"):
        return replace(candidate, note="is for each user's next event or basket, which this split does not ask for")
    if np.count_nonzero(moments.later) < _FEWEST_STEPS:
        return replace(candidate, note=f"needs {_FEWEST_STEPS:,} events that follow another")
    return candidate


def _kind(data: Training, path: MetaPath) -> str | None:
    """The step by which a path leaves the user's items, if it then ends or only returns by the same."""
    chain, interactions = path.chain, data.graph.schema.interactions
    if len(chain.steps) < 2 or chain.steps[0].relation not in interactions:
        return None
    step = chain.steps[1]
    if step.relation in interactions or chain.steps[2:] not in ((), (step.reversed(),)):
        return None
    return step_name(chain.stops[1].type, step, chain.stops[2].type)
