"""Daumé's frustratingly easy domain adaptation: a shared and an own copy of every feature."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpyro

from taskgrove.models._likelihoods import observe
from taskgrove.models._priors import (
    NOISE,
    NOISE_SPREAD,
    SCALE,
    PositivePrior,
    half_normal,
    positive,
    standard_normal,
)
from taskgrove.models._zoo.base import Hyperparameters, Model, Traits


@dataclass(frozen=True, kw_only=True)
class FEDA(Model):
    """The model "feda": a shared and an own copy of every weight, under one ridge penalty.

    w_k = shared + own_k, with every entry of both N(0, scale²). Priors are in standardised units.

    Args:
        scale: The size of both parts. A distribution on the positive numbers, or a fixed number.
        noise: The residual sd of a continuous target.
        noise_spread: How far each task's own residual sd strays from `noise`, as an sd in logs: a
            number, or a distribution to learn it. At 0, all tasks have the same.
    """

    scale: PositivePrior = SCALE.field(half_normal())
    noise: PositivePrior = NOISE.field(half_normal())
    noise_spread: PositivePrior = NOISE_SPREAD.field(0.0)

    _traits = Traits(has_common_weights=True)

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        size = X.shape[1]
        hyper = self._hyperparameters(size, num_tasks, likelihood)
        both = standard_normal("root", size) + standard_normal("steps", num_tasks, size)
        weights = numpyro.deterministic("weights", both @ hyper.step_factor.T)
        observe(weights, hyper.noise, X, task, y, likelihood)

    def _hyperparameters(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        factor = positive("scale", self.scale) * jnp.eye(size)
        return Hyperparameters(factor, factor, self._noise(num_tasks, likelihood))
