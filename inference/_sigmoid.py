"""Gaussian integrals of the logistic function, which EP and prediction both need.

Gauss-Hermite quadrature fails on wide Gaussians. Instead, sigmoid(f) ≈ Σ p_i Φ(s_i f), whose
integrals are closed forms.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.polynomial import chebyshev
from scipy.special import erfcx, ndtr

# A least-squares fit of the error times e^(f/2), so that it holds into the tail.
# The largest absolute error is 5e-6.
_SLOPES = np.array(
    [1.06511022264, 0.761720116059, 0.556063287392, 0.41339622984, 0.313167065472, 0.238197798067]
)
_SHARES = np.array(
    [0.071578720482, 0.332625280148, 0.380993033412, 0.179513723025, 0.033797021673, 0.00149222126]
)


class Tilted(NamedTuple):
    """log Z = log ∫ sigmoid(f) N(f; m, v) df, its slope in m, and minus its second derivative."""

    log_normaliser: Array
    slope: Array
    curvature: Array


def _erfcx_series() -> np.ndarray:
    """Of (1 + x) erfcx(x), as a polynomial in u = (x - 3) / (x + 3). It is good to 1e-11."""

    def function(u: np.ndarray) -> np.ndarray:
        x = 3 * (1 + u) / (1 - u)
        return (1 + x) * erfcx(x)

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(function, 16))


_SERIES = _erfcx_series()


def _erfcx(x: Array) -> Array:
    """For x ≥ 0. JAX's own would take most of a sweep's time."""
    inverse = 1 / ((x + 3) * (x + 1))
    u, total = (x - 3) * (x + 1) * inverse, jnp.zeros_like(x)
    for coefficient in _SERIES[::-1]:
        total = total * u + coefficient
    return total * (x + 3) * inverse


def tilted(mean: Array, variance: Array) -> Tilted:
    # A probit's tail is too thin, so reflect: sigmoid(f) = e^f sigmoid(-f).
    far = mean < -variance / 2
    m = jnp.where(far, -mean - variance, mean)

    inverse_sds = [1 / jnp.sqrt(variance + slope**-2) for slope in _SLOPES]
    # Every term is divided by the widest probit's exponential, which may underflow alone.
    exponent = jnp.where(m < 0, -jnp.square(m * inverse_sds[-1]) / 2, 0)
    mass = first = second = jnp.zeros_like(m)
    for share, inverse_sd in zip(_SHARES, inverse_sds, strict=True):
        z = m * inverse_sd
        bell = share * jnp.exp(-z * z / 2 - exponent)
        tail = bell * _erfcx(jnp.abs(z) / np.sqrt(2)) / 2
        density = bell * inverse_sd / np.sqrt(2 * np.pi)
        mass += jnp.where(m < 0, tail, share - tail)
        first += density
        second += density * z * inverse_sd

    slope = first / mass
    return Tilted(
        jnp.log(mass) + exponent + jnp.where(far, mean + variance / 2, 0),
        jnp.where(far, 1 - slope, slope),
        second / mass + slope**2,
    )


def expected_sigmoid(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The normaliser of `tilted`, in NumPy, for predictions."""
    near = -np.abs(mean)
    far = near < -variance / 2
    m = np.where(far, -near - variance, near)
    mass = sum(
        share * ndtr(m / np.sqrt(variance + slope**-2))
        for share, slope in zip(_SHARES, _SLOPES, strict=True)
    )
    smaller = mass * np.exp(np.where(far, near + variance / 2, 0))
    return np.where(mean > 0, 1 - smaller, smaller)
