"""The contract that every model keeps, as checks that you can run on your own: `check_model(MyModel())`."""

import copy
import tempfile
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import Threads
from pathrec.algorithms.path_counts import PathCounts
from pathrec.evaluation.holdout import SplitSpec
from pathrec.evaluation.splits import Parts, split_graph
from pathrec.graph_schema.edges import Edges, concatenate
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Feature, NodeType, Relation, Schema
from pathrec.jobs.experiment import training_data
from pathrec.models.base import CAPABILITIES, FoldsIn, Model, Part, RelatesItems, Sessions, require
from pathrec.models.change import ABSENT, Change, Rows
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
    _check_tables(scorer.model, *data.shape)
    if capabilities is None:
        capabilities = [one for one in CAPABILITIES if not scorer.model.lacks(one)]
    _check_capabilities(scorer, capabilities, data, personal)
    assert_array_equal(scorer.scores(_EVERYONE), scores, "asking questions must not change the model")
    _check_capabilities(_check_saving(scorer, scores), capabilities, data, personal)
    again = _fitted(model, _training(model.task, held_out_seed=2))
    problem = "the same seed on one thread must give the same model, whatever the held-out edges are"
    assert_array_equal(again.scores(_EVERYONE), scores, problem)
    assert again.model.settings == scorer.model.settings, problem
    _check_refresh(scorer, scores, data, capabilities, personal)


def _close(actual: Array | float, desired: Array | float, problem: str) -> None:
    """Within what float32 sums in another order allow."""
    assert_allclose(actual, desired, rtol=1e-4, atol=1e-5 * max(1, np.abs(desired).max()), err_msg=problem)


def _check_pattern(scores: Array, users: Array, seen: Array, method: str) -> None:
    best = np.where(seen, -np.inf, scores)[:, :-2].argsort(axis=1)[:, -3:]
    share = np.mean(best % _GROUPS == users[:, None] % _GROUPS)
    assert share > 0.7, f"{method} must recover the planted groups, but only {share:.0%} of its top items fit them"


def _check_agreement(scorer: Scorer, scores: Array) -> None:
    last_user, last_item = np.subtract(scores.shape, 1)
    users, items = np.array([7, 0, 7, last_user, 50, last_user - 1]), np.array([4, 9, 4, 2, last_item, last_item - 2])
    _close(scorer.scores(users), scores[users], "scores must not depend on the other users of a batch")
    _close(scorer.predict(users, items).score, scores[users, items], "predict must give the entries of scores")
    for user, item in zip(users.tolist(), items.tolist(), strict=True):
        _close(scorer.scores(np.array([user]))[0], scores[user], "one user must get the same scores as in a batch")
        _check_parts(scorer.explain(user, item), scores[user, item], "explain")
    for user in (7, last_user):
        trace = scorer.trace(user)
        _close(trace.scores, scores[user], "trace must give the user's scores")
        for source, amounts, keys, _ in trace.terms(items):
            fits = amounts.shape == (1 if keys is None else len(keys), len(items)) and np.isfinite(amounts).all()
            assert fits, f"the term {source} must have a number for each of its keys and each item"
    scorer.model.scores(users).fill(0)
    for block in Threads(4).map(Scorer.scores, scorer, [np.arange(len(scores))] * 4):
        _close(block, scores, "scores must return a fresh array, also to several threads at once")


def _check_parts(parts: list[Part], score: float, method: str) -> None:
    _close(sum(part.contribution for part in parts), score, f"{method} must add up to the score")
    for part in parts:
        if shares := [piece.contribution for piece in part.evidence if piece.contribution is not None]:
            _close(sum(shares), part.contribution, f"the evidence for {part.source} must add up to it")


def _check_unknown_ids(scorer: Scorer) -> None:
    answers = scorer.predict(np.array([_USERS, 0, _USERS - 1]), np.array([0, _ITEMS, 0]))
    assert answers.fallback.all(), "an unknown id, and a user without any edge, must be marked as a fallback"
    if scorer.model.task == "rating":
        rating = scorer.model.predict(_EVERYONE, _EVERYONE % _ITEMS).rating
        assert rating is not None and ((rating >= 1) & (rating <= 5)).all(), "ratings must be within the scale"


def _check_tables(model: Model, users: int, items: int) -> None:
    for name, (per, columns, values) in model.tables().items():
        rows = {"user": users, "item": items, "model": 1}[per]
        assert np.size(values) == rows * len(columns), f"the table {name} must have a row for each {per}"


def _check_capabilities(scorer: Scorer, expected: Collection[type], data: Training, personal: bool) -> None:
    for capability in CAPABILITIES:
        reason = scorer.model.lacks(capability)
        if capability in expected:
            assert not reason, f"the model must have the capability {capability.__name__}, also once restored. {reason}"
        else:
            assert reason, f"the model has the capability {capability.__name__}, which was not named"
    if RelatesItems in expected:
        _check_related(scorer, data.shape[1])
    if FoldsIn in expected:
        _check_fold_in(scorer.model, data, personal)
        _check_sessions(scorer, data, personal)


def _check_related(scorer: Scorer, items: int) -> None:
    for view in [None, *scorer.model.related_by()]:
        related = scorer.related(np.array([0, items - 1]), view)
        assert related.shape == (2, items) and (related < np.inf).all(), "related must be a number for each item"
        unrelated = (related[1] == -np.inf).all() and related[0, -1] == -np.inf
        assert unrelated, "related must give -inf from and to an item without any data"


def _ratings(data: Training) -> Sparse:
    return sp.csr_array((data.ratings.weight, (data.ratings.source, data.ratings.target)), shape=data.shape)


def _values(model: Model, data: Training) -> Sparse:
    return _ratings(data) if model.task == "rating" else data.interactions


def _check_fold_in(model: Model, data: Training, personal: bool) -> None:
    users, history = np.arange(30), _values(model, data)
    scores = require(model, FoldsIn).scores_for(history[users])
    assert scores.shape == (len(users), data.shape[1]) and np.isfinite(scores).all(), "scores_for must score every item"
    if personal:
        _check_pattern(scores, users, history[users].toarray() > 0, "scores_for")


def _check_sessions(scorer: Scorer, data: Training, personal: bool) -> None:
    """Every second session is a new user's. The others' users have the history of another in their group."""
    everyone = np.arange(data.shape[0])
    users = np.where(everyone % 2, everyone + _GROUPS, ABSENT)
    sessions = Sessions(data.histories, _values(scorer.model, data), users).take(slice(30))
    scores = scorer.predict_sessions(sessions).score
    assert np.isfinite(scores).all(), "predict_sessions must score every item"
    if personal:
        _check_pattern(scores, everyone[:30], sessions.values.toarray() > 0, "predict_sessions")
    for row, item in [(0, 3), (1, 4), (5, data.shape[1] - 3)]:
        one = sessions.take(np.array([row]))
        _close(scorer.predict_sessions(one).score[0], scores[row], "one session must get the same scores as in a batch")
        _check_parts(scorer.explain(one, item), scores[row, item], "explain_session")


def _check_refresh(scorer: Scorer, scores: Array, data: Training, able: Collection[type], personal: bool) -> None:
    """Rows move by whole groups, and those without interactions stay last."""
    users, items = np.roll(_EVERYONE[:-1], 10 * _GROUPS), np.roll(np.arange(_ITEMS - 2), _GROUPS)
    idle_users, idle_items = [_USERS - 1], [_ITEMS - 2, _ITEMS - 1]
    moved = np.r_[users, idle_users], np.r_[items, idle_items]
    same = scorer.refreshed(*_later(data, *moved)).scores(_EVERYONE)
    _close(same, scores[np.ix_(*moved)], "a refresh that only moves rows must change no score")

    new = np.arange(2 * _GROUPS)
    later, change = _later(data, np.r_[users[_GROUPS:], new, idle_users], np.r_[items[_GROUPS:], new, idle_items])
    refreshed, everyone = scorer.refreshed(later, change), np.arange(later.shape[0])
    after = refreshed.scores(everyone).copy()
    assert after.shape == later.shape and np.isfinite(after).all(), "a refreshed model must score the present rows"
    if personal:
        asked = everyone[:-1] if FoldsIn in able else np.flatnonzero(change.users.learned)
        for some in (asked, asked[-len(new) :]):
            _check_pattern(after[some], some, later.interactions[some].toarray() > 0, "a refreshed model")
    _check_tables(refreshed.model, *later.shape)
    _check_capabilities(_check_saving(refreshed, after), able, later, personal)
    assert_array_equal(
        scorer.scores(_EVERYONE), scores, "refresh must not write into the arrays that restore was given"
    )


def _check_saving(scorer: Scorer, scores: Array) -> Scorer:
    with tempfile.TemporaryDirectory() as folder:
        write_state(Path(folder, "model.npz"), scorer.state())
        restored = Scorer.restored(type(scorer.fitted), read_state(Path(folder, "model.npz")))
    problem = "a model made from its settings and its state must give the same"
    _close(restored.scores(np.arange(len(scores))), scores, f"{problem} scores")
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


def _later(data: Training, users: Array, items: Array) -> tuple[Training, Change]:
    """The visible graph with these of its rows. A row that comes twice is a newcomer the second time."""
    graph, rated = data.graph, _ratings(data)[users][:, items].toarray()
    genres = _edges(graph.adjacency("IN_GENRE")[items].toarray())
    later = _graph(_edges(rated, rated[rated > 0]), genres, graph.feature("Item", "text")[items], len(users))
    ends = []
    for rows, size, idle in zip((users, items), data.shape, (~rated.any(axis=1), ~rated.any(axis=0)), strict=True):
        before = np.where(pd.Index(rows).duplicated(), ABSENT, rows)
        ends.append(Rows(before, ~idle & (len(rows) != size), size, idle))
    return Training(PathCounts(later), data.options), Change(*ends)


def _edges(mask: Array, weight: Array | None = None) -> Edges:
    source, target = np.nonzero(mask)
    return Edges(source.astype(np.int32), target.astype(np.int32), weight)


def _graph(rated: Edges, genres: Edges, text: Array, users: int = _USERS) -> MemoryGraph:
    sizes = {"User": users, "Item": len(text), "Genre": _GROUPS}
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
