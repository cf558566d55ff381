"""`Prior`: a distribution on one number as EM sees it, by its log density.

EM searches on an unbounded scale u. As in NumPyro, the value x is u itself on the real line,
low + exp(u) on a half line, and low + (high - low) sigmoid(u) on an interval.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Distribution, dist, double_precision, is_distribution, jax, jitted, jnp
from taskgrove.models._priors.forms import FORMS
from taskgrove.models._priors.tape import Taped

_GRID = np.linspace(-30, 30, 1201)  # of u
_PLAUSIBLE = 4.0  # how far the log density may lie below its top, where a search starts
_ABOVE_A_FLOOR = 1.2
_NEARLY_ONE = 1 - 2.0**-52  # which keeps a value under the top of its interval


class Unbounded(NamedTuple):
    """A prior at some u."""

    value: Any  # x
    log_density: Any  # of u, which is log p(x) + log |dx/du|. Without the last, a scale runs to 0


class Prior(ABC):
    """A distribution on one number. Its methods work on each entry of an array, which for `at`
    and `log_density` may be `Taped`."""

    @property
    @abstractmethod
    def support(self) -> tuple[float, float]:
        """These are the least and the greatest value."""

    @abstractmethod
    def log_density(self, x: Any) -> Any:
        """Return log p(x), for an x within the support."""

    @abstractmethod
    def distribution(self) -> Distribution:
        """Return the NumPyro distribution, which is the prior's definition."""

    def at(self, u: Any) -> Unbounded:
        """Evaluate the prior on the unbounded scale."""
        low, high = self.support
        if low == -math.inf:
            return Unbounded(u, self.log_density(u))
        if high == math.inf:
            value, log_rate = low + np.exp(u), u
        else:
            log_share = -np.logaddexp(0.0, -u)
            value = low + (high - low) * _NEARLY_ONE * np.exp(log_share)
            log_rate = math.log(high - low) + 2 * log_share - u
        return Unbounded(value, self.log_density(value) + log_rate)

    def unbounded(self, x: float) -> float:
        """Return the u of a positive value, or -inf where the support does not reach it."""
        low, high = self.support
        if not low < x < high:
            return -math.inf
        return math.log(x - low) if high == math.inf else math.log((x - low) / (high - x))

    def nearest_plausible(self, wanted: Any) -> np.ndarray:
        """Return the u that is nearest to each wanted value, of those that the prior allows."""
        allowed, borders, least = _plausible(self)
        return allowed[borders.searchsorted(np.maximum(wanted, least))]

    @np.errstate(all="ignore")
    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Interpolate the quantiles on a grid, to about 1%."""
        values, density = self.at(_GRID)
        masses = np.nan_to_num(np.exp(density - np.nanmax(density)))
        return np.interp(levels * masses.sum(), masses.cumsum() - masses / 2, values)


@lru_cache(64)
@np.errstate(all="ignore")
def _plausible(prior: Prior) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the u at which a search may start, the values midway between them, and the least value
    to ask for. Close above a floor the scale is so stretched that a search would be slow to leave.
    """
    values, density = prior.at(_GRID)
    allowed = density > np.nanmax(density) - _PLAUSIBLE
    kept = values[allowed]
    return _GRID[allowed], np.sqrt(kept[1:] * kept[:-1]), _ABOVE_A_FLOOR * values[0]


@dataclass(frozen=True)
class ClosedForm(Prior):
    """A prior of one of the `FORMS`, as every default is."""

    family: str
    arguments: tuple[float, ...]

    @property
    def support(self) -> tuple[float, float]:
        return FORMS[self.family].support(*self.arguments)

    def log_density(self, x: Any) -> Any:
        return FORMS[self.family].log_density(x, *self.arguments)

    def distribution(self) -> Distribution:
        with jax.ensure_compile_time_eval():  # a model keeps it, so it may hold no tracer
            return getattr(dist, self.family)(*self.arguments)


def closed_form(family: str, *arguments: float) -> Any:
    """Make a prior as NumPyro would, but without importing it: `closed_form("Gamma", 2, 1)`."""
    return ClosedForm(family, tuple(map(float, arguments)))


@jitted
def _log_prob_and_slope(distribution: Distribution, x: Any) -> tuple[Any, Any]:
    return jax.jvp(distribution.log_prob, (x,), (jnp.ones_like(x),))


def _log_density_and_slope(distribution: Distribution, x: Any) -> tuple[Any, Any]:
    with double_precision():
        return jax.device_get(_log_prob_and_slope(distribution, np.array(x, float)))


class AnyDistribution(Prior):
    """Any other NumPyro distribution. Its own `log_prob` is compiled, so EM is exact in it."""

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = jax.tree.map(lambda leaf: np.array(leaf, float), distribution)
        support = distribution.support
        self._support = float(support.lower_bound), float(getattr(support, "upper_bound", math.inf))

    @property
    def support(self) -> tuple[float, float]:
        return self._support

    def log_density(self, x: Any) -> Any:
        if not isinstance(x, Taped):
            return _log_density_and_slope(self._distribution, x)[0]
        x.tape.add_outside(x, partial(_log_density_and_slope, self._distribution))
        return 0.0  # since the tape's total has it already

    def distribution(self) -> Distribution:
        return self._distribution


def closed_form_of(value: Any) -> ClosedForm | None:
    """Return the closed form of a field's value, if it has one."""
    if isinstance(value, ClosedForm):
        return value
    family = type(value).__name__
    if not (is_distribution(value) and family in FORMS and type(value) is getattr(dist, family)):
        return None
    return closed_form(family, *(getattr(value, name) for name in FORMS[family].arguments))


def is_learned(value: Any) -> bool:
    """Say whether a field holds a distribution, rather than a number that fixes its value."""
    return isinstance(value, Prior) or is_distribution(value)


def as_prior(value: Any) -> Prior:
    """Return the `Prior` of a field that `is_learned`."""
    return closed_form_of(value) or AnyDistribution(value)


def least_of(value: Any) -> float:
    """Return the least value that a field allows, or 0 if it holds no prior and no number."""
    if is_learned(value):
        return as_prior(value).support[0]
    return value if isinstance(value, float) else 0.0


def for_numpyro(value: Any) -> Any:
    """Return a `Prior` as its NumPyro distribution, and anything else as it is."""
    return value.distribution() if isinstance(value, Prior) else value


def quantiles(value: Any, levels: np.ndarray) -> np.ndarray:
    """Return the quantiles of a field's distribution, or else its fixed value."""
    if is_learned(value):
        return as_prior(value).quantiles(levels)
    return np.full(len(levels), float(value))


def stretched_distribution(distribution: Distribution, by: float) -> Distribution:
    """Return the distribution of `by` times a positive variable, of any family and batch shape."""
    from taskgrove.models._priors.distributions import Stretched

    return Stretched(distribution, by)


def stretched(value: Any, by: float) -> Any:
    """Return the prior of a number that is `by` times as large, in the same family if possible."""
    if not is_learned(value):
        return value * by
    form = closed_form_of(value)
    stretch = None if form is None else FORMS[form.family].stretched
    if form is None or stretch is None:
        return stretched_distribution(for_numpyro(value), by)
    result = closed_form(form.family, *stretch(by, *form.arguments))
    return result if form is value else result.distribution()
