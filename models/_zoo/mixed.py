"""What the mixed models share: a block of terms beside the tasks' weights, and any likelihood."""

from dataclasses import dataclass
from typing import Any

from taskgrove._core import Array, Float
from taskgrove.datasets._families import family_named
from taskgrove.datasets._series import PART
from taskgrove.datasets._terms import Block, TaskBars
from taskgrove.models._likelihoods import observe
from taskgrove.models._priors import (
    AUTOCORRELATION,
    BLOCK_SCALE,
    LKJ,
    CorrelationPrior,
    PositivePrior,
    Spec,
    between,
    closed_form,
)
from taskgrove.models._zoo.base import Generative, Hyperparameters, hyperparameters_of
from taskgrove.models._zoo.shared_block import (
    CURVE_SCALE,
    GROUPING_CORRELATION,
    GROUPING_SCALE,
    SHARED_SCALE,
    varying_size,
    with_block,
)

_AUTOCORRELATION = Spec(
    AUTOCORRELATION,
    "how far a residual lasts to the next step",
    part=PART,
    usual=closed_form("Uniform", -1, 1),
)


def _parameter_of(name: str) -> Any:
    """Declare the field by which users set the prior on a family's own parameter."""
    family = family_named(name)
    usual = closed_form(*family.prior)
    return Spec(BLOCK_SCALE, family.meaning, part=family.field, usual=usual).field(None)


def _further_of(name: str) -> Any:
    """Likewise for its second parameter, which has bounds."""
    (each,) = family_named(name).further
    usual = closed_form(*each.prior)
    return Spec(between(*each.bounds), each.meaning, part=each.field, usual=usual).field(None)


@dataclass(frozen=True, kw_only=True)
class MixedModel(Generative):
    """The further fields of "weight-diffusion", "yu", "independent", "pooled" and "feda".

    But for the correlations, each takes a distribution on the positive numbers, or a number that
    fixes the value.

    Args:
        noise: The residual sd of a continuous target.
        noise_spread: How far each task's own residual sd strays from `noise`, as an sd in logs. At
            0, all tasks have the same. By default it is learned where the tasks clearly differ in
            noise, and is 0 elsewhere.
        shared_scale: The prior sd of the weights that all tasks share, once their columns are made
            orthonormal. The default is Pareto(2.5, 1).
        curve_scale: How far each curve bends: its root mean square about its line. The default is
            Gamma(0.5, 1).
        grouping_scale: The sd of each grouping's levels, and of each of their slopes. The default
            is HalfNormal(1).
        grouping_correlation: The prior on the correlations among a level's intercept and slopes,
            or None for none. For Q of them the default is LKJ(1 + Q).
        dispersion: Under "negative-binomial", θ in the variance μ + μ² / θ. The default is
            LogNormal(1.5, 1.5).
        df: Under "student-t", the degrees of freedom. The default is Gamma(2, 0.1).
        cut_spacing: Under "ordinal", each gap between two cut points, in log odds. The default is
            Gamma(1.5, 0.75).
        shape: Under "gamma" and "weibull", the shape. The default is LogNormal(0.5, 2).
        sigma: Under "lognormal", the residual sd of log y. The default is LogNormal(-0.5, 2).
        precision: Under "beta" and "beta-binomial", the sum of the beta's two shapes. The default
            is LogNormal(3, 2.5).
        phi: φ in the variance μ (1 + φ) of "negative-binomial-1", and φ μ^p of "tweedie". The
            default is LogNormal(0, 5).
        power: Under "tweedie", p, which lies between 1 and 2. The default is Uniform(1.01, 1.99).
        autocorrelation: Under a formula's ar(), the correlation ρ of residuals one step apart. The
            default is Uniform(-1, 1), or Uniform(0, 1) where the times are not whole steps apart.
    """

    shared_scale: PositivePrior | None = SHARED_SCALE.field(None)
    curve_scale: PositivePrior | None = CURVE_SCALE.field(None)
    grouping_scale: PositivePrior | None = GROUPING_SCALE.field(None)
    grouping_correlation: CorrelationPrior = GROUPING_CORRELATION.field(LKJ())
    dispersion: PositivePrior | None = _parameter_of("negative-binomial")
    df: PositivePrior | None = _parameter_of("student-t")
    cut_spacing: PositivePrior | None = _parameter_of("ordinal")
    shape: PositivePrior | None = _parameter_of("gamma")
    sigma: PositivePrior | None = _parameter_of("lognormal")
    precision: PositivePrior | None = _parameter_of("beta")
    phi: PositivePrior | None = _parameter_of("tweedie")
    power: PositivePrior | None = _further_of("tweedie")
    autocorrelation: PositivePrior | None = _AUTOCORRELATION.field(None)

    def __call__(
        self,
        X: Any,
        task: Any,
        y: Any = None,
        *,
        num_tasks: int,
        likelihood: str,
        block: Block | None = None,
        bars: TaskBars | None = None,
        **extras: Any,
    ) -> None:
        hyper = hyperparameters_of(self, varying_size(X, block), num_tasks, likelihood, bars)
        weights, terms = with_block(self, self._own_weights(hyper, X, task, num_tasks), block)
        observe(self, weights, hyper.noise, X, task, y, likelihood, terms, **extras)

    def _own_weights(
        self, hyper: Hyperparameters, X: Any, task: Any, num_tasks: int
    ) -> Float[Array, "K D"]:
        """Draw the weights that vary by task. This is where the mixed models differ."""
        raise NotImplementedError
