"""Work on a table a block of rows at a time, so that a large one is never in memory whole."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

ROWS = 200_000  # in a block: fewer spend their time in Python, and more only take memory
_SOURCE = "breakcurve_blocks"


def lazily(blocks: Callable[[list[str]], Iterator[pl.DataFrame]], schema: pl.Schema) -> pl.LazyFrame:
    """Rows that are read anew for each query. `blocks` is told the columns that the query needs."""

    def scan(
        columns: list[str] | None, keep: pl.Expr | None, most: int | None, _: object
    ) -> Iterator[pl.DataFrame]:
        wanted = schema.names() if columns is None else columns
        for block in blocks(wanted):
            if most is not None:
                block, most = block.head(most), most - len(block)
            yield (block if keep is None else block.filter(keep))[wanted]
            if most is not None and most <= 0:
                return

    rows = register_io_source(scan, schema=schema)
    vars(rows)[_SOURCE] = blocks
    return rows


def of(rows: pl.LazyFrame, columns: Mapping[str, str]) -> Iterator[pl.DataFrame]:
    """The rows in blocks. `columns` maps the names that are wanted to those that they have."""
    if source := vars(rows).get(_SOURCE):  # straight from `lazily`, so no query need buffer them
        blocks = source(list(columns.values()))
        return (pl.DataFrame([block[old].alias(new) for new, old in columns.items()]) for block in blocks)
    return iter(renamed(rows, columns).collect_batches(chunk_size=ROWS, engine="streaming"))


def renamed(rows: pl.LazyFrame, columns: Mapping[str, str]) -> pl.LazyFrame:
    """The same as one query. Columns are picked by place, since Polars reads some names as patterns."""
    place = {name: number for number, name in enumerate(rows.collect_schema())}
    return rows.select(pl.nth(place[old]).alias(new) for new, old in columns.items())


class Distinct:
    """A column's distinct `values`.

    Logs repeat a few names and words, mostly in runs. Care that is spent once on each costs next to nothing.
    """

    def __init__(self, cells: pl.Series) -> None:
        self._cells = cells
        later = cells[1:].ne_missing(cells[:-1]).arg_true().to_numpy() + 1
        self._starts = np.insert(later, 0, 0)[: len(cells)]  # of the runs
        self._heads = cells.gather(self._starts)
        self.values = self._heads.unique()

    def replaced_by(self, new: pl.Series) -> pl.Series:
        """The column, with each of the `values` replaced by its counterpart."""
        if new.equals(self.values, check_dtypes=True):
            return self._cells
        lengths = np.diff(self._starts, append=len(self._cells))
        places = np.repeat(_places(self._heads, self.values).to_numpy(), lengths)
        return new.gather(places).alias(self._cells.name)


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
