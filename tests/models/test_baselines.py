from dataclasses import replace

import numpy as np
import pytest

from pathrec.algorithms.path_counts import PathCounts
from pathrec.jobs.experiment import prepare
from pathrec.models.baselines.item_based import Ease, ItemKnn, Rp3Beta
from pathrec.models.baselines.popular import Popular
from pathrec.models.baselines.stepwise import Spectral, UserKnn
from pathrec.models.training import Training
from tests.graphs import make_graph


@pytest.fixture(params=[0, 1])
def data(request, monkeypatch):
    # Small blocks, so that their seams are tested.
    monkeypatch.setattr("pathrec.algorithms.blocks.BLOCK_BYTES", 700)
    random = np.random.default_rng(request.param)
    bought, viewed = (np.argwhere(random.random((40, 25)) < 0.2).tolist() for _ in range(2))
    relations = {"BOUGHT": ("User", "Item", bought), "VIEWED": ("User", "Item", viewed)}
    return Training(PathCounts(make_graph(relations, interactions={"BOUGHT": 1.0, "VIEWED": 0.25})))


def scores(model, data):
    model.fit(data)
    return model.scores(np.arange(data.shape[0]))


def test_popular_counts_by_confidence(data):
    assert np.allclose(scores(Popular(), data), data.interactions.toarray().sum(axis=0))


def test_ease_is_a_ridge_regression_of_each_item_on_the_others(data):
    x = data.interactions.toarray().astype(float)
    expected = np.empty_like(x)
    for item in range(x.shape[1]):
        others = np.delete(x, item, axis=1)
        expected[:, item] = others @ np.linalg.solve(others.T @ others + 3 * np.eye(24), others.T @ x[:, item])
    assert np.allclose(scores(Ease(penalty=3), data), expected, atol=1e-5)


def test_ease_past_its_budget_keeps_the_popular_items_and_says_so(data, caplog):
    model = Ease(penalty=3, max_items=10)
    scored = scores(model, data).any(axis=0)
    degrees = data.interactions.sum(axis=0)
    assert scored.sum() == 10 and degrees[scored].min() >= degrees[~scored].max()
    assert "10 most popular of 25" in caplog.text
    for item in range(25):
        assert model.explain(0, item)[0].contribution == pytest.approx(model.scores(np.array([0]))[0, item], abs=1e-6)


def test_itemknn_keeps_the_strongest_shrunk_cosines(data):
    x = data.interactions.toarray()
    norms = np.linalg.norm(x, axis=0)
    cosine = x.T @ x / (np.outer(norms, norms) + 2)
    np.fill_diagonal(cosine, 0)
    assert np.allclose(scores(ItemKnn(shrink=2), data), x @ cosine, atol=1e-6)
    model = ItemKnn(shrink=2, neighbours=3)
    model.fit(data)
    assert np.allclose(np.sort(model.weights.toarray())[:, -4:], np.sort(cosine)[:, -4:] * [0, 1, 1, 1])


def test_normalised_itemknn_scores_the_share_of_an_items_neighbourhood_that_a_user_has(data):
    x = data.interactions.toarray()
    norms, expected = np.linalg.norm(x, axis=0), np.empty_like(x)
    for item, column in enumerate(x.T):
        cosines = column @ x / (norms * norms[item] + 1) * (np.arange(25) != item)
        near = np.where(cosines >= np.sort(cosines)[-4], cosines, 0) ** 3
        expected[:, item] = x @ near / near.sum() * column.sum() ** 0.4
    assert np.allclose(scores(ItemKnn(shrink=1, locality=3, popularity=0.4, neighbours=4), data), expected, atol=1e-5)


@pytest.mark.parametrize("neighbours", [4, 500])
def test_userknn_adds_the_votes_of_the_nearest_users_who_have_something_new(data, neighbours):
    x = data.interactions.toarray().astype(float)
    owned, expected = [set(np.flatnonzero(row)) for row in x], np.zeros_like(x)
    for user, own in enumerate(owned):
        near = {
            other: sum(x[:, item].sum() ** -0.375 for item in own & theirs) / np.sqrt(x[other].sum())
            for other, theirs in enumerate(owned)
            if theirs - own
        }
        least = sorted(near.values())[-neighbours:][0]
        expected[user] = sum(value**2 * x[other] for other, value in near.items() if value >= least - 1e-9)
    found = scores(UserKnn(neighbours=neighbours, locality=2, beta=0.3), data)
    assert np.allclose(found, expected / x.sum(axis=0) ** 0.3, atol=1e-5)


def test_spectral_makes_the_greatest_eigenvalues_equal(data):
    x = data.interactions.toarray().astype(float)
    degrees = x.sum(axis=0)
    damped = x / np.sqrt(np.outer(x.sum(axis=1), degrees))
    values, vectors = np.linalg.eigh(damped.T @ damped)
    values[-4:] = 1.5 * values[-4]
    expected = (x * degrees**-0.4) @ (vectors * values) @ vectors.T * degrees**0.4
    assert np.allclose(scores(Spectral(rank=4, gain=1.5, beta=0.1), data), expected, atol=1e-4)


def test_rp3beta_is_a_three_step_walk_over_the_degree(data):
    x = data.interactions.toarray()
    to_item, to_user = x / x.sum(axis=1, keepdims=True), x.T / x.sum(axis=0)[:, None]
    assert np.allclose(scores(Rp3Beta(beta=0.7), data), to_item @ to_user @ to_item / x.sum(axis=0) ** 0.7)


def test_alpha_is_the_power_of_the_degrees_on_the_way(data):
    x = data.interactions.toarray()
    users, items = x.sum(axis=1, keepdims=True), x.sum(axis=0)
    expected = x / users @ (x / items**0.5).T @ (x / users**0.5) / items**0.7
    assert np.allclose(scores(Rp3Beta(alpha=0.5, beta=0.7), data), expected)


def test_alpha_is_chosen_with_beta_unless_one_is_given(data):
    def chosen(**given):
        model, validation = Rp3Beta(**given), prepare(data.counts, "none")[0].validation

        def score(scores):
            return -abs(model.settings.alpha - 0.5) - abs(model.settings.beta - 0.6)

        model.fit(Training(data.counts, validation=replace(validation, score=score)))
        return model.settings.alpha, model.settings.beta

    assert [chosen(), chosen(alpha=0.9), chosen(beta=0.2)] == [(0.5, 0.6), (0.9, 0.6), (None, 0.2)]


def test_an_open_setting_is_the_one_that_validates_best(data):
    training, _ = prepare(data.counts, "none")
    model = Rp3Beta()
    model.fit(training)

    def quality(beta):
        trial = Rp3Beta(alpha=model.settings.alpha, beta=beta)
        trial.fit(training.validation.training)
        return training.validation.score(trial.scores)

    at = Rp3Beta.grid.index(model.settings.beta)
    assert quality(model.settings.beta) == max(map(quality, Rp3Beta.grid[max(at - 1, 0) : at + 2]))
    assert model.history.nnz == data.interactions.nnz
