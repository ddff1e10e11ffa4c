import numpy as np
import pytest
from numpy.testing import assert_allclose

from pathrec.models.auto.ensemble import Ensemble, design
from pathrec.models.auto.stacking import FOLDS, Examples, Lists, Ratings, fit_weights

LENGTH = 30


def lists(rng, users, truth=lambda values, counts: values[1]):
    """Each user has one held-out item, drawn from a softmax."""
    values = rng.normal(size=(3, users * LENGTH)).astype(np.float32)
    counts = np.repeat(rng.integers(1, 200, users), LENGTH), rng.integers(1, 50, users * LENGTH)
    drawn = (truth(values, counts[0]) + rng.gumbel(size=users * LENGTH)).reshape(users, LENGTH).argmax(axis=1)
    held = np.eye(LENGTH, dtype=bool)[drawn].ravel()
    return Lists(values, *counts, np.arange(users + 1) * LENGTH, np.ones(len(held), np.float32), held)


@pytest.mark.parametrize("seed", range(3))
def test_the_derivatives_of_the_list_loss_match_its_differences(seed):
    rng = np.random.default_rng(seed)
    starts, held = np.array([0, 4, 11, 20]), np.isin(np.arange(20), [1, 4, 9, 12, 13, 19])
    batch = Lists(None, None, None, starts, rng.uniform(0.1, 1, 20), held)
    rows, weights, steps = rng.normal(size=(3, 20)), rng.normal(size=3), 1e-5 * np.eye(3)
    gradient, hessian = batch.derivatives(weights @ rows, rows)
    for function, expected in [
        (lambda at: batch.losses(at @ rows).sum(), gradient),
        (lambda at: batch.derivatives(at @ rows, rows)[0], hessian),
    ]:
        assert_allclose([(function(weights + h) - function(weights - h)) / 2e-5 for h in steps], expected, atol=1e-6)


def test_whole_lists_give_the_exact_ndcg():
    batch = lists(np.random.default_rng(0), 40)
    scores = batch.values[1].reshape(40, LENGTH)
    ahead = (scores > batch.values[1][batch.held][:, None]).sum(axis=1)
    assert_allclose(batch.results(batch.values[1]), (ahead < 20) / np.log2(2 + ahead))


def test_the_weights_find_that_one_member_serves_busy_users_and_another_quiet_ones():
    rng, zero = np.random.default_rng(0), np.zeros((1, 3))
    batches = [lists(rng, 300, lambda v, counts: 1.5 * np.where(counts > 60, v[1], v[2])) for _ in range(FOLDS)]
    examples = Examples.of(batches)
    one, both = (fit_weights(examples, terms, [zero] * len(terms), zero) for terms in ([0, 1], [0, 1, 2]))
    assert both.beats(one) and not one.beats(both)
    assert both.weights[1][0, 1] > 0.3 > -0.3 > both.weights[2][0, 1]


def test_rating_weights_and_their_cross_validation_are_those_of_ridge_regression():
    rng, batches = np.random.default_rng(0), []
    for _ in range(FOLDS):
        values = np.vstack([np.ones(50), rng.normal(size=(2, 50))])
        targets = 0.6 * values[1] + 0.4 * values[2] + rng.normal(size=50)
        batches.append(Ratings(values, *rng.integers(1, 99, (2, 50)), targets, 1.0))
    examples = Examples.of(batches)
    fit = fit_weights(examples, [0, 1, 2], [np.zeros((1, 3))] * 3, np.eye(1, 3))
    slopes = [
        np.array([np.ones(50), examples.users.of(b.user_counts), examples.items.of(b.item_counts)]) for b in batches
    ]
    rows = [(batch.values[:, None] * by).reshape(9, 50) for batch, by in zip(batches, slopes, strict=True)]
    prior, centre = np.diag(np.array([0.02, 0.005, 0.005, *[0.5, 0.05, 0.05] * 2]) ** -2.0), np.eye(9)[3]

    def ridge(folds):
        pull = prior @ centre + sum(rows[at] @ batches[at].targets for at in folds)
        return np.linalg.solve(prior + sum(rows[at] @ rows[at].T for at in folds), pull)

    assert_allclose(np.ravel(fit.weights), ridge(range(FOLDS)), atol=1e-5)
    assert_allclose(fit.results[:50], (ridge(range(1, FOLDS)) @ rows[0] - batches[0].targets) ** 2, atol=1e-4)


def test_the_ensemble_scores_with_the_terms_that_were_learned():
    rng = np.random.default_rng(0)
    batch, weights = lists(rng, 5), [rng.normal(size=(curves, 3)) for curves in (1, 4, 4)]
    _, users, items = Examples.of([batch])
    ensemble, counts = Ensemble(weights, users, items, None), (batch.user_counts, batch.item_counts)
    rows = design(list(batch.values), [1, 4, 4], users.of(counts[0]), items.of(counts[1]))
    terms = [ensemble.term(number, values, *counts) for number, values in enumerate(batch.values)]
    assert_allclose(sum(terms), np.concatenate(weights).ravel() @ rows, atol=1e-4)
