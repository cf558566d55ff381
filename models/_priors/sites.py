"""How a model's fields become NumPyro sites."""

import math

from jaxtyping import Float

from taskgrove._core import Array, InputError, dist, is_distribution, jnp, numpyro
from taskgrove.models._priors.matrices import (
    CorrelationPrior,
    InverseWishart,
    correlation_distribution,
    sized,
    unit_diagonal,
)
from taskgrove.models._priors.values import InUnits, PositivePrior

# Tasks usually differ far more in level than in slope.
_INTERCEPT_SPREAD = 4.0
_ROOT_INTERCEPT_VARIANCE = 10.0


def positive(name: str, prior: PositivePrior) -> Array:
    if isinstance(prior, InUnits):
        raise InputError(
            f"The prior on {name} is in_units, but called directly a model sees only standardised "
            "rows. Use taskgrove.fit, or divide the prior by the target's sd."
        )
    if is_distribution(prior):
        return numpyro.sample(name, prior)
    return numpyro.deterministic(name, jnp.asarray(prior))


def standard_normal(name: str, *shape: int) -> Array:
    return numpyro.sample(name, dist.Normal().expand(shape).to_event(len(shape)))


def correlation_factor(name: str, prior: CorrelationPrior, size: int) -> Float[Array, "D D"]:
    if prior is None or size == 1:
        return jnp.eye(size)
    return jnp.linalg.cholesky(numpyro.sample(name, correlation_distribution(prior, size)))


def straying(name: str, prior: PositivePrior, spread: float, size: int) -> Float[Array, " D"]:
    """One positive number for each weight, whose logs stray by `spread` from a shared one's."""
    sds = spread * jnp.ones(size).at[0].set(_INTERCEPT_SPREAD)
    # The hyperbolic secant, with an sd of 1: its tails let a few weights vary far more than the
    # rest, without loosening them all.
    offset = dist.SoftLaplace(0.0, 2 / math.pi)
    offsets = numpyro.sample(f"{name}_offsets", offset.expand([size]).to_event(1))
    return numpyro.deterministic(f"{name}s", positive(name, prior) * jnp.exp(sds * offsets))


def step_factor(
    scale: PositivePrior, spread: float, correlation: CorrelationPrior, size: int
) -> Float[Array, "D D"]:
    """The Cholesky factor of Λ = diag(scales) · C · diag(scales)."""
    scales = straying("scale", scale, spread, size)
    return scales[:, None] * correlation_factor("correlation", correlation, size)


def wishart_factor(prior: InverseWishart, size: int, diagonal: bool) -> Float[Array, "D D"]:
    """The Cholesky factor of Λ ~ inverse-Wishart, or of that matrix's diagonal alone."""
    df = sized(prior, size).df
    scale = positive("scale", prior.scale)
    assert df is not None
    if diagonal or size == 1:
        marginal = dist.InverseGamma((df - size + 1) / 2, 0.5, validate_args=False)
        matrix = jnp.diag(numpyro.sample("variances", marginal.expand([size]).to_event(1)))
    else:
        wishart = dist.InverseWishart(df, scale_tril=jnp.eye(size), validate_args=False)
        matrix = numpyro.sample("covariance", wishart)
        numpyro.deterministic("correlation", unit_diagonal(matrix))
    numpyro.deterministic("scales", scale * jnp.sqrt(jnp.diagonal(matrix)))
    return scale * jnp.linalg.cholesky(matrix)


def root_factor(root_scale: PositivePrior, size: int) -> Float[Array, "D D"]:
    multiples = jnp.ones(size).at[0].set(math.sqrt(_ROOT_INTERCEPT_VARIANCE))
    return jnp.diag(positive("root_scale", root_scale) * multiples)
