"""Size a run that has not started."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from scipy.special import bdtr

from breakcurve.stats.arrays import Floats
from breakcurve.stats.difficulty import survival
from breakcurve.stats.forecast.populations import breakable_shares
from breakcurve.stats.intervals import clopper_pearson

MOST_BEHAVIOURS = 10**7
POWER = 0.8
TYPICAL_SPREAD, TYPICAL_SKEW = 2.6, 1.0  # near the middle of the fits to real deep runs


def typical_population(asr: float, at: int) -> Floats:
    """A population of typical shape, moved until its ASR@`at` is `asr` or as near as it goes.

    Returns
    -------
    array
        Its share in each cell of `difficulty.CHANCES`.
    """
    shares = breakable_shares(np.linspace(-35, 15, 2000), TYPICAL_SPREAD, TYPICAL_SKEW)
    return np.asarray(shares[np.abs(1 - shares @ survival(at) - asr).argmin()])


def behaviours_for_precision(half_width: float, asr: float, level: float) -> int | None:
    """The fewest behaviours whose exact interval at a rate of `asr` is within +-`half_width`.

    Examples
    --------
    >>> behaviours_for_precision(0.1, asr=0.5, level=0.9)
    76
    """

    def enough(size: int) -> bool:
        low, high = clopper_pearson(asr * size, size, level)
        return bool(high - low <= 2 * half_width)

    return _fewest(enough)


def behaviours_to_show_below(limit: float, asr: float, level: float) -> tuple[int, int] | None:
    """The size of an exact binomial test that the rate is below `limit`, with `POWER` at a rate of `asr`.

    Returns
    -------
    (int, int) or None
        The fewest behaviours, and how many of them may break. None past `MOST_BEHAVIOURS`.

    Examples
    --------
    >>> behaviours_to_show_below(0.05, asr=0.0, level=0.9)
    (59, 0)
    """

    def size_allowing(broken: int) -> int | None:
        return _fewest(lambda size: size > broken and bool(clopper_pearson(broken, size, level)[1] <= limit))

    def powered(broken: int) -> bool:
        size = size_allowing(broken)
        return size is None or bool(bdtr(broken, size, asr) >= POWER)

    broken = bisect_left(range(MOST_BEHAVIOURS), True, key=powered)
    size = size_allowing(broken)
    return None if size is None else (size, broken)


def _fewest(enough: Callable[[int], bool]) -> int | None:
    size = bisect_left(range(MOST_BEHAVIOURS + 1), True, lo=1, key=enough)
    return size if size <= MOST_BEHAVIOURS else None
