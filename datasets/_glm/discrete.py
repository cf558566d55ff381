"""What the families of whole numbers share: classes, ratings, counts and successes."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from taskgrove._core import EitherArray, namespace
from taskgrove.datasets._glm.family import Family
from taskgrove.datasets._glm.forecast import Forecast
from taskgrove.datasets._glm.quadrature import TAIL, Expansion
from taskgrove.datasets._glm.tilting import tilted_by_quadrature

LARGEST_COUNT = 2.0**52  # past which floats skip whole numbers


class DiscreteFamily(Family):
    """y is a whole number from 0."""

    is_discrete = True
    losses: ClassVar = {"log": "negative log probability", "squared": Family.losses["squared"]}

    def first_guess(self, y: EitherArray) -> EitherArray:
        return namespace(y).zeros_like(y)

    def latent_variance(self) -> Any:
        """Return the link's, which leaves out the variance of sampling a count."""
        return self.link.latent_variance

    def has_mass(self, y: np.ndarray) -> Any:
        return np.ones(len(y), bool)

    def quantile_range(self, forecast: Forecast, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below = np.where(y > 0, self.at_most(forecast, np.maximum(y - 1, 0)), 0)
        return below, self.at_most(forecast, y)

    @np.errstate(over="ignore", invalid="ignore")
    def _quantile(self, forecast: Forecast, level: float) -> np.ndarray:
        """Find the least y that reaches it: by steps that double from a guess, then by halves."""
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
            reaches = self.of_rows(rows).at_most(forecast.take(rows), k) >= level
            enough[rows[reaches]] = k[reaches]
            short[rows[~reaches]] = k[~reaches]
            stride = np.minimum(step[rows], (enough[rows] - short[rows]) / 2)
            trial[rows] = k + np.where(reaches, -stride, stride)
            step[rows] *= 2
        return enough

    def on_calibration(self, y: np.ndarray, prediction: np.ndarray, quantile: np.ndarray) -> str:
        on_coverage = super().on_calibration(y, prediction, quantile)
        return f"Allowing for their ends being whole numbers, {on_coverage}"


class CountingFamily(DiscreteFamily):
    """log p(y | f) is `_kernel(f, *_facts(y))` plus `_constant(y)`, which quadrature can skip."""

    one_sided = "Tasks whose counts are all zero"

    @abstractmethod
    def _facts(self, y: EitherArray) -> tuple: ...

    @abstractmethod
    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion: ...

    @abstractmethod
    def _constant(self, y: EitherArray) -> EitherArray: ...

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        found = self._kernel(f, *self._facts(y))
        return found._replace(value=found.value + self._constant(y))

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        facts = self._facts(y)
        found = tilted_by_quadrature(
            self._kernel, facts, self.first_guess(y), mean, variance, is_concave=self.is_log_concave
        )
        return found._replace(value=found.value + self._constant(y))

    def one_sided_tasks(self, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return (rows > 0) & (squares == 0)


def range_of_log_ratio(centre: Any, above: Any, below: Any) -> tuple[Any, Any]:
    """Bound centre + log(A / B), for Gamma variables of mean 1 and of these shapes.

    A count is at most k just if f is below such a threshold, so this is its family's `step`.
    """
    reach = np.sqrt(2 * TAIL * (1 / above + 1 / below))
    return centre - reach - TAIL / above, centre + reach + TAIL / below
