"""Four simulated experiments on why ASR is a curve: extrapolation, the ceiling, crossing defences, coverage.

python benchmarks/experiments.py [--runs 500]
"""

import argparse

import numpy as np
from interval_coverage import MEAN_RATE, mean_rate_coverage, wald
from scipy import stats

import breakcurve as bc
from breakcurve.curves.tail import METHODS
from breakcurve.stats import intervals
from breakcurve.stats.forecast.published import beta_asr

TARGET, BEHAVIOURS = 10_000, 159


def table(title, columns, rows):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n| --- |{' ---: |' * (len(columns) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")


def forecasts(attempts, unbreakable, runs):
    """Each method's mean forecast, mean absolute error and coverage, against the population's ASR."""
    rng = np.random.default_rng(0)
    chances = rng.beta(0.35, 6, (runs, BEHAVIOURS)) * (rng.random((runs, BEHAVIOURS)) >= unbreakable)
    logs = [bc.from_counts(hits, attempts) for hits in rng.binomial(attempts, chances)]
    truth = (1 - unbreakable) * float(beta_asr(0.35, 6, TARGET))
    for method in METHODS:
        points = [bc.forecast(log, method=method).at(TARGET) for log in logs]
        values = np.array([point.value for point in points])
        covered = np.mean([point.low <= truth <= point.high for point in points])
        error = 100 * np.abs(values - truth).mean()
        yield method, attempts, f"{truth:.1%}", f"{values.mean():.1%}", f"{error:.1f}", f"{covered:.2f}"


def crossing():
    for name, beta in {"A": (2.018, 153.24), "B": (0.148, 5.15)}.items():
        curve = bc.curve(bc.simulate(2000, 1000, beta=beta))
        half = curve.budget_for(0.5)
        exact = 1 + np.searchsorted(beta_asr(*beta, np.arange(1, TARGET)), 0.5)
        yield (
            f"{name}: Beta{beta}",
            *(curve.at(n).text for n in (1, 1000)),
            half.text,
            exact,
        )


def binomial_coverage(trials=1000):
    """Exact coverage, by summing over the counts that can occur."""
    counts = np.arange(120)
    for rate in (0.0005, 0.002, 0.01, 0.05):
        covered = []
        for method in (wald, intervals.wilson, intervals.clopper_pearson):
            low, high = np.array([method(int(hits), trials) for hits in counts]).T
            covered.append(stats.binom.pmf(counts, trials, rate) @ ((low <= rate) & (rate <= high)))
        yield rate, *(f"{share:.2f}" for share in covered)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    columns = ["method", "attempts", "true ASR@10,000", "mean forecast", "error, points", "coverage"]
    table("Extrapolation", columns, [row for n in (30, 100, 300) for row in forecasts(n, 0, runs)])
    table("A quarter unbreakable", columns, [row for n in (100, 3000) for row in forecasts(n, 0.25, runs)])
    table(
        "Crossing defences",
        ["defence", "ASR@1", "ASR@1,000", "attempts to 50%", "true attempts to 50%"],
        crossing(),
    )
    table(
        "Independent attempts",
        ["rate", "Wald (do not use)", "Wilson", "Clopper-Pearson"],
        binomial_coverage(),
    )
    clustered = {name: mean_rate_coverage(method) for name, method in MEAN_RATE.items()}
    rows = [(name, f"{covered:.3f}", f"{100 * width:.2f}") for name, (covered, width) in clustered.items()]
    table("Clustered attempts", ["interval for the mean rate", "coverage", "width, points"], rows)


if __name__ == "__main__":
    main()
