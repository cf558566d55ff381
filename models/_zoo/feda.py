"""Daumé's frustratingly easy domain adaptation: a shared and an own copy of every feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taskgrove._core import Array
from taskgrove.datasets._terms import TaskBars
from taskgrove.models._priors import (
    HALF_NORMAL,
    SCALE,
    PositivePrior,
    constant,
    field_of,
    positive,
    standard_normal,
)
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.mixed import MixedModel


@dataclass(frozen=True, kw_only=True)
class FEDA(MixedModel):
    """The model "feda": a shared and an own copy of every weight, under one ridge penalty.

    w_k = shared + own_k, with every entry of both N(0, scale²). Priors are in standardised units.

    It also has the fields of every `MixedModel`, for the noise, shared terms and the likelihood.

    Args:
        scale: The size of both parts. A distribution on the positive numbers, or a fixed number.
    """

    scale: PositivePrior = SCALE.field(HALF_NORMAL)

    _traits = Traits(takes_block=True, has_common_weights=True)

    def _own_weights(self, hyper: Hyperparameters, X: Any, task: Any, num_tasks: int) -> Array:
        size = len(hyper.step_factor)
        root = hyper.root_factor @ standard_normal("root", size)
        return root + standard_normal("steps", num_tasks, size) @ hyper.step_factor.T

    def _hyperpriors(self, size: int, num_tasks: int, bars: TaskBars | None) -> Hyperparameters:
        scale = positive("scale", field_of(self, "scale"))
        root = np.eye(size) if bars is None else np.array(bars.root)
        return Hyperparameters(scale * constant(np.eye(size)), scale * constant(root))
