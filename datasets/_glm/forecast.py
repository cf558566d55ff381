"""A row's linear predictor under a posterior, from which a family makes its predictions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from taskgrove._core import Float


class Forecast(NamedTuple):
    """Each row's f under a posterior, as an equal mixture of C Gaussians of one variance."""

    means: Float[np.ndarray, "N C"]
    variance: Float[np.ndarray, "N 1"]
    noise: Float[np.ndarray, "N C_or_1"]  # the residual sd, or 0 under a likelihood that has none

    def sds(self) -> Float[np.ndarray, "N C_or_1"]:
        """Return each component's sd of f plus the noise."""
        return np.sqrt(np.maximum(self.variance + self.noise**2, 1e-24))

    def merged(self) -> "Forecast":
        """Replace the mixture by one Gaussian of the same mean and variance."""
        variance = self.variance + self.means.var(1, keepdims=True)
        noise = np.sqrt(np.square(self.noise).mean(1, keepdims=True))
        return Forecast(self.means.mean(1, keepdims=True), variance, noise)

    def take(self, rows: np.ndarray) -> "Forecast":
        return Forecast(self.means[rows], self.variance[rows], self.noise[rows])

    def central_interval(self, prob: float) -> Float[np.ndarray, "N 2"]:
        """Return the central interval of f plus the noise."""
        tail = (1 - prob) / 2
        if not (self.variance.any() or self.noise.any()):
            return np.quantile(self.means, [tail, 1 - tail], axis=1).T
        sds = self.sds()
        return np.column_stack(
            [_quantile(self.means, sds, tail), -_quantile(-self.means, sds, tail)]
        )


def _quantile(means: Float[np.ndarray, "N C"], sds: np.ndarray, level: float) -> np.ndarray:
    """Find a quantile of each row's equal mixture of Gaussians."""
    # It lies between the least and the greatest of the components' own quantiles.
    each = means + ndtri(level) * sds
    unit = sds.mean(1, keepdims=True)
    least = each.min(1, keepdims=True)
    reach = ((each - least) / unit).max(1)
    if not reach.any():
        return least[:, 0]
    offsets = (means - least) / unit
    widths = sds / unit

    def excess(x: np.ndarray, row: np.ndarray) -> np.ndarray:
        return ndtr((x[:, None] - offsets[row]) / widths[row]).mean(1) - level

    bracket = (np.full(len(means), -0.01), reach + 0.01)
    return least[:, 0] + roots_by_row(excess, *bracket) * unit[:, 0]


def roots_by_row(function: Callable, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Find where `function(x, row)` is zero, between each row's bounds."""
    from scipy.optimize.elementwise import find_root  # slow to import, and most fits never need it

    rows = np.arange(len(lower))
    return find_root(function, (lower, upper), args=(rows,), tolerances={"xatol": 1e-9}).x
