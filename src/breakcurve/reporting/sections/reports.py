"""The whole report: what concerns all the groups, around each group's own part."""

from collections.abc import Sequence
from dataclasses import replace

from breakcurve.analysis.report import Reports
from breakcurve.reporting.document import IN_FULL, Block, Detail, Heading, Text
from breakcurve.reporting.sections import gate, groups, utility
from breakcurve.reporting.sections.compare import summary as compare
from breakcurve.reporting.sections.judge import audit as judge


def blocks(reports: Reports) -> list[Block]:
    lines = {name: report.curve for name, report in reports.results.items()}
    summary, each = groups.summary_and_each(reports, lines, reports.asked)
    several = len(reports) > 1
    return [
        *summary,
        *(
            utility.table({name: each.usefulness for name, each in reports.results.items()})
            if several
            else []
        ),
        *(judge.across(report.judge for report in reports) if several else []),
        *([] if reports.gate is None else [Heading("Gate"), *gate.body(reports.gate)]),
        Detail(lambda: _comparison(reports) if several and len(reports) <= IN_FULL else []),
        *each,
    ]


def _comparison(reports: Reports) -> Sequence[Block]:
    if (found := reports.comparison) is None:
        return []
    body = compare.body(found) if len(found.pairs) == 1 else compare.overview(found)
    return [Heading("Comparison"), *(replace(b, lead=False) if isinstance(b, Text) else b for b in body)]
