"""Gaussian integrals over a row's R predictors, built from integrals over one of them at a time.

Let Z(m) = ∫ p(y | f) N(f; m, V) df, with the gradient g = ∇ log Z and the curvature C = −∇² log Z.
The tilted distribution then has the mean m + V g, and the covariance V − V C V.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._glm import Expansion

Factor = Callable[[np.ndarray, np.ndarray], Expansion]  # of log Z, given one f's mean and variance


class JointForecast(NamedTuple):
    """Each row's predictors, as one Gaussian."""

    means: Float[np.ndarray, "N R"]
    covariance: Float[np.ndarray, "N R R"]

    @classmethod
    def of_independent(cls, means: np.ndarray, variances: np.ndarray) -> "JointForecast":
        return cls(means, np.maximum(variances, 1e-12)[..., None] * np.eye(means.shape[1]))

    def take(self, rows: np.ndarray) -> "JointForecast":
        return JointForecast(self.means[rows], self.covariance[rows])


def times(matrices: Float[np.ndarray, "N R R"], vectors: np.ndarray) -> Float[np.ndarray, "N R"]:
    """Multiply each row's vector by its own matrix."""
    return np.einsum("nij,nj->ni", matrices, vectors)


def outer(vectors: Float[np.ndarray, "N R"]) -> Float[np.ndarray, "N R R"]:
    """Return each row's v v'."""
    return vectors[:, :, None] * vectors[:, None]


class JointExpansion(NamedTuple):
    """log Z, g and C, for each row."""

    value: Float[np.ndarray, " N"]
    slope: Float[np.ndarray, "N R"]
    curvature: Float[np.ndarray, "N R R"]

    @classmethod
    def flat(cls, forecast: JointForecast) -> "JointExpansion":
        """Expand a likelihood that is 1 everywhere."""
        means, covariance = forecast
        return cls(np.zeros(len(means)), np.zeros(means.shape), np.zeros(covariance.shape))

    def _loadings(self, forecast: JointForecast, place: int) -> Float[np.ndarray, "N R"]:
        """Return (I − C V) e, which is how the tilted mean of one predictor moves with m."""
        found = -times(self.curvature, forecast.covariance[:, place])
        found[:, place] += 1
        return found

    def moments(self, forecast: JointForecast, place: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the tilted mean and variance of one predictor."""
        row = forecast.covariance[:, place]
        mean = forecast.means[:, place] + np.einsum("ni,ni->n", row, self.slope)
        variance = np.einsum("ni,ni->n", row, self._loadings(forecast, place))
        return mean, np.maximum(variance, 1e-30)

    def times(self, forecast: JointForecast, place: int, factor: Factor) -> "JointExpansion":
        """Multiply the likelihood by a factor that reads one predictor.

        What has been tilted so far is taken to be Gaussian. That is exact for a first factor, and
        for one whose predictor is uncorrelated with those of the earlier ones.
        """
        return self.with_factor(forecast, place, factor(*self.moments(forecast, place)))

    def with_factor(self, forecast: JointForecast, place: int, own: Expansion) -> "JointExpansion":
        """Likewise, for a factor that has been expanded at that predictor's tilted `moments`."""
        value, slope, curvature = own
        loadings = self._loadings(forecast, place)
        return JointExpansion(
            self.value + value,
            self.slope + slope[:, None] * loadings,
            self.curvature + curvature[:, None, None] * outer(loadings),
        )

    def complement(self) -> "JointExpansion":
        """Expand log(1 − Z), where Z is a probability. With o = Z / (1 − Z), its g is −o g."""
        rest = np.maximum(-np.expm1(self.value), 1e-12)
        odds = (np.exp(self.value) / rest)[:, None]
        curvature = odds[..., None] * ((1 + odds[..., None]) * outer(self.slope) - self.curvature)
        return JointExpansion(np.log(rest), -odds * self.slope, curvature)


def summed(parts: Sequence[JointExpansion]) -> JointExpansion:
    """Expand the log of a sum of masses: g is their mean slope, and C = E[C] − Cov(g)."""
    if len(parts) == 1:
        return parts[0]
    values, slopes, curvatures = map(np.stack, zip(*parts, strict=True))
    top = values.max(0)
    shares = np.exp(values - top)
    total = shares.sum(0)
    shares /= total
    slope = np.einsum("qn,qni->ni", shares, slopes)
    apart = slopes - slope
    curvature = np.einsum("qn,qnij->nij", shares, curvatures)
    curvature -= np.einsum("qni,qnj->nij", shares[..., None] * apart, apart)
    return JointExpansion(top + np.log(total), slope, curvature)
