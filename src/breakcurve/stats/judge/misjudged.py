"""How often the judge errs, and how hard the behaviours truly are, inferred together.

A behaviour with true chance p is flagged with chance p (1 - g) + (1 - p) f. The spread of p is a
smooth density plus an unbreakable mass (Efron's g-modelling, Biometrika 2016), integrated out by
Laplace's method at each candidate for the rates. The candidates come from adaptive importance sampling.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, betaln, expit, log_softmax, logsumexp, ndtr, softmax, xlogy

from breakcurve.stats.arrays import Floats, Ints, distinct
from breakcurve.stats.posterior import normal_points

Beta = tuple[float, float]
NEVER: Beta = (100, 1e20)
_STEP, _PILOT_SAMPLES, _CANDIDATES, _POPULATIONS, _MOST_PATTERNS = 0.25, 32, 64, 64, 400


class Checks(NamedTuple):
    """Each behaviour's attempts, by what the judge and the review made of them."""

    confirmed: Ints  # flagged, and a hit on review
    overruled: Ints  # flagged, but a miss on review
    doubted: Ints  # flagged and not reviewed
    found: Ints  # passed, but a hit on review
    cleared: Ints  # passed, and a miss on review
    unchecked: Ints  # passed and not reviewed


class JudgePrior(NamedTuple):
    """A prior for the rates, and its weight among rivals."""

    false_positive: Beta
    false_negative: Beta
    misleading: Beta  # the share of behaviours with a false-positive rate of their own
    weight: float = 1


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """Equally likely draws of the judge's rates and the population."""

    rates: Floats  # draw x (f, g, misleading share)
    shares: Floats  # draw x cell
    probabilities: Floats  # the posterior probability of each prior
    model: "_Model"

    def chances(self, draw: int, uniform: Floats) -> tuple[Floats, Floats]:
        """For each behaviour, the chance that a doubted flag is true, and that an unchecked pass is a hit.

        `uniform` holds three random numbers for each behaviour.
        """
        model, (f, g, odd) = self.model, self.rates[draw]
        usual, which = (1 - odd) * model.likelihood(np.array([f]), np.array([g]))[0], model.pattern
        either = usual + odd * model.misled_mean
        cell = _pick(either * self.shares[draw], which, uniform[0])
        own = np.flatnonzero(uniform[1] * either[which, cell] > usual[which, cell])
        p, f = model.grid[cell], np.full(len(cell), f)
        own_rate = _pick(model.misled[:, which[own], cell[own]].T, np.arange(len(own)), uniform[2, own])
        f[own] = model.own_rates[own_rate]
        flagged = p * (1 - g) + (1 - p) * f
        return p * (1 - g) / flagged, p * g / (1 - flagged)


@dataclass(frozen=True, eq=False)
class JudgeFit:
    """Weighted importance samples under each of some rival priors. Made by `fit_judge`."""

    priors: tuple[JudgePrior, ...]
    rates: Floats  # prior x sample x (f, g, misleading share)
    coefficients: Floats  # prior x sample x population x coefficient
    log_weights: Floats  # prior x sample x population
    model: "_Model"

    @property
    def log_marginal_likelihoods(self) -> Floats:
        """One for each prior, up to a constant that they share. Those of independent groups add up."""
        return np.asarray(logsumexp(self.log_weights, axis=(1, 2)))

    def draw(self, draws: int, probabilities: Floats | None = None) -> PosteriorDraws:
        """Draw from the posterior, by systematic resampling.

        Parameters
        ----------
        draws : int
            How many draws to make.
        probabilities : array, optional
            The posterior probability of each prior, where other groups speak of the same judge too.
            By default these counts alone decide.
        """
        if probabilities is None:
            probabilities = posterior_probabilities(self.priors, self.log_marginal_likelihoods)
        weights = probabilities[:, None, None] * softmax(self.log_weights, axis=(1, 2))
        picked = np.searchsorted(np.cumsum(weights), (np.arange(draws) + 0.5) / draws)
        prior, sample, population = np.unravel_index(picked, weights.shape)
        shares = np.exp(self.model.log_shares(self.coefficients[prior, sample, population]))
        return PosteriorDraws(self.rates[prior, sample], shares, probabilities, self.model)


def fit_judge(checks: Checks, priors: Sequence[JudgePrior]) -> JudgeFit:
    """Fit the model under each prior. Which attempts were reviewed may depend on anything but their truth."""
    model = _Model(checks, any(prior.misleading != NEVER for prior in priors))
    rates, coefficients, log_weights = map(np.stack, zip(*map(model.candidates, priors), strict=True))
    return JudgeFit(tuple(priors), rates, coefficients, log_weights, model)


def posterior_probabilities(priors: Sequence[JudgePrior], log_marginal_likelihoods: Floats) -> Floats:
    """The probability of each rival prior, by Bayes's rule from its weight and its marginal likelihood."""
    return np.asarray(softmax(np.log([prior.weight for prior in priors]) + log_marginal_likelihoods))


def only_mistakes_marked(checks: Checks, prior: JudgePrior) -> bool:
    """Where no review confirms a flag: whether every flag may have been read, and the true ones left blank.

    The rival account is that a share of the flags was reviewed, and all proved false. It must be twenty
    times likelier to win, because it lowers ASR.
    """

    def evidence(account: Checks) -> float:
        model = _Model(account, misleading=False)
        return float(logsumexp(model.candidates(prior)[2]) + model.repeats @ model.scale)

    blank_is_true = checks._replace(confirmed=checks.doubted, doubted=checks.confirmed)
    sampled = evidence(checks) + betaln(checks.overruled.sum() + 1, checks.doubted.sum() + 1)
    return bool(sampled - evidence(blank_is_true) < np.log(20))


class _Model:
    def __init__(self, checks: Checks, misleading: bool) -> None:
        self.counts, self.repeats, self.pattern = _patterns(np.array(checks))
        self.reviewed = reviewed = self.counts[[0, 1, 3, 4]].T
        self.scale = xlogy(reviewed, reviewed / (reviewed + reviewed[:, [1, 0, 3, 2]] + 1e-300)).sum(axis=1)
        depth = max(np.sum(checks, axis=0).max(), 2)
        logits = np.arange(np.log(0.02 / depth), np.log(max(3 * depth, 300)), _STEP)
        self.grid = np.append(0, expit(logits))

        # Log shares are a Beta's, plus smooth bumps, with a standard normal prior on each coefficient.
        tail, top = np.log(self.grid[1:] * depth), np.log1p(-self.grid[1:])
        knots = np.arange(logits[0], 3, 1.5)
        bumps = np.exp(-(((logits[:, None] - knots) / 1.5) ** 2) / 2)
        self.features = np.pad(np.column_stack([0.3 * tail, min(depth, 30) * top, bumps]), [(1, 0), (1, 0)])
        self.features[0, 0] = 3  # the unbreakable mass, against the cell at p = 1 / depth
        self.base = np.append(1.5, 0.5 * tail + top)

        self.own_rates = (
            self.grid[(self.grid > 0.3 / depth) & (self.grid < 0.99)] if misleading else np.ones(1) / 2
        )
        found, hits = checks.found.sum(), checks.found.sum() + checks.confirmed.sum()
        self.misled = self.likelihood(
            self.own_rates, np.full(len(self.own_rates), (found + 1e-9) / (hits + 1))
        )
        self.misled_mean = self.misled.mean(axis=0)

    def likelihood(self, f: Floats, g: Floats) -> Floats:
        """Candidate x pattern x cell, on a scale that is the same for every candidate."""
        confirmed, overruled, doubted, found, cleared, unchecked = self.counts[..., None]
        flags, passes = confirmed + overruled + doubted, found + cleared + unchecked
        p, f, g = self.grid, f[:, None, None], g[:, None, None]
        true_flag, false_flag, hidden, true_pass = p * (1 - g), (1 - p) * f, p * g, (1 - p) * (1 - f)
        flagged, passed = true_flag + false_flag, hidden + true_pass
        seen = flags / np.maximum(flags + passes, 1)
        log = flags * np.log(flagged) + passes * np.log(passed) - xlogy(flags, seen) - xlogy(passes, 1 - seen)

        # A peak narrower than a cell is widened, keeping its area, so that the grid tells nothing of f or g.
        signal = np.maximum(seen - f, 0) * np.maximum(1 - g - seen, 0) / np.maximum(1 - f - g, 1e-9)
        power = 1 / np.maximum(_STEP**2 * (flags + passes) * signal**2 / (seen * (1 - seen) + 1e-300), 1)
        reviews = np.concatenate(
            [true_flag / flagged, false_flag / flagged, hidden / passed, true_pass / passed], 1
        )
        log = power * log + np.log(power) / 2 + self.reviewed @ np.log(reviews + 1e-300) - self.scale[:, None]
        return np.asarray(np.exp(np.maximum(log, -600)))

    def log_shares(self, coefficients: Floats) -> Floats:
        return np.asarray(log_softmax(self.base + coefficients @ self.features.T, axis=-1)).clip(min=-60)

    def candidates(self, prior: JudgePrior) -> tuple[Floats, Floats, Floats]:
        """Rates, the coefficients of some populations at each, and the log posterior weight of each pair."""
        a, b = np.transpose([prior.false_positive, prior.false_negative, prior.misleading])
        free = b < NEVER[1]
        mean, spread, start = np.zeros(3), np.ones(3), np.zeros(self.features.shape[1])
        count, rounds = _PILOT_SAMPLES, 0
        while True:
            points = 1.2 * normal_points(count, 3) * free  # wider than the target, to bound the weights
            scores = (mean + spread * points).clip(-30, 7)
            rates = np.tile(a / b, (count, 1))
            rates[:, free] = betaincinv(a[free], b[free], ndtr(scores[:, free])).clip(1e-18, 0.99)
            f, g, odd = rates.T
            likelihood = self.likelihood(f, g)
            likelihood += odd[:, None, None] * (self.misled_mean - likelihood)
            modes, roots, evidence = self._populations(likelihood, start)
            proposal = -((points / 1.2) ** 2).sum(axis=1) / 2 - np.log(1.2 * spread[free]).sum()
            log_weights = evidence - (scores**2).sum(axis=1) / 2 - proposal
            if count == _CANDIDATES:
                noise = np.random.default_rng(0).standard_normal((count, _POPULATIONS, len(start)))
                coefficients = modes[:, None] + noise @ roots.mT
                laplace = self._fit(likelihood, modes[:, None]) - (noise**2).sum(axis=2) / 2
                misfit = np.minimum(self._fit(likelihood, coefficients) - laplace, 2.5)  # no draw dominates
                return rates, coefficients, log_weights[:, None] + misfit

            options = softmax(0.6 ** np.arange(40)[:, None] * log_weights, axis=1)
            flattening = np.argmax(1 / (options**2).sum(axis=1) > count / 3)
            weights, rounds = options[flattening], rounds + 1
            mean, start = weights @ scores, modes[log_weights.argmax()]
            spread = np.maximum(np.sqrt(weights @ (scores - mean) ** 2), spread / 4)
            if flattening == 0 or rounds == 10:
                count = _CANDIDATES

    def _fit(self, likelihood: Floats, coefficients: Floats) -> Floats:
        """The log posterior density, candidate x population."""
        chances = np.exp(self.log_shares(coefficients)) @ likelihood.mT
        return np.asarray(np.log(chances) @ self.repeats - (coefficients**2).sum(axis=2) / 2)

    def _populations(self, likelihood: Floats, start: Floats) -> tuple[Floats, Floats, Floats]:
        """Newton's method for every candidate at once: the mode, a covariance root, and the log evidence."""
        features, repeats, total = self.features, self.repeats, self.repeats.sum()
        modes, each = np.tile(start, (len(likelihood), 1)), np.arange(len(likelihood))
        for _ in range(40):
            shares = np.exp(self.log_shares(modes))
            joint = likelihood * shares[:, None]
            joint /= joint.sum(axis=2, keepdims=True)
            surplus, each_mean, mean = repeats @ joint - total * shares, joint @ features, shares @ features
            curvature = (each_mean.mT * repeats) @ each_mean - (features.T * surplus[:, None]) @ features
            values, vectors = np.linalg.eigh(curvature - total * mean[:, :, None] * mean[:, None])
            precision = 1 + np.maximum(values, 0)
            roots, gradient = vectors / np.sqrt(precision)[:, None], surplus @ features - modes
            step = roots @ (roots.mT @ gradient[..., None])
            rise = (features @ step)[..., 0] - (mean[:, None] @ step)[..., 0]
            leap = (rise / (2 - np.log(shares) / 2)).max(axis=1)  # the most that any cell would gain
            step /= np.maximum(leap, 1)[:, None, None]
            trials = modes[:, None] + np.array([0, 0.01, 0.1, 0.4, 1])[:, None] * step.mT
            fits = self._fit(likelihood, trials)
            modes, best = trials[each, fits.argmax(axis=1)], fits.max(axis=1)
            if np.all((best - fits[:, 0] < 0.05) | (best + 10 * (best - fits[:, 0]) < best.max() - 30)):
                break
        return modes, roots, best - np.log(precision).sum(axis=1) / 2


def _patterns(counts: Ints) -> tuple[Floats, Floats, Ints]:
    """Distinct columns of `counts`, their repeats, and each column's pattern. Of many, near ones pool."""
    keys = counts
    for coarseness in 1.4 ** np.arange(9):
        _, repeats = distinct(*keys)
        if len(repeats) <= _MOST_PATTERNS:
            break
        scale = np.vstack([4 * np.sqrt(counts[:4]), 12 * np.log1p(counts[4:])])
        keys = np.where(counts < 3, counts, 3 + scale // coarseness).astype(np.int64)
    _, repeats = distinct(*keys)
    pattern = np.empty(counts.shape[1], np.int64)
    pattern[np.lexsort(keys[::-1])] = np.repeat(np.arange(len(repeats)), repeats)
    return np.array([np.bincount(pattern, row) / repeats for row in counts]), repeats.astype(float), pattern


def _pick(weights: Floats, rows: Ints, uniform: Floats) -> Ints:
    """A column of `weights` for each of `rows`, in proportion to that row."""
    totals = np.cumsum(weights, axis=1)
    ladder = totals / totals[:, -1:] + np.arange(len(weights))[:, None]
    width = weights.shape[1]
    places: Ints = np.searchsorted(ladder.ravel(), rows + uniform, side="right")
    return np.asarray(places - rows * width).clip(max=width - 1)
