"""y ~ Normal(f, noise)."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import logsumexp, ndtr

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace
from taskgrove.datasets._encoding import CONTINUOUS
from taskgrove.models._likelihoods.base import Forecast, Likelihood, on_coverage
from taskgrove.models._likelihoods.quadrature import Expansion


class GaussianLikelihood(Likelihood):
    name = "gaussian"
    target_kind = CONTINUOUS
    has_noise = True
    is_conjugate = True
    has_identity_link = True
    title = "Linear"
    predictor_unit = "the target"
    losses: ClassVar = {
        "squared": "squared error over the target's variance",
        "log": "negative log density",
    }

    def distribution(self, f: Array, noise: Array) -> Distribution:
        return dist.Normal(f, noise)

    def mean(self, f: EitherArray) -> EitherArray:
        return f

    def _own_variance(self) -> Any:
        return self.noise**2 if self.se is None else self.noise**2 + self.se**2

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        return self.tilted(y, f, namespace(f).zeros_like(f))

    def tilted(self, y: EitherArray, mean: EitherArray, variance: EitherArray) -> Expansion:
        return self.powered(y, mean, variance, 1.0)

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        log = namespace(mean).log
        own = self._own_variance()
        precision = power / (own + power * variance)
        normaliser = power * log(own) + log(1 + power * variance / own)
        value = -((y - mean) ** 2 * precision + normaliser) / 2
        return Expansion(value, (y - mean) * precision, precision)

    def log_density(self, y: np.ndarray, f: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return -np.square((y - f) / noise) / 2 - np.log(noise * np.sqrt(2 * np.pi))

    def sample(self, f: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return f + noise * rng.standard_normal(f.shape)

    def predictive_mean(self, forecast: Forecast) -> np.ndarray:
        return forecast.means.mean(1)

    def predictive_log_density(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        each = self.log_density(y[:, None], forecast.means, forecast.sds())
        return logsumexp(each, 1) - np.log(each.shape[1])

    def predictive_cdf(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        return ndtr((y[:, None] - forecast.means) / forecast.sds()).mean(1)

    def predictive_interval(self, forecast: Forecast, prob: float) -> np.ndarray:
        """For a new y."""
        return forecast.central_interval(prob)

    def on_calibration(self, y: np.ndarray, prediction: np.ndarray, quantile: np.ndarray) -> str:
        return on_coverage(quantile)

    def loss_unit(self, y: np.ndarray) -> float:
        return float(np.nanstd(y))
