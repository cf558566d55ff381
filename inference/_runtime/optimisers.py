"""Maximising and probing a smooth function of one vector. Nothing here knows of models.

There are two quasi-Newton searches. Ours keeps the curvature from one round of EM to the next, and
so takes a third to two thirds of the evaluations of SciPy's L-BFGS. It also spares a script the
import of `scipy.optimize`. But it has no careful line search, and cannot step onto a bound, so it
hands those to SciPy's.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy

from taskgrove.inference._runtime.curvature import Curvature, WholeCurvature

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]  # the value and the gradient

_STEPS = 40  # of L-BFGS, in one ascent
_LONGEST_STEP = 2.0  # far from the maximum, an unchecked step can land where nothing is finite
_FINITE_DIFFERENCE = 1e-3
_LEFT_OVER = 1e-3
_NO_GAIN = 2e-7  # twice the gain of a step of 0.0004 standard errors
_LEAST_CURVATURE = 0.25  # which lets a log have an sd of 2


def _hessian_products(function: Function, x: np.ndarray, parts: list) -> list[np.ndarray]:
    """Minus the gradient's rate of change, as each part of x is shifted in turn."""
    _, gradient = function(x)
    changes = []
    for part in parts:
        shifted = x.copy()
        shifted[part] += _FINITE_DIFFERENCE
        changes.append((gradient - function(shifted)[1]) / _FINITE_DIFFERENCE)
    return changes


def preconditioner(function: Function, x: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
    """One over the root of each part's curvature. L-BFGS is slow to learn a wide range of them."""
    units = np.ones(len(x))
    for part, change in zip(parts, _hessian_products(function, x, parts), strict=True):
        units[part] = 1 / np.sqrt(np.fmax(np.abs(change[part].mean()), 1))
    return units


def _step_bounds(x: np.ndarray, bounds: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The least and the greatest step of one ascent, in `units`. `bounds` has two rows."""
    return np.clip(bounds - x, -_LONGEST_STEP, _LONGEST_STEP) / units


def lbfgs_ascent(
    function: Function, x: np.ndarray, value: float, bounds: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, float]:
    """Some steps of L-BFGS from x, where the function has `value`, to a point that is no worse."""
    best = scipy.optimize.OptimizeResult(x=x, fun=value)

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        found, gradient = function(x + units * step)
        if not (np.isfinite(found) and np.isfinite(gradient).all()):
            return 1e3, np.zeros_like(step)  # the line search backs off from this, but not from NaN
        if found > best.fun:
            best.update(x=x + units * step, fun=found)
        return value - found, -units * gradient

    if len(x):
        scipy.optimize.minimize(
            loss,
            np.zeros_like(x),
            jac=True,
            method="L-BFGS-B",
            bounds=scipy.optimize.Bounds(*_step_bounds(x, bounds, units)),
            options={"maxiter": _STEPS, "ftol": 1e-8, "gtol": 1e-5, "maxcor": 20},
        )
    return best.x, best.fun


def measured_curvature(function: Function, x: np.ndarray) -> WholeCurvature:
    """Measure the whole curvature at x, in one evaluation for each entry."""
    curvature = np.nan_to_num(_hessian_products(function, x, list(range(len(x)))))
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return WholeCurvature(axes * np.maximum(np.abs(sizes), 0.1) @ axes.T, measured_at=x)


def quasi_newton_ascent(
    function: Function,
    x: np.ndarray,
    bounds: np.ndarray,
    known: Curvature,
    least_gain: float = 0.0,
    rounding: float = 0.0,
) -> tuple[np.ndarray, float] | None:
    """Climb as `lbfgs_ascent` does, in far fewer steps, until all but a small share of the gain is
    made, or all but `least_gain` where the curvature is sure. An entry that is pressed against its
    bound stays there. A change in value of less than `rounding` is judged by the slopes instead.

    Returns None where the climb takes care, because the function is far from quadratic.
    """
    value, gradient = function(x)
    free = np.where(gradient > 0, x < bounds[1], x > bounds[0])
    gradient = gradient * free
    gained = 0.0
    least, most = np.maximum(bounds[0], x - _LONGEST_STEP), np.minimum(bounds[1], x + _LONGEST_STEP)
    for _ in range(_STEPS):
        step = known.ascent(gradient) * free
        slight = least_gain and least_gain * known.is_sure_at(x)
        if not gradient @ step > max(_LEFT_OVER * gained, 2 * slight, _NO_GAIN):
            # What was learned elsewhere may overstate the curvature here, so the slope must agree.
            slopes = known.units * gradient
            return (x, value) if slopes @ slopes < max(gained, 20 * slight, 1e-5) else None
        step /= max(np.abs(step).max(), 1)
        for _ in range(3):
            ahead = x + step
            if np.count_nonzero((ahead < least) | (ahead > most)):
                return (x, value) if gained > 1 else None
            found, new_gradient = function(ahead)
            new_gradient = new_gradient * free
            by_slopes = (gradient + new_gradient) @ step / 2
            if not math.isfinite(found + by_slopes):
                return None
            known.learn(step, gradient - new_gradient)
            gain = by_slopes if abs(found - value) < rounding else found - value
            if gain > 0:
                break
            step = step / 4
        else:
            return None
        x, value, gradient, gained = ahead, found, new_gradient, gained + gain
    return x, value


def aitken_extrapolation(
    first: np.ndarray, second: np.ndarray, third: np.ndarray
) -> np.ndarray | None:
    """Aitken's guess at where three points are heading, if they creep along one line.

    On separable rows the sites follow the scales, so each round moves only a little of the way.
    """
    before = second - first
    step = third - second
    sizes = np.linalg.norm(before), np.linalg.norm(step)
    if not sizes[1] > 0.7 * sizes[0] or not before @ step > 0.98 * sizes[0] * sizes[1]:
        return None
    rate = min(float(sizes[1] / sizes[0]), 0.99)
    return third + step * min(rate / (1 - rate), 0.5 / np.abs(step).max())


def is_stationary(function: Function, x: np.ndarray, bounds: np.ndarray, units: np.ndarray) -> bool:
    """Whether x is a maximum, rather than a place where the search has stalled."""
    step = np.clip(units * function(x)[1], *_step_bounds(x, bounds, units))
    return bool(np.all(np.abs(step) < 0.3))


def laplace_root(curvature: np.ndarray) -> np.ndarray:
    """Return the symmetric root of H⁻¹, since eigenvectors alone may turn on a rounding error."""
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return axes / np.sqrt(np.maximum(sizes, _LEAST_CURVATURE)) @ axes.T


def laplace_draws(
    function: Function,
    values: Callable[[np.ndarray], np.ndarray],
    mode: np.ndarray,
    moving: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draws of the `moving` entries from the Gaussian that fits a log density at its mode.

    They come in opposite pairs, which steadies an average. Where the density falls faster than
    the Gaussian's, as it does above a weakly known log scale, a draw is pulled in to match.
    `values` gives the log density at each row of a matrix, whose first is the mode.
    """
    curvature = np.nan_to_num(_hessian_products(function, mode, list(moving)))[:, moving]
    root = laplace_root(curvature)
    halves = rng.standard_normal((-(-count // 2), len(moving)))
    z = np.stack([halves, -halves], 1).reshape(-1, len(moving))[:count]
    steps = np.zeros((count + 1, len(mode)))
    steps[1:, moving] = z @ root
    with np.errstate(all="ignore"):
        found = values(mode + steps)
        excess = (found[0] - found[1:]) / (np.square(z).sum(1) / 2)
    kept = np.where(np.isfinite(excess), np.fmax(excess, 1) ** -0.5, 0)
    return mode + kept[:, None] * steps[1:]
