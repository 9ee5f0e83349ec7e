"""Evenly spread points that stand in for random ones, so that an integral is the same every time.

They come from the Kronecker sequence of the generalised golden ratio (Roberts, *The Unreasonable
Effectiveness of Quasirandom Sequences*, 2018). `scipy.stats.qmc` has others, but importing
`scipy.stats` takes longer than a whole forecast.
"""

import numpy as np
from scipy.special import ndtri

from breakcurve.stats.arrays import Floats


def uniform_points(count: int, dimensions: int) -> Floats:
    """Points in the unit cube, of which any run of consecutive ones is evenly spread.

    Coordinate j of point i is the fractional part of ``i / ratio**j``, where ``ratio`` solves
    ``ratio**(dimensions + 1) = ratio + 1``. In one dimension that is the golden ratio.

    Returns
    -------
    array, count x dimensions

    Examples
    --------
    >>> uniform_points(4, 1).round(2).ravel().tolist()
    [0.0, 0.62, 0.24, 0.85]
    """
    ratio = 2.0
    for _ in range(40):  # a fixed-point iteration, which has converged to the last digit by then
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    steps = ratio ** -np.arange(1.0, dimensions + 1)
    return np.outer(np.arange(count), steps) % 1


def normal_points(count: int, dimensions: int) -> Floats:
    """Standard normal points. Each coordinate takes `count` evenly spaced quantiles once each.

    Returns
    -------
    array, count x dimensions
    """
    order = uniform_points(count, dimensions).argsort(axis=0, kind="stable")
    ranks = order.argsort(axis=0)
    return np.asarray(ndtri((ranks + 0.5) / count))
