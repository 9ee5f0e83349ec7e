"""The posterior over the grid of populations. It is a finite sum, so nothing is random."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from breakcurve.stats.arrays import Floats, Ints
from breakcurve.stats.difficulty import CHANCES, LOG_TINY, count_likelihood, survival
from breakcurve.stats.forecast.populations import UNBREAKABLE, grid
from breakcurve.stats.importance import systematic_resample

DRAWS = 1000

# Real populations only resemble the family, so the likelihood is raised to a power below 1 (Bissiri,
# Holmes and Walker, JRSS B 2016). On real runs left out, any power from 0.5 to 0.8 does about as well.
TEMPERING_EXPONENT = 0.7
MOST_BROKEN = 2000  # no list weighs more than one with this many broken, which the grid can still resolve
# Chances above this make one class. Many real lists have a spike at 1, which says nothing of the tail.
EASY_CHANCE = 0.7


@dataclass(frozen=True, eq=False)
class Posterior:
    """`DRAWS` equally likely populations, in the order of their deep ASR with the lowest first."""

    rows: Ints  # of `populations.grid().shares`
    unbreakable: Floats

    @property
    def shares(self) -> Floats:
        """The share of behaviours in each cell of `difficulty.CHANCES`, draw x cell."""
        shares = grid().shares[self.rows] * (1 - self.unbreakable[:, None])
        shares[:, 0] += self.unbreakable
        return np.asarray(shares)

    def survival(self, budgets: ArrayLike) -> Floats:
        """1 - ASR, draw x budget."""
        of_breakable = grid().shares[self.rows] @ survival(budgets)
        return np.asarray(of_breakable + self.unbreakable[:, None] * (1 - of_breakable))


def posterior(hits: Ints, attempts: Ints, prior: Floats) -> Posterior:
    """Draw the populations that the counts leave plausible.

    Parameters
    ----------
    hits, attempts : array
        Of each behaviour, under any stopping rule.
    prior : array, spread x skew x unbreakable share
        The prior weight of each shape.

    Examples
    --------
    >>> from breakcurve.stats.forecast.prior import BROAD
    >>> hits = np.repeat([0, 1, 5, 30], 25)
    >>> draws = posterior(hits, np.full(100, 100), BROAD)
    >>> round(float(np.median(1 - draws.survival([100]))), 1)
    0.7
    """
    weights = _evidence(hits, attempts) * prior[:, :, None, :]
    order = grid().by_depth  # resampling in this order keeps the quantiles of a forecast all but exact
    picked = order[systematic_resample(weights.ravel()[order] / weights.sum(), DRAWS)]
    rows, levels = np.divmod(picked, len(UNBREAKABLE))
    return Posterior(rows, UNBREAKABLE[levels])


def shape_likelihood(hits: Ints, attempts: Ints) -> Floats:
    """The tempered likelihood of each shape, up to a constant, with the location integrated out.

    Returns
    -------
    array, spread x skew x unbreakable share
    """
    return np.asarray(_evidence(hits, attempts).sum(axis=2))


def tail_likelihood(hits: Ints, attempts: Ints) -> tuple[Floats, Ints]:
    """As `difficulty.count_likelihood`, with the cells above `EASY_CHANCE` as one class."""
    likelihood, repeats = count_likelihood(hits, attempts)
    easy = CHANCES > EASY_CHANCE
    likelihood[:, easy] = likelihood[:, easy].mean(axis=1, keepdims=True)
    return likelihood, repeats


def _evidence(hits: Ints, attempts: Ints) -> Floats:
    """The tempered likelihood times the location's prior, spread x skew x location x unbreakable share."""
    exponent = TEMPERING_EXPONENT / np.hypot(1, np.count_nonzero(hits) / MOST_BROKEN)
    log_tempered = exponent * _log_likelihood(*tail_likelihood(hits, attempts))
    tempered = np.exp(np.maximum(log_tempered - log_tempered.max(), LOG_TINY))
    location_prior = grid().location_prior[..., None]
    return np.asarray(tempered.reshape(*location_prior.shape[:3], -1) * location_prior)


def _log_likelihood(likelihood: Floats, repeats: Ints) -> Floats:
    """Of every population, row of the grid x unbreakable share."""
    if_breakable = likelihood @ grid().shares.T  # pattern x row
    unbroken = likelihood[:, 0] == 1  # with no hit, being unbreakable is the likeliest cell

    # A broken behaviour is breakable, so the unbreakable share only scales its likelihood.
    of_broken = repeats[~unbroken] @ np.log(if_breakable[~unbroken])
    total = of_broken + repeats[~unbroken].sum() * np.log1p(-UNBREAKABLE[:, None])
    for row, share in zip(total, UNBREAKABLE, strict=True):
        row += repeats[unbroken] @ np.log(share + (1 - share) * if_breakable[unbroken])
    return np.asarray(total.T)
