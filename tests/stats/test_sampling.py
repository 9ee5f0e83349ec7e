import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from breakcurve.stats.importance import adapt_proposal, systematic_resample
from breakcurve.stats.quasirandom import normal_points, uniform_points


@pytest.mark.parametrize("dimensions", [1, 2, 4])
def test_points_are_more_even_than_random_ones(dimensions):
    random = np.random.default_rng(0).random((256, dimensions))
    assert stats.qmc.discrepancy(uniform_points(256, dimensions)) < stats.qmc.discrepancy(random) / 2
    points = normal_points(1000, dimensions)
    assert points.T @ points / 1000 == pytest.approx(np.eye(dimensions), abs=0.02)


def test_importance_sampling_finds_conjugate_posteriors_and_their_marginal_likelihoods():
    observed = np.array([[0.5, -1], [3, 2]])
    noise = [np.eye(2), 1e-3 * np.array([[1, 0.9], [0.9, 1]])]  # the second is narrow, tilted and far away

    def log_likelihood(samples):
        return np.array(
            [stats.multivariate_normal(*x).logpdf(y) for *x, y in zip(observed, noise, samples, strict=True)]
        )

    proposal = adapt_proposal(log_likelihood, (2, 2), pilot_samples=64, least_effective=16)
    samples, log_ratios = proposal.sample(512)
    for i, log_weights in enumerate(log_likelihood(samples) + log_ratios):
        marginal = stats.multivariate_normal(cov=np.eye(2) + noise[i])
        assert logsumexp(log_weights) - np.log(512) == pytest.approx(marginal.logpdf(observed[i]), abs=0.02)
        draws = samples[i, systematic_resample(softmax(log_weights), 2000)]
        assert draws.mean(axis=0) == pytest.approx(np.linalg.solve(marginal.cov, observed[i]), abs=0.02)
        assert np.cov(draws.T).trace() == pytest.approx(2 - np.linalg.inv(marginal.cov).trace(), rel=0.05)
