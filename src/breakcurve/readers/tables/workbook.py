"""Excel workbooks (.xlsx)."""

import re

import polars as pl

from breakcurve.errors import InputError
from breakcurve.readers import archive, limits
from breakcurve.readers.source import ROW, NotALogError, Source, Table
from breakcurve.readers.tables import header

SHEET = "sheet"


def read(source: Source) -> Table:
    import fastexcel

    if "xl/workbook.xml" not in source.members:
        raise NotALogError(
            "is a zip file, but no .xlsx workbook or Inspect log. Unpack it, or save it as .xlsx."
        )
    _check_size(source)
    try:
        book = fastexcel.read_excel(source.path.read_bytes())
        loaded = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names
        ]
        grids = {
            sheet.name: sheet.to_polars() for sheet in loaded if sheet.height and sheet.visible == "visible"
        }
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"cannot be read as a workbook ({str(error).splitlines()[0]}). Save it again."
        ) from None
    if not grids:
        raise NotALogError("is empty. A log needs a header and a row for each attempt.")

    sheets, known = {}, {}
    for name, grid in grids.items():
        above = header.find(grid.head(header.DEPTH).rows(), source.mentioned)
        known[name] = min(header.likeness(grid.row(above), source.mentioned)[0], 2)
        grid.columns = header.distinct(grid.row(above))
        sheets[name] = grid.with_row_index(ROW, 1).slice(above + 1)
    tables = [name for name in sheets if known[name] == max(known.values())]
    if SHEET in source.mentioned:
        rows = pl.concat(
            [sheets[name].with_columns(pl.lit(name).alias(SHEET)) for name in tables], how="diagonal"
        )
        return Table(rows, unit="row")
    if len(tables) > 1:
        raise InputError(
            f"has a table on several sheets: {', '.join(map(repr, tables))}. Pick one with "
            "--where sheet=NAME, or take them all with --by sheet."
        )
    return Table(sheets[tables[0]], unit="row")


def _check_size(source: Source) -> None:
    """A sheet is loaded as one rectangle, so a single far-flung cell could take all the memory."""
    with archive.opened(source.path) as zipped:
        limits.check(sum(part.file_size for part in zipped.infolist()), limits.DOCUMENT, "unpacked, it")
        for name in source.members:
            content = archive.member(zipped, name)  # which also proves the size that it declares
            if not name.startswith("xl/worksheets/"):
                continue
            letters = max(set(re.findall(rb"""c\s+r=["']([A-Z]+)""", content)), key=_column, default=b"A")
            rows = max(map(int, set(re.findall(rb"""\sr=["'][A-Z]*(\d{1,12})""", content))), default=0)
            if rows * _column(letters) > limits.CELLS:
                raise InputError(
                    f"a sheet reaches column {letters[:9].decode()} and row {rows:,}, past the limit of "
                    f"{limits.CELLS:,} cells. Delete the unused rows and columns, or save it as CSV."
                )


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters[:9])))
