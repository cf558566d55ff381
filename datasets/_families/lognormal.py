"""log y ~ Normal(f, sigma), so that y has the median exp(f), and the mean exp(f + sigma² / 2)."""

from typing import Any

import numpy as np

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace
from taskgrove.datasets._families.gaussian import Normal
from taskgrove.datasets._glm import POSITIVE, ContinuousFamily, Expansion, Forecast, Log


class LogNormal(ContinuousFamily):
    name = "lognormal"
    link = Log("log median", "ratio")
    target_kind = POSITIVE
    field = "sigma"
    prior = "LogNormal", -0.5, 2.0
    meaning = "the residual sd in logs"
    parameter_title = "Sigma (the residual sd of log y)"
    has_mean_shift = True
    sways_weights = True
    differs_by_target = True

    @property
    def _of_logs(self) -> Normal:
        return Normal().given(noise=self.parameter)

    def _forecast_of_logs(self, forecast: Forecast) -> Forecast:
        return forecast._replace(noise=np.zeros_like(forecast.variance) + self.parameter)

    def distribution(self, f: Array) -> Distribution:
        return dist.LogNormal(f, self.parameter)

    def rough_parameter(self, y: np.ndarray) -> float:
        return max(float(np.log(y).std()), 1e-9)

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self._of_logs.log_density(np.log(y), f) - np.log(y)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        return self.powered(y, f, namespace(f).zeros_like(f), 1.0)

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        return self.powered(y, mean, variance, 1.0)

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        """Add the Jacobian of the log to the Gaussian's, and the constant that it leaves out."""
        log_y = namespace(mean).log(y)
        found = self._of_logs.powered(log_y, mean, variance, power)
        return found._replace(value=found.value - power * (log_y + np.log(2 * np.pi) / 2))

    def log_tail(self, y: EitherArray, f: EitherArray, above: bool) -> EitherArray:
        return self._of_logs.log_tail(namespace(f).log(y), f, above)

    def tail_width(self, y: EitherArray) -> Any:
        return self.parameter

    def tilted_tail(self, y: Any, mean: Any, variance: Any, power: Any, above: bool) -> Expansion:
        return self._of_logs.tilted_tail(np.log(y), mean, variance, power, above)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.link.inverse(self._of_logs.sample(f, rng))

    @property
    def mean_shift(self) -> Any:
        return self.parameter**2 / 2

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.mean(f) ** 2 * np.expm1(self.parameter**2)

    def latent_variance(self) -> Any:
        return self.parameter**2

    @np.errstate(divide="ignore")
    def at_most(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        return Normal().at_most(self._forecast_of_logs(forecast), np.log(y))

    def predictive_interval(self, forecast: Forecast, prob: float) -> np.ndarray:
        return self.link.inverse(self._forecast_of_logs(forecast).central_interval(prob))
