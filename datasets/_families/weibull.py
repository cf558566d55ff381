"""Positive times, with P(Y > y) = exp(−(y / exp(f))^shape).

So f is the log of the scale, and an effect stretches time, as in R's survreg. Its hazard ratio is
exp(−shape · effect).
"""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.datasets._glm import (
    CLOGLOG,
    LARGEST_LOG,
    LEAST_AMOUNT,
    POSITIVE,
    ContinuousFamily,
    Expansion,
    Log,
    tilted_by_quadrature,
)


def _kernel(z: EitherArray, power: Any = 1.0) -> Expansion:
    """Expand power · (z − exp(z)), the log density of the log cumulative hazard z."""
    xp = namespace(z)
    hazard = power * xp.exp(xp.minimum(z, LARGEST_LOG))
    return Expansion(power * z - hazard, power - hazard, hazard)


class Weibull(ContinuousFamily):
    name = "weibull"
    link = Log("log time", "time ratio")
    target_kind = POSITIVE
    field = "shape"
    prior = "LogNormal", 0.5, 2.0
    meaning = "how little the amounts scatter"
    parameter_title = "Shape (above 1, the hazard rises with time)"
    has_mean_shift = True
    sways_weights = True
    differs_by_target = True

    def distribution(self, f: Array) -> Distribution:
        return dist.Weibull(self.link.inverse(f), self.parameter)

    def rough_parameter(self, y: np.ndarray) -> float:
        return math.sqrt(CLOGLOG.latent_variance) / max(float(np.log(y).std()), 1e-9)

    def _log_hazard(self, y: EitherArray, f: EitherArray) -> EitherArray:
        """Return z = shape · (log y − f), which has one distribution whatever the shape."""
        return self.parameter * (namespace(f).log(y) - f)

    def _in_f(self, found: Expansion, added: Any = 0.0) -> Expansion:
        """Turn an expansion in z into one in f, with this added to its value."""
        shape = self.parameter
        return Expansion(found.value + added, -shape * found.slope, shape**2 * found.curvature)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        return self._in_f(_kernel(self._log_hazard(y, f)), namespace(f).log(self.parameter / y))

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        return self.powered(y, mean, variance, 1.0)

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        of_z = self._log_hazard(y, mean), self.parameter**2 * variance
        found = tilted_by_quadrature(_kernel, (power,), 0.0, *of_z)
        return self._in_f(found, power * np.log(self.parameter / y))

    def log_tail(self, y: EitherArray, f: EitherArray, above: bool) -> EitherArray:
        return CLOGLOG.log_chance(1 - above, self._log_hazard(y, f))

    def tail_width(self, y: EitherArray) -> Any:
        return 1 / self.parameter

    def tilted_tail(self, y: Any, mean: Any, variance: Any, power: Any, above: bool) -> Expansion:
        of_z = self._log_hazard(y, mean), self.parameter**2 * variance
        counts = power * (1 - above), power * above
        return self._in_f(tilted_by_quadrature(CLOGLOG.kernel, counts, 0.0, *of_z))

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        log_hazard = np.log(rng.standard_exponential(f.shape))
        return np.maximum(self.link.inverse(f + log_hazard / self.parameter), LEAST_AMOUNT)

    @property
    def mean_shift(self) -> Any:
        """The mean of y is exp(f) Γ(1 + 1 / shape)."""
        return special_functions(self.parameter).gammaln(1 + 1 / self.parameter)

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.link.inverse(2 * f + gammaln(1 + 2 / self.parameter)) - self.mean(f) ** 2

    def latent_variance(self) -> Any:
        return CLOGLOG.latent_variance / self.parameter**2
