import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from pathrec.algorithms.path_counts import PathCounts
from pathrec.models.factors import Factors, gibbs
from pathrec.models.factors._kernels import draw_prior_effects, draw_vectors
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


def films(threads=1, **options):
    """Ratings follow the genre's worth, and how well it suits the user's age. The last ten films have none."""
    rng = np.random.default_rng(0)
    age, genre = rng.integers(2, size=80), np.arange(70) % 4
    truth = 3 + 0.4 * (genre - 1.5) + np.where(age[:, None] == genre % 2, 0.7, -0.7)
    rated = [(u, m, truth[u, m] + rng.normal(0, 0.3)) for u, m in np.argwhere(rng.random((80, 60)) < 0.25)]
    names = [f"{number:02}" for number in range(80)]
    relations = {
        "RATED": ("User", "Movie", [(names[u], names[m], value) for u, m, value in rated]),
        "IN_GENRE": ("Movie", "Genre", list(zip(names, genre, strict=False))),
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
