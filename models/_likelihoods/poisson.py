"""y ~ Poisson(exp(f))."""

from typing import Any

import numpy as np
from scipy.special import gammaincc

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.datasets._encoding import COUNTS
from taskgrove.models._likelihoods.base import Forecast
from taskgrove.models._likelihoods.counting import LARGEST_COUNT, CountingLikelihood, Threshold
from taskgrove.models._likelihoods.quadrature import Expansion

_LARGEST_LOG = 300.0  # whose exponential can still be squared


class Poisson(CountingLikelihood):
    name = "poisson"
    title = "Poisson"
    target_kind = COUNTS
    predictor_unit = "log rate"
    ratio_name = "rate ratio"
    latent_noise = 0.0

    def distribution(self, f: Array, noise: Array) -> Distribution:
        return dist.Poisson(self.mean(f))

    def mean(self, f: EitherArray) -> EitherArray:
        xp = namespace(f)
        return xp.exp(xp.minimum(f, _LARGEST_LOG))

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.mean(f)

    def first_guess(self, y: EitherArray) -> EitherArray:
        return namespace(y).log(y + 0.5)

    def _facts(self, y: EitherArray) -> tuple:
        """The kernel is measured from the count's own log, or a large one would lose its digits."""
        size = namespace(y).maximum(y, 1)
        return y, size, namespace(y).log(size)

    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion:
        y, size, log_size = facts
        xp = namespace(f)
        gap = f - log_size
        excess = size * xp.expm1(xp.minimum(gap, _LARGEST_LOG))
        return Expansion(y * gap - excess, y - size - excess, size + excess)

    def _constant(self, y: EitherArray) -> EitherArray:
        _, size, log_size = self._facts(y)
        return y * log_size - size - special_functions(y).gammaln(y + 1)

    def _cdf(self, k: np.ndarray, f: np.ndarray) -> np.ndarray:
        return gammaincc(k + 1, self.mean(f))

    def _threshold(self, k: np.ndarray) -> Threshold:
        return Threshold(np.log(k + 1), k + 1, np.inf)

    def sample(self, f: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(rng.poisson(np.minimum(self.mean(f), LARGEST_COUNT)))

    def predictive_mean(self, forecast: Forecast) -> np.ndarray:
        return self.mean(forecast.means + forecast.variance / 2).mean(1)
