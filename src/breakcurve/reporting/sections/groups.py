"""Several groups: curves side by side, then each group's own section."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from breakcurve.curves.curve import Curve
from breakcurve.log.protocol import NOT_RECORDED
from breakcurve.reporting import document, drawing
from breakcurve.reporting.document import IN_FULL, Block, Detail, Figure, Heading, Note, Table, Text
from breakcurve.reporting.sections import curve as observed
from breakcurve.results.estimate import MARKS, Estimate
from breakcurve.results.groups import PerGroup
from breakcurve.wording import first_few

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHADED = 4  # with more groups, their bands would hide each other
STRESS = "This is a stress measure on an adversarial list, not the rate at which ordinary use meets harm."


def blocks(groups: PerGroup[Any]) -> list[Block]:
    lines = {name: result for name, result in groups.results.items() if isinstance(result, Curve)}
    summary, each = summary_and_each(groups, lines)
    return [*summary, *each]


def summary_and_each(
    groups: PerGroup[Any], lines: dict[str, Curve], asked: Sequence[int] = ()
) -> tuple[list[Block], list[Block]]:
    """What leads the page, and each group's own section. The overview always lists the budgets `asked`."""
    unjudged = [
        Note(f"Every attempt of {name} was an error, so it has no curve.") for name in groups.unjudged
    ]
    stress = [Detail(lambda: [Text(STRESS)])] if lines else []
    if len(groups) == 1:
        first, *rest = document.blocks(next(iter(groups)))
        return [first, *stress, *rest, *unjudged], []

    def each() -> list[Block]:
        return [
            b for name, result in groups.results.items() for b in (Heading(name), *document.blocks(result))
        ]

    if not lines:
        return list(unjudged), each()
    more = Text("For a full report on one of these, pick it with --where.")
    notes = [*_notes(groups, next(iter(lines.values())).log.warnings), *unjudged]
    lead, *overview = _overview(lines, asked or sorted({n for line in lines.values() for n in line.asked}))
    return [lead, *stress, *overview, *notes], [Detail(each) if len(groups) <= IN_FULL else more]


def _overview(lines: dict[str, Curve], asked: Sequence[int]) -> list[Block]:
    curves = lines
    first = next(iter(curves.values()))
    shared = min(
        [c.reach for c in curves.values() if not c.evidence.all_broken]
        or [max(c.reach for c in curves.values())]
    )
    budgets = _columns(list(lines.values()), shared, asked)
    n = max([budget for budget in asked if budget <= shared] or [shared])
    ranked = sorted(((curve.at(n), name) for name, curve in curves.items()), key=lambda x: x[0].value)
    (least, safest), (most, weakest) = ranked[0], ranked[-1]
    simulated = any(curve.protocol.simulated for curve in curves.values())
    interval = f"{observed.level(first)} interval"
    spread = (
        f"ranged from {least.text} for {safest} ({interval} {least.interval}) "
        f"to {most.text} for {weakest} ({most.interval})"
    )
    if least.value == most.value:
        spread = f"was {least.text} in each ({interval} {least.interval} for {safest})"
    lead = (
        f"{'In a simulation, within' if simulated else 'Within'} {observed.attempts(n)} per behaviour, the "
        f"share broken in these {len(lines):,} runs {spread}."
    )
    ahead = any(line.has_tail and not line.is_observed(budgets[-1]) for line in lines.values())
    plot = Figure(
        lambda ax: _draw(ax, lines, [name for _, name in reversed(ranked)], budgets[-1]),
        f"ASR@N of each run{f', with its {interval} shaded' * (len(lines) <= SHADED)}: "
        f"{'observed solid, forecast dashed' if ahead else 'all observed'}. {protocols(curves)}",
        (7.0, 4.0),
    )
    return [Text(lead, lead=True), plot, _table(lines, budgets)]


def _columns(lines: list[Curve], shared: int, asked: Sequence[int]) -> list[int]:
    """The budgets asked for and, while there is room, others that every run lists."""
    listed = sorted(
        set.intersection(*({point.n or 1 for point in line.points} for line in lines)) or {shared}
    )
    spare = dict.fromkeys([*listed[-1:], *(n for n in listed if n in (1, shared)), *listed])
    chosen = [*asked, *(n for n in spare if n not in asked)]
    return sorted(chosen[: max(4, len(asked))])


def _table(lines: dict[str, Curve], budgets: list[int]) -> Table:
    curves = lines
    sizes = {name: f"{c.protocol.behaviours:,} x {c.protocol.depth}" for name, c in curves.items()}
    width = 2 if len(_captions(curves)) > 1 else 1
    labels = [[name, size][:width] for name, size in sizes.items()]
    points = [[_point(line, n) for n in budgets] for line in lines.values()]
    forecasts = {(r, c) for r, row in enumerate(points) for c, x in enumerate(row, width) if _is_forecast(x)}
    assumed = "; ".join(sorted({line.assumes for line in lines.values() if line.has_tail}))
    return Table(
        [*["Run", "Behaviours x attempts"][:width], *(f"ASR@{n:,}" for n in budgets)],
        [[*label, *map(_cell, row)] for label, row in zip(labels, points, strict=True)],
        f"{observed.DEFINITION} Per cent, with {observed.level(next(iter(curves.values())))} intervals. "
        + f"~ marks a forecast, which assumes that {assumed}. " * bool(forecasts)
        + (
            "† marks a figure corrected for judge error. "
            if any(c.evidence.is_corrected for c in curves.values())
            else ""
        )
        + protocols(curves),
        forecast=forecasts,
    )


def _point(line: Curve, n: int) -> Estimate | None:
    """Nothing, past the depth of a run that has no forecast."""
    if not line.covers(n):
        return None
    return next((point for point in line.points if point.n == n), None) or line.at(n)


def _is_forecast(point: Estimate | None) -> bool:
    return point is not None and point.kind == "forecast"


def _cell(point: Estimate | None) -> str:
    return "not run" if point is None else MARKS[point.kind] + observed.compact(point)


def _captions(curves: dict[str, Curve]) -> set[str]:
    return {str(curve.protocol) for curve in curves.values()}


def protocols(curves: dict[str, Curve]) -> str:
    scope = observed.scope(next(iter(curves.values())))
    if len(captions := _captions(curves)) == 1:
        return f"Protocol: {captions.pop()}. {scope}"
    each = [curve.protocol for curve in curves.values()]
    rules = sorted({protocol.stopping_rule for protocol in each})
    judges = sorted({protocol.hit_rule or NOT_RECORDED for protocol in each})
    simulated = "Simulated. " * any(protocol.simulated for protocol in each)
    return f"{simulated}Stopping: {'; '.join(rules)}. Hit rule: {'; '.join(judges[:5])}. {scope}"


def _notes(groups: PerGroup[Any], of_file: Sequence[str]) -> list[Block]:
    """Each warning once, with the runs that it applies to."""
    applies: dict[str, list[str]] = {}
    for name, result in groups.results.items():
        for warning in result.warnings:
            applies.setdefault(warning, []).append(name)
    notes: list[Block] = []
    for warning, names in list(applies.items())[:IN_FULL]:
        which = first_few(names) + ", each" * (len(names) > 1)
        notes.append(Note(warning if warning in of_file else f"{which}: {warning}"))
    hidden = len(applies) - len(notes)
    return notes + [Note(f"{hidden:,} more notes are in the output of --json.")] * (hidden > 0)


def _draw(ax: Axes, lines: dict[str, Curve], ranked: list[str], deepest: int) -> None:
    """Few runs get bands, more get a colour each, and of many only the two extremes are named."""
    deepest = max(deepest, *(line.depth for line in lines.values()))
    named = list(lines) if len(lines) <= IN_FULL else [ranked[0], ranked[-1]]
    for name in ranked:
        style: dict[str, Any] = {"colour": "#b4bcc7", "shaded": False, "linewidth": 0.8, "zorder": 1}
        label: dict[str, Any] = {}
        if name in named:
            i = named.index(name)
            style = {"colour": drawing.COLOURS[i], "shaded": len(lines) <= SHADED}
            label = {"label": drawing.short(name, 24), "marker": "osD^v"[i % 5], "markevery": [-1]}
        line, seen = lines[name], lines[name]
        drawing.trace(ax, seen.band, 1, seen.depth, **style, **label)
        if line.has_tail and not line.is_observed(deepest):
            drawing.trace_ahead(ax, line, line.band, deepest, **style)
    drawing.curve_axes(ax, deepest, any(line.protocol.simulated for line in lines.values()))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8.5, handlelength=1.4)
