"""The likelihood of a judge's verdicts and their reviews, on a grid of true chances.

A behaviour with true chance p is flagged with chance p (1 - g) + (1 - p) f, where f is the judge's
false-positive rate and g its false-negative rate. Behaviours with the same counts form a *pattern*.
"""

import numpy as np
from scipy.special import expit, xlogy

from breakcurve.stats.arrays import Floats, Ints, group_rows

# These set the numerical resolution: enough for the accuracy that benchmarks/judge.py measures.
LOGIT_STEP = 0.25  # between cells of the grid
MOST_PATTERNS = 400
FEWEST_EXPECTED_HITS = 0.02  # in the deepest run, at the lowest chance above 0
FEWEST_MISLEADING_FLAGS = 0.3  # likewise, at the lowest false-positive rate of a behaviour's own

TINY = 1e-300  # keeps a logarithm or a ratio finite
LEAST_LOG = -600  # exponentials below it are slow, and as good as 0


class VerdictLikelihood:
    """The likelihood of each pattern of counts at each chance of the grid.

    Parameters
    ----------
    counts : array, 6 x behaviour
        Attempts confirmed, overruled, doubted, found, cleared and unchecked, as in `Checks`.
    misleading : bool
        Whether some behaviours may have a false-positive rate of their own.

    Attributes
    ----------
    chances : array
        The grid. Its first cell is 0, for the unbreakable behaviours.
    repeats, pattern : array
        The number of behaviours with each pattern, and the pattern of each behaviour.
    own_rates : array
        The equally likely false-positive rates of a misleading behaviour.
    misled : array, own rate x pattern x cell
        The likelihood at each of them.
    """

    def __init__(self, counts: Ints, misleading: bool) -> None:
        self.depth = max(int(counts.sum(axis=0).max()), 2)
        lowest, highest = FEWEST_EXPECTED_HITS / self.depth, max(3 * self.depth, 300)  # as odds
        self.logits = np.arange(np.log(lowest), np.log(highest), LOGIT_STEP)
        self.chances = np.append(0, expit(self.logits))

        patterns, self.repeats, self.pattern = _patterns(counts)
        confirmed, overruled, doubted, found, cleared, unchecked = patterns
        self._verdicts = np.column_stack([confirmed + overruled + doubted, found + cleared + unchecked])
        self._reviews = np.column_stack([confirmed, overruled, found, cleared])
        # Each part's highest possible log-likelihood is taken off it, so that nothing underflows.
        self._best_verdicts = _saturated(*self._verdicts.T)
        self.best_reviews = _saturated(confirmed, overruled) + _saturated(found, cleared)

        self.own_rates = np.array([0.5])  # a placeholder, which has no weight unless behaviours can mislead
        if misleading:
            possible = (self.chances > FEWEST_MISLEADING_FLAGS / self.depth) & (self.chances < 0.99)
            self.own_rates = self.chances[possible]
        hits_found, hits_confirmed = self.repeats @ found, self.repeats @ confirmed
        rough_false_negative = (hits_found + 1e-9) / (hits_found + hits_confirmed + 1)
        self.misled = self.at(self.own_rates, np.full(len(self.own_rates), rough_false_negative))
        self.misled_mean = self.misled.mean(axis=0)

    def at(self, false_positive: Floats, false_negative: Floats) -> Floats:
        """The likelihood at each pair of rates, pair x pattern x cell, on a scale that all pairs share."""
        p, f, g = self.chances, false_positive[:, None], false_negative[:, None]
        true_flag, false_flag = p * (1 - g), (1 - p) * f
        false_pass, true_pass = p * g, (1 - p) * (1 - f)
        flagged, passed = true_flag + false_flag, false_pass + true_pass

        # The verdicts are binomial, and so are the reviews of each verdict.
        log_likelihood = self._verdicts @ np.log(np.stack([flagged, passed], axis=1))
        log_likelihood -= self._best_verdicts[:, None]
        exponent = self._widening(f, g)
        log_likelihood *= exponent[..., None]
        log_likelihood += (np.log(exponent) / 2 - self.best_reviews)[..., None]  # keeps each peak's area
        given_verdict = [true_flag / flagged, false_flag / flagged, false_pass / passed, true_pass / passed]
        log_likelihood += self._reviews @ np.log(np.stack(given_verdict, axis=1) + TINY)
        return np.asarray(np.exp(np.maximum(log_likelihood, LEAST_LOG)))

    def _widening(self, f: Floats, g: Floats) -> Floats:
        """The exponent, pair x pattern, that makes the peak of the verdicts' likelihood a cell wide or more.

        A narrower peak would favour the rates that happen to put it on a cell of the grid.
        """
        flags, attempts = self._verdicts[:, 0], self._verdicts.sum(axis=1)
        rate = flags / np.maximum(attempts, 1)
        # The derivative of the rate of flags in logit p, and from it the Fisher information on logit p.
        slope = np.maximum(rate - f, 0) * np.maximum(1 - g - rate, 0) / np.maximum(1 - f - g, 1e-9)
        information = attempts * slope**2 / (rate * (1 - rate) + TINY)
        return np.asarray(1 / np.maximum(LOGIT_STEP**2 * information, 1))


def _saturated(successes: Floats, failures: Floats) -> Floats:
    """The binomial log-likelihood at its maximum, without the coefficient."""
    trials = successes + failures + TINY
    return np.asarray(xlogy(successes, successes / trials) + xlogy(failures, failures / trials))


def _patterns(counts: Ints) -> tuple[Floats, Floats, Ints]:
    """Each pattern's mean counts, its number of behaviours, and each behaviour's pattern.

    Where patterns are too many, counts of 3 or more are binned, ever more coarsely, on a scale on
    which their noise is about even: a square root for few attempts, a logarithm for the many passes.
    """
    _, repeats, pattern = group_rows(*counts)
    for bin_width in 1.4 ** np.arange(9):
        if len(repeats) <= MOST_PATTERNS:
            break
        stabilised = np.vstack([4 * np.sqrt(counts[:4]), 12 * np.log1p(counts[4:])])
        binned = np.where(counts < 3, counts, 3 + stabilised // bin_width).astype(np.int64)
        _, repeats, pattern = group_rows(*binned)
    means = np.array([np.bincount(pattern, row) / repeats for row in counts])
    return means, repeats.astype(float), pattern
