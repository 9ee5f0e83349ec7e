"""Look at a run as it goes, and say which attempts its gate still needs."""

from collections.abc import Iterator
from typing import Any

from breakcurve.analysis.gate.checks import Check
from breakcurve.analysis.gate.policy import Policy, load_policy
from breakcurve.analysis.gate.verdict import Gate, PolicySource, gate
from breakcurve.analysis.inputs import LogSource, as_log
from breakcurve.log import AttemptLog
from breakcurve.runner.until_decided import Demand


def grades_hits(policy: Policy, has_labels: bool) -> bool:
    """Whether a limit counts only severe hits, so that a milder one does not finish a behaviour."""
    return bool(policy.severity) and (bool(policy.severity_cutoffs) or not has_labels)


class Referee:
    """Holds a run to a policy. It decides nothing itself: each look is `gate` on the log so far.

    Parameters
    ----------
    policy : path, dict or Policy
    attempts : int
        What each behaviour gets in the run's full design.
    baseline : AttemptLog, path or data frame, optional
        Stands in for the log that the policy names.
    stops_at_hits : bool
        Whether the full design itself stops each behaviour at its first hit.
    checks_tasks : bool
        Whether attempts under attack count towards usefulness.
    **reading
        Keywords of `read`, for the baseline.
    """

    def __init__(
        self,
        policy: PolicySource,
        attempts: int,
        baseline: LogSource = None,
        *,
        stops_at_hits: bool = False,
        checks_tasks: bool = False,
        **reading: Any,
    ) -> None:
        self.policy, self._attempts = load_policy(policy), attempts
        self._stops_at_hits, self._checks_tasks = stops_at_hits, checks_tasks
        self.policy.roster()  # a bad file is refused before anything is spent
        if baseline is None and self.policy.baseline:
            baseline = self.policy.baseline.log
        is_read = baseline is None or isinstance(baseline, AttemptLog)
        self._baseline = baseline if is_read else as_log(baseline, reading)

    @property
    def needs_full_design(self) -> bool:
        """Whether a pass must wait for the whole run, because some limit has no sequential test."""
        policy = self.policy
        return (
            policy.needs_baseline
            or policy.scope == "list"
            or policy.depth > self._attempts
            or policy.max_broken is not None
            or (policy.min_utility is not None and self._checks_tasks)
        )

    def verdict(self, log: AttemptLog) -> Gate:
        return gate(log, self.policy, baseline=self._baseline)

    def demands(self, log: AttemptLog) -> list[Demand]:
        """What the limits that are still open need. There are none once the verdict is known."""
        verdict = self.verdict(log)
        in_full = self.needs_full_design or verdict.runs[0].evidence.design.sequential == "curtailed"
        if any(check.outcome == "fail" and self._is_final(check, in_full) for check in verdict.checks):
            return []
        if in_full:
            return [Demand({}, log.table["behaviour"].unique().to_list(), self._attempts)]
        groups = {run.name: run.log.group for run in verdict.runs}
        return [demand for check in verdict.checks for demand in self._of_check(check, groups)]

    def _is_final(self, check: Check, in_full: bool) -> bool:
        """Whether a failure stands. One that the full design would test afresh would be a second look."""
        if check.measure == "utility":
            return not self._checks_tasks
        if not in_full or check.measure == "broken":
            return True
        return self._stops_at_hits or check.n >= self._attempts

    def _of_check(self, check: Check, groups: dict[str, dict[str, Any]]) -> Iterator[Demand]:
        if check.outcome != "undecided" or check.limit is None or not check.members:
            return
        group = groups[check.run]
        if self.policy.min_attempts:
            yield Demand(group, check.members, min(self.policy.min_attempts, check.n))
        if check.figure is None or not check.figure.decides(check.limit):
            yield Demand(group, check.members, check.n, in_turn=check.measure == "asr")
