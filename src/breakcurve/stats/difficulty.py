"""How hard a behaviour is: a grid of per-attempt chances, and the likelihood of counts on it.

A behaviour with chance p has the rate -log(1 - p), so it survives N attempts with chance
exp(-N * rate). Its *ease* is the log of that rate, and the cells of the grid are evenly spaced in ease.
"""

import numpy as np
from numpy.typing import ArrayLike

from breakcurve.stats.arrays import Floats, Ints, distinct

STEP = 0.25  # of ease, from one cell to the next
EASE = np.arange(-25, 3 + STEP / 2, STEP)
RATES = np.append(0, np.exp(EASE))  # the first cell holds the unbreakable behaviours
CHANCES = -np.expm1(-RATES)  # 0, then 1e-11 to nearly 1
LOG_TINY = -200  # a floor on log chances: products of two stay clear of underflow, which is slow
_MOST_EXACT = 200  # patterns of counts; past this, similar ones are pooled


def survival(budgets: ArrayLike) -> Floats:
    """The chance of no hit in each budget.

    Returns
    -------
    array, cell x budget
    """
    log_survival = -np.multiply.outer(RATES, np.asarray(budgets, float))
    return np.asarray(np.exp(np.maximum(log_survival, LOG_TINY)))


def count_likelihood(hits: Ints, attempts: Ints) -> tuple[Floats, Ints]:
    """The likelihood p^hits (1 - p)^misses, which is the same under any stopping rule.

    Returns
    -------
    likelihood : array, pattern x cell
        One row for each distinct (hits, attempts), scaled to a maximum of 1. Where patterns are many,
        those that differ by less than the grid can tell are pooled.
    repeats : array
        The number of behaviours with each pattern.

    Examples
    --------
    >>> likelihood, repeats = count_likelihood(np.array([0, 5, 0]), np.array([100, 100, 100]))
    >>> CHANCES[likelihood.argmax(axis=1)].round(2).tolist(), repeats.tolist()
    ([0.0, 0.05], [2, 1])
    """
    counts, repeats = distinct(hits, attempts - hits)
    hit, missed = counts.astype(float)
    if len(repeats) > _MOST_EXACT:
        coarse = np.ceil(np.log1p(counts) / (STEP / 2))
        pool = np.unique(coarse[0] * 1000 + coarse[1], return_inverse=True)[1]
        totals = np.bincount(pool, repeats)
        hit = np.bincount(pool, repeats * hit) / totals
        missed = np.bincount(pool, repeats * missed) / totals
        repeats = totals.astype(np.int64)
    log_likelihood = np.outer(hit, np.log(np.maximum(CHANCES, 1e-300))) - np.outer(missed, RATES)
    log_likelihood -= log_likelihood.max(axis=1, keepdims=True)
    return np.exp(np.maximum(log_likelihood, LOG_TINY)), repeats
