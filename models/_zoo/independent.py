"""The baseline that shares no weights."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpyro

from taskgrove.models._likelihoods import observe
from taskgrove.models._priors import (
    DEFAULT_SPREAD,
    NOISE,
    NOISE_SPREAD,
    SCALE,
    SPREAD,
    PositivePrior,
    half_normal,
    standard_normal,
    step_factor,
)
from taskgrove.models._zoo.base import Hyperparameters, Model, Traits


@dataclass(frozen=True, kw_only=True)
class Independent(Model):
    """The model "independent": ridge regression for each task, with one set of penalties.

    w_k ~ N(0, diag(scales²)). Priors are in standardised units.

    Args:
        scale: The size of the weights. A distribution on the positive numbers, or a fixed number.
        noise: The residual sd of a continuous target.
        noise_spread: How far each task's own residual sd strays from `noise`, as an sd in logs: a
            number, or a distribution to learn it. At 0, all tasks have the same.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
    """

    scale: PositivePrior = SCALE.field(half_normal())
    noise: PositivePrior = NOISE.field(half_normal())
    noise_spread: PositivePrior = NOISE_SPREAD.field(0.0)
    spread: float = SPREAD.field(DEFAULT_SPREAD)

    _traits = Traits(shares=False)

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        size = X.shape[1]
        hyper = self._hyperparameters(size, num_tasks, likelihood)
        steps = standard_normal("steps", num_tasks, size)
        weights = numpyro.deterministic("weights", steps @ hyper.step_factor.T)
        observe(weights, hyper.noise, X, task, y, likelihood)

    def _hyperparameters(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        factor = step_factor(self.scale, self.spread, None, size)
        return Hyperparameters(factor, jnp.zeros_like(factor), self._noise(num_tasks, likelihood))
