"""Expansions of a function of f, and Gaussian averages of one that is smooth or a step."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy.special import ndtr

from taskgrove._core import EitherArray, is_jax_array, jax, jnp

_hermite_rule = cache(hermite_e.hermegauss)
_NUDGE = 1e-3  # of f, for central differences
_STEP_NODES, _STEP_WEIGHTS = legendre.leggauss(32)
_SDS = 5.0  # of a Gaussian, beyond which a probability can be left out
_HALVINGS = 20
_GRADUAL_NODES, _SUDDEN = 14, 0.2  # the second is a fall between two of those nodes
TAIL = 10.0  # minus the log of any other probability that can be


class Expansion(NamedTuple):
    """A function of f at some point: its value, its slope, and minus its second derivative."""

    value: EitherArray
    slope: EitherArray
    curvature: EitherArray


def differentiated(function: Callable[[Any], Any], f: EitherArray) -> Expansion:
    """Expand a function of each f: by JAX under a trace, and otherwise by central differences."""
    if is_jax_array(f):
        ones = (jnp.ones_like(f),)
        (value, slope), (_, second) = jax.jvp(lambda f: jax.jvp(function, (f,), ones), (f,), ones)
        return Expansion(value, slope, -second)
    below, value, above = (function(f + step) for step in (-_NUDGE, 0, _NUDGE))
    return Expansion(value, (above - below) / (2 * _NUDGE), (2 * value - above - below) / _NUDGE**2)


def expected(function: Callable[[Any], Any], mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return ∫ function(f) N(f; mean, variance) df for a smooth function, by Gauss-Hermite."""
    nodes, weights = _hermite_rule(40)
    sd = np.sqrt(variance)
    terms = (weight * function(mean + sd * z) for z, weight in zip(nodes, weights, strict=True))
    return np.asarray(sum(terms) / weights.sum())


def expected_if_gradual(
    function: Callable[[Any], Any], mean: np.ndarray, sd: np.ndarray
) -> np.ndarray:
    """Return ∫ function(f) N(f; mean, sd²) df for a probability, by Gauss-Hermite. It is NaN in
    each row where the probability falls too suddenly for those nodes."""
    nodes, weights = _hermite_rule(_GRADUAL_NODES)
    values = function(mean + sd * nodes)
    is_gradual = np.abs(np.diff(values)).max(1) < _SUDDEN
    return np.where(is_gradual, values @ weights / weights.sum(), np.nan)


def step_of(function: Callable[[Any], Any], mean: np.ndarray, sd: np.ndarray) -> tuple[Any, Any]:
    """Bisect for the f at which a falling probability leaves 1, and that at which it reaches 0."""
    low, high = (np.hstack([mean + side * (_SDS + 1) * sd] * 2) for side in (-1, 1))
    levels = np.array([-np.expm1(-TAIL), np.exp(-TAIL)])
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_before = function(middle) > levels
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return low[:, :1], high[:, 1:]


def expected_step(
    function: Callable[[Any], Any], ends: tuple[Any, Any], mean: np.ndarray, sd: np.ndarray
) -> np.ndarray:
    """Return ∫ function(f) N(f; mean, sd²) df, for a function that falls from 1 to 0 between these
    ends. The nodes lie where neither it nor the Gaussian has died away."""
    low, high = (np.clip((end - mean) / sd, -_SDS, _SDS) for end in ends)
    z = low + (high - low) * (_STEP_NODES + 1) / 2
    weights = _STEP_WEIGHTS * np.exp(-(z**2) / 2)
    inside = (weights * function(mean + sd * z)).sum(1) / weights.sum(1)
    start, end = (ndtr(np.where(abs(x) < _SDS, x, x * np.inf))[:, 0] for x in (low, high))
    return start + (end - start) * inside
