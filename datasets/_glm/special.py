"""The gamma function's relatives, in logs, for NumPy's arrays and JAX's alike."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from taskgrove._core import (
    EitherArray,
    is_jax_array,
    jax,
    jnp,
    namespace,
    special_functions,
)
from taskgrove.datasets._glm.links import LARGEST_LOG, LOGIT
from taskgrove.datasets._glm.quadrature import Expansion

_SHIFT = 6  # from which the trigamma's asymptotic series is good to 1e-8
_LEAST_TAIL = 1e-250  # below which a tail is the first convergent of its continued fraction
_NUDGE = 1e-4  # of a shape, as a share
_STENCIL = (0, 1, -1, 0, 0), (0, 0, 0, 1, -1)  # the nudges of two shapes


def _trigamma(x: EitherArray) -> EitherArray:
    """Return ψ'(x) by its recurrence and its series, which is several times as fast as SciPy."""
    found = sum(1 / (x + step) ** 2 for step in range(_SHIFT))
    r = 1 / (x + _SHIFT)
    square = r * r
    return found + r * (1 + r * (1 / 2 + r * (1 / 6 - square * (1 / 30 - square / 42))))


def quick_log_gamma(x: EitherArray) -> EitherArray:
    """Return log Γ(x) for a positive x, to 1e-8. Under JAX that is Stirling's series at x + 5,
    which with its slope takes far less work than JAX's own."""
    if not is_jax_array(x):
        return special_functions(x).gammaln(x)
    z = x + 5
    r = 1 / (z * z)
    series = (1 / 12 - r * (1 / 360 - r / 1260)) / z
    rising = x * (x + 1) * (x + 2) * (x + 3) * (x + 4)
    return (z - 0.5) * jnp.log(z) - z + series - jnp.log(rising / np.sqrt(2 * np.pi))


def scaled_log_gamma(log_x: EitherArray, added: Any = 1.0) -> Expansion:
    """Expand log Γ(x + added) in log x. Its slope is x ψ, and its second derivative x ψ + x² ψ'."""
    xp, special = namespace(log_x), special_functions(log_x)
    x = xp.exp(xp.minimum(log_x, LARGEST_LOG))
    slope = x * special.digamma(x + added)
    return Expansion(special.gammaln(x + added), slope, -slope - x * x * _trigamma(x + added))


def log_rising(log_x: EitherArray, count: Any) -> Expansion:
    """Expand log(x (x + 1) ⋯ (x + count − 1)) in log x, which is log Γ(x + count) − log Γ(x).

    The first factor is taken apart, so that x may be too small to hold.
    """
    xp = namespace(log_x)
    top, bottom = scaled_log_gamma(log_x, xp.maximum(count, 1)), scaled_log_gamma(log_x)
    has_first = count > 0
    return Expansion(
        top.value - bottom.value + has_first * log_x,
        top.slope - bottom.slope + has_first,
        top.curvature - bottom.curvature,
    )


def of_beta_shapes(
    f: EitherArray,
    precision: Any,
    first: Callable[[Any], Expansion],
    second: Callable[[Any], Expansion],
) -> Expansion:
    """Expand first(log a) + second(log b) in f, where a = precision · μ, b = precision · (1 − μ)
    and μ = sigmoid(f). By the chain rule, d log a / df is 1 − μ, and d log b / df is −μ."""
    xp = namespace(f)
    log_mean = LOGIT.log_chance(1, f)
    log_rest = log_mean - f
    mean, rest = xp.exp(log_mean), xp.exp(log_rest)
    a, b = first(xp.log(precision) + log_mean), second(xp.log(precision) + log_rest)
    return Expansion(
        a.value + b.value,
        a.slope * rest - b.slope * mean,
        a.curvature * rest**2 + b.curvature * mean**2 + (a.slope + b.slope) * mean * rest,
    )


@np.errstate(all="ignore")
def log_gamma_tail(shape: Any, log_x: EitherArray, above: bool) -> EitherArray:
    """Return the log probability that a Gamma variable of rate 1 is above x, or below it."""
    xp, special = namespace(log_x), special_functions(log_x)
    x = xp.exp(xp.clip(log_x, -LARGEST_LOG, LARGEST_LOG))
    tail = (special.gammaincc if above else special.gammainc)(shape, x)
    is_far = tail < _LEAST_TAIL
    divisor = x + 1 - shape if above else shape * (1 - x / (shape + 1))
    far = shape * log_x - x - special.gammaln(shape) - xp.log(xp.where(is_far, divisor, 1))
    return xp.where(is_far, far, xp.log(xp.maximum(tail, _LEAST_TAIL)))


@cache
def _traced_betainc() -> Callable[..., Any]:
    """JAX's incomplete beta function has no slopes in its shapes, so differences give them."""
    betainc = jax.custom_jvp(jax.scipy.special.betainc)

    def with_slopes(values: tuple, tangents: tuple) -> tuple:
        a, b, x = values
        # All in one call, since each is a loop that is slow to compile.
        of_a, of_b = 1 + _NUDGE * np.reshape(_STENCIL, (2, -1, *[1] * x.ndim))
        each = betainc(*jnp.broadcast_arrays(a * of_a, b * of_b, x))
        in_a = (each[1] - each[2]) / (2 * _NUDGE * a)
        in_b = (each[3] - each[4]) / (2 * _NUDGE * b)
        in_x = jnp.exp(jax.scipy.stats.beta.logpdf(x, a, b))
        return each[0], in_a * tangents[0] + in_b * tangents[1] + in_x * tangents[2]

    betainc.defjvp(with_slopes)
    return betainc


@np.errstate(all="ignore")
def log_beta_cdf(a: Any, b: Any, log_odds: EitherArray) -> EitherArray:
    """Return the log probability that a Beta(a, b) variable is below x, given the log odds of x."""
    xp, special = namespace(log_odds), special_functions(log_odds)
    betainc = _traced_betainc() if is_jax_array(log_odds) else special.betainc
    log_x, log_rest = LOGIT.log_chance(1, log_odds), LOGIT.log_chance(0, log_odds)
    x = xp.clip(xp.exp(log_x), _LEAST_TAIL, 1 - 1e-16)
    tail = betainc(*xp.broadcast_arrays(a, b, x))
    is_far = tail < _LEAST_TAIL
    divisor = xp.where(is_far, a * (1 - (a + b) * x / (a + 1)), 1)
    far = a * log_x + b * log_rest - special.betaln(a, b) - xp.log(divisor)
    return xp.where(is_far, far, xp.log(xp.maximum(tail, _LEAST_TAIL)))
