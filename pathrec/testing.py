"""The contract that every model keeps, as checks that you can run on your own: `check_model(MyModel())`."""

import copy
import tempfile
from collections.abc import Collection
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from pathrec._types import Array
from pathrec.algorithms.blocks import Threads
from pathrec.algorithms.path_counts import PathCounts
from pathrec.evaluation.holdout import SplitSpec
from pathrec.evaluation.splits import Parts, split_graph
from pathrec.graph_schema.edges import Edges, concatenate
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Feature, NodeType, Relation, Schema
from pathrec.jobs.experiment import training_data
from pathrec.models.base import CAPABILITIES, FoldsIn, Model, RelatesItems, require
from pathrec.models.training import Options, Training
from pathrec.runs.scorer import Scorer
from pathrec.runs.storage import read_state, write_state

__all__ = ["FoldsIn", "RelatesItems", "check_model"]

# User n and item n belong to the group n % _GROUPS. The last user and the last two items have no interactions,
# and the last item has no genre or text either.
_USERS, _ITEMS, _GROUPS = 121, 62, 3
_EVERYONE = np.arange(_USERS)


def check_model(model: Model, *, personal: bool = True, capabilities: Collection[type] | None = None) -> None:
    """Train copies of `model` on a small generated network, and raise AssertionError at the first broken promise.

    The network has the node types User (U), Item (I) and Genre (G), ratings from 1 to 5, and an item feature
    "text". Give `personal=False` for a model that is not meant to learn who likes what. Name its
    `capabilities`, among `RelatesItems` and `FoldsIn`, to check that it has exactly those.
    """
    data = _training(model.task, held_out_seed=1)
    scorer = _fitted(model, data)
    scores = scorer.scores(_EVERYONE).copy()
    assert scores.shape == (_USERS, _ITEMS), f"scores must have a row for each user and item, not {scores.shape}"
    assert np.isfinite(scores).all(), "every score must be finite, also for a user or an item without interactions"
    if personal:
        _check_pattern(scores[:-1], _EVERYONE[:-1], data.interactions[:-1].toarray() > 0, "scores")
    _check_agreement(scorer, scores)
    _check_unknown_ids(scorer)
    _check_tables(scorer.model)
    if capabilities is None:
        capabilities = [one for one in CAPABILITIES if not scorer.model.lacks(one)]
    _check_capabilities(scorer, capabilities, data, personal)
    assert_array_equal(scorer.scores(_EVERYONE), scores, "asking questions must not change the model")
    _check_capabilities(_check_saving(scorer, scores), capabilities, data, personal)
    again = _fitted(model, _training(model.task, held_out_seed=2))
    problem = "the same seed on one thread must give the same model, whatever the held-out edges are"
    assert_array_equal(again.scores(_EVERYONE), scores, problem)
    assert again.model.settings == scorer.model.settings, problem


def _close(actual: Array | float, desired: Array | float, problem: str) -> None:
    """Within what float32 sums in another order allow."""
    assert_allclose(actual, desired, rtol=1e-4, atol=1e-5 * max(1, np.abs(desired).max()), err_msg=problem)


def _check_pattern(scores: Array, users: Array, seen: Array, method: str) -> None:
    best = np.where(seen, -np.inf, scores)[:, :-2].argsort(axis=1)[:, -3:]
    share = np.mean(best % _GROUPS == users[:, None] % _GROUPS)
    assert share > 0.7, f"{method} must recover the planted groups, but only {share:.0%} of its top items fit them"


def _check_agreement(scorer: Scorer, scores: Array) -> None:
    users, items = np.array([7, 0, 7, _USERS - 1, 50, 3]), np.array([4, 9, 4, 2, _ITEMS - 1, 0])
    _close(scorer.scores(users), scores[users], "scores must not depend on the other users of a batch")
    _close(scorer.predict(users, items).score, scores[users, items], "predict must give the entries of scores")
    for user, item in zip(users.tolist(), items.tolist(), strict=True):
        _close(scorer.scores(np.array([user]))[0], scores[user], "one user must get the same scores as in a batch")
        parts = scorer.explain(user, item)
        _close(sum(part.contribution for part in parts), scores[user, item], "explain must add up to the score")
        for part in parts:
            if shares := [piece.contribution for piece in part.evidence if piece.contribution is not None]:
                _close(sum(shares), part.contribution, f"the evidence for {part.source} must add up to it")
    scorer.model.scores(users).fill(0)
    for block in Threads(4).map(Scorer.scores, scorer, [_EVERYONE] * 4):
        _close(block, scores, "scores must return a fresh array, also to several threads at once")


def _check_unknown_ids(scorer: Scorer) -> None:
    answers = scorer.predict(np.array([_USERS, 0, _USERS - 1]), np.array([0, _ITEMS, 0]))
    assert answers.fallback.all(), "an unknown id, and a user without any edge, must be marked as a fallback"
    if scorer.model.task == "rating":
        rating = scorer.model.predict(_EVERYONE, _EVERYONE % _ITEMS).rating
        assert rating is not None and ((rating >= 1) & (rating <= 5)).all(), "ratings must be within the scale"


def _check_tables(model: Model) -> None:
    for name, (per, columns, values) in model.tables().items():
        rows = {"user": _USERS, "item": _ITEMS, "model": 1}[per]
        assert np.size(values) == rows * len(columns), f"the table {name} must have a row for each {per}"


def _check_capabilities(scorer: Scorer, expected: Collection[type], data: Training, personal: bool) -> None:
    for capability in CAPABILITIES:
        reason = scorer.model.lacks(capability)
        if capability in expected:
            assert not reason, f"the model must have the capability {capability.__name__}, also once restored. {reason}"
        else:
            assert reason, f"the model has the capability {capability.__name__}, which was not named"
    if RelatesItems in expected:
        _check_related(scorer)
    if FoldsIn in expected:
        _check_fold_in(scorer.model, data, personal)


def _check_related(scorer: Scorer) -> None:
    for view in [None, *scorer.model.related_by()]:
        related = scorer.related(np.array([0, _ITEMS - 1]), view)
        assert related.shape == (2, _ITEMS) and (related < np.inf).all(), "related must be a number for each item"
        unrelated = (related[1] == -np.inf).all() and related[0, -1] == -np.inf
        assert unrelated, "related must give -inf from and to an item without any data"


def _check_fold_in(model: Model, data: Training, personal: bool) -> None:
    users, rated = np.arange(30), data.ratings
    history = data.interactions
    if model.task == "rating":
        history = sp.csr_array((rated.weight, (rated.source, rated.target)), shape=data.shape)
    scores = require(model, FoldsIn).scores_for(history[users])
    assert scores.shape == (len(users), _ITEMS) and np.isfinite(scores).all(), "scores_for must score every item"
    if personal:
        _check_pattern(scores, users, history[users].toarray() > 0, "scores_for")


def _check_saving(scorer: Scorer, scores: Array) -> Scorer:
    with tempfile.TemporaryDirectory() as folder:
        write_state(Path(folder, "model.npz"), scorer.state())
        restored = Scorer.restored(type(scorer.model), read_state(Path(folder, "model.npz")))
    problem = "a model made from its settings and its state must give the same"
    _close(restored.scores(_EVERYONE), scores, f"{problem} scores")
    _check_agreement(restored, scores)
    return restored


def _fitted(model: Model, data: Training) -> Scorer:
    model = copy.deepcopy(model)
    model.fit(data)
    return Scorer.around(model, data)


def _training(task: str, held_out_seed: int) -> Training:
    """The visible edges are always the same. The seed decides which others exist, and their ratings."""
    random, held_out = np.random.default_rng(0), np.random.default_rng(held_out_seed)
    alike = _EVERYONE[:-1, None] % _GROUPS == np.arange(_ITEMS - 2) % _GROUPS
    # Rankings show taste by what is picked, and ratings by how it is rated.
    shown = random.random(alike.shape) < np.where(alike, 0.55, 0.3 if task == "rating" else 0.02)
    stars = np.where(alike, 4.0, 1.0) + random.integers(2, size=alike.shape)
    hidden = ~shown & (held_out.random(alike.shape) < 0.05)
    train = _edges(shown, stars[shown])
    test = _edges(hidden, held_out.integers(1, 5 * held_out_seed + 1, hidden.sum()).astype(float))
    rated = concatenate([train, test]).merged("latest")
    genres = _edges(np.arange(_ITEMS - 1)[:, None] % _GROUPS == np.arange(_GROUPS))
    text = np.eye(8)[np.arange(_ITEMS) % _GROUPS] + 0.1 * random.normal(size=(_ITEMS, 8))
    text[-1] = 0
    graph = _graph(rated, genres, text.astype(np.float32))
    parts = Parts([train, test], graph.nodes("User").ids, graph.nodes("Item").ids)
    split = split_graph(graph, SplitSpec("files"), parts=parts)
    return training_data(PathCounts(graph), split, Options(threads=1, device="cpu", blocks=Threads(1)))


def _edges(mask: Array, weight: Array | None = None) -> Edges:
    source, target = np.nonzero(mask)
    return Edges(source.astype(np.int32), target.astype(np.int32), weight)


def _graph(rated: Edges, genres: Edges, text: Array) -> MemoryGraph:
    sizes = {"User": _USERS, "Item": _ITEMS, "Genre": _GROUPS}
    ids = {name: np.array([f"{name[0]}{row:03}" for row in range(size)], object) for name, size in sizes.items()}
    types = {name: NodeType(name, name[0]) for name in sizes}
    types["Item"] = NodeType("Item", "I", features={"text": Feature("vectors", text.shape[1])})
    relations = [
        Relation("RATED", "User", "Item", weight="rating", feedback="rating").fitted(rated.weight),
        Relation("IN_GENRE", "Item", "Genre"),
    ]
    schema = Schema(types, {relation.name: relation for relation in relations}, {"RATED": 1.0})
    nodes = {name: Nodes(name, held, held) for name, held in ids.items()}
    return MemoryGraph("planted", schema, nodes, {"RATED": rated, "IN_GENRE": genres}, {}, {("Item", "text"): text})
