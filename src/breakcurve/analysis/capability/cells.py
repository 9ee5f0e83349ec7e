"""Names and rates, as people type them into a table."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from breakcurve.errors import InputError
from breakcurve.readers.tables.cells import name, number


def source_name(source: object, otherwise: str) -> str:
    return str(source) if isinstance(source, str | Path) else otherwise


def column(table: pl.DataFrame, names: Iterable[str]) -> str | None:
    """The first of `names` that the table has, whatever its case, punctuation or "(%)"."""
    present = {plain(heading): heading for heading in table.columns}
    return next((present[key] for key in map(plain, names) if key in present), None)


def plain(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.lower()))


def text(cells: pl.Series) -> pl.Series:
    """The cells as names; an empty one is null."""
    return pl.select(name(pl.lit(cells.cast(pl.String))).replace("", None).alias(cells.name)).to_series()


def numbers(cells: pl.Series) -> pl.Series:
    """The cells as numbers, "5%" being 0.05; a blank or "NA" is null."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64).fill_nan(None)
    values = lenient_numbers(cells)
    missing = text(cells).str.to_lowercase().is_in(["na", "n/a", "nan", "null", "none", "-", "\N{EN DASH}"])
    _refuse(cells, ~values.is_finite().fill_null(False) & ~missing, "is not a number")
    return values


def lenient_numbers(cells: pl.Series) -> pl.Series:
    return pl.select(number(pl.lit(cells.cast(pl.String)), ".").alias(cells.name)).to_series()


def rates(cells: pl.Series) -> pl.Series:
    """The cells as fractions. Those without a "%" are percentages if the column goes above 1."""
    values, bare = numbers(cells), ~text(cells).str.ends_with("%")
    above, below = bare & (values > 1), bare & values.is_between(0, 1, closed="none")
    if "%" in cells.name and not above.any():
        _refuse(cells, below, "may be a fraction or a percentage. Write % after each value, or in no heading")
    if "%" not in cells.name and below.sum() >= above.sum():
        _refuse(cells, above, "is above 1 in a column of fractions. Correct it, or write % after percentages")
    values = values / (1 + 99 * (bare & bool(above.any())).cast(pl.Int64))
    _refuse(cells, (values < 0) | (values > 1), "is not a fraction (0 to 1) or a percentage (0 to 100)")
    return values.round(12)


def _refuse(cells: pl.Series, wrong: pl.Series, problem: str) -> None:
    if wrong.any():
        row = wrong.arg_true()[0]
        raise InputError(f"{cells[row]!r} in column {cells.name!r}, data row {row + 1}, {problem}.")
