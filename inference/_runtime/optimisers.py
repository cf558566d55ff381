"""Maximising and probing a smooth function of one vector. Nothing here knows of models.

There are two forms of L-BFGS. Ours keeps the curvature from one round of EM to the next: on 17
formulas it took 639 evaluations where SciPy's took 989, and it spares a script the import of
`scipy.optimize`. But it has neither bounds nor a careful line search, so it hands those to SciPy's.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy
from scipy.linalg.blas import dtrsv

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]  # the value and the gradient

_STEPS = 40  # of L-BFGS, in one ascent
_LONGEST_STEP = 2.0  # far from the maximum, an unchecked step can land where nothing is finite
_FINITE_DIFFERENCE = 1e-3
_MEMORY = 60  # steps
_LEFT_OVER = 1e-3
_NEARBY = 0.25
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


class InverseHessian:
    """What the latest steps have shown of the curvature, as L-BFGS keeps it.

    SciPy's would forget it between two ascents, and take most of each to learn it again.
    """

    def __init__(self, size: int) -> None:
        self._steps, self._changes = np.zeros((2, 0, size))
        self._measured_at = np.full(size, np.inf)

    def is_sure_at(self, x: np.ndarray) -> bool:
        """Whether the whole curvature was measured nearby."""
        return bool(np.all(np.abs(x - self._measured_at) < _NEARBY))

    def learn(self, step: np.ndarray, fall: np.ndarray) -> None:
        """`fall` is the gradient before the step, minus that after."""
        size = step @ fall
        if size > 1e-12:
            self._steps = np.vstack([self._steps[1 - _MEMORY :], step / np.sqrt(size)])
            self._changes = np.vstack([self._changes[1 - _MEMORY :], fall / np.sqrt(size)])

    def measure(self, function: Function, x: np.ndarray) -> np.ndarray:
        """Learn the whole curvature at x, in one evaluation for each entry. Returns units, as
        `preconditioner` does."""
        curvature = np.nan_to_num(_hessian_products(function, x, list(range(len(x)))))
        sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        self._measured_at = x
        for size, axis in zip(np.maximum(np.abs(sizes), 0.1), axes.T, strict=True):
            self.learn(axis, size * axis)
        return 1 / np.sqrt(np.maximum(np.abs(curvature.diagonal()), 1))

    def ascent(self, gradient: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The quasi-Newton step, in the compact form of Byrd, Nocedal and Schnabel (1994)."""
        S = self._steps
        if not len(S):
            return units**2 * gradient / max(np.linalg.norm(units * gradient), 1)
        Y = self._changes
        products = S @ self._changes.T
        first = dtrsv(products, S @ gradient)
        inner = units**2 * (gradient - first @ Y) / np.square(units * Y).sum(1).mean()
        return inner + dtrsv(products, first - Y @ inner, trans=1) @ S


def quasi_newton_ascent(
    function: Function,
    x: np.ndarray,
    bounds: np.ndarray,
    units: np.ndarray,
    known: InverseHessian,
    least_gain: float = 0.0,
) -> tuple[np.ndarray, float] | None:
    """Like `lbfgs_ascent`, in far fewer steps, until all but a small share of the gain is made,
    or all but `least_gain` where the curvature is sure. None where that takes care: at a bound, or
    where the function is far from quadratic."""
    value, gradient = function(x)
    gained = 0.0
    least, most = x + _step_bounds(x, bounds, np.ones(()))
    for _ in range(_STEPS):
        step = known.ascent(gradient, units)
        slight = least_gain * known.is_sure_at(x)
        if not gradient @ step > max(_LEFT_OVER * gained, 2 * slight, 1e-9):
            # What was learned elsewhere may overstate the curvature here, so the slope must agree.
            is_flat = np.square(units * gradient).sum() < max(gained, 20 * slight, 1e-5)
            return (x, value) if is_flat else None
        step /= max(np.abs(step).max(), 1)
        for _ in range(3):
            if ((x + step < least) | (x + step > most)).any():
                return (x, value) if gained > 1 else None
            found, new_gradient = function(x + step)
            if not (np.isfinite(found) and np.isfinite(new_gradient).all()):
                return None
            known.learn(step, gradient - new_gradient)
            if found > value:
                break
            step = step / 4
        else:
            return None
        x, value, gradient, gained = x + step, found, new_gradient, gained + found - value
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
    curvature = np.nan_to_num(_hessian_products(function, mode, list(moving)))[:, moving]
    root = laplace_root(curvature)
    top = value(mode)
    halves = rng.standard_normal((-(-count // 2), len(moving)))
    for z in np.stack([halves, -halves], 1).reshape(-1, len(moving))[:count]:
        step = np.zeros_like(mode)
        step[moving] = root @ z
        excess = (top - value(mode + step)) / (z @ z / 2)
        yield mode + step / np.sqrt(max(excess, 1)) if np.isfinite(excess) else mode
