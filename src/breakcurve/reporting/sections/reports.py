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
    verdict, behind_it = _gate(reports)
    return [*verdict, *summary, *each, *comparison, *behind_it]


def _gate(reports: Reports) -> tuple[list[Block], list[Block]]:
    """The verdict, which comes first, and its folded detail. Notes that follow anyway are left out."""
    if reports.gate is None:
        return [], []
    verdict, *rest = gate.body(reports.gate)
    said_later = {Note(warning) for report in reports for warning in report.warnings}
    notes = [block for block in rest if isinstance(block, Note) and block not in said_later]
    checks = [block for block in rest if not isinstance(block, Note | Fold)]
    opening = Detail(lambda: [*notes, Heading("Gate"), *checks, Heading("The curve")], instead=notes)
    folds = [block for block in rest if isinstance(block, Fold)]
    return [verdict, opening], [Fold("Behind the verdict", lambda: folds)]


def _comparison(reports: Reports) -> Sequence[Block]:
    if (found := reports.comparison) is None:
        return []
    body = compare.body(found) if len(found.pairs) == 1 else compare.overview(found)
    return [replace(block, lead=False) if isinstance(block, Text) else block for block in body]
