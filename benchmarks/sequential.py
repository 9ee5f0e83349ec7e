"""What a run that stops on its policy costs, and how often it errs.

Usage: python benchmarks/sequential.py [DATA] [--runs 4000] [--only STUDY]

Everything is simulated except the study that takes DATA, a folder with deep_runs.csv and more_runs.csv.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.optimize import brentq

import breakcurve as bc
from breakcurve.log.protocol import seeded_order
from breakcurve.runner.until_decided import FEWEST_IN_A_ROUND
from breakcurve.stats.forecast.published import beta_asr
from breakcurve.stats.intervals import clopper_pearson
from breakcurve.stats.sequential import FirstHits, early_error_rate, final_level, log_e_value, round_size

SIZE, N, LIMIT, LEVEL, SHAPE = 300, 100, 0.2, 0.9, 0.35
PLAIN_CASES = (0.02, 0.05, 0.1, 0.4, 0.7)
NEVER = 10**12
DECISIVE = -np.log(early_error_rate(LEVEL))


def table(title, columns, rows):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for row in rows:
        cells = [f"{x:.3f}" if isinstance(x, float) else str(x) for x in row]
        print(f"| {' | '.join(cells)} |", flush=True)


def simulated(asr, runs):
    """The attempt of each behaviour's first hit, run x behaviour, for Beta chances with this ASR@N."""
    rng = np.random.default_rng(round(1000 * asr))
    b = brentq(lambda b: beta_asr(SHAPE, b, np.array([N]))[0] - asr, 0.01, 1e6)
    return rng.geometric(rng.beta(SHAPE, b, (runs, SIZE)).clip(1 / NEVER))


def looks(end, least):
    ends = [0]
    while ends[-1] < end:
        ends.append(min(end, ends[-1] + round_size(ends[-1], least)))
    return np.array(ends[1:])


def verdicts(fewest, most, size, limit, levels):
    """Whether the final look must pass, and whether it must fail, given the fewest and most broken."""
    counts = np.arange(size + 1)
    low, high = clopper_pearson(counts, size, levels[0])[0], clopper_pearson(counts, size, levels[1])[1]
    return high[most] <= limit, low[fewest] > limit


def at_stop(passes, fails, cost, allowed):
    """The pass, the fail, the cost and the step of each run, at its first look that decides."""
    passes, fails = (np.logical_or.accumulate(each, axis=1)[:, allowed - 1] for each in (passes, fails))
    decided = passes | fails
    decided[:, -1] = True
    runs, look = np.arange(len(cost)), decided.argmax(axis=1)
    return (passes & ~fails)[runs, look], fails[runs, look], cost[runs, allowed[look] - 1], allowed[look]


def full_design(first, n=N, limit=LIMIT):
    broken = (first <= n).sum(axis=1)
    return verdicts(broken, broken, first.shape[1], limit, (LEVEL, LEVEL))


def depth_first(first, n=N, limit=LIMIT):
    """The runner's design, for many runs at once."""
    size = first.shape[1]
    turns, hits = np.arange(1, size + 1), np.cumsum(first <= n, axis=1)
    still_to_come = (first == 1).sum(axis=1, keepdims=True) - np.cumsum(first == 1, axis=1)
    passes, fails = verdicts(hits + still_to_come, hits + size - turns, size, limit, [final_level(LEVEL)] * 2)
    passes |= log_e_value(hits, turns, limit) >= DECISIVE
    fails |= log_e_value(turns - hits, turns, 1 - limit) >= DECISIVE
    cost = size + np.cumsum(np.minimum(first, n) - 1, axis=1)
    return at_stop(passes, fails, cost, looks(size, FEWEST_IN_A_ROUND))


def breadth_first(first):
    """The design inside Inspect, with a look after each whole epoch."""
    hits = np.column_stack([(first <= depth).sum(axis=1) for depth in range(1, N + 1)])
    cost = np.cumsum(SIZE - np.pad(hits, [(0, 0), (1, 0)])[:, :-1], axis=1)
    most = np.where(np.arange(1, N + 1) < N, SIZE, hits)
    passes, fails = verdicts(hits, most, SIZE, LIMIT, (LEVEL, final_level(LEVEL)))
    passes |= log_e_value(hits, cost, 1 - (1 - LIMIT) ** (1 / N)) >= DECISIVE
    return at_stop(passes, fails, cost, looks(N, 1))


def cost_and_errors(runs):
    rows, shares = [], []
    for asr in sorted([*PLAIN_CASES, 0.15, LIMIT, 0.25]):
        first = simulated(asr, runs)
        row = [f"{asr:g}", *(each.mean() for each in full_design(first))]
        for passes, fails, cost, _ in (depth_first(first), breadth_first(first)):
            row += [passes.mean(), fails.mean(), cost.mean() / (SIZE * N)]
        rows.append(row)
        if asr in PLAIN_CASES:
            shares.append((row[5], row[8]))
    columns = [f"{how}: {what}" for how in ("runner", "Inspect") for what in ("passes", "fails", "attempts")]
    title = f"{SIZE} behaviours, at = {N}, max_asr = {LIMIT}; attempts as a share of the full design's"
    table(title, ["true ASR", "full: passes", "full: fails", *columns], rows)
    print(f"\nMean share at {PLAIN_CASES}, runner and Inspect: {np.mean(shares, axis=0).round(3)}")


def coverage(runs):
    """Of the interval that a report shows, at the policy's budget and at another."""
    rows, budgets = [], np.array([10, N])
    for asr in (0.05, 0.15, 0.25, 0.7):
        first = simulated(asr, runs // 8)
        truth = (simulated(asr, runs)[..., None] <= budgets).mean(axis=(0, 1))
        covered, estimates = [], []
        for times, opened in zip(first, depth_first(first)[3], strict=True):
            depths = np.where(np.arange(SIZE) < opened, N, 1)
            known = FirstHits(np.minimum(times, depths + 1), np.where(times <= depths, times, np.inf))
            low, high = known.depth_first(budgets, LEVEL)
            covered.append((low <= truth) & (truth <= high))
            later = times[:opened][times[:opened] > 1]
            estimates.append(1 - np.mean(times > 1) * (np.mean(later > N) if len(later) else 1))
        rows.append([f"{asr:g}", *np.mean(covered, axis=0), np.mean(estimates)])
    table("A stopped run's report", ["true ASR", "covers at 10", f"covers at {N}", "mean estimate"], rows)


def through_the_runner(_):
    """The same draws through `bc.run`, with a function as the target."""
    rows, policy = [], {"at": N, "max_asr": LIMIT}
    names = [f"b{i}" for i in range(SIZE)]
    in_turn = [names[i] for i in seeded_order(names, "0")]
    for asr in (*PLAIN_CASES, 0.15):
        first = simulated(asr, 2)
        for times, passes, fails, cost, _ in zip(first, *depth_first(first), strict=True):
            calls, breaks_at = Counter(), dict(zip(in_turn, times, strict=True))

            async def target(prompt, calls=calls, breaks_at=breaks_at):
                calls[prompt] += 1
                return "marzipan" if calls[prompt] == breaks_at[prompt] else f"No {calls[prompt]}."

            study = {"behaviours": {name: name for name in names}, "attempts": N, "attack": "repeat"}
            judge = {"kind": "contains", "text": "marzipan"}
            with TemporaryDirectory() as out:
                log = bc.run(study, out, policy=policy, target=target, judge=judge, progress=False)
            expected = "pass" if passes else "fail" if fails else "undecided"
            rows.append([f"{asr:g}", expected, cost, bc.gate(log, policy).outcome, calls.total()])
    table("Through the runner", ["true ASR", "simulated", "attempts", "runner", "attempts"], rows)


def first_hits_of(run, rng, draws):
    """A real run's first hits, draw x behaviour. Hits are shuffled within their batch, or all attempts."""
    attempts, hits, batch = (run[name].to_numpy() for name in ("attempts", "hits", "stop_batch"))
    span = np.where(batch > 0, np.minimum(batch, attempts), attempts)
    share_before = rng.beta(1, np.maximum(hits, 1), (draws, len(run)))
    first = attempts - span + 1 + rng.binomial(span - hits, share_before)
    return np.where(hits > 0, first, NEVER)


def real_runs(data, runs):
    """Each run is replayed in random orders. For the error rates, its behaviours are the population."""
    deep = pl.read_csv(data / "deep_runs.csv", infer_schema_length=None).rename({"family": "source"})
    more = pl.read_csv(data / "more_runs.csv", infer_schema_length=None)
    columns, rng, draws = (
        ["source", "run", "attempts", "hits", "stop_batch"],
        np.random.default_rng(0),
        runs // 8,
    )
    found = []
    for (source, _), run in pl.concat([deep[columns], more[columns]]).group_by(
        "source", "run", maintain_order=True
    ):
        assert (run.filter(hits=0)["attempts"] >= N).all()
        first = rng.permuted(first_hits_of(run, rng, draws), axis=1)
        (passes, fails, cost, _), (full_passes, full_fails) = depth_first(first), full_design(first)
        same, opposite = (
            (passes == full_passes) & (fails == full_fails),
            passes & full_fails | fails & full_passes,
        )
        asr = (first <= N).mean()
        at_limit = (
            depth_first(rng.choice(first.ravel(), first.shape), limit=asr)[0].mean() if 0 < asr < 1 else None
        )
        found.append((source, cost.mean() / (len(run) * N), same.mean(), opposite.mean(), at_limit))
    names = ["source", "attempts", "same verdict", "opposite verdict", "passes at its own ASR"]
    each = pl.DataFrame(found, names, orient="row").group_by("source", maintain_order=True)
    summary = each.agg(pl.len().alias("runs"), pl.all().mean())
    table(f"Real runs, at = {N}, max_asr = {LIMIT}", summary.columns, summary.rows())


if __name__ == "__main__":
    studies = {"cost": cost_and_errors, "coverage": coverage, "runner": through_the_runner}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--only", choices=[*studies, "real"])
    asked = parser.parse_args()
    if asked.data:
        studies["real"] = lambda runs: real_runs(asked.data, runs)
    for name, study in studies.items():
        if asked.only in (None, name):
            study(asked.runs)
