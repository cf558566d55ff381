"""The lines that the models share: the priors on how tasks differ, and on what they share."""

import math

import numpy as np

from taskgrove._core import Array, dist, numpyro
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.models._priors.matrices import CorrelationPrior, InverseWishart, sized, unit_diagonal
from taskgrove.models._priors.prior import closed_form
from taskgrove.models._priors.quantities import Quantity, Variable, constant, exp, scaled_rows, sqrt
from taskgrove.models._priors.values import PositivePrior

# Tasks usually differ far more in level than in slope.
_INTERCEPT_SPREAD = 4.0
_ROOT_INTERCEPT_VARIANCE = 10.0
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


def straying_sds(spread: float, size: int) -> np.ndarray:
    """Return how far the log of each weight's own number strays from the shared one's."""
    return spread * _for_the_intercept(_INTERCEPT_SPREAD, size)


def straying(name: str, prior: PositivePrior, spread: float, size: int) -> Quantity:
    """Declare a number for each weight, s_j = s · exp(spread · z_j), around one shared s."""
    offsets = Variable(name=f"{name}_offsets", prior=_OFFSET, shape=(size,))
    sds = constant(straying_sds(spread, size))
    return (exp(sds * offsets) * positive(name, prior)).named(f"{name}s")


def step_factor(
    scale: PositivePrior, spread: float, correlation: CorrelationPrior, size: int
) -> Quantity:
    """Declare the Cholesky factor of Λ = diag(scales) · C · diag(scales)."""
    scales = straying("scale", scale, spread, size)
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


def root_factor(root_scale: PositivePrior, size: int) -> Quantity:
    """Declare the factor of the root's covariance, which is diagonal."""
    multiples = np.diag(_for_the_intercept(math.sqrt(_ROOT_INTERCEPT_VARIANCE), size))
    return positive("root_scale", root_scale) * constant(multiples)
