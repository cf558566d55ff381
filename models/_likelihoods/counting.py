"""What the likelihoods of counts and of successes share."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.special import ndtr, ndtri

from taskgrove._core import EitherArray, namespace
from taskgrove.models._likelihoods.base import Forecast
from taskgrove.models._likelihoods.discrete import DiscreteLikelihood
from taskgrove.models._likelihoods.quadrature import Expansion, tilted_by_quadrature

LARGEST_COUNT = 2.0**52  # past which floats skip whole numbers
_NODES, _WEIGHTS = legendre.leggauss(32)
_TAIL = 10.0  # minus the log of a probability that can be left out
_SDS = 5.0  # likewise, of a Gaussian


class Threshold(NamedTuple):
    """y is at most k just if f is below a random threshold: `centre`, plus the log of a Gamma
    variable of shape `above` and mean 1, less that of one of shape `below`."""

    centre: Any
    above: Any
    below: Any


def log_odds_kernel(z: EitherArray, ups: EitherArray, downs: EitherArray) -> Expansion:
    """Of log(sigmoid(z)^ups · sigmoid(-z)^downs), in a form in which nothing cancels."""
    xp = namespace(z)
    odds = xp.exp(-xp.abs(z))
    larger = 1 / (1 + odds)
    smaller = odds * larger
    value = -(ups + downs) * xp.log1p(odds) - xp.where(z > 0, downs * z, -ups * z)
    slope = xp.where(z > 0, ups * smaller - downs * larger, ups * larger - downs * smaller)
    return Expansion(value, slope, (ups + downs) * larger * smaller)


class CountingLikelihood(DiscreteLikelihood):
    """log p(y | f) is `_kernel(f, *_facts(y))`, which is concave, plus `_constant(y)`."""

    one_sided = "Tasks whose counts are all zero"

    @abstractmethod
    def _facts(self, y: EitherArray) -> tuple: ...

    @abstractmethod
    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion: ...

    @abstractmethod
    def _constant(self, y: EitherArray) -> EitherArray: ...

    @abstractmethod
    def _cdf(self, k: np.ndarray, f: np.ndarray) -> np.ndarray:
        """The probability of k or less, given f."""

    @abstractmethod
    def _threshold(self, k: np.ndarray) -> Threshold: ...

    @abstractmethod
    def variance(self, f: np.ndarray) -> np.ndarray:
        """Of y, given f."""

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        found = self._kernel(f, *self._facts(y))
        return found._replace(value=found.value + self._constant(y))

    def tilted(self, y: EitherArray, mean: EitherArray, variance: EitherArray) -> Expansion:
        facts = self._facts(y)
        found = tilted_by_quadrature(self._kernel, facts, self.first_guess(y), mean, variance)
        return found._replace(value=found.value + self._constant(y))

    def residuals(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return (y - self.mean(f)) / np.sqrt(np.maximum(self.variance(f), 1e-300))

    def one_sided_tasks(self, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return (rows > 0) & (squares == 0)

    @np.errstate(all="ignore")
    def at_most(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        """The nodes lie where neither f's distribution nor the threshold's has died away."""
        mean, variance, _ = forecast.merged()
        sd = np.sqrt(np.maximum(variance, 1e-24))
        k = np.maximum(y, 0)[:, None]
        centre, above, below = self._threshold(k)
        reach = np.sqrt(2 * _TAIL * (1 / above + 1 / below))
        low = np.clip((centre - reach - _TAIL / above - mean) / sd, -_SDS, _SDS)
        high = np.clip((centre + reach + _TAIL / below - mean) / sd, -_SDS, _SDS)
        z = low + (high - low) * (_NODES + 1) / 2
        weights = _WEIGHTS * np.exp(-(z**2) / 2)
        inside = (weights * self._cdf(k, mean + sd * z)).sum(1) / weights.sum(1)
        start, end = (ndtr(np.where(abs(x) < _SDS, x, x * np.inf))[:, 0] for x in (low, high))
        return np.where(y < 0, 0, start + (end - start) * inside)

    def predictive_interval(self, forecast: Forecast, prob: float) -> np.ndarray:
        """For a new y. Its ends are whole numbers, so it holds `prob` or more."""
        merged = forecast.merged()
        return np.column_stack([self._quantile(merged, (1 + side * prob) / 2) for side in (-1, 1)])

    @np.errstate(over="ignore", invalid="ignore")
    def _quantile(self, forecast: Forecast, level: float) -> np.ndarray:
        """The least count that reaches it: by steps that double from a guess, then by halves."""
        f, variance, _ = forecast
        z = ndtri(level)
        middle = self.mean(f)
        by_f = self.mean(f + z * np.sqrt(variance)) - middle
        reach = np.sign(z) * np.sqrt(by_f**2 + z**2 * self.variance(f))
        trial = np.nan_to_num(middle + reach)[:, 0]
        step = np.ceil(np.nan_to_num(np.abs(reach[:, 0]) / 50, posinf=LARGEST_COUNT) + 1e-9)
        short = np.full(len(f), -1.0)
        enough = np.full(len(f), LARGEST_COUNT)
        while len(rows := np.flatnonzero(enough - short > 1)):
            k = np.clip(np.floor(trial[rows]), short[rows] + 1, enough[rows] - 1)
            own = self.given(trials=self.trials[rows] if np.ndim(self.trials) else None)
            reaches = own.at_most(Forecast(*(part[rows] for part in forecast)), k) >= level
            enough[rows[reaches]] = k[reaches]
            short[rows[~reaches]] = k[~reaches]
            stride = np.minimum(step[rows], (enough[rows] - short[rows]) / 2)
            trial[rows] = k + np.where(reaches, -stride, stride)
            step[rows] *= 2
        return enough
