"""Yu, Tresp and Schwaighofer's model: every task strays from one shared mean."""

from dataclasses import dataclass
from typing import Any

from taskgrove._core import Array
from taskgrove.models._priors import (
    CORRELATION,
    COVARIANCE,
    DEFAULT_SPREAD,
    HALF_NORMAL,
    LKJ,
    NOISE,
    NOISE_SPREAD,
    SCALE,
    SPREAD,
    WIDE_ROOT_SCALE,
    CorrelationPrior,
    InverseWishart,
    PositivePrior,
    standard_normal,
)
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.diffusing import Correlated
from taskgrove.models._zoo.mixed import MixedModel


@dataclass(frozen=True, kw_only=True)
class LinearMultitask(MixedModel, Correlated):
    """The model "yu": every task strays from one shared mean.

    w_k ~ N(root, Λ), which is `WeightDiffusion` on a star tree, with the same priors. They are in
    standardised units.

    It also has the fields of every `MixedModel`, for shared terms and the likelihood.

    Args:
        scale: How far tasks differ. A distribution on the positive numbers, or a fixed number.
        root_scale: The size of the weights that the tasks have in common. The default is
            Pareto(2.5, 1), but HalfNormal(1) for over 16 weights that vary, and beside
            `covariance`.
        noise: The residual sd of a continuous target.
        noise_spread: How far each task's own residual sd strays from `noise`, as an sd in logs: a
            number, or a distribution to learn it. At 0, all tasks have the same. By default it is
            learned where the tasks clearly differ in noise, and is 0 elsewhere.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
        correlation: The prior on Λ's correlations, or None for a diagonal Λ.
        covariance: An `InverseWishart` prior on Λ, in place of `scale`, `spread` and `LKJ`. The
            root is then N(0, root_scale² Λ).
    """

    scale: PositivePrior = SCALE.field(HALF_NORMAL)
    root_scale: PositivePrior | None = WIDE_ROOT_SCALE.field(None)
    noise: PositivePrior = NOISE.field(HALF_NORMAL)
    noise_spread: PositivePrior | None = NOISE_SPREAD.field(None)
    spread: float = SPREAD.field(DEFAULT_SPREAD)
    correlation: CorrelationPrior = CORRELATION.field(LKJ())
    covariance: InverseWishart | None = COVARIANCE.field(None)

    _traits = Traits(takes_block=True, has_common_weights=True)

    def _own_weights(self, hyper: Hyperparameters, X: Any, task: Any, num_tasks: int) -> Array:
        size = len(hyper.step_factor)
        root = hyper.root_factor @ standard_normal("root", size)
        return root + standard_normal("steps", num_tasks, size) @ hyper.step_factor.T

    def _hyperpriors(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        return Hyperparameters(*self._factors(size, num_tasks), self._noise(num_tasks, likelihood))
