"""Terminal, HTML, Markdown, LaTeX, JSON and picture views of the same results."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import polars as pl

from breakcurve.analysis.result import Result
from breakcurve.errors import InputError
from breakcurve.readers.tables.cells import guarded
from breakcurve.reporting.document import Figure, Table, blocks, in_full

if TYPE_CHECKING:
    from matplotlib.axes import Axes

B = TypeVar("B", Table, Figure)
PAGES = {".html": "html", ".htm": "html", ".md": "markdown", ".tex": "latex"}
PICTURES = (".svg", ".png", ".pdf")


def text(result: Result) -> str:
    from breakcurve.reporting import terminal

    buffer = io.StringIO()
    terminal.show(blocks(result), buffer)
    return buffer.getvalue().rstrip()


def as_json(result: Result) -> str:
    return json.dumps({"schema": 1} | result.to_dict(), indent=2, allow_nan=False)


def main_table(result: Result, language: str) -> str:
    return str(import_module(f"breakcurve.reporting.{language}").table(_first(Table, result)))


def plot(result: Result, ax: Axes | None, label: str | None) -> Axes:
    from breakcurve.reporting import figures

    return figures.on_axes(_first(Figure, result), ax, label)


def save(result: Result, path: Path) -> None:
    """Write the view that the file's ending names."""
    ending = path.suffix.lower()
    if ending in PAGES:
        page = import_module(f"breakcurve.reporting.{PAGES[ending]}").page
        content = page(list(in_full(blocks(result))), path).encode()
    elif ending in PICTURES:
        from breakcurve.reporting import figures

        content = figures.picture(_first(Figure, result), ending[1:], captioned=True)
    elif ending == ".xml":
        from breakcurve.reporting import junit

        content = junit.document(result).encode()
    elif ending == ".json":
        content = f"{as_json(result)}\n".encode()
    elif ending == ".csv":
        content = result.to_frame().with_columns(guarded(pl.col(pl.String))).write_csv().encode()
    else:
        endings: Sequence[str] = [*PAGES, *PICTURES, ".json", ".csv"]
        raise InputError(f"{path}: cannot write that kind of file. End its name in {', '.join(endings)}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _first(kind: type[B], result: Result) -> B:
    for block in in_full(blocks(result)):
        if isinstance(block, kind):
            return block
    raise InputError(f"this result has no {kind.__name__.lower()}.")
