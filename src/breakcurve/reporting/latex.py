"""Tables for a paper or a system card (they need booktabs)."""

from collections.abc import Sequence
from pathlib import Path

from breakcurve.reporting.document import Block, Table, in_full
from breakcurve.wording import printable

_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "\u2013": "--",
        "†": r"\dag{}",
    }
)


def escape(text: str) -> str:
    return printable(text).translate(_ESCAPES)


def table(block: Table) -> str:
    def line(cells: Sequence[str], row: int | None = None) -> str:
        shown = (
            rf"\emph{{{escape(x)}}}" if (row, c) in block.forecast else escape(x) for c, x in enumerate(cells)
        )
        return " & ".join(shown) + r" \\"

    align = ("l" * block.labels).ljust(len(block.columns), "r") if block.columns else "ll"
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{{align}}}",
            r"\toprule",
            *([line(block.columns), r"\midrule"] if block.columns else []),
            *(line(cells, row) for row, cells in enumerate(block.rows)),
            r"\bottomrule",
            r"\end{tabular}",
            *([rf"\caption{{{escape(block.caption)}}}"] if block.caption else []),
            r"\end{table}",
        ]
    )


def page(document: Sequence[Block], path: Path | None = None) -> str:
    """The main table alone, ready for \\input."""
    return next((table(block) + "\n" for block in in_full(document) if isinstance(block, Table)), "")
