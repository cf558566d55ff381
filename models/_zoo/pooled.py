"""The baseline that shares everything."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taskgrove._core import Array, jnp
from taskgrove.datasets._terms import TaskBars
from taskgrove.models._priors import (
    HALF_NORMAL,
    ROOT_SCALE,
    PositivePrior,
    constant,
    field_of,
    root_factor,
    standard_normal,
)
from taskgrove.models._trees import Edges, star
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.mixed import MixedModel


@dataclass(frozen=True, kw_only=True)
class Pooled(MixedModel):
    """The model "pooled": ridge regression that ignores the task column.

    All tasks have one weight vector. Priors are in standardised units.

    It also has the fields of every `MixedModel`, for the noise, shared terms and the likelihood.

    Args:
        root_scale: The size of the weights. A distribution on the positive numbers, or a fixed
            number.
    """

    root_scale: PositivePrior = ROOT_SCALE.field(HALF_NORMAL)

    _traits = Traits(takes_block=True)

    def _own_weights(self, hyper: Hyperparameters, X: Any, task: Any, num_tasks: int) -> Array:
        root = hyper.root_factor @ standard_normal("root", len(hyper.root_factor))
        return jnp.tile(root, (num_tasks, 1))

    def _hyperpriors(self, size: int, num_tasks: int, bars: TaskBars | None) -> Hyperparameters:
        # Edges of length zero make Λ irrelevant.
        factor = root_factor(field_of(self, "root_scale"), size, bars)
        return Hyperparameters(constant(np.eye(size)), factor)

    def _known_edges(self, num_tasks: int) -> Edges:
        return star(num_tasks, length=0.0)
