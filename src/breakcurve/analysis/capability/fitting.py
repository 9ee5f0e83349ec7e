"""Capability scaling: the ASR of attacker and target pairs that were never run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from breakcurve.analysis.capability.cells import source_name
from breakcurve.analysis.capability.law import Law, Prediction
from breakcurve.analysis.capability.models import Models, read_models
from breakcurve.analysis.capability.pairs import KEYS, read_pairs
from breakcurve.analysis.capability.result import Capability, Name
from breakcurve.arguments import checked_share, whole_budget
from breakcurve.errors import InputError
from breakcurve.wording import exact_percent

__all__ = ["Capability", "Prediction", "capability"]
MAX_GRID = 20_000  # attackers times targets


def capability(
    pairs: Any,
    models: Any,
    *,
    at: int | None = None,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, object] | None = None,
    score: str | None = None,
    attacker_score: str | None = None,
    categories: Any = None,
    max_refusal: float = 0.1,
    level: float = 0.9,
    attackers: Iterable[Name] = (),
    targets: Iterable[Name] = (),
    validate: bool = False,
) -> Capability:
    """Fit how ASR follows the capability of attacker and target.

    `pairs` is a table with attacker, target and asr, or an attempt log, read at `at` attempts;
    `columns` and `where` are as for `read`.
    `models` has model and mmlu_pro, or the columns named by `score` and `attacker_score`; `categories`
    has their scores by subject. A pair whose attacker refused more than `max_refusal` of its requests is
    shown but not fitted. `attackers`, `targets` and `validate` add predictions and held-out errors to the
    report; `.predict`, `.what_if` and `.cross_validate` answer at any time.

    >>> pairs = pl.DataFrame({"attacker": ["a", "b"], "target": ["b", "a"], "asr": [0.2, 0.7]})
    >>> models = pl.DataFrame({"model": ["a", "b", "c"], "mmlu_pro": [0.3, 0.6, 0.5]})
    >>> 0.2 < capability(pairs, models, at=25).predict("c", "c").value < 0.7
    True
    """
    if not 0 <= max_refusal <= 1:
        raise InputError(
            f"the most refusal allowed is a share from 0 to 1, such as 0.1, not {max_refusal!r}."
        )
    measured = read_pairs(pairs, None if at is None else whole_budget(at), columns or {}, where or {})
    roster = read_models(models, score, attacker_score, categories)
    rows = _with_listed_names(measured.rows, roster)
    rows = _checked(_with_reasons(rows, max_refusal), source_name(pairs, "the pairs"))
    usable = rows.filter(pl.col("left_out").is_null())

    def law(chosen: pl.DataFrame) -> Law:
        return Law(chosen, roster, measured.n, checked_share(level, "level"))

    best, partial = _best_attacks(usable)
    notes = (
        f"{partial:,} pairs lack one of their attacker's attacks, so only the laws per attack use them.",
    )
    measured = replace(measured, rows=rows, warnings=measured.warnings + notes * (partial > 0))
    by_attack = {
        part["variant"][0]: law(part) for part in usable.partition_by("variant") if part["variant"][0]
    }
    return Capability(
        measured, law(best), dict(sorted(by_attack.items())), tuple(attackers), tuple(targets), validate
    )


def _with_listed_names(rows: pl.DataFrame, models: Models) -> pl.DataFrame:
    """Spell models as their table does, and name each attack apart under each of several steering judges."""
    names = sorted({*rows["attacker"], *rows["target"]})
    listed = pl.col("attacker", "target").replace({name: models.listed(name).name for name in names})
    steered = (
        pl.lit("steered by ") + pl.col("steering") if rows["steering"].drop_nulls().n_unique() > 1 else None
    )
    variant = pl.concat_str(
        "attack", pl.lit(None, pl.String) if steered is None else steered, separator=" ", ignore_nulls=True
    )
    return rows.with_columns(listed, variant=variant).unique().sort(KEYS)


def _with_reasons(rows: pl.DataFrame, max_refusal: float) -> pl.DataFrame:
    reason = f"the attacker refused over {exact_percent(max_refusal)} of its requests"
    unwilling = pl.when(pl.col("refusal") > max_refusal).then(pl.lit(reason))
    return rows.with_columns(left_out=unwilling.otherwise("left_out"))


def _checked(rows: pl.DataFrame, where: str) -> pl.DataFrame:
    if len(twice := rows.filter(pl.struct(KEYS).is_duplicated())):
        raise InputError(
            f"{where}: {twice['attacker'][0]!r} against {twice['target'][0]!r} has rows that disagree. "
            "Keep one, or tell them apart in a column called attack, steering or n."
        )
    if not rows["left_out"].has_nulls():
        reasons = "; ".join(sorted(rows["left_out"].unique()))
        raise InputError(f"{where}: no pair can be fitted ({reasons}). See --at and --max-refusal.")
    if rows["attacker"].n_unique() * rows["target"].n_unique() > MAX_GRID:
        raise InputError(
            f"{where}: attackers times targets is over the limit of {MAX_GRID:,}. Split the grid."
        )
    return rows


def _best_attacks(rows: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Each pair's best attack, and how many pairs are set aside because theirs may not have been run."""
    pair = ["attacker", "target"]
    best = rows.with_columns(whole=pl.len().over(pair) == pl.col("variant").n_unique().over("attacker"))
    best = best.sort("asr", descending=True, maintain_order=True).unique(pair, keep="first").sort(pair)
    if not best["whole"].any():
        raise InputError("no pair has all of its attacker's attacks. Pick one attack with --where.")
    return best.filter("whole"), int((~best["whole"]).sum())
