"""SemRec against dense, literal versions of its formulas."""

import numpy as np
import pytest
import scipy.sparse as sp

from pathrec import SemRec
from pathrec.algorithms.blocks import Threads
from pathrec.algorithms.intensity import Downdate, RatingIntensity
from pathrec.algorithms.intensity_fit import POWERS, fit_powers
from pathrec.algorithms.path_counts import PathCounts
from pathrec.models.semrec.features import PathFeatures, fit_baseline, half_path_of
from pathrec.models.semrec.solver import PersonalProblem, unified_weights
from pathrec.models.training import Training
from tests.graphs import make_graph

USERS, MOVIES, GENRES, LEVELS = 9, 8, 3, (1, 2, 3, 4, 5)
# path: (which two ratings may meet, whether they meet through genres)
RATED_PATHS = {
    "UMU": (lambda i, j: True, False),
    "U(i)M(j)U|i=j": (lambda i, j: i == j, False),
    "U(>=4)M(>=4)U": (lambda i, j: min(i, j) >= 4, False),
    "UMGMU": (lambda i, j: True, True),
    "U(i)MGM(j)U|i=j": (lambda i, j: i == j, True),
    "U(i)MGM(j)U|abs(i-j)<=1": (lambda i, j: abs(i - j) <= 1, True),
}
PATHS = [*RATED_PATHS, "UUU"]


class Network:
    def __init__(self, seed, users=USERS):
        random = np.random.default_rng(seed)
        self.ratings = random.integers(1, 6, (users, MOVIES)) * (random.random((users, MOVIES)) < 0.55)
        self.ratings[0, :5], self.ratings[-1] = LEVELS, 0
        self.genres = (random.random((MOVIES, GENRES)) < 0.4).astype(int)
        friends = np.triu(random.random((users, users)) < 0.3, 1).astype(int)
        self.friends = friends + friends.T

    def training(self):
        users = 100 + np.arange(len(self.ratings))  # ids are sorted as text
        relations = {
            "RATED": ("User", "Movie", [(users[u], m, self.ratings[u, m]) for u, m in np.argwhere(self.ratings)]),
            "IN": ("Movie", "Genre", np.argwhere(self.genres).tolist()),
            "FRIEND": ("User", "User", users[np.argwhere(np.triu(self.friends))].tolist()),
        }
        nodes = {"User": users, "Movie": range(MOVIES), "Genre": range(GENRES)}
        return Training(PathCounts(make_graph(relations, nodes=nodes, options={"FRIEND": {"symmetric": True}})))

    def counts(self, path, ratings):
        if path == "UUU":
            return self.friends @ self.friends
        meet, by_genre = RATED_PATHS[path]
        middle = self.genres @ self.genres.T if by_genre else np.eye(MOVIES)
        return sum((ratings == i) @ middle @ (ratings == j).T for i in LEVELS for j in LEVELS if meet(i, j))

    def pathsim(self, path, ratings):
        counts = self.counts(path, ratings)
        both = np.add.outer(counts.diagonal(), counts.diagonal())
        return 2 * counts / np.where(both, both, np.inf) * (1 - np.eye(USERS))

    def intensity_prediction(self, path, ratings):
        """NaN where no similar user rated the item."""
        intensity = {level: self.pathsim(path, ratings) @ (ratings == level) for level in LEVELS}
        total = sum(intensity.values())
        return sum(level * one for level, one in intensity.items()) / np.where(total, total, np.nan)


def features_of(data, path, **settings):
    settings = SemRec(preset="published", **settings).settings
    baseline, loo, _ = fit_baseline(data, settings)
    features = PathFeatures(data, settings, baseline, loo)
    features.add(data.counts.path(path))
    return features.matrix()[0], loo.estimates


def all_predictions(model):
    users, items = np.indices((USERS, MOVIES)).reshape(2, -1)
    return model.predict(users, items).rating.reshape(USERS, MOVIES)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("variant", ["single", "unified", "personal", "regularised"])
def test_published_predictions_weigh_the_rating_intensities(seed, variant):
    network, model = Network(seed), SemRec(preset="published", paths=PATHS, variant=variant, smoothing=1)
    model.fit(network.training())
    fallback = model._baseline.biases.of(*np.indices((USERS, MOVIES)))
    by_path = np.array([network.intensity_prediction(path, network.ratings) for path in PATHS])
    weights = model.tables()["weights"].values
    expected = np.einsum("ul,lui->ui", weights, np.where(np.isnan(by_path), fallback, by_path))
    assert all_predictions(model) == pytest.approx(expected.clip(1, 5))
    assert weights[-1] == pytest.approx(model.tables()["unified_weights"].values)


@pytest.mark.parametrize("seed", range(3))
def test_centred_predictions_add_damped_deviations(seed):
    network = Network(seed)
    model = SemRec(paths=["U(i)MGM(j)U|i=j", "UUU"], sharpening=2, damping=0.3, own_damping=0.7)
    model.fit(network.training())
    model._personal = np.random.default_rng(seed).random((3, USERS))
    estimate, known = model._baseline.biases.of(*np.indices((USERS, MOVIES))), network.ratings > 0
    deviations = (network.ratings - estimate) * known
    by_users = [network.pathsim(path, network.ratings) ** 2 for path in ("U(i)MGM(j)U|i=j", "UUU")]
    by_users = [one @ deviations / (one @ known + 0.3) for one in by_users]
    unit = network.genres / np.maximum(np.linalg.norm(network.genres, axis=1, keepdims=True), 1)
    cosines = unit @ unit.T * (1 - np.eye(MOVIES))
    predictions = np.array([by_users[0], deviations @ cosines / (known @ cosines + 0.7), by_users[1]])
    assert all_predictions(model) == pytest.approx(
        (estimate + np.einsum("lu,lui->ui", model._personal, predictions)).clip(1, 5)
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("path", PATHS)
def test_a_training_feature_is_the_prediction_without_its_rating(seed, path):
    network = Network(seed)
    features, fallbacks = features_of(network.training(), path)
    expected = []
    for user, movie in np.argwhere(network.ratings):
        others = network.ratings.copy()
        others[user, movie] = 0
        expected.append(network.intensity_prediction(path, others)[user, movie])
    assert np.isfinite(expected).any()
    assert features == pytest.approx(np.where(np.isnan(expected), fallbacks, expected))


def test_a_path_with_ratings_inside_it_leaves_them_out_by_folds():
    network, path = Network(0), "U(i)M(i)U(j)M(j)U"
    before = features_of(network.training(), path)[0]
    network.ratings[0, 0] = 5
    after = features_of(network.training(), path)[0]
    assert after[0] == pytest.approx(before[0])
    assert after != pytest.approx(before)


def assert_optimal(objective, weights):
    """No weight can move within its bound and lower the objective. Differences are exact on a quadratic."""
    steps = np.eye(weights.size).reshape(-1, *weights.shape)
    gradient = np.array([objective(weights + step) - objective(weights - step) for step in steps]) / 2
    assert weights.min() == 0 < weights.max()
    assert np.where(weights.ravel() > 0, np.abs(gradient), -gradient).max() < 1e-5


def least_squares(seed):
    random = np.random.default_rng(seed)
    features, users = random.normal(size=(3, 80)), random.integers(USERS - 1, size=80)
    return random, features, np.array([1.0, 0.5, -0.7]) @ features + random.normal(size=80), users


@pytest.mark.parametrize("seed", range(3))
def test_unified_weights_are_optimal(seed):
    _, features, targets, _ = least_squares(seed)
    weights = unified_weights(features, targets, 2.0)
    assert_optimal(lambda w: np.sum((targets - w @ features) ** 2) + 2.0 * w @ w, weights)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("penalty, smoothing, centre", [(0.01, 0, 0), (0.01, 1000, 0), (1, 3, 0.4)])
def test_personal_weights_are_optimal(seed, penalty, smoothing, centre):
    random, features, targets, users = least_squares(seed)
    neighbours = random.random((3, USERS, USERS)) * (random.random((3, USERS, USERS)) < 0.25) * (1 - np.eye(USERS))
    totals = neighbours.sum(axis=2)

    def objective(weights):
        means = np.where(totals > 0, np.einsum("luv,lv->lu", neighbours, weights) / np.maximum(totals, 1e-30), centre)
        errors = targets - (weights[:, users] * features).sum(axis=0)
        return errors @ errors + penalty * np.sum((weights - centre) ** 2) + smoothing * np.sum((weights - means) ** 2)

    problem = PersonalProblem(features, targets, users, USERS, [sp.csr_array(one) for one in neighbours])
    assert_optimal(objective, problem.solve(np.ones((3, USERS)), np.full(3, centre), penalty, smoothing, 1e-9))


def fitted_weights(counts, own, other_own, ranks, fit, power):
    """Each rater's weight in the numerator and in the denominator, as the manual defines them."""
    if own == 0:
        return np.zeros((2, len(counts)))
    cosines = counts / np.sqrt(own * np.maximum(other_own, 1))
    table = fit.table[np.searchsorted(fit.edges, own), np.searchsorted(fit.edges, other_own), POWERS.index(power)]
    fitted = [table[:, 1] * cosines + table[:, 2] * (other_own > 0), table[:, 0] * cosines]
    return np.where(ranks < fit.raters, (2 * counts / (own + other_own)) ** power, fitted)


@pytest.mark.parametrize("way", ["by_user", "by_item"])
@pytest.mark.parametrize("path", PATHS)
def test_both_ways_leave_a_rating_out_and_fit_the_less_active_raters(path, way, monkeypatch):
    monkeypatch.setattr("pathrec.algorithms.intensity._BLOCK_RATINGS", 40)
    network = Network(1, users=30)
    data, known = network.training(), network.ratings > 0
    (baseline, loo, _), rated, parsed = fit_baseline(data, SemRec().settings), data.ratings, data.counts.path(path)
    by_item, similarity, half = baseline.by_item, data.counts.similarity(parsed), half_path_of(data, parsed.chain)
    fit, downdate = (
        fit_powers(similarity, rated.source, 11, True, 0),
        half and Downdate(half.tail, half.keys_of(rated.weight)),
    )
    summed = getattr(RatingIntensity(similarity, by_item, fit), way)
    sums = summed(rated.source, rated.target, Threads(1), loo.item_shifts, downdate)
    values, own = network.ratings - baseline.biases.of(*np.indices(known.shape)), similarity.own_counts
    for found, user, movie, shift in zip(sums, rated.source, rated.target, loo.item_shifts, strict=True):
        raters = np.flatnonzero(known[:, movie])
        raters = raters[np.lexsort((baseline.biases.users[raters].round(6), -known[raters].sum(axis=1)))]
        others = network.ratings.copy()
        others[user, movie] = 0
        counts = network.counts(path, others)[user]
        for at, power in enumerate(POWERS):
            weights = fitted_weights(counts[raters], counts[user], own[raters], np.arange(len(raters)), fit, power)
            weights *= raters != user
            total = weights[0] @ (values[raters, movie] + shift * by_item.sensitivity[raters])
            assert found[:, at] == pytest.approx([total * weights[1].any(), weights[1].sum()], rel=1e-4, abs=1e-4)
    assert known.sum(axis=0).max() > fit.raters + 5


def test_the_fit_is_the_least_squares_line_of_each_pair_of_bands():
    network, path = Network(2, users=60), "U(i)MGM(j)U|abs(i-j)<=1"
    data, counts = network.training(), network.counts(path, network.ratings)
    fit = fit_powers(data.counts.similarity(data.counts.path(path)), np.arange(60), 1, True, 0)
    own = counts.diagonal()
    some, others = (np.flatnonzero((np.searchsorted(fit.edges, own) == band) & (own > 0)) for band in (2, 5))
    triples = [(counts[u, v], own[u], own[v]) for u in some for v in others] + [(1, fit.edges[2], fit.edges[5])]
    count, left, right = np.transpose(triples)
    cosines, fourth = count / np.sqrt(left * right), (2 * count / (left + right)) ** 4
    assert fit.table[2, 5, 2] == pytest.approx([fourth.sum() / cosines.sum(), *np.polyfit(cosines, fourth, 1)], 1e-3)
