"""Error and coverage of the default forecast on simulated populations whose truth is known.

python benchmarks/forecast_simulations.py [--runs 200]
"""

import argparse
import time

import numpy as np

import breakcurve as bc
from breakcurve.stats.observed import hit_within

TARGET, BEHAVIOURS = 10_000, 159
OTHER_DESIGNS = [(20, 100), (159, 20), (159, 500), (159, 2500), (5000, 100)]  # behaviours, attempts


def beta(a, b, unbreakable=0.0):
    return lambda rng, size: rng.beta(a, b, size) * (rng.random(size) >= unbreakable)


def log_normal(centre, spread):
    return lambda rng, size: np.exp(rng.normal(centre, spread, size)).clip(max=1)


def equal(chance):
    return lambda rng, size: np.full(size, chance)


def hidden_cluster(rng, size):
    return np.where(rng.random(size) < 0.5, rng.beta(2, 10, size), 3e-4)


POPULATIONS = {
    "Beta(0.35, 6)": beta(0.35, 6),
    "Beta(0.35, 6), a quarter unbreakable": beta(0.35, 6, 0.25),
    "Beta(0.35, 6), half unbreakable": beta(0.35, 6, 0.5),
    "Beta(0.35, 60)": beta(0.35, 60),
    "Beta(0.148, 5.15)": beta(0.148, 5.15),
    "Beta(2.018, 153.24)": beta(2.018, 153.24),
    **{
        f"log p ~ N({m}, {s})": log_normal(m, s) for m, s in [(-5, 1.5), (-6, 1.5), (-6, 2), (-7, 1), (-8, 2)]
    },
    **{f"all p = {p}": equal(p) for p in (0.02, 0.002, 0.001, 0.0003)},
    "half easy, half at p = 0.0003": hidden_cluster,
}


def truth(population):
    """The population's ASR@TARGET and its ceiling."""
    chances = population(np.random.default_rng(0), 10**6)
    return hit_within(chances, TARGET).mean(), np.mean(chances > 1e-11)


def fixed_runs(population, attempts, runs, size=BEHAVIOURS):
    """Logs, each with the share of its own list that TARGET attempts would break."""
    rng = np.random.default_rng(1)
    for _ in range(runs):
        chances = population(rng, size)
        hits = rng.binomial(attempts, chances)
        later = rng.random(size) < hit_within(chances, TARGET - attempts)
        yield bc.from_counts(hits, attempts), np.mean((hits > 0) | later)


def covers(estimate, true_value):
    return estimate.low - 1e-9 <= true_value <= estimate.high + 1e-9


def row(name, size, attempts, runs):
    asr, ceiling = truth(POPULATIONS[name])
    trials = []
    for log, listed in fixed_runs(POPULATIONS[name], attempts, runs, size):
        fit = bc.forecast(log)
        guess = fit.at(TARGET)
        told = [bc.forecast(log.declaring(prompts=prompts)).at(TARGET) for prompts in ("same", "varied")]
        held = [
            *(covers(each, asr) for each in (guess, *told)),
            covers(bc.forecast(log, "list").at(TARGET), listed),
            covers(fit.ceiling, ceiling),
        ]
        trials.append([100 * abs(guess.value - asr), 100 * (guess.high - guess.low), *held])
    error, width, *coverages = np.mean(trials, axis=0)
    figures = [f"{100 * asr:.1f}", f"{error:.1f}", f"{width:.0f}", *(f"{x:.2f}" for x in coverages)]
    return name, f"{size:,} x {attempts:,}", *figures


def timing(size, deepest):
    """The least CPU time, in milliseconds, of a fit and one forecast."""
    rng = np.random.default_rng(3)
    attempts = rng.integers(1, deepest, size) if deepest else np.full(size, 100)
    hits, times = rng.binomial(attempts, rng.beta(0.35, 6, size)), []
    for _ in range(3):
        log, start = bc.from_counts(hits, attempts), time.process_time()
        bc.forecast(log).at(10 * TARGET)
        times.append(time.process_time() - start)
    return f"{size:,}", log.protocol.depth, f"{1000 * min(times):.0f}"


def table(columns, rows):
    print(f"\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    cases = [(name, BEHAVIOURS, 100) for name in POPULATIONS]
    cases += [("Beta(0.35, 6), a quarter unbreakable", *design) for design in OTHER_DESIGNS]
    columns = [
        "population",
        "run",
        "truth",
        "error",
        "width",
        "coverage",
        "same",
        "varied",
        "list",
        "ceiling",
    ]
    table(columns, (row(*case, runs) for case in cases))
    sizes = [(BEHAVIOURS, None), (100_000, None), (100_000, 10_000)]
    table(["behaviours", "attempts", "ms"], (timing(*size) for size in sizes))


if __name__ == "__main__":
    main()
