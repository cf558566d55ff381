"""y ~ Normal(f, noise)."""

from typing import ClassVar

import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array
from scipy.special import logsumexp, ndtr

from taskgrove._core import EitherArray, namespace
from taskgrove.datasets._encoding import CONTINUOUS
from taskgrove.models._likelihoods.base import Expansion, Forecast, Likelihood


class GaussianLikelihood(Likelihood):
    name = "gaussian"
    target_kind = CONTINUOUS
    has_noise = True
    is_conjugate = True
    has_identity_link = True
    predictor_unit = "the target"
    losses: ClassVar = {
        "squared": "squared error over the target's variance",
        "log": "negative log density",
    }

    def distribution(self, f: Array, noise: Array) -> dist.Distribution:
        return dist.Normal(f, noise)

    def mean(self, f: EitherArray) -> EitherArray:
        return f

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        return Expansion(-((y - f) ** 2) / 2, y - f, namespace(f).ones_like(f))

    def tilted(self, y: EitherArray, mean: EitherArray, variance: EitherArray) -> Expansion:
        total = 1 + variance
        value = -((y - mean) ** 2 / total + namespace(mean).log(total)) / 2
        return Expansion(value, (y - mean) / total, 1 / total)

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
        inside = np.mean(np.abs(quantile - 0.5) < 0.45)
        slack = max(2 * np.sqrt(0.09 / len(y)), 0.03)
        excess = round(inside - 0.9, 9)
        judgement = "too wide" if excess > 0 else "too narrow"
        if abs(excess) <= slack:
            judgement = "about right"
        return (
            f"90% intervals hold {inside:.1%} of the held-out rows, "
            f"so overall they are {judgement}."
        )

    def loss_unit(self, y: np.ndarray) -> float:
        return float(np.nanstd(y))
