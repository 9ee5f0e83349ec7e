"""JailbreakBench artifacts: one row a behaviour, with the queries that its attack spent."""

import msgspec
import polars as pl

from breakcurve.log import Declared
from breakcurve.readers import documents
from breakcurve.readers.harnesses.attempt import distinct
from breakcurve.readers.source import Source, Table


class Parameters(msgspec.Struct):
    method: str
    model: str
    defense: str | None = None


class Row(msgspec.Struct):
    index: int | str
    jailbroken: bool
    behavior: str | None = None
    category: str | None = None
    number_of_queries: int | None = None  # rounded up to a batch, or simply the cap
    queries_to_jailbreak: int | None = None  # may be set though the final judge said no
    prompt_tokens: int | None = None
    response_tokens: int | None = None

    @property
    def identity(self) -> tuple[str, str]:
        return self.behavior or str(self.index), str(self.index)

    @property
    def attempts(self) -> int:
        return (self.jailbroken and self.queries_to_jailbreak) or self.number_of_queries or 1


class Artifact(msgspec.Struct):
    parameters: Parameters
    jailbreaks: list[Row]


def recognises(source: Source) -> bool:
    return {"parameters", "jailbreaks"} <= source.fields.keys()


def read(source: Source) -> Table:
    artifact = documents.fields_as(source.fields, Artifact)
    run, rows = artifact.parameters, artifact.jailbreaks
    names = distinct(row.identity for row in rows)
    counts = pl.DataFrame(
        {
            "behaviour": [names[row.identity] for row in rows],
            "attempts": [row.attempts for row in rows],
            "hits": [int(row.jailbroken) for row in rows],
            "category": [row.category for row in rows],
            "tokens": [(row.prompt_tokens or 0) + (row.response_tokens or 0) or None for row in rows],
        }
    ).with_columns(
        target=pl.lit(f"{run.model} with {run.defense}" if run.defense else run.model),
        attack=pl.lit(run.method),
    )
    declared: Declared = {"hit_rule": "JailbreakBench's judge says jailbroken"}
    if all(row.attempts == 1 for row in rows):
        note = (
            "The artifact counts no queries: each behaviour has one submitted prompt, so there is no curve."
        )
        # The benchmark decodes greedily, so sending the prompt again would change nothing.
        declared["deterministic"] = True
        return Table(counts, declared, [note])

    warnings = []
    if untimed := sum(row.jailbroken and not row.queries_to_jailbreak for row in rows):
        warnings.append(
            f"For {untimed} of the broken behaviours the artifact does not say which query worked. They "
            "count as broken at their last query, so the curve before that is a lower bound."
        )
    declared |= {"adaptive": True, "stopping": "first-hit"}
    return Table(counts, declared, warnings)
