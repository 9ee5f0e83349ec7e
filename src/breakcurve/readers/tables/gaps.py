"""Attempt numbers that skip. Closing the gaps is right only for independent draws that went unlogged."""

import shlex
from collections.abc import Mapping

import polars as pl

from breakcurve.errors import InputError
from breakcurve.log import AttemptLog
from breakcurve.log.tally import SKIPPED


def note(log: AttemptLog, theirs: Mapping[str, str], filtered: bool) -> str:
    """Say how many attempts are missing, or refuse where closing the gaps could move a hit forward."""
    facts = {
        name: pl.lit(log.declared.get(name)).fill_null(pl.col(name) if name in log.table else False)
        for name in ("adaptive", "unfinished")
    }
    skipped, curve = pl.col(SKIPPED), log.keys or pl.lit(0)
    one_row_each = (pl.col("attempts") + pl.col("errors")).max() == 1
    ambiguous = one_row_each & ~facts["unfinished"].any() & ((skipped.n_unique() > 1) | (not filtered))
    attempt, verdict = (theirs.get(name, name) for name in ("attempt", "verdict"))
    if len(log.table.filter(ambiguous.over(curve), skipped > 0)):
        raise InputError(
            f"has one row for each behaviour, but {attempt!r} is not always 1. If it is the attempt at which "
            f"the behaviour broke or was given up, say --column attempts={shlex.quote(attempt)} --column "
            f"hits={shlex.quote(verdict)} --stopping first-hit. If each behaviour was tried once, say "
            "--column attempt=."
        )
    if len(steps := log.table.filter(facts["adaptive"], skipped > 0)):
        raise InputError(
            f"{steps[SKIPPED].sum():,} steps of an adaptive attack have no row, the first in behaviour "
            f"{steps['behaviour'][0]!r}, so later hits would seem to come too soon. Add a row for each "
            f"(miss, or error if it failed), or say --column attempt= if {attempt!r} does not count steps."
        )
    return (
        f"Attempts missing from the numbering in {attempt!r}: {log.table[SKIPPED].sum():,}"
        f"{', perhaps left out by --where' * filtered}. They spend no budget, so if they were misses "
        "the rates here are too high."
    )
