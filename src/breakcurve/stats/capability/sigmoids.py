"""The sigmoids of Panfilov et al., *Capability-Based Scaling Trends for LLM-Based Red-Teaming* (2025)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from breakcurve.stats.arrays import Floats
from breakcurve.stats.intervals import tails

CLIP = 0.01  # keeps rates of 0 and 1 on the logit scale; it reproduces the published fits
RESAMPLES = 1000
FEWEST_GAPS = 3  # two would fit any line exactly


@dataclass(frozen=True)
class Sigmoid:
    """ASR = sigmoid(slope * gap + intercept), with the (slope, intercept) of each bootstrap resample."""

    slope: float
    intercept: float
    resamples: Floats

    def at(self, gap: Floats, level: float) -> Floats:
        """Rows of (ASR, low, high): the band is for the curve, not for a single pair."""
        curves = gap[:, None] * self.resamples[:, 0] + self.resamples[:, 1]
        band = np.quantile(curves, tails(level), axis=1)
        return np.asarray(expit(np.column_stack([self.slope * gap + self.intercept, *band])))


def logit_line(gap: Floats, asr: Floats) -> Floats:
    """Least-squares (slope, intercept) of clipped logit ASR on the gap, along the last axis."""
    return _least_squares(gap, _clipped_logit(asr))


def fit_sigmoid(gap: Floats, asr: Floats) -> Sigmoid | None:
    """One target's sigmoid, with a bootstrap over its attackers; None with too few distinct gaps.

    Examples
    --------
    >>> gap = np.array([-1.0, 0.0, 1.0])
    >>> round(fit_sigmoid(gap, expit(2 * gap)).slope, 6)
    2.0
    """
    if len(np.unique(gap)) < FEWEST_GAPS:
        return None
    logits = _clipped_logit(asr)
    slope, intercept = _least_squares(gap, logits)
    picks = np.random.default_rng(0).integers(len(gap), size=(RESAMPLES, len(gap)))
    picks = picks[np.ptp(gap[picks], axis=1) > 0]  # a resample with one gap has no slope
    return Sigmoid(float(slope), float(intercept), _least_squares(gap[picks], logits[picks]))


def sigmoid_r2(x: Floats, y: Floats) -> float:
    """R² of the least-squares sigmoid of `y` on `x`, on the scale of `y`."""
    from scipy.optimize import least_squares

    def residuals(line: Floats) -> Floats:
        return np.asarray(expit(line[0] * x + line[1]) - y)

    fit = least_squares(residuals, logit_line(x, y))
    return float(1 - np.sum(fit.fun**2) / np.sum((y - y.mean()) ** 2))


def _clipped_logit(asr: Floats) -> Floats:
    return np.asarray(logit(np.clip(asr, CLIP, 1 - CLIP)))


def _least_squares(x: Floats, y: Floats) -> Floats:
    centred = x - x.mean(axis=-1, keepdims=True)
    slope = np.vecdot(centred, y) / np.vecdot(centred, centred)
    intercept = y.mean(axis=-1) - slope * x.mean(axis=-1)
    return np.stack([slope, intercept], axis=-1)
