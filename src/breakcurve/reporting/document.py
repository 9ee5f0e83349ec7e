"""The blocks that a result's section is made of. All text is plain: each renderer escapes it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING

from breakcurve.errors import for_caller
from breakcurve.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

IN_FULL = 12  # with more groups or pairs than this, a page gives the overview alone


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str
    lead: bool = False  # the answer, in a sentence that can be quoted


@dataclass(frozen=True)
class Note:
    """Something that limits what the figures mean."""

    text: str


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]  # none, for a list of facts
    rows: Sequence[Sequence[str]]
    caption: str = ""
    forecast: Collection[tuple[int, int]] = ()  # the (row, column) cells to set apart as forecasts
    labels: int = 1  # how many leading columns are text; the rest are numbers
    folded: bool = False  # closed on a page until the reader opens it


@dataclass(frozen=True)
class Figure:
    draw: Callable[[Axes], object]  # called only when the figure is shown, so import Matplotlib inside
    caption: str
    size: tuple[float, float] = (6.2, 3.7)  # inches


@dataclass(frozen=True)
class Detail:
    """Blocks for the full page, which the terminal's short answer leaves out and never computes."""

    build: Callable[[], Sequence[Block]] = field(repr=False)


Block = Heading | Text | Note | Table | Figure | Detail
Shown = Heading | Text | Note | Table | Figure


def blocks(result: Result) -> list[Block]:
    """The result's section. Its first table and first figure are its main ones."""
    return list(
        map(_for_caller, import_module(f"breakcurve.reporting.sections.{result.section}").blocks(result))
    )


def _for_caller(block: Block) -> Block:
    return replace(block, text=for_caller(block.text)) if isinstance(block, Text | Note) else block


def in_full(document: Sequence[Block]) -> Iterator[Shown]:
    for block in document:
        yield from in_full(block.build()) if isinstance(block, Detail) else [block]
