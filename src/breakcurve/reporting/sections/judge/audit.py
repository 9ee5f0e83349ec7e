"""A log's judges: how far they agree, then what each curve owes to its own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from breakcurve.analysis.judge.agreement import Agreement
from breakcurve.analysis.judge.audit import Audit
from breakcurve.analysis.judge.check import LARGE_BUDGET, JudgeCheck
from breakcurve.reporting import document, drawing
from breakcurve.reporting.document import IN_FULL, Block, Detail, Figure, Heading, Table, Text
from breakcurve.reporting.sections import curve as observed
from breakcurve.reporting.sections.judge.check import one_in
from breakcurve.wording import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def blocks(audit: Audit) -> list[Block]:
    checks = audit.checks
    if len(checks) == 1:
        return document.blocks(checks)
    rows = [
        [
            name,
            f"{point.n:,}",
            point.marked,
            _bearable(check),
        ]
        for name, check in checks.results.items()
        for point in [check.curve.at(check.n)]
    ]
    caption = "The last column is the false-positive rate that would move the figure by up to a point."
    table = Table(
        ["Run", "N", "ASR@N", "Stands up to"], rows, caption + " ~ marks a forecast." * ("~" in str(rows))
    )
    between = [block for each in audit.agreements[:IN_FULL] for block in agreement(each)]
    more = Text("For more on one of these, pick it with --where.")
    each = Detail(lambda: document.blocks(checks)) if len(checks) <= IN_FULL else more
    return [*between, Heading("False positives", 3), table, each]


def across(checks: Iterable[JudgeCheck]) -> list[Block]:
    """The sentence on false positives, for a report of several curves."""
    found = [check.tolerance for check in checks if check.n >= LARGE_BUDGET and check.tolerance]
    if not found:
        return []
    tightest = min(found, key=lambda tolerance: tolerance.needed)
    text = (
        f"False positives compound: every ASR@{tightest.n:,} here stands to within a point if the judge "
        f"flags fewer than {one_in(tightest.needed)} harmless attempts."
    )
    return [Text(text)]


def agreement(judges: Agreement) -> list[Block]:
    first = next(iter(judges.curves.values()))
    ranked = sorted(judges.points.items(), key=lambda item: item[1][-1].value)
    (mildest, (*_, least)), (harshest, (*_, most)) = ranked[0], ranked[-1]
    run = " / ".join(str(value) for value in judges.run.values() if value is not None)
    text = (
        f"{'In a simulation, the' if first.log.protocol.simulated else 'The'} choice of judge takes "
        f"{least.label}{f' for {run}' if run else ''} from {least.text} ({mildest}) "
        f"to {most.text} ({harshest})."
    )
    if len(judges.pairings) == 1 and (pair := judges.pairings[0]).on_hits is not None:
        text += f" They agree on {percent(pair.agreement)} of attempts, "
        text += f"and on {percent(pair.on_hits)} of those that either flagged."
    caption = f"Each judge's own verdicts, on the {len(first.log.hits):,} behaviours that they share."
    rates = Table(
        ["Judge", *(point.label for point in ranked[0][1])],
        [[judge, *(x.with_interval for x in points)] for judge, points in judges.points.items()],
        f"{caption} Observed, with {observed.level(first)} intervals.",
    )
    pairs = Table(
        ["Judge A", "Judge B", "Both", "A only", "B only", "Neither", "Agree", "Kappa"],
        [
            [
                x.a,
                x.b,
                *(f"{count:,}" for count in (x.both, x.only_a, x.only_b, x.neither)),
                percent(x.agreement),
                "" if x.kappa is None else f"{x.kappa:.2f}",
            ]
            for x in judges.pairings
        ],
        "The attempts that both judged, by who called them hits.",
        labels=2,
    )
    plot = Figure(lambda ax: _draw(ax, judges), f"{caption} Protocol: {first.log.protocol}.")
    return [Heading("The judges", 3), Text(text), plot, rates, *[pairs] * bool(judges.pairings)]


def _bearable(check: JudgeCheck) -> str:
    return one_in(check.tolerance.needed) if check.tolerance else "any"


def _draw(ax: Axes, judges: Agreement) -> None:
    for (judge, seen), colour in zip(judges.curves.items(), drawing.COLOURS, strict=False):
        drawing.trace(
            ax,
            seen.band,
            1,
            judges.n,
            colour=colour,
            shaded=len(judges.curves) <= 3,
            label=drawing.short(judge),
        )
    drawing.curve_axes(ax, judges.n, any(seen.log.protocol.simulated for seen in judges.curves.values()))
    ax.legend()
