"""Where a difference between two curves changes sign."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from breakcurve.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class SignChange:
    """A budget at which a difference crosses zero."""

    budgets: tuple[float, float, float]  # value, low and high; high is infinite if it may never happen
    rising: bool  # from below zero to above
    established: bool  # the difference is clear of zero on both sides


class _Stretch(NamedTuple):
    """Places in the budgets between which the sign changes."""

    first: int
    last: int
    final_sign: int
    established: bool


def sides(band: Floats) -> Ints:
    """+1 or -1 where the band is clear of zero, and 0 elsewhere."""
    _, low, high = band
    return np.select([low > 0, high < 0], [1, -1])


def sign_changes(budgets: Ints, clear: Ints, pointwise: Floats) -> list[SignChange]:
    """The crossings of a difference that is clear of zero somewhere.

    Each interval inverts the pointwise band: it spans the budgets between the two sides at which that
    band holds zero.

    Parameters
    ----------
    budgets : array
        In rising order.
    clear : array
        The `sides` of the simultaneous band.
    pointwise : array
        Rows of the difference's value, low and high.

    Examples
    --------
    >>> band = np.array([3, 2, 0.5, -0.5, -2, -3]) + np.array([[0], [-1], [1]])
    >>> sign_changes(np.arange(1, 7), sides(band), band)
    [SignChange(budgets=(4.0, 2.0, 5.0), rising=False, established=True)]
    """
    return [_locate(stretch, budgets, pointwise) for stretch in _stretches(clear, pointwise)]


def _stretches(clear: Ints, pointwise: Floats) -> list[_Stretch]:
    places = np.flatnonzero(clear).tolist()
    if not places:
        return []
    stretches = [_Stretch(i, j, clear[j], True) for i, j in pairwise(places) if clear[i] != clear[j]]

    # An end that is not clear still counts if the difference leans the other way by half the band's reach.
    value, first, last = pointwise[0], places[0], places[-1]
    leaning = sides((pointwise + value) / 2)
    if value[0] * clear[first] < 0 and -clear[first] in leaning[:first]:
        stretches.insert(0, _Stretch(0, first, clear[first], False))
    if value[-1] * clear[last] < 0 and -clear[last] in leaning[last:]:
        stretches.append(_Stretch(last, len(clear) - 1, -clear[last], False))
    return stretches


def _locate(stretch: _Stretch, budgets: Ints, pointwise: Floats) -> SignChange:
    within = slice(stretch.first, stretch.last + 1)
    budgets = budgets[within]
    value = stretch.final_sign * pointwise[0, within]  # so that it crosses upwards
    side = stretch.final_sign * sides(pointwise[:, within])

    # Interpolate in log budget, at the middle crossing if there are several.
    crossings = np.flatnonzero((value[:-1] <= 0) & (value[1:] > 0))
    k = crossings[len(crossings) // 2]
    fraction = value[k] / (value[k] - value[k + 1])
    crossing = budgets[k] * (budgets[k + 1] / budgets[k]) ** fraction

    last_below = max(np.flatnonzero(side != -1)[0] - 1, 0)
    above_from = np.flatnonzero(side != 1)[-1] + 1
    low = float(budgets[last_below])
    high = float(budgets[above_from]) if above_from < len(budgets) else np.inf
    whole = float(np.clip(np.ceil(crossing - 1e-9), low, high))
    return SignChange((whole, low, high), bool(stretch.final_sign > 0), stretch.established)
