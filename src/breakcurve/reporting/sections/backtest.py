"""The backtest in words, a table and a plot."""

from __future__ import annotations

from typing import TYPE_CHECKING

from breakcurve.analysis.backtest import Backtest, Trial
from breakcurve.reporting import drawing
from breakcurve.reporting.document import Block, Figure, Heading, Note, Table, Text
from breakcurve.reporting.sections import curve as observed
from breakcurve.wording import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def blocks(test: Backtest) -> list[Block]:
    return [*_answer(test, lead=True), *map(Note, test.warnings)]


def details(test: Backtest) -> list[Block]:
    """The backtest as a part of the report, which gives the log's own warnings elsewhere."""
    own = [warning for warning in test.warnings if warning not in test.whole.warnings]
    return [Heading("Backtest", 3), *_answer(test, lead=False), *map(Note, own)]


def _answer(test: Backtest, lead: bool) -> list[Block]:
    if not test.trials:
        return [Text("There is no forecast to test.", lead)]
    first, level = test.trials[0], observed.level(test.seen)
    opening = "In a simulation, from" if test.whole.log.protocol.simulated else "From"
    sentence = (
        f"{opening} the first {observed.attempts(first.kept)} on each behaviour, the forecast of "
        f"{test.observed.label} for this list would have been {percent(first.forecast.value)} "
        f"({level} interval {first.forecast.interval}). In the order run, the full run gave "
        f"{test.observed.text}, {'inside' if test.held(first) else 'outside'} that interval."
    )
    table = Table(
        ["Kept", "Method", "Forecast", f"{level} interval", "Error", "Held"],
        [_row(test, trial) for trial in test.trials],
        f"Forecasts of {test.observed.label} from the attempts kept. Error is forecast less observed "
        f"({test.observed.text}), in points: below zero understates the risk. The rows share one run, so "
        f"they are not separate tests. {observed.caption(test.whole)}",
        forecast={(r, c) for r in range(len(test.trials)) for c in (2, 3)},
        labels=2,
    )
    caption = (
        f"Each method's forecast from the first {observed.attempts(first.kept)} (broken lines, the default "
        f"with its {level} interval) against what was then observed (solid)."
    )
    return [Text(sentence, lead), *_priors(test), Figure(lambda ax: _draw(ax, test), caption), table]


def _priors(test: Backtest) -> list[Block]:
    if not test.prior_errors:
        return []
    own, shipped = (round(100 * test.prior_errors[name], 1) for name in ("own", "shipped"))
    outcome = "ties with"
    if own != shipped:
        outcome = "beats" if own < shipped else "does worse than"
    return [
        Text(
            f"On this run your prior {outcome} the shipped one: its mean error is {own} points against "
            f"{shipped}. One run is weak evidence, so test on several."
        )
    ]


def _row(test: Backtest, trial: Trial) -> list[str]:
    error, held = f"{round(100 * test.error(trial), 1) + 0:+.1f}", "yes" if test.held(trial) else "no"
    return [
        f"{trial.kept:,}",
        str(trial.fit.method),
        percent(trial.forecast.value),
        trial.forecast.interval,
        error,
        held,
    ]


def _draw(ax: Axes, test: Backtest) -> None:
    kept = test.kept[0]
    drawing.trace(ax, test.seen.band, 1, test.n, shaded=False, label="observed", zorder=3)
    fits = [trial.fit for trial in test.trials if trial.kept == kept]
    for fit, (colour, dashes) in zip(fits, drawing.METHOD_STYLES, strict=False):
        drawing.trace(
            ax,
            fit.band,
            kept,
            test.n,
            colour=colour,
            shaded=fit is fits[0],
            linestyle=dashes,
            label=fit.method,
        )
    ax.axvline(kept, color=drawing.SOFT, linewidth=0.8)
    ax.annotate(
        " hidden →", (kept, 0.02), xycoords=("data", "axes fraction"), color=drawing.SOFT, fontsize=9.5
    )
    drawing.curve_axes(ax, test.n, test.whole.log.protocol.simulated)
    ax.legend(loc="best")
