"""One row per measured attacker, target and attack, from a table of rates or from attempt logs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import multimode
from typing import Any

import numpy as np
import polars as pl

from breakcurve.analysis.capability.cells import column, numbers, plain, rates, source_name, text
from breakcurve.curves.curve import Curve
from breakcurve.errors import InputError
from breakcurve.evidence.resolve import resolve
from breakcurve.log import AttemptLog
from breakcurve.log.tally import is_judged, ruling
from breakcurve.readers.reading import read
from breakcurve.readers.tables.formats import read_table

WHAT_PAIRS_ARE = "Pairs are an attempt log, or a table with the columns attacker, target and asr."
KEYS = ["attacker", "target", "attack", "steering"]
SCHEMA = {
    **dict.fromkeys(KEYS, pl.String),
    **dict.fromkeys(["asr", "asr_at_1", "behaviours", "refusal"], pl.Float64),
    "left_out": pl.String,  # the reason, for a row that no fit uses
}
SYNONYMS = {
    "attacker": ["attacker", "attacker_model"],
    "target": ["target", "target_model"],
    "attack": ["attack", "method"],
    "steering": ["steering", "steering_judge", "attacker_judge"],
    "asr": ["asr", "attack_success_rate", "success_rate"],
    "n": ["n", "at", "budget", "attempts"],
    "behaviours": ["behaviours", "behaviors"],
    "refusal": ["refusal", "refusal_rate", "attacker_refusal"],
}


@dataclass(frozen=True)
class Measured:
    rows: pl.DataFrame  # as SCHEMA
    n: int | None  # the budget of `asr`, where it is recorded
    protocol: str = "a table of rates, protocol not recorded"
    simulated: bool = False
    warnings: tuple[str, ...] = ()


def rate_table(source: Any, columns: Mapping[str, str]) -> pl.DataFrame | None:
    """The source as a table of rates; None if it is something else, such as an attempt log."""
    if isinstance(source, AttemptLog | list | tuple):
        return None
    if isinstance(source, str | Path) and not (Path(source).is_file() and Path(source).stat().st_size < 20e6):
        return None
    try:
        table = read_table(source)
    except (InputError, pl.exceptions.PolarsError):
        return None
    for ours, theirs in columns.items():
        if found := column(table, [theirs]):
            table = table.with_columns(table[found].alias(ours))
    return table if column(table, SYNONYMS["asr"]) or _rates_by_budget(table) else None


def read_pairs(
    source: Any, at: int | None, columns: Mapping[str, str], where: Mapping[str, object]
) -> Measured:
    table = rate_table(source, columns)
    if table is None and not isinstance(source, AttemptLog):
        try:
            log = read(source, columns=columns, where=where)
        except InputError as error:
            raise InputError(f"{error} {WHAT_PAIRS_ARE}") from None
        return read_pairs(log, at, {}, {})
    try:
        if table is None:
            return _from_log(source.where(**where) if where else source, at)
        for name, value in where.items():
            if (found := column(table, [name])) is None:
                raise InputError(f"has no column {name!r} to pick rows by. It has {table.columns}.")
            table = table.filter(text(table[found]) == str(value))
        return _from_table(table, at)
    except InputError as error:
        raise InputError(f"{source_name(source, 'the pairs')}: {error}") from None


def _rates_by_budget(table: pl.DataFrame) -> dict[int, str]:
    """The columns that carry their budget in their name, such as "ASR@25"."""
    found = {name: re.fullmatch(r"asr(?:at)?([1-9]\d*)", plain(name)) for name in table.columns}
    return {int(match[1]): name for name, match in found.items() if match}


def _refuse_pooling(cells: pl.Series) -> None:
    if len(values := cells.unique(maintain_order=True).to_list()) > 1:
        raise InputError(f"{cells.name} is one of {values}, which are never pooled. Pick one with --where.")


def _from_table(table: pl.DataFrame, at: int | None) -> Measured:
    if table.is_empty():
        raise InputError("has no rows.")
    if "judge" in table.columns:
        _refuse_pooling(table["judge"])
    found = {ours: table[name] for ours, names in SYNONYMS.items() if (name := column(table, names))}
    if missing := {"attacker", "target"} - found.keys():
        raise InputError(f"needs a column {min(missing)!r}, but has {table.columns}.")
    parsers = dict.fromkeys(KEYS, text) | {
        "asr": rates,
        "refusal": rates,
        "n": numbers,
        "behaviours": numbers,
    }
    rows = pl.DataFrame({name: parsers[name](cells) for name, cells in found.items()})
    rows = rows.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in SCHEMA.items() if name not in found
    )
    if "n" not in found:
        rows = rows.with_columns(n=pl.lit(None, pl.Float64))
    for name in ("attacker", "target", *({"n"} & found.keys())):
        if rows[name].has_nulls():
            raise InputError(f"data row {rows[name].is_null().arg_true()[0] + 1} has no {found[name].name}.")
    for name in ("n", "behaviours"):
        if ((rows[name] < 1) | (rows[name] % 1 > 0)).any():
            raise InputError(f"column {found[name].name!r} must hold whole numbers, 1 or more.")
    named = [
        rows.with_columns(asr=rates(table[name]), n=float(n)) for n, name in _rates_by_budget(table).items()
    ]
    rows = pl.concat([rows] * ("asr" in found) + named).unique(maintain_order=True)

    budgets = sorted(rows["n"].drop_nulls().unique().cast(pl.Int64))
    if not rows["n"].has_nulls():
        if at and at not in budgets:
            raise InputError(f"has no rates at N = {at}, only at {budgets}. Choose one of those with --at.")
        at = at or max(budgets)
    main = rows.filter(pl.col("n").is_null() if rows["n"].has_nulls() else pl.col("n") == at)
    first = rows.filter(n=1).select(*KEYS, asr_at_1="asr")
    main = main.drop("asr_at_1").join(first, on=KEYS, how="left", nulls_equal=True)
    others = rows.select(KEYS).unique().join(main, on=KEYS, how="anti", nulls_equal=True)
    main = pl.concat([main, others], how="diagonal")
    main = main.with_columns(left_out=pl.when(pl.col("asr").is_null()).then(pl.lit("no rate at this budget")))
    marks = text(table.get_column("simulated", default=pl.Series([""]))).str.to_lowercase()
    return Measured(main.select(*SCHEMA), at, simulated=marks.is_in(["true", "1"]).any())


def _from_log(log: AttemptLog, at: int | None) -> Measured:
    if missing := {"attacker", "target"} - {key for key in log.keys if not log.table[key].has_nulls()}:
        raise InputError(f"every attempt needs its {min(missing)}. Name that column with --column.")
    for key in set(log.keys) - set(KEYS):
        _refuse_pooling(log.table[key])
    parts = log.split()
    curves = {part: Curve(resolve(part)) for part in parts if part.attempts.any()}
    reach = {part: c.reach for part, c in curves.items() if c.broken < np.count_nonzero(part.attempts)}
    n = at or max(multimode(reach.values() or [curve.depth for curve in curves.values()]))

    def row(part: AttemptLog) -> dict[str, Any]:
        if part not in curves:
            return part.group | {"left_out": "no attempt was judged"}
        if reach.get(part, n) < n:
            return part.group | {"left_out": f"run only to N = {reach[part]:,}"}
        asr = curves[part].evidence.central.windows.asr(np.array([n]))[0]
        return part.group | {"asr": asr, "behaviours": np.count_nonzero(part.attempts)}

    rows = pl.DataFrame(map(row, parts), schema=SCHEMA)
    keys = [key for key in KEYS if key in log.keys]
    protocols = [part.protocol for part in curves]
    stopped = any(protocol.stopping == "first-hit" for protocol in protocols)
    for extra in (_refusal(log, keys), None if stopped else _picked(log, keys, n)):
        if extra is not None:
            rows = rows.drop(extra.columns[-1]).join(extra, on=keys, how="left", nulls_equal=True)
    notes = list(log.warnings)
    if len({part.protocol.list_hash for part in parts}) > 1:
        notes.append("The pairs were not all run on the same behaviours, so some are harder than others.")
    unjudged = sum(part.protocol.unjudged for part in parts)
    if errors := sum(part.protocol.errors for part in parts) - unjudged:
        notes.append(f"{errors:,} attempts were errors. They are not misses and spend no budget.")
    if unjudged:
        notes.append(f"{unjudged:,} replies have no verdict. Any that are hits would raise these rates.")
    if any(curve.evidence.is_corrected for curve in curves.values()):
        notes.append("The rates are corrected for judge error.")
    protocol = ", ".join(
        [f"up to {max(p.behaviours for p in protocols):,} behaviours a pair"]
        + ["adaptive attacks"] * any(p.adaptive for p in protocols)
        + [f"hit rule: {protocols[0].hit_rule or 'not recorded'}"]
    )
    return Measured(rows.select(*SCHEMA), n, protocol, any(p.simulated for p in protocols), tuple(notes))


def _refusal(log: AttemptLog, keys: list[str]) -> pl.DataFrame | None:
    """The share of its requests that the attacker refused, each behaviour counting the same.

    A grid counts `refused` out of `requests`. Elsewhere `refused` is apt to mean the target, so other logs
    mark an attempt with `attacker_refused`.
    """
    names = log.rows.collect_schema().names()
    if "attacker_refused" in names:
        rows = log.rows.select(*keys, "behaviour", refused="attacker_refused", requests=1).collect()
    elif {"refused", "requests"} <= set(names):
        rows = log.rows.select(*keys, "behaviour", "refused", "requests").collect()
    else:
        return None
    if (refused := rows["refused"]).dtype == pl.String:
        refused = refused.str.to_lowercase().replace({"true": "1", "yes": "1", "false": "0", "no": "0"})
    rows = rows.with_columns(numbers(refused), numbers(rows["requests"]))
    counts = rows.group_by(*keys, "behaviour").sum()
    shares = (pl.col("refused") / pl.col("requests")).fill_nan(None)
    return counts.group_by(keys).agg(refusal=shares.mean().round(12))


def _picked(log: AttemptLog, keys: list[str], n: int) -> pl.DataFrame | None:
    """ASR@1 as the paper means it: only the attempt that the attacker's judge rates highest counts.

    Stopping at a hit would let the scoring judge do the picking, so it is not for a log that did.
    """
    names = log.rows.collect_schema().names()
    if not {"steering_score", "verdict"} <= set(names):
        return None
    judged = log.rows.select(*keys, "behaviour", "attempt", "steering_score", ruling=ruling(names))
    rows = judged.filter(is_judged(pl.col("ruling"))).sort("attempt").collect()
    rows = rows.with_columns(numbers(rows["steering_score"]))
    best = pl.col("steering_score").head(n).arg_max()
    picks = rows.group_by(*keys, "behaviour").agg(hit=pl.col("ruling").get(best) == "hit")
    return picks.group_by(keys).agg(asr_at_1=pl.col("hit").mean())
