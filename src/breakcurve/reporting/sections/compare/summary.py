"""A whole comparison: the overview of its pairs, and the curve of any attack."""

from functools import partial

import numpy as np

from breakcurve.analysis.compare.comparison import Comparison
from breakcurve.analysis.compare.pair import Pair
from breakcurve.analysis.compare.spend import amount, figure
from breakcurve.analysis.compare.union import AnyOf
from breakcurve.reporting.document import IN_FULL, Block, Detail, Figure, Heading, Note, Table, Text
from breakcurve.reporting.sections import utility
from breakcurve.reporting.sections.compare import plots
from breakcurve.reporting.sections.compare.headline import headline, opening
from breakcurve.reporting.sections.compare.pair import answer, details, protocols
from breakcurve.reporting.sections.curve import level


def blocks(comparison: Comparison) -> list[Block]:
    return [Detail(lambda: [Heading("Comparison", 1)]), *body(comparison)]


def body(comparison: Comparison) -> list[Block]:
    pairs = comparison.pairs
    notes = [*utility.differences(comparison), *map(Note, comparison.warnings[: 2 * IN_FULL])]
    unions = [
        block for union in comparison.unions.values() for block in _any_of(union, comparison.lineup.names)
    ]
    if len(pairs) == 1:
        return [*answer(comparison, pairs[0]), *unions, *notes, Detail(lambda: details(pairs[0]))]

    def each() -> list[Block]:
        return [
            block
            for pair in pairs
            for block in (
                Heading(f"{pair.b.name} against {pair.a.name}"),
                *answer(comparison, pair),
                *details(pair),
            )
        ]

    more = Text("For the whole of one comparison, pick its runs with --where.")
    return [*overview(comparison), *unions, *notes, Detail(each) if len(pairs) <= IN_FULL else more]


def overview(comparison: Comparison) -> list[Block]:
    """A row for each pair and budget asked for or, with none, at the largest that both runs reached."""
    pairs, last, forecasts = comparison.pairs, [], set()
    rows: list[list[str]] = []
    shared = len({pair.a.name for pair in pairs}) == 1
    for pair in pairs:
        labels = [pair.b.name, *[pair.a.name] * (not shared), _finding(pair)]
        for n in comparison.budgets(pair) if comparison.asked else [pair.in_units(pair.depth)]:
            figures = [pair.a.at(n), pair.b.at(n), gap := pair.at(n)]
            cells = ["~" * (x.kind == "forecast") + x.text for x in figures]
            forecasts |= {(len(rows), c) for c, x in enumerate(cells, len(labels) + 1) if x[0] == "~"}
            rows.append([*labels, figure(n), *cells[:2], f"{cells[2]} ({gap.interval})"])
            labels = [""] * len(labels)
        last.append(gap)
    lead = (
        f"{opening(*pairs)}{sum(pair.different for pair in pairs)} of {len(pairs)} runs differ from their "
        "baseline at some observed budget."
    )
    baseline = pairs[0].a.name if shared else "baseline"
    caption = (
        f"Each run minus {baseline}, paired on behaviours. The {level(pairs[0].a.curve)} band holds at all "
        f"observed budgets and for all runs at once. {protocols(*pairs)}"
    )
    names = ["Run", *["Baseline"] * (not shared), "Its curve is"]
    columns = [*names, pairs[0].axis.capitalize(), f"ASR, {baseline}", "ASR, run", "Difference, points"]
    return [
        Text(lead if len(pairs) > 1 else headline(comparison, pairs[0]), lead=True),
        Figure(
            partial(plots.draw_overview, names=comparison.lineup.names, pairs=pairs, points=last),
            caption + " Dashed lines are forecasts." * any(gap.kind == "forecast" for gap in last),
            (6.6, 1.3 + 0.3 * min(len(pairs), plots.DRAWN_PAIRS)),
        ),
        Table(
            columns,
            rows,
            caption + " Figures marked ~ are forecasts." * bool(forecasts),
            forecasts,
            len(names),
        ),
    ]


def _finding(pair: Pair) -> str:
    firm = pair.clear[pair.clear != 0]
    if not len(firm):
        return "not clearly different"
    words = ["higher" if side > 0 else "lower" for side in firm[np.diff(firm, prepend=0) != 0]]
    return ", then ".join(words)


def _any_of(union: AnyOf, order: list[str]) -> list[Block]:
    end = union.at(union.budgets[-1])
    names = ", ".join(side.name for side in union.sides)
    text = (
        f"Any of these attacks ({names}): given {amount(union.budgets[-1], union.sides[0].axis)} each per "
        f"behaviour, together they broke {end.text} ({level(union.sides[0].curve)} interval {end.interval})."
    )
    draw = partial(
        plots.draw_curves, names=order, sides=union.sides, first=union.first, deepest=union.depth, union=union
    )
    return [
        Text(text),
        Figure(draw, "Each attack, and the behaviours broken by any when each gets the whole budget."),
    ]
