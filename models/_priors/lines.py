"""The lines that the models share: the priors on how tasks differ, and on what they share."""

import math

import numpy as np

from taskgrove._core import Array, dist, numpyro
from taskgrove.datasets._terms import INTERCEPT, ROOT_INTERCEPT_SD, TaskBars
from taskgrove.models._priors.matrices import CorrelationPrior, InverseWishart, sized, unit_diagonal
from taskgrove.models._priors.prior import closed_form
from taskgrove.models._priors.quantities import (
    Quantity,
    Variable,
    constant,
    exp,
    gathered,
    scaled_rows,
    sqrt,
)
from taskgrove.models._priors.values import PositivePrior

# Tasks usually differ far more in level than in slope.
_INTERCEPT_SPREAD = 4.0
# The hyperbolic secant, with an sd of 1. Its tails let a few weights vary far more than the rest,
# without loosening them all.
_OFFSET = closed_form("SoftLaplace", 0, 2 / math.pi)


def positive(name: str, prior: PositivePrior, *shape: int) -> Variable:
    """Declare positive numbers, which are each drawn from this prior or fixed at it."""
    return Variable(name=name, prior=prior, shape=shape)


def standard_normal(name: str, *shape: int) -> Array:
    """Draw an array of standard normal numbers in a NumPyro model."""
    return numpyro.sample(name, dist.Normal().expand(shape).to_event(len(shape)))


def _for_the_intercept(multiple: float, size: int) -> np.ndarray:
    return np.where(np.arange(size) == INTERCEPT, multiple, 1.0)


def correlation_factor(name: str, prior: CorrelationPrior, size: int) -> Quantity:
    """Declare the Cholesky factor of a correlation matrix."""
    if prior is None or size == 1:
        return constant(np.eye(size))
    return Variable(name=name, prior=sized(prior, size), shape=(size, size))


def _correlation_of_bars(prior: CorrelationPrior, bars: TaskBars) -> Quantity:
    """Declare the factor of a block diagonal correlation matrix, which has a block for each bar."""
    size = len(bars.owners)
    if prior is None or len(bars.members) in (1, size):
        return correlation_factor("correlation", prior if bars.together.all() else None, size)
    parts = [constant(0.0)]
    places = np.zeros((size, size), int)  # of each entry, among those of the parts
    for number, members in enumerate(bars.members):
        count = len(members)
        parts.append(correlation_factor(f"correlation_{number}", prior, count))
        places[np.ix_(members, members)] = places.max() + 1 + np.arange(count**2).reshape(count, -1)
    return gathered(parts, places).named("correlation", lambda lower: lower @ lower.T)


def straying_sds(spread: float, size: int, bars: TaskBars | None = None) -> np.ndarray:
    """Return how far the log of each weight's own number strays from the shared one's."""
    if bars is None:
        return spread * _for_the_intercept(_INTERCEPT_SPREAD, size)
    return spread * np.where(bars.has_level, _INTERCEPT_SPREAD, 1.0)


def straying(
    name: str, prior: PositivePrior, spread: float, size: int, bars: TaskBars | None = None
) -> Quantity:
    """Declare a number for each weight, s_j = s · exp(spread · z_j), around one shared s."""
    offsets = Variable(name=f"{name}_offsets", prior=_OFFSET, shape=(size,))
    sds = constant(straying_sds(spread, size, bars))
    return (exp(sds * offsets) * positive(name, prior)).named(f"{name}s")


def step_factor(
    scale: PositivePrior,
    spread: float,
    correlation: CorrelationPrior,
    size: int,
    bars: TaskBars | None = None,
) -> Quantity:
    """Declare the Cholesky factor of Λ = diag(scales) · C · diag(scales)."""
    scales = straying("scale", scale, spread, size, bars)
    if bars is not None:
        return scaled_rows(scales, _correlation_of_bars(correlation, bars))
    return scaled_rows(scales, correlation_factor("correlation", correlation, size))


def wishart_factor(prior: InverseWishart, size: int, diagonal: bool) -> Quantity:
    """Declare the Cholesky factor of Λ ~ inverse-Wishart, or of that matrix's diagonal alone."""
    prior = sized(prior, size)
    if diagonal or size == 1:
        assert prior.df is not None
        marginal = closed_form("InverseGamma", (prior.df - size + 1) / 2, 0.5)
        variances = Variable(name="variances", prior=marginal, shape=(size,), first=1.0)
        factor = scaled_rows(sqrt(variances), constant(np.eye(size)))
    else:
        factor = Variable(name="covariance", prior=prior, shape=(size, size))
        factor = factor.named("correlation", lambda lower: unit_diagonal(lower @ lower.T))
    factor = positive("scale", prior.scale) * factor
    return factor.named("scales", lambda lower: (lower**2).sum(1) ** 0.5)


def root_factor(root_scale: PositivePrior, size: int, bars: TaskBars | None = None) -> Quantity:
    """Declare the factor of the root's covariance, which is diagonal unless the `bars` give it."""
    diagonal = np.diag(_for_the_intercept(ROOT_INTERCEPT_SD, size))
    multiples = diagonal if bars is None else np.array(bars.root)
    return positive("root_scale", root_scale) * constant(multiples)
