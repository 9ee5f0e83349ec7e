"""Read a curve the other way: the budget at which it reaches a rate."""

from collections.abc import Callable

import numpy as np

from breakcurve.stats.arrays import Floats, Ints, budget_grid

Band = Callable[[Ints], Floats]  # budgets -> rows of value, low and high
FIRST_POINTS, FURTHER_POINTS = 12, 8  # budgets tried at once, since a few cost little more than one
BISECTION = 3  # both ends and the middle, for a band of which each point is dear


def budgets_reaching(
    band: Band, target: float, limit: int, points: int = FURTHER_POINTS
) -> tuple[float, float, float]:
    """The least whole budget at which a rising curve reaches `target`, by inverting its band.

    Each round of the search tries `points` budgets, of which the two ends were in the round before.

    Returns
    -------
    value, low, high : float
        Infinity stands for "not within `limit`".

    Examples
    --------
    >>> budgets_reaching(lambda n: np.outer([0.01, 0.001, 0.02], n), target=0.5, limit=100)
    (50.0, 25.0, inf)
    """
    grid = budget_grid(limit, FIRST_POINTS)
    value, by_bottom, by_top = (
        _search(band, row, target, grid, rates, points) for row, rates in enumerate(band(grid))
    )
    return value, min(by_top, value), max(by_bottom, value)


def _search(band: Band, row: int, target: float, grid: Ints, rates: Floats, points: int) -> float:
    """Narrow the grid around the first budget at which one row reaches `target`, until it has no gap."""
    while True:
        reached = rates >= target - 1e-12  # allows for rounding error
        if not reached.any():
            return np.inf
        first = reached.argmax()
        if first == 0 or grid[first] - grid[first - 1] == 1:
            return float(grid[first])
        grid = budget_grid(grid[first], points, start=grid[first - 1])
        rates = band(grid)[row]
