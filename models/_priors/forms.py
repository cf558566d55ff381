"""The families of prior on one number that need no JAX, each under NumPyro's name for it.

A model with any other family can be fitted too, but its saved file holds that prior only as text.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

_HALF_LOG_TAU = math.log(math.tau) / 2


class Form(NamedTuple):
    """A family's mathematics. Each function takes the family's arguments, in NumPyro's order."""

    arguments: tuple[str, ...]
    log_density: Callable[..., tuple[Any, Any]]  # at x, which comes first, and its slope there
    stretched: Callable[..., tuple] | None = None  # the arguments for c x, where c comes first
    support: Callable[..., tuple[float, float]] = lambda *_: (0.0, math.inf)


def _normal(x: Any, loc: float, scale: float) -> tuple[Any, Any]:
    z = (x - loc) / scale
    return -z * z / 2 - (math.log(scale) + _HALF_LOG_TAU), -z / scale


def _soft_laplace(x: Any, loc: float, scale: float) -> tuple[Any, Any]:
    """This is the hyperbolic secant distribution, with density sech(z) / (π scale)."""
    z = (x - loc) / scale
    return math.log(2 / math.pi / scale) - np.logaddexp(z, -z), -np.tanh(z) / scale


def _half_normal(x: Any, scale: float) -> tuple[Any, Any]:
    value, slope = _normal(x, 0.0, scale)
    return value + math.log(2), slope


def _half_cauchy(x: Any, scale: float) -> tuple[Any, Any]:
    return math.log(2 / math.pi / scale) - np.log1p((x / scale) ** 2), -2 * x / (scale**2 + x**2)


def _log_normal(x: Any, loc: float, scale: float) -> tuple[Any, Any]:
    value, slope = _normal(np.log(x), loc, scale)
    return value - np.log(x), (slope - 1) / x


def _gamma(x: Any, shape: float, rate: float) -> tuple[Any, Any]:
    constant = shape * math.log(rate) - math.lgamma(shape)
    return xlogy(shape - 1, x) - rate * x + constant, (shape - 1) / x - rate


def _inverse_gamma(x: Any, shape: float, rate: float) -> tuple[Any, Any]:
    value, slope = _gamma(1 / x, shape, rate)
    return value - 2 * np.log(x), -(slope / x + 2) / x


def _weibull(x: Any, scale: float, shape: float) -> tuple[Any, Any]:
    power = (x / scale) ** shape
    value = math.log(shape / scale) + xlogy(shape - 1, x / scale) - power
    return value, (shape * (1 - power) - 1) / x


def _pareto(x: Any, scale: float, alpha: float) -> tuple[Any, Any]:
    return math.log(alpha / scale) - (alpha + 1) * np.log(x / scale), -(alpha + 1) / x


def _beta(x: Any, ups: float, downs: float) -> tuple[Any, Any]:
    value = xlogy(ups - 1, x) + xlog1py(downs - 1, -x) - betaln(ups, downs)
    return value, (ups - 1) / x - (downs - 1) / (1 - x)


def _real_line(*_: float) -> tuple[float, float]:
    return -math.inf, math.inf


def _between(log_density: Callable) -> Form:
    return Form(("low", "high"), log_density, lambda c, a, b: (c * a, c * b), lambda a, b: (a, b))


FORMS = {
    "HalfNormal": Form(("scale",), _half_normal, lambda c, scale: (c * scale,)),
    "HalfCauchy": Form(("scale",), _half_cauchy, lambda c, scale: (c * scale,)),
    "Exponential": Form(("rate",), lambda x, rate: _gamma(x, 1, rate), lambda c, r: (r / c,)),
    "Gamma": Form(("concentration", "rate"), _gamma, lambda c, k, r: (k, r / c)),
    "InverseGamma": Form(("concentration", "rate"), _inverse_gamma, lambda c, k, r: (k, c * r)),
    "Chi2": Form(("df",), lambda x, df: _gamma(x, df / 2, 0.5)),
    "LogNormal": Form(("loc", "scale"), _log_normal, lambda c, m, s: (m + math.log(c), s)),
    "LogUniform": _between(lambda x, a, b: (-np.log(x * math.log(b / a)), -1 / x)),
    "Pareto": Form(
        ("scale", "alpha"), _pareto, lambda c, s, a: (c * s, a), lambda s, a: (s, math.inf)
    ),
    "Uniform": _between(lambda x, a, b: (0 * x - math.log(b - a), 0 * x)),
    "Weibull": Form(("scale", "concentration"), _weibull, lambda c, s, k: (c * s, k)),
    "Beta": Form(("concentration1", "concentration0"), _beta, support=lambda *_: (0.0, 1.0)),
    "Normal": Form(("loc", "scale"), _normal, support=_real_line),
    "SoftLaplace": Form(("loc", "scale"), _soft_laplace, support=_real_line),
}
