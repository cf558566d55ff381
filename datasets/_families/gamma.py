"""Positive amounts of mean μ = exp(f), and of variance μ² / shape."""

from typing import Any

import numpy as np
from scipy.special import polygamma

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.datasets._glm import (
    LARGEST_LOG,
    LEAST_AMOUNT,
    POSITIVE,
    ContinuousFamily,
    Expansion,
    Log,
    log_gamma_tail,
    range_of_log_ratio,
    tilted_by_quadrature,
)


def _kernel(f: EitherArray, log_y: Any, shape: Any) -> Expansion:
    """Expand shape · (r − exp(r) + 1), where r = log y − f. It is 0 at its peak."""
    xp = namespace(f)
    gap = log_y - f
    excess = shape * xp.expm1(xp.minimum(gap, LARGEST_LOG))
    return Expansion(shape * gap - excess, excess, shape + excess)


class Gamma(ContinuousFamily):
    name = "gamma"
    link = Log()
    target_kind = POSITIVE
    field = "shape"
    prior = "LogNormal", 0.5, 2.0
    meaning = "how little the amounts scatter"
    parameter_title = "Shape (where the variance is μ² / shape)"
    sways_weights = True
    differs_by_target = True

    def distribution(self, f: Array) -> Distribution:
        return dist.Gamma(self.parameter, self.parameter * self.mean(-f))

    def rough_parameter(self, y: np.ndarray) -> float:
        """log mean − mean log lies between 1 / (2 shape) and 1 / shape."""
        return 0.5 / max(np.log(y.mean()) - np.log(y).mean(), 1e-9)

    def _constant(self, log_y: EitherArray) -> EitherArray:
        shape = self.parameter
        log_gamma = special_functions(log_y).gammaln(shape)
        return shape * (namespace(log_y).log(shape) - 1) - log_gamma - log_y

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        log_y = namespace(f).log(y)
        found = _kernel(f, log_y, self.parameter)
        return found._replace(value=found.value + self._constant(log_y))

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        log_y = np.log(y)
        found = tilted_by_quadrature(_kernel, (log_y, self.parameter), log_y, mean, variance)
        return found._replace(value=found.value + self._constant(log_y))

    def log_tail(self, y: EitherArray, f: EitherArray, above: bool) -> EitherArray:
        return log_gamma_tail(self.parameter, namespace(f).log(self.parameter * y) - f, above)

    def tail_width(self, y: EitherArray) -> Any:
        return self.parameter**-0.5

    def step(self, y: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> tuple[Any, Any]:
        return range_of_log_ratio(np.log(y), np.inf, self.parameter)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.maximum(rng.gamma(self.parameter, self.mean(f) / self.parameter), LEAST_AMOUNT)

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.mean(f) ** 2 / self.parameter

    def latent_variance(self) -> Any:
        """Return the variance of log y, which is ψ'(shape)."""
        return polygamma(1, self.parameter)
