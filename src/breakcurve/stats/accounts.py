"""The attempts that an attacker's accounts get before each is banned or runs out of time."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, nbdtrik

from breakcurve.stats.arrays import Floats, Ints, budget_grid

_NEGLIGIBLE = 1e-9  # the chance of a longer life, which is cut off
_LONGEST_EXACT = 2**20  # attempts; a sum that may be longer is close to its mean on a log scale
_NODES = 300  # budgets at which a curve is read; between them it is taken as straight


@dataclass(frozen=True)
class Account:
    """Each miss is flagged with chance `detect`, and `ban_after` flags or `most` attempts end the account.

    Were every attempt a miss, the one that brings the ban would be negative binomial. A hit up to and
    including that one succeeds, so an account's ASR is the mean of ASR@N over that distribution of N.
    """

    ban_after: int | None = None
    detect: float = 1.0
    most: int | None = None

    def budget(self, accounts: int = 1) -> tuple[Ints, Floats]:
        """The attempts that this many accounts get together: each possible budget, and its chance."""
        lives, chances = self._life()
        if accounts > 1 and accounts * lives[-1] <= _LONGEST_EXACT:
            length = accounts * lives[-1] + 1
            transform = np.fft.rfft(np.bincount(lives, chances), length)
            lives, chances = np.arange(1, length), np.fft.irfft(transform**accounts, length)[1:].clip(min=0)
        elif accounts > 1:
            lives, chances = np.array([round(accounts * float(lives @ chances))]), np.ones(1)
        likely = chances > _NEGLIGIBLE * chances.max()
        return _onto_nodes(lives[likely], chances[likely])

    def _life(self) -> tuple[Ints, Floats]:
        if self.ban_after is None or self.detect == 0:
            assert self.most
            return np.array([self.most]), np.ones(1)
        unflagged = nbdtrik(1 - _NEGLIGIBLE, self.ban_after, self.detect) if self.detect < 1 else 0
        longest = int(min(self.ban_after + np.ceil(unflagged), self.most or np.inf))
        shortest = min(self.ban_after, longest)
        every_length = longest - shortest < _LONGEST_EXACT
        lives = np.arange(shortest, longest + 1) if every_length else budget_grid(longest, 10**5, shortest)
        banned_by = betainc(self.ban_after, lives[:-1] - self.ban_after + 1, self.detect)
        return lives, np.diff(banned_by, prepend=0, append=1)


def _onto_nodes(budgets: Ints, chances: Floats) -> tuple[Ints, Floats]:
    """The same distribution on few budgets. Neighbours share each chance, which keeps the mean."""
    if len(budgets) <= _NODES:
        return budgets, chances / chances.sum()
    nodes = budget_grid(budgets[-1], _NODES, budgets[0])
    place = np.interp(budgets, nodes, np.arange(len(nodes)))
    below, share_above = place.astype(np.int64), place % 1
    weights = np.bincount(below, chances * (1 - share_above), len(nodes) + 1)
    weights += np.bincount(below + 1, chances * share_above, len(nodes) + 1)
    return nodes, weights[:-1] / weights.sum()
