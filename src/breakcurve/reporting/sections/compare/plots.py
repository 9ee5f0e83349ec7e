"""The plots of a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from breakcurve.analysis.compare.pair import Pair
from breakcurve.analysis.compare.side import Side
from breakcurve.analysis.compare.spend import amount, figure
from breakcurve.analysis.compare.union import AnyOf
from breakcurve.reporting import drawing
from breakcurve.results.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DRAWN_PAIRS = 40


def draw_difference(ax: Axes, pair: Pair, deepest: int) -> None:
    edge = deepest if pair.is_observed(deepest) else pair.depth
    ax.axhline(0, color=drawing.INK, linewidth=1)
    drawing.trace(ax, pair.band, pair.first, edge, label="observed")
    if deepest > edge:
        drawing.trace(ax, pair.band, edge, deepest, colour=drawing.FORECAST, forecast=True, label="forecast")
    for crossing in pair.crossings:
        at, low, high = (
            pair.a.steps(min(x, pair.in_units(deepest)))
            for x in (crossing.value, crossing.low, crossing.high)
        )
        if crossing.value <= pair.in_units(deepest):
            label = "crossing" if crossing.established else "possible crossing"
            ax.plot([low, high], [0, 0], color=drawing.INK, linewidth=3, solid_capstyle="butt")
            ax.plot(
                at,
                0,
                "o",
                color=drawing.INK,
                markerfacecolor=None if crossing.established else "white",
                label=label,
            )
    _budget_axis(ax, pair.a, pair.first, deepest)
    ax.margins(y=0.14)
    ax.set_ylabel("Difference in ASR, points")
    ax.yaxis.set_major_formatter(_points)
    for side, height, align in ((pair.b, 0.98, "top"), (pair.a, 0.02, "bottom")):
        label = f"higher ASR under {drawing.short(side.name)}"
        ax.text(0.015, height, label, transform=ax.transAxes, va=align, fontsize=9, color=drawing.SOFT)
    if deepest > edge or pair.crossings:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)
    drawing.mark_simulated(ax, pair.a.log.protocol.simulated or pair.b.log.protocol.simulated)


def draw_curves(
    ax: Axes, names: list[str], sides: Sequence[Side], first: int, deepest: int, union: AnyOf | None = None
) -> None:
    for side in sides:
        colour = _colour(side, names)
        edge = deepest if side.is_observed(deepest) else side.curve.depth
        drawing.trace(
            ax, side.curve.band, first, edge, colour=colour, shaded=not union, label=drawing.short(side.name)
        )
        if deepest > edge:
            drawing.trace_ahead(ax, side.curve, side.band, deepest, colour=colour)
    if union:
        drawing.trace(ax, union.band, first, deepest, colour=drawing.INK, zorder=1, label="any of these")
    _budget_axis(ax, sides[0], first, deepest)
    drawing.rate_axis(ax, "Behaviours broken, ASR")
    drawing.mark_simulated(ax, any(side.log.protocol.simulated for side in sides))
    ax.legend()


def draw_overview(ax: Axes, names: list[str], pairs: Sequence[Pair], points: Sequence[Estimate]) -> None:
    """Each pair's difference as a dot and a bar; of very many, the largest."""
    shown = sorted(zip(pairs, points, strict=True), key=lambda both: -abs(both[1].value))[:DRAWN_PAIRS]
    shown.sort(key=lambda both: both[1].value)
    ax.axvline(0, color=drawing.INK, linewidth=1)
    for row, (pair, point) in enumerate(shown):
        colour, ahead = _colour(pair.b, names), point.kind == "forecast"
        ax.plot([point.low, point.high], [row, row], "--" if ahead else "-", color=colour)
        ax.plot(point.value, row, "o", color=colour, markerfacecolor="white" if ahead else colour)
    budgets = {point.n or 0 for _, point in shown}
    labels = [
        drawing.short(pair.b.name) + f" at {figure(point.n or 0)}" * (len(budgets) > 1)
        for pair, point in shown
    ]
    baselines = {pair.a.name for pair in pairs}
    baseline = drawing.short(baselines.pop(), 24) if len(baselines) == 1 else "its baseline"
    where = amount(min(budgets), pairs[0].axis) if len(budgets) == 1 else f"these {pairs[0].axis}"
    ax.set_yticks(range(len(shown)), labels, fontsize=9)
    ax.set(xlabel=f"Difference in ASR at {where}\nfrom {baseline}, points", ylim=(-0.6, len(shown) - 0.4))
    ax.xaxis.set_major_formatter(_points)
    ax.grid(axis="y", visible=False)
    drawing.mark_simulated(ax, any(pair.b.log.protocol.simulated for pair in pairs))


def _colour(side: Side, names: list[str]) -> str:
    """By the run's place in the logs, whichever is the baseline."""
    return drawing.COLOURS[names.index(side.name) % len(drawing.COLOURS)]


def _points(difference: float, _: object) -> str:
    return f"{round(100 * difference, 6):+g}" if abs(difference) > 1e-9 else "0"


def _budget_axis(ax: Axes, side: Side, first: int, deepest: int) -> None:
    drawing.budget_axis(ax, deepest, f"{side.axis.capitalize()} per behaviour")
    ax.set_xlim(left=0.9 * first)
    ax.xaxis.set_major_formatter(lambda steps, _: drawing.compact(side.in_units(steps)))
