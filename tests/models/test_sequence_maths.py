"""The terms of `sequence` against enumeration, its weights against a general solver, and the LSTM against torch."""

import math
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from pathrec.algorithms.path_counts import PathCounts
from pathrec.evaluation.splits import DAY
from pathrec.models.listwise import Softmax
from pathrec.models.sequence import SequencePaths, hops, weights
from pathrec.models.sequence.ordered import Log
from pathrec.models.sequence.terms import Terms
from pathrec.models.training import Options, Training
from tests.graphs import make_graph

USERS, ITEMS = 9, 14
STARTS = {"the latest": 0, "recent": 0.7, "earlier": 0.95}


def random_log(seed):
    """With repeats, baskets, events without a time, and a user with one event."""
    random = np.random.default_rng(seed)
    rows = [
        (user, f"{random.integers(ITEMS):02}", 1, np.nan if random.random() < 0.1 else DAY * random.integers(12))
        for user in range(USERS)
        for _ in range(random.integers(2, 12) if user else 1)
    ]
    graph = make_graph({"BOUGHT": ("User", "Item", rows)}, nodes={"Item": [f"{item:02}" for item in range(ITEMS)]})
    data = Training(PathCounts(graph))
    events, baskets = data.histories.events(), [defaultdict(Counter) for _ in range(USERS)]
    for user, item, time in zip(events.source, events.target, events.time, strict=True):
        baskets[user][-math.inf if math.isnan(time) else time][item] += 1
    return data, [sorted(own.items()) for own in baskets]


def slow_hop(histories, weight):
    """`weight` is of a step over so many moments, forwards or back."""
    worth = [[{item: math.log2(1 + n) for item, n in basket.items()} for _, basket in own] for own in histories]
    degrees, matrix = sum((Counter(one) for own in worth for one in own), Counter()), np.zeros((ITEMS, ITEMS))
    for own in worth:
        for (here, first), (there, second) in product(enumerate(own), repeat=2):
            for one, other in product(first, second):
                damping = degrees[one] * degrees[other] * sum(first.values()) * sum(second.values())
                matrix[one, other] += weight(there - here) * first[one] * second[other] / math.sqrt(damping)
    return matrix


def slow_chains(histories):
    soon = slow_hop(histories, lambda steps: 0.8 ** (steps - 1) * (1 <= steps <= 7))
    near = slow_hop(histories, lambda steps: 0.7 ** (abs(steps) - 1) * (1 <= abs(steps) <= 4))
    sets = [[(0, dict.fromkeys((item for _, basket in own for item in basket), 1))] for own in histories]
    return {
        "next": slow_hop(histories, lambda steps: steps == 1),
        "soon after": soon,
        "later on": soon @ soon,
        "before": soon.T,
        "around the same time": near @ near @ near,
        "same basket": slow_hop(histories, lambda steps: steps == 0),
        "same users": slow_hop(sets, lambda steps: 1),
    }


def faded(history, fade):
    counts = np.zeros(ITEMS)
    for age, (_, basket) in enumerate(reversed(history)):
        for item, times in basket.items():
            counts[item] += fade**age * math.log2(1 + times)
    return counts


@pytest.mark.parametrize(("seed", "most_multiplied"), [(0, 1e9), (1, 0), (2, 1e9), (3, 0)])
def test_scores_are_rising_curves_of_the_enumerated_walks(seed, most_multiplied, monkeypatch):
    monkeypatch.setattr(hops, "_MOST_MULTIPLIED", most_multiplied)
    (data, histories), random = random_log(seed), np.random.default_rng(seed)
    given, expected = {}, np.zeros((USERS, ITEMS))
    for (source, matrix), (start, fade) in product(slow_chains(histories).items(), STARTS.items()):
        curves = given[f"{source}, from {start}"] = random.random(4).tolist()
        for user, history in enumerate(histories):
            walks = np.log1p(faded(history, fade)) @ matrix
            x = np.minimum(walks / max(walks[faded(history, 1) == 0].max(), 1e-20), 1)
            expected[user] += curves @ np.array([x, x / (x + 0.1), x / (x + 0.01), x / (x + 0.001)])
    model = SequencePaths(weights=given)
    model.fit(data)
    expected -= expected.mean(axis=1, keepdims=True)
    assert_allclose(model.scores(np.arange(USERS)), expected, atol=1e-3)
    assert_allclose(model.scores(np.array([4]))[0], expected[4], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_own_terms_are_frequency_recency_and_rhythm(seed):
    data, histories = random_log(seed)
    terms = Terms(Log.of(data), 2 * DAY)
    values = terms.values(data.histories, terms.names(repeats=True))
    for user, history in enumerate(histories):
        found = values.at(np.full(ITEMS, user), np.arange(ITEMS))
        share = faded(history, 0.7) / (sum(0.7**age for age in range(len(history))) + 0.5)
        assert_allclose(found["repeats, share of moments with fade 0.7"], share.clip(0, 1), rtol=1e-5)
        for item in range(ITEMS):
            own = [(time, basket[item]) for time, basket in history if item in basket and time > -math.inf]
            count = sum(math.log2(1 + times) * 0.5 ** ((data.now - time) / (2 * DAY)) for time, times in own)
            assert found["repeats, events with half-life of 1 periods"][item] == pytest.approx(count / (count + 10))
            due, gaps = 0, np.diff([time for time, _ in own])
            if len(gaps):
                waited = (data.now + DAY - own[-1][0]) / gaps.mean()
                due = math.exp(-(math.log(waited) ** 2) / 2) * len(gaps) / (len(gaps) + 2)
            assert found["rhythm, in time"][item] == pytest.approx(due, abs=1e-6)


def test_weights_are_the_best_that_are_not_negative_and_idle_terms_go():
    random, lists, size = np.random.default_rng(0), 600, 12
    values = random.random((4, lists, size)).astype(np.float32)
    utility = 3 * values[0] + 4 * values[1] / (values[1] + 0.1) - 2 * values[2] + random.gumbel(size=(lists, size))
    held = utility == utility.max(axis=1, keepdims=True)
    softmax = Softmax(np.arange(lists + 1) * size, np.ones(lists * size, np.float32), held.ravel())
    found = weights.fitted([weights.Examples(softmax, values.reshape(4, -1))])
    assert found.any(axis=1).tolist() == [True, True, False, False] and (found >= 0).all()

    def loss(flat):
        curves = [x / (x + knee) if knee else x for x in values[:2].astype(float) for knee in (0, 0.1, 0.01, 0.001)]
        scores = np.tensordot(flat, curves, 1)
        return np.log(np.exp(scores).sum(axis=1)).sum() - scores[held].sum() + flat @ flat / 4

    assert loss(found[:2].ravel()) < minimize(loss, np.ones(8), bounds=[(0, None)] * 8).fun + 0.6


def test_earlier_tasks_hold_out_the_end_and_learn_from_none_of_it():
    data, histories = random_log(0)
    for period, is_held in [
        (None, lambda own, at: at == len(own) - 1),
        (3 * DAY, lambda own, at: own[at][0] > 8 * DAY),
    ]:
        earlier, held = weights._earlier(Log.of(data), period)
        for user, own in enumerate(histories):
            parts = [
                [item for at in range(len(own)) if is_held(own, at) == side for item in own[at][1].elements()]
                for side in (False, True)
            ]
            assert sorted(earlier.histories.of_user(user).item) == sorted(parts[0])
            assert set(held[[user]].indices) == set(parts[1])


def test_the_saved_network_is_the_trained_one(monkeypatch):
    torch = pytest.importorskip("torch")
    from pathrec.models.sequence import lstm, lstm_trainer

    monkeypatch.setattr(lstm, "WINDOW", 4)
    (data, histories), options = random_log(1), Options(threads=1)
    log = Log.of(data)
    with torch.random.fork_rng([]):
        trainer = lstm_trainer.LstmTrainer(log, lstm.LstmSettings(dimensions=6), options, torch.device("cpu"))
        state = trainer.fit(5, None)
    found = lstm.user_vectors(log, log.histories, state["layers"], state["items"])
    for user, history in enumerate(histories):
        worth = [faded([moment], 1) for moment in history[-4:]]
        moments = torch.tensor(np.array([[one @ state["items"][:, :-1] / one.sum() for one in worth]], np.float32))
        with trainer.adam.averaged(), torch.no_grad():
            expected = trainer.network.eval()(moments, torch.tensor([len(worth) - 1]))[0]
        assert_allclose(found[user], [*expected, 1], atol=1e-4)
