"""Yu, Tresp and Schwaighofer's model: every task strays from one shared mean."""

from dataclasses import dataclass
from typing import Any

import numpyro

from taskgrove.models._likelihoods.observing import observe
from taskgrove.models._priors.matrices import LKJ, CorrelationPrior, InverseWishart
from taskgrove.models._priors.sites import SPREAD, standard_normal
from taskgrove.models._priors.values import PositivePrior
from taskgrove.models._zoo.base import Hyperparameters, half_normal
from taskgrove.models._zoo.diffusing import Correlated


@dataclass(frozen=True, kw_only=True)
class LinearMultitask(Correlated):
    """w_k ~ N(root, Λ): `WeightDiffusion` on a star tree, with the same priors."""

    scale: PositivePrior = half_normal()
    root_scale: PositivePrior = half_normal()
    noise: PositivePrior = half_normal()
    noise_spread: PositivePrior = 0.0
    spread: float = SPREAD
    correlation: CorrelationPrior = LKJ()
    covariance: InverseWishart | None = None

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        size = X.shape[1]
        hyper = self._hyperparameters(size, num_tasks, likelihood)
        root = hyper.root_factor @ standard_normal("root", size)
        steps = standard_normal("steps", num_tasks, size) @ hyper.step_factor.T
        weights = numpyro.deterministic("weights", root + steps)
        observe(weights, hyper.noise, X, task, y)

    def _hyperparameters(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        return Hyperparameters(*self._factors(size), self._noise(num_tasks, likelihood))
