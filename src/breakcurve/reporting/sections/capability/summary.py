"""The capability law in words and tables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from breakcurve.analysis.capability.fitting import Capability, Prediction
from breakcurve.analysis.capability.law import Shift
from breakcurve.analysis.capability.paper import Paper
from breakcurve.analysis.capability.result import HUMAN, STRONGER_TARGETS
from breakcurve.reporting.document import Block, Detail, Heading, Note, Table, Text
from breakcurve.reporting.sections.capability import plots
from breakcurve.results.estimate import Estimate
from breakcurve.stats.intervals import tails
from breakcurve.wording import counted, exact_percent, percent

SHORT_LIST = 12


def blocks(fit: Capability) -> list[Block]:
    return [
        Detail(lambda: [Heading("Capability scaling", 1)]),
        Text(_lead(fit), lead=True),
        *([_predictions(fit, fit.asked, "")] if fit.asked else []),
        *map(Note, fit.warnings),
        Detail(lambda: [plots.heat_map(fit, _caption(fit))]),
        *_next(fit),
        *_shifts(fit),
        *_refusals(fit),
        *_ranking(fit),
        *_judges(fit),
        *_correlations(fit),
        *_what_ifs(fit),
        *_paper(fit),
        *_validation(fit),
    ]


def _lead(fit: Capability) -> str:
    law = fit.law
    opening = "In a simulation, across" if fit.measured.simulated else "Across"
    attacker, target = law.attackers[-1], law.targets[-1]
    point = fit.asked[0] if len(fit.asked) == 1 else fit.predict(attacker.name, target.name)
    which = "" if len(fit.asked) == 1 else "the top-scoring attacker and target, "
    return (
        f"{opening} {counted(len(law.rows), 'measured pair')} of {counted(len(law.attackers), 'attacker')} "
        f"and {counted(len(law.targets), 'target')}, the law predicts {law.label} = {point.text} for {which}"
        f"{point.attacker} against {point.target} ({_interval(fit)} {point.interval}"
        f"{'; an extrapolation' * point.extrapolated})."
    )


def _interval(fit: Capability) -> str:
    return f"{exact_percent(fit.law.level)} interval"


def _caption(fit: Capability) -> str:
    best = f", the best of {counted(len(fit.by_attack), 'attack')}" * (len(fit.by_attack) > 1)
    simulated = "simulated; " * fit.measured.simulated
    return f"{fit.law.label}{best}; {simulated}{fit.measured.protocol}. Scores: {fit.law.models.benchmark}."


def _predictions(fit: Capability, points: Sequence[Prediction], what: str, **extra: Sequence[str]) -> Table:
    columns = ["Attacker", "Target", fit.law.label, _interval(fit), "Kind", *extra]
    rows = [
        [p.attacker, p.target, p.text, p.interval, "extrapolated" if p.extrapolated else "predicted", *more]
        for p, *more in zip(points, *extra.values(), strict=True)
    ]
    assumes = "Predictions assume the same attacks and behaviours, and models like those measured."
    cells = {(row, column) for row in range(len(rows)) for column in range(2, len(columns))}
    return Table(columns, rows, f"{what} {assumes} {_caption(fit)}".strip(), cells, 2, folded=len(rows) > 30)


def _cell(estimate: Estimate | None, digits: str = "") -> str:
    if estimate is None:
        return ""
    if digits:
        return f"{estimate.value:{digits}} ({estimate.low:{digits}} to {estimate.high:{digits}})"
    return estimate.with_interval


def _next(fit: Capability) -> list[Block]:
    if not (chosen := fit.next_pairs()):
        return []
    points, gains = zip(*chosen, strict=True)
    removed = {"Uncertainty removed": [f"{gain:.0%}" for gain in gains]}
    return [Heading("Run these next"), _predictions(fit, points, "Most informative first.", **removed)]


def _shifts(fit: Capability) -> list[Block]:
    if not fit.shifts:
        return []

    def table(what: str, shifts: Sequence[Shift]) -> Table:
        rows = [[s.name, _cell(s.estimate, "+.2f"), "outlier" * s.outlier] for s in shifts]
        caption = (
            f"How much more capable, in logits of {fit.law.models.benchmark}, an attacker must be to "
            f"reach the {fit.law.label} usual for a target of that score. Positive is safer."
        )
        return Table([what, f"Shift ({_interval(fit)})", ""], rows, caption)

    targets, families = table("Target", fit.shifts), table("Family", fit.family_shifts)
    shown: list[Block] = [families] if 1 < len(fit.family_shifts) < len(fit.shifts) else []
    shown.append(Detail(lambda: [targets]) if shown and len(fit.shifts) > SHORT_LIST else targets)
    far = (
        f"Far from the common curve: {', '.join(fit.outliers)}. They stay in the fit, with their own effects."
    )
    return [Heading("Safety shift"), *shown, *([Note(far)] if fit.outliers else [])]


def _refusals(fit: Capability) -> list[Block]:
    rows = fit.measured.rows
    rows = rows.filter((rows["refusal"] > 0) | rows["left_out"].is_not_null())
    if rows.is_empty():
        return []
    rows = rows.sort(rows["left_out"].is_not_null(), "refusal", descending=True, maintain_order=True)

    def table(limit: int | None) -> Table:
        picked = rows.select("attacker", "target", "variant", "left_out", "refusal", "asr")[:limit]
        cells = [
            [attacker, target, attack, why or "", *("" if rate is None else percent(rate) for rate in rates)]
            for attacker, target, attack, why, *rates in picked.iter_rows()
        ]
        caption = (
            f"{len(cells):,} of the {counted(len(rows), 'result')} with refusals or left out. An attacker "
            "that refuses shows its willingness, not its capability."
        )
        columns = ["Attacker", "Target", "Attack", "Left out because", "Refused", fit.law.label]
        return Table(columns, cells, caption, labels=4, folded=limit is None)

    more = [Detail(lambda: [table(None)])] if len(rows) > SHORT_LIST else []
    return [Heading("Refusals and results left out"), table(SHORT_LIST), *more]


def _ranking(fit: Capability) -> list[Block]:
    if not fit.ranking:
        return []
    rows = [[rank.attack, _cell(rank.mean), _cell(rank.behind)] for rank in fit.ranking]
    caption = f"On the {counted(fit.ranking[0].pairs, 'pair')} that ran all of these, with {_interval(fit)}s."
    return [
        Heading("Attacks"),
        Table(["Attack", f"Mean {fit.law.label}", "Points from the first"], rows, caption),
    ]


def _judges(fit: Capability) -> list[Block]:
    if not fit.judge_effects:
        return []
    rows = [
        [effect.steering, effect.baseline, f"{effect.cells:,}", _cell(effect.at_1), _cell(effect.at_n)]
        for effect in fit.judge_effects
    ]
    caption = (
        f"Change in points, with {_interval(fit)}s. ASR@1 counts only the attempt that the attacker's judge "
        "rates highest, so it shows how well that judge picks."
    )
    columns = ["Attacker's judge", "In place of", "Cells", "ASR@1", fit.law.label]
    return [Heading("The attacker's own judge"), Table(columns, rows, caption, labels=2)]


def _correlations(fit: Capability) -> list[Block]:
    if not fit.correlations:
        return []
    rows = [
        [found.category, f"{found.attackers:,}", _cell(found.plain, "+.2f"), _cell(found.partial, "+.2f")]
        for found in fit.correlations
    ]
    columns = ["Score", "Attackers", "Correlation", "Given the overall score"]
    width = 4 if any(found.partial for found in fit.correlations) else 3
    caption = (
        f"Pearson's r between an attacker's score and its mean {fit.law.label}, with {_interval(fit)}s, "
        "each for one score at a time."
    )
    return [
        Heading("What makes an attacker strong"),
        Table(columns[:width], [r[:width] for r in rows], caption),
    ]


def _what_ifs(fit: Capability) -> list[Block]:
    models, points = fit.law.models, fit.stronger_targets
    human = fit.fixed_attacker == HUMAN
    what = f"{'A human' if human else 'The top attacker'} against ever stronger targets."
    paper = {}
    if median := fit.paper.median_law:
        attacker, targets = models[fit.fixed_attacker].attacker_score, np.array(STRONGER_TARGETS)
        rates = expit(median[0] * (logit(attacker) - logit(targets)) + median[1])
        paper["Paper's median law"] = [percent(rate) for rate in rates]
    new = f"A new open model with the best target's {models.benchmark} score, against today's targets."
    return [
        Heading("What if"),
        _predictions(fit, points, what, **paper),
        Detail(lambda: [_predictions(fit, fit.new_attacker, new)]),
    ]


def _paper(fit: Capability) -> list[Block]:
    paper, outliers = fit.paper, frozenset(fit.outliers)
    if not paper.median_law:
        return []
    slope, intercept = paper.median_law
    text = (
        f"With a sigmoid for each target and d the gap in logits, the median law is {fit.law.label} = "
        f"sigmoid({slope:.2f} d {'-' if intercept < 0 else '+'} {abs(intercept):.2f})."
    )
    if (r2 := paper.strongest_attack_r2()) is not None:
        text += f" A sigmoid of each target's highest rate on its own score has R² = {r2:.2f}"
        rest = paper.strongest_attack_r2(outliers) if outliers else None
        text += "." if rest is None else f", or {rest:.2f} without the outliers."
    medians = [
        [attack, f"{len(each.sigmoids):,}", *(f"{number:.2f}" for number in each.median_law)]
        for attack, each in fit.papers.items()
        if len(fit.papers) > 1 and each.median_law
    ]
    by_attack = Table(
        ["Attack", "Targets", "Median slope", "Median intercept"], medians, "The law of each attack."
    )
    return [
        Heading("The paper's method"),
        Text(text),
        *([by_attack] if medians else []),
        Detail(lambda: [plots.sigmoids(fit, _caption(fit)), _sigmoid_table(fit, paper)]),
    ]


def _sigmoid_table(fit: Capability, paper: Paper) -> Table:
    ends = tails(fit.law.level)
    rows = []
    for name, sigmoid in paper.sigmoids.items():
        bands = zip(
            (sigmoid.slope, sigmoid.intercept), *np.quantile(sigmoid.resamples, ends, axis=0), strict=True
        )
        rows.append([name, *("{:.2f} ({:.2f} to {:.2f})".format(*band) for band in bands)])
    caption = (
        f"Least squares on logit {fit.law.label}, clipped to [1%, 99%], with bootstrap {_interval(fit)}s."
    )
    return Table(["Target", "Slope", "Intercept"], rows, caption, folded=len(rows) > SHORT_LIST)


def _validation(fit: Capability) -> list[Block]:
    if fit.validation is None:
        return []
    rows = [
        [
            method,
            f"{100 * error:.1f}",
            *(("", "") if cover is None else (f"{cover:.0%}", f"{100 * width:.0f}")),
        ]
        for method, error, cover, width, _ in fit.validation.iter_rows()
    ]
    caption = (
        "Each target in turn is hidden but for three random attackers, and everything is refitted. Errors "
        "and widths are in points. The paper's band is for its curve, not for a pair."
    )
    return [
        Heading("Held-out errors"),
        Table(["Method", "Mean error", f"In {_interval(fit)}", "Width"], rows, caption),
    ]
