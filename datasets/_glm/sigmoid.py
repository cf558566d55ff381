"""Gaussian integrals of the logistic function, which EP and prediction both need.

Gauss-Hermite quadrature fails on wide Gaussians. Instead, sigmoid(f) ≈ Σ p_i Φ(s_i f), whose
integrals are closed forms.
"""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx, factorial

from taskgrove._core import bare_kernel, for_kernels, inlined
from taskgrove.datasets._glm.quadrature import Expansion

# A least-squares fit of the error times e^(f/2), so that it holds into the tail.
# The largest absolute error is 5e-6.
_SLOPES = np.array(
    [1.06511022264, 0.761720116059, 0.556063287392, 0.41339622984, 0.313167065472, 0.238197798067]
)
_SHARES = np.array(
    [0.071578720482, 0.332625280148, 0.380993033412, 0.179513723025, 0.033797021673, 0.00149222126]
)
_WIDTHS = _SLOPES**-2  # the variances of those probits


def _erfcx_series() -> np.ndarray:
    """Of (1 + x) erfcx(x), as a polynomial in u = (x - 3) / (x + 3). It is good to 1e-10."""

    def function(u: Any) -> Any:
        x = 3 * (1 + u) / (1 - u)
        return (1 + x) * erfcx(x)

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(function, 15))[::-1]


_ERFCX = tuple(_erfcx_series())
_EXP = tuple(1 / factorial(np.arange(11, -1, -1)))


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Evaluate it as four polynomials in x⁴, since each of Horner's steps waits for the last."""
    square = x * x
    fourth = square * square
    a, b, c, d = coefficients[0], coefficients[1], coefficients[2], coefficients[3]
    for i in range(1, len(coefficients) // 4):
        a = a * fourth + coefficients[4 * i]
        b = b * fourth + coefficients[4 * i + 1]
        c = c * fourth + coefficients[4 * i + 2]
        d = d * fourth + coefficients[4 * i + 3]
    return (a * x + b) * square + (c * x + d)


@inlined
def _exp(x: float) -> float:
    """Return e^x for an x of 0 or less, or 0 where that is under e^−64.

    It is all arithmetic, as is erfcx below, so that the loops are vectorised.
    """
    found = _polynomial(_EXP, max(x, -64.0) / 128)
    for _ in range(7):
        found = found * found
    return found * (x > -64)


@inlined
def _add_probit(
    term: int, m: np.ndarray, variance: np.ndarray, exponent: np.ndarray, sums: np.ndarray
) -> None:
    """Add one probit's integral, its slope and minus its curvature, each over e^exponent."""
    share, width = _SHARES[term], _WIDTHS[term]
    for i in range(len(m)):
        inverse_sd = 1 / np.sqrt(variance[i] + width)
        z = m[i] * inverse_sd
        bell = share * _exp(-z * z / 2 - exponent[i])
        x = abs(z) * 0.5**0.5
        inverse = 1 / ((x + 3) * (x + 1))
        tail = bell * _polynomial(_ERFCX, (x - 3) * (x + 1) * inverse) * (x + 3) * inverse / 2
        density = bell * inverse_sd * (2 * np.pi) ** -0.5
        sums[0, i] += tail + (m[i] >= 0) * (share - 2 * tail)
        sums[1, i] += density
        sums[2, i] += density * z * inverse_sd


@bare_kernel
def _tilt(mean: np.ndarray, variance: np.ndarray, work: np.ndarray, found: np.ndarray) -> None:
    m, exponent = work[0], work[1]
    for i in range(len(mean)):
        # A probit's tail is too thin, so far out reflect: sigmoid(f) = e^f sigmoid(−f).
        m[i] = max(-abs(mean[i]), abs(mean[i]) - variance[i])
        # Every term is divided by the widest probit's exponential, which may underflow alone.
        exponent[i] = min(m[i], 0.0) ** 2 / (variance[i] + _WIDTHS[-1]) / -2
    for term in range(len(_SHARES)):
        _add_probit(term, m, variance, exponent, found)
    for i in range(len(mean)):
        slope = found[1, i] / found[0, i]
        curvature = found[2, i] / found[0, i] + slope * slope
        of_reflection = min(variance[i] / 2 - abs(mean[i]), 0.0)
        slope = 1 - slope if of_reflection < 0 else slope
        exponent[i] += of_reflection
        chance = found[0, i] * _exp(exponent[i])
        odds = chance / (1 - chance)
        is_larger = mean[i] > 0
        found[0, i] = 1 - chance if is_larger else found[0, i]
        found[1, i] = odds * slope if is_larger else slope
        found[2, i] = odds * (slope * slope * (1 + odds) - curvature) if is_larger else curvature
        # Where 1 − chance would lose the chance's digits, its log is −chance.
        is_slight = is_larger & (chance < 1e-8)
        found[0, i] = 1.0 if is_slight else found[0, i]
        exponent[i] = -chance * is_slight if is_larger else exponent[i]
    for i in range(len(mean)):
        found[0, i] = np.log(found[0, i]) + exponent[i]


def tilted_sigmoid(mean: np.ndarray, variance: np.ndarray) -> Expansion:
    """Expand log ∫ sigmoid(f) N(f; mean, variance) df in the mean.

    The smaller of the two classes' chances is integrated, and the larger is 1 less that. So the
    larger keeps its digits too, which a billion failures beside a few successes need.
    """
    if np.shape(mean) != np.shape(variance):
        mean, variance = np.broadcast_arrays(mean, variance)
    flat = for_kernels(np.ravel(mean)), for_kernels(np.ravel(variance))
    found = np.zeros((3, len(flat[0])))
    _tilt(*flat, np.empty((2, len(flat[0]))), found)
    return Expansion(*found.reshape(3, *np.shape(mean)))
