"""Multiple imputation of the true hits behind a judge's verdicts, and the curve that they give.

Attempts are numbered end to end, behaviour after behaviour, as in `AttemptLog.outcomes`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakcurve.stats.arrays import Floats, Ints
from breakcurve.stats.intervals import tails
from breakcurve.stats.judge.misjudged import Checks, PosteriorDraws
from breakcurve.stats.observed import Windows, first_hit_windows


@dataclass(frozen=True, eq=False)
class Verdicts:
    attempts: Ints  # of each behaviour
    flagged: Ints  # the attempts that the judge called hits, in order
    reviewed: Ints
    upheld: Ints  # those reviewed that are hits

    @cached_property
    def edges(self) -> Ints:
        return np.append(0, np.cumsum(self.attempts))

    @cached_property
    def doubted(self) -> Ints:
        return np.setdiff1d(self.flagged, self.reviewed, assume_unique=True)

    @cached_property
    def checks(self) -> Checks:
        flagged, reviewed, upheld, doubted = map(
            self.count, (self.flagged, self.reviewed, self.upheld, self.doubted)
        )
        confirmed = self.count(np.intersect1d(self.flagged, self.upheld, assume_unique=True))
        overruled, found = flagged - doubted - confirmed, upheld - confirmed
        cleared = reviewed - upheld - overruled
        return Checks(confirmed, overruled, doubted, found, cleared, self.attempts - reviewed - doubted)

    def count(self, places: Ints) -> Ints:
        return np.diff(np.searchsorted(places, self.edges))

    def first(self, places: Ints) -> Ints:
        """Each behaviour's first attempt among `places`, or 0."""
        starts = np.searchsorted(places, self.edges)
        return np.where(np.diff(starts) > 0, np.append(places, 0)[starts[:-1]] - self.edges[:-1] + 1, 0)

    def true_hits(self, posterior: PosteriorDraws, draw: int) -> Ints:
        """One plausible set of the attempts that truly hit. The same draw always gives the same set."""
        rng, (order, rank, doubted, owner) = np.random.default_rng(draw), self._nameless
        true_flag, hidden = posterior.chances(draw, rng.random((3, len(order)))[:, rank])
        hits = np.concatenate([self.upheld, doubted[rng.random(len(doubted)) < true_flag[owner]]])
        # A Poisson number of darts marks each attempt with the chance `hidden`, without visiting the rest.
        thrown = np.repeat(order, rng.poisson(-(self.attempts * np.log1p(-hidden.clip(0, 0.999)))[order]))
        darts = self.edges[thrown] + rng.integers(self.attempts[thrown])
        if len(darts):
            darts = np.sort(darts)
            fresh = (np.diff(darts, prepend=-1) > 0) & (
                self._seen[np.searchsorted(self._seen, darts)] != darts
            )
            hits = np.concatenate([hits, darts[fresh]])
        return np.sort(hits)

    @cached_property
    def _seen(self) -> Ints:
        return np.sort(np.concatenate([self.reviewed, self.doubted, self.edges[-1:]]))

    @cached_property
    def _nameless(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The order in which behaviours and flags get random numbers, so that names change nothing."""
        owner = np.repeat(np.arange(len(self.attempts)), self.checks.doubted)
        signature = np.bincount(owner, np.sqrt(self.doubted - self.edges[owner]), len(self.attempts))
        order = np.lexsort([signature, self.first(self.upheld), *self.checks])
        rank = np.argsort(order)
        flags = np.argsort(rank[owner], kind="stable")
        return order, rank, self.doubted[flags], owner[flags]


def imputed_curves(attempts: Ints, hits: Ints, first: Ints, order_free: bool, budgets: Ints) -> Floats:
    """Each imputation's curve, draw x budget, from its hits and first hits, draw x behaviour."""
    attempts, hits, first = (part[..., attempts > 0] for part in (attempts, hits, first))
    parts = (0, attempts, hits) if order_free else first_hit_windows(hits > 0, first, attempts)
    shape = [int(np.max(part)) + 1 for part in parts]
    keys, which = np.unique(np.ravel_multi_index(parts, shape), return_inverse=True)
    counts = np.array([np.bincount(row, minlength=len(keys)) for row in which.reshape(hits.shape)], float)
    start, span, window_hits = np.unravel_index(keys, shape)
    return Windows(start, span, window_hits, counts.sum(axis=0), order_free).reweighted(budgets, counts)


def representatives(curves: Floats, level: float) -> tuple[int, list[tuple[int, int]]]:
    """The imputation nearest the median curve, and those at the ends of the central `level` of them.

    The ends are found at the first budget and at the last, where different verdicts decide the figure.
    """
    spread = np.maximum(curves.std(axis=0), 1e-12)
    central = int((((curves - np.median(curves, axis=0)) / spread) ** 2).sum(axis=1).argmin())
    ranks = np.round(np.multiply(tails(level), len(curves) - 1)).astype(int)
    ends = [np.argsort(curves[:, budget], kind="stable")[ranks] for budget in (0, -1)]
    return central, [(int(low), int(high)) for low, high in ends]


def scattered(attempts: Ints, start: Ints, span: Ints, hits: Ints) -> Ints:
    """Seeded places for hits of which only the window is known."""
    owner = np.repeat(np.arange(len(hits)), hits)
    by_counts = np.argsort(np.lexsort([part[owner] for part in (start, span, hits)]))
    uniform = np.random.default_rng(0).random(len(owner))[by_counts]
    opening = np.cumsum(attempts) - attempts + start
    slack = np.sort(opening[owner] + (uniform * (span - hits + 1)[owner]).astype(np.int64))
    return np.asarray(slack + np.arange(len(owner)) - (np.cumsum(hits) - hits)[owner])
