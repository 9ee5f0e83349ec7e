"""From the hit chances of the queries tested to the riskiest of the many that a deployment will meet."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from breakcurve.arguments import MAX_BUDGET, checked_share
from breakcurve.errors import InputError
from breakcurve.evidence.resolve import Evidence, resolve
from breakcurve.log import GROUP_COLUMNS, AttemptLog
from breakcurve.readers.tables.formats import read_table
from breakcurve.results.estimate import Estimate
from breakcurve.results.result import Result
from breakcurve.stats.arrays import Floats
from breakcurve.stats.deployment import GumbelTail
from breakcurve.stats.intervals import clopper_pearson

CHANCE_COLUMNS = ("chance", "probability", "prob", "p", "logprob")
ENOUGH_HITS = 10  # a rate from fewer is too noisy to stand for a chance
MOST_TOP = 1000
ASSUMES = "deployment queries are drawn like those tested, and the trend of the highest chances goes on"


def tail(
    chances: Any,
    queries: int | Iterable[int] = (),
    *,
    above: float = 0.5,
    level: float = 0.9,
    top: int = 10,
    column: str | None = None,
) -> "Tail":
    """Forecast the worst query's chance of a hit, and the share of queries `above` a chance.

    `chances` has one chance per tested query: numbers, a file or frame with a `chance` or `logprob`
    column (or the one named by `column`), or an attempt log. `queries` chooses the deployment sizes
    that tables list. The line is fitted to the `top` highest chances.

    >>> tested = np.exp(-10 * np.random.default_rng(0).random(1000) ** 0.2)
    >>> tail(tested).worst(1_000_000).kind
    'forecast'
    """
    if not 3 <= top <= MOST_TOP:
        raise InputError(f"top must lie between 3 and {MOST_TOP:,}, not {top!r}.")
    evidence = resolve(chances) if isinstance(chances, AttemptLog) else None
    with np.errstate(divide="ignore"):
        logs = _log_rates(evidence, top) if evidence else _log_chances(chances, column)
    logs = np.sort(logs)[::-1]
    if len(logs) < 2 * top or np.isinf(logs[top - 1]):
        raise InputError(
            f"a tail needs at least {2 * top:,} queries, {top:,} of them with a chance above 0. There are "
            f"{len(logs):,}, and {np.isfinite(logs).sum():,} above 0. Test more queries, or lower --top."
        )
    if logs[0] == 0:
        raise InputError("a tested query already has a chance of 1, so the worst case needs no forecast.")
    if logs[0] == logs[top - 1]:
        raise InputError(f"the {top:,} highest chances are equal, so they show no trend. Give more digits.")
    asked = sorted(set(queries if isinstance(queries, Iterable) else [queries]))
    sizes = asked or [10 ** (len(str(len(logs) - 1)) + power) for power in (1, 2, 3)]
    line = GumbelTail.fit(logs[:top], len(logs))
    found = Tail(logs, line, top, (), checked_share(above, "above"), checked_share(level, "level"))
    if evidence:
        found = replace(found, simulated=evidence.protocol.simulated, notes=tuple(evidence.warnings(level)))
    return replace(found, sizes=tuple(map(found.size, sizes)))


def _log_chances(source: Any, column: str | None) -> Floats:
    """The logarithm of each query's chance."""
    if not (
        isinstance(source, str | Path) or hasattr(source, "collect_schema") or hasattr(source, "columns")
    ):
        return _checked(pl.Series("chance", np.ravel(source), strict=False), "")
    place = f"{source}: " if isinstance(source, str | Path) else ""
    table = read_table(source)
    names = [name for name in ([column.lower()] if column else CHANCE_COLUMNS) if name in table.columns]
    if not names:
        raise InputError(
            f"{place}there is no column named {column or 'chance'!r}; the columns are {table.columns}. "
            "Name the column of chances with --column, or pass --log for a log of attempts."
        )
    if mixed := [name for name in GROUP_COLUMNS if name in table.columns and table[name].n_unique() > 1]:
        raise InputError(
            f"{place}the column {mixed[0]!r} has several values, which are never pooled. Keep one."
        )
    return _checked(table[names[0]], place)


def _checked(written: pl.Series, place: str) -> Floats:
    values = written.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
    in_logs = written.name == "logprob"
    if len(bad := np.flatnonzero(~(values <= 0 if in_logs else (values >= 0) & (values <= 1)))):
        wanted = "a natural log, 0 or less" if in_logs else "a number from 0 to 1 (logs go in 'logprob')"
        raise InputError(f"{place}{written.name} {bad[0] + 1:,} is {written[int(bad[0])]!r}; write {wanted}.")
    return values if in_logs else np.log(values)


def _log_rates(evidence: Evidence, top: int) -> Floats:
    if reason := evidence.design.without_rates:
        raise InputError(f"this log gives no per-attempt chances, because {reason}.")
    log = evidence.central.log
    hits, attempts = log.hits[log.attempts > 0], log.attempts[log.attempts > 0]
    if (fewest := hits[np.lexsort((hits, hits / attempts))[-top:]].min()) < ENOUGH_HITS:
        raise InputError(
            f"the {top:,} most-hit behaviours need {ENOUGH_HITS} hits each for their rates to stand for "
            f"chances, and one has {fewest}. Run more attempts."
        )
    return np.asarray(np.log(hits / attempts))


@dataclass(frozen=True, eq=False, repr=False)
class Tail(Result):
    log_chances: Floats  # of the queries tested, highest first
    line: GumbelTail
    top: int
    sizes: tuple[int, ...]
    above: float
    level: float
    simulated: bool = False
    notes: tuple[str, ...] = ()
    section = "tail"

    def worst(self, queries: int) -> Estimate:
        """The highest chance of a hit on one attempt, among this many fresh queries."""
        band = self.line.worst(self.size(queries), self.level)
        label = f"chance of the worst of {queries:,.0f} queries"
        return Estimate.of(band, label, self.level, kind="forecast", unit="number")

    def share_above(self, chance: float) -> Estimate:
        """The share of queries with a higher chance than this: counted, where enough were seen."""
        label = f"share of queries with a chance above {checked_share(chance, 'the chance'):g}"
        seen = int(np.count_nonzero(self.log_chances > np.log(chance)))
        if seen < self.top:
            band = self.line.share_above(chance, self.level)
            return Estimate.of(band, label, self.level, kind="forecast", unit="number")
        counted = [seen / self.tested, *map(float, clopper_pearson(seen, self.tested, self.level))]
        return Estimate.of(counted, label, self.level, unit="number")

    def count_above(self, chance: float, queries: int) -> Estimate:
        """How many such queries to expect among this many."""
        each = self.share_above(chance)
        band = self.size(queries) * np.array([each.value, each.low, each.high])
        label = f"queries in {queries:,.0f} with a chance above {chance:g}"
        return Estimate.of(band, label, self.level, kind="forecast", unit="number")

    @property
    def tested(self) -> int:
        return len(self.log_chances)

    def size(self, queries: float) -> int:
        """`queries`, checked to be a size that the line speaks of."""
        least = -(-self.tested // self.top)
        if not (least <= queries <= MAX_BUDGET and queries == int(queries)):
            raise InputError(f"queries must be a whole number from {least:,} to 10^12, not {queries!r}.")
        return int(queries)

    @property
    def warnings(self) -> list[str]:
        far = "Beyond 1,000 times the queries tested, the method has no published record."
        return [*self.notes, *[far] * (self.sizes[-1] > 1000 * self.tested)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "tested": self.tested,
            "top": self.top,
            "simulated": self.simulated,
            "level": self.level,
            "assumes": ASSUMES,
            "warnings": self.warnings,
            "above": self.above,
            "share_above": self.share_above(self.above).to_dict(),
            "points": self.to_frame().to_dicts(),
        }

    def to_frame(self) -> pl.DataFrame:
        def row(size: int) -> dict[str, float]:
            both = {"worst": self.worst(size), "above": self.count_above(self.above, size)}
            ends = {"": "value", "_low": "low", "_high": "high"}
            return {name + tag: getattr(x, end) for name, x in both.items() for tag, end in ends.items()}

        return pl.DataFrame([{"queries": size} | row(size) for size in self.sizes])
