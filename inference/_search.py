"""Climbing and probing a smooth function of one vector. Nothing here knows of models."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]  # the value and the gradient

_STEPS = 40  # of L-BFGS, in one climb
_REACH = 2.0  # far from the top, an unchecked step can land where nothing is finite
_NUDGE = 1e-3


def _slope_change(function: Function, x: np.ndarray, parts: list) -> list[np.ndarray]:
    """Minus the gradient's rate of change, as each part of x is nudged in turn."""
    _, gradient = function(x)
    changes = []
    for part in parts:
        nudged = x.copy()
        nudged[part] += _NUDGE
        changes.append((gradient - function(nudged)[1]) / _NUDGE)
    return changes


def natural_units(function: Function, x: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
    """One over the root of each part's curvature. L-BFGS is slow to learn a wide range of them."""
    units = np.ones(len(x))
    for part, change in zip(parts, _slope_change(function, x, parts), strict=True):
        units[part] = 1 / np.sqrt(np.fmax(np.abs(change[part].mean()), 1))
    return units


def _reach(x: np.ndarray, bounds: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The least and the greatest step of one climb, in `units`. `bounds` has two rows."""
    return np.clip(bounds - x, -_REACH, _REACH) / units


def climb(
    function: Function, x: np.ndarray, value: float, bounds: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, float]:
    """Some steps of L-BFGS from x, where the function has `value`, to a point that is no worse."""
    best = OptimizeResult(x=x, fun=value)

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        found, gradient = function(x + units * step)
        if not (np.isfinite(found) and np.isfinite(gradient).all()):
            return 1e3, np.zeros_like(step)  # the line search backs off from this, but not from NaN
        if found > best.fun:
            best.update(x=x + units * step, fun=found)
        return value - found, -units * gradient

    if len(x):
        minimize(
            loss,
            np.zeros_like(x),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(*_reach(x, bounds, units)),
            options={"maxiter": _STEPS, "ftol": 1e-8, "gtol": 1e-5, "maxcor": 20},
        )
    return best.x, best.fun


def leap(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray | None:
    """Aitken's guess at where three points are heading, if they creep along one line.

    On separable rows the sites follow the scales, so each round moves only a little of the way.
    """
    before, step = second - first, third - second
    sizes = np.linalg.norm(before), np.linalg.norm(step)
    if not sizes[1] > 0.7 * sizes[0] or not before @ step > 0.98 * sizes[0] * sizes[1]:
        return None
    rate = min(float(sizes[1] / sizes[0]), 0.99)
    return third + step * min(rate / (1 - rate), 0.5 / np.abs(step).max())


def is_level(function: Function, x: np.ndarray, bounds: np.ndarray, units: np.ndarray) -> bool:
    """Whether x is a top, rather than a place where the search has stalled."""
    step = np.clip(units * function(x)[1], *_reach(x, bounds, units))
    return bool(np.all(np.abs(step) < 0.3))


def laplace_draws(
    function: Function,
    value: Callable[[np.ndarray], float],
    mode: np.ndarray,
    moving: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Draws of the `moving` entries from the Gaussian that fits a log density at its mode.

    They come in opposite pairs, which steadies an average. Where the density falls faster than
    the Gaussian's, as it does above a weakly known log scale, a draw is pulled in to match.
    """
    curvature = np.nan_to_num(_slope_change(function, mode, list(moving)))[:, moving]
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    # The symmetric root, since eigenvectors alone may turn on a rounding error.
    root = axes / np.sqrt(np.maximum(sizes, 0.25)) @ axes.T
    top = value(mode)
    halves = rng.standard_normal((-(-count // 2), len(moving)))
    for z in np.stack([halves, -halves], 1).reshape(-1, len(moving))[:count]:
        step = np.zeros_like(mode)
        step[moving] = root @ z
        excess = (top - value(mode + step)) / (z @ z / 2)
        yield mode + step / np.sqrt(max(excess, 1)) if np.isfinite(excess) else mode
