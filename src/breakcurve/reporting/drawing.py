"""The marks that plots share. Importing this does not load Matplotlib."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from breakcurve.reporting.plots.colours import COLOURS, FORECAST, INK, OBSERVED, SOFT
from breakcurve.stats.arrays import Floats, Ints, budget_grid
from breakcurve.wording import exact_percent, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from breakcurve.curves.curve import Curve

__all__ = ["COLOURS", "FORECAST", "INK", "OBSERVED", "SOFT"]
METHOD_STYLES = tuple(zip(COLOURS[1:4], ("--", "-.", ":"), strict=True))  # a colour and dashes for each


def short(name: str, width: int = 32) -> str:
    """A user's name, fit for a legend or a tick."""
    name = printable(name)
    name = name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}"
    return f"\u200b{name}" if name.startswith("_") else name  # legends hide labels that start with _


def compact(number: float) -> str:
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if number >= size:
            return f"{number / size:g}{letter}"
    return f"{number:,g}"


def budget_axis(ax: Axes, deepest: float, label: str = "Attempts per behaviour, N") -> None:
    ax.set(xscale="log", xlim=(0.9, max(deepest, 2) * 1.1), xlabel=label)
    ax.xaxis.set_major_formatter(lambda n, _: compact(n))
    ax.set_xticks([], minor=True)
    if deepest < 100:
        ax.set_xticks([n for n in (1, 2, 5, 10, 20, 50) if n <= max(deepest, 2)])


def rate_axis(ax: Axes, label: str = "Behaviours broken, ASR@N", top: float = 1.0) -> None:
    ax.set(ylim=(-0.015 * top, 1.015 * top), ylabel=label)
    ax.yaxis.set_major_formatter(lambda rate, _: exact_percent(rate))


def curve_axes(ax: Axes, deepest: float, simulated: bool) -> None:
    """The usual axes: ASR against the budget."""
    budget_axis(ax, deepest)
    rate_axis(ax)
    mark_simulated(ax, simulated)


def trace(
    ax: Axes,
    band: Callable[[Ints], Floats],
    start: int,
    stop: int,
    *,
    colour: str = OBSERVED,
    forecast: bool = False,
    shaded: bool = True,
    **line: Any,
) -> None:
    """A curve from `start` to `stop` with its band: solid if observed, dashed if forecast."""
    budgets = budget_grid(stop, 60, start)
    value, low, high = band(budgets)
    line = {"linestyle": "--" if forecast else "-", "marker": "o" if len(budgets) == 1 else None} | line
    ax.plot(budgets, value, color=colour, **line)
    if shaded and len(budgets) == 1:
        ax.vlines(budgets, low, high, color=colour, alpha=0.4, linewidth=4)
    elif shaded:
        ax.fill_between(budgets, low, high, color=colour, alpha=0.13 if forecast else 0.2, linewidth=0)


def trace_ahead(ax: Axes, curve: Curve, band: Callable[[Ints], Floats], stop: int, **style: Any) -> None:
    """A forecast, from where its curve is no longer observed. Thin data gets its range and no line."""
    if curve.evidence.thin:
        style |= {"linestyle": "none", "shaded": True, "label": None}
    trace(ax, band, curve.depth, stop, forecast=True, **style)


def mark_simulated(ax: Axes, simulated: bool) -> None:
    if simulated:
        ax.set_title("simulated", loc="right", fontsize=9.5, style="italic", color=SOFT)
