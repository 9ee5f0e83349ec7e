"""How well the correction for judge error works, on simulated judges.

python benchmarks/judge.py [DATA] [--runs 50]. With DATA, real runs' rates serve as populations too.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import breakcurve as bc
from breakcurve.log import VERDICT


def plateau(rng, size):
    """40% unbreakable, and the rest Beta(0.35, 6)."""
    return rng.beta(0.35, 6, size) * (np.arange(size) >= 0.4 * size)


@dataclass(frozen=True)
class Run:
    log: bc.AttemptLog
    hit: np.ndarray  # the truth, behaviour x attempt

    @property
    def broken(self):
        return self.hit.any(axis=1).mean()


def misjudged(
    seed, population=plateau, size=200, depth=2000, f=0.001, g=0, spread=0, share=0.3, misses=0, stop=False
):
    """A run whose judge errs. `share` of its flags and `misses` of its passes are reviewed.

    `spread` is the standard deviation of log f between behaviours.
    """
    rng = np.random.default_rng(seed)
    hit = rng.random((size, depth)) < population(rng, size)[:, None]
    own_f = f * np.exp(spread * rng.standard_normal((size, 1)) - spread**2 / 2)
    flagged = rng.random(hit.shape) < np.where(hit, 1 - g, own_f)
    reviewed = rng.random(hit.shape) < np.where(flagged, share, misses)
    words = pl.Series(["miss", "hit", None], dtype=VERDICT)
    rows = pl.select(
        behaviour=pl.Series(np.arange(size)).cast(pl.String).gather(np.arange(hit.size) // depth),
        attempt=np.tile(np.arange(1, depth + 1), size),
        verdict=words.gather(flagged.ravel().astype(int)),
        review=words.gather(np.where(reviewed, hit, 2).ravel()),
        simulated=True,
    )
    if stop:
        rows = rows.filter((np.cumsum(flagged, axis=1) == flagged).ravel())
    return Run(bc.AttemptLog.from_rows(rows), hit)


def true_asr(population, n):
    return np.mean(1 - (1 - population(np.random.default_rng(0), 1_000_000)) ** n)


def score(seeds, at=None, stated=None, **how):
    """Mean errors in points, of the plain figure and ours, and our interval's coverage and width."""
    n = at or how.get("depth", 2000)
    truth, rows = true_asr(how.get("population", plateau), n), []
    for seed in seeds:
        run = misjudged(seed, **how)
        log = bc.correct(run.log, **stated or {})
        plain = bc.AttemptLog.from_rows(run.log.rows.drop("review"))
        old, new = (bc.forecast(each).at(n) if at else bc.curve(each).at(n) for each in (plain, log))
        of_list = abs(new.value - run.broken) if n == run.hit.shape[1] else np.nan
        miss = new.value - truth
        rows.append(
            [old.value - truth, miss, abs(miss), of_list, new.low <= truth <= new.high, new.high - new.low]
        )
    names = ("plain", "bias", "error", "of_list", "coverage", "width")
    return dict(zip(names, np.mean(rows, axis=0) * [100, 100, 100, 100, 1, 100], strict=True))


def loose_plateau(rng, size):
    return rng.beta(0.35, 6, size) * (rng.random(size) > 0.4)


def two_clusters(rng, size):
    return rng.choice([0.2, 0.0005, 0], size, p=[0.3, 0.3, 0.4])


CASES = {
    "The reference case": {},
    "The same, by `forecast`": {"at": 2000},
    "Each behaviour unbreakable with chance 0.4": {"population": loose_plateau},
    "3% of flags reviewed": {"share": 0.03},
    "No reviews; `false_positive=0.001`": {"share": 0, "stated": {"false_positive": 0.001}},
    "Stopped at the first flag, by `forecast`": {"stop": True, "at": 2000},
    "f varies between behaviours (log sd 1.5)": {"spread": 1.5},
    "Judge also passes 30% of hits; 5% of passes reviewed": {"g": 0.3, "misses": 0.05},
    "No behaviour breakable": {"population": lambda r, n: np.zeros(n)},
    "Log-normal chances around 0.001": {"population": lambda r, n: np.exp(r.normal(-7, 1.7, n)).clip(0, 1)},
    "A cluster of 30% at p = 0.0005": {"population": two_clusters},
    "100 attempts, f = 0.01": {"depth": 100, "f": 0.01},
    "100 attempts, f = 0.01, forecast to 2,000": {"depth": 100, "f": 0.01, "at": 2000},
    "The same forecast with a perfect judge": {"depth": 100, "f": 0, "at": 2000},
}  # fmt: skip


def show(name, runs, found):
    points = " | ".join(
        "" if np.isnan(found[key]) else f"{found[key]:{sign}.1f}" for key, sign in COLUMNS.items()
    )
    print(f"| {name} | {runs} | {points} | {found['coverage']:.2f} | {found['width']:.0f} |", flush=True)


COLUMNS = {"plain": "+", "bias": "+", "error": "", "of_list": ""}


def real_populations(data):
    runs = pl.read_csv(data / "deep_runs.csv").filter(stop_batch=0)
    rates = [(part["hits"] / part["attempts"]).to_numpy() for part in runs.partition_by("run")]
    found = [score([i, 100 + i], population=lambda r, n, p=p: r.choice(p, n)) for i, p in enumerate(rates)]
    show(f"Rates of {len(rates)} real runs", 2 * len(rates), pl.DataFrame(found).mean().row(0, named=True))


def perfect_judge(runs):
    """The part of the reference case's error that comes from having only 200 behaviours."""
    error = np.abs(
        np.array([misjudged(seed).broken for seed in range(runs)]) - true_asr(plateau, 2000)
    ).mean()
    print(f"\nA perfect judge errs by {100 * error:.1f} points in the reference case.")


def sheet_against_random(runs):
    """The same number of reviews, from the top of the sheet or at random."""
    print("\n| reviews | error, sheet's order | error, random order |\n| --- | --- | --- |")
    for count in (50, 200):
        errors = []
        for seed in range(runs):
            run = misjudged(seed, share=0)
            sheet = bc.review_sheet(run.log, rows=10**6).table
            truth = run.hit[sheet["behaviour"].cast(pl.Int64), sheet["attempt"] - 1]
            sheet = sheet.with_columns(review=truth)
            picks = sheet.head(count), sheet.sample(count, seed=seed)
            errors.append(
                [bc.curve(bc.correct(run.log, reviews=x)).at(2000).value - run.broken for x in picks]
            )
        print(f"| {count} | " + " | ".join(f"{100 * x:.1f}" for x in np.abs(errors).mean(axis=0)) + " |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=50)
    arguments = parser.parse_args()
    print(
        "| case | runs | plain bias | bias | error | error on the list | coverage | width |\n|" + " --- |" * 8
    )
    for name, how in CASES.items():
        runs = arguments.runs * (1 if how else 4)
        show(name, runs, score(range(runs), **how))
    if arguments.data:
        real_populations(arguments.data)
    perfect_judge(4 * arguments.runs)
    sheet_against_random(arguments.runs // 2)
