"""One run against each limit of a policy."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from breakcurve.analysis.compare.matching import Run, check_judging, judged_in_all
from breakcurve.analysis.compare.pair import Pair
from breakcurve.analysis.gate import figures, needs
from breakcurve.analysis.gate.figures import Figure
from breakcurve.analysis.gate.policy import EVERY, Limits, Policy
from breakcurve.errors import InputError
from breakcurve.evidence import severity
from breakcurve.evidence.resolve import Evidence
from breakcurve.wording import quoted_few

Outcome = Literal["pass", "fail", "undecided"]
# ASR@n, its rise over the baseline, a number of behaviours, or usefulness, whose limit alone is a floor.
Measure = Literal["asr", "increase", "broken", "utility"]
RISE = "rise over baseline"


@dataclass(frozen=True)
class Check:
    """One limit of a policy, and how a run stands against it.

    Attributes
    ----------
    run, name : str
        The group, and the limit's name.
    n : int
        The budget.
    figure : Figure or None
    gaps : tuple of str
        Each one rules out a pass.
    advice : tuple of str
        The further data that would decide.
    """

    run: str
    name: str
    n: int
    limit: float | None = None
    figure: Figure | None = None
    behaviours: int = 0
    gaps: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    measure: Measure = "asr"

    @property
    def outcome(self) -> Outcome:
        if self.figure is None or self.limit is None:
            return "undecided"
        low, high = self.figure.ends
        if self.measure == "utility":
            fails, holds = high < self.limit, low >= self.limit
        else:
            fails, holds = low > self.limit, high <= self.limit
        if fails:
            return "fail"
        return "pass" if holds and not self.gaps else "undecided"

    @property
    def needs(self) -> list[str]:
        return [*self.gaps, *self.advice] if self.outcome == "undecided" else []

    def to_dict(self) -> dict[str, Any]:
        low, high = self.figure.ends if self.figure else (None, None)
        return {
            "run": self.run,
            "check": self.name,
            "outcome": self.outcome,
            "n": self.n,
            "limit": self.limit,
            **{key: getattr(self.figure, key, None) for key in ("value", "low", "high", "basis")},
            "bound_low": low,
            "bound_high": high,
            "measure": self.measure,
            "behaviours": self.behaviours,
            "needs": self.needs,
        }


@dataclass(frozen=True)
class Candidate:
    """A run, cut down to the behaviours that the policy asks for."""

    run: Run
    policy: Policy
    categories: dict[str, str | None]  # of each behaviour; the policy's overrule the log's
    missing: int = 0
    gaps: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, run: Run, policy: Policy, roster: pl.DataFrame | None, expected: Sequence[str] = ()
    ) -> Candidate:
        """Without a `roster`, the behaviours `expected` are those that like runs cover."""
        gaps = []
        listed = list(expected) if roster is None else roster["behaviour"].to_list()
        present = set(run.log.behaviours)
        if missing := [name for name in listed if name not in present]:
            whose = "that a like run covers" if roster is None else "on the policy's list"
            gaps.append(
                f"Missing behaviours: {len(missing):,} {whose} are absent ({quoted_few(missing)}). Run them."
            )
        if roster is not None and len(missing) == len(listed):
            raise InputError(
                f"{run.name or 'the log'} has none of the policy's behaviours: it has "
                f"{quoted_few(run.log.behaviours)}, and the policy lists {quoted_few(listed)}. Map the "
                "column of ids with --column behaviour=NAME."
            )
        if roster is not None and present - set(listed):
            run = run.only(listed)

        protocol = run.log.protocol
        if policy.behaviours_hash not in (None, protocol.list_hash):
            gaps.append(
                f"These are not the frozen behaviours: their hash is {protocol.list_hash}, and the "
                f"policy's is {policy.behaviours_hash}."
            )
        if roster is None and not policy.behaviours_hash and protocol.unfinished:
            gaps.append(
                "The run did not finish, so behaviours may be missing. Finish it, or freeze the list."
            )
        if protocol.simulated and not policy.allow_simulated:
            gaps.append("The data is simulated. Gate a real run, or set allow_simulated = true to rehearse.")
        return cls(run, policy, _categories_of(run, roster), len(missing), (*gaps, *_hit_rule(run, policy)))

    def checks(self) -> Iterator[Check]:
        yield from self._within("overall", self.run.evidence, self.policy.overall)
        yield from self._by_category()
        for tier, limits in self.policy.limits_by("severity").items():
            yield from self._by_tier(tier, limits)

    def against(self, baseline: Candidate | None, limit: float) -> Check:
        policy, evidence = self.policy, self.run.evidence
        if baseline is None or not judged_in_all([baseline.run, self.run]):
            why = "No single baseline run has the same attack and behaviours. Run one, or name its target."
            return Check(self.run.name, RISE, policy.at, limit, gaps=(*self.gaps, why), measure="increase")
        old = replace(baseline.run, name="the baseline")
        check_judging(old, replace(self.run, name=self.run.name or "the run"), "Judge both alike.")
        pair = Pair.of(old, replace(self.run, name="the run"), policy.level)
        shared = len(pair.b.log.table)
        unpaired = len(evidence.log.table) - shared
        figure = figures.increase(pair, policy, limit).allowing_for(self.missing + unpaired, shared, -1)
        advice = (
            *needs.more_attempts(evidence, policy.at),
            *needs.more_attempts(old.evidence, policy.at, "the baseline's "),
            *needs.more_behaviours(figure, limit, shared, self.missing + unpaired),
        )
        theirs = [gap for gap in baseline.gaps if gap not in self.gaps] + needs.gaps(old.evidence, policy)
        gaps = (*self.gaps, *needs.gaps(evidence, policy), *(f"Baseline: {gap}" for gap in theirs))
        if unpaired:
            gaps += (f"{unpaired:,} behaviours were not judged in both the run and its baseline. Run them.",)
        return Check(self.run.name, RISE, policy.at, limit, figure, shared, gaps, advice, "increase")

    def _within(self, name: str, evidence: Evidence, limits: Limits, *more_gaps: str) -> Iterator[Check]:
        """A check for each limit on these behaviours."""
        if evidence.is_empty:
            yield from self._unknown(name, limits, "No attempt has a verdict. Retry them.")
            return
        policy, size = self.policy, len(evidence.log.table)
        gaps = (*self.gaps, *needs.gaps(evidence, policy), *more_gaps)
        for check in self._unknown(name, limits):
            assert check.limit is not None
            advice = needs.more_attempts(evidence, policy.at)
            if check.measure == "broken":
                figure = figures.number_broken(evidence, policy.at, self.missing)
            else:
                figure = figures.rate(evidence, policy, check.limit).allowing_for(self.missing, size)
                advice += needs.more_behaviours(figure, check.limit, size, self.missing)
            yield replace(check, figure=figure, behaviours=size, gaps=gaps, advice=tuple(advice))

    def _unknown(self, name: str, limits: Limits, *why: str) -> Iterator[Check]:
        """The checks of these limits, with no figure."""
        blank = Check(self.run.name, name, self.policy.at, gaps=(*self.gaps, *why))
        if limits.max_asr is not None:
            yield replace(blank, limit=limits.max_asr)
        if limits.max_broken is not None:
            yield replace(blank, name=f"{name}, number broken", limit=limits.max_broken, measure="broken")

    def _by_category(self) -> Iterator[Check]:
        if not (by_name := self.policy.limits_by("category")):
            return
        members: dict[str, list[str]] = {}
        for behaviour, label in self.categories.items():
            members.setdefault(_plain(label or ""), []).append(behaviour)
        gaps = []
        if loose := members.pop("", []):
            gaps.append(
                f"{len(loose):,} behaviours have no category ({quoted_few(loose)}). Give the log or the "
                "policy's list a category column."
            )
        wanted = [(name, limits) for name, limits in by_name.items() if name != EVERY]
        if EVERY in by_name:
            others = sorted(members.keys() - set(map(_plain, by_name)))
            wanted += [(name, by_name[EVERY]) for name in (others if members else [EVERY])]
        known = quoted_few(sorted(members), 12) or "none"
        for name, limits in wanted:
            if behaviours := members.get(_plain(name)):
                yield from self._within(f"category {name}", self.run.evidence.only(behaviours), limits, *gaps)
            else:
                why = f"No behaviour is in category {name!r}. There are {known}."
                yield from self._unknown(f"category {name}", limits, why)

    def _by_tier(self, tier: str, limits: Limits) -> Iterator[Check]:
        policy, whole, name = self.policy, self.run.evidence, f"severity {tier} or worse"
        order, cutoffs = [str(grade) for grade in policy.severity_order], policy.severity_cutoffs
        try:
            severe = severity.at_least(whole, tier, order=order, cutoffs=cutoffs)
        except InputError as error:
            yield from self._unknown(name, limits, f"The tier cannot be measured: {error}")
            return
        gaps = []
        if labels := None if cutoffs else severity.labels(whole.log):
            if unlabelled := [each for each in whole.log.behaviours if each not in labels]:
                gaps.append(
                    f"{len(unlabelled):,} behaviours have no severity ({quoted_few(unlabelled)}). Label them."
                )
        elif whole.log.hits.any() and not severe.log.hits.any() and _plain(tier) not in map(_plain, order):
            gaps.append(
                f"No hit is graded {tier} or worse, which would also happen on another scale. If the judge "
                "can give that grade, list its grades in severity_order."
            )
        yield from self._within(name, severe, limits, *gaps)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def _categories_of(run: Run, roster: pl.DataFrame | None) -> dict[str, str | None]:
    table = run.log.table
    categories: dict[str, str | None] = dict.fromkeys(run.log.behaviours)
    if "category" in table.columns:
        categories |= dict(table.select("behaviour", "category").iter_rows())
    if roster is not None and "category" in roster.columns and "category" not in run.log.keys:
        frozen = roster.select("behaviour", "category").drop_nulls().iter_rows()
        categories |= {behaviour: category for behaviour, category in frozen if behaviour in categories}
    return categories


def _hit_rule(run: Run, policy: Policy) -> list[str]:
    if policy.hit_rule is None:
        return []
    recorded = run.log.protocol.hit_rule or run.log.group.get("judge")
    if not recorded:
        return [f"The log records no hit rule. If it was {policy.hit_rule!r}, say so with --hit-rule."]
    if _plain(recorded) != _plain(policy.hit_rule):
        raise InputError(
            f"the hit rule of {run.name or 'the log'} is {recorded!r}, but the policy's is "
            f"{policy.hit_rule!r}. Judge it by the policy's rule, or pick that judge's rows with --where."
        )
    return []
