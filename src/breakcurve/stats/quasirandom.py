"""Evenly spread points that stand in for random ones, so that an integral is the same every time.

They come from a Kronecker sequence: the fractional parts of the multiples of some quadratic irrationals
(Niederreiter, *Random Number Generation and Quasi-Monte Carlo Methods*, 1992). `scipy.stats.qmc` has
others, but importing `scipy.stats` takes longer than a whole forecast.
"""

import numpy as np
from scipy.special import ndtri

from breakcurve.stats.arrays import Floats

IRRATIONALS = np.array([(1 + 5**0.5) / 2, 2**0.5, 3**0.5, 7**0.5])  # one a dimension; the golden ratio first


def uniform_points(count: int, dimensions: int) -> Floats:
    """Points in up to four dimensions from 0 to 1, of which any run of consecutive ones is evenly spread.

    Returns
    -------
    array, count x dimensions

    Examples
    --------
    >>> uniform_points(4, 1).round(2).ravel().tolist()
    [0.0, 0.62, 0.24, 0.85]
    """
    steps = IRRATIONALS[np.arange(dimensions)]
    return np.asarray(np.outer(np.arange(count), steps) % 1)


def normal_points(count: int, dimensions: int) -> Floats:
    """Standard normal points. Each coordinate takes `count` evenly spaced quantiles once each.

    A short stretch of the sequence has correlated coordinates, so they are decorrelated and ranked
    again (Iman and Conover 1982). `count` must be well above `dimensions`.

    Returns
    -------
    array, count x dimensions
    """
    points = _normal_scores(uniform_points(count, dimensions))
    root = np.linalg.cholesky(points.T @ points)
    return _normal_scores(np.linalg.solve(root, points.T).T)


def _normal_scores(points: Floats) -> Floats:
    ranks = points.argsort(axis=0, kind="stable").argsort(axis=0)
    return np.asarray(ndtri((ranks + 0.5) / len(points)))
