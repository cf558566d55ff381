"""What a task's site on its weights says about their log sds s, when w ~ N(0, e^s R e^s)."""

from typing import NamedTuple

from taskgrove._core import Array, Float, jax, jnp
from taskgrove.inference._gaussian.messages import Gaussian, Site, condition


class GivenScale(NamedTuple):
    """One task's posterior at one s."""

    weights: Gaussian
    scatter: Float[Array, "D D"]  # E[z z'], for z = w e^-s
    log_evidence: Float[Array, ""]
    slope: Float[Array, " D"]  # of the log evidence, in s
    fisher: Float[Array, "D D"]
    curvature: Float[Array, " D"]  # minus the second derivatives; exact if all is diagonal


def given_scale(site: Site, log_sds: Array, weight_factor: Array) -> GivenScale:
    """Integrate the weights out at one s. Their mode alone would drive s to minus infinity."""
    sds = jnp.exp(log_sds)
    posterior, log_evidence = condition(site, sds[:, None] * weight_factor)
    root = posterior.factor @ weight_factor.T
    mean = posterior.offset @ root
    covariance = root.T @ root

    # In terms of z, whose prior is R, and with P = (R + J⁻¹)⁻¹:
    prior = weight_factor @ weight_factor.T
    inverse = jax.scipy.linalg.cho_solve((weight_factor, True), jnp.eye(len(sds)))
    shrinkage = jnp.eye(len(sds)) - covariance @ inverse  # R P
    slope = mean * (inverse @ mean) - jnp.diagonal(shrinkage)
    fisher = shrinkage * shrinkage.T + (inverse @ shrinkage) * (prior - covariance)
    return GivenScale(
        Gaussian(sds * mean, sds[:, None] * covariance * sds),
        covariance + jnp.outer(mean, mean),
        log_evidence,
        slope,
        fisher,
        jnp.diagonal(fisher) + 2 * slope * (2 * jnp.diagonal(shrinkage) - 1),
    )


def expansion(given: GivenScale, log_sds: Array) -> Site:
    """Return the second-order site on s.

    Its curvature is Fisher's, which is never negative, stretched towards the observed one.
    """
    expected = jnp.maximum(jnp.diagonal(given.fisher), 1e-12)
    stretch = jnp.sqrt(jnp.maximum(given.curvature / expected, 0.25))
    precision = stretch[:, None] * given.fisher * stretch
    return Site(precision, given.slope + precision @ log_sds)


def about(sites: Site, levels: Array) -> Site:
    """Turn sites on s into sites on s - log(levels), up to a constant."""
    return Site(sites.precision, sites.shift - sites.precision @ jnp.log(levels))
