"""Gaussian integrals of the logistic function, which EP and prediction both need.

Gauss-Hermite quadrature fails on wide Gaussians. Instead, sigmoid(f) ≈ Σ p_i Φ(s_i f), whose
integrals are closed forms.
"""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx, factorial

from taskgrove._core import numba_kernel
from taskgrove.datasets._glm.quadrature import Expansion

# A least-squares fit of the error times e^(f/2), so that it holds into the tail.
# The largest absolute error is 5e-6.
_SLOPES = np.array(
    [1.06511022264, 0.761720116059, 0.556063287392, 0.41339622984, 0.313167065472, 0.238197798067]
)
_SHARES = np.array(
    [0.071578720482, 0.332625280148, 0.380993033412, 0.179513723025, 0.033797021673, 0.00149222126]
)


def _erfcx_series() -> np.ndarray:
    """Of (1 + x) erfcx(x), as a polynomial in u = (x - 3) / (x + 3). It is good to 1e-11."""

    def function(u: Any) -> Any:
        x = 3 * (1 + u) / (1 - u)
        return (1 + x) * erfcx(x)

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(function, 16))[::-1].copy()


_ERFCX = _erfcx_series()
_EXP = 1 / factorial(np.arange(11, -1, -1))


def _probit(m: Any, exponent: Any, inverse_sd: Any, share: float) -> tuple:
    """Return one probit's integral, its slope and minus its curvature, each over e^exponent.

    It is all arithmetic, so that the loop is vectorised. With library calls for exp and erfcx, a
    sweep would take twice as long.
    """
    z = m * inverse_sd
    power = -z * z / 2 - exponent
    small = power * (power > -64) / 128
    bell = 0.0
    for i in range(len(_EXP)):
        bell = bell * small + _EXP[i]
    for _ in range(7):
        bell = bell * bell
    bell = share * bell * (power > -64)

    x = abs(z) * 0.5**0.5
    scaled = 0.0
    inverse = 1 / ((x + 3) * (x + 1))
    u = (x - 3) * (x + 1) * inverse
    for i in range(len(_ERFCX)):
        scaled = scaled * u + _ERFCX[i]
    tail = bell * scaled * (x + 3) * inverse / 2
    density = bell * inverse_sd * (2 * np.pi) ** -0.5
    return tail + (m >= 0) * (share - 2 * tail), density, density * z * inverse_sd


_one_probit = numba_kernel(_probit, inline="always")


@numba_kernel
def _add_probits(
    m: np.ndarray, variance: np.ndarray, exponent: np.ndarray, sums: np.ndarray
) -> None:
    for term in range(len(_SHARES)):
        share = _SHARES[term]
        width = _SLOPES[term] ** -2
        for i in range(len(m)):
            inverse_sd = 1 / np.sqrt(variance[i] + width)
            mass, first, second = _one_probit(m[i], exponent[i], inverse_sd, share)
            sums[0, i] += mass
            sums[1, i] += first
            sums[2, i] += second


def tilted_sigmoid(mean: np.ndarray, variance: np.ndarray) -> Expansion:
    """Expand log ∫ sigmoid(f) N(f; mean, variance) df in the mean.

    The smaller of the two classes' chances is integrated, and the larger is 1 less that. So the
    larger keeps its digits too, which a billion failures beside a few successes need.
    """
    value, slope, curvature = _of_rarer_class(-np.abs(mean), variance)
    chance = np.exp(value)
    odds = chance / (1 - chance)
    is_larger = mean > 0
    return Expansion(
        np.where(is_larger, np.log1p(-chance), value),
        np.where(is_larger, odds * slope, slope),
        np.where(is_larger, odds * (slope**2 * (1 + odds) - curvature), curvature),
    )


def _of_rarer_class(mean: np.ndarray, variance: np.ndarray) -> Expansion:
    """Return `tilted_sigmoid` for a mean of 0 or less."""
    # A probit's tail is too thin, so reflect: sigmoid(f) = e^f sigmoid(-f).
    far = mean < -variance / 2
    m = np.where(far, -mean - variance, mean)
    # Every term is divided by the widest probit's exponential, which may underflow alone.
    exponent = np.square(np.minimum(m, 0)) / (variance + _SLOPES[-1] ** -2) / -2
    sums = np.zeros((3, *m.shape))
    flat = [np.array(each, float).ravel() for each in (m, variance, exponent)]
    _add_probits(*flat, sums.reshape(3, -1))
    mass, first, second = sums

    slope = first / mass
    return Expansion(
        np.log(mass) + exponent + far * (mean + variance / 2),
        np.where(far, 1 - slope, slope),
        second / mass + slope**2,
    )
