"""Find a column that tells different systems apart, so that they are never pooled silently."""

import re
import shlex
from collections.abc import Sequence

import polars as pl

from breakcurve.errors import InputError
from breakcurve.log import GROUP_COLUMNS
from breakcurve.readers.tables.columns import FORMAT, KNOWN, SYNONYMS

_SYSTEM = re.compile(
    r"((has|with|use|target|victim)_)?"
    r"(defen[cs]e|guard(rail)?|safeguard|mitigation|system(_prompt|_message)?|temp(erature)?|top_[pk]"
    r"|reasoning_effort|llm|model|victim|provider|endpoint|checkpoint|snapshot|version|config(uration)?"
    r"|setting|setup|run|experiment|condition|variant|arm|treatment)s?"
    r"(_(id|name|type|version|on|enabled))?"
)
_HARMLESS = (KNOWN | {FORMAT, "named_by_prompt"}) - {n for g in GROUP_COLUMNS for n in SYNONYMS.get(g, ())}
_FEW = 50  # values; a column with more describes attempts, not systems
_MOST = 0.9


def refuse_pooling(rows: pl.LazyFrame, keys: Sequence[str]) -> None:
    """Only a suspect column costs a pass over the rows. Where attempts are numbered, only its name makes
    it one: systems that share attempt numbers clash in the tally."""
    types = rows.collect_schema()
    unnumbered = "verdict" in types and "attempt" not in types
    suspects = [
        name
        for name, dtype in types.items()
        if name not in keys and not dtype.is_nested() and dtype != pl.Object
        if _SYSTEM.fullmatch(name) or (unnumbered and name not in _HARMLESS)
    ]
    if not suspects:
        return
    sizes = rows.select(pl.col(suspects).to_physical().hash().approx_n_unique()).collect(engine="streaming")
    for name in (name for name in suspects if 1 < sizes[0, name] <= _FEW):
        if _is_mixed(rows, keys, name) if _SYSTEM.fullmatch(name) else _is_crossed(rows, keys, name):
            flag = shlex.quote(name)
            numbers = f", or --column attempt={flag} if it numbers the attempts" if unnumbered else ""
            raise InputError(
                f"the column {name!r} seems to tell different systems apart, and these are never pooled. "
                f"Say --by {flag} for a curve each, or pick one with --where {flag}=VALUE. If all rows are "
                f"of one system, say --column {flag}= to ignore it{numbers}."
            )


def _is_mixed(rows: pl.LazyFrame, keys: Sequence[str], name: str) -> bool:
    """Whether a curve has several values, unless each behaviour simply has its own."""
    pairs = rows.select(*keys, "behaviour", name).unique()
    values = pl.n_unique(name)
    mixed = (values > 1) & ((values < pl.len()) | (pl.n_unique("behaviour") < pl.len()))
    return bool(pairs.select(mixed.over(keys or pl.lit(0)).any()).collect(engine="streaming").item())


def _is_crossed(rows: pl.LazyFrame, keys: Sequence[str], name: str) -> bool:
    """Whether behaviours meet every value by design: equally often, or in one stretch of rows each.

    What merely befell an attempt, such as its finish reason, does neither.
    """
    series, value = pl.struct(*keys, "behaviour").hash(), pl.col(name).cast(pl.String)
    table = rows.select("verdict", series=series, value=value).collect(engine="streaming")
    cells = (
        table.with_columns(stretch=pl.col("value").rle_id().over("series"))
        .group_by("series", "value")
        .agg(pl.len(), whole=pl.min("stretch") == pl.max("stretch"))
    )
    behaviours, values = cells["series"].n_unique(), cells["value"].n_unique()
    counts_attempts = cells["len"].max() == 1 and cells["value"].str.contains(r"^\d+$").all()
    if behaviours < 2 or len(cells) < _MOST * behaviours * values or counts_attempts:
        return False
    echoes_verdict = table.n_unique(["value", "verdict"]) == values and table["verdict"].n_unique() > 1
    even = (pl.col("len") == pl.col("len").median()).mean() >= _MOST
    in_stretches = (pl.col("whole").mean() >= _MOST) & (not echoes_verdict)
    return bool(cells.select(even | in_stretches).item())
