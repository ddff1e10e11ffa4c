import pytest

from pathrec.models.training import hill_climb


@pytest.mark.parametrize("peak", range(7))
def test_hill_climbing_finds_a_single_peak_and_measures_each_value_once(peak):
    tried = []
    assert hill_climb(range(10, 17), 3, lambda value: tried.append(value) or -abs(value - 10 - peak)) == 10 + peak
    assert len(set(tried)) == len(tried) <= abs(peak - 3) + 3


def test_hill_climbing_never_prefers_a_value_that_was_not_measured():
    assert hill_climb("abcd", 2, {"b": -5}.get) == "b"
    assert hill_climb("abcd", 1, {"b": -5, "c": -4}.get) == "c"
    assert hill_climb("abcd", 2, {}.get) == "c"
