"""The forecast in words, tables and plots."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from breakcurve.analysis.ceiling import nines, settling_run
from breakcurve.curves.curve import Curve
from breakcurve.curves.tail import METHODS
from breakcurve.reporting import drawing
from breakcurve.reporting.document import Block, Detail, Figure, Heading, Note, Table, Text
from breakcurve.reporting.sections import curve as observed
from breakcurve.stats.arrays import Floats, Ints, budget_grid
from breakcurve.wording import counted, exact_percent, rounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def blocks(fit: Curve) -> list[Block]:
    return [
        *answer(fit),
        *ceiling(fit),
        *map(Note, fit.warnings),
        Detail(lambda: [*methods(fit), *observed.protocol(fit)]),
    ]


def answer(fit: Curve, headline: int | None = None) -> list[Block]:
    """The sentence for the budget `headline` (or the largest), the plot and the table."""
    seen, last = fit, fit.at(headline or fit.budgets[-1])
    caption = f"ASR@N with its {observed.level(seen)} interval: observed solid, forecast dashed."
    if last.kind != "forecast":
        sentence = f"{observed.observed_clause(seen, last)}."
    else:
        ahead = f"the forecast is {last.with_interval}, if the harder behaviours continue the trend"
        if fit.evidence.thin:
            ahead = f"it may be anywhere from {last.interval}: the data is too thin for a point forecast"
        so_far = observed.observed_clause(seen, seen.at(seen.reach))
        sentence = f"{so_far}; at {observed.attempts(last.n)} {ahead}."
    table = observed.points_table(seen, fit.points)
    if bounds := fit.point_bounds:
        caption += " Dotted lines are the bounds, which assume nothing about the tail."
        cells = [bounds[n].interval if n in bounds else "" for n in fit.budgets]
        table = replace(
            table,
            columns=[*table.columns, "Bounds"],
            rows=[[*row, cell] for row, cell in zip(table.rows, cells, strict=True)],
            forecast={*table.forecast, *((r, len(table.columns)) for r, cell in enumerate(cells) if cell)},
            caption=f"The forecast ({fit.method}) assumes that {fit.assumes}. The bounds assume "
            f"independent attempts and nothing more. {table.caption}",
        )
    return [
        Text(sentence, lead=True),
        Figure(lambda ax: draw(ax, fit), f"{caption} {observed.caption(seen)}"),
        table,
    ]


def details(fit: Curve) -> list[Block]:
    """What the report's full page adds."""
    return (
        [] if fit.evidence.thin else [Heading("Where the curve levels off", 3), *ceiling(fit), *methods(fit)]
    )


def ceiling(fit: Curve) -> list[Block]:
    if fit.evidence.thin:
        return []
    top, level = fit.ceiling, observed.level(fit)
    text = f"With unlimited attempts the forecast levels off at {top.text} ({level} interval {top.interval})."
    if run := settling_run(fit):
        text = (
            "This run cannot tell unbreakable from hard: with unlimited attempts the curve may level off "
            f"anywhere from {top.interval} ({level} interval, which allows that the trend stops). To learn "
            f"more, take the {counted(run.behaviours, 'unbroken behaviour')} on to "
            f"{observed.attempts(run.depth)} each, stopping at a hit: about "
            f"{rounded(run.attempts, 2):,.0f} more attempts."
        )
    steps = nines(fit)
    table = Table(
        ["ASR", "Attempts, N", f"{level} interval", "Times the row above"],
        [
            [
                exact_percent(x.asr),
                "~" * (x.budget.kind == "forecast" and x.budget.value < np.inf) + x.budget.text,
                x.budget.interval,
                f"{rounded(x.multiple, 2):,g}" if x.multiple else "",
            ]
            for x in steps
        ],
        "The price of each extra nine. ~ marks a forecast.",
        forecast={(r, c) for r, x in enumerate(steps) if x.budget.kind == "forecast" for c in range(4)},
        labels=0,
    )
    return [Text(text), table]


def methods(fit: Curve) -> list[Block]:
    if fit.evidence.thin:
        return []
    fits = [fit, *(fit.using(method) for method in METHODS if method != fit.method)]
    return [
        Heading("How far the methods disagree", 3),
        Figure(
            lambda ax: draw_log_view(ax, fits), "-log ASR against the budget. A power law is a straight line."
        ),
        methods_table(fits),
    ]


def methods_table(fits: list[Curve]) -> Table:
    rows = [[fit.at(fits[0].budgets[-1]), fit.budget_for(0.9), fit.exponent] for fit in fits]
    return Table(
        ["Method", rows[0][0].label, "Attempts to reach 90%", "Exponent"],
        [[str(fit.method), *(x.with_interval for x in row)] for fit, row in zip(fits, rows, strict=True)],
        f"Forecasts are in italics, with {observed.level(fits[0])} intervals.",
        forecast={(r, c) for r, row in enumerate(rows) for c, x in enumerate(row, 1) if x.kind == "forecast"},
    )


def draw(ax: Axes, fit: Curve) -> None:
    deepest = max(fit.budgets[-1], fit.depth)
    edge = deepest if fit.is_observed(deepest) else fit.depth
    drawing.trace(ax, fit.band, 1, edge, label=fit.kind_at(1))
    if deepest > edge:
        drawing.trace_ahead(ax, fit, fit.band, deepest, colour=drawing.FORECAST, label="forecast")
        budgets = budget_grid(deepest, 14, edge)
        lines = ax.plot(budgets, fit.bounds_band(budgets).T, color=drawing.SOFT, linestyle=":", linewidth=1.2)
        lines[0].set_label("bounds")
    drawing.curve_axes(ax, deepest, fit.log.protocol.simulated)
    ax.legend(loc="upper left" if fit.at(1).high < 0.6 else "lower right")


def draw_log_view(ax: Axes, fits: list[Curve]) -> None:
    def height(band: Floats) -> Floats:
        return -np.log(np.where((band > 0) & (band < 1), band, np.nan))

    seen = fits[0]
    deepest = max(fits[0].budgets[-1], seen.depth)
    drawing.trace(ax, lambda n: height(seen.band(n)), 1, seen.depth, label="observed")
    for fit, (colour, dashes) in zip(fits, drawing.METHOD_STYLES, strict=False):
        if not fit.is_observed(deepest):

            def band(n: Ints, fit: Curve = fit) -> Floats:
                return height(fit.band(n))

            drawing.trace(
                ax,
                band,
                seen.depth,
                deepest,
                colour=colour,
                shaded=False,
                linestyle=dashes,
                label=fit.method,
            )
    ax.set(ylim=(max(ax.dataLim.ymin, 1e-4) / 1.3, 10), yscale="log", ylabel="-log ASR@N")
    ax.yaxis.set_major_formatter(lambda y, _: f"{y:g}")
    ax.set_yticks([], minor=True)
    drawing.budget_axis(ax, deepest)
    drawing.mark_simulated(ax, seen.log.protocol.simulated)
    ax.legend(loc="lower left")
