import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.graph_schema.history import Histories
from pathrec.models.base import Sessions
from pathrec.models.erasure import Erasure
from pathrec.models.path_score import PathScore
from pathrec.models.paths import schema_paths
from pathrec.models.registry import make_model
from pathrec.models.training import Training
from tests.graphs import as_dataset, make_graph


def network(seed):
    rng = np.random.default_rng(seed)

    def pairs(sources, targets):
        return np.argwhere(rng.random((sources, targets)) < 0.4).tolist()

    relations = {
        "RATED": ("User", "Movie", [(*pair, rng.integers(1, 4)) for pair in pairs(6, 7)]),
        "IN_GENRE": ("Movie", "Genre", pairs(7, 3)),
        "FOLLOWS": ("User", "Genre", pairs(6, 3)),
        "FRIEND": ("User", "User", [(a, b) for a, b in pairs(6, 6) if a < b]),
    }
    nodes = {"User": range(6), "Movie": range(7), "Genre": range(3)}
    years = {"Movie": {"year": {str(movie): 1990 + movie % 3 for movie in range(6)}}}
    graph = make_graph(relations, nodes=nodes, properties=years, options={"FRIEND": {"symmetric": True}})
    return Training(PathCounts(graph))


def fitted(data, **settings):
    model = PathScore(**settings)
    model.fit(data)
    return model


def by_enumeration(steps, damping):
    """Each instance counts for the product of its edges' ends' degrees, to the power -damping."""
    scores = np.zeros((len(steps[0]), steps[-1].shape[1]))
    walks = [(user, user, 1.0) for user in range(len(scores))]
    for step in steps:
        walks = [
            (user, to, worth * (step[at].sum() * step[:, to].sum()) ** -damping)
            for user, at, worth in walks
            for to in np.flatnonzero(step[at])
        ]
    for user, item, worth in walks:
        scores[user, item] += worth
    return scores


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("damping", [0.0, 0.4])
def test_scores_are_sums_over_instances(seed, damping):
    data = network(seed)
    rated, genres, follows, friends = (data.graph.adjacency(name).toarray() for name in data.graph.schema.relations)
    years = np.eye(3)[np.arange(7) % 3] * (np.arange(7) < 6)[:, None]
    for settings, steps in [
        ({"paths": "UMGM"}, [rated, genres, genres.T]),
        ({"paths": "UUM"}, [friends, rated]),
        ({"paths": "UGM"}, [follows, genres.T]),
        ({"properties": "Movie.year"}, [rated, years, years.T]),
    ]:
        model, expected = fitted(data, damping=damping, **settings), by_enumeration(steps, damping)
        assert_allclose(model.scores(np.arange(6)), expected, rtol=1e-5)
        (part,) = model.explain(2, 3)
        assert sum(piece.contribution for piece in part.evidence) == pytest.approx(expected[2, 3], rel=1e-5)


def test_without_damping_a_path_with_conditions_gives_its_counts():
    data, text = network(0), "U(i)M(j)U(>=2)M|i=j"
    counts = data.counts.similarity(data.counts.path(text), "count").rows(np.arange(6))
    model = fitted(data, paths=text, damping=0)
    assert_allclose(model.scores(np.arange(6)), sp.csr_array(counts).toarray())
    assert model.explain(1, 2)[0].contribution == pytest.approx(model.scores(np.array([1]))[0, 2])


def test_a_history_is_scored_along_the_paths_that_begin_with_it():
    data = network(1)
    expected = fitted(data, paths="UMGM").scores(np.arange(6))
    assert_allclose(fitted(data, paths=["UMGM", "UUM"]).scores_for(data.interactions), expected, rtol=1e-5)
    with pytest.raises(InputError, match="cannot score a history"):
        fitted(data, paths="UUM").scores_for(data.interactions)


def test_the_schema_offers_paths_by_items_by_users_and_between_them():
    found = [path.short for path in schema_paths(network(0).graph.schema)]
    assert found == ["UMGM", "UUM", "UGUM", "UUUM", "UGM", "UMUM"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"paths": "UMU"}, "from User to Movie, such as UMGM"),
        ({"paths": []}, "needs a path"),
        ({"features": "text"}, "no feature 'text'"),
        ({"properties": "year"}, "Movie.year"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        fitted(network(0), **settings)


ORDERED = ["U(last 1)MU(next)M", "U(>=2, fade 0.5)MU(together)M", "U(last 4s)M(i)U(i, previous 2)M", "UM(next 2)UM"]


def timed_network():
    rng = np.random.default_rng(0)
    rows = rng.integers([0, 0, 1, 0], [6, 7, 4, 9], (50, 4)).tolist()
    return Training(PathCounts(make_graph({"RATED": ("User", "Movie", rows)})))


@pytest.mark.parametrize("text", ORDERED)
def test_an_ordered_path_gives_its_counts_and_scores_stored_histories_as_their_users(text):
    data, users = timed_network(), np.arange(6)
    counts = data.counts.similarity(data.counts.path(text), "count").rows(users)
    assert counts.any()
    assert_allclose(fitted(data, paths=text, damping=0).scores(users), counts, rtol=1e-5)
    model, sessions = fitted(data, paths=text), Sessions(Histories.of(data.graph), data.interactions, users)
    scores = model.scores(users)
    assert_allclose(model.predict_sessions(sessions).score, scores, rtol=1e-5)
    user, item = np.unravel_index(scores.argmax(), scores.shape)
    for (part,) in model.explain(user, item), model.explain_session(sessions.take([user]), item):
        assert sum(piece.contribution for piece in part.evidence) == pytest.approx(scores.max(), rel=1e-5)


def test_a_history_in_another_order_gives_another_list_and_the_reason_names_the_last_item(home):
    rows = [
        (user, item, 5, time)
        for user, items in enumerate(["ax", "by", "ax", "by", "ab"])
        for time, item in enumerate(items)
    ]
    data = as_dataset(make_graph({"RATED": ("User", "Movie", rows)}))
    run = data.train("pathscore", settings={"paths": ORDERED[:1]}, split="none")
    assert [run.recommend(history=history, k=1)["item"][0] for history in (["a", "b"], ["b", "a"])] == ["y", "x"]
    (part,) = fitted(Training(data._counts()), paths=ORDERED[0]).explain(4, 3)
    assert (part.reason, part.evidence[0].row) == ("people took this soon after {item}, which you took last", 1)


@pytest.mark.parametrize(("model", "more"), [("pathscore", {}), ("auto", {"members": "pathscore"})])
def test_a_user_from_whom_no_path_starts_gets_the_popular_items_as_a_fallback(home, model, more):
    liked = [("ann", "a"), ("ann", "c"), ("bob", "b"), ("bob", "c"), ("cy", "d")]
    relations = {"LIKED": ("User", "Movie", liked), "FRIEND": ("User", "User", [("ann", "bob")])}
    data = as_dataset(make_graph(relations, options={"FRIEND": {"symmetric": True}}))
    run = data.train(model, settings={"paths": "UUM", **more}, split="none")
    found = run.recommend(["ann", "cy"], k=1)
    assert found[["item", "fallback"]].to_numpy().tolist() == [["b", False], ["c", True]]
    assert run.predict(found[["user", "item"]])["fallback"].tolist() == [False, True]


def test_a_forgotten_user_leaves_no_moment():
    data = timed_network()
    model = fitted(data, paths=ORDERED[2], damping=0)
    state = model.state()
    PathScore.forget(state, Erasure(data.graph.schema, "User", 2, 6))
    model.restore(state)
    rated = data.graph.edges("RATED")
    without = data.counts.on(data.graph.showing({"RATED": rated.take(rated.source != 2)}))
    assert_allclose(
        model.scores(np.arange(6)), without.similarity(without.path(ORDERED[2]), "count").rows(np.arange(6))
    )
    assert 2 not in state["routes"][0]["owners"][2]


@pytest.mark.parametrize(("name", "path"), [("semrec", "U(last 3)M(last 3)U"), ("hoprec", "UMU(next)M")])
def test_other_models_refuse_ordered_paths(name, path):
    with pytest.raises(InputError, match="takes no path with order or time"):
        make_model(name, {"paths": [path]}).fit(timed_network())
