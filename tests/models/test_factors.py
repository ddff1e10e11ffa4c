from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.graph_schema.edges import Edges
from pathrec.jobs.experiment import prepare
from pathrec.models.base import Sessions
from pathrec.models.change import Change, Rows
from pathrec.models.erasure import Erasure
from pathrec.models.factors import Factors, fold_in, gibbs
from pathrec.models.factors._kernels import draw_prior_effects, draw_vectors
from pathrec.models.factors.drift import WINDOWS, Residuals
from pathrec.models.factors.gibbs import truncated_product
from pathrec.models.training import Checkpoints, Options, Training
from pathrec.runs.storage import read_state, write_state
from tests.graphs import make_graph


def floats(*arrays):
    return [np.ascontiguousarray(array, np.float32) for array in arrays]


@pytest.mark.parametrize("seed", range(3))
def test_a_vector_is_drawn_from_its_posterior(seed):
    rng, width, others = np.random.default_rng(seed), 4, np.array([0, 2, 3, 5, 6], np.int32)
    targets, vectors, prior, noise = floats(
        *(rng.normal(size=size) for size in [5, (7, width), (1, width), (1, width)])
    )
    trusted, trust, precisions = floats(*(rng.uniform(0.5, 3, size) for size in (7, 1, width)))
    drawn, means, left = floats(noise.copy(), np.zeros((1, width)), np.zeros(5))
    draw_vectors(np.array([0, 5]), others, targets, vectors, trusted, trust, prior, precisions, drawn, means, left)

    design, rest = np.column_stack([np.ones(5), vectors[others, 1:]]), targets - vectors[others, 0]
    weighted = design.T * trust * trusted[others]
    precision = weighted @ design + np.diag(precisions)
    mean = np.linalg.solve(precision, weighted @ rest + precisions * prior[0])
    assert_allclose(means[0], mean, atol=1e-4)
    assert_allclose(drawn[0], mean + np.linalg.solve(np.linalg.cholesky(precision).T, noise[0]), atol=1e-4)
    assert_allclose(left, rest - design @ drawn[0], atol=1e-4)


def test_without_noise_the_effects_settle_on_ridge_regression():
    rng = np.random.default_rng(0)
    attributes = rng.random((30, 5)) * (rng.random((30, 5)) < 0.4)
    holders, vectors = sp.csr_array(attributes.T, dtype=np.float32), rng.normal(size=(30, 2))
    own, firm, prior, effects, noise = floats(vectors, [1, 4], [2, 3], np.zeros((5, 2)), np.zeros((5, 2)))
    for _ in range(100):
        draw_prior_effects(holders.indptr, holders.indices, holders.data, own, firm, prior, effects, noise)
    for d in range(2):
        gram = attributes.T @ attributes + prior[d] / firm[d] * np.eye(5)
        assert_allclose(effects[:, d], np.linalg.solve(gram, attributes.T @ vectors[:, d]), atol=1e-4)
    assert_allclose(own, vectors - attributes @ effects, atol=1e-4)


def test_shortened_vectors_give_the_truncated_product():
    rng = np.random.default_rng(0)
    users, items = floats(rng.normal(size=(20, 6)), rng.normal(size=(15, 6)))
    left, sizes, right = np.linalg.svd(users @ items.T)
    short_users, short_items = truncated_product(users, items, 3)
    assert_allclose(short_users @ short_items.T, left[:, :3] * sizes[:3] @ right[:3], atol=1e-3)


def films(threads=1, users=80, movies=70, **options):
    """Ratings follow the genre's worth, and how well it suits the user's age. The last ten films have none."""
    rng = np.random.default_rng(0)
    age, genre = rng.integers(2, size=80), np.arange(70) % 4
    truth = 3 + 0.4 * (genre - 1.5) + np.where(age[:, None] == genre % 2, 0.7, -0.7)
    rated = [(u, m, truth[u, m] + rng.normal(0, 0.3)) for u, m in np.argwhere(rng.random((80, 60)) < 0.25)]
    names = [f"{number:02}" for number in range(80)]
    relations = {
        "RATED": ("User", "Movie", [(names[u], names[m], value) for u, m, value in rated if u < users and m < movies]),
        "IN_GENRE": ("Movie", "Genre", list(zip(names[:movies], genre, strict=False))),
    }
    return Training(PathCounts(make_graph(relations)), Options(threads=threads, **options)), truth


def fitted(data, **settings):
    model = Factors(dimensions=4, sweeps=50, **settings)
    model.fit(data)
    return model


def test_attributes_predict_films_that_nobody_rated():
    data, truth = films()
    errors = [fitted(data, attributes=used).scores(np.arange(80)) - truth for used in (True, False)]
    assert errors[0][:, 60:].std() < 0.3 < 0.7 < errors[1][:, 60:].std()
    assert errors[1][:, :60].std() < 0.3


def test_threads_do_not_change_the_model(monkeypatch):
    monkeypatch.setattr(gibbs, "_BLOCK_RATINGS", 500)
    assert_array_equal(*(fitted(films(threads)[0]).scores(np.arange(80)) for threads in (1, 2)))


def test_stopping_ends_sampling_and_the_settings_say_when():
    model = fitted(films(should_stop=lambda: True)[0])
    assert model.settings.sweeps == 1 and np.isfinite(model.scores(np.arange(80))).all()


def test_resumed_sampling_ends_where_unbroken_sampling_does(tmp_path):
    class Kept(Checkpoints):
        def __init__(self, start=None):
            self.start, self.files = start, []

        def latest(self):
            return self.start and read_state(self.start)

        def offer(self, state, now=False):
            self.files.append(tmp_path / f"{id(self)}-{len(self.files)}.npz")
            write_state(self.files[-1], state())

    expected = fitted(films(checkpoints=(whole := Kept()))[0])
    for done in 3, len(whole.files):
        resumed = fitted(films(checkpoints=(rest := Kept(whole.files[done - 1])))[0])
        assert len(rest.files) == len(whole.files) - done
        assert_array_equal(resumed.scores(np.arange(80)), expected.scores(np.arange(80)))
        assert resumed.settings == expected.settings and resumed.state()["noise"] == expected.state()["noise"]


@pytest.mark.parametrize("seed", range(3))
def test_a_windows_mean_is_that_of_its_definition(seed):
    rng = np.random.default_rng(seed)
    users, items, left = *rng.integers(3, size=(2, 400)), rng.normal(size=400)
    times = np.round(np.exp(rng.uniform(0, 18, 400)), -1)  # many are equal
    residuals, nodes = Residuals(Edges(users, items, left, times)), rng.integers(4, size=30)
    asked = np.r_[times[:14] + rng.integers(2, size=14), times[:15], times.max()]
    for name, (end, seconds, ratings) in WINDOWS.items():
        expected = []
        for node, time in zip(nodes, asked, strict=True):
            own = (users if end == "user" else items) == node
            earlier, later = np.sort(times[own & (times < time)]), np.sort(times[own & (times > time)])
            first, last = time - seconds, time + seconds
            if ratings:
                first, last = earlier[-ratings:].min(initial=time), later[:ratings].max(initial=time)
            inside = own & (first <= times) & (times <= last)
            expected.append(left[inside].sum() / (inside.sum() + 6))
        assert_allclose(residuals.means(name, nodes, asked), expected, atol=1e-9)
        assert_allclose(residuals.means(name, nodes)[-1], expected[-1], atol=1e-9)


def drifting(split, mood=0.0, trend=0.0, timed=True, **options):
    """Each user rates in four sittings, each with a `mood` of its own. Half of the films rise by `trend` in all."""
    rng, rows = np.random.default_rng(0), []
    for user in range(60):
        for films in rng.permutation(40).reshape(4, 10):
            start, bias = rng.random(), rng.normal(0, mood)
            stars = 3 + bias + trend * start * (films % 2) + rng.normal(0, 0.3, 10)
            rows += [(user, *row)[: 3 + timed] for row in zip(films, stars, 3e8 * start + np.arange(10), strict=True)]
    graph = make_graph({"RATED": ("User", "Movie", rows)}, options={"RATED": options})
    data, made = prepare(PathCounts(graph), split, options=Options(threads=1))
    return data, made.test


def error(prediction, rows):
    return np.sqrt(np.mean((prediction.score - rows.weight) ** 2))


def test_a_sittings_mood_helps_at_a_ratings_own_time():
    data, rows = drifting("random:0.2", mood=0.8)
    model, pairs = fitted(data), (rows.source, rows.target)
    assert error(model.predict_at(*pairs, rows.time), rows) < 0.6 * error(model.predict(*pairs), rows)
    assert_allclose(model.predict_at(*pairs, np.nan * rows.time).score, model.predict(*pairs).score, atol=1e-6)
    positioned = fitted(drifting("random:0.2", mood=0.8, positions=True)[0]).settings.drift
    assert {"user_4"} <= set(positioned["at_time"]) <= {"user_4", "user_16", "user_64"}


def test_an_items_trend_helps_for_now_and_is_explained():
    data, rows = drifting("time:240000000", trend=3)
    model, steady, pairs = fitted(data), fitted(data, drift={}), (rows.source, rows.target)
    assert error(model.predict(*pairs), rows) < 0.9 * error(steady.predict(*pairs), rows)
    assert_allclose(model.scores(np.arange(60))[pairs], model.predict(*pairs).score, atol=1e-5)
    parts = {part.source: part.contribution for part in model.explain(0, 1)}
    assert parts["item drift"] > 0 and sum(parts.values()) == pytest.approx(model.scores(np.array([0]))[0, 1], abs=1e-5)


def test_times_that_tell_nothing_change_nothing():
    timed, untimed = (fitted(drifting("random:0.2", timed=timed)[0]) for timed in (True, False))
    assert timed.settings.drift == untimed.settings.drift == {}
    assert_array_equal(timed.scores(np.arange(60)), untimed.scores(np.arange(60)))
    with pytest.raises(InputError, match="no window 'user_2d'"):
        Factors(drift={"now": {"user_2d": 1}})


def test_drift_is_stored_and_forgotten(tmp_path):
    (data, rows), weights = drifting("random:0.2", mood=0.8), {"user_4": 1, "item_16": 1}
    model = fitted(data, drift={"now": weights, "at_time": weights})
    write_state(tmp_path / "state.npz", model.state())
    state, again = read_state(tmp_path / "state.npz"), Factors(**model.settings.model_dump(mode="json"))
    again.restore(state)
    asked = rows.source, rows.target, rows.time
    assert_array_equal(again.predict_at(*asked).score, model.predict_at(*asked).score)
    for axis, (node_type, size) in enumerate([("User", 60), ("Movie", 40)]):
        for held in True, False:
            now, timed = state["drift"][("users", "items")[axis]], state["drift"]["timed"]
            found = [bool(now[7]), *(7 in matrix.tocoo().coords[axis] for matrix in timed)]
            assert found == [held] * 3
            Factors.forget(state, Erasure(data.graph.schema, node_type, 7, size))


def test_a_fold_in_in_two_steps_is_ridge_regression_on_the_last_ratings():
    rng = np.random.default_rng(0)
    others, root = rng.normal(size=(6, 2)), rng.normal(size=(3, 3))
    design, covariance, vector = np.column_stack([np.ones(6), others]), root @ root.T, np.zeros(3)
    steps = [{}, {0: 2.0, 1: 0.0, 2: 1.0}, {0: 2.0, 2: -1.0, 4: 0.0, 5: 3.0}]  # kept, removed, changed and added
    rows = [sp.csr_array((list(one.values()), list(one), [0, len(one)]), shape=(1, 6)) for one in steps]
    for before, ratings in pairwise(rows):
        surprise = fold_in.surprises(ratings, before, lambda _, items: design[items] @ vector)
        vector[:] += fold_in.shifts(surprise, ratings, others, covariance, 0.5)[0]
    held = design[ratings.indices]
    assert_allclose(
        vector, np.linalg.solve(held.T @ held + 0.5 * np.linalg.inv(covariance), held.T @ ratings.data), 1e-4
    )


def test_a_known_users_session_starts_from_what_was_learned():
    data = films()[0]
    model, ratings = fitted(data), data.ratings
    stored = sp.csr_array((ratings.weight, (ratings.source, ratings.target)), shape=data.shape)[[3]]
    more = stored + sp.csr_array(([-2.0], ([0], [65])), shape=stored.shape)
    sessions = [Sessions(None, values, np.array([user])) for values, user in [(stored, 3), (more, 3), (more, -1)]]
    same, lower, _ = rows = [model.predict_sessions(session).score[0] for session in sessions]
    assert_allclose(same, model.scores(np.array([3]))[0], atol=1e-5)
    assert lower[65] < same[65] - 0.1
    for session, row in zip(sessions, rows, strict=True):
        assert sum(part.contribution for part in model.explain_session(session, 9)) == pytest.approx(row[9], abs=1e-4)


def test_a_refresh_places_newcomers_and_moves_nobody_else():
    (earlier, _), (data, truth) = films(users=70, movies=56), films()
    model, users = fitted(earlier), np.arange(80)
    learned = model.scores(users[:70])

    def rows(size, known):
        return Rows(np.where(np.arange(size) < known, np.arange(size), -1), np.arange(size) >= known, known)

    model.refresh(earlier, Change(rows(70, 70), rows(56, 56)))
    assert_array_equal(model.scores(users[:70]), learned)
    model.refresh(data, Change(rows(80, 70), rows(70, 56)))
    scores, unchanged = model.scores(users), np.flatnonzero(np.diff(data.interactions[:70, 56:].indptr) == 0)
    assert len(unchanged) and np.allclose(scores[unchanged, :56], learned[unchanged], atol=1e-5)
    errors = (scores - truth) ** 2
    newcomers = errors[70:, :56], errors[:70, 56:60], errors[:70, 60:]  # users, rated films, and films of a genre
    assert np.sqrt([part.mean() for part in newcomers]).max() < 0.3 < 0.7 < truth.std()
    assert model.related(np.array([69]))[0, :56].argmax() % 2 == 1
