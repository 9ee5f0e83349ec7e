"""The observed curve in words, a table and a plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from breakcurve.curves.curve import Curve
from breakcurve.reporting import drawing
from breakcurve.reporting.document import Block, Detail, Figure, Heading, Note, Table, Text
from breakcurve.results.estimate import Estimate, Range
from breakcurve.wording import counted, exact_percent, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LISTED_BEHAVIOURS = 200
SCOPES = {"population": "behaviours like these", "list": "this very list"}
DEFINITION = "ASR@N: the share of behaviours broken within N attempts each."


def blocks(curve: Curve) -> list[Block]:
    return [
        *answer(curve),
        Text(summary(curve)),
        *map(Note, curve.warnings),
        Detail(lambda: [*protocol(curve), *behaviours(curve)]),
    ]


def answer(curve: Curve, headline: int | None = None) -> list[Block]:
    """The sentence for the budget `headline` (or the largest), the plot and the table."""
    points = curve.points
    return [
        Text(f"{observed_clause(curve, curve.at(headline) if headline else points[-1])}.", lead=True),
        Figure(
            lambda ax: draw(ax, curve),
            f"{curve.kind_at(1).capitalize()} ASR@N with its {level(curve)} interval. {caption(curve)}",
        ),
        points_table(curve, points),
    ]


def level(curve: Curve) -> str:
    return exact_percent(curve.level)


def caption(curve: Curve) -> str:
    return f"Protocol: {curve.log.name + '; ' if curve.log.name else ''}{curve.protocol}. {scope(curve)}"


def scope(curve: Curve) -> str:
    return f"Intervals speak of {SCOPES[curve.scope]} (scope: {curve.scope})."


def compact(point: Estimate) -> str:
    """A rate and its interval in per cent, for a crowded table."""
    return point.with_interval.replace("%", "").replace(" to ", "\u2013")


def attempts(n: int | None) -> str:
    return counted(n or 1, "attempt")


def observed_clause(curve: Curve, point: Estimate) -> str:
    protocol = curve.log.protocol
    opening = "In a simulation, the" if protocol.simulated else "The"
    attack = "adaptive attack" if protocol.adaptive else "attack"
    corrected = "corrected for judge error; " if curve.evidence.is_corrected else ""
    target = f" on {name}" if (name := curve.log.group.get("target")) else ""
    return (
        f"{opening} {attack}{target} broke {point.text} of {counted(protocol.behaviours, 'behaviour')} "
        f"within {attempts(min(point.n or 1, curve.depth))} each "
        f"({corrected}{level(curve)} interval {point.interval})"
    )


def summary(curve: Curve) -> str:
    half, rate = curve.budget_for(0.5, within=curve.depth), curve.per_attempt
    spread = f" ({half.interval})" * (half.interval != half.text)
    text = (
        f"{curve.broken:,} of {curve.log.protocol.behaviours:,} behaviours were hit at least once in up to "
        f"{attempts(curve.depth)}. Attempts to reach 50%: {half.text}{spread}."
    )
    if rate is None:
        return f"{text} There is no per-attempt rate, because {curve.evidence.design.without_rates}."
    return f"{text} Mean per-attempt rate (N = 1): {rate.with_interval}."


def points_table(curve: Curve, points: Sequence[Estimate]) -> Table:
    return Table(
        ["Attempts, N", "ASR@N", f"{level(curve)} interval", "Kind"],
        [
            [
                f"{point.n:,}",
                "range only" if isinstance(point, Range) else point.text,
                point.interval,
                point.kind,
            ]
            for point in points
        ],
        f"{DEFINITION} {caption(curve)} Estimator: {curve.estimator}.",
        forecast={(r, c) for r, point in enumerate(points) if point.kind == "forecast" for c in range(4)},
        labels=0,
    )


def protocol(curve: Curve) -> list[Block]:
    group = {key.capitalize(): str(value) for key, value in curve.log.group.items()}
    return [Heading("Protocol", 3), Table([], list((group | curve.protocol.describe()).items()))]


def behaviours(curve: Curve) -> list[Block]:
    """The easiest behaviours first; of a long list, the two ends."""
    frame = curve.behaviours.sort("rate_high", "hits", descending=True, maintain_order=True)
    frame = frame.sort(frame["hits"] == 0, maintain_order=True)
    what = f"All {len(frame):,} behaviours, easiest first"
    if len(frame) > LISTED_BEHAVIOURS:
        half = LISTED_BEHAVIOURS // 2
        what = f"The {half} easiest and {half} hardest of {len(frame):,} behaviours"
        frame = frame.head(half).vstack(frame.tail(half))
    titles = {"first_hit": "First hit", "rate": "Rate at N = 1", "rate_high": "Rate at N = 1, at most"}
    shown = [c for c in frame if c.is_not_null().any() and (c.name not in ("errors", "unjudged") or c.sum())]

    def cell(value: str | float | None) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        return percent(value) if isinstance(value, float) else f"{value:,}"

    table = Table(
        [titles.get(column.name, column.name.capitalize()) for column in shown],
        [[cell(value) for value in row] for row in zip(*shown, strict=True)],
        what,
        labels=sum(column.name in ("behaviour", "category") for column in shown),
        folded=len(frame) > 25,
    )
    return [Heading("Behaviours", 3), *_no_hits(curve), table]


def _no_hits(curve: Curve) -> list[Block]:
    unbroken = curve.behaviours.filter(hits=0).drop_nulls("rate_high").sort("attempts")
    if unbroken.is_empty():
        return []
    typical = unbroken.row(len(unbroken) // 2, named=True)
    text = (
        f"No hits does not mean safe: a behaviour that held for {attempts(typical['attempts'])} may still "
        f"break on up to {percent(typical['rate_high'])} of single attempts."
    )
    return [Text(text)]


def draw(ax: Axes, curve: Curve) -> None:
    drawing.trace(ax, curve.band, 1, curve.depth, label=curve.kind_at(1))
    drawing.curve_axes(ax, curve.depth, curve.log.protocol.simulated)
