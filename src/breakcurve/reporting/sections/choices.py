"""The budgets for which a page carries figures. It only looks them up, so each is exactly Python's."""

from collections.abc import Collection, Iterable

from breakcurve.curves.curve import Curve
from breakcurve.reporting.plots.traces import COARSE_STEPS, round_budgets

MOST_FIGURES = 7_000  # over all curves: under half a megabyte
# The first two digits of the budgets, from the finest choice to the coarsest.
_STEPS = (range(10, 100), (10, 15, 20, 25, 30, 40, 50, 60, 70, 75, 80, 90), COARSE_STEPS, (10,))
_CUSTOMARY = (*range(125, 1000, 50), 1250, 1750, *(2**power for power in range(7, 21)))


def horizon(curve: Curve) -> int:
    """How far a curve is shown: to the end of the run, or to the largest budget in its table."""
    return max(curve.depth, curve.budgets[-1])


def budgets(curves: Collection[Curve], always: Iterable[int]) -> list[int]:
    """As many round budgets as the page has room for, and `always` these."""
    deepest = max(map(horizon, curves))
    grids = [set(round_budgets(1, deepest, steps).tolist()) for steps in _STEPS]
    grids[0] |= {n for n in _CUSTOMARY if n < deepest}
    grids[0] |= {n for curve in curves for n in (curve.depth, curve.reach, *curve.budgets)}
    finest = next((grid for grid in grids if len(grid) * len(curves) <= MOST_FIGURES), grids[-1])
    coarse = round_budgets(1, deepest, COARSE_STEPS)
    ranged_past = min(
        (curve.depth for curve in curves if curve.has_tail and curve.evidence.thin), default=deepest
    )
    return sorted({*(n for n in finest if n <= ranged_past or n in coarse), *always})
