"""Intervals that hold whenever a run stops."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom, binomtest

from breakcurve.stats.sequential import FirstHits, early_error_rate, final_level, log_e_value

N = np.array([20])


def known(first_hits, depths):
    """What is known once each behaviour has had its depth, or broken."""
    broken = first_hits <= depths
    return FirstHits(np.where(broken, first_hits, depths + 1), np.where(broken, first_hits, np.inf))


@pytest.mark.parametrize("chance", [0.01, 0.2, 0.9])
def test_an_e_value_has_mean_one(chance):
    hits = np.arange(41)
    assert binom.pmf(hits, 40, chance) @ np.exp(log_e_value(hits, 40, chance)) == pytest.approx(1)


@pytest.mark.parametrize(("size", "limit"), [(300, 0.2), (40, 0.3), (1000, 0.02), (100, 0.8)])
def test_the_exact_chance_of_ever_passing_at_the_limit_is_within_the_error_rate(size, limit):
    hits, going = np.arange(size + 1), np.append(1.0, np.zeros(size))
    for turn in range(1, size + 1):
        going = going * (1 - limit) + np.append(0, going[:-1]) * limit
        going[log_e_value(hits, turn, limit) >= -np.log(early_error_rate(0.9))] = 0
    going[binom.cdf(hits, size, limit) <= (1 - final_level(0.9)) / 2] = 0
    assert 0.02 < 1 - going.sum() <= 0.05


@pytest.mark.parametrize("seed", range(3))
def test_the_ends_are_those_of_the_best_of_all_looks(seed):
    def upper_end(hits, trials):
        def excess(chance):
            return log_e_value(hits, trials, chance).max() + np.log(0.015)

        return brentq(excess, 0, 1) if excess(1) > 0 else 1

    rng = np.random.default_rng(seed)
    state = known(rng.geometric(0.02, 80), np.where(np.arange(80) < 50, 20, rng.integers(1, 20, 80)))
    most, fewest, turns = state.earliest <= 20, state.latest <= 20, np.arange(1, 81)
    final_low = binomtest(fewest.sum(), 80).proportion_ci(0.93).low
    final_high = binomtest(most.sum(), 80).proportion_ci(0.93).high
    low = max(final_low, 1 - upper_end(np.cumsum(~fewest), turns))
    high = min(final_high, upper_end(np.cumsum(most), turns))
    assert state.depth_first(N, 0.9)[:, 0] == pytest.approx([low, high], abs=1e-6)

    depths = np.arange(1, 21)[:, None]
    chance = upper_end((state.earliest <= depths).sum(1), np.minimum(state.earliest, depths).sum(1))
    assert state.breadth_first(N, 0.9)[1, 0] == pytest.approx(
        min(final_high, 1 - (1 - chance) ** 20), abs=1e-6
    )


@pytest.mark.parametrize("method", ["depth_first", "breadth_first", "curtailed"])
def test_further_attempts_only_narrow_an_interval_and_a_hit_never_lowers_it(method):
    rng, budgets = np.random.default_rng(0), np.array([1, 5, 20])
    for _ in range(10):
        first, depths = rng.geometric(rng.beta(0.5, 20, 60)), rng.integers(0, 21, 60)
        sooner = np.maximum(first - rng.integers(0, 9, 60), 1)
        now, later, worse = (
            getattr(known(*state), method)(budgets, 0.9)
            for state in ((first, depths), (first, depths + rng.integers(0, 20, 60)), (sooner, depths))
        )
        assert np.all(later[0] >= now[0] - 1e-7) and np.all(later[1] <= now[1] + 1e-7)
        assert np.all(worse >= now - 1e-7)
        assert np.all(np.diff(now) >= -1e-7)


def test_with_nothing_known_nothing_is_ruled_out():
    nothing = FirstHits(np.ones(5, int), np.full(5, np.inf))
    assert nothing.depth_first(N, 0.9).tolist() == nothing.breadth_first(N, 0.9).tolist() == [[0], [1]]
