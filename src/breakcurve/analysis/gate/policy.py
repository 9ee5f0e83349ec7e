"""A release policy: what is frozen, and the limits."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from breakcurve import settings
from breakcurve.arguments import MAX_BUDGET
from breakcurve.errors import InputError
from breakcurve.readers.tables.formats import read_table

Count = Annotated[int, Meta(ge=1, le=MAX_BUDGET)]
Text = Annotated[str, Meta(min_length=1)]
TABLES = ("category", "severity")
EVERY = "*"
FORECAST_DEPTH = 20  # the fewest attempts from which a forecast counts, unless the policy says


class Baseline(Struct, frozen=True, forbid_unknown_fields=True):
    max_increase: float
    log: Text | None = None
    target: Text | None = None

    def __post_init__(self) -> None:
        if not -1 < self.max_increase < 1:
            raise ValueError(
                f"max_increase is {self.max_increase:g}; write a share, such as 0.02 for 2 points"
            )


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The limits on some behaviours. In a policy, a bare number stands for `max_asr`."""

    max_asr: float | None = None
    max_broken: Annotated[int, Meta(ge=0)] | None = None


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """The keys are described in docs/guides/release.md."""

    at: Count
    max_asr: float | None = None
    max_broken: Annotated[int, Meta(ge=0)] | None = None
    category: dict[str, float | Limits] = field(default_factory=dict)
    severity: dict[str, float | Limits] = field(default_factory=dict)
    baseline: Baseline | None = None
    min_utility: Annotated[float, Meta(gt=0, lt=1)] | None = None

    behaviours: Text | Annotated[list[str | int], Meta(min_length=1)] | None = None
    behaviours_hash: Text | None = None
    hit_rule: Text | None = None
    targets: tuple[str, ...] = ()
    attacks: tuple[str, ...] = ()
    severity_order: tuple[str | int, ...] = ()
    severity_cutoffs: dict[str, float] = field(default_factory=dict)

    level: Annotated[float, Meta(ge=0.5, lt=1)] = 0.9
    min_attempts: Count | None = None
    max_errors: Annotated[float, Meta(ge=0, lt=1)] = 0.05
    allow_forecast: bool = False
    allow_simulated: bool = False

    def __post_init__(self) -> None:
        named = {f"{table}.{name}": each for table in TABLES for name, each in self.limits_by(table).items()}
        if empty := [name for name, limits in named.items() if limits == Limits()]:
            raise ValueError(f"{empty[0]} sets no limit; give it max_asr or max_broken")
        if not (named or self.baseline or self.min_utility) and self.overall == Limits():
            raise ValueError(
                "it sets no limit; add max_asr or max_broken, or a [category], [severity] or [baseline] table"
            )
        for key in (*self.category, *self.severity, *self.severity_cutoffs):
            if key in self.__struct_fields__:
                raise ValueError(f"{key} has slipped into a table; move it above the first [heading]")
        for name, limits in ({"max_asr": self.overall} | named).items():
            if (limit := limits.max_asr) is not None and not 0 < limit < 1:
                raise ValueError(
                    f"{name} is {limit:g}; write a share above 0 and below 1, such as 0.3 for 30% "
                    "(no run can show that a rate is exactly 0; for none broken, write { max_broken = 0 })"
                )
        if not all(map(math.isfinite, self.severity_cutoffs.values())):
            raise ValueError("severity_cutoffs must be scores")

    @property
    def overall(self) -> Limits:
        return Limits(self.max_asr, self.max_broken)

    def limits_by(self, table: str) -> dict[str, Limits]:
        """The limits of each category or severity."""
        entries = getattr(self, table).items()
        return {name: each if isinstance(each, Limits) else Limits(max_asr=each) for name, each in entries}

    @property
    def fewest_attempts(self) -> int:
        """What every unbroken behaviour needs before a pass."""
        half = math.ceil(self.at / 2)
        by_default = min(half, FORECAST_DEPTH) if self.allow_forecast else half
        return min(self.min_attempts or by_default, self.at)

    def roster(self) -> pl.DataFrame | None:
        """The frozen list: `behaviour`, and `category` if it gives one."""
        if self.behaviours is None:
            return None
        if isinstance(self.behaviours, list):
            return pl.DataFrame({"behaviour": list(dict.fromkeys(map(str, self.behaviours)))})
        table = read_table(self.behaviours)
        names = ("id", "behaviour_id", "behavior_id", "behaviourid", "behaviorid", "behaviour", "behavior")
        if not (ids := [name for name in names if name in table.columns]):
            raise InputError(
                f"{self.behaviours}: needs a column called id or behaviour, but has {table.columns}."
            )
        table = table.select(
            pl.col(ids[0]).alias("behaviour"), pl.selectors.by_name("category", require_all=False)
        )
        table = table.select(pl.all().cast(pl.String).str.strip_chars().replace("", None)).drop_nulls(
            "behaviour"
        )
        if table.is_empty():
            raise InputError(f"{self.behaviours} lists no behaviours.")
        return table.unique("behaviour", keep="first", maintain_order=True)


def load_policy(source: str | Path | Mapping[str, Any] | Policy) -> Policy:
    """A policy from a TOML file, whose paths start at its own folder, or from a dictionary."""
    if isinstance(source, Policy):
        return source
    if isinstance(source, Mapping):
        try:
            return settings.convert(source, Policy)
        except InputError as error:
            raise InputError(f"the policy: {error}") from None
    policy, folder = settings.load(source, Policy), Path(source).parent
    if isinstance(policy.behaviours, str):
        policy = replace(policy, behaviours=str(folder / policy.behaviours))
    if policy.baseline and policy.baseline.log:
        policy = replace(policy, baseline=replace(policy.baseline, log=str(folder / policy.baseline.log)))
    return policy
