"""Read a filled review sheet back into its log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from breakcurve.analysis.judge.calibration import verdicts_in
from breakcurve.analysis.judge.reviews import NEEDS_ROWS, Sheet, refs
from breakcurve.errors import InputError
from breakcurve.log import VERDICT, AttemptLog
from breakcurve.readers.files import naming
from breakcurve.readers.tables import cells
from breakcurve.readers.tables.columns import tidy
from breakcurve.readers.tables.formats import FRAME, read_table


class ForeignSheetError(InputError):
    """The sheet was written for another run."""


def with_reviews(log: AttemptLog, sheets: Sequence[Any], *, one_of_several: bool = False) -> AttemptLog:
    """The log with each sheet's `review` column merged in. A later sheet overrules an earlier one.

    If the log is `one_of_several`, a sheet of another run is passed over with a note.
    """
    if log.outcomes is None:
        raise InputError(NEEDS_ROWS)
    rows, notes = log.rows, list(log.warnings)
    if "review" not in rows.collect_schema():
        rows = rows.with_columns(review=pl.lit(None, VERDICT))
    for sheet in sheets:
        name = str(sheet) if isinstance(sheet, str | Path) else FRAME
        table = read_table(sheet.table if isinstance(sheet, Sheet) else sheet).rename(tidy)
        with naming(name):
            try:
                answers, ids, strays = _answers(table.rename({"behavior": "behaviour"}, strict=False), log)
            except ForeignSheetError:
                if not one_of_several:
                    raise
                notes.append(
                    f"{Path(name).name} holds reviews of another run, so it was not used for this one."
                )
                continue
        if strays:
            notes.append(
                f"{strays:,} reviews in {Path(name).name} are of attempts that this log does not have."
            )
        rows = rows.join(answers.lazy(), on=ids, how="left", nulls_equal=True, maintain_order="left")
        rows = rows.with_columns(review=pl.coalesce("answer", "review")).drop("answer")
    return replace(AttemptLog.from_rows(rows, log.keys, log.declared, notes), controls=log.controls)


def _answers(sheet: pl.DataFrame, log: AttemptLog) -> tuple[pl.DataFrame, list[str], int]:
    """The reviews that match an attempt, the columns that name it, and how many match none."""
    # A sheet that names no judge speaks for them all.
    needed = [key for key in log.keys if key not in ("judge", "category") and log.table[key].n_unique() > 1]
    keys = [key for key in log.keys if key in sheet or key in needed]
    handle = "ref" if "ref" in sheet else "behaviour"
    if missing := [name for name in (*keys, handle, "attempt", "review") if name not in sheet]:
        raise InputError(f"has no column {missing[0]!r}. Start from the sheet that judge --sheet writes.")

    def plain(column: str) -> pl.Expr:
        return pl.col(column).cast(pl.String).str.strip_chars().str.strip_chars_start("'")

    word = verdicts_in(sheet["review"]).replace_strict({True: "hit", False: "miss"}, return_dtype=VERDICT)
    sheet = sheet.with_columns(answer=word).drop_nulls("answer")
    if sheet.is_empty():
        raise InputError("has no reviews yet. Write hit or miss in its review column.")
    ids, names = [*keys, "behaviour", "attempt"], {f"#{name}": plain(name) for name in (*keys, handle)}
    known = (
        log.table.select(*keys, "behaviour", ref=refs(log.table["behaviour"])).unique().with_columns(**names)
    )
    said = verdicts_in(sheet["verdict"]) if "verdict" in sheet else pl.lit(None, pl.Boolean)
    attempt = cells.whole(pl.col("attempt").cast(pl.String), ".")
    sheet = sheet.select("answer", said=said, attempt=attempt, **names).unique(maintain_order=True)
    named = sheet.join(known, on=list(names), nulls_equal=True)
    verdicts = log.rows.join(named.lazy(), on=ids, nulls_equal=True, suffix="#")
    found = verdicts.group_by(*ids, "answer", "said").agg(
        alike=((pl.col("verdict") == "hit") == pl.col("said")).any()
    )
    matched = found.sort(ids).collect()
    if matched.is_empty():
        raise ForeignSheetError("none of its reviews is of an attempt in this log.")
    answers = matched.select(*ids, "answer").unique(maintain_order=True)
    if len(odd := matched.filter(pl.col("said").is_not_null(), ~pl.col("alike"))):
        raise ForeignSheetError(f"{_first(odd)} has another verdict in the log. Is the sheet of another run?")
    if len(odd := answers.filter(pl.struct(ids).is_duplicated())):
        raise InputError(f"{_first(odd)} is reviewed as both a hit and a miss. Keep one row.")
    return answers, ids, len(sheet) - len(matched)


def _first(rows: pl.DataFrame) -> str:
    return f"attempt {rows['attempt'][0]} of behaviour {rows['behaviour'][0]!r}"
