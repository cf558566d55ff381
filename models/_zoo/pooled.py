"""The baseline that shares everything."""

from dataclasses import dataclass
from typing import Any

from taskgrove._core import jnp
from taskgrove.datasets._encoding import Block
from taskgrove.models._likelihoods import observe
from taskgrove.models._priors import (
    NOISE,
    NOISE_SPREAD,
    ROOT_SCALE,
    PositivePrior,
    half_normal,
    root_factor,
    standard_normal,
)
from taskgrove.models._trees import Edges, star
from taskgrove.models._zoo.base import Hyperparameters, Model, Traits
from taskgrove.models._zoo.likelihood_fields import CUT_SPACING, DF, DISPERSION
from taskgrove.models._zoo.shared_block import (
    CURVE_SCALE,
    GROUPING_SCALE,
    SHARED_SCALE,
    varying_size,
    with_block,
)


@dataclass(frozen=True, kw_only=True)
class Pooled(Model):
    """The model "pooled": ridge regression that ignores the task column.

    All tasks have one weight vector. Priors are in standardised units.

    Args:
        root_scale: The size of the weights. A distribution on the positive numbers, or a fixed
            number.
        noise: The residual sd of a continuous target.
        noise_spread: How far each task's own residual sd strays from `noise`, as an sd in logs: a
            number, or a distribution to learn it. At 0, all tasks have the same. By default it is
            learned where the tasks clearly differ in noise, and is 0 elsewhere.
        shared_scale: The prior sd of the weights that all tasks share, once their columns are made
            orthonormal. The default is Pareto(2.5, 1).
        curve_scale: How far each curve bends: its root mean square about its line. The default is
            Gamma(0.5, 1).
        grouping_scale: The sd of each grouping's levels. The default is HalfNormal(1).
        dispersion: Under "negative-binomial", θ in the variance μ + μ² / θ. The default is
            LogNormal(1.5, 1.5).
        df: Under "student-t", the degrees of freedom. The default is Gamma(2, 0.1).
        cut_spacing: Under "ordinal", each gap between two cut points, in log odds. The default is
            Gamma(1.5, 0.75).
    """

    root_scale: PositivePrior = ROOT_SCALE.field(half_normal())
    noise: PositivePrior = NOISE.field(half_normal())
    noise_spread: PositivePrior | None = NOISE_SPREAD.field(None)
    shared_scale: PositivePrior | None = SHARED_SCALE.field(None)
    curve_scale: PositivePrior | None = CURVE_SCALE.field(None)
    grouping_scale: PositivePrior | None = GROUPING_SCALE.field(None)
    dispersion: PositivePrior | None = DISPERSION.field(None)
    df: PositivePrior | None = DF.field(None)
    cut_spacing: PositivePrior | None = CUT_SPACING.field(None)

    _traits = Traits(takes_block=True)

    def __call__(
        self,
        X: Any,
        task: Any,
        y: Any = None,
        *,
        num_tasks: int,
        likelihood: str,
        block: Block | None = None,
        **extras: Any,
    ) -> None:
        size = varying_size(X, block)
        hyper = self._hyperparameters(size, num_tasks, likelihood)
        root = hyper.root_factor @ standard_normal("root", size)
        weights, terms = with_block(self, jnp.tile(root, (num_tasks, 1)), block)
        observe(self, weights, hyper.noise, X, task, y, likelihood, terms, **extras)

    def _hyperparameters(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        # Edges of length zero make Λ irrelevant.
        factor = root_factor(self.root_scale, size)
        return Hyperparameters(jnp.eye(size), factor, self._noise(num_tasks, likelihood))

    def _known_edges(self, num_tasks: int) -> Edges:
        return star(num_tasks, length=0.0)
