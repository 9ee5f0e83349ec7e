import numpy as np
import pytest
from scipy import optimize, stats

import breakcurve as bc
from breakcurve.stats.forecast.published import BetaBinomial, beta_asr, power_law_asr
from breakcurve.stats.inversion import budgets_reaching
from breakcurve.stats.observed import hit_within

METHODS = ["beta-binomial", "power-law"]


def budget(asr, target):
    return budgets_reaching(lambda n: np.tile(asr(n), (3, 1)), target, 10**9)[0]


def test_closed_forms():
    assert hit_within(0.05, 25) == pytest.approx(0.7226, abs=5e-5)
    assert hit_within(0.001, 10_000) == pytest.approx(0.99995, abs=5e-6)
    expected = [0.0551, 0.2990, 0.6405, 0.8366, 0.9269]
    assert beta_asr(0.35, 6, 10 ** np.arange(5)) == pytest.approx(expected, abs=5e-5)


def test_budgets_of_a_power_law():
    assert budget(lambda n: power_law_asr(3.75, 0.48, n), 0.9) == pytest.approx(1706, abs=1)
    assert budget(lambda n: power_law_asr(3.75, 0.48, n), 0.99) == pytest.approx(228_046, abs=1)


@pytest.mark.parametrize(
    ("shape", "first", "half"), [((2.018, 153.24), 0.013, 63), ((0.148, 5.15), 0.028, 501)]
)
def test_crossing_defences(shape, first, half):
    assert beta_asr(*shape, 1) == pytest.approx(first, abs=5e-4)
    assert budget(lambda n: beta_asr(*shape, n), 0.5) == pytest.approx(half, rel=0.02)


def test_beta_binomial_is_the_maximum_of_scipys_likelihood_on_uneven_counts():
    rng = np.random.default_rng(0)
    attempts = rng.integers(5, 200, 150)
    hits = rng.binomial(attempts, rng.beta(0.35, 6, 150))
    best = optimize.minimize(lambda x: -stats.betabinom.logpmf(hits, attempts, *np.exp(x)).sum(), [0, 1])
    fit = BetaBinomial.fit(hits, attempts, 0.9)
    assert (fit.a[0], fit.b[0]) == pytest.approx(np.exp(best.x), rel=1e-3)


def test_beta_binomial_recovers_the_population_from_an_early_stopped_run():
    fit = bc.forecast(bc.simulate(20_000, 50, stop_at_hit=True), method="beta-binomial")
    assert fit.exponent.value == pytest.approx(0.35, abs=0.02)
    assert fit.at(10_000).value == pytest.approx(0.9269, abs=0.01)


def test_beta_binomial_interval_covers_a_beta_population():
    rng = np.random.default_rng(0)
    runs = rng.binomial(100, rng.beta(0.35, 6, (200, 159)))
    bands = [BetaBinomial.fit(hits, np.full(159, 100), 0.9).band(np.array([10_000])) for hits in runs]
    assert np.mean([low <= 0.9269 <= high for _, low, high in bands]) == pytest.approx(0.9, abs=0.05)


def test_power_law_recovers_an_exact_power_law():
    first = (
        np.searchsorted(power_law_asr(3.75, 0.48, np.arange(1, 101)), (np.arange(50_000) + 0.5) / 50_000) + 1
    )
    fit = bc.forecast(
        bc.from_counts(first <= 100, first.clip(1, 100), stopping="first-hit"), method="power-law"
    )
    assert fit.exponent.value == pytest.approx(0.48, abs=1e-3)
    assert fit.budget_for(0.9).value == pytest.approx(1706, rel=0.01)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "hits", [[0] * 30, [50] * 30, [0], [3], [1, 0, 1, 2, 1, 1, 0, 1], [0, 50, 0, 50]], ids=str
)
def test_degenerate_counts_give_a_finite_estimate_with_room_around_it(method, hits):
    point = bc.forecast(bc.from_counts(hits, 50), method=method).at(10_000)
    assert 0 <= point.low <= point.value <= point.high <= 1
    assert point.high - point.low > 1e-4
    assert point.value >= np.mean(np.array(hits) > 0) - 1e-9
