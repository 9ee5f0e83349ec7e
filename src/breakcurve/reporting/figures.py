"""Turn a `Chart` or a `Figure` into a picture, in the house style."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.axes import Axes

from breakcurve.reporting.document import Chart, Figure
from breakcurve.reporting.plots import pictures
from breakcurve.reporting.plots.colours import COLOURS, INK, SOFT
from breakcurve.reporting.plots.model import Plot
from breakcurve.reporting.plots.model import captioned as with_key
from breakcurve.wording import printable_lines

_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": SOFT,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10.5,
    "grid.color": "#e6eaef",
    "legend.fontsize": 9.5,
    "legend.frameon": False,
    "lines.linewidth": 2,
    "svg.fonttype": "none",
    "svg.hashsalt": "breakcurve",  # with no date below: the same input gives the same file
    "text.color": INK,
    "text.parse_math": False,  # a name such as $x$ shows as typed
    "xtick.color": SOFT,
    "ytick.color": SOFT,
}
_NO_DATE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def picture(block: Chart | Figure, kind: str, captioned: bool = False) -> bytes:
    """The figure as svg, png or pdf. One that travels alone carries its caption."""
    figure = as_figure(block)
    lines = textwrap.wrap(figure.caption, int(figure.size[0] * 16)) if captioned else []
    width, height = figure.size
    with _house_style():
        canvas = matplotlib.figure.Figure((width, height + 0.14 * len(lines)), layout="constrained")
        figure.draw(canvas.add_subplot())
        if lines:
            canvas.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=8, color=SOFT)
        buffer = io.BytesIO()
        canvas.savefig(buffer, format=kind, dpi=180, metadata=_NO_DATE.get(kind))
    return printable_lines(buffer.getvalue().decode()).encode() if kind == "svg" else buffer.getvalue()


def on_axes(block: Chart | Figure, ax: Axes | None, label: str | None) -> Axes:
    figure = as_figure(block, plain_scale=True)  # users add marks of their own, and further curves
    with _house_style():
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=figure.size, layout="constrained")[1]
        lines, bands, entries = len(ax.lines), len(ax.collections), len(ax.get_legend_handles_labels()[0])
        figure.draw(ax)
        if label is not None:  # one of several curves on these axes: one colour and one legend entry
            for mark in (*ax.lines[lines:], *ax.collections[bands:]):
                mark.set(color=COLOURS[entries % len(COLOURS)], label="_")
            ax.lines[lines].set_label(pictures.legend_text(label))
            ax.legend()
    return ax


def as_figure(block: Chart | Figure, plain_scale: bool = False) -> Figure:
    if isinstance(block, Figure):
        return block
    drawing = block.describe()
    if plain_scale and isinstance(drawing, Plot):
        drawing = replace(drawing, x=replace(drawing.x, knee=None))
    caption = f"{with_key(drawing, block.caption)} {block.alone}".strip()
    return Figure(partial(pictures.draw, drawing), caption, pictures.size(drawing))


@contextmanager
def _house_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # SVG leaves text to the reader's own fonts
        yield
