"""Everything that a log tells of its judges."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from breakcurve.analysis.arguments import whole_budget
from breakcurve.analysis.curve import curve
from breakcurve.analysis.forecast import forecast, withheld
from breakcurve.analysis.groups import PerGroup, per_group
from breakcurve.analysis.judge.agreement import Agreement, agreements
from breakcurve.analysis.judge.check import JudgeCheck
from breakcurve.analysis.result import Result
from breakcurve.log import AttemptLog


def judge(log: AttemptLog, at: int | None = None, *, level: float = 0.9) -> "Audit":
    """How far ASR@`at` rests on the judge. `at` defaults to the deepest budget observed.

    It gives the false-positive rate that the figure can bear, what reviews and stated rates change,
    the agreement between judges, and the effect of the score's threshold.

    >>> from breakcurve import simulate
    >>> [check] = judge(simulate(attempts=1000)).checks
    >>> check.tolerance.needed < 1e-3
    True
    """
    at = None if at is None else whole_budget(at)

    def check(part: AttemptLog) -> JudgeCheck:
        seen = curve(part, level)
        if at and at > seen.reach and not withheld(part):
            return JudgeCheck(part, forecast(part, level=level), at)
        return JudgeCheck(part, seen, min(at or seen.reach, seen.depth))

    return Audit(per_group(log, check), agreements(log, at, level))


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result):
    checks: PerGroup[JudgeCheck]
    agreements: list[Agreement]
    section = "judge.audit"

    def to_dict(self) -> dict[str, Any]:
        return self.checks.to_dict() | {"agreement": [each.to_dict() for each in self.agreements]}

    def to_frame(self) -> pl.DataFrame:
        return self.checks.to_frame()
