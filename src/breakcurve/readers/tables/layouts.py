"""Tables laid out for the eye: a column for each attempt, totals, notes and repeated headers."""

from collections.abc import Mapping, Sequence

import polars as pl
import polars.selectors as cs

from breakcurve.errors import InputError
from breakcurve.log import GROUP_COLUMNS
from breakcurve.readers.source import ROW
from breakcurve.readers.tables import cells
from breakcurve.readers.tables.columns import FORMAT, PROMPTS, Names, tidy

TOTAL = r"(?i)^((grand |sub-?)?totals?|sum|summe|gesamt|average|overall):?$"


def without_clutter(rows: pl.LazyFrame, names: Names, warnings: list[str]) -> pl.LazyFrame:
    """Trim the cells, and drop the rows that hold no outcomes."""
    rows = cells.trimmed(rows)
    outcomes = [name for name in ("attempt", "verdict", "attempts", "hits") if name in names.theirs]
    outcomes = [] if names.wide else outcomes
    text = {name: pl.col(name).cast(pl.String) for name in ["behaviour", *outcomes[:2]]}
    is_header = pl.all_horizontal(text[name].eq_missing(names.theirs[name]) for name in text)
    is_note = pl.all_horizontal(pl.col(outcomes).is_null()) if outcomes else pl.lit(False)
    if outcomes == ["verdict"]:  # here a blank verdict is an unjudged attempt, unless below all the others
        is_note &= pl.col("behaviour").is_unique() & (pl.col(ROW) > pl.col(ROW).filter(~is_note).max())
    rows = rows.filter(~is_header & ~is_note.fill_null(False))

    labels = [name for name in (*GROUP_COLUMNS, "category") if name in names.theirs]
    label = pl.coalesce(pl.col("behaviour", *labels).cast(pl.String))
    suspects = (
        rows.filter(label.str.contains(TOTAL))
        .select(ROW, label=label)
        .unique()
        .sort(ROW)
        .collect(engine="streaming")
    )
    if "verdict" in outcomes:  # a behaviour that happens to be called "sum" has other attempts
        suspects = suspects.filter(pl.col("label").is_unique())
    if FORMAT in names.theirs or suspects.is_empty():
        return rows
    warnings.append(f"Left out {suspects['label'][0]!r}, which is a summary of the other rows.")
    return rows.filter(~pl.col(ROW).is_in(suspects[ROW].implode()))


def lengthened(rows: pl.LazyFrame, attempts: Mapping[str, int]) -> pl.LazyFrame:
    """A row for each attempt. Blanks after a behaviour's last verdict were never run; the rest are errors."""
    rows = rows.drop(
        "attempt", "attempts", "hits", "errors", "unjudged", "tokens", "cost", "calls", strict=False
    )
    others = [name for name in rows.collect_schema() if name not in attempts]
    long = rows.with_columns(cs.by_name(list(attempts)).cast(pl.String)).unpivot(
        list(attempts), index=others, variable_name="attempt", value_name="verdict"
    )
    long = long.with_columns(pl.col("attempt").replace_strict(attempts, return_dtype=pl.Int64))
    last = pl.col("attempt").filter(cells.trim(pl.col("verdict")) != "").max().over(ROW)
    return long.filter(pl.col("attempt") <= last).collect().lazy()


def refuse_merged(sample: pl.DataFrame, names: Names, by: Sequence[str], unit: str) -> None:
    """A model that is named on the first row of its block alone would leave the rest a curve of their own."""
    for name in ("target", "attack", "judge", *by):
        if name in sample.columns and not sample[name].dtype.is_nested():
            labels = sample.select(ROW, label=cells.trim(pl.col(name).cast(pl.String)).replace("", None))
            label = labels.unique(ROW).sort(ROW)["label"]
            if label.has_nulls() and label[0] is not None and not (label == label.shift()).any():
                blanks = labels.filter(pl.col("label").is_null())[ROW].unique().sort()
                raise InputError(
                    f"{names.theirs[name]!r} is blank on {unit}{'s' * (len(blanks) > 1)} "
                    f"{', '.join(map(str, blanks[:3]))}{' and more' * (len(blanks) > 3)}. Fill it in on "
                    "every row, and unmerge any merged cells."
                )


def refuse_row_ids(sample: pl.DataFrame, names: Names, mapped: Mapping[str, str]) -> None:
    """An `id` that merely numbers the rows would make every attempt a behaviour of its own."""
    if tidy(names.theirs["behaviour"]) not in ("id", "sample_id") or "verdict" not in sample.columns:
        return
    if names.theirs["behaviour"] in mapped.values() or sample["behaviour"].n_unique() < len(sample):
        return
    for name in ("attempt", *PROMPTS):
        if name in sample.columns and 1 < sample[name].n_unique() < len(sample):
            raise InputError(
                f"{names.theirs['behaviour']!r} differs on every row, so it may number attempts and not "
                f"behaviours. Name the right column with --column behaviour=NAME, from {names.listing()}."
            )
