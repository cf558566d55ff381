"""Yu, Tresp and Schwaighofer's model: every task strays from one shared mean."""

from dataclasses import dataclass
from typing import Any

from taskgrove.datasets._encoding import Block
from taskgrove.models._likelihoods import observe
from taskgrove.models._priors import (
    CORRELATION,
    COVARIANCE,
    DEFAULT_SPREAD,
    LKJ,
    NOISE,
    NOISE_SPREAD,
    SCALE,
    SPREAD,
    WIDE_ROOT_SCALE,
    CorrelationPrior,
    InverseWishart,
    PositivePrior,
    half_normal,
    standard_normal,
)
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.diffusing import Correlated
from taskgrove.models._zoo.likelihood_fields import CUT_SPACING, DF, DISPERSION
from taskgrove.models._zoo.shared_block import (
    CURVE_SCALE,
    GROUPING_SCALE,
    SHARED_SCALE,
    varying_size,
    with_block,
)


@dataclass(frozen=True, kw_only=True)
class LinearMultitask(Correlated):
    """The model "yu": every task strays from one shared mean.

    w_k ~ N(root, Λ), which is `WeightDiffusion` on a star tree, with the same priors. They are in
    standardised units.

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

    scale: PositivePrior = SCALE.field(half_normal())
    root_scale: PositivePrior | None = WIDE_ROOT_SCALE.field(None)
    noise: PositivePrior = NOISE.field(half_normal())
    noise_spread: PositivePrior | None = NOISE_SPREAD.field(None)
    spread: float = SPREAD.field(DEFAULT_SPREAD)
    correlation: CorrelationPrior = CORRELATION.field(LKJ())
    covariance: InverseWishart | None = COVARIANCE.field(None)
    shared_scale: PositivePrior | None = SHARED_SCALE.field(None)
    curve_scale: PositivePrior | None = CURVE_SCALE.field(None)
    grouping_scale: PositivePrior | None = GROUPING_SCALE.field(None)
    dispersion: PositivePrior | None = DISPERSION.field(None)
    df: PositivePrior | None = DF.field(None)
    cut_spacing: PositivePrior | None = CUT_SPACING.field(None)

    _traits = Traits(takes_block=True, has_common_weights=True)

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
        steps = standard_normal("steps", num_tasks, size) @ hyper.step_factor.T
        weights, terms = with_block(self, root + steps, block)
        observe(self, weights, hyper.noise, X, task, y, likelihood, terms, **extras)

    def _hyperparameters(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        return Hyperparameters(*self._factors(size, num_tasks), self._noise(num_tasks, likelihood))
