"""The baseline that shares no weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taskgrove._core import Array
from taskgrove.datasets._terms import TaskBars
from taskgrove.models._priors import (
    DEFAULT_SPREAD,
    HALF_NORMAL,
    SCALE,
    SPREAD,
    PositivePrior,
    constant,
    field_of,
    standard_normal,
    step_factor,
)
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.mixed import MixedModel


@dataclass(frozen=True, kw_only=True)
class Independent(MixedModel):
    """The model "independent": ridge regression for each task, with one set of penalties.

    w_k ~ N(0, diag(scales²)). Priors are in standardised units.

    It also has the fields of every `MixedModel`, for the noise, shared terms and the likelihood.

    Args:
        scale: The size of the weights. A distribution on the positive numbers, or a fixed number.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
    """

    scale: PositivePrior = SCALE.field(HALF_NORMAL)
    spread: float = SPREAD.field(DEFAULT_SPREAD)

    _traits = Traits(takes_block=True, shares=False)

    def _own_weights(self, hyper: Hyperparameters, X: Any, task: Any, num_tasks: int) -> Array:
        return standard_normal("steps", num_tasks, len(hyper.step_factor)) @ hyper.step_factor.T

    def _hyperpriors(self, size: int, num_tasks: int, bars: TaskBars | None) -> Hyperparameters:
        factor = step_factor(field_of(self, "scale"), self.spread, None, size, bars)
        no_root = constant(np.zeros((size, size)))
        return Hyperparameters(factor, no_root)
