"""A smooth distribution of true chances, integrated out by Laplace's method.

This is g-modelling (Efron, *Empirical Bayes deconvolution estimates*, Biometrika 2016). The log of
the share of behaviours in each cell is linear in some coefficients with a standard normal prior:

    log share = base + design @ coefficients - log(normaliser)

The design has the unbreakable cell, the two statistics of a Beta density, and Gaussian bumps.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from breakcurve.stats.arrays import Floats

# The prior is set by hand, centred on Beta(0.5, 1), and checked on the populations of benchmarks/judge.py.
UNBREAKABLE_MEAN, UNBREAKABLE_SD = 1.5, 3.0  # log share of the unbreakable, against the cell at 1 / depth
ALPHA_MEAN, ALPHA_SD = 0.5, 0.3  # the power of p
MOST_BETA_SD = 30  # of the power of 1 - p; for a shallower run it is the depth
BUMP_WIDTH, LAST_BUMP = 1.5, 3  # in logits

LEAST_LOG_SHARE = -60
MOST_NEWTON_STEPS = 40
STEP_LENGTHS = np.array([0, 0.01, 0.1, 0.4, 1])  # the line search; the first must be 0
TOLERANCE = 0.05  # a gain in log posterior density that is not worth another step
NEGLIGIBLE = 30  # a problem this far below the best in log density has no weight, so need not converge


class Laplace(NamedTuple):
    """A Gaussian approximation to the posterior of the coefficients, for each of some likelihoods."""

    modes: Floats  # problem x coefficient
    roots: Floats  # matrices R whose R R^T is the covariance
    log_densities: Floats  # at the modes
    log_marginal_likelihoods: Floats


class SmoothPopulation:
    """The model for one list of behaviours.

    Parameters
    ----------
    logits : array
        Of the chances on the grid, without its first cell, which holds the unbreakable behaviours.
    depth : int
        The most attempts that a behaviour had.
    repeats : array
        The number of behaviours with each pattern of counts.
    """

    def __init__(self, logits: Floats, depth: int, repeats: Floats) -> None:
        self.repeats = repeats
        log_p, log_not_p = np.log(expit(logits) * depth), np.log1p(-expit(logits))
        centres = np.arange(logits[0], LAST_BUMP, BUMP_WIDTH)
        bumps = np.exp(-(((logits[:, None] - centres) / BUMP_WIDTH) ** 2) / 2)
        breakable = np.column_stack([ALPHA_SD * log_p, min(depth, MOST_BETA_SD) * log_not_p, bumps])
        self.design = np.pad(breakable, [(1, 0), (1, 0)])
        self.design[0, 0] = UNBREAKABLE_SD
        self.base = np.append(UNBREAKABLE_MEAN, ALPHA_MEAN * log_p + log_not_p)

    def shares(self, coefficients: Floats) -> Floats:
        """The share of behaviours in each cell (last axis)."""
        log_shares = self.base + coefficients @ self.design.T
        log_shares -= log_shares.max(axis=-1, keepdims=True)
        shares = np.exp(np.maximum(log_shares, LEAST_LOG_SHARE))
        return np.asarray(shares / shares.sum(axis=-1, keepdims=True))

    def log_density(self, likelihood: Floats, coefficients: Floats) -> Floats:
        """The log posterior density up to a constant, problem x trial.

        `likelihood` is problem x pattern x cell, and `coefficients` is problem x trial x coefficient.
        """
        marginal = self.shares(coefficients) @ likelihood.mT
        return np.asarray(np.log(marginal) @ self.repeats - (coefficients**2).sum(axis=2) / 2)

    def laplace(self, likelihood: Floats, starts: Floats) -> Laplace:
        """Find the mode for each likelihood by Newton's method, from its row of `starts`."""
        modes, densities = starts.copy(), np.empty(len(starts))
        roots = np.empty((*starts.shape, starts.shape[1]))
        active = np.arange(len(starts))
        for _ in range(MOST_NEWTON_STEPS):
            own = likelihood[active]
            steps, roots[active] = self._newton_step(own, modes[active])
            trials = modes[active, None] + STEP_LENGTHS[:, None] * steps[:, None]
            tried = self.log_density(own, trials)
            modes[active] = trials[np.arange(len(active)), tried.argmax(axis=1)]
            densities[active] = tried.max(axis=1)

            gains = densities[active] - tried[:, 0]
            within_reach = densities[active] + 10 * gains > densities.max() - NEGLIGIBLE
            active = active[(gains > TOLERANCE) & within_reach]
            if not len(active):
                break
        return Laplace(modes, roots, densities, densities + np.linalg.slogdet(roots).logabsdet)

    def _newton_step(self, likelihood: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        """Each problem's step uphill, and a root of the inverse of its curvature."""
        design, repeats, behaviours = self.design, self.repeats, self.repeats.sum()
        shares = self.shares(coefficients)
        posterior = likelihood * shares[:, None]  # of each pattern's cell
        posterior /= posterior.sum(axis=2, keepdims=True)
        surplus = repeats @ posterior - behaviours * shares  # in each cell, beyond those expected
        gradient = surplus @ design - coefficients

        # The information is the design's covariance before the counts are seen, less that after (Louis 1982).
        prior_mean, posterior_means = shares @ design, posterior @ design
        information = (posterior_means.mT * repeats) @ posterior_means
        information -= (design.T * surplus[:, None]) @ design
        information -= behaviours * prior_mean[:, :, None] * prior_mean[:, None]
        values, vectors = np.linalg.eigh(information)
        precision = 1 + np.maximum(values, 0)  # the prior's, and the data's where that is not negative
        roots = vectors / np.sqrt(precision)[:, None]
        steps = np.matvec(roots, np.vecmat(gradient, roots))

        # A trust region: no log share may rise by more than 2, plus half its way up to 0.
        rises = steps @ design.T - np.vecdot(prior_mean, steps)[:, None]
        excess = (rises / (2 - np.log(shares) / 2)).max(axis=1, keepdims=True)
        return steps / np.maximum(excess, 1), roots
