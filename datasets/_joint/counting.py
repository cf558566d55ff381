"""Counts that cannot be zero, as they are beyond a hurdle; and the quantiles of any counts."""

from collections.abc import Callable

import numpy as np

from taskgrove._core import Array, Bool, Distribution, EitherArray
from taskgrove.datasets._glm import LARGEST_COUNT, Expansion, Family, Forecast, expected

LEAST_LOG_MEAN = -18.0  # below which the chance of a count above zero has too few digits


def least_count(
    reaches: Callable[[np.ndarray, np.ndarray], Bool[np.ndarray, " M"]], size: int
) -> np.ndarray:
    """Find for each row the least k for which `reaches(k, rows)`: by doubling, then by halves."""
    short = np.full(size, -1.0)
    enough = np.full(size, LARGEST_COUNT)
    while len(rows := np.flatnonzero(enough - short > 1)):
        k = np.minimum(2 * short[rows] + 2, (short[rows] + enough[rows]) // 2)
        is_enough = reaches(k, rows)
        enough[rows[is_enough]] = k[is_enough]
        short[rows[~is_enough]] = k[~is_enough]
    return enough


class Truncated(Family):
    """p(y | f) / (1 − p(0 | f)) for y from 1, under some family of counts."""

    is_discrete = True
    differs_by_target = True  # so that its parameter may differ by row

    def __init__(self, counts: Family) -> None:
        self._counts = counts
        vars(self).update(link=counts.link, is_log_concave=counts.is_log_concave)

    @property
    def _whole(self) -> Family:
        return self._counts.given(parameter=self.parameter)

    def _above_zero(self, f: np.ndarray) -> np.ndarray:
        return -np.expm1(self._whole.log_density(np.zeros(()), f))

    def distribution(self, f: Array) -> Distribution:
        from taskgrove.datasets._joint.densities import AboveZero  # which imports JAX

        return AboveZero(self._whole.distribution(f.clip(LEAST_LOG_MEAN)))

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        """With o the odds of a zero, the denominator adds o s₀ to the slope, and takes
        o ((1 + o) s₀² − c₀) from the curvature. Below the least mean the value is a line."""
        at = np.maximum(f, LEAST_LOG_MEAN)
        own, zero = (self._whole.expansion(each, at) for each in (y, np.zeros(())))
        above = -np.expm1(zero.value)
        odds = np.exp(zero.value) / above
        slope = own.slope + odds * zero.slope
        curvature = own.curvature - odds * ((1 + odds) * zero.slope**2 - zero.curvature)
        value = own.value - np.log(above) + slope * (f - at)
        return Expansion(
            value, slope, np.maximum(curvature, 0) if self.is_log_concave else curvature
        )

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def first_guess(self, y: EitherArray) -> EitherArray:
        return self._counts.first_guess(y - 1)

    def predictive_mean(self, forecast: Forecast) -> np.ndarray:
        return expected(self.mean, forecast.means, forecast.variance).mean(1)

    def mean(self, f: EitherArray) -> EitherArray:
        f = np.maximum(f, LEAST_LOG_MEAN)
        return self._whole.mean(f) / self._above_zero(f)

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        f = np.maximum(f, LEAST_LOG_MEAN)
        return np.where(y > 0, 1 - (1 - self._whole.cdf(y, f)) / self._above_zero(f), 0).clip(0, 1)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Keep a draw of the counts unless it is zero, and in its place invert the cdf."""
        found = np.array(self._whole.sample(f, rng), float)
        is_zero = found == 0
        levels, f = rng.random(is_zero.sum()), f[is_zero]
        parameter = None
        if self.parameter is not None:
            parameter = np.broadcast_to(self.parameter, found.shape)[is_zero]

        def reaches(k: np.ndarray, rows: np.ndarray) -> np.ndarray:
            own = self if parameter is None else self.given(parameter=parameter[rows])
            return own.cdf(k, f[rows]) > levels[rows]

        found[is_zero] = least_count(reaches, len(f))
        return found
