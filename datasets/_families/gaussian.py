"""y ~ Normal(f, √(noise² + se²)), where a row's se is known, and is usually 0."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace
from taskgrove.datasets._glm import (
    CONTINUOUS,
    IDENTITY,
    PROBIT,
    ContinuousFamily,
    Expansion,
    Forecast,
)


class Normal(ContinuousFamily):
    name = "gaussian"
    title = "Linear"
    link = IDENTITY
    target_kind = CONTINUOUS
    has_noise = True
    is_conjugate = True

    @property
    def _sd(self) -> Any:
        return self.noise if self.se is None else (self.noise**2 + self.se**2) ** 0.5

    def distribution(self, f: Array) -> Distribution:
        return dist.Normal(f, self._sd)

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        sd = self._sd
        return -np.square((y - f) / sd) / 2 - np.log(sd * np.sqrt(2 * np.pi))

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return ndtr((y - f) / self._sd)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return f + self._sd * rng.standard_normal(f.shape)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        return self.powered(y, f, namespace(f).zeros_like(f), 1.0)

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        return self.powered(y, mean, variance, 1.0)

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        """With s = sd², 2 log Z is −a (y − m)² / (s + a v) − a log s − log(1 + a v / s)."""
        log = namespace(mean).log
        own = self._sd**2
        precision = power / (own + power * variance)
        normaliser = power * log(own) + log(1 + power * variance / own)
        value = -((y - mean) ** 2 * precision + normaliser) / 2
        return Expansion(value, (y - mean) * precision, precision)

    def log_tail(self, y: EitherArray, f: EitherArray, above: bool) -> EitherArray:
        return PROBIT.log_chance(above, (f - y) / self._sd)

    def tail_width(self, y: EitherArray) -> Any:
        return self._sd

    def tilted_tail(self, y: Any, mean: Any, variance: Any, power: Any, above: bool) -> Expansion:
        if np.min(power) < 1:
            return super().tilted_tail(y, mean, variance, power, above)
        sd = self._sd
        value, slope, curvature = PROBIT.tilted(above, (mean - y) / sd, variance / sd**2)
        return Expansion(value, slope / sd, curvature / sd**2)

    def predictive_log_density(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        as_noise = Forecast(forecast.means, np.zeros(()), forecast.sds())
        return super().predictive_log_density(as_noise, y)

    def at_most(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        return self.given(noise=forecast.sds()).cdf(y[:, None], forecast.means).mean(1)

    def predictive_interval(self, forecast: Forecast, prob: float) -> np.ndarray:
        return forecast.central_interval(prob)
