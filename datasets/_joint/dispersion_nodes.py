"""Gauss-Hermite nodes over the predictor of a row's dispersion, in sds z from its mean.

A row far from its mean pulls the dispersion several sds. So where y is known, the nodes stand about
the peak of N(z; 0, 1) L(z), with L the likelihood by Laplace's method over the mean's predictor.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from taskgrove.datasets._glm import Expansion, Family

_NODES = {0.12: 3, 0.25: 5, 0.5: 9, np.inf: 17}  # by the predictor's widest sd
_NEWTON_STEPS = 3
_LONGEST_STEP = 1.0  # in the predictor
_hermite_rule = cache(hermite_e.hermegauss)


class Peak(NamedTuple):
    """Where the nodes stand, and how far apart, in z."""

    centre: Any = 0.0
    width: Any = 1.0


def _laplace(family: Family, y: np.ndarray, f: np.ndarray, mean: np.ndarray, v: np.ndarray) -> Any:
    """Approximate log ∫ p(y | f) N(f; mean, v) df, but for a constant, by an expansion at `f`."""
    value, slope, curvature = family.working(y, f)
    pull = v * slope - (f - mean)
    return value + (pull**2 / (v + v**2 * curvature) - np.log1p(v * curvature)) / 2


def peak_of(
    family_at: Callable[[np.ndarray], Family],
    y: np.ndarray,
    of_mean: tuple[np.ndarray, np.ndarray],
    of_dispersion: tuple[np.ndarray, np.ndarray],
) -> Peak:
    """Find the peak by Newton's method, given the mean and the variance of the two predictors."""
    mean, variance = of_dispersion
    sd = np.sqrt(variance)
    f = of_mean[0] + of_mean[1] * family_at(mean).tilted(y, *of_mean).slope
    nudge = np.minimum(1, 0.1 / sd)
    z = np.zeros(len(y))
    for _ in range(_NEWTON_STEPS):
        below, at, above = (
            _laplace(family_at(mean + sd * (z + step)), y, f, *of_mean)
            for step in (-nudge, 0, nudge)
        )
        precision = 1 + np.maximum(np.nan_to_num((2 * at - above - below) / nudge**2), 0)
        step = np.nan_to_num((above - below) / (2 * nudge) - z) / precision
        z = z + np.clip(step, -_LONGEST_STEP / sd, _LONGEST_STEP / sd)
        if np.abs(step).max(initial=0) < 0.1:
            break
    return Peak(z, precision**-0.5)


def nodes(variance: np.ndarray, peak: Peak) -> Iterator[tuple[np.ndarray, Expansion]]:
    """Yield each node's distance from the mean, and the factor that fixes the predictor there."""
    sd = np.sqrt(variance)
    widest = sd.max(initial=0)
    places, weights = _hermite_rule(next(n for most, n in _NODES.items() if not widest > most))
    for x, weight in zip(places, weights / weights.sum(), strict=True):
        z = np.broadcast_to(peak.centre + peak.width * x, sd.shape)
        log_weight = np.log(weight * peak.width) + (x**2 - z**2) / 2
        yield sd * z, Expansion(log_weight, z / sd, 1 / variance)
