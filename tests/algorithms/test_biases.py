import numpy as np
import pytest
import scipy.sparse as sp

from pathrec.algorithms.biases import BiasProblem, Penalties
from pathrec.graph_schema.edges import Edges

USERS, ITEMS, ATTRIBUTES = 40, 25, 4
PENALTIES = Penalties(3.0, 2.0, 8.0)


def problem_of(seed, user_spread=0.7):
    random = np.random.default_rng(seed)
    users, items = np.nonzero(random.random((USERS, ITEMS)) < 0.3)
    attributes = np.eye(ATTRIBUTES)[random.integers(ATTRIBUTES, size=ITEMS)]
    quality = attributes @ random.normal(size=ATTRIBUTES) + random.normal(0, 0.3, ITEMS)
    values = 3 + random.normal(0, user_spread, USERS)[users] + quality[items] + random.normal(0, 0.5, len(users))
    edges = Edges(users, items, values, None)
    return BiasProblem(edges, (USERS, ITEMS), sp.csr_array(attributes)), edges, attributes


def ridge(edges, attributes, mean):
    """Least squares with a row for each rating and for each penalised term."""
    columns = np.eye(USERS + ITEMS + ATTRIBUTES)
    users, items, effects = np.split(columns, [USERS, USERS + ITEMS])
    penalised = [users, items - attributes @ effects, effects]
    rows = np.vstack(
        [users[edges.source] + items[edges.target], *(p**0.5 * t for p, t in zip(PENALTIES, penalised, strict=True))]
    )
    found = np.linalg.lstsq(rows, np.r_[edges.weight - mean, np.zeros(len(columns))])[0]
    return found[:USERS], found[USERS : USERS + ITEMS]


@pytest.mark.parametrize("seed", range(3))
def test_biases_are_the_ridge_solution(seed):
    problem, edges, attributes = problem_of(seed)
    biases = problem.fit(PENALTIES)
    users, items = ridge(edges, attributes, edges.weight.mean())
    assert biases.users == pytest.approx(users, abs=1e-6)
    assert biases.items == pytest.approx(items, abs=1e-6)


def test_leaving_a_rating_out_is_close_to_fitting_without_it():
    problem, edges, attributes = problem_of(0)
    biases, rows = problem.fit(PENALTIES), np.arange(0, len(edges), 6)
    refitted = []
    for row in rows:
        users, items = ridge(edges.take(np.arange(len(edges)) != row), attributes, biases.mean)
        refitted.append(biases.mean + users[edges.source[row]] + items[edges.target[row]])
    estimated = problem.leave_one_out(biases, PENALTIES).estimates[rows]
    in_sample = biases.of(edges.source[rows], edges.target[rows])
    assert np.abs(estimated - refitted).mean() < 0.1 * np.abs(in_sample - refitted).mean()


def test_penalties_follow_the_data_unless_given():
    varied, alike = (problem_of(0, spread)[0] for spread in (1.0, 0.0))
    assert alike.best_penalties(None, None).user > 5 * varied.best_penalties(None, None).user
    assert varied.best_penalties(77.0, None).user == 77.0
