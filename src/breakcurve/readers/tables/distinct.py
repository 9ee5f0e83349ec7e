"""Work on a column once for each distinct value."""

from collections.abc import Callable

import numpy as np
import polars as pl

from breakcurve.log.blocks import run_starts


class Distinct:
    """A column's distinct `values`.

    Logs repeat a few names and words, mostly in runs. Care that is spent once on each costs next to nothing.
    """

    def __init__(self, cells: pl.Series) -> None:
        self._cells = cells
        self._starts_run = run_starts(cells)
        self._heads = cells.filter(self._starts_run)
        self.values = self._heads.unique()

    def replaced_by(self, new: pl.Series) -> pl.Series:
        """The column, with each of the `values` replaced by its counterpart."""
        if new.equals(self.values, check_dtypes=True):
            return self._cells
        lengths = np.diff(self._starts_run.arg_true().to_numpy(), append=len(self._cells))
        places = np.repeat(_places(self._heads, self.values).to_numpy(), lengths)
        return pl.select(pl.lit(new).gather(pl.Series(places))).to_series().alias(self._cells.name)


def per_value(cells: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`convert(cells)`, worked out once for each distinct value."""
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        return convert(cells).alias(cells.name)
    distinct = Distinct(cells)
    return distinct.replaced_by(convert(distinct.values))


def _places(values: pl.Series, distinct: pl.Series) -> pl.Series:
    """Where each value stands in `distinct`."""
    numbers = pl.Series(np.arange(len(distinct), dtype=np.uint32))
    if values.dtype != pl.String or distinct.has_nulls():
        return values.replace_strict(distinct, numbers)
    return values.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)  # three times as fast
