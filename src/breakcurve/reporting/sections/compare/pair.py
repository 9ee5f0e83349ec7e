"""One run against another, in words and tables."""

import math
from functools import partial

from breakcurve.analysis.compare.comparison import Comparison
from breakcurve.analysis.compare.pair import Pair
from breakcurve.analysis.compare.spend import amount, figure
from breakcurve.reporting.document import Block, Figure, Heading, Table, Text
from breakcurve.reporting.sections.compare import plots
from breakcurve.reporting.sections.compare.headline import headline
from breakcurve.reporting.sections.curve import level
from breakcurve.results.estimate import Estimate
from breakcurve.wording import quoted_few

LISTED_CHANGES, LISTED_PROTOCOLS = 10, 4


def answer(comparison: Comparison, pair: Pair) -> list[Block]:
    budgets = comparison.budgets(pair)
    deepest = max(pair.a.steps(budgets[-1]), pair.depth)
    cells = [[pair.a.at(n), pair.b.at(n), pair.at(n)] for n in budgets]
    ahead = cells[-1][2].kind == "forecast"
    band = f"The {level(pair.a.curve)} band holds at all observed budgets at once."
    protocol = protocols(pair)
    table = Table(
        [
            pair.axis.capitalize(),
            f"ASR, {pair.a.name}",
            f"ASR, {pair.b.name}",
            "Difference, points",
            "Band",
            "Kind",
        ],
        [
            [figure(n), a.text, b.text, d.text, d.interval, d.kind]
            for n, (a, b, d) in zip(budgets, cells, strict=True)
        ],
        f"{pair.b.name} minus {pair.a.name}, paired on behaviours. {band} {protocol}",
        forecast={
            (r, c)
            for r, row in enumerate(cells)
            for c, x in enumerate([*row, row[2], row[2]], 1)
            if x.kind == "forecast"
        },
        labels=0,
    )
    dashed = ": observed solid, forecast dashed" * ahead
    return [
        Text(headline(comparison, pair), lead=True),
        Figure(
            partial(plots.draw_difference, pair=pair, deepest=deepest),
            f"ASR of {pair.b.name} minus ASR of {pair.a.name}{dashed}. {band} {protocol}",
        ),
        table,
        Figure(
            partial(
                plots.draw_curves,
                names=comparison.lineup.names,
                sides=[pair.a, pair.b],
                first=pair.first,
                deepest=deepest,
            ),
            f"Each run with its own {level(pair.a.curve)} interval{dashed}. Overlap does not show that they "
            "are alike.",
        ),
        Text(" ".join(filter(None, [_halves(pair), _pairing(pair), _assumption(pair, ahead)]))),
    ]


def protocols(*pairs: Pair) -> str:
    """Each protocol once, with the runs that followed it."""
    runs: dict[str, dict[str, None]] = {}
    for side in (side for pair in pairs for side in (pair.a, pair.b)):
        runs.setdefault(str(side.log.protocol), {})[side.name] = None
    if len(runs) == 1:
        return f"Protocol: {next(iter(runs))}."
    texts = [f"{quoted_few(list(names))}: {protocol}." for protocol, names in runs.items()]
    if rest := texts[LISTED_PROTOCOLS:]:
        simulated = ", some simulated" * any(
            text.startswith("simulated") for text in list(runs)[-len(rest) :]
        )
        texts[LISTED_PROTOCOLS:] = [f"{len(rest):,} more protocols{simulated}: see --json."]
    return " ".join(texts)


def _with_interval(estimate: Estimate) -> str:
    if math.isinf(estimate.low):
        return estimate.text
    return f"{estimate.text} ({'forecast; ' * (estimate.kind == 'forecast')}{estimate.interval})"


def _halves(pair: Pair) -> str:
    each = ", ".join(f"{side.name} {_with_interval(side.half)}" for side in (pair.a, pair.b))
    text = f"{pair.axis.capitalize()} to reach 50%: {each}."
    if (ratio := pair.ratio) is None:
        return text
    if 0 < ratio.value < math.inf:
        told = _with_interval(ratio)
    elif ratio.low > 0 or ratio.high < math.inf:
        told = f"at least {ratio.low:,.3g}" if ratio.value else f"at most {ratio.high:,.3g}"
        told += " (forecast)" * (ratio.kind == "forecast")
    else:
        return text
    return f"{text} Ratio, {pair.b.name} over {pair.a.name}: {told}."


def _pairing(pair: Pair) -> str:
    text, n = "", pair.in_units(pair.depth)
    if (gain := pair.pairing_gain(n)) and gain >= 1.1:
        text = f"At {amount(n, pair.axis)}, pairing is worth {gain:.1f} times as many behaviours. "
    if seeds := pair.seeds:
        text += (
            f"{seeds.shared:,} attempts share a seed: {seeds.only_a:,} hit under {pair.a.name} only, and "
            f"{seeds.only_b:,} under {pair.b.name} only."
        )
    return text.strip()


def _assumption(pair: Pair, ahead: bool) -> str:
    used = [s for s in (pair.a, pair.b) if s.half.kind == "forecast" or (ahead and not s.all_broken)]
    return f"Forecasts assume that {used[0].curve.assumes}." if used else ""


def details(pair: Pair) -> list[Block]:
    def outcome(order_free: bool, hits: int, spent: float) -> str:
        if order_free or hits > 1:
            return f"{hits:,} of {figure(spent)} hit"
        return f"broke by {figure(spent)}" if hits else f"held for {figure(spent)}"

    free_a, free_b = (side.curve.evidence.design.order_free for side in (pair.a, pair.b))
    rows = [
        [
            name,
            outcome(free_a, hits_a, spent_a),
            outcome(free_b, hits_b, spent_b),
            "easier" if shift > 0 else "harder",
        ]
        for name, hits_a, spent_a, hits_b, spent_b, shift in pair.changed.head(LISTED_CHANGES).iter_rows()
        if shift
    ]
    caption = (
        f"In {pair.axis}, by the strength of the evidence. The top of such a list is partly luck, so rerun a "
        "behaviour before acting on it."
    )
    changed = Table(["Behaviour", pair.a.name, pair.b.name, f"To break under {pair.b.name}"], rows, caption)
    facts = [side.log.protocol.describe() for side in (pair.a, pair.b)]
    most: list[Block] = [Heading("Behaviours that changed most", 3), changed] if rows else []
    return [
        *most,
        Heading("Protocols", 3),
        Table(
            ["", pair.a.name, pair.b.name], [[name, *(f[name] for f in facts)] for name in facts[0]], labels=3
        ),
    ]
