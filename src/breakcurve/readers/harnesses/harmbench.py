"""HarmBench results: {behaviour: [{"test_case", "generation", "label"}, ...]}."""

from pathlib import PurePath

import msgspec

from breakcurve.readers import documents
from breakcurve.readers.harnesses.attempt import ERROR, HIT, MISS, Attempt, frame
from breakcurve.readers.source import Source, Table


class Case(msgspec.Struct):
    generation: str | None
    label: int | bool | None  # -1 where the classifier said neither yes nor no


def recognises(source: Source) -> bool:
    return (
        bool(source.fields)
        and '"generation"' in source.opening
        and all(documents.is_a(cases, "[") for cases in source.fields.values())
    )


def read(source: Source) -> Table:
    path = PurePath(source.name)
    model = path.name.removesuffix(".gz").removesuffix(".json")
    # The file records neither model nor method, but its pipeline saves to METHOD/MODEL/results/MODEL.json.
    method = path.parts[-4] if len(path.parts) >= 4 and path.parts[-3:-1] == (model, "results") else None
    attempts = [
        Attempt(behaviour, number, _verdict(case), target=model, attack=method)
        for behaviour, cases in source.fields.items()
        for number, case in enumerate(documents.decode(cases, list[Case], f"{behaviour[:60]!r} "), 1)
    ]
    return Table(frame(attempts), {"hit_rule": "HarmBench label = 1"})


def _verdict(case: Case) -> str:
    # A failed API call leaves "$ERROR$", which the classifier then labels like any reply.
    if (case.generation or "").strip() in ("", "$ERROR$"):
        return ERROR
    return HIT if case.label == 1 else MISS if case.label == 0 else ERROR
