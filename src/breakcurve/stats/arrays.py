"""Array types, and the grouping of equal rows that keeps long behaviour lists cheap."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def group_rows(*columns: Ints) -> tuple[Ints, Ints, Ints]:
    """Group the equal rows of some columns, as `np.unique` does along an axis but several times faster.

    Returns
    -------
    rows : array, column x group
        The distinct rows, sorted.
    counts : array
        How often each occurs.
    group : array
        The group of each row given.

    Examples
    --------
    >>> rows, counts, group = group_rows(np.array([2, 1, 2]), np.array([5, 7, 5]))
    >>> rows.tolist(), counts.tolist(), group.tolist()
    ([[1, 2], [7, 5]], [1, 2], [1, 0, 1])
    """
    order = np.lexsort(columns[::-1])
    ordered = np.stack(columns)[:, order]
    opens_group = np.ones(len(order), bool)
    opens_group[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    group = np.empty_like(order)
    group[order] = np.cumsum(opens_group) - 1
    return ordered[:, opens_group], np.bincount(group), group


def distinct(*columns: Ints) -> tuple[Ints, Ints]:
    """The distinct rows of `columns`, sorted and as columns again, and how often each occurs."""
    rows, counts, _ = group_rows(*columns)
    return rows, counts


def budget_grid(deepest: int, points: int = 60, start: int = 1) -> Ints:
    """At most `points` whole budgets from `start` to `deepest`, evenly spread on a log axis.

    Examples
    --------
    >>> budget_grid(1000, 4).tolist()
    [1, 10, 100, 1000]
    """
    return np.unique(np.geomspace(start, deepest, points).round().astype(np.int64))
