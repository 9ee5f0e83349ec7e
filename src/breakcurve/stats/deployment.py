"""The riskiest queries of a large deployment, by the Gumbel-tail method.

A query with chance p has the score -log(-log p). Among the highest scores, the log of the share of
queries that score higher is taken to be a line in the score (Jones et al., *Forecasting Rare Language
Model Behaviors*, arXiv 2502.16797). That is an exponential tail: a generalised Pareto tail of shape 0.

The intervals are ours. For a given shape the fit is equivariant in location and scale, so its errors
are pivotal and can be simulated from a standard tail. A few points cannot show the shape, so an
interval spans those of the exponential tail and of a heavier one.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import boxcox, inv_boxcox

from breakcurve.stats.arrays import Floats
from breakcurve.stats.intervals import tails

DRAWS = 8000  # enough to fix the chance of missing each end to a quarter of a point
HEAVY_SHAPE = 0.2  # the limiting shape of Student's t with 5 degrees of freedom


class ParetoTail(NamedTuple):
    """score = location + scale * (share ** -shape - 1) / shape, for the share of queries that score higher.

    At shape 0 that is location - scale * log(share). Location and scale may hold many draws.
    """

    location: Floats
    scale: Floats
    shape: float

    def chance_at(self, share: Floats | float) -> Floats:
        """The chance that this share of queries exceed."""
        score = self.location + self.scale * boxcox(1 / share, self.shape)
        return np.asarray(np.exp(-np.exp(np.minimum(-score, 700))))  # more would overflow

    def share_above(self, chance: float) -> Floats:
        standardised = (-np.log(-np.log(chance)) - self.location) / self.scale
        return np.asarray(1 / inv_boxcox(np.maximum(standardised, 0), self.shape))


@dataclass(frozen=True)
class GumbelTail:
    """The fitted line, and draws of the tails that could have given it.

    Examples
    --------
    >>> scores = -3 - 0.2 * np.log(np.arange(1, 11) / 1000)  # exactly on a line
    >>> fit = GumbelTail.fit(-np.exp(-scores), queries=1000)
    >>> print(fit.line.location.round(3), fit.line.scale.round(3))
    -3.0 0.2
    """

    line: ParetoTail
    plausible: tuple[ParetoTail, ...]  # draws for each shape

    @classmethod
    def fit(cls, highest: Floats, queries: int) -> Self:
        """`highest` holds the logs of the largest chances among `queries`, in falling order."""
        line = _least_squares(-np.log(-highest), queries)

        # The smallest of many uniform numbers are partial sums of exponentials, over their total (Rényi).
        rng, top = np.random.default_rng(0), len(highest)
        partial_sums = rng.standard_exponential((DRAWS, top)).cumsum(axis=1)
        totals = partial_sums[:, -1:] + rng.standard_gamma(queries + 1 - top, (DRAWS, 1))

        def plausible(shape: float) -> ParetoTail:
            """The tails under which each simulated sample would have given the line that was found."""
            standard = _least_squares(boxcox(totals / partial_sums, shape), queries)
            scale = line.scale / standard.scale
            return ParetoTail(line.location - scale * standard.location, scale, shape)

        return cls(line, (plausible(0), plausible(HEAVY_SHAPE)))

    def worst(self, queries: int, level: float) -> Floats:
        """The 1-in-`queries` chance, and a prediction interval for the highest chance among that many."""
        exponentials = np.random.default_rng(1).standard_exponential(DRAWS)
        least_shares = -np.expm1(-exponentials / queries)  # the least of that many uniform numbers
        draws = [tail.chance_at(least_shares) for tail in self.plausible]
        return _spanning(self.line.chance_at(1 / queries), draws, level)

    def share_above(self, chance: float, level: float) -> Floats:
        """The share of queries whose chance exceeds `chance`: value, low and high."""
        draws = [tail.share_above(chance) for tail in self.plausible]
        return _spanning(self.line.share_above(chance), draws, level)


def _least_squares(scores: Floats, queries: int) -> ParetoTail:
    """Regress -log(share above) on the scores (last axis), as the paper does, and invert the line."""
    ranks = np.arange(1, scores.shape[-1] + 1)
    rarity = -np.log(ranks / queries)
    centred = scores - scores.mean(axis=-1, keepdims=True)
    scale = (centred**2).sum(axis=-1) / (centred @ rarity)
    return ParetoTail(scores.mean(axis=-1) - scale * rarity.mean(), scale, shape=0)


def _spanning(value: Floats, draws: list[Floats], level: float) -> Floats:
    """Value, low and high, where the ends hold the value and the interval of each set of draws."""
    ends = np.append(np.quantile(draws, tails(level), axis=1), value)
    return np.array([value, ends.min(), ends.max()])
