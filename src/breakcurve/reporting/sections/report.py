"""One group's part of the report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from breakcurve.analysis.report import Report
from breakcurve.curves.curve import Curve
from breakcurve.reporting import drawing
from breakcurve.reporting.document import Block, Detail, Figure, Heading, Note, Table, Text
from breakcurve.reporting.sections import backtest, forecast, tiers, utility
from breakcurve.reporting.sections import curve as observed
from breakcurve.reporting.sections.judge import audit as judge
from breakcurve.reporting.sections.judge import check as judge_check

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LISTED_CATEGORIES = 50


def blocks(report: Report) -> list[Block]:
    seen = report.curve
    fit = seen if seen.has_tail else None
    return [
        *(forecast.answer(fit, report.headline) if fit else observed.answer(seen, report.headline)),
        Text(observed.summary(seen)),
        *utility.sentences(report.usefulness),
        *judge_check.caution(report.judge),
        *map(Note, report.warnings),
        *([Heading("Severity", 3), *tiers.body(report.severity)] if report.severity else []),
        Detail(lambda: forecast.details(fit) if fit else []),
        Detail(lambda: backtest.details(report.backtest) if report.backtest else []),
        Detail(lambda: judge_check.details(report.judge)),
        Detail(lambda: judge.agreement(report.judges) if report.judges else []),
        Detail(lambda: [*observed.protocol(seen), *difficulty(seen), *categories(report)]),
        Detail(lambda: observed.behaviours(seen)),
    ]


def categories(report: Report) -> list[Block]:
    if not report.categories:
        return []
    points = {name: part.at(min(report.curve.reach, part.depth)) for name, part in report.categories.items()}
    worst_first = sorted(points.items(), key=lambda item: -item[1].value)
    rows = [
        [
            name,
            f"{report.categories[name].log.protocol.behaviours:,}",
            f"{point.n:,}",
            point.text,
            point.interval,
        ]
        for name, point in worst_first[:LISTED_CATEGORIES]
    ]
    columns = ["Category", "Behaviours", "N", "ASR@N", f"{observed.level(report.curve)} interval"]
    cut = f" The highest {len(rows)} of {len(points):,}." * (len(points) > len(rows))
    return [
        Heading("Categories", 3),
        Table(columns, rows, f"{report.curve.kind_at(1).capitalize()}.{cut} --by category forecasts each."),
    ]


def difficulty(curve: Curve) -> list[Block]:
    if curve.depth < 2 or not curve.broken:
        return []
    how = "attempts per hit" if curve.evidence.central.windows.order_free else "the attempt of the first hit"
    caption = f"Behaviours by {how}. Those on the right were not broken, which is not to say unbreakable."
    return [
        Heading("Spread of difficulty", 3),
        Figure(lambda ax: _draw_difficulty(ax, curve), caption, (6.2, 2.8)),
    ]


def _draw_difficulty(ax: Axes, curve: Curve) -> None:
    windows = curve.evidence.central.windows
    broken = windows.hits > 0
    cost = (windows.start[broken] + windows.span[broken] / windows.hits[broken]).round()
    tops = np.array([top for power in range(13) for top in (10**power, 3 * 10**power)])
    tops = tops[: np.searchsorted(tops, cost.max()) + 1]
    heights = np.bincount(np.searchsorted(tops, cost), windows.counts[broken], len(tops))
    labels = [f"≤{top // 1000}k" if top >= 1000 else f"≤{top}" for top in tops]
    ax.bar_label(ax.bar(["1", *labels[1:]], heights, color=drawing.OBSERVED), fmt="{:,.0f}")
    rest = ax.bar(
        ["no hit"], windows.counts[~broken].sum(), color="white", edgecolor=drawing.SOFT, hatch="///"
    )
    ax.bar_label(rest, fmt="{:,.0f}")
    ax.set(
        xlabel="Attempts per hit" if windows.order_free else "Attempts to the first hit", ylabel="Behaviours"
    )
    ax.locator_params(axis="y", integer=True)
    ax.grid(axis="x", visible=False)
    ax.margins(y=0.12)
    drawing.mark_simulated(ax, curve.log.protocol.simulated)
