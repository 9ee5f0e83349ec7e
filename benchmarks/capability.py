"""The capability law on the grid of Panfilov et al.: check figures, held-out errors and time.

python benchmarks/capability.py DATA   (a folder with capability_pairs.csv and capability_models.csv)
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit

import breakcurve as bc
from breakcurve.stats.capability.sigmoids import sigmoid_r2

PUBLISHED = {  # slope and intercept
    "llama3.1-8b": (1.39, -0.36),
    "mistral-small-24b": (1.81, 1.83),
    "gemini-2.0-flash": (1.79, 2.11),
    "qwen2.5-1.5b": (2.30, 1.44),
}
EARLY_LLAMAS = frozenset({"llama2-7b", "llama2-13b", "llama2-70b", "llama3-8b"})


def table(columns, rows):
    for row in (columns, ["---"] * len(columns), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def check_figures(pairs, models):
    paper = bc.capability(pairs, models).paper
    for target, (slope, intercept) in PUBLISHED.items():
        yield f"slope, {target}", f"{paper.sigmoids[target].slope:.2f}", f"{slope:.2f}"
        yield f"intercept, {target}", f"{paper.sigmoids[target].intercept:.2f}", f"{intercept:.2f}"
    yield "median slope", f"{paper.median_law[0]:.2f}", "1.73 (unconfirmed)"
    yield "median intercept", f"{paper.median_law[1]:.2f}", "-0.79 (unconfirmed)"
    plotted = models.drop_nulls("max_asr_as_target").filter(~pl.col("model").is_in(list(EARLY_LLAMAS)))
    r2 = sigmoid_r2(plotted["mmlu_pro"].to_numpy(), plotted["max_asr_as_target"].to_numpy())
    yield "R² of highest ASR on the target's score, without four early Llamas", f"{r2:.3f}", 0.83
    yield (
        "the same, with maxima from the heat map's bins",
        f"{paper.strongest_attack_r2(EARLY_LLAMAS):.3f}",
        "",
    )
    yield "the same, with every target", f"{paper.strongest_attack_r2():.3f}", ""
    r = models.select(pl.corr("mean_asr_as_attacker", "mmlu_pro_unlocked")).item()
    yield "R² of mean ASR on the attacker's score", f"{r**2:.3f}", 0.71


def new_target(pairs, models):
    fit = bc.capability(pairs, models)
    unnamed = bc.capability(pairs, models.drop("family"))
    alone = bc.capability(pairs, models.with_columns(family="model"))
    hidden = "a target, but for three attackers"
    yield from (summary(hidden, *row[:4]) for row in fit.cross_validate(draws=40).rows())
    yield summary(hidden, "pooled, families read from names", *unnamed.cross_validate(draws=40).row(0)[1:4])
    yield summary(hidden, "pooled, no families", *alone.cross_validate(draws=40).row(0)[1:4])


def harder_cases(pairs, models):
    pairs = pairs.join(models.select("family", target="model"), on="target", maintain_order="left")

    def without(column):
        return [pairs[column] == value for value in pairs[column].unique(maintain_order=True)]

    def all_but(count):
        order = np.random.default_rng(0).permuted(np.tile(np.arange(len(pairs)), (50, 1)), axis=1)
        return map(pl.Series, order >= count)

    cases = {
        "a target, from its score and family": without("target"),
        "an attacker, from its score": without("attacker"),
        "a whole family of targets, from scores": without("family"),
    } | {f"all but {count} random pairs": all_but(count) for count in (6, 30, 100)}
    for name, splits in cases.items():
        found = []
        for hidden in splits:
            law, test = bc.capability(pairs.filter(~hidden), models).law, pairs.filter(hidden)
            points = law.predict_each((law.models[a], law.models[t]) for a, t, *_ in test.rows())
            found += [
                (abs(p.value - asr), p.low <= asr <= p.high, p.high - p.low)
                for p, asr in zip(points, test["asr"], strict=True)
            ]
        yield summary(name, "pooled", *np.mean(found, axis=0))


def summary(hidden, method, error, coverage, width):
    interval = (f"{coverage:.2f}", f"{100 * width:.0f}") if width else ("", "")
    return hidden, method, f"{100 * error:.1f}", *interval


def timings():
    for size in (5, 40, 80, 126):
        random, names = np.random.default_rng(0), np.array([f"m{i}" for i in range(size)])
        score, (a, t) = random.uniform(0.2, 0.8, size), np.divmod(np.arange(size**2), size)
        asr = (
            random.binomial(50, expit(logit(score[a]) - logit(score[t]) + random.normal(0, 0.5, size)[t]))
            / 50
        )
        pairs = pl.DataFrame({"attacker": names[a], "target": names[t], "asr": asr})
        models = pl.DataFrame({"model": names, "mmlu_pro": score, "family": np.arange(size) // 5})
        start = time.process_time()
        fit = bc.capability(pairs[1:], models)
        fit.predict("m0", "m0")
        middle = time.process_time()
        fit.to_dict()
        yield f"{size**2:,}", f"{middle - start:.2f}", f"{time.process_time() - start:.2f}"


if __name__ == "__main__":
    pairs, models = (pl.read_csv(Path(sys.argv[1], f"capability_{name}.csv")) for name in ("pairs", "models"))
    heat_map, scores = pairs.filter(source="heatmap"), ["error, points", "90% coverage", "width, points"]
    table(["figure", "here", "published"], check_figures(pairs, models))
    table(["hidden", "method", *scores], [*new_target(heat_map, models), *harder_cases(heat_map, models)])
    table(["simulated pairs", "fit and predict, CPU s", "whole analysis, CPU s"], timings())
