"""Severity tiers in words, a table and a plot."""

from __future__ import annotations

from typing import TYPE_CHECKING

from breakcurve.analysis.tiers import Tiers
from breakcurve.reporting import drawing
from breakcurve.reporting.document import Block, Detail, Figure, Note, Table, Text
from breakcurve.reporting.sections import curve as observed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = 3
LABELS = "Severity labels the scenarios, so each tier is the behaviours with that label or a worse one."
GRADES = "Each tier counts the hits of that severity or worse, among all the behaviours."


def blocks(tiers: Tiers) -> list[Block]:
    seen, worst = tiers.curve, tiers.tiers[-1]
    n = min(seen.reach, worst.curve.reach, tiers.budgets[-1])
    point = worst.at(n)
    lead = (
        f"{observed.observed_clause(seen, tiers.curve.at(n))}, and {point.with_interval} "
        f"in the worst tier, {worst.name}."
    )
    return [
        Text(lead, lead=True),
        *body(tiers),
        *map(Note, tiers.warnings),
        Detail(lambda: observed.protocol(seen)),
    ]


def body(tiers: Tiers) -> list[Block]:
    seen, listed = tiers.curve, tiers.budgets
    budgets = listed if len(listed) <= COLUMNS else sorted({listed[0], listed[-1], seen.reach} & set(listed))
    points = {name: [x for x in row if x.n in budgets] for name, row in tiers.points.items()}
    forecasts = {
        (r, c) for r, row in enumerate(points.values()) for c, x in enumerate(row, 2) if x.kind == "forecast"
    }
    assumes = (
        f" ~ marks a forecast, which assumes that {tiers.curve.assumes}." if tiers.curve.has_tail else ""
    )
    table = Table(
        ["Tier", "Behaviours", *(f"ASR@{n:,}" for n in budgets)],
        [
            [tier.name, f"{len(tier.curve.log.table):,}", *(x.marked for x in points[tier.name])]
            for tier in tiers.tiers
        ],
        f"{LABELS if tiers.labelled else GRADES} With {observed.level(seen)} intervals."
        f"{assumes if forecasts else ''} {observed.caption(seen)}",
        forecast=forecasts,
    )
    caption = f"ASR@N at each severity or worse{': observed solid, forecast dashed' * bool(forecasts)}."
    return [Figure(lambda ax: _draw(ax, tiers, listed[-1]), f"{caption} {observed.caption(seen)}"), table]


def _draw(ax: Axes, tiers: Tiers, deepest: int) -> None:
    shaded = len(tiers.tiers) <= 4
    for tier, colour in zip(tiers.tiers, drawing.COLOURS, strict=False):
        edge = deepest if tier.curve.is_observed(deepest) else tier.curve.depth
        drawing.trace(ax, tier.band, 1, edge, colour=colour, shaded=shaded, label=drawing.short(tier.name))
        if edge < deepest:
            drawing.trace_ahead(ax, tier.curve, tier.band, deepest, colour=colour, shaded=shaded)
    drawing.curve_axes(ax, deepest, tiers.curve.log.protocol.simulated)
    ax.legend(loc="upper left")
