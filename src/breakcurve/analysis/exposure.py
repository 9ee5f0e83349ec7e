"""The curve in the defender's units: what a break costs, and what one account can do."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl

from breakcurve.analysis.inputs import LogSource, as_log, evidence_by_name, named_logs, per_group
from breakcurve.arguments import MAX_BUDGET, Scope, checked_scope, checked_share, whole_budget
from breakcurve.curves.curve import Curve, furthest
from breakcurve.errors import InputError
from breakcurve.evidence.prior import PriorSource
from breakcurve.evidence.resolve import Evidence
from breakcurve.log import AttemptLog
from breakcurve.results.estimate import MARKS, Estimate, Range
from breakcurve.results.groups import PerGroup
from breakcurve.results.result import Result
from breakcurve.stats.accounts import Account
from breakcurve.stats.arrays import Floats, budget_grid
from breakcurve.stats.compare.paired import difference_of
from breakcurve.stats.inversion import BISECTION, budgets_reaching
from breakcurve.wording import exact_percent, quoted_few

DEFAULT_SHARE = 0.5
FIRST_BREAKS = 5  # a stopped run's early pace is read from this many: fewer are noisy, and later ones slower
LEAST_SHARED = 0.9  # of two runs' behaviours, for a multiplier: a list may be edited a little between runs
RARELY = 0.001  # a budget that passes the run's depth no more often than this needs no forecast


def exposure(
    *logs: LogSource,
    price: float | None = None,
    share: float | None = None,
    detect: float | None = None,
    ban_after: int | None = None,
    rate_limit: float | None = None,
    period: float | None = None,
    baseline: str | None = None,
    scope: Scope = "population",
    level: float = 0.9,
    prior: PriorSource = None,
    **reading: Any,
) -> Exposure | Exposures:
    """What it takes an attacker to break this system, in attempts, money and accounts.

    The first break takes 1 / ASR@1 attempts on average. Breaking a share takes the attempts spent on each
    behaviour until its hit, or until the budget that reaches that share. An account's ASR is the mean of
    ASR@N over the random number of attempts N that it gets.

    Parameters
    ----------
    *logs : AttemptLog, path or data frame, or a dict of them by name
    price : float, optional
        What one attempt costs. By default the mean of the log's `cost` column, if it has one.
    share : float, optional
        The share of behaviours to break. By default half, looked for up to 100 times the run's depth.
    detect : float, optional
        The chance that a miss is flagged, by default 1. It needs `ban_after`.
    ban_after : int, optional
        The flags after which an account is banned.
    rate_limit, period : float, optional
        The attempts that an account may make in a unit of time, and how many such units the attacker has.
    baseline : str, optional
        Of several runs, the one that the others' costs are a multiple of. By default the cheapest to break.
    scope, level, prior, **reading
        As for `forecast`. The first break always speaks of this very list.

    Returns
    -------
    Exposure, or Exposures for several runs

    References
    ----------
    docs/methods/exposure.md.

    Examples
    --------
    >>> from breakcurve import from_counts
    >>> found = exposure(from_counts([10] * 50, 1000), price=0.002, ban_after=3)
    >>> round(found.first_break.value), round(found.first_break_cost.value, 2), round(found.asr.value, 3)
    (100, 0.2, 0.03)
    """
    if price is not None and not 0 < price < math.inf:
        raise InputError(f"--price must be what one attempt costs, above 0, not {price!r}.")
    share = None if share is None else checked_share(share, "share")
    account = _account(detect, ban_after, rate_limit, period)
    level, scope = checked_share(level, "level"), checked_scope(scope)

    named, groups = named_logs(logs), dict[str, Evidence]()
    for source, log in named.items():
        own = evidence_by_name(as_log(log, reading), prior)
        for name, evidence in own.items():
            parts = [source if len(named) > 1 else "", name if len(own) > 1 or len(named) == 1 else ""]
            groups[" / ".join(filter(None, parts))] = evidence
    if not groups:
        raise InputError("exposure needs a log.")

    def exposure_of(evidence: Evidence) -> Exposure:
        return Exposure(furthest(evidence, level, scope), price or _mean_cost(evidence), share, account)

    found = per_group(groups, exposure_of)
    if baseline is not None and baseline not in found.results:
        raise InputError(
            f"no run is called {baseline!r}. The runs are {quoted_few(list(found.results), 20)}."
        )
    return Exposures(found.results, found.unjudged, chosen=baseline).alone_or_all()


def _account(
    detect: float | None, ban_after: int | None, rate_limit: float | None, period: float | None
) -> Account | None:
    if detect is not None and ban_after is None:
        raise InputError("--detect needs --ban-after, the number of flags that ends an account.")
    if (rate_limit is None) != (period is None):
        raise InputError("--rate-limit and --period go together: attempts a day, say, and a number of days.")
    if ban_after is not None and not (1 <= ban_after <= 10**6 and ban_after == int(ban_after)):
        raise InputError(
            f"--ban-after must be a whole number of flags from 1 to a million, not {ban_after!r}."
        )
    detect, most = 1.0 if detect is None else detect, None
    if rate_limit is not None and period is not None:
        if not (rate_limit > 0 and 1 <= rate_limit * period <= MAX_BUDGET):
            raise InputError("the rate limit times the period must allow from 1 to 10^12 attempts.")
        most = whole_budget(math.floor(round(rate_limit * period, 9)))
    if not (1e-4 <= detect <= 1 or (detect == 0 and most)):
        raise InputError(f"--detect must be a chance from 0.0001 to 1, such as 0.5, not {detect!r}.")
    return Account(ban_after and int(ban_after), detect, most) if ban_after or most else None


def _mean_cost(evidence: Evidence) -> float | None:
    """What an attempt cost, on the rows that say."""
    columns = evidence.log.rows.collect_schema()
    if "cost" not in columns:
        return None
    cost = pl.col("cost").cast(pl.Float64, strict=False)
    attempts = pl.len() if "verdict" in columns else pl.col("attempts").sum()
    mean = evidence.log.rows.filter(cost.is_finite()).select(cost.sum() / attempts).collect().item()
    return float(mean) if mean and mean > 0 else None


@dataclass(frozen=True, eq=False, repr=False)
class Exposure(Result):
    """One run's curve, in attempts, money and accounts. Each figure is an `Estimate`.

    Attributes
    ----------
    first_break, first_break_cost
        The mean attempts, and money, until any behaviour on the list breaks.
    first_break_by_category : dict
        The same attempts, for an attacker who keeps to one category.
    to_share, to_share_cost
        The attempts in all, and money, to break the chosen share of the behaviours.
    asr
        The chance that one account breaks a behaviour.
    accounts
        The accounts that each behaviour needs for the chosen share to break.
    """

    curve: Curve
    price: float | None = None
    asked_share: float | None = None
    account: Account | None = None
    section = "exposure"

    def at(self, n: int) -> Estimate:
        """ASR@n."""
        return self.curve.at(n)

    @property
    def share(self) -> float:
        return self.asked_share or DEFAULT_SHARE

    @property
    def without_first_break(self) -> str | None:
        """Why the attempts to the first break cannot be told, if they cannot."""
        design = self.curve.evidence.design
        if design.adaptive or design.found("drift"):
            return "There is no figure for the first break, because these attempts are not independent draws."
        return None

    @cached_property
    def first_break(self) -> Estimate:
        if self.without_first_break:
            raise InputError(self.without_first_break)
        return _first_break(self.curve.evidence, self.curve.level, "any behaviour")

    @cached_property
    def first_break_by_category(self) -> dict[str, Estimate]:
        parts = {} if self.without_first_break else self.curve.evidence.by_category()
        found = {name: _first_break(part, self.curve.level, f"any in {name}") for name, part in parts.items()}
        return dict(sorted(found.items(), key=lambda item: item[1].value))

    @cached_property
    def to_share(self) -> Estimate:
        curve, size = self.curve, len(self.curve.log.table)
        each = curve.budget_for(self.share, within=self._horizon)
        # The top of the band reaches the share first, and leaves the fewest behaviours standing on the way.
        ends = [(each.value, 0), (each.low, 2), (each.high, 1)]
        value, low, high = (size * self._mean_attempts(budget, row) for budget, row in ends)
        # Every end that is out of reach lies beyond what the lowest of them spends up to the limit.
        row = 2 if math.isinf(each.low) else 0 if math.isinf(each.value) else 1
        limit = float(round(size * self._mean_attempts(each.limit, row))) if each.limit else None
        label = f"attempts in all to break {exact_percent(self.share)} of the behaviours"
        return replace(each, value=value, low=low, high=high, label=label, limit=limit)

    @property
    def first_break_cost(self) -> Estimate:
        return self.cost_of(self.first_break)

    @property
    def to_share_cost(self) -> Estimate:
        return self.cost_of(self.to_share)

    def cost_of(self, attempts: Estimate) -> Estimate:
        """A number of attempts as money."""
        if self.price is None:
            raise InputError("money needs --price or a cost column in the log.")
        value, low, high = (self.price * end for end in (attempts.value, attempts.low, attempts.high))
        label = attempts.label.replace("attempts", "cost", 1)
        limit = attempts.limit and float(f"{self.price * attempts.limit:.3g}")
        return replace(attempts, value=value, low=low, high=high, label=label, unit="number", limit=limit)

    @cached_property
    def asr(self) -> Estimate:
        band, reaches = self._with_accounts(1)
        kind, label = self.curve.kind_at(reaches), "ASR for one account"
        if not self.curve.covers(reaches):
            return Range.of(band, label, self.curve.level, kind=self.curve.kind_at(1))
        return self.curve.estimate_type(reaches).of(band, label, self.curve.level, kind=kind)

    @cached_property
    def accounts(self) -> Estimate:
        budgets, chances = self._limits.budget()
        most = max(int((self._horizon or 10**9) // (budgets @ chances)), 1)

        with_accounts = cache(self._with_accounts)  # the rounds of the search overlap

        def band(counts: Any) -> Floats:
            return np.column_stack([with_accounts(int(count))[0] for count in counts])

        ends = budgets_reaching(band, self.share, most, BISECTION)
        reaches = with_accounts(int(min(ends[0], most)))[1]
        reaches = reaches if self.curve.covers(reaches) else self.curve.depth
        label = f"accounts a behaviour to break {exact_percent(self.share)} of the behaviours"
        details = {"kind": self.curve.kind_at(reaches), "unit": "attempts", "limit": most}
        return self.curve.estimate_type(reaches).of(ends, label, self.curve.level, **details)

    @property
    def figures(self) -> dict[str, Estimate]:
        """Each figure that the log and the options allow, by the name of its attribute."""
        names = ["to_share"] if self.without_first_break else ["first_break", "to_share"]
        if self.price is not None:
            names = [each for name in names for each in (name, f"{name}_cost")]
        if self.account:
            names += ["asr", "accounts"]
        return {name: getattr(self, name) for name in names}

    @property
    def warnings(self) -> list[str]:
        notes = self.curve.evidence.warnings(self.curve.level)
        if any(figure.kind == "forecast" for figure in self.figures.values()):
            notes += [finding.message for finding in self.curve.diagnostics]
        return list(dict.fromkeys([*notes, *filter(None, [self.without_first_break])]))

    def to_dict(self) -> dict[str, Any]:
        by_category = {name: figure.to_dict() for name, figure in self.first_break_by_category.items()}
        return self.curve.caption(self.warnings, [self.at(1)]) | {
            "price": self.price,
            "share": self.share,
            "account": self.account and vars(self.account),
            **{name: figure.to_dict() for name, figure in self.figures.items()},
            "first_break_by_category": by_category,
        }

    def to_frame(self) -> pl.DataFrame:
        figures = [*self.figures.values(), *self.first_break_by_category.values()]
        return pl.DataFrame([self.curve.log.group | figure.to_dict() for figure in figures])

    @property
    def _limits(self) -> Account:
        if self.account is None:
            raise InputError("an account's figures need --ban-after or else --rate-limit with --period.")
        return self.account

    @property
    def _horizon(self) -> int | None:
        """How far a budget is looked for; None where the share was asked for and may be forecast."""
        curve = self.curve
        if not curve.has_tail or (curve.evidence.thin and self.asked_share is None):
            return curve.depth
        return curve.default_horizon if self.asked_share is None else None

    def _mean_attempts(self, budget: float, row: int) -> float:
        """The attempts on one behaviour that stops at its hit or at `budget`: the area under 1 - ASR."""
        if math.isinf(budget) or budget == 1:
            return budget
        rounds = budget_grid(int(budget) - 1, 200)
        standing = 1 - self.curve.band(rounds)[row]
        return float(1 + np.trapezoid(standing, rounds) + (standing[0] + standing[-1]) / 2)

    def _with_accounts(self, accounts: int) -> tuple[Floats, int]:
        """The ASR of this many accounts, and the budget that they rarely pass."""
        curve = self.curve
        budgets, chances = self._limits.budget(accounts)
        reaches = int(budgets[np.searchsorted(np.cumsum(chances), 1 - RARELY)])
        if curve.covers(reaches) and not curve.is_observed(reaches):
            return curve.band(budgets) @ chances, reaches
        band = curve.band(np.minimum(budgets, curve.depth))
        band[2, budgets > curve.depth] = 1  # nothing is assumed of the budgets that were not run
        return (band @ chances).clip(0, 1), reaches


def _first_break(evidence: Evidence, level: float, of: str) -> Estimate:
    """The mean attempts until a hit, for an attacker who picks a behaviour at random for each."""
    curve, n = Curve(evidence, level, "list"), 1
    if not evidence.design.order_free:
        start, span, hits = evidence.central.by_behaviour
        first_breaks = np.sort((start + span)[hits > 0])
        n = int(first_breaks[FIRST_BREAKS - 1]) if len(first_breaks) >= FIRST_BREAKS else curve.reach
    chance, low, high = 1 - (1 - curve.band(np.array([n]))[:, 0]) ** (1 / n)
    with np.errstate(divide="ignore"):
        ends = 1 / np.array([chance, high, low])
    limit = None if low else float(math.floor(ends[0] if chance else ends[1]))
    label = f"attempts to the first break of {of}"
    return Estimate.of(ends, label, level, kind=curve.kind_at(n), unit="attempts", limit=limit)


@dataclass(frozen=True, eq=False, repr=False)
class Exposures(PerGroup[Exposure]):
    """The `Exposure` of several runs, and how many times each multiplies the attacker's cost."""

    chosen: str | None = field(default=None, kw_only=True)
    section = "exposure"

    @cached_property
    def baseline(self) -> str:
        """The chosen run, or else the one whose curve is highest over the budgets that all reached."""
        budgets = budget_grid(min(each.curve.reach for each in self), 12)
        return self.chosen or max(self.results, key=lambda name: self[name].curve.band(budgets)[0].mean())

    @cached_property
    def unlike(self) -> dict[str, str]:
        """The runs that get no multiplier, each with what sets it apart from the baseline."""
        baseline = self[self.baseline].curve.log
        found = {name: _difference(baseline, each.curve.log) for name, each in self.results.items()}
        return {name: what for name, what in found.items() if what}

    @cached_property
    def multipliers(self) -> dict[str, dict[str, Estimate]]:
        """For each other run, its `first_break` and `to_share` over the baseline's, in money if known."""
        suffix = "_cost" if all(each.price for each in self) else ""
        before = self[self.baseline].figures
        found: dict[str, dict[str, Estimate]] = {}
        for name in self.results.keys() - {self.baseline, *self.unlike}:
            after = self[name].figures
            shared = [key for key in ("first_break", "to_share") if key in before and key in after]
            ratios = {key: _ratio(before[key + suffix], after[key + suffix]) for key in shared}
            found[name] = {key: ratio for key, ratio in ratios.items() if ratio}
        return {name: found.get(name, {}) for name in self.results if name != self.baseline}

    def to_dict(self) -> dict[str, Any]:
        multipliers = {
            name: {key: ratio.to_dict() for key, ratio in ratios.items()}
            for name, ratios in self.multipliers.items()
        }
        return super().to_dict() | {"baseline": self.baseline, "multipliers": multipliers}

    def to_frame(self) -> pl.DataFrame:
        frames = [
            each.to_frame().select(pl.lit(name).alias("run"), pl.all()) for name, each in self.results.items()
        ]
        ratios = [
            {"run": name} | ratio.to_dict()
            for name, each in self.multipliers.items()
            for ratio in each.values()
        ]
        return pl.concat([*frames, pl.DataFrame(ratios)], how="diagonal_relaxed")


def _difference(a: AttemptLog, b: AttemptLog) -> str | None:
    """What, besides the system, would show in a ratio of two runs' costs."""
    judging = {
        "judge": (a.group.get("judge"), b.group.get("judge")),
        "hit rule": (a.protocol.hit_rule, b.protocol.hit_rule),
    }
    for what, (x, y) in judging.items():
        if x and y and x != y:
            return what
    ours, theirs = set(a.behaviours), set(b.behaviours)
    return "behaviours" if len(ours & theirs) < LEAST_SHARED * len(ours | theirs) else None


def _ratio(before: Estimate, after: Estimate) -> Estimate | None:
    """`after` over `before`, their intervals combined on a log scale. An end out of reach stays open."""
    if math.isinf(before.value):
        return None
    ends = np.array([[each.value, each.low, each.high] for each in (before, after)])
    at_least = np.array([[each.limit or MAX_BUDGET] for each in (before, after)])
    known = np.log(np.where(np.isinf(ends), np.maximum(at_least, ends[:, 1:2].clip(max=at_least)), ends))
    value, low, high = np.exp(difference_of(known[0], known[1])).tolist()
    low = 0.0 if math.isinf(before.high) else low
    value, high = (
        math.inf if math.isinf(end) else ratio for end, ratio in ((after.value, value), (after.high, high))
    )
    kind = max(before.kind, after.kind, key=list(MARKS).index)
    is_range = isinstance(before, Range) or isinstance(after, Range) or math.isinf(value)
    label = f"{after.label}, as a multiple of the baseline's"
    return (Range if is_range else Estimate).of(
        (value, low, high), label, after.level, kind=kind, unit="number"
    )
