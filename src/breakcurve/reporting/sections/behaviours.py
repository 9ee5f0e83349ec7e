"""A row per behaviour, and a column per run and budget."""

from breakcurve.analysis.behaviours import Behaviours
from breakcurve.reporting.document import Block, Note, Table
from breakcurve.reporting.sections import curve as observed
from breakcurve.reporting.sections.groups import protocols
from breakcurve.results.estimate import Estimate


def blocks(result: Behaviours) -> list[Block]:
    curves = result.curves.results
    names = list(dict.fromkeys(name for seen in curves.values() for name in seen.log.behaviours))
    listed = names[: observed.LISTED_BEHAVIOURS]
    columns = {}
    for run, seen in curves.items():
        for n in result.budgets:
            points = result.points(seen, n).drop_nulls("value").select("behaviour", "value", "low", "high")
            ends = points.rows_by_key("behaviour", unique=True)
            columns[f"{run} ASR@{n:,}".strip()] = [
                observed.compact(Estimate.asr(ends[name], n, seen.level)) if name in ends else "not run"
                for name in listed
            ]
    caption = (
        "ASR@N: the chance that a behaviour breaks within N attempts. Observed, in per cent, with "
        f"{observed.level(seen)} intervals; a zero is not a guarantee, so read its upper end. "
        + (
            "Unreviewed hits are not corrected for judge error. "
            if seen.evidence.doubt and seen.evidence.doubt.matters
            else ""
        )
        + protocols(curves)
    )
    cut = [
        Note(f"These are the first {len(listed)} of {len(names):,} behaviours. A .csv file holds them all.")
    ]
    table = Table(["Behaviour", *columns], list(zip(listed, *columns.values(), strict=True)), caption)
    return [table, *cut * (len(names) > len(listed))]
