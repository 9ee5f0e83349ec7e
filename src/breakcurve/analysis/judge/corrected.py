"""The curve of true hits, where reviews or stated error rates put the judge's verdicts in doubt."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from breakcurve.analysis.curve import Curve, curve, windows_of
from breakcurve.analysis.estimate import Estimate, percent
from breakcurve.analysis.judge.doubt import FEWEST_REVIEWS, Doubt, doubt_of, settled
from breakcurve.log import AttemptLog
from breakcurve.stats.arrays import Ints, budget_grid
from breakcurve.stats.intervals import tails
from breakcurve.stats.judge.imputation import Imputed


def corrected(seen: Curve) -> Curve:
    if not (doubt := doubt_of(seen.log)):
        return seen
    log = settled(seen.log)
    if doubt.matters:
        return Corrected(log, seen.level, seen.budgets, doubt=doubt)
    return Reviewed(log, seen.level, seen.budgets, doubt=doubt)


def versions(log: AttemptLog, level: float = 0.9) -> list[AttemptLog]:
    """The true logs behind this one: typical, low and high. Just the log, if nothing is in doubt."""
    seen = curve(log, level)
    return seen.versions if isinstance(seen, Corrected) else [seen.log]


def likely(log: AttemptLog) -> AttemptLog:
    """The typical true log behind this one, for analyses that need whole hits."""
    return versions(log)[0] if log.attempts.any() else log


@dataclass(frozen=True, eq=False, repr=False)
class Reviewed(Curve):
    """A curve in which reviews overrule their own attempts."""

    doubt: Doubt = field(kw_only=True)

    @property
    def warnings(self) -> list[str]:
        doubt, notes = self.doubt, super().warnings
        overruled, doubted = doubt.totals["overruled"], doubt.totals["doubted"]
        if overruled and doubted and not doubt.flags_sampled:
            why = (
                "are too few" if overruled + doubt.totals["confirmed"] < FEWEST_REVIEWS else "confirm no hit"
            )
            notes.append(
                f"Reviews overrule {overruled:,} of the judge's hits, but {why} and so tell nothing of "
                f"the other {doubted:,}. Review more, and record the hits that you confirm too."
            )
        if doubt.totals["found"] and not doubt.passes_sampled and not doubt.rates.false_negative:
            notes.append(
                f"Reviews found {doubt.totals['found']:,} hits that the judge had passed. To count any "
                "more, review a sample of the misses or give --false-negative."
            )
        return notes


@dataclass(frozen=True, eq=False, repr=False)
class Corrected(Reviewed):
    """`log` stays as it was read; the figures are over many imputations of its true hits."""

    rows: Ints | None = None  # of the behaviours in `doubt`, those that this curve speaks of

    @cached_property
    def windows(self) -> Imputed:
        return Imputed.pooled(self.log.attempts, *self._imputations, windows_of(self.log)[3])

    @property
    def estimator(self) -> str:
        return f"{super().estimator}, corrected for judge error"

    @cached_property
    def reach(self) -> int:
        unbroken = self.windows.hits == 0
        standing = np.cumsum(self.windows.counts[unbroken])
        if self.log.protocol.stopping == "fixed" or not len(standing) or standing[-1] < 0.5:
            return self.depth
        return int(self.windows.span[unbroken][np.searchsorted(standing, standing[-1] / 2, side="right")])

    @cached_property
    def broken(self) -> int:
        return int(np.median(np.count_nonzero(self._imputations[0], axis=1)))

    @cached_property
    def all_broken(self) -> bool:
        return bool(self._imputations[0].all())

    @cached_property
    def per_attempt(self) -> Estimate | None:
        if not self.has_rates:
            return None
        band = Imputed.pooled(self.log.attempts, *self._imputations, order_free=True).band(
            np.array([1]), self.level
        )
        return Estimate.of(band[:, 0], "mean rate at N = 1", self.level)

    @cached_property
    def versions(self) -> list[AttemptLog]:
        deep = budget_grid(self.reach, 8, max(1, self.reach // 30))
        return [
            self.doubt.true_log(self.log, draw) for draw in self.windows.representatives(deep, self.level)
        ]

    def part(self, log: AttemptLog) -> "Corrected":
        """The curve of some of these behaviours, with what all of them tell of the judge."""
        rows = self.log.table["behaviour"].is_in(log.behaviours).arg_true().to_numpy().astype(np.int64)
        return replace(self, log=log, rows=rows)

    @property
    def error_rates(self) -> dict[str, Estimate]:
        """The judge's rates on one attempt, where they were corrected for."""
        chances = [0.5, *tails(self.level)]
        bands = np.quantile(self.doubt.posterior.rates[:, :2], chances, axis=0).round(12).T
        labels = {"false_positive": "false-positive rate", "false_negative": "false-negative rate"}
        found = zip(labels.items(), bands, strict=True)
        return {key: Estimate.of(band, label, self.level) for (key, label), band in found if band[0]}

    @property
    def warnings(self) -> list[str]:
        doubt, notes = self.doubt, super().warnings
        given, totals = doubt.rates.false_positive, doubt.totals
        if given and doubt.stated_rate_fails:
            share = percent(len(doubt.verdicts.flagged) / doubt.verdicts.edges[-1])
            notes.append(
                f"The false-positive rate of {given.text} does not fit this log, in which {share} of "
                "attempts were flagged, so it was set aside. A rate from a selected set of hard cases is not "
                "a rate per attempt; review some of this log's hits instead (breakcurve judge --sheet)."
            )
        elif given and doubt.rates.selected and doubt.posterior.probabilities[1] > (1 - self.level) / 2:
            notes.append(
                "A calibration sample may favour hard cases, so the interval allows for no false positives "
                "at all. If it was drawn at random from this run, say "
                f"--false-positive {given.errors:.0f}/{given.trials:.0f}."
            )
        if not (rates := self.error_rates):
            return notes
        reviews = len(doubt.verdicts.reviewed)
        sources = [f"{reviews:,} reviews"] * (doubt.flags_sampled or doubt.passes_sampled)
        sources += ["the rates given"] * bool(
            doubt.rates.false_negative or (given and not doubt.stated_rate_fails)
        )
        flagged = np.count_nonzero(doubt.verdicts.count(doubt.verdicts.flagged))
        assumed = " Its misses are taken as true." * bool(
            "false_negative" not in rates and totals["unchecked"]
        )
        return [
            f"Corrected for judge error, from {' and '.join(sources)}: "
            + ", ".join(f"{rate.label} {rate.with_interval}" for rate in rates.values())
            + f". The judge flagged {flagged:,} behaviours; about {self.broken:,} truly broke.{assumed}",
            *notes,
        ]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self.correction()

    def correction(self) -> dict[str, Any]:
        rates = {name: rate.to_dict() for name, rate in self.error_rates.items()}
        return {"judge_correction": rates | {"attempts": self.doubt.totals}}

    @property
    def _imputations(self) -> tuple[Ints, Ints]:
        hits, first = self.doubt.imputations
        return (hits, first) if self.rows is None else (hits[:, self.rows], first[:, self.rows])
