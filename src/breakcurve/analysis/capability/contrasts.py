"""What else moves ASR: the attack, the attacker's own judge, and the attacker's subjects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from breakcurve.analysis.capability.law import Law
from breakcurve.results.estimate import Estimate, Unit
from breakcurve.stats.capability.crossed import adjusted_means, correlation, crossed_mean

USUAL_BEHAVIOURS = 50  # assumed only to keep an interval open when every pair gave the same rate


@dataclass(frozen=True)
class Rank:
    attack: str
    pairs: int
    mean: Estimate
    behind: Estimate | None  # its difference from the first, pair by pair


@dataclass(frozen=True)
class JudgeEffect:
    """The change in ASR when `steering` replaces `baseline` as the attacker's own judge."""

    steering: str
    baseline: str
    cells: int
    at_1: Estimate | None
    at_n: Estimate


@dataclass(frozen=True)
class Correlation:
    """Across attackers, between mean ASR and a category's score; `partial` holds the overall score fixed."""

    category: str
    attackers: int
    plain: Estimate
    partial: Estimate | None


def rank_attacks(rows: pl.DataFrame, law: Law) -> list[Rank]:
    """Attacks by mean ASR on the pairs that all of them were run on. One that shares none is not ranked."""
    shared = rows.clear()
    for _, attack in sorted(rows.group_by("variant"), key=lambda group: (-len(group[1]), group[0])):
        both = pl.concat([shared, attack])
        both = both.filter(pl.len().over("attacker", "target") == both["variant"].n_unique())
        shared = both if len(both) else shared
    attacks = [part.sort("attacker", "target") for part in shared.sort("variant").partition_by("variant")]
    if len(attacks) < 2:
        return []
    best, *_ = attacks = sorted(attacks, key=lambda part: -part["asr"].sum())
    return [
        Rank(
            part["variant"][0],
            len(part),
            _mean(part, part["asr"], f"mean {law.label}", "rate", law.level),
            None if part is best else _mean(part, part["asr"] - best["asr"], law.label, "points", law.level),
        )
        for part in attacks
    ]


def judge_effects(rows: pl.DataFrame, law: Law) -> list[JudgeEffect]:
    """Each steering judge against the attacker judging for itself ("self"), or else the first by name."""
    judges = sorted(rows["steering"].drop_nulls().unique(), key=lambda name: (name != "self", name))
    effects = []
    for judge in judges[1:]:
        both = rows.filter(steering=judge).join(
            rows.filter(steering=judges[0]), on=["attacker", "target", "attack"], nulls_equal=True
        )
        both = both.sort("attacker", "target", "attack").with_columns(
            at_1=pl.col("asr_at_1") - pl.col("asr_at_1_right"), at_n=pl.col("asr") - pl.col("asr_right")
        )
        if len(both):
            first = both.drop_nulls("at_1")
            at_1 = _mean(first, first["at_1"], "ASR@1", "points", law.level) if len(first) else None
            at_n = _mean(both, both["at_n"], law.label, "points", law.level)
            effects.append(JudgeEffect(judge, judges[0], len(both), at_1, at_n))
    return effects


def correlations(law: Law) -> list[Correlation]:
    """The overall score first, then the categories, strongest first."""
    strength = adjusted_means(law.asr, law.coded.attacker, law.coded.target)
    overall = np.array([model.attacker_score for model in law.attackers])

    def correlate(category: str, scores: np.ndarray) -> list[Correlation]:
        has = np.isfinite(scores)
        bands = [correlation(scores[has], strength[has], law.level, given) for given in (None, overall[has])]
        plain, partial = (
            None if band is None else Estimate.of(band, f"r with {category}", law.level, unit="number")
            for band in bands
        )
        return [Correlation(category, int(has.sum()), plain, partial)] if plain else []

    found = [
        result
        for category, scores in law.models.categories.items()
        for result in correlate(
            category, np.array([scores.get(m.name.casefold(), np.nan) for m in law.attackers])
        )
    ]
    return correlate(law.models.benchmark, overall) + sorted(found, key=lambda result: -result.plain.value)


def _mean(cells: pl.DataFrame, values: pl.Series, label: str, unit: Unit, level: float) -> Estimate:
    rows, columns = (cells[name].rank("dense").cast(pl.Int64).to_numpy() for name in ("attacker", "target"))
    mean, half = crossed_mean(values.to_numpy(), rows, columns, level)
    if half < 1e-9:  # no spread: as for zero hits, the behaviours still leave room
        half = 1 - ((1 - level) / 2) ** (1 / cells["behaviours"].fill_null(USUAL_BEHAVIOURS).to_numpy().min())
    band = np.clip([mean, mean - half, mean + half], 0 if unit == "rate" else -1, 1)
    return Estimate.of(band, label, level, unit=unit)
