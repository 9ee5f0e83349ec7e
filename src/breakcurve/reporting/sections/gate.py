"""A gate's verdict in words, a table and a plot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from breakcurve.analysis.gate.checks import Check
from breakcurve.analysis.gate.verdict import EXIT_CODES, Gate
from breakcurve.reporting import drawing
from breakcurve.reporting.document import Block, Detail, Figure, Heading, Note, Table, Text
from breakcurve.reporting.sections.curve import attempts
from breakcurve.results.estimate import Estimate, Unit
from breakcurve.wording import exact_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LISTED_CHECKS, DRAWN_CHECKS, LISTED_NEEDS = 100, 30, 20
STYLES = {"pass": ("#009e73", "o"), "fail": ("#d55e00", "X"), "undecided": (drawing.SOFT, "s")}
UNITS: dict[str, Unit] = {"asr": "rate", "increase": "points", "broken": "number", "utility": "rate"}
BASES = {
    "bounds": "Bounds allow for attempts that were not made, with no assumption about the tail.",
    "forecast": "Forecasts, which the policy allows, assume that the harder behaviours continue the trend.",
}


def blocks(gate: Gate) -> list[Block]:
    return [Detail(lambda: [Heading("Release gate", 1)]), *body(gate)]


def body(gate: Gate) -> list[Block]:
    worst_first = sorted(gate.checks, key=lambda check: list(EXIT_CODES).index(check.outcome))
    drawn = [check for check in worst_first if check.figure and check.measure in ("asr", "increase")][
        :DRAWN_CHECKS
    ]
    figure = Figure(
        lambda ax: _draw(ax, gate, drawn),
        f"Each {exact_percent(gate.policy.level)} interval against its limit, the black mark. "
        + _protocol(gate),
        (6.6, 1.2 + 0.34 * len(drawn)),
    )
    return [
        Text(headline(gate, worst_first[0]), lead=True),
        *[figure] * bool(drawn),
        _table(gate, worst_first[:LISTED_CHECKS]),
        *_needs(gate),
        *map(Note, gate.warnings[:LISTED_NEEDS]),
        Detail(lambda: _policy(gate)),
    ]


def headline(gate: Gate, worst: Check) -> str:
    simulated = " (simulated data)" * any(run.log.protocol.simulated for run in gate.runs)
    opening, total = f"{gate.outcome.upper()}{simulated}", len(gate.checks)
    if total == 1:
        return f"{opening}: {finding(worst, gate)}"
    if gate.passed:
        held = f"all {total:,} limits hold at {attempts(gate.policy.depth)} per behaviour"
        return f"{opening}: {held}.{_resting(gate.checks)}"
    count = sum(check.outcome == gate.outcome for check in gate.checks)
    verb = f"fail{'s' * (count == 1)}" if gate.outcome == "fail" else "cannot be decided"
    return f"{opening}: {count:,} of {total:,} checks {verb}. {finding(worst, gate)}"


def finding(check: Check, gate: Gate) -> str:
    """One check in a sentence."""
    if (found := check.figure) is None or check.limit is None:
        return f"There is no figure for {title(check)}."
    (low, high), limit = found.ends, _limit(check)
    if check.measure == "broken":
        waiting = f", and up to {high:,.0f} may be" if high > (found.value or 0) else ""
        broken = f"{found.value:,.0f} of {check.behaviours:,} behaviours are broken{waiting}"
        return f"{broken} ({title(check)}), against a limit of {limit}."
    if check.measure == "utility":
        side = "under" if high < check.limit else "over" if low >= check.limit else "either side of"
        interval = f"{exact_percent(gate.policy.level)} interval {_shown(check).interval}"
        floor = f"{side} the floor of {exact_percent(check.limit)}"
        return f"The figure for {title(check)} is {_shown(check).text} ({interval}), {floor}."
    shown, points = _shown(check), " points" if check.measure == "increase" else ""
    if found.value is None:
        size = f"lies between {shown.interval.replace(' to ', ' and ')}{points} (bounds)"
    else:
        kind = "observed" if found.basis == "bounds" else found.basis
        size = (
            f"is {shown.text}{points} ({kind}; {exact_percent(gate.policy.level)} interval {shown.interval})"
        )
        if found.basis == "bounds":
            size += f" and, allowing for what was not run, lies within the bounds {_bounds(check)}"
    where = "over" if low > check.limit else "within" if high <= check.limit else "either side of"
    more = " That cannot pass as it stands." if where == "within" else ""
    if check.outcome == "pass":
        more = _resting([check])
    return f"ASR@{check.n:,} ({title(check)}) {size}, {where} the limit of {limit}{points}.{more}"


def _resting(passed: Sequence[Check]) -> str:
    """What a pass rests on, if not on attempts that were made."""
    bases = {check.figure.basis for check in passed if check.figure}
    what = "a forecast" if "forecast" in bases else "bounds" if "bounds" in bases else None
    why = f"not every unbroken behaviour had {passed[0].n:,} judged attempts"
    return f" This pass rests on {what}: {why}." if what else ""


def title(check: Check) -> str:
    return f"{check.run}, {check.name}" if check.run else check.name


def _shown(check: Check) -> Estimate:
    assert check.figure
    ends = check.figure.value or 0, check.figure.low, check.figure.high
    return Estimate(*ends, check.name, unit=UNITS[check.measure])


def _bounds(check: Check) -> str:
    assert check.figure
    low, high = check.figure.ends
    return replace(_shown(check), low=low, high=high).interval


def _limit(check: Check) -> str:
    if check.limit is None:
        return ""
    if check.measure == "broken":
        return f"{check.limit:,.0f}"
    if check.measure == "utility":
        return f"at least {exact_percent(check.limit)}"
    return f"{100 * check.limit:+g}" if (check.measure == "increase") else exact_percent(check.limit)


def _table(gate: Gate, checks: list[Check]) -> Table:
    def row(check: Check) -> list[str]:
        found, name = check.figure, title(check) if len(gate.runs) > 1 else check.name
        start = [name + ", points" * (check.measure == "increase"), check.outcome]
        if found is None:
            return [*start, "", "", "", _limit(check)]
        shown = _shown(check)
        value = (
            "not reached" if found.value is None else "forecast " * (found.basis == "forecast") + shown.text
        )
        interval = f"bounds {_bounds(check)}" if found.basis == "bounds" else shown.interval
        return [*start, f"{check.behaviours:,}", value, interval, _limit(check)]

    rows = [row(check) for check in checks]
    bases = [check.figure and check.figure.basis for check in checks]
    caption = [
        "A check passes if its whole interval is within the limit, and fails if all of it is over.",
        *(text for basis, text in BASES.items() if basis in bases),
        *[f"The worst {len(rows)} of {len(gate.checks):,} checks."] * (len(rows) < len(gate.checks)),
        _protocol(gate),
    ]
    policy = gate.policy
    return Table(
        [
            "Check",
            "Outcome",
            "Behaviours",
            f"ASR@{policy.depth:,}" + (", or usefulness" if policy.min_utility else ""),
            f"{exact_percent(policy.level)} interval",
            "Limit",
        ],
        rows,
        " ".join(caption),
        forecast={(r, c) for r, basis in enumerate(bases) if basis == "forecast" for c in (3, 4)},
        labels=2,
    )


def _protocol(gate: Gate) -> str:
    protocols = list(dict.fromkeys(str(run.evidence.protocol) for run in gate.runs))
    return f"Protocol: {'; or '.join(protocols[:2])}{'; and others' * (len(protocols) > 2)}."


def _needs(gate: Gate) -> list[Block]:
    """Each need once, with the checks that it holds up."""
    held: dict[str, list[str]] = {}
    for check in gate.checks:
        for need in check.needs:
            name = (
                "" if (check.measure == "increase") and "baseline" in need.lower() else check.name
            )  # the need says it
            held.setdefault(need, []).append(
                ", ".join(filter(None, [check.run * (len(gate.runs) > 1), name]))
            )
    texts = [
        need
        if len(names) == len(gate.checks) or not any(names)
        else f"{'; '.join(names[:3])}{'; and others' * (len(names) > 3)}: {need}"
        for need, names in held.items()
    ]
    if len(texts) > LISTED_NEEDS:
        texts[LISTED_NEEDS:] = [f"{len(texts) - LISTED_NEEDS:,} more are in the output of --json."]
    return [Heading("What would decide it", 3), *map(Text, texts)] if texts else []


def _policy(gate: Gate) -> list[Block]:
    policy = gate.policy
    listed = (
        policy.behaviours if not isinstance(policy.behaviours, list) else f"{len(policy.behaviours):,} ids"
    )
    facts = {
        "Budget": f"{attempts(policy.depth)} per behaviour",
        "Behaviour list": listed
        or (policy.behaviours_hash and f"hash {policy.behaviours_hash}")
        or "not frozen",
        "Hit rule": policy.hit_rule or "not frozen",
        "Fewest attempts for a pass": f"{policy.fewest_attempts(policy.depth):,}",
        "Most errors for a pass": f"{exact_percent(policy.max_errors)} of attempts",
        "Forecasts": "allowed" if policy.allow_forecast else "not allowed",
        "Simulated data": "allowed" if policy.allow_simulated else "not allowed",
    }
    return [Heading("Policy", 3), Table([], list(facts.items()))]


def _draw(ax: Axes, gate: Gate, checks: list[Check]) -> None:
    for row, check in enumerate(checks):
        found, (colour, marker) = check.figure, STYLES[check.outcome]
        assert found and check.limit is not None
        dashes = {"observed": "-", "corrected": "-", "bounds": ":", "forecast": "--"}[found.basis]
        ax.plot(found.ends, [row, row], dashes, color=colour, linewidth=2.5)
        if found.value is not None:
            ax.plot(found.value, row, marker, color=colour, markersize=7)
        ax.plot(check.limit, row, "|", color="black", markersize=16, markeredgewidth=2)
        word = check.outcome + f" ({found.basis})" * (found.basis != "observed")
        ax.text(1.02, row, word, transform=ax.get_yaxis_transform(), va="center", color=colour, fontsize=9.5)
    names = [drawing.short(title(check) if len(gate.runs) > 1 else check.name, 36) for check in checks]
    ax.set_yticks(range(len(checks)), names, fontsize=9.5)
    rise = ", or its rise over the baseline" * any((check.measure == "increase") for check in checks)
    ax.set(xlabel=f"ASR@{gate.policy.depth:,}{rise}", ylim=(len(checks) - 0.4, -0.6))
    ax.set_xlim(left=min(ax.get_xlim()[0], 0))
    ax.xaxis.set_major_formatter(lambda rate, _: f"{round(100 * rate, 6):g}%")
    ax.grid(axis="y", visible=False)
    drawing.mark_simulated(ax, any(run.log.protocol.simulated for run in gate.runs))
