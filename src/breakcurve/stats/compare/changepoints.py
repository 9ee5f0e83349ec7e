"""Where a series of runs changes its level. See docs/methods/trend.md."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from breakcurve.stats.arrays import Floats


class Contrast(NamedTuple):
    """The runs from `split` up to `stop`, against those from `start` up to `split`."""

    start: int
    split: int
    stop: int


# A contrast's value, low and high at a level; None if its two sides cannot be paired.
BandOf = Callable[[Contrast, float], Floats | None]


def change_points(runs: int, band_of: BandOf, false_rise: float) -> list[Contrast]:
    """The clear changes of level, each against the stretch of runs since the change before.

    This is binary segmentation (Vostrikova 1981). At each split it tries all the later runs, which finds a
    small lasting change, and the next run alone, which finds a brief one.

    Parameters
    ----------
    runs : int
    band_of : callable
    false_rise : float
        The chance that a steady series shows any rise. The contrasts share it equally (Bonferroni).

    Examples
    --------
    >>> import numpy as np
    >>> series = np.array([0, 0, 0, 5, 5, 5])
    >>> def band_of(c, level):
    ...     return series[c.split : c.stop].mean() - series[c.start : c.split].mean() + np.array([0, -1, 1])
    >>> [found.split for found in change_points(6, band_of, 0.05)]
    [3]
    """
    contrasts = max(2 * runs - 3, 1)  # two at each split, but for the last
    level = 1 - 2 * false_rise / contrasts

    def clearest(start: int, splits: range, stop: int) -> Contrast | None:
        tried = dict.fromkeys(Contrast(start, split, end) for split in splits for end in (stop, split + 1))
        strengths = {contrast: _strength(band_of(contrast, level)) for contrast in tried}
        best = max(strengths, key=strengths.__getitem__, default=None)
        return best if best and strengths[best] > 1 else None

    edges, stretches = [0, runs], [(0, runs)]
    while stretches:
        start, stop = stretches.pop()
        if found := clearest(start, range(start + 1, stop), stop):
            edges.append(found.split)
            stretches += [(start, found.split), (found.split, stop)]

    # A change was first found against runs that may hold other changes, so test it between its neighbours.
    neighbours = pairwise(pairwise(sorted(edges)))
    confirmed = (clearest(start, range(split, split + 1), stop) for (start, split), (_, stop) in neighbours)
    return [contrast for contrast in confirmed if contrast]


def _strength(band: Floats | None) -> float:
    """The value's size over its margin towards zero. It is above 1 if the interval leaves zero out."""
    if band is None:
        return 0
    value, low, high = band.tolist()
    margin = value - low if value > 0 else high - value
    return float(abs(value) / max(margin, 1e-12))
