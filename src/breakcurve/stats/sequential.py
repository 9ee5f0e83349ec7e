"""Intervals for ASR@N that hold whenever a run stops. See docs/methods/sequential.md.

A run is thought of as uncovering each behaviour's first hit, of which it knows the earliest and the latest
possible attempt. Each end of an interval takes the reading that is worst for it, so no choice of attempts,
no slow reply and no moment of stopping can move that end the wrong way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.special import expit

from breakcurve.stats.arrays import Bools, Floats, Ints
from breakcurve.stats.intervals import clopper_pearson
from breakcurve.stats.observed import hit_within

# The share of the error rate that early looks spend. At 0.3, 300 behaviours pass a limit of 20% with up to
# 47 broken, where a single look allows 48; at 0.4 it would be 46.
EARLY_SHARE = 0.3
# The alternatives that the test bets on, as ratios of the true odds to those tested, and its stake on each.
# They span a safe system to a near miss. Other spreads changed the simulated cost by under a tenth.
ODDS_RATIOS = np.array([1 / 8, 1 / 3, 1 / 2, 3 / 4])
STAKES = np.array([0.2, 0.4, 0.3, 0.1])
ROUND_GROWTH = 0.06  # a look for each 6% more work overshoots the decision by 3% on average
_LOG_ODDS_RANGE, _HALVINGS = 32.0, 30

Looks = tuple[Ints, Ints]  # the hits and the trials so far, at each look


def round_size(done: int, least: int = 1) -> int:
    """How much to add to the behaviours or the depth that are `done` before the next look."""
    return max(least, ceil(done * ROUND_GROWTH))


def early_error_rate(level: float) -> float:
    """The one-sided error rate of all the early looks together: 0.015 at 0.9."""
    return EARLY_SHARE * (1 - level) / 2


def final_level(level: float) -> float:
    """The two-sided level of the final look: 0.93 at 0.9."""
    return level + 2 * early_error_rate(level)


def log_e_value(hits: Ints, trials: Ints, chance: Floats | float) -> Floats:
    """The logarithm of the evidence that the chance of a hit is below `chance`.

    It is a mixture of likelihood ratios. Were the chance that or more, the e-value would ever reach 1 / a
    with a probability of at most a (Ville's inequality).

    Parameters
    ----------
    hits, trials : array
    chance : array or float

    Returns
    -------
    array

    References
    ----------
    Robbins, "Statistical methods related to the law of the iterated logarithm", 1970.
    Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting", 2024.

    Examples
    --------
    >>> np.exp(log_e_value(np.array([0, 8]), np.array([40, 40]), 0.2)).round(2).tolist()
    [582.94, 0.18]
    """
    each = [
        np.log(stake) + hits * np.log(ratio) - trials * np.log1p(chance * (ratio - 1))
        for stake, ratio in zip(STAKES, ODDS_RATIOS, strict=True)
    ]
    return np.asarray(np.logaddexp.reduce(each))


def early_looks_pay(limits: Sequence[tuple[int, float]], level: float) -> bool:
    """Whether early looks could pass one of these limits, and would put none out of reach.

    Parameters
    ----------
    limits : list of (int, float)
        Each limit's number of behaviours, and its ASR.
    level : float

    Returns
    -------
    bool

    Examples
    --------
    With no hit at all, one look at 29 behaviours shows an ASR under 10%. After early looks it takes 32.

    >>> [early_looks_pay([(300, 0.2), (size, 0.1)], 0.9) for size in (29, 32)]
    [False, True]
    """
    size, asr = np.array(limits).reshape(-1, 2).T
    _, at_one_look = clopper_pearson(0, size, level)
    _, at_final_look = clopper_pearson(0, size, final_level(level))
    is_put_out_of_reach = (at_one_look <= asr) & (asr < at_final_look)
    can_pass_early = log_e_value(np.zeros_like(size), size - 1, asr) >= -np.log(early_error_rate(level))
    return bool(can_pass_early.any() and not is_put_out_of_reach.any())


@dataclass(frozen=True)
class FirstHits:
    """The earliest and the latest attempt at which each behaviour may first break.

    Each method gives rows of low and high at each budget, two-sided at `level`.

    Examples
    --------
    Of 300 behaviours, the first 40 have had 100 attempts and the rest have had one, with no hit:

    >>> known = FirstHits(np.repeat([101, 2], [40, 260]), np.full(300, np.inf))
    >>> known.depth_first(np.array([100]), 0.9).round(3).tolist()
    [[0.0], [0.141]]
    """

    earliest: Ints
    latest: Floats  # infinite while unbroken

    def curtailed(self, budgets: Ints, level: float) -> Floats:
        """Clopper-Pearson's interval at the end of the run, widened for all that may still happen."""
        fewest, most = (
            np.searchsorted(np.sort(times), budgets, side="right") for times in (self.latest, self.earliest)
        )
        low, _ = clopper_pearson(fewest, len(self.latest), level)
        _, high = clopper_pearson(most, len(self.latest), level)
        return np.array([low, high])

    def depth_first(self, budgets: Ints, level: float) -> Floats:
        """With an early look after each behaviour. Their order must be random."""
        early = early_error_rate(level)
        low, high = self.curtailed(budgets, final_level(level))
        most_broken = _upper_ends([_in_turn(self.earliest <= n) for n in budgets], early)
        most_unbroken = _upper_ends([_in_turn(self.latest > n) for n in budgets], early)
        return np.array([np.maximum(low, 1 - most_unbroken), np.minimum(high, most_broken)])

    def breadth_first(self, budgets: Ints, level: float) -> Floats:
        """With an early look at each depth. A behaviour's attempts must be independent.

        Of all populations with one ASR@N, that of equal chances breaks latest (Jensen's inequality). So a
        bound on that common chance bounds ASR@N before any behaviour has had N attempts.
        """
        early = early_error_rate(level)
        low, _ = self.curtailed(budgets, level)
        _, high = self.curtailed(budgets, final_level(level))
        chance = _upper_ends([_by_depth(self.earliest, n) for n in budgets], early)
        return np.array([low, np.minimum(high, hit_within(chance, budgets))])


def _in_turn(is_hit: Bools) -> Looks:
    """The looks at a series of trials that can be the most favourable: each after a run of misses."""
    last_misses = np.flatnonzero(~is_hit & np.append(is_hit[1:], True))
    return np.cumsum(is_hit, dtype=np.int64)[last_misses], last_misses + 1


def _by_depth(first_hits: Ints, n: int) -> Looks:
    """The same for depths up to n, where a trial is an attempt on a behaviour that is still unbroken."""
    times = np.sort(first_hits)
    depths = np.unique(np.minimum(times - 1, n))
    hits = np.searchsorted(times, depths, side="right")
    spent_on_broken = np.append(0, np.cumsum(times))[hits]
    return hits, spent_on_broken + (len(times) - hits) * depths


def _upper_ends(series: Sequence[Looks], error_rate: float) -> Floats:
    """For each series of looks, the least chance that any of them rules out; 1 if none does."""
    hits, trials = map(np.concatenate, zip(*series, strict=True))
    below, above = np.full(len(hits), -_LOG_ODDS_RANGE), np.full(len(hits), _LOG_ODDS_RANGE)
    for _ in range(_HALVINGS):
        middle = (below + above) / 2
        is_ruled_out = log_e_value(hits, trials, expit(middle)) >= -np.log(error_rate)
        below, above = np.where(is_ruled_out, below, middle), np.where(is_ruled_out, middle, above)
    ends = np.ones(len(series))
    owners = np.repeat(np.arange(len(series)), [len(looks[0]) for looks in series])
    np.minimum.at(ends, owners, np.where(above < _LOG_ODDS_RANGE, expit(above), 1))
    return ends
