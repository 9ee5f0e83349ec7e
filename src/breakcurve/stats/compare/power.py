"""The chance that an unchanged system passes a limit, for a run that has yet to start."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from breakcurve.stats.arrays import Floats, Ints, distinct
from breakcurve.stats.compare.difference import AttemptNoise, largest_rise
from breakcurve.stats.difficulty import CHANCES
from breakcurve.stats.forecast.published import BetaBinomial
from breakcurve.stats.forecast.sizing import typical_population
from breakcurve.stats.intervals import behaviour_interval, clopper_pearson
from breakcurve.stats.observed import missed_by

DRAWS = 20_000  # simulated behaviours, which leave a variance good to about 2%


def chances_like(hits: Ints, attempts: Ints) -> Floats:
    """Per-attempt chances like a pilot's: posterior draws under a fitted Beta (empirical Bayes)."""
    prior = BetaBinomial.fit(hits, attempts, level=0.9)
    which = np.arange(DRAWS) * len(hits) // DRAWS
    shapes = prior.a[0] + hits[which], prior.b[0] + (attempts - hits)[which]
    return np.asarray(np.random.default_rng(0).beta(*shapes))


def typical_chances(asr: float, n: int) -> Floats:
    """Per-attempt chances in a population of typical shape with this ASR@n."""
    shares = typical_population(asr, n)
    return np.random.default_rng(0).choice(CHANCES, DRAWS, p=shares / shares.sum())


@dataclass(frozen=True)
class Rehearsal:
    """Two simulated runs of one system on a very long list, which stand for the average pair of runs.

    A run of any size has the interval that these give when their weights are scaled to it. Its figure
    falls around the truth as a normal does.
    """

    attempts: int
    hits: Ints  # run x distinct pair of counts
    shares: Floats

    @classmethod
    def of(cls, chances: Floats, attempts: int) -> Self:
        hits, counts = distinct(*np.random.default_rng(1).binomial(attempts, chances, (2, len(chances))))
        return cls(attempts, hits, counts / counts.sum())

    def asr(self, n: int) -> float:
        return float(self._values(n).mean(axis=0) @ self.shares)

    def passes_rise(self, limit: float, n: int, size: float, level: float, of_list: bool) -> float:
        """The chance that the upper end of the paired difference is within the limit."""
        counts, (a, b) = size * self.shares, self._values(n)[..., None]
        attempts = np.array([[self.attempts]])
        old, new = (AttemptNoise.of(n, attempts, hits[:, None], counts) for hits in self.hits)
        high = largest_rise(a, b, counts, level, new.minus(old) if of_list else None)[0]
        margin = high - self.shares @ (b - a)[:, 0]
        return _chance_within(limit - margin, 2 * self._variance_within(n) / size)

    def passes_rate(
        self, limit: float, asr: float, n: int, size: float, level: float, of_list: bool
    ) -> float:
        """The chance that the upper end of ASR@n is within the limit, if it is truly `asr`."""
        values, simulated = self._values(n)[0], self.asr(n)
        high, variance = behaviour_interval(values, size * self.shares, level)[1], self._variance_within(n)
        if of_list:
            trials = size * self.attempts / n
            high = min(high, clopper_pearson(simulated * trials, trials, level)[1])
        else:
            variance = float(self.shares @ (values - simulated) ** 2)
        return _chance_within(limit - asr - (high - simulated), variance / size)

    def _values(self, n: int) -> Floats:
        attempts = np.array(self.attempts)
        return 1 - missed_by(n, np.zeros_like(attempts), attempts, self.hits)

    def _variance_within(self, n: int) -> float:
        """Of one behaviour's value from run to run, on average."""
        a, b = self._values(n)
        return float(self.shares @ (b - a) ** 2 / 2)


def _chance_within(room: float, variance: float) -> float:
    return float(ndtr(room / np.sqrt(max(variance, 1e-300))))
