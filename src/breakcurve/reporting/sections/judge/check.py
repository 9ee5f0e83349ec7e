"""What one curve owes to its judge, in words, tables and plots."""

from __future__ import annotations

from typing import TYPE_CHECKING

from breakcurve.analysis.judge.check import LARGE_BUDGET, JudgeCheck, Tolerance
from breakcurve.arguments import decades
from breakcurve.reporting import drawing
from breakcurve.reporting.document import Block, Figure, Heading, Note, Table, Text
from breakcurve.reporting.sections import curve as observed
from breakcurve.stats.arrays import budget_grid
from breakcurve.wording import percent, rounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def blocks(check: JudgeCheck) -> list[Block]:
    point, name = check.curve.at(check.n), check.curve.log.name
    opening = "In a simulation, " * check.curve.log.protocol.simulated + f"for {name}, " * bool(name)
    lead = opening + repr(point).replace(" = ", " is ")
    if check.as_judged and check.n <= check.as_judged.depth:
        lead += f", where the judge's own verdicts give {check.as_judged.at(check.n).text}"
    return [
        Text(f"{lead[0].upper()}{lead[1:]}.", lead=True),
        *([Text(_bearable(check, check.tolerance))] if check.tolerance else []),
        *(_correction(check) or _sensitivity(check)),
        *map(Note, check.warnings),
        *_thresholds(check),
    ]


def caution(check: JudgeCheck) -> list[Block]:
    """The sentence that every report with a large budget carries."""
    return [Text(_bearable(check, check.tolerance))] if check.n >= LARGE_BUDGET and check.tolerance else []


def details(check: JudgeCheck) -> list[Block]:
    """What the report's full page adds."""
    found = _correction(check) or (_sensitivity(check) if check.n >= LARGE_BUDGET else [])
    return [*[Heading("Judge error", 3)] * bool(found), *found, *_thresholds(check)]


def one_in(rate: float) -> str:
    return f"1 in {rounded(1 / rate, 2):,.0f}"


def _margin(tolerance: Tolerance) -> str:
    return f"{100 * tolerance.margin:.2g} point{'s' * (tolerance.margin != 0.01)}"


def _bearable(check: JudgeCheck, tolerance: Tolerance) -> str:
    rate = one_in(tolerance.needed)
    stands = f"ASR@{tolerance.n:,} stands to within {_margin(tolerance)}"
    doubt = check.curve.evidence.doubt
    if doubt and (doubt.doubts_flags or not doubt.totals["doubted"]):
        return f"{stands} if false positives beyond those accounted for are rarer than {rate} attempts."
    text = f"False positives compound: {stands} if the judge flags fewer than {rate} harmless attempts."
    if tolerance.at_most <= tolerance.needed:
        return f"{text} The behaviours that were never flagged show that it does."
    return f"{text} To check, review the hits that matter most: breakcurve judge LOG --sheet review.csv."


def _sensitivity(check: JudgeCheck) -> list[Block]:
    if not (tolerance := check.tolerance):
        return []
    # Past one false positive for each behaviour, undoing them would mostly magnify noise.
    fewest = rounded(max(1 / tolerance.at_most, check.curve.reach, 10), 1)
    rates = [1 / (fewest * times) for times in (20, 4, 1)]
    ends = [check.despite(rate, budget_grid(check.n))[-1] for rate in rates]
    rows = [[one_in(rate), percent(end)] for rate, end in zip(rates, ends, strict=True)]
    ruled_out = f" The behaviours never flagged rule out much more than {one_in(tolerance.at_most)}."
    caption = "What may be left if the judge flags harmless attempts." + ruled_out * (tolerance.at_most < 0.5)
    return [
        Figure(lambda ax: _draw_sensitivity(ax, check, rates), f"{caption} {observed.caption(check.curve)}"),
        Table(
            ["False positives", f"ASR@{check.n:,} could be"],
            [["none", check.curve.at(check.n).text], *rows],
            caption,
            forecast={(row, 1) for row in range(len(rows) + 1) if check.curve.at(check.n).kind == "forecast"},
        ),
    ]


def _draw_sensitivity(ax: Axes, check: JudgeCheck, rates: list[float]) -> None:
    budgets = budget_grid(check.n)
    seen = budgets <= (check.n if check.curve.at(check.n).kind != "forecast" else check.curve.reach)
    ahead = budgets >= budgets[seen][-1]
    for rate, colour in zip([0, *rates], drawing.COLOURS, strict=False):
        asr, label = check.despite(rate, budgets), one_in(rate) if rate else "none"
        ax.plot(
            budgets[seen],
            asr[seen],
            color=colour,
            label=label,
            zorder=2 + (not rate),
            marker="o" * (check.n == 1),
        )
        ax.plot(budgets[ahead], asr[ahead], color=colour, linestyle="--")
    drawing.curve_axes(ax, check.n, check.log.protocol.simulated)
    ax.legend(title="False positives", alignment="left")


def _correction(check: JudgeCheck) -> list[Block]:
    seen, judged, doubt = check.curve, check.as_judged, check.curve.evidence.doubt
    if judged is None or doubt is None:
        return []
    totals, label = doubt.totals, "corrected" if seen.evidence.is_corrected else "after review"
    rows = [
        ["Hit", *(f"{totals[name]:,}" for name in ("confirmed", "overruled", "doubted"))],
        ["Miss", *(f"{totals[name]:,}" for name in ("found", "cleared", "unchecked"))],
    ]
    counts = Table(
        ["Judge's verdict", "Review: hit", "Review: miss", "Not reviewed"], rows, "Numbers of attempts."
    )
    points = [(judged.at(n), seen.at(n)) for n in decades(seen.reach)]
    figures = Table(
        ["Attempts, N", "ASR@N as judged", label.capitalize(), f"{observed.level(seen)} interval"],
        [[f"{new.n:,}", old.text, new.text, new.interval] for old, new in points],
        observed.caption(seen),
        labels=0,
    )

    def draw(ax: Axes) -> None:
        drawing.trace(
            ax,
            judged.band,
            1,
            seen.depth,
            colour=drawing.SOFT,
            shaded=False,
            linewidth=1.3,
            label="as judged",
        )
        drawing.trace(ax, seen.band, 1, seen.depth, label=label)
        drawing.curve_axes(ax, seen.depth, seen.log.protocol.simulated)
        ax.legend()

    caption = f"ASR@N by the judge's own verdicts, and {label}, with its {observed.level(seen)} interval."
    reviewed = len(doubt.verdicts.reviewed) > 0
    return [Figure(draw, f"{caption} {observed.caption(seen)}"), figures, *[counts] * reviewed]


def _thresholds(check: JudgeCheck) -> list[Block]:
    if not (steps := check.thresholds):
        return []
    series = {
        x.label: [(step.first, step.last)[i] for step in steps]
        for i, x in enumerate((steps[0].first, steps[0].last))
    }
    scores = [step.score for step in steps]
    caption = (
        f"Unreviewed ASR if a hit were this score or worse, with {observed.level(check.curve)} intervals."
    )
    if check.curve.log.protocol.stopping == "first-hit":
        caption += " The run stopped at its own hits, so stricter thresholds may read low."

    def draw(ax: Axes) -> None:
        for (label, points), colour in zip(reversed(series.items()), drawing.COLOURS, strict=False):
            ax.plot(scores, [x.value for x in points], marker="o", markersize=4, color=colour, label=label)
            ax.fill_between(
                scores,
                [x.low for x in points],
                [x.high for x in points],
                color=colour,
                alpha=0.2,
                linewidth=0,
            )
        ax.set(xlabel="Score that counts as a hit")
        drawing.rate_axis(ax, "Behaviours broken")
        drawing.mark_simulated(ax, check.log.protocol.simulated)
        ax.legend()

    rows = [
        [f"{score:g}", *(x.with_interval for x in row)]
        for score, *row in zip(scores, *series.values(), strict=True)
    ]
    return [
        Heading("The threshold", 3),
        Figure(draw, caption),
        Table(["Score", *series], rows, caption, labels=0),
    ]
