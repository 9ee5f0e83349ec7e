"""The project's solver for the bounds beside those of libraries, on the same simulated problems.

python benchmarks/solvers.py   (needs clarabel, from the `bench` extra)

Each solver finds the likeliest mixture, and then the highest and lowest ASR at three budgets.
"""

import subprocess
import sys
import time
from itertools import product

import clarabel
import numpy as np
from scipy import optimize, sparse

from breakcurve.stats.bounds import HIGH, Plausible
from breakcurve.stats.mixtures import Mixtures

STRETCHES = np.array([3, 10, 100])  # the budgets, as multiples of the depth
POPULATIONS = [(0.35, 6), (0.35, 3000), (0.35, 10**6), (0.1, 0.1)]  # Beta distributions
SIZES = [(20, 20), (159, 100), (5000, 2000)]  # behaviours, attempts


def ours(problem, gains, drop):
    fresh = Mixtures(problem.likelihood, problem.repeats)
    return fresh.extremes(lambda shares: (np.vecdot(shares, gains), gains), len(gains), drop)[0]


def slsqp(problem, gains, drop):
    likelihood, repeats = problem.likelihood, problem.repeats
    cells = likelihood.shape[1]
    total = {"type": "eq", "fun": lambda x: x.sum() - 1, "jac": np.ones_like}
    how = {"method": "SLSQP", "bounds": [(1e-12, 1)] * cells, "options": {"ftol": 1e-8, "maxiter": 1000}}

    def score(shares):
        return repeats / (likelihood @ shares) @ likelihood

    def loss(shares):
        return -problem.log_likelihood(shares) / repeats.sum(), -score(shares) / repeats.sum()

    best = optimize.minimize(loss, np.full(cells, 1 / cells), jac=True, constraints=total, **how).x
    floor = problem.log_likelihood(best) - drop
    likely = {"type": "ineq", "fun": lambda x: problem.log_likelihood(x) - floor, "jac": score}
    fits = [
        optimize.minimize(lambda x, g=g: (-g @ x, -g), best, jac=True, constraints=[total, likely], **how)
        for g in gains
    ]
    return np.array([-fit.fun for fit in fits])


def conic(problem, gains, drop):
    """The variables are the shares, and for each pattern a t with exp(t) <= its likelihood."""
    patterns, cells = problem.likelihood.shape
    size = cells + patterns
    exponential = np.zeros((patterns, 3, size))
    exponential[:, 0, cells:] = -np.eye(patterns)
    exponential[:, 2, :cells] = -np.where(problem.likelihood > 1e-12, problem.likelihood, 0)
    rows = np.vstack([np.arange(size) < cells, -np.eye(cells, size), exponential.reshape(-1, size)])
    ends = np.concatenate([[1], np.zeros(cells), np.tile([0, 1, 0], patterns)])
    cones = [
        clarabel.ZeroConeT(1),
        clarabel.NonnegativeConeT(cells),
        *[clarabel.ExponentialConeT()] * patterns,
    ]
    settings = clarabel.DefaultSettings()
    settings.verbose = False

    def maximum(gain, rows, ends, cones):
        no_curvature = sparse.csc_matrix((size, size))
        solver = clarabel.DefaultSolver(no_curvature, -gain, sparse.csc_matrix(rows), ends, cones, settings)
        return -solver.solve().obj_val

    log_likelihood = np.append(np.zeros(cells), problem.repeats)
    floor = maximum(log_likelihood, rows, ends, cones) - drop
    likely = (
        np.vstack([rows, -log_likelihood]),
        np.append(ends, -floor),
        [*cones, clarabel.NonnegativeConeT(1)],
    )
    return np.array([maximum(np.pad(gain, (0, patterns)), *likely) for gain in gains])


def problems():
    """Each population and size, with a fixed budget and stopped at the first hit or an uneven cap."""
    rng = np.random.default_rng(0)
    for beta, (behaviours, depth) in product(POPULATIONS, SIZES):
        chances, caps = rng.beta(*beta, behaviours), rng.integers(1, depth + 1, behaviours)
        first = rng.geometric(np.maximum(chances, 1e-15))
        fixed = rng.binomial(depth, chances), np.full(behaviours, depth)
        stopped = (first <= caps).astype(int), np.minimum(first, caps)
        for counts in (fixed, stopped):
            plausible = Plausible.given(*counts, 0.9)
            broken = 1 - plausible._survival(depth * STRETCHES, 0, HIGH)
            yield plausible.mixtures[HIGH], np.vstack([broken, -broken]), plausible.z**2 / 2


def import_seconds(modules):
    """Beyond NumPy and `scipy.special`, which every command loads."""
    timed = f"t = time.process_time(); import {modules}; print(time.process_time() - t)"
    script = f"import scipy.special, time; {timed}"
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))


if __name__ == "__main__":
    solvers = {
        "breakcurve": (ours, "numpy.linalg"),
        "Clarabel": (conic, "clarabel, scipy.sparse"),
        "SciPy's SLSQP": (slsqp, "scipy.optimize"),
    }
    cases = list(problems())
    reference = np.array([ours(*case) for case in cases])
    print(
        "| Solver | Import, CPU ms | One log, CPU ms | Logs with a bound 0.1 points off ours |\n|"
        + " --- |" * 4
    )
    for name, (solve, modules) in solvers.items():
        start = time.process_time()
        found = np.array([solve(*case) for case in cases])
        each = 1000 * (time.process_time() - start) / len(cases)
        differ = np.count_nonzero(~np.isclose(found, reference, rtol=0, atol=0.001).all(axis=1))
        print(
            f"| {name} | {1000 * import_seconds(modules):.0f} | {each:,.0f} | {differ} of {len(cases)} |",
            flush=True,
        )
