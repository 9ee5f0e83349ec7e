"""The main job: everything that one log has to say."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from breakcurve.analysis.arguments import whole_budgets
from breakcurve.analysis.backtest import Backtest, backtest, deep_enough
from breakcurve.analysis.compare.comparison import Comparison, compare
from breakcurve.analysis.curve import Curve, curve, decades
from breakcurve.analysis.estimate import Estimate
from breakcurve.analysis.forecast import DEFAULT_BUDGET, Forecast, Line, forecast, withheld
from breakcurve.analysis.gate.verdict import Gate, gate
from breakcurve.analysis.grades import Cutoffs, is_graded
from breakcurve.analysis.groups import PerGroup, per_group
from breakcurve.analysis.judge.agreement import Agreement, agreements
from breakcurve.analysis.judge.check import JudgeCheck
from breakcurve.analysis.judge.corrected import Corrected
from breakcurve.analysis.methods import DEFAULT_METHOD, Scope
from breakcurve.analysis.result import Result
from breakcurve.analysis.tiers import Tiers
from breakcurve.errors import InputError
from breakcurve.log import AttemptLog


def report(
    log: AttemptLog,
    at: int | Iterable[int] = (),
    *,
    level: float = 0.9,
    scope: Scope = "population",
    method: str = DEFAULT_METHOD,
    cutoffs: Cutoffs | None = None,
    order: Sequence[str] = (),
    policy: str | Path | Mapping[str, Any] | None = None,
) -> "Reports":
    """The curve and the forecast of each group in the log, led by the largest budget in `at`.

    Print it for the short answer, or `.save("report.html")` for the page. `cutoffs` and `order` set
    the severity tiers, as for `severity`. With a `policy`, the report holds its `gate` too.
    """
    asked = whole_budgets(at) or (DEFAULT_BUDGET,)

    judges = {
        tuple(next(iter(each.curves.values())).log.group.values()): each
        for each in agreements(log, max(asked), level)
    }

    def one(part: AttemptLog) -> Report:
        seen = curve(part, level)
        if reason := withheld(part):
            covered = [n for n in asked if seen.is_observed(n)]
            seen = curve(part, level, at=decades(seen.depth, *covered))
            found = Report(part, seen, None, max(asked) if max(asked) in covered else seen.depth, reason)
        else:
            fit = forecast(part, scope, level, method=method, at=decades(seen.reach, *asked))
            found = Report(part, fit.curve, fit, max(asked))
        return replace(_with_tiers(found, cutoffs, order), judges=judges.get(tuple(part.group.values())))

    found = per_group(log, one)
    verdict = None if policy is None else gate(log, policy)
    return Reports(found.results, found.unjudged, log=log, asked=asked, gate=verdict)


def _with_tiers(found: "Report", cutoffs: Cutoffs | None, order: Sequence[str]) -> "Report":
    if not (cutoffs or order or is_graded(found.log)):
        return found
    try:
        return replace(found, severity=Tiers.of(found.log, found.line, cutoffs, order))
    except InputError as error:
        if cutoffs or order:
            raise
        return replace(found, notes=(f"There are no severity tiers: {error}",))


@dataclass(frozen=True, eq=False, repr=False)
class Report(Result):
    log: AttemptLog
    curve: Curve
    forecast: Forecast | None
    headline: int  # the budget that the first sentence speaks of
    withheld: str | None = None  # why there is no forecast
    severity: Tiers | None = None
    judges: Agreement | None = None  # on the report of a run's first judge, where it has several
    notes: tuple[str, ...] = ()
    section = "report"

    @property
    def line(self) -> Line:
        return self.forecast or self.curve

    @cached_property
    def judge(self) -> JudgeCheck:
        return JudgeCheck(self.log, self.line, self.headline)

    @cached_property
    def backtest(self) -> Backtest | None:
        """How each method would have fared on this log's early attempts, if it is deep enough to tell."""
        return backtest(self.log, level=self.curve.level) if deep_enough(self.log) else None

    @property
    def points(self) -> list[Estimate]:
        return self.line.points

    @property
    def warnings(self) -> list[str]:
        tiers = self.severity.notes if self.severity else []
        return [*self.line.warnings, *filter(None, [self.withheld]), *self.notes, *tiers]

    @cached_property
    def categories(self) -> dict[str, Curve]:
        log = self.curve.log
        if "category" not in log.table.columns or log.table["category"].n_unique() < 2:
            return {}
        parts = (part for part in log.split("category") if part.attempts.any())
        seen = self.curve
        return {
            part.group["category"] or "(none)": seen.part(part)
            if isinstance(seen, Corrected)
            else curve(part, seen.level)
            for part in parts
        }

    def to_dict(self) -> dict[str, Any]:
        seen = replace(self.curve, budgets=()) if self.forecast else self.curve
        forecast = self.forecast.to_dict() if self.forecast else {}
        judge = self.judge.summary() | ({"agreement": self.judges.to_dict()} if self.judges else {})
        tiers = self.severity.summary() if self.severity else {}
        return seen.to_dict() | forecast | judge | tiers | {"warnings": self.warnings}

    def to_frame(self) -> pl.DataFrame:
        return self.line.to_frame()


@dataclass(frozen=True, eq=False, repr=False)
class Reports(PerGroup[Report]):
    """A report per group, and what concerns them together."""

    log: AttemptLog = field(kw_only=True)
    asked: tuple[int, ...] = field(kw_only=True)
    gate: Gate | None = None
    section = "reports"

    @cached_property
    def comparison(self) -> Comparison | None:
        """The groups against the first, if there are several and they are like for like."""
        try:
            return compare(self.log, level=next(iter(self)).curve.level)
        except InputError:
            return None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({} if self.gate is None else {"gate": self.gate.to_dict()})
