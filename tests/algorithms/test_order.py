import itertools

import numpy as np
import pytest

from pathrec.algorithms.order import Moments
from pathrec.errors import InputError
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.timing import Window

USERS, ITEMS = 5, 6
WINDOWS = [Window(1), Window(3, fade=0.5), Window(seconds=2), Window(2, 3, half_life=2), Window(fade=0.7)]


def histories(users, items, times):
    times = None if times is None else np.array(times, float)
    return Histories.ordered(USERS, Edges(np.array(users, int), np.array(items, int), time=times))


def weight(window, between, seconds):
    inside = between < (window.moments or np.inf) and seconds <= (window.seconds or np.inf)
    return inside * window.fade**between * 0.5 ** (seconds / (window.half_life or np.inf))


@pytest.mark.parametrize("seed", range(8))
def test_the_matrices_equal_a_count_of_events(seed):
    rng = np.random.default_rng(seed)
    columns = rng.integers(0, USERS - 1, 6 * seed), rng.integers(0, ITEMS, 6 * seed)
    times = rng.choice([np.nan, 0, 1, 2, 4, 5, 8], 6 * seed)
    events = [event for event in zip(*columns, times, strict=True) if not np.isnan(event[2])]
    moments = Moments.of(histories(*columns, times), ITEMS)
    for window in WINDOWS:
        recent, following, together = np.zeros((USERS, ITEMS)), *np.zeros((2, ITEMS, ITEMS))
        for user, item, time in events:
            recent[user, item] += weight(window, len({t for u, _, t in events if u == user and t > time}), 9 - time)
        for (user, item, time), (other, then, later) in itertools.product(events, events):
            between = len({t for u, _, t in events if u == user and time < t < later})
            following[item, then] += (user == other and later > time) and weight(window, between, later - time)
            together[item, then] += user == other and later == time
        assert moments.recent(window, 9).toarray() == pytest.approx(recent)
        assert moments.next(window).matrix().toarray() == pytest.approx(following)
        assert moments.next(window).reversed().matrix().toarray() == pytest.approx(following.T)
        assert moments.together().matrix().toarray() == pytest.approx(together)


def test_only_a_request_without_times_is_in_the_order_given():
    untimed = histories([0, 0, 0], [4, 2, 3], None)
    assert Moments.of(untimed, ITEMS).recent(Window(2)).nnz == 0
    recent = Moments.of(untimed, ITEMS, as_given=True).recent(Window(2, 60, fade=0.5))
    assert recent.toarray()[0].tolist() == [0, 0, 0.5, 1, 0, 0]


def test_a_window_over_a_very_long_history_is_refused_before_it_is_built():
    moments = Moments.of(histories([0] * 100_000, [0] * 100_000, range(100_000)), ITEMS)
    assert moments.next(Window(5, 1e6)).matrix().sum() == 5 * 100_000 - 15
    with pytest.raises(InputError, match="4,999,950,000 pairs of moments"):
        moments.next(Window(seconds=1e6))
