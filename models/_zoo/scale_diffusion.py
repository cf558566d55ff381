"""Daumé's multitask model: tasks share which weights are large, and not their values."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpyro

from taskgrove.models._likelihoods.observing import observe
from taskgrove.models._priors.matrices import LKJ, CorrelationPrior, InverseWishart
from taskgrove.models._priors.sites import SPREAD, correlation_factor, standard_normal, straying
from taskgrove.models._priors.values import PositivePrior
from taskgrove.models._trees.tree import Tree
from taskgrove.models._zoo.base import Hyperparameters, half_normal
from taskgrove.models._zoo.diffusing import Diffusing


@dataclass(frozen=True, kw_only=True)
class ScaleDiffusion(Diffusing):
    """Log sds s diffuse down a tree of tasks, and w_k ~ N(0, diag(e^s_k) R diag(e^s_k)).

    Args:
        level: The typical size of a weight.
        level_spread: How far each weight's own level strays from `level`, as an sd in logs.
        root_scale: The sd of the root's s, around the logs of those levels.
        scale: How far tasks differ in s.
        weight_correlation: The prior on R, or None for uncorrelated weights.

    The other fields are those of `WeightDiffusion`, and describe the steps of s.
    """

    level: PositivePrior = half_normal()
    level_spread: float = SPREAD
    scale: PositivePrior = half_normal(0.5)
    root_scale: PositivePrior = half_normal(0.25)
    noise: PositivePrior = half_normal()
    noise_spread: PositivePrior = 0.0
    spread: float = 0.0
    correlation: CorrelationPrior = LKJ()
    covariance: InverseWishart | None = None
    weight_correlation: CorrelationPrior = LKJ(10)
    tree: Tree | str | None = None
    inputs: str | None = None

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        size = X.shape[1]
        hyper = self._hyperparameters(size, num_tasks, likelihood)
        log_sds = jnp.log(hyper.levels) + self._diffuse(hyper, X, task, num_tasks)
        sds = jnp.exp(numpyro.deterministic("log_sds", log_sds))
        standard = standard_normal("innovations", num_tasks, size) @ hyper.weight_factor.T
        observe(numpyro.deterministic("weights", sds * standard), hyper.noise, X, task, y)

    def _hyperparameters(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        return Hyperparameters(
            *self._factors(size),
            self._noise(num_tasks, likelihood),
            straying("level", self.level, self.level_spread, size),
            correlation_factor("weight_correlation", self.weight_correlation, size),
        )
