"""Yu, Tresp and Schwaighofer's model: every task strays from one shared mean."""

from dataclasses import dataclass
from typing import Any

import numpyro

from taskgrove.models._likelihoods import observe
from taskgrove.models._priors import (
    CORRELATION,
    COVARIANCE,
    DEFAULT_SPREAD,
    LKJ,
    NOISE,
    NOISE_SPREAD,
    ROOT_SCALE,
    SCALE,
    SPREAD,
    CorrelationPrior,
    InverseWishart,
    PositivePrior,
    half_normal,
    standard_normal,
)
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.diffusing import Correlated


@dataclass(frozen=True, kw_only=True)
class LinearMultitask(Correlated):
    """w_k ~ N(root, Λ): `WeightDiffusion` on a star tree, with the same priors."""

    scale: PositivePrior = SCALE.field(half_normal())
    root_scale: PositivePrior = ROOT_SCALE.field(half_normal())
    noise: PositivePrior = NOISE.field(half_normal())
    noise_spread: PositivePrior = NOISE_SPREAD.field(0.0)
    spread: float = SPREAD.field(DEFAULT_SPREAD)
    correlation: CorrelationPrior = CORRELATION.field(LKJ())
    covariance: InverseWishart | None = COVARIANCE.field(None)

    _traits = Traits(has_common_weights=True)

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        size = X.shape[1]
        hyper = self._hyperparameters(size, num_tasks, likelihood)
        root = hyper.root_factor @ standard_normal("root", size)
        steps = standard_normal("steps", num_tasks, size) @ hyper.step_factor.T
        weights = numpyro.deterministic("weights", root + steps)
        observe(weights, hyper.noise, X, task, y, likelihood)

    def _hyperparameters(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        return Hyperparameters(*self._factors(size), self._noise(num_tasks, likelihood))
