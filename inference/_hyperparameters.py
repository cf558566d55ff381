"""Step 1 of `em`: the search for the hyperparameters' mode."""

from collections.abc import Iterator
from typing import Protocol

import jax
import numpy as np
import numpyro.distributions as dist

from taskgrove.inference._evidence import Evidence
from taskgrove.inference._job import Job, require_finite
from taskgrove.inference._objective import Free, Point, Shape, objective, point, reaches
from taskgrove.inference._scalars import opened, survey, terms
from taskgrove.inference._search import climb, is_level, laplace_draws, leap, natural_units
from taskgrove.models._base import OFFSETS, Hyperparameters, Model
from taskgrove.models._fields import is_zero

FIRST_SCALE = 0.4
_SITE_TOLERANCE = 1e-3  # in sds of a row's f
_SWEEPS = 4  # of EP, in a round
_MOST_STALLS = 3
_PATIENCE = 5  # rounds between two leaps


class Expectation(Protocol):
    """A story's E-step."""

    @property
    def evidence(self) -> Evidence: ...

    def refresh(self, hyper: Hyperparameters) -> float:
        """Bring the evidence closer to the rows, and say how far off it was."""
        ...


class Search:
    """The position is one vector of all the free hyperparameters."""

    def __init__(self, model: Model, job: Job) -> None:
        story, priors = opened(model, job.size)
        self._model, self._job = jax.device_put(story), job
        # With one noise for all, tables of any number of tasks can share compiled code.
        tasks = 0 if is_zero(model.noise_spread) else job.problem.num_tasks
        self._shape = Shape(job.size, tasks, job.problem.likelihood)
        upper = dict(jax.device_get(reaches(self._model, self._shape)))
        scalars = {name: priors[name] for name in upper if name in priors}
        self._fixed = {k: v for k, v in scalars.items() if not isinstance(v, dist.Distribution)}
        self._priors = jax.device_put({k: v for k, v in scalars.items() if k not in self._fixed})

        lower = {name: -reach for name, reach in upper.items() if name not in self._fixed}
        start = {name: np.zeros_like(value) for name, value in lower.items()}
        for name, prior in self._priors.items():
            first, floor, *_ = survey(prior, float(job.start.get(name, FIRST_SCALE)))
            lower[name] = floor if name == "noise" else lower[name]
            start[name] = np.maximum(first, lower[name])
        for name in set(OFFSETS.values()) & start.keys() & job.start.keys():
            if start[name].shape == job.start[name].shape:  # a new tree may bring new tasks
                start[name] = job.start[name]

        self._places, used = {}, 0
        for name, value in start.items():
            self._places[name] = used + np.arange(value.size).reshape(value.shape)
            used += value.size
        self._x, self._bounds = self._pack(start), np.stack([self._pack(lower), self._pack(upper)])
        self._units = np.ones(used)

    def _pack(self, free: Free) -> np.ndarray:
        return np.concatenate([[], *(np.asarray(free[name]).ravel() for name in self._places)])

    def _unpack(self, x: np.ndarray) -> tuple[Free, np.ndarray]:
        """What the story is given, and the `terms` of the single numbers."""
        free = {name: np.asarray(x[places]) for name, places in self._places.items()}
        found = np.asarray(terms(self._priors, {name: free[name] for name in self._priors}))
        values = zip(sorted(self._priors), map(np.asarray, found[:, 0]), strict=True)
        return free | dict(values) | self._fixed, found

    def _objective(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        given, found = self._unpack(x)
        value, slopes = objective(given, self._model, self._evidence, self._shape)
        total, gradient = float(value) + found[:, 1].sum(), self._pack(slopes)
        with np.errstate(invalid="ignore", over="ignore"):  # the climb backs off from such a point
            if "noise_spread" in self._priors:
                # At the joint mode with its offsets, the spread would be far too large. This is
                # Laplace's term for integrating them out: n rows give a log sd the information 2n.
                spread, information = given["noise_spread"], 2 * np.asarray(self._evidence.rows)
                total -= np.log1p(information * spread**2).sum() / 2
                slope = (information * spread / (1 + information * spread**2)).sum()
                gradient[self._places["noise_spread"]] -= slope
            places = [int(self._places[name]) for name in sorted(self._priors)]
            gradient[places] = gradient[places] * found[:, 2] + found[:, 3]
        return float(total), gradient

    def _point(self, x: np.ndarray) -> Point:
        return jax.tree.map(np.array, point(self._unpack(x)[0], self._model, self._shape))

    @property
    def point(self) -> Point:
        return self._point(self._x)

    def improve(self, evidence: Evidence, *, measure: bool = True) -> tuple[float, float]:
        """An M-step, which first measures the curvature if asked. Returns the objective before
        and after."""
        self._evidence = jax.device_put(evidence)
        before, _ = self._objective(self._x)
        require_finite(before)
        if measure:
            parts = [places.ravel() for places in self._places.values()]
            self._units = natural_units(self._objective, self._x, parts)
        self._x, after = climb(self._objective, self._x, before, self._bounds, self._units)
        return before, after

    def run(
        self, expectation: Expectation, most_rounds: int, tolerance: float = 1e-5
    ) -> tuple[np.ndarray, bool]:
        """Refresh the sites, and climb at fixed sites, until a round gains less than `tolerance`.
        Returns the objective's trace, and whether it converged.

        At EP's fixed point the gradient at fixed sites is the whole gradient, so the end is a mode.
        """
        trace: list[float] = []
        stalls, sweeps, path = 0, _SWEEPS, [self._x]
        for done in range(most_rounds):
            self._job.progress("Fitting the scales", done, None)
            hyper = self.point.hyper
            for _ in range(sweeps):
                if settled := expectation.refresh(hyper) < _SITE_TOLERANCE:
                    break
            measure = done < 2 or stalls > 0 or trace[-1] - trace[-2] > 1
            before, after = self.improve(expectation.evidence, measure=measure)
            trace += [after] if trace else [before, after]
            if settled and after - before < tolerance:
                if is_level(self._objective, self._x, self._bounds, self._units):
                    return np.array(trace), True
                if (stalls := stalls + 1) == _MOST_STALLS:
                    break
            path, sweeps = [*path, self._x], _SWEEPS
            if len(path) > _PATIENCE and (ahead := leap(*path[-3:])) is not None:
                self._x, sweeps = np.clip(ahead, *self._bounds), 8 * _SWEEPS
                path = [self._x]
        return np.array(trace), False

    def scale_ratios(self, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Plausible values of each weight's scale, as multiples of its value at the mode."""
        places, at_mode = self._places, self.point.values["scales"]
        moving = [places[k].ravel() for k in ("scale", "scale_offsets", "variances") if k in places]
        if "covariance" in places:
            moving.append(places["covariance"][-len(at_mode) :])  # its factor's diagonal, in logs
        for x in laplace_draws(self._objective, self._x, np.concatenate(moving), count, rng):
            yield self._point(x).values["scales"] / at_mode
