"""Daumé's domain adaptation model: the weights diffuse down a tree of tasks."""

from dataclasses import dataclass
from typing import Any

import numpyro

from taskgrove.models._likelihoods.observing import observe
from taskgrove.models._priors.matrices import LKJ, CorrelationPrior, InverseWishart
from taskgrove.models._priors.sites import SPREAD
from taskgrove.models._priors.values import PositivePrior
from taskgrove.models._trees.tree import Tree
from taskgrove.models._zoo.base import Hyperparameters, half_normal
from taskgrove.models._zoo.diffusing import Diffusing


@dataclass(frozen=True, kw_only=True)
class WeightDiffusion(Diffusing):
    """The root's weights are Normal, and move by N(0, t Λ) along an edge of length t.

    Args:
        scale: How far tasks differ. A distribution on the positive numbers, or a fixed number.
        root_scale: The size of the weights at the root.
        noise: The residual sd of a continuous target.
        noise_spread: How far each task's own residual sd strays from `noise`, as an sd in logs: a
            number, or a distribution to learn it. At 0, all tasks have the same.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
        correlation: The prior on Λ's correlations, or None for a diagonal Λ.
        covariance: An `InverseWishart` prior on Λ, in place of `scale`, `spread` and `LKJ`. The
            root is then N(0, root_scale² Λ).
        tree: A known tree, or its Newick text. By default it is drawn from the coalescent.
        inputs: "joint" if the tasks' inputs diffuse on the same tree, or "tree" to take the tree
            from the inputs alone.
    """

    scale: PositivePrior = half_normal()
    root_scale: PositivePrior = half_normal()
    noise: PositivePrior = half_normal()
    noise_spread: PositivePrior = 0.0
    spread: float = SPREAD
    correlation: CorrelationPrior = LKJ()
    covariance: InverseWishart | None = None
    tree: Tree | str | None = None
    inputs: str | None = None

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        hyper = self._hyperparameters(X.shape[1], num_tasks, likelihood)
        weights = numpyro.deterministic("weights", self._diffuse(hyper, X, task, num_tasks))
        observe(weights, hyper.noise, X, task, y)

    def _hyperparameters(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        return Hyperparameters(*self._factors(size), self._noise(num_tasks, likelihood))
