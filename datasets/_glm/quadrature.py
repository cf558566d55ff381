"""Gaussian integrals of a likelihood, by nodes about each integrand's own mode.

Nodes about the Gaussian would miss a large count's narrow peak. And a wide integrand may end in a
cliff, which Gauss-Hermite nodes miss, so each of its sides gets Gauss-Legendre nodes of its own.

If the likelihood is not log-concave, the integrand may have a shoulder, or a second mode near the
Gaussian's mean. It is then cut into pieces about both modes, each with Gauss-Legendre nodes.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy.special import ndtr

from taskgrove._core import EitherArray, is_jax_array, jax, jnp

# By the widest sd, and the greatest skewness that a curvature which grows as e^f would give.
_HERMITE = {(0.4, 0.06): 5, (0.4, 0.2): 8, (0.6, 0.6): 20}
_hermite_rule = cache(hermite_e.hermegauss)
_LEGENDRE = legendre.leggauss(24)
_PIECE = legendre.leggauss(6)
_CUTS = np.array([-15, -7, -3.5, -1.5, 0, 1.5, 3.5, 7, 15])  # in sds, about each place of note
_CONFLICT = 2.5  # sds of the Gaussian, past which one mode may hide another
_SHOULDERED = 0.4  # an sd, past which a tail that falls only as a line begins to count
_DROP = 18.0  # in the log integrand, from its mode to each end
_NEAR = 0.02  # sds from the mode
_MOST_STEPS = 200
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


class _Integrand(NamedTuple):
    """`log_likelihood(f, *facts)` times a Gaussian, for each row. Distances are from its mean."""

    log_likelihood: Callable[..., Expansion]
    mean: np.ndarray
    variance: np.ndarray
    facts: Sequence[np.ndarray]

    def of_rows(self, rows: np.ndarray) -> "_Integrand":
        facts = [each[rows] for each in self.facts]
        return _Integrand(self.log_likelihood, self.mean[rows], self.variance[rows], facts)

    def likelihood_at(self, distance: np.ndarray) -> Expansion:
        return self.log_likelihood(self.mean + distance, *self.facts)

    def at(self, distance: np.ndarray) -> Expansion:
        value, slope, curvature = self.likelihood_at(distance)
        score = distance / self.variance
        curvature = np.maximum(curvature, 0) + 1 / self.variance  # so that Newton's steps go uphill
        return Expansion(value - score * distance / 2, slope - score, curvature)


def _modes(integrand: _Integrand, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each one's distance and sd, by Newton's method, which is kept inside a bracket."""
    count = len(guess)
    modes = np.empty(count)
    sds = np.empty(count)
    rows = np.arange(count)
    low, high = np.full((2, count), [[-np.inf], [np.inf]])
    distance = guess - integrand.mean
    _, slope, curvature = integrand.at(distance)
    distance = distance + slope / curvature
    for done in range(_MOST_STEPS):
        _, slope, curvature = integrand.at(distance)
        low = np.where(slope > 0, distance, low)
        high = np.where(slope > 0, high, distance)
        reach = 2 * 1.3**done
        ahead = distance + np.clip(slope / curvature, -reach, reach)
        modes[rows] = ahead
        sds[rows] = curvature**-0.5
        # Where the curvature changes within an sd, a short step in sds may still be a long one.
        is_far = slope**2 > _NEAR**2 * curvature * np.minimum(curvature, 1)
        if not is_far.any():
            break
        ahead = np.where((low < ahead) & (ahead < high), ahead, (low + high) / 2)
        rows, distance, low, high = (each[is_far] for each in (rows, ahead, low, high))
        integrand = integrand.of_rows(is_far)
    return modes, sds


def _sides(integrand: _Integrand, modes: np.ndarray, sds: np.ndarray) -> tuple[np.ndarray, ...]:
    """Nodes and weights from each mode out to where the integrand has fallen by `_DROP`."""
    top = integrand.at(modes).value
    reach = np.outer([-1, 1], np.minimum(np.sqrt(2 * _DROP) * sds, 20))
    for _ in range(7):  # Newton's method, in the logs of the reach and of the drop
        value, slope, _ = integrand.at(modes + reach)
        drop = np.maximum(top - value, 1e-9)
        elasticity = np.maximum(-slope * reach / drop, 1)
        reach = reach * np.minimum((_DROP / drop) ** (1 / elasticity), 2)
    nodes, weights = _LEGENDRE
    distances = modes + np.multiply.outer((nodes + 1) / 2, reach)
    widths = np.multiply.outer(weights / 2, np.abs(reach))
    return distances.reshape(-1, len(modes)), widths.reshape(-1, len(modes))


def _pieces(
    integrand: _Integrand, guess: np.ndarray, modes: np.ndarray, sds: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Nodes and weights between cuts about four places: these modes, those that are nearest to the
    Gaussian's mean, that mean itself, and the likelihood's own peak or cliff."""
    of_gaussian = np.sqrt(integrand.variance)
    places = [
        (modes, sds),
        _modes(integrand, integrand.mean),
        (0, of_gaussian),
        (guess - integrand.mean, np.minimum(of_gaussian, 1)),
    ]
    cuts = np.sort(np.vstack([centre + np.outer(_CUTS, sd) for centre, sd in places]), axis=0)
    lengths = np.diff(cuts, axis=0)
    nodes, weights = _PIECE
    distances = cuts[:-1] + np.multiply.outer((nodes + 1) / 2, lengths)
    widths = np.multiply.outer(weights / 2, lengths)
    return distances.reshape(-1, len(modes)), widths.reshape(-1, len(modes))


def _summed(integrand: _Integrand, distances: np.ndarray, widths: np.ndarray) -> Expansion:
    variance = integrand.variance
    value, slope, curvature = integrand.likelihood_at(distances)
    logs = value - distances**2 / (2 * variance)
    top = logs.max(0)
    shares = widths * np.exp(logs - top)
    mass = shares.sum(0)
    shares /= mass

    def mean(values: np.ndarray) -> np.ndarray:
        return np.einsum("qn,qn->n", shares, values)

    # Both forms are exact. One cancels where the row says little, and one where it says much.
    shift = mean(distances)
    kept = mean((distances - shift) ** 2) / variance
    mean_slope = mean(slope)
    is_weak = (kept > 0.9) & (variance < 1)
    return Expansion(
        top + np.log(mass / np.sqrt(2 * np.pi * variance)),
        np.where(is_weak, mean_slope, shift / variance),
        np.where(is_weak, mean(curvature - (slope - mean_slope) ** 2), (1 - kept) / variance),
    )


@np.errstate(all="ignore")
def tilted_by_quadrature(
    log_likelihood: Callable[..., Expansion],
    facts: Sequence[EitherArray],
    guess: EitherArray,
    mean: EitherArray,
    variance: EitherArray,
    *,
    is_concave: bool = True,
) -> Expansion:
    """Expand log ∫ exp(log_likelihood(f, *facts)) N(f; mean, variance) df in the mean.

    The arguments broadcast. `guess` is an f near the likelihood's peak.
    """
    arrays = np.broadcast_arrays(guess, mean, np.maximum(variance, 1e-30), *facts)
    guess, mean, variance, *facts = (np.ravel(each).astype(float, copy=False) for each in arrays)
    integrand = _Integrand(log_likelihood, mean, variance, facts)
    modes, sds = _modes(integrand, guess)
    found = np.empty((3, len(modes)))
    left = np.ones(len(modes), bool)
    skewness = sds * (1 - sds**2 / variance)
    is_single = is_concave or (modes**2 < _CONFLICT**2 * variance) & (sds <= _SHOULDERED)
    for (widest, most_skewed), count in _HERMITE.items():
        rows = np.flatnonzero(left & is_single & (sds <= widest) & (skewness <= most_skewed))
        left[rows] = False
        nodes, weights = _hermite_rule(count)
        distances = modes[rows] + np.outer(nodes, sds[rows])
        widths = np.outer(weights * np.exp(nodes**2 / 2), sds[rows])
        found[:, rows] = _summed(integrand.of_rows(rows), distances, widths)
    if left.any():
        wide = integrand.of_rows(left)
        about = modes[left], sds[left]
        rule = _sides(wide, *about) if is_concave else _pieces(wide, guess[left], *about)
        found[:, left] = _summed(wide, *rule)
    return Expansion(*found.reshape(3, *arrays[0].shape))
