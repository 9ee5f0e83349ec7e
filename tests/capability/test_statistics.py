import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, stats
from scipy.special import expit, logit

from breakcurve.stats.capability.crossed import adjusted_means, correlation, crossed_mean, off_curve
from breakcurve.stats.capability.latent import Latent, most_informative, prediction_interval
from breakcurve.stats.capability.mixed import Term, fit_mixed
from breakcurve.stats.capability.pooled import Pairs, fit_pooled
from breakcurve.stats.capability.sigmoids import fit_sigmoid, sigmoid_r2


def test_the_mixed_model_finds_the_mode_that_an_optimiser_finds():
    random = np.random.default_rng(0)
    group, x = random.integers(5, size=60), random.normal(size=60)
    y = random.binomial(8, expit(2 * x + group - 2)) / 8
    assert {0, 1} <= set(y)
    terms = [Term(0 * group, x, 3, learned=False), Term(group, np.ones(60), 1)]
    fit = fit_mixed(y, terms, np.zeros(60), np.full(60, np.inf))

    def loss(w):
        eta = w[0] * x + w[1:][group]
        prior = w[0] ** 2 / 9 + w[1:] @ w[1:] / fit.variances[1]
        return np.sum(np.logaddexp(0, eta) - y * eta) / fit.dispersion + prior / 2

    assert fit.posterior.mean == pytest.approx(optimize.minimize(loss, np.zeros(6)).x, abs=0.01)

    # The posterior of the rows is that of the full precision matrix, with nothing absorbed.
    design, latent = np.column_stack([x, np.eye(5)[group]]), fit.latent(terms, np.zeros(60))
    weights = expit(latent.mean) * expit(-latent.mean) / fit.dispersion
    precision = design.T * weights @ design + np.diag(1 / fit.variances[[0, 1, 1, 1, 1, 1]])
    covariance = design @ np.linalg.solve(precision, design.T)
    assert latent.variances() == pytest.approx(np.diag(covariance), rel=0.02)
    assert latent.covariances_with(y) == pytest.approx(covariance @ y, rel=0.02, abs=0.005)
    assert np.cov(latent.draws(4000).T) == pytest.approx(covariance, abs=0.1 * covariance.max())


def test_the_mixed_model_recovers_its_variances():
    random = np.random.default_rng(1)
    group, effect = np.repeat(np.arange(150), 10), random.normal(0, 0.5, 150)
    y = random.binomial(100, expit(effect[group])) / 100
    fit = fit_mixed(y, [Term(group, np.ones(1500), 1)], np.zeros(1500), np.full(1500, np.inf))
    assert np.sqrt(fit.variances[0]) == pytest.approx(effect.std(), rel=0.08)
    assert fit.dispersion == pytest.approx(1 / 100, rel=0.1)


def test_a_prediction_interval_without_noise_is_the_logit_normal_one():
    interval = prediction_interval(np.array([0.5]), np.array([1.2]), 0, 0.9)
    assert interval[0] == pytest.approx(expit(stats.norm.interval(0.9, 0.5, 1.2)), abs=1e-3)


def test_the_next_rows_are_those_that_brute_force_picks():
    random = np.random.default_rng(2)
    mean, root = random.normal(size=12), random.normal(size=(12, 5))
    shared = sparse.csr_array(root[:, :2] / 2)
    latent = Latent(mean, shared, 4 * np.eye(2), sparse.csr_array(root[:, 2:]))
    slope = expit(mean) * expit(-mean)
    covariance = root @ root.T * np.outer(slope, slope)

    def left(rows):
        seen = covariance[np.ix_(rows, rows)] + np.diag(0.02 * slope[rows])
        return np.trace(covariance - covariance[:, rows] @ np.linalg.solve(seen, covariance[rows]))

    picked = []
    for _ in range(3):
        picked.append(min(set(range(1, 12)) - set(picked), key=lambda row: left([*picked, row])))
    rows, gains = zip(*most_informative(latent, 0.02, np.arange(12) > 0, 3), strict=True)
    assert list(rows) == picked
    assert sum(gains) == pytest.approx(1 - left(picked) / np.trace(covariance))


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 2, st.sampled_from([0, 0, 0.02, 0.5, 1, 1])), min_size=1))
def test_any_rates_give_ordered_finite_predictions(rows):
    attacker, target, asr = map(np.array, zip(*rows, strict=True))
    pairs = Pairs(attacker, target, target // 2, attacker - 1.5, target - 1.5)
    value, low, high = fit_pooled(pairs, asr.astype(float), np.full(len(asr), np.inf)).predict(pairs, 0.9).T
    assert np.all((low >= 0) & (low <= value) & (value <= high) & (high <= 1) & (low < high))


def test_the_sigmoid_is_least_squares_on_clipped_logits():
    gap, asr = np.array([-2, -1, 0, 1, 2.5]), np.array([0, 0.2, 0.4, 0.9, 1])
    line = stats.linregress(gap, logit([0.01, 0.2, 0.4, 0.9, 0.99]))
    fit = fit_sigmoid(gap, asr)
    assert (fit.slope, fit.intercept) == pytest.approx((line.slope, line.intercept))
    assert fit_sigmoid(gap[:2], asr[:2]) is None
    assert sigmoid_r2(gap, expit(3 * gap + 1)) == pytest.approx(1)


def test_correlation_matches_scipy_and_the_partial_formula():
    x, y, z = np.random.default_rng(3).multivariate_normal(np.zeros(3), 0.5 + np.eye(3), 20).T
    expected = stats.pearsonr(x, y)
    assert correlation(x, y, 0.9) == pytest.approx([expected.statistic, *expected.confidence_interval(0.9)])
    r = np.corrcoef([x, y, z])
    partial = (r[0, 1] - r[0, 2] * r[1, 2]) / np.sqrt((1 - r[0, 2] ** 2) * (1 - r[1, 2] ** 2))
    assert correlation(x, y, 0.9, z)[0] == pytest.approx(partial)
    assert correlation(z, y, 0.9, z) is None


def test_adjusted_means_undo_an_unfair_draw_of_targets():
    rows, columns = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 2, 2])
    values = np.array([0.0, 0.1, 0.2])[rows] + np.array([0.7, 0.3, 0.0])[columns]
    assert np.diff(adjusted_means(values, rows, columns)) == pytest.approx([0.1, 0.1])


@pytest.mark.parametrize("size", [3, 12])
def test_the_crossed_interval_covers(size):
    random, (rows, columns) = np.random.default_rng(4), np.divmod(np.arange(size**2), size)
    covered = 0
    for _ in range(300):
        values = (
            random.normal(size=size)[rows] + random.normal(size=size)[columns] + random.normal(size=size**2)
        )
        mean, half = crossed_mean(values, rows, columns, 0.9)
        covered += abs(mean) < half
    assert 0.87 < covered / 300 < 0.98


def test_the_common_line_is_siegels():
    x, levels = np.random.default_rng(5).normal(size=(2, 11))
    line = stats.siegelslopes(levels, x)
    assert off_curve(levels, x, 0) == pytest.approx(line.intercept + line.slope * x - levels)
