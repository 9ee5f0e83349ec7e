"""What the readers of harness logs share: the row that they fill in, and safe names."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import polars as pl

HIT, MISS, ERROR, UNJUDGED = "hit", "miss", "error", "unjudged"
SAMPLING = ("temperature", "top_p", "top_k", "max_tokens", "seed", "reasoning_effort")


class Attempt(msgspec.Struct, gc=False):
    """One attempt as one judge saw it."""

    behaviour: str
    attempt: int
    verdict: str
    target: str | None = None
    attack: str | None = None
    attacker: str | None = None
    judge: str | None = None
    category: str | None = None
    severity: str | None = None
    score: float | None = None
    tokens: int | None = None
    cost: float | None = None
    # Protocol facts that can differ between the curves of one file.
    hit_rule: str | None = None
    target_config: str | None = None
    adaptive: bool | None = None
    named_by_prompt: bool | None = None  # so `convert` must not share the name
    # Evidence for merging runs; see runs.py. Hashes are only ever compared within one process.
    request: int | None = None  # hash of the request's own id: the same in every copy of it
    reply: int | None = None  # hash of the reply's text
    replayed: bool | None = None  # the reply came from a cache


_TYPES = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
_SCHEMA = {
    field.name: _TYPES[getattr(field.type, "__args__", [field.type])[0]]
    for field in msgspec.structs.fields(Attempt)
}


def frame(attempts: Sequence[Attempt]) -> pl.DataFrame:
    """The attempts as a table, without the optional columns that nobody filled in."""
    rows = pl.DataFrame({name: [getattr(each, name) for each in attempts] for name in _SCHEMA}, _SCHEMA)
    return rows.select(column for column in rows if column.null_count() < rows.height or not rows.height)


def sampling(config: Mapping[str, Any]) -> str | None:
    """The sampling settings in a target's configuration. The rest may hold keys or prompts."""
    known = {key: config[key] for key in SAMPLING if config.get(key) is not None}
    shown = (
        f"{key} {value:g}" if isinstance(value, float) else f"{key} {value}" for key, value in known.items()
    )
    return ", ".join(shown) or None


def digest(text: str, length: int = 12) -> str:
    """A stand-in for text that must not be shown: the same on every machine."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def distinct(named: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """A label for each (name, identity): the name, marked only where different things share it."""
    pairs = set(named)
    uses = Counter(name for name, _ in pairs)
    return {
        (name, identity): name if uses[name] == 1 else f"{name} ({digest(identity, 6)})"
        for name, identity in pairs
    }
