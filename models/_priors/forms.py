"""The families of prior on one number that need no JAX, each under NumPyro's name for it.

A model with any other family can be fitted too, but its saved file holds that prior only as text.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln

_HALF_LOG_TAU = math.log(math.tau) / 2


class Form(NamedTuple):
    """A family's mathematics. Each function takes the family's arguments, in NumPyro's order."""

    arguments: tuple[str, ...]
    log_density: Callable[..., Any]  # at x, which comes first, and may be `Taped`
    stretched: Callable[..., tuple] | None = None  # the arguments for c x, where c comes first
    support: Callable[..., tuple[float, float]] = lambda *_: (0.0, math.inf)


def _normal(x: Any, loc: float, scale: float) -> Any:
    return (x - loc) ** 2 / (-2 * scale**2) - (math.log(scale) + _HALF_LOG_TAU)


def _soft_laplace(x: Any, loc: float, scale: float) -> Any:
    """This is the hyperbolic secant distribution, with density sech(z) / (π scale)."""
    z = (x - loc) / scale
    return math.log(2 / math.pi / scale) - np.logaddexp(z, -z)


def _half_normal(x: Any, scale: float) -> Any:
    return _normal(x, 0.0, scale) + math.log(2)


def _half_cauchy(x: Any, scale: float) -> Any:
    return math.log(2 / math.pi / scale) - np.log(1 + (x / scale) ** 2)


def _log_normal(x: Any, loc: float, scale: float) -> Any:
    logs = np.log(x)
    return _normal(logs, loc, scale) - logs


def _log_power(x: Any, exponent: float) -> Any:
    """Return log(x ** exponent), which is 0 for an exponent of 0, even where x is 0."""
    return exponent * np.log(x) if exponent else 0 * x


def _gamma(x: Any, shape: float, rate: float) -> Any:
    return _log_power(x, shape - 1) - rate * x + (shape * math.log(rate) - math.lgamma(shape))


def _inverse_gamma(x: Any, shape: float, rate: float) -> Any:
    return _gamma(x**-1.0, shape, rate) - 2 * np.log(x)


def _weibull(x: Any, scale: float, shape: float) -> Any:
    return math.log(shape / scale) + _log_power(x / scale, shape - 1) - (x / scale) ** shape


def _pareto(x: Any, scale: float, alpha: float) -> Any:
    return _log_power(x, -alpha - 1) + (math.log(alpha) + alpha * math.log(scale))


def _beta(x: Any, ups: float, downs: float) -> Any:
    return _log_power(x, ups - 1) + _log_power(1 - x, downs - 1) - float(betaln(ups, downs))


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
    "LogUniform": _between(lambda x, a, b: -np.log(x * math.log(b / a))),
    "Pareto": Form(
        ("scale", "alpha"), _pareto, lambda c, s, a: (c * s, a), lambda s, a: (s, math.inf)
    ),
    "Uniform": _between(lambda x, a, b: 0 * x - math.log(b - a)),
    "Weibull": Form(("scale", "concentration"), _weibull, lambda c, s, k: (c * s, k)),
    "Beta": Form(("concentration1", "concentration0"), _beta, support=lambda *_: (0.0, 1.0)),
    "Normal": Form(("loc", "scale"), _normal, support=_real_line),
    "SoftLaplace": Form(("loc", "scale"), _soft_laplace, support=_real_line),
}
