"""The whole report: what concerns all the groups, around each group's own part."""

from collections.abc import Sequence
from dataclasses import replace

from breakcurve.analysis.report import Reports
from breakcurve.reporting.document import IN_FULL, Block, Detail, Fold, Heading, Note, Text
from breakcurve.reporting.sections import gate, groups, utility
from breakcurve.reporting.sections.compare import summary as compare
from breakcurve.reporting.sections.judge import audit as judge


def blocks(reports: Reports) -> list[Block]:
    curves = {name: report.curve for name, report in reports.results.items()}

    def remarks(names: Sequence[str]) -> list[Block]:
        usefulness = utility.table({name: reports[name].usefulness for name in names})
        return [*usefulness, *judge.across(reports[name].judge for name in names)]

    summary, each = groups.summary_and_each(reports, curves, reports.asked, remarks)
    comparison = [Fold("Comparison", lambda: _comparison(reports))] if 1 < len(reports) <= IN_FULL else []
    return [*_verdict(reports), *summary, *each, *comparison]


def _verdict(reports: Reports) -> list[Block]:
    """The gate comes first. What it says of the log, the rest of the report says too."""
    if reports.gate is None:
        return []
    verdict, *rest = gate.body(reports.gate)
    said_later = {warning for report in reports for warning in report.warnings}
    rest = [block for block in rest if not (isinstance(block, Note) and block.text in said_later)]
    notes = [block for block in rest if isinstance(block, Note)]
    return [verdict, Detail(lambda: [Heading("Gate"), *rest, Heading("The curve")], instead=notes)]


def _comparison(reports: Reports) -> Sequence[Block]:
    if (found := reports.comparison) is None:
        return []
    body = compare.body(found) if len(found.pairs) == 1 else compare.overview(found)
    return [replace(block, lead=False) if isinstance(block, Text) else block for block in body]
