"""Yu, Tresp and Schwaighofer's model: every task strays from one shared mean."""

from dataclasses import dataclass
from typing import Any

from taskgrove._core import Array
from taskgrove.models._priors import WIDE_ROOT_SCALE, PositivePrior, standard_normal
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.diffusing import Correlated
from taskgrove.models._zoo.mixed import MixedModel


@dataclass(frozen=True, kw_only=True)
class LinearMultitask(MixedModel, Correlated):
    """The model "yu": every task strays from one shared mean.

    w_k ~ N(root, Λ), which is `WeightDiffusion` on a star tree, with the same priors. They are in
    standardised units.

    It also has the fields of every `MixedModel`, for the noise, shared terms and the likelihood.

    Args:
        scale: How far tasks differ. A distribution on the positive numbers, or a fixed number.
        root_scale: The size of the weights that the tasks have in common. The default is
            Pareto(2.5, 1), but HalfNormal(1) for over 16 weights that vary, and beside
            `covariance`.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
        correlation: The prior on Λ's correlations, or None for a diagonal Λ.
        covariance: An `InverseWishart` prior on Λ, in place of `scale`, `spread` and `LKJ`. The
            root is then N(0, root_scale² Λ).
    """

    root_scale: PositivePrior | None = WIDE_ROOT_SCALE.field(None)

    _traits = Traits(takes_block=True, has_common_weights=True)

    def _own_weights(self, hyper: Hyperparameters, X: Any, task: Any, num_tasks: int) -> Array:
        size = len(hyper.step_factor)
        root = hyper.root_factor @ standard_normal("root", size)
        return root + standard_normal("steps", num_tasks, size) @ hyper.step_factor.T
