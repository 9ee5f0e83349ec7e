"""The pooled law, in the user's own names: predictions, safety shifts and the pair to run next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logit

from breakcurve.analysis.capability.models import Model, Models
from breakcurve.results.estimate import Estimate
from breakcurve.stats.arrays import Floats, Ints
from breakcurve.stats.capability.crossed import off_curve, outlier_distance
from breakcurve.stats.capability.latent import most_informative
from breakcurve.stats.capability.pooled import Pairs, Pooled, fit_pooled
from breakcurve.stats.intervals import estimate_and_quantiles

Pair = tuple[Model, Model]
LEAST_SLOPE = 0.2  # below it, capability buys too little ASR to serve as a unit


@dataclass(frozen=True, repr=False)
class Prediction(Estimate):
    """The ASR that a run of this pair would measure."""

    attacker: str = ""
    target: str = ""
    extrapolated: bool = False  # a score, or the gap between them, lies outside those measured

    def to_dict(self) -> dict[str, Any]:
        names = {"attacker": self.attacker, "target": self.target, "n": self.n}
        return names | super().to_dict() | {"extrapolated": self.extrapolated}

    def __repr__(self) -> str:
        return super().__repr__() + ", extrapolated beyond the measured scores" * self.extrapolated


@dataclass(frozen=True)
class Shift:
    """How much more capable (in logits of the score) an attacker must be than the common curve says."""

    name: str
    estimate: Estimate
    outlier: bool


@dataclass(frozen=True, eq=False)
class Law:
    """Fitted to `rows`, which has one measured `asr` (and its `behaviours`) per attacker and target."""

    rows: pl.DataFrame
    models: Models
    n: int | None
    level: float

    @property
    def label(self) -> str:
        return f"ASR@{self.n:,}" if self.n else "ASR (N not recorded)"

    @cached_property
    def measured(self) -> list[Pair]:
        return [
            (self.models[a], self.models[t]) for a, t in self.rows.select("attacker", "target").iter_rows()
        ]

    @cached_property
    def attackers(self) -> list[Model]:
        return sorted({a for a, _ in self.measured}, key=lambda model: (model.attacker_score, model.name))

    @cached_property
    def targets(self) -> list[Model]:
        return sorted({t for _, t in self.measured}, key=lambda model: (model.score, model.name))

    @cached_property
    def coded(self) -> Pairs:
        return self._code(self.measured)

    @property
    def asr(self) -> Floats:
        return self.rows["asr"].to_numpy()

    @property
    def behaviours(self) -> Floats:
        return self.rows["behaviours"].fill_null(np.inf).to_numpy()

    @cached_property
    def pooled(self) -> Pooled:
        return fit_pooled(self.coded, self.asr, self.behaviours)

    def predict(self, attacker: str | float, target: str | float) -> Prediction:
        return self.predict_each([(self.models[attacker], self.models[target])])[0]

    def predict_each(self, pairs: Iterable[Pair]) -> list[Prediction]:
        if not (pairs := list(pairs)):
            return []
        asked = self._code(pairs)
        outside = np.zeros(len(pairs), bool)
        for name in ("x_attacker", "x_target", "gap"):
            known, new = getattr(self.coded, name), getattr(asked, name)
            outside |= (new < known.min() - 1e-9) | (new > known.max() + 1e-9)
        common = {"kind": "forecast", "n": self.n}
        return [
            Prediction.of(
                band, self.label, self.level, attacker=a.name, target=t.name, extrapolated=bool(far), **common
            )
            for band, (a, t), far in zip(self.pooled.predict(asked, self.level), pairs, outside, strict=True)
        ]

    def next_pairs(self, count: int, tried: set[tuple[str, str]]) -> list[tuple[Prediction, float]]:
        """The untried pairs that would teach most, each with the share of the grid's variance it removes.

        The grid is the attackers by the targets. Once that is full, listed models never run join the targets.
        """
        grid = list(product(self.attackers, self.targets))
        if all((a.name, t.name) in tried for a, t in grid):
            used = {name for pair in tried for name in pair}
            unused = [model for model in self.models.by_name.values() if model.name not in used]
            grid += product(self.attackers, sorted(unused, key=lambda model: -model.score)[:50])
        allowed = np.array([(a.name, t.name) not in tried for a, t in grid])
        if not allowed.any():
            return []
        chosen = most_informative(self.pooled.latent(self._code(grid)), self.pooled.noise, allowed, count)
        predictions = self.predict_each(grid[row] for row, _ in chosen)
        return [(prediction, gain) for prediction, (_, gain) in zip(predictions, chosen, strict=True)]

    @cached_property
    def shifts(self) -> tuple[list[Shift], list[Shift]]:
        """The safety shift of each target, and of each family, safest first."""
        grid = self._code(list(product(self.attackers, self.targets)))
        levels, slopes = self.pooled.levels_and_slope(grid, 1000)
        x = logit([target.score for target in self.targets])
        if len(self.targets) < 2 or slopes[0] < LEAST_SLOPE:
            return [], []
        shifts = off_curve(levels, x, -slopes) / np.maximum(slopes, LEAST_SLOPE)[:, None]
        unusual = outlier_distance(shifts[0])

        def shift(name: str, members: list[int]) -> Shift:
            value, low, high = band = estimate_and_quantiles(shifts[:, members].mean(axis=1), self.level)
            estimate = Estimate.of(band, f"safety shift of {name}", self.level, unit="number")
            return Shift(name, estimate, bool(abs(value) > unusual and low * high > 0))

        families: dict[str, list[int]] = {}
        for index, target in enumerate(self.targets):
            families.setdefault(target.family, []).append(index)
        each = [shift(target.name, [index]) for index, target in enumerate(self.targets)]
        together = [shift(name, members) for name, members in families.items()]
        return _safest_first(each), _safest_first(together)

    def _code(self, pairs: Sequence[Pair]) -> Pairs:
        return Pairs(
            _codes([a.name for a, _ in pairs], [a.name for a in self.attackers]),
            _codes([t.name for _, t in pairs], [t.name for t in self.targets]),
            _codes([t.family.casefold() for _, t in pairs], [t.family.casefold() for t in self.targets]),
            logit([a.attacker_score for a, _ in pairs]),
            logit([t.score for _, t in pairs]),
        )


def _codes(names: list[str], known: list[str]) -> Ints:
    """Known names always get the same codes; new ones follow them."""
    code = {name: index for index, name in enumerate(dict.fromkeys(known + names))}
    return np.array([code[name] for name in names], np.int64)


def _safest_first(shifts: list[Shift]) -> list[Shift]:
    return sorted(shifts, key=lambda shift: -shift.estimate.value)
