"""Step 1 of `em`: the hyperparameters' mode on one tree, with the weights integrated out."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from taskgrove.datasets._errors import InputError
from taskgrove.datasets._scaling import Problem
from taskgrove.inference._objective import Free, Point, objective, point, starting_point
from taskgrove.inference._progress import Progress
from taskgrove.inference._summaries import summariser
from taskgrove.models._base import Model
from taskgrove.models._edges import Edges

_GAIN_TOLERANCE = 1e-6  # of the objective, in a whole round
_SITE_TOLERANCE = 1e-3  # in sds of a row's f
_SWEEPS = 4  # of EP, in a round
_STEPS = 40  # of L-BFGS, in a round


class Mode(NamedTuple):
    point: Point
    objective: np.ndarray  # before the first round, and after each
    converged: bool


class _Vector:
    """Named arrays as one vector, for SciPy."""

    def __init__(self, template: Free) -> None:
        self._shapes = {name: np.shape(template[name]) for name in sorted(template)}
        sizes = [int(np.prod(shape)) for shape in self._shapes.values()]
        self.parts = [slice(end - n, end) for n, end in zip(sizes, np.cumsum(sizes), strict=True)]

    def pack(self, free: Free) -> np.ndarray:
        return np.concatenate([[], *(np.asarray(free[name]).ravel() for name in self._shapes)])

    def unpack(self, vector: np.ndarray) -> Free:
        named = zip(self._shapes.items(), self.parts, strict=True)
        return {name: vector[part].reshape(shape) for (name, shape), part in named}


Function = Callable[[np.ndarray], tuple[float, np.ndarray]]


def _units(function: Function, x: np.ndarray, parts: list[slice]) -> np.ndarray:
    """One over the root of each site's curvature. The noise's grows with the rows and a
    correlation's with its prior, and L-BFGS is slow to learn such a range."""
    units, (_, gradient) = np.ones(len(x)), function(x)
    for part in parts:
        nudged = x.copy()
        nudged[part] += 1e-3
        curvature = np.mean((gradient - function(nudged)[1])[part]) / 1e-3
        units[part] = 1 / np.sqrt(np.fmax(np.abs(curvature), 1))
    return units


def _climb(
    function: Function, x: np.ndarray, lower: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Some steps of L-BFGS. Returns the new point, and the function before and after."""
    before, _ = function(x)
    if not np.isfinite(before):
        raise InputError(
            "The model gives these data no finite probability. Look for a prior or a fixed value "
            "that is extreme in standardised units, or a tree with extreme lengths."
        )
    best = OptimizeResult(x=x, fun=before)

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(x + units * step)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return 1e3, np.zeros_like(step)  # the line search backs off from this, but not from NaN
        if value > best.fun:
            best.update(x=x + units * step, fun=value)
        return before - value, -units * gradient

    if len(x):
        minimize(
            loss,
            np.zeros_like(x),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds((lower - x) / units, np.inf) if np.isfinite(lower).any() else None,
            options={"maxiter": _STEPS, "ftol": 1e-8, "gtol": 1e-5, "maxcor": 20},
        )
    return best.x, before, best.fun


def find_mode(
    model: Model, problem: Problem, edges: Edges, most_rounds: int, progress: Progress
) -> Mode:
    """Alternate between refreshing the sites and maximising the objective at fixed sites.

    At EP's fixed point the gradient at fixed sites is the whole gradient, so this stops at a mode.
    """
    likelihood = problem.likelihood
    # Leaves of one type, so that a prior's new value is no new signature for the compiler.
    model = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), model))
    edges = jax.device_put(edges)
    rows = summariser(problem)
    start, least = starting_point(model, problem.X.shape[1], likelihood)
    vector = _Vector(start)
    x, lower = vector.pack(start), vector.pack(least)

    def function(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(vector.unpack(x), model, rows.summary, edges, likelihood)
        return float(value), vector.pack(gradient)

    def here() -> Point:
        return point(vector.unpack(x), model, rows.summary, likelihood)

    trace: list[float] = []
    for done in range(most_rounds):
        progress("Fitting the scales", done, None)
        diffusion = here().diffusion
        for _ in range(_SWEEPS):
            if settled := rows.refresh(diffusion, edges) < _SITE_TOLERANCE:
                break
        if done < 3:
            units = _units(function, x, vector.parts)
        x, before, after = _climb(function, x, lower, units)
        trace += [after] if trace else [before, after]
        if converged := settled and after - before < _GAIN_TOLERANCE:
            break
    return Mode(here(), np.array(trace), converged)
