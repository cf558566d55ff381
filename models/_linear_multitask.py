"""Yu, Tresp and Schwaighofer's model: every task strays from one shared mean."""

from dataclasses import dataclass
from typing import Any

import numpyro

from taskgrove.models._base import Hyperparameters, Model, half_normal
from taskgrove.models._edges import Edges, star
from taskgrove.models._likelihoods import noise_level, observe
from taskgrove.models._priors import (
    LKJ,
    SPREAD,
    PositivePrior,
    root_sds,
    standard_normal,
    step_factor,
)


@dataclass(frozen=True, kw_only=True)
class LinearMultitask(Model):
    """w_k ~ N(root, Λ): `WeightDiffusion` on a star tree, with the same fields but `tree`."""

    scale: PositivePrior = half_normal()
    root_scale: PositivePrior = half_normal()
    noise: PositivePrior = half_normal()
    spread: float = SPREAD
    correlation: LKJ | None = LKJ()

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        size = X.shape[1]
        hyper = self._hyperparameters(size, likelihood)
        root = hyper.root_sds * standard_normal("root", size)
        steps = standard_normal("steps", num_tasks, size) @ hyper.step_factor.T
        weights = numpyro.deterministic("weights", root + steps)
        observe(weights, hyper.noise, X, task, y)

    def _hyperparameters(self, size: int, likelihood: str) -> Hyperparameters:
        return Hyperparameters(
            step_factor(self.scale, self.spread, self.correlation, size),
            root_sds(self.root_scale, size),
            noise_level(self.noise, likelihood),
        )

    def _known_edges(self, num_tasks: int) -> Edges:
        return star(num_tasks)
