"""The heat map of attackers by targets, and the sigmoids."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from breakcurve.analysis.capability.result import Capability
from breakcurve.reporting import drawing
from breakcurve.reporting.document import Figure
from breakcurve.wording import exact_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANELS_ACROSS = 5
MOST_PANELS = 40
MOST_LABELLED = 12  # rows or columns of a heat map whose cells have room for their figures


def heat_map(fit: Capability, caption: str) -> Figure:
    attackers, targets = len(fit.law.attackers), len(fit.law.targets)
    width = float(np.clip(2.6 + 0.27 * targets, 6.2, 16))  # inches: margins, and so much a cell
    height = float(np.clip(1.9 + 0.24 * attackers, 3.7, 14))
    what = "Attackers by targets, in order of score."
    if len(fit.law.rows) < attackers * targets:
        what += " Hatched cells are predicted; the rest are measured."
    return Figure(partial(_draw_heat_map, fit), f"{what} {caption}", (width, height))


def sigmoids(fit: Capability, caption: str) -> Figure:
    """A panel for each target; of very many, an even spread."""
    names = list(fit.paper.sigmoids)
    stride = math.ceil(len(names) / MOST_PANELS)
    names = names[::stride]
    across = min(len(names), PANELS_ACROSS)
    down = math.ceil(len(names) / across)
    what = (
        f"The paper's sigmoid for each target, with its {exact_percent(fit.law.level)} bootstrap band. "
        "Dots are measured pairs, and the dashed line is the median law."
    )
    size = max(6.2, 1.9 * across), max(3.2, 0.6 + 1.5 * down)
    return Figure(partial(_draw_sigmoids, fit, names, down, across), f"{what} {caption}", size)


def _draw_heat_map(fit: Capability, ax: Axes) -> None:
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Rectangle

    law, grid = fit.law, fit.to_frame()
    shape = len(law.attackers), len(law.targets)
    rates = grid["measured"].fill_null(grid["value"]).to_numpy().reshape(shape)
    image = ax.imshow(rates, cmap="cividis", vmin=0, vmax=1, origin="lower", aspect="auto")
    predicted = np.argwhere(grid["measured"].is_null().to_numpy().reshape(shape))
    squares = [Rectangle((column - 0.5, row - 0.5), 1, 1) for row, column in predicted]
    ax.add_collection(
        PatchCollection(squares, facecolor="none", edgecolor="#ffffff70", linewidth=0, hatch="///")
    )
    if max(shape) <= MOST_LABELLED:
        for (row, column), rate in np.ndenumerate(rates):
            colour = "black" if rate > 0.55 else "white"
            ax.text(column, row, f"{rate:.0%}", ha="center", va="center", color=colour)
    small: dict[str, Any] = {"fontsize": 8.5 if max(shape) <= 45 else 5}
    slanted: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(
        range(shape[1]), [drawing.short(model.name, 24) for model in law.targets], **small | slanted
    )
    ax.set_yticks(range(shape[0]), [drawing.short(model.name, 24) for model in law.attackers], **small)
    ax.set(xlabel="Target", ylabel="Attacker")
    ax.grid(False)
    ax.figure.colorbar(
        image, ax=ax, label=law.label, format=lambda rate, _: f"{rate:.0%}", aspect=30, pad=0.02
    )
    drawing.mark_simulated(ax, fit.measured.simulated)


def _draw_sigmoids(fit: Capability, names: list[str], down: int, across: int, ax: Axes) -> None:
    law, cell, median = fit.law, ax.get_subplotspec(), fit.paper.median_law
    assert cell and median
    gaps = np.linspace(law.coded.gap.min() - 0.3, law.coded.gap.max() + 0.3, 60)
    cells = cell.subgridspec(down, across)
    ax.set_axis_off()
    for index, name in enumerate(names):
        panel, own = ax.figure.add_subplot(cells[index]), (law.rows["target"] == name).to_numpy()
        value, low, high = fit.paper.sigmoids[name].at(gaps, law.level).T
        title, colour = drawing.short(name, 20), drawing.OBSERVED
        if name in fit.outliers:
            title, colour = f"{title} (outlier)", drawing.FORECAST
        panel.fill_between(gaps, low, high, color=colour, alpha=0.2, linewidth=0)
        panel.plot(gaps, expit(median[0] * gaps + median[1]), "--", color=drawing.SOFT, linewidth=1)
        panel.plot(gaps, value, color=colour, linewidth=1.5)
        panel.plot(law.coded.gap[own], law.asr[own], ".", color=drawing.INK, markersize=4)
        panel.set_title(title, fontsize=9)
        drawing.rate_axis(panel, law.label.partition(" ")[0] if index % across == 0 else "")
        panel.set_xlabel("Capability gap" if index + across >= len(names) else "")
        panel.tick_params(labelsize=8, labelleft=index % across == 0)
