"""Amounts that may be zero, of mean μ = exp(f) and of variance φ μ^p, for a power p from 1 to 2.

y is the sum of a Poisson number of gamma variables. That number's mean λ, and their shape α, are

    λ = μ^(2 − p) / (φ (2 − p)),    α = (2 − p) / (p − 1).

The density is a series over that number (Dunn and Smyth 2005), in which f plays no part.
"""

from functools import reduce
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammainc, gammaln

from taskgrove._core import (
    Array,
    Distribution,
    EitherArray,
    is_jax_array,
    jax,
    jnp,
    namespace,
    special_functions,
)
from taskgrove.datasets._glm import (
    AMOUNTS,
    LARGEST_COUNT,
    LARGEST_LOG,
    Expansion,
    Family,
    Forecast,
    Further,
    Log,
    by_functions,
    quick_log_gamma,
    tilted_by_quadrature,
)

_TERMS = 40
_SDS, _MORE = 7.0, 6.0  # the terms reach so many sds to each side, and so much further upwards
_NEGLIGIBLE = 1e-10  # a Poisson probability


def _counts(centre: EitherArray, sd: EitherArray, terms: int) -> tuple[Any, Any]:
    """Return the first and the step of so many whole numbers from 1, spread about each centre.

    Where the terms change slowly, every few stand for all, which is the trapezoid rule.
    """
    xp = namespace(centre)
    first = xp.maximum(xp.floor(centre - _SDS * sd), 1)
    step = xp.ceil((centre + _SDS * sd + _MORE - first) / (terms - 1))
    return jax.lax.stop_gradient((first, step)) if is_jax_array(centre) else (first, step)


def _places(terms: int, like: EitherArray) -> np.ndarray:
    return np.arange(terms).reshape(-1, *[1] * np.ndim(like))


def _kernel(f: EitherArray, log_y: Any, phi: Any, power: Any) -> Expansion:
    """Expand −(y μ^(1 − p) / (p − 1) + μ^(2 − p) / (2 − p)) / φ."""
    xp = namespace(f)
    falling = xp.exp(xp.minimum(log_y + (1 - power) * f, LARGEST_LOG)) / phi
    rising = xp.exp(xp.minimum((2 - power) * f, LARGEST_LOG)) / phi
    return Expansion(
        -falling / (power - 1) - rising / (2 - power),
        falling - rising,
        (power - 1) * falling + (2 - power) * rising,
    )


def _log_of(y: EitherArray, xp: Any) -> EitherArray:
    return xp.where(y > 0, xp.log(xp.where(y > 0, y, 1)), -xp.inf)


class Tweedie(Family):
    name = "tweedie"
    link = Log()
    target_kind = AMOUNTS
    one_sided = "Tasks whose amounts are all zero"
    losses: ClassVar = {"log": "negative log likelihood", "squared": Family.losses["squared"]}
    field = "phi"
    prior = "LogNormal", 0.0, 5.0  # wide, since φ depends on the target's unit
    meaning = "how much the target scatters"
    parameter_title = "Dispersion and power (φ and p, where the variance is φ μ^p)"
    sways_weights = True
    differs_by_target = True
    further = (
        Further("power", ("Uniform", 1.01, 1.99), "how the variance grows", 1.5, (1.0, 2.0)),
    )
    power: Any = 1.5

    @property
    def _shape(self) -> Any:
        return (2 - self.power) / (self.power - 1)

    def _rate(self, f: EitherArray) -> EitherArray:
        """Return λ."""
        return self.link.inverse((2 - self.power) * f) / (self.parameter * (2 - self.power))

    def _scale(self, f: EitherArray) -> EitherArray:
        """Return each gamma variable's, φ (p − 1) μ^(p − 1)."""
        return self.parameter * (self.power - 1) * self.link.inverse((self.power - 1) * f)

    def has_mass(self, y: np.ndarray) -> Any:
        return y == 0

    def rough_parameter(self, y: np.ndarray) -> float:
        return float(y.var() / y.mean() ** self.power) if y.any() else 1.0

    def first_guess(self, y: EitherArray) -> EitherArray:
        """Take log y, or for a zero the f at which λ is a half."""
        xp = namespace(y)
        of_zero = xp.log(self.parameter * (2 - self.power) / 2) / (2 - self.power)
        return xp.where(y > 0, _log_of(y, xp), of_zero)

    def _constant(self, y: EitherArray, like: EitherArray) -> EitherArray:
        """Return log Σ_j z^j / (j! Γ(j α)) − log y, where z = λ (y / scale)^α whatever f is."""
        xp, special = namespace(like), special_functions(like)
        log_y = xp.log(xp.where(y > 0, y, 1))
        shape = self._shape
        likeliest = self._rate(log_y)
        log_z = xp.log(likeliest) + shape * (log_y - xp.log(self._scale(log_y)))
        first, step = _counts(likeliest, xp.sqrt(likeliest / (1 + shape)), _TERMS)

        def log_term(place: Any) -> EitherArray:
            count = first + step * place
            return count * log_z - quick_log_gamma(count + 1) - quick_log_gamma(count * shape)

        if is_jax_array(like):
            total = special.logsumexp(log_term(_places(_TERMS, first)), 0)
        else:  # a term at a time, since there may be one for every row in every draw
            total = reduce(np.logaddexp, map(log_term, range(_TERMS)))
        return xp.where(y > 0, total + xp.log(step) - log_y, 0)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        found = _kernel(f, _log_of(y, namespace(f)), self.parameter, self.power)
        return found._replace(value=found.value + self._constant(y, f))

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        return self.powered(y, mean, variance, 1.0)

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        """A power of the kernel is the kernel at another φ."""
        facts = _log_of(y, np), self.parameter / power, self.power
        guess = np.where(y > 0, facts[0], np.minimum(self.first_guess(y), mean))
        found = tilted_by_quadrature(_kernel, facts, guess, mean, variance)
        return found._replace(value=found.value + power * self._constant(y, mean))

    def distribution(self, f: Array) -> Distribution:
        f = jnp.asarray(f)

        def draw(key: Array, shape: tuple[int, ...]) -> Array:
            first, second = jax.random.split(key)
            count = jax.random.poisson(first, self._rate(f), (*shape, *f.shape))
            total = jax.random.gamma(second, jnp.maximum(count, 1) * self._shape)
            return jnp.where(count > 0, total * self._scale(f), 0)

        return by_functions(lambda y: self.expansion(y, f).value, draw, self.mean(f))

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """Average the gamma's cdf over the Poisson number. Under a large α that is a sharp step in
        the number, and so takes more terms."""
        rate, scaled = np.broadcast_arrays(np.maximum(self._rate(f), 1e-300), y / self._scale(f))
        sd = np.sqrt(rate)
        all_terms = 2 * _SDS * sd.max(initial=0) + _MORE + 2
        terms = int(min(all_terms, _TERMS * np.sqrt(max(np.max(self._shape), 1))))
        first, step = _counts(rate, sd, terms)
        counts = first + step * _places(terms, first)
        shares = step * np.exp(counts * np.log(rate) - rate - gammaln(counts + 1))
        below = np.zeros(shares.shape)
        matters = shares > _NEGLIGIBLE
        each = np.broadcast_arrays(counts * self._shape, scaled)
        below[matters] = gammainc(*(part[matters] for part in each))
        return np.minimum(np.exp(-rate) + (shares * below).sum(0), 1)

    def _quantile(self, forecast: Forecast, level: float) -> np.ndarray:
        found = np.zeros(len(forecast.means))
        rows = np.flatnonzero(self.at_most(forecast, found) < level)
        if len(rows):
            found[rows] = Family._quantile(self.of_rows(rows), forecast.take(rows), level)  # noqa: SLF001
        return found

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count = rng.poisson(np.minimum(self._rate(f), LARGEST_COUNT))
        return rng.gamma(count * self._shape, self._scale(f))

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.parameter * self.mean(f) ** self.power

    def residual_variance(self, sampling: float) -> Any:
        """Return log(1 + φ μ^(p − 2)), at the target's mean."""
        return np.log1p(self.parameter * np.expm1(sampling) ** (2 - self.power))

    def one_sided_tasks(self, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return (rows > 0) & (squares == 0)
