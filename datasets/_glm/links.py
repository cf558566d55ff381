"""Link functions: f = g(μ), for the linear predictor f and the mean μ of a row's target."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import erfcx, log_ndtr

from taskgrove._core import EitherArray, namespace, special_functions
from taskgrove.datasets._glm.quadrature import (
    Expansion,
    differentiated,
    expected,
)
from taskgrove.datasets._glm.sigmoid import tilted_sigmoid
from taskgrove.datasets._glm.tilting import tilted_by_quadrature

LARGEST_LOG = 300.0  # whose exponential can still be squared
_LEAST_VARIANCE = 1e-6  # over which quadrature can still spread its nodes


class Link(ABC):
    """An increasing function g. Its methods serve NumPy's arrays and JAX's, unless they say not."""

    name: str  # as link= takes it
    unit: str  # what f is measured in, in words
    ratio_name: str | None = None  # of exp(effect), where that has one
    latent_variance = 0.0  # of a noise that y could be said to add to f
    bounds = (-math.inf, math.inf)  # of μ

    @abstractmethod
    def forward(self, mean: EitherArray) -> EitherArray:
        """Return g(μ)."""

    @abstractmethod
    def inverse(self, f: EitherArray) -> EitherArray:
        """Return μ = g⁻¹(f)."""

    def averaged(self, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        """Expand ∫ g⁻¹(f) N(f; mean, variance) df in the mean, in NumPy."""
        return differentiated(lambda f: expected(self.inverse, f, variance), mean)


class Identity(Link):
    name = "identity"
    unit = "the target"

    def forward(self, mean: EitherArray) -> EitherArray:
        return mean

    def inverse(self, f: EitherArray) -> EitherArray:
        return f


class Log(Link):
    name = "log"
    bounds = (0.0, math.inf)

    def __init__(self, unit: str = "log mean", ratio_name: str = "ratio") -> None:
        self.unit = unit
        self.ratio_name = ratio_name

    def forward(self, mean: EitherArray) -> EitherArray:
        return namespace(mean).log(mean)

    def inverse(self, f: EitherArray) -> EitherArray:
        xp = namespace(f)
        return xp.exp(xp.minimum(f, LARGEST_LOG))

    def averaged(self, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        value = self.inverse(mean + variance / 2)
        return Expansion(value, value, -value)


class ProbabilityLink(Link):
    """The inverse is a distribution function F, which need not be symmetric."""

    bounds = (0.0, 1.0)

    @abstractmethod
    def log_chance(self, y: Any, f: EitherArray) -> EitherArray:
        """Return log F(f) where y is 1, and log(1 − F(f)) where it is 0, even far into a tail."""

    def chance(self, y: Any, f: EitherArray) -> EitherArray:
        """Return F(f) where y is 1, and 1 − F(f) where it is 0."""
        return namespace(f).exp(self.log_chance(y, f))

    def inverse(self, f: EitherArray) -> EitherArray:
        return self.chance(1, f)

    def log_odds(self, f: EitherArray) -> EitherArray:
        return self.log_chance(1, f) - self.log_chance(0, f)

    def kernel(self, f: EitherArray, ups: Any, downs: Any) -> Expansion:
        """Expand ups · log F(f) + downs · log(1 − F(f))."""
        return differentiated(
            lambda f: ups * self.log_chance(1, f) + downs * self.log_chance(0, f), f
        )

    def between(self, f: EitherArray, low: Any, high: Any) -> Expansion:
        """Expand log(F(f − low) − F(f − high)), from the tail in which those are small."""
        xp = namespace(f)
        side = 1 * (f < (low + high) / 2)

        def value(f: EitherArray) -> EitherArray:
            near = self.log_chance(side, f - xp.where(side, low, high))
            far = self.log_chance(side, f - xp.where(side, high, low))
            return near + xp.log(-xp.expm1(far - near))

        return differentiated(value, f)

    def tilted(self, y: Any, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        """Expand log ∫ chance(y, f) N(f; mean, variance) df in the mean, in NumPy."""
        return tilted_by_quadrature(self.kernel, (y, 1 - y), 0.0, mean, variance)

    def averaged(self, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        log_chance, slope, curvature = self.tilted(1.0, mean, np.maximum(variance, _LEAST_VARIANCE))
        chance = np.exp(log_chance)
        return Expansion(chance, chance * slope, chance * (curvature - slope**2))

    def mean_chance(self, y: Any, means: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Return the probability of y, given a Gaussian f, in NumPy.

        The rarer class is integrated, so that a small probability keeps its digits.
        """
        if not variance.any():
            return np.asarray(self.chance(y, means))
        rarer = 1.0 * (means <= self.forward(np.array(0.5)))
        smaller = np.exp(self.tilted(rarer, *np.broadcast_arrays(means, variance)).value)
        return np.where(rarer == y, smaller, 1 - smaller)


class Logit(ProbabilityLink):
    """F is the sigmoid, for which everything has a closed form."""

    name = "logit"
    unit = "log odds"
    ratio_name = "odds ratio"
    latent_variance = math.pi**2 / 3  # the logistic distribution's

    def forward(self, mean: EitherArray) -> EitherArray:
        return special_functions(mean).logit(mean)

    def chance(self, y: Any, f: EitherArray) -> EitherArray:
        return special_functions(f).expit((2 * y - 1) * f)

    def log_chance(self, y: Any, f: EitherArray) -> EitherArray:
        return -namespace(f).logaddexp(0, (1 - 2 * y) * f)

    def log_odds(self, f: EitherArray) -> EitherArray:
        return f

    def kernel(self, f: EitherArray, ups: Any, downs: Any) -> Expansion:
        """Expand it in a form in which nothing cancels."""
        xp = namespace(f)
        odds = xp.exp(-xp.abs(f))
        larger = 1 / (1 + odds)
        smaller = odds * larger
        value = -(ups + downs) * xp.log1p(odds) - xp.where(f > 0, downs * f, -ups * f)
        slope = xp.where(f > 0, ups * smaller - downs * larger, ups * larger - downs * smaller)
        return Expansion(value, slope, (ups + downs) * larger * smaller)

    def between(self, f: EitherArray, low: Any, high: Any) -> Expansion:
        """Expand it as the log of F(f − low) (1 − F(f − high)) (1 − exp(low − high))."""
        xp = namespace(f)
        value = self.log_chance(1, f - low) + self.log_chance(0, f - high)
        below, above = self.inverse(low - f), self.inverse(f - high)
        curvature = below * self.inverse(f - low) + above * self.inverse(high - f)
        return Expansion(value + xp.log(-xp.expm1(low - high)), below - above, curvature)

    def tilted(self, y: Any, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        sign = 2 * y - 1  # since 1 − sigmoid(f) is sigmoid(−f)
        found = tilted_sigmoid(sign * mean, variance)
        return found._replace(slope=sign * found.slope)


class Probit(ProbabilityLink):
    """F is the standard normal's distribution function Φ."""

    name = "probit"
    unit = "probits"
    latent_variance = 1.0

    def forward(self, mean: EitherArray) -> EitherArray:
        return special_functions(mean).ndtri(mean)

    def log_chance(self, y: Any, f: EitherArray) -> EitherArray:
        return special_functions(f).log_ndtr((2 * y - 1) * f)

    def tilted(self, y: Any, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        """The integral is Φ(z), where z = ±m / √(1 + v). In z its log has the slope
        r = φ(z) / Φ(z), and the curvature r (r + z)."""
        scale = (2 * y - 1) / np.sqrt(1 + variance)
        z = scale * mean
        ratio = math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2))
        curvature = np.clip(ratio * (ratio + z), 0, 1)
        return Expansion(log_ndtr(z), scale * ratio, scale**2 * curvature)


class Cloglog(ProbabilityLink):
    """F(f) = 1 − exp(−h), the chance of an event under the cumulative hazard h = exp(f)."""

    name = "cloglog"
    unit = "log hazard"
    ratio_name = "hazard ratio"
    latent_variance = math.pi**2 / 6  # the Gumbel distribution's

    def forward(self, mean: EitherArray) -> EitherArray:
        xp = namespace(mean)
        return xp.log(-xp.log1p(-mean))

    def log_chance(self, y: Any, f: EitherArray) -> EitherArray:
        return self.kernel(f, y, 1 - y).value

    def kernel(self, f: EitherArray, ups: Any, downs: Any) -> Expansion:
        """log F has the slope s = h / (exp(h) − 1), and the curvature s (s + h − 1)."""
        xp = namespace(f)
        log_hazard = xp.clip(f, -LARGEST_LOG, LARGEST_LOG)
        hazard = xp.exp(log_hazard)
        chance = -xp.expm1(-hazard)
        log_chance = xp.log(chance) + xp.minimum(f - log_hazard, 0)
        slope = xp.exp(log_hazard - hazard) / chance
        curvature = slope * xp.maximum(slope + hazard - 1, 0)
        of_downs = downs * hazard
        return Expansion(
            ups * log_chance - of_downs, ups * slope - of_downs, ups * curvature + of_downs
        )


class Mirrored(ProbabilityLink):
    """F(f) = 1 − G(−f), for another link's G. That is G itself, if G is symmetric."""

    def __init__(self, other: ProbabilityLink, unit: str) -> None:
        self._other = other
        self.name = other.name
        self.unit = unit
        self.latent_variance = other.latent_variance

    def forward(self, mean: EitherArray) -> EitherArray:
        return -self._other.forward(1 - mean)

    def log_chance(self, y: Any, f: EitherArray) -> EitherArray:
        return self._other.log_chance(1 - y, -f)

    def kernel(self, f: EitherArray, ups: Any, downs: Any) -> Expansion:
        found = self._other.kernel(-f, downs, ups)
        return found._replace(slope=-found.slope)


IDENTITY = Identity()
LOGIT = Logit()
PROBIT = Probit()
CLOGLOG = Cloglog()
