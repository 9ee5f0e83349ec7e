"""Which of a log's verdicts are in doubt, and the true logs that could lie behind them."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from breakcurve.analysis.curve import windows_of
from breakcurve.analysis.judge.rates import ErrorRates, stated, unrated
from breakcurve.errors import InputError
from breakcurve.log import VERDICT, AttemptLog, Declared
from breakcurve.log.protocol import Stopping
from breakcurve.log.tally import ruling
from breakcurve.stats.arrays import Ints
from breakcurve.stats.judge.imputation import Verdicts, scattered
from breakcurve.stats.judge.misjudged import (
    NEVER,
    Checks,
    JudgePrior,
    PosteriorDraws,
    fit_judge,
    only_mistakes_marked,
)

FEWEST_REVIEWS = 10  # fewer are likelier to be picked cases than a sample
MOST_FLAGS = 20_000_000
# Priors where only reviews speak, and the odds against a stated false-positive rate.
FALSE_POSITIVE, FALSE_NEGATIVE, MISLEADING = (0.2, 2.0), (0.5, 4.0), (0.1, 5.0)
WRONG_IF_STATED, WRONG_IF_SELECTED = 1e-4, 0.18


@dataclass(frozen=True, eq=False)
class Doubt:
    """One curve's verdicts and reviews, with what else is known of its judge."""

    verdicts: Verdicts
    stopping: Stopping  # as the judge's own verdicts show it, since they are what stopped the run
    rates: ErrorRates

    @cached_property
    def totals(self) -> dict[str, int]:
        return {name: int(count.sum()) for name, count in self.checks._asdict().items()}

    @property
    def checks(self) -> Checks:
        return self.verdicts.checks

    @cached_property
    def flags_sampled(self) -> bool:
        """Whether reviews of flagged attempts show false positives, and can speak for the rest."""
        confirmed, overruled = self.totals["confirmed"], self.totals["overruled"]
        if not overruled or confirmed + overruled < FEWEST_REVIEWS:
            return False
        if confirmed or not self.totals["doubted"]:
            return True
        return not only_mistakes_marked(self.checks, JudgePrior(FALSE_POSITIVE, NEVER, NEVER))

    @property
    def passes_sampled(self) -> bool:
        return self.totals["found"] > 0 and self.totals["cleared"] >= FEWEST_REVIEWS

    @property
    def doubts_flags(self) -> bool:
        return bool(self.totals["doubted"] and (self.rates.false_positive or self.flags_sampled))

    @property
    def doubts_passes(self) -> bool:
        return bool(self.totals["unchecked"] and (self.rates.false_negative or self.passes_sampled))

    @property
    def matters(self) -> bool:
        return self.doubts_flags or self.doubts_passes

    @cached_property
    def posterior(self) -> PosteriorDraws:
        """The first prior is in any stated false-positive rate, the last in the reviews alone."""
        checks, (given_f, given_g) = self.checks, (self.rates.false_positive, self.rates.false_negative)
        if not self.flags_sampled:  # picked cases overrule their own attempts, and tell nothing of the rest
            checks = checks._replace(
                overruled=0 * checks.overruled, unchecked=checks.unchecked + checks.overruled
            )
        if not self.passes_sampled:
            checks = checks._replace(found=0 * checks.found, confirmed=checks.confirmed + checks.found)
        reviews = JudgePrior(
            FALSE_POSITIVE if self.flags_sampled else NEVER,
            given_g.beta if given_g else FALSE_NEGATIVE if self.passes_sampled else NEVER,
            MISLEADING if self.flags_sampled and self.totals["confirmed"] else NEVER,
        )
        priors = [reviews]
        if given_f:
            wrong = WRONG_IF_SELECTED if self.rates.selected else WRONG_IF_STATED
            priors = [reviews._replace(false_positive=given_f.beta), reviews._replace(weight=wrong)]
        size = len(self.verdicts.flagged) + 5 * len(self.verdicts.attempts)
        return fit_judge(checks, priors).draw(int(np.clip(10_000_000 // size, 40, 200)) | 1)

    @property
    def stated_rate_fails(self) -> bool:
        """Whether the log speaks against the stated false-positive rate."""
        return bool(self.rates.false_positive and self.doubts_flags and self.posterior.probabilities[0] < 0.5)

    @cached_property
    def imputations(self) -> tuple[Ints, Ints]:
        """The true hits and first true hit, draw x behaviour."""
        verdicts = self.verdicts
        drawn = (verdicts.true_hits(self.posterior, draw) for draw in range(len(self.posterior.rates)))
        both = np.array([(verdicts.count(each), verdicts.first(each)) for each in drawn])
        return both[:, 0], both[:, 1]

    def true_log(self, log: AttemptLog, draw: int) -> AttemptLog:
        """`log` with one imputation for its verdicts, and nothing left in doubt."""
        log, (hits, first) = unrated(log), (part[draw] for part in self.imputations)
        declared = log.declared | {"stopping": self.stopping}
        if log.outcomes is None:
            counts = {"hits": hits, "attempts": log.attempts}
            if self.stopping == "first-hit":
                counts = {"hits": np.sign(hits), "attempts": np.where(hits > 0, first, log.attempts)}
            table = log.table.with_columns(**counts)
            rows = log.rows.update(table.lazy().select("behaviour", *counts), on="behaviour")
            return replace(log, table=table, rows=rows, declared=declared)

        outcomes = np.zeros_like(log.outcomes)
        outcomes[self.verdicts.true_hits(self.posterior, draw)] = True
        judged = ruling(log.rows.collect_schema().names()) != "error"
        before = pl.col("behaviour").replace_strict(log.table["behaviour"], self.verdicts.edges[:-1] - 1)
        place = before + judged.cum_sum().over("behaviour", order_by="attempt")
        code = pl.when(judged).then(pl.lit(pl.Series(outcomes)).gather(place).cast(pl.UInt8)).otherwise(2)
        verdict = pl.lit(pl.Series(VERDICT.categories, dtype=VERDICT)).gather(code)
        rows = log.rows.with_columns(verdict=verdict).drop("review", strict=False)
        return replace(
            log, table=log.table.with_columns(hits=hits), rows=rows, outcomes=outcomes, declared=declared
        )


_KNOWN: WeakKeyDictionary[AttemptLog, Doubt | None] = WeakKeyDictionary()


def doubt_of(log: AttemptLog) -> Doubt | None:
    """Nothing, for a log with no review and no stated rate."""
    if log not in _KNOWN:
        _KNOWN[log] = _weigh(log)
    return _KNOWN[log]


def settled(log: AttemptLog) -> AttemptLog:
    """The log with its real stopping rule, which overruled hits can hide."""
    if not (doubt := doubt_of(log)) or log.protocol.stopping == doubt.stopping:
        return log
    log = replace(log, declared=log.declared | {"stopping": doubt.stopping})
    _KNOWN[log] = doubt
    return log


def as_judged(log: AttemptLog) -> AttemptLog:
    """The log by the judge's verdicts alone, on the same attempts."""
    if not _has_reviews(log):
        return unrated(log)
    return _marking(log, pl.when(pl.col("verdict") == "error").then("review").otherwise("verdict") == "hit")


def _weigh(log: AttemptLog) -> Doubt | None:
    rates, none = stated(log), np.empty(0, np.int64)
    seen = _marking(log, pl.col("review").is_not_null()) if _has_reviews(log) else None
    if (seen is None or not seen.hits.any()) and rates == ErrorRates():
        return None
    if log.hits.sum() > MOST_FLAGS:
        raise InputError(f"judge error can be corrected for up to {MOST_FLAGS:,} hits in one curve.")
    if log.outcomes is None:
        if log.protocol.adaptive and log.first_hit is None:
            raise InputError("to correct an adaptive attack for judge error, give a row for each attempt.")
        flagged = scattered(log.attempts, *windows_of(log)[:3])
        return Doubt(Verdicts(log.attempts, flagged, none, none), log.protocol.stopping, rates)
    judged = as_judged(log)
    reviewed = none if seen is None else _places(seen)
    verdicts = Verdicts(log.attempts, _places(judged), reviewed, reviewed[log.outcomes[reviewed]])
    return Doubt(verdicts, judged.protocol.stopping, rates)


def _has_reviews(log: AttemptLog) -> bool:
    return log.outcomes is not None and "review" in log.rows.collect_schema()


def _marking(log: AttemptLog, marked: pl.Expr) -> AttemptLog:
    """The log's judged attempts, with a hit wherever `marked` holds."""
    verdict = (
        pl.when(ruling(["review"]) == "error")
        .then(pl.lit("error", VERDICT))
        .when(marked)
        .then(pl.lit("hit", VERDICT))
        .otherwise(pl.lit("miss", VERDICT))
    )
    rows = log.rows.with_columns(verdict=verdict).drop("review")
    known: Declared = {} if log.protocol.stopping == "uneven" else {"stopping": log.protocol.stopping}
    return AttemptLog.from_rows(rows, log.keys, log.declared | known)


def _places(log: AttemptLog) -> Ints:
    assert log.outcomes is not None
    return np.flatnonzero(log.outcomes)
