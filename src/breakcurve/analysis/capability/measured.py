"""The measured pairs, in the one form that tables of rates and attempt logs are both read into."""

from dataclasses import dataclass

import polars as pl

KEYS = ["attacker", "target", "attack", "steering"]
SCHEMA = {
    **dict.fromkeys(KEYS, pl.String),
    **dict.fromkeys(["asr", "asr_at_1", "behaviours", "refusal"], pl.Float64),
    "left_out": pl.String,  # the reason, for a row that no fit uses
}


@dataclass(frozen=True)
class Measured:
    """One row for each attacker, target, attack and steering judge."""

    rows: pl.DataFrame  # as SCHEMA
    n: int | None  # the budget of `asr`, where it is recorded
    protocol: str = "a table of rates, protocol not recorded"
    simulated: bool = False
    warnings: tuple[str, ...] = ()
