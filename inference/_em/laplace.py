"""Draws of all the hyperparameters θ, from Laplace's approximation at EM's mode.

On the unbounded scale, θ ~ N(mode, H⁻¹), where H is minus the Hessian of EM's objective. H comes
from differences of the gradient. Unless the target is Gaussian, the sites follow each step: held
still, they would pass for data that fix θ far better than the rows do.
"""

from typing import NamedTuple

import numpy as np

from taskgrove.inference._base import Draws, Job
from taskgrove.inference._em.likelihood_parameters import LearningSites
from taskgrove.inference._mstep import Expectation, Search
from taskgrove.inference._runtime import laplace_root
from taskgrove.models._zoo import Hyperparameters

_MOST_ENTRIES = 150  # each takes an E-step, so past this the largest variables stay at their mode
_STEP = 0.02
_MOST_SWEEPS, _SETTLED = 25, 1e-4


class LaplaceDraws(NamedTuple):
    values: Draws  # by their names in the NumPyro model
    hyper: list[Hyperparameters]  # at each draw
    mode: Hyperparameters


def _moving(places: dict[str, np.ndarray]) -> np.ndarray:
    """List the entries that are drawn: those of whole variables, from the smallest up."""
    each = sorted(places.values(), key=len)
    kept = np.cumsum([len(entries) for entries in each]) <= _MOST_ENTRIES
    return np.concatenate([np.zeros(0, int), *each[: kept.sum()]])


def laplace_draws_of_all(
    search: Search, expectation: Expectation, job: Job, count: int, rng: np.random.Generator
) -> LaplaceDraws:
    """Draw the model's hyperparameters, and with them any parameters of the likelihood."""
    objective = search.objective
    learner = job.rows if isinstance(job.rows, LearningSites) else None
    size = len(search.mode)
    mode = np.append(search.mode, [] if learner is None else learner.free)
    moving = np.append(_moving(objective.places), np.arange(size, len(mode)))

    def gradient(x: np.ndarray) -> np.ndarray:
        if learner is not None:
            learner.hold(x[size:])
        hyper = objective.point(x[:size]).hyper
        for _ in range(_MOST_SWEEPS):
            if expectation.refresh(hyper) < _SETTLED:
                break
        objective.use(expectation.evidence)
        found = objective.value_and_gradient(x[:size])[1]
        return np.append(found, learner.gradient() if len(x) > size and learner else [])[moving]

    steps = np.zeros((len(moving), len(mode)))
    steps[np.arange(len(moving)), moving] = _STEP
    changes = [gradient(mode - step) - gradient(mode + step) for step in steps]
    curvature = np.nan_to_num(np.reshape(changes, (len(moving), len(moving)))) / (2 * _STEP)
    draws = np.tile(mode, (count, 1))
    draws[:, moving] += rng.standard_normal((count, len(moving))) @ laplace_root(curvature)

    points = [objective.point(x[:size]) for x in draws]
    each = [
        point.values | ({} if learner is None else learner.values_at(x[size:]))
        for point, x in zip(points, draws, strict=True)
    ]
    values = {name: np.stack([draw[name] for draw in each]) for name in each[0]}
    return LaplaceDraws(values, [point.hyper for point in points], search.point.hyper)
