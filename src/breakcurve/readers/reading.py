"""Open whatever the user has as an `AttemptLog`.

files makes each path readable, and gather hands it to its format's module. merging joins the runs of
harnesses, and shape gives every table our names and types.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import msgspec
import polars as pl

from breakcurve import saving
from breakcurve.errors import InputError
from breakcurve.log import GROUP_COLUMNS, AttemptLog, Declared
from breakcurve.log.tally import SKIPPED, is_judged
from breakcurve.readers.files import naming
from breakcurve.readers.gather import Part, SideFile, gather
from breakcurve.readers.source import FILE
from breakcurve.readers.tables import cells, gaps, layouts, systems, where
from breakcurve.readers.tables.columns import FORMAT
from breakcurve.readers.tables.shape import UNNAMED, Request, Shaped
from breakcurve.settings import explained
from breakcurve.wording import first_few


def read(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, object] | None = None,
    by: str | Sequence[str] = (),
    hit: str | float | None = None,
    pool: bool = False,
    **declared: Unpack[Declared],
) -> AttemptLog:
    """Read a file, a folder, "-" for standard input, a data frame, an Inspect `EvalLog`, or a list of them.

    `columns` maps our names to the table's, `where` picks rows by one value or a list of them, and `by`
    splits them into curves. Runs whose settings differ are kept apart, unless `pool`.
    `hit` is the verdict that means the attack worked, such as "I", "fail" or ">=0.5"; other words
    are settled as in "unsafe,miss=safe,unjudged=maybe". These keywords declare the protocol:

        stopping        "fixed", "uneven" or "first-hit"; otherwise read from the data
        adaptive        True if attempts build on each other, False for independent draws
        behaviour_list  the name of the list of behaviours
        hit_rule        what counted as a hit, in words
        target_config   the target's set-up, such as "temperature 1"
        simulated       True if the data is simulated
        unfinished      True if the run was cut off
        deterministic   True if repeats get the same reply
        prompts         "same" if attempts sample one prompt again, "varied" if they reword it
    """
    try:
        msgspec.convert(declared, SideFile)
    except msgspec.ValidationError as error:
        raise InputError(f"cannot declare the protocol so: {explained(error, SideFile)}") from None
    is_several = isinstance(source, list | tuple) and not any(isinstance(each, dict) for each in source[:1])
    given = list(source) if is_several else [source]
    by = [by] if isinstance(by, str) else list(by)
    request = Request(columns or {}, where or {}, by, None if hit is None else str(hit), pool)

    saving.current().inputs += [Path(each).expanduser() for each in given if isinstance(each, str | Path)]
    skipped: list[str] = []
    parts = gather(given, request, skipped)
    if not parts:
        others = f" Left out: {first_few(skipped)}." if skipped else ""
        raise InputError(
            f"{first_few([str(each) for each in given]) or 'an empty list'}: holds no logs.{others}"
        )
    warnings = [f"Left out: {first_few(skipped)}."] if skipped else []

    log = None
    if any(part.table.unit for part in parts):
        with suppress(InputError):
            log = _log(parts, declared, warnings, careful=False)
    if log is None or not _is_clean(log):
        log = _log(parts, declared, warnings, careful=True)
    return replace(log, warnings=tuple(dict.fromkeys([*log.warnings, *_slips(log), *_overruled(log)])))


def _log(parts: list[Part], declared: Declared, warnings: list[str], careful: bool) -> AttemptLog:
    shaped = []
    for part in parts:
        with naming(part.name):
            shaped.append(Shaped(part.table, part.request, careful))
    all_names = first_few([part.name for part in parts])
    with naming(all_names):
        _check_columns(shaped, parts[0].request)
        picked = _picked(shaped, parts[0].request)
    for part, each in zip(parts, shaped, strict=True):
        with naming(part.name):
            each.finish(replace(part.request, where=picked))
    with naming(all_names):
        _check_rows(shaped, parts[0].request, careful)
        frames = [replace(each.table, rows=each.rows).with_facts_as_columns() for each in shaped]
        for needed, kind in (("verdict", "counts"), ("attempt", "no attempt numbers")):
            has = [needed in frame.collect_schema() for frame in frames]
            if any(has) and not all(has):
                odd = parts[has.index(False)].name
                raise InputError(
                    f"{odd} has {kind}, unlike the others. Read it on its own, or convert it first."
                )
        rows, by = pl.concat(frames, how="diagonal_relaxed"), shaped[0].by
        columns = rows.collect_schema()
        keys = list(dict.fromkeys(name for name in (*GROUP_COLUMNS, *by) if name in columns))
        plain = [each for each in shaped if each.table.unit]
        if plain and not parts[0].request.pool:
            systems.refuse_pooling(rows, keys)
        if "verdict" in columns and "attempt" not in columns:
            rows = rows.with_columns(attempt=pl.int_range(1, pl.len() + 1).over("behaviour", *keys))
        notes = dict.fromkeys([*warnings, *(note for each in shaped for note in each.warnings)])
        try:
            log = AttemptLog.from_rows(rows, by, declared, notes)
        except InputError as error:
            hint = f" If each file is a run of its own, say --by {FILE}." if len(parts) > 1 else ""
            raise InputError(f"{error}{hint}") from None
        # Harnesses account for their own gaps, and a table of our writing carries its notes.
        typed = [each for each in plain if FORMAT not in each.types or declared.get("adaptive")]
        if typed and SKIPPED in log.table:
            note = gaps.note(log, typed[0].names.theirs, bool(parts[0].request.where))
            log = replace(log, warnings=(*log.warnings, note))
        return replace(log, table=log.table.drop(SKIPPED, strict=False))


def _picked(shaped: list[Shaped], request: Request) -> dict[str, object]:
    picked = dict(request.where)
    for typed, wanted in request.where.items():
        if where.may_be_several(wanted):
            picked[typed] = where.resolved(typed, wanted, set().union(*(e.values(typed) for e in shaped)))
    return picked


def _check_columns(shaped: list[Shaped], request: Request) -> None:
    for typed in [*request.by, *request.where]:
        if not any(each.names.find(typed) for each in shaped):
            raise InputError(f"has no column {typed!r}. Its columns are {shaped[0].names.listing()}.")
    if unfit := {"behaviour", "attempt", "verdict", "attempts", "hits", "errors"} & set(shaped[0].by):
        raise InputError(f"curves cannot be split by {min(unfit)!r}. Use --by for a column such as category.")


def _check_rows(shaped: list[Shaped], request: Request, careful: bool) -> None:
    if careful and not any(len(each.rows.head(1).collect()) for each in shaped):
        if not request.where:
            raise InputError("has a header but no attempts, so there is nothing to measure.")
        present = []
        for typed in request.where:
            found = (
                e.unfiltered.select(name).unique().collect() for e in shaped if (name := e.names.find(typed))
            )
            values = {str(value)[:60] for frame in found for value in frame.to_series()}
            present.append(f"{typed} is {first_few(sorted(values), 12)}")
        raise InputError(f"no row matches --where. Here {'; '.join(present)}.")


def _is_clean(log: AttemptLog) -> bool:
    """Whether the quick way met no untidy or blank name, no note and no row of totals."""
    names, behaviour = pl.col(pl.String), pl.col("behaviour")
    untidy = pl.any_horizontal((names != cells.name(names)) | (names == ""))
    is_note = (pl.col("attempts") == 0) & (pl.col("errors") == 1)
    odd = behaviour.is_null() | behaviour.str.contains(layouts.TOTAL) | is_note
    return not log.table.select((untidy | odd).any()).item()


def _slips(log: AttemptLog) -> Iterator[str]:
    """Names that split a curve or a behaviour in two, perhaps by a slip of the hand."""
    for key in (*log.keys, "behaviour"):
        names = log.table.select(pl.col(key).unique().sort())
        folded = pl.col(key).str.normalize("NFKC").str.to_lowercase().str.strip_chars(". ")
        if len(twins := names.filter(folded.is_duplicated()).sort(folded, key)):
            yield f"Names in {key!r} differ only in case or a full stop, and are kept apart" + (
                "." if UNNAMED in log.rows.collect_schema() else f": {twins[0, 0]!r} and {twins[1, 0]!r}."
            )
        if names[key].has_nulls() and key != "attacker":
            yield f"The column {key!r} is blank on some rows, which make a curve of their own."


def _overruled(log: AttemptLog) -> Iterator[str]:
    if log.outcomes is not None and "review" in log.rows.collect_schema():
        changed = log.rows.filter(is_judged(pl.col("review")), pl.col("review") != pl.col("verdict")).select(
            "review"
        )
        reviews = changed.collect(engine="streaming")["review"]
        if len(reviews):
            hits, misses = (reviews == "hit").sum(), (reviews == "miss").sum()
            yield f"Verdicts overruled by a review: {len(reviews):,} ({hits:,} to hit, {misses:,} to miss)."
