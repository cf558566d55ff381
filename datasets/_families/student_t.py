"""y ~ StudentT(df, f, noise), whose heavy tails let a few rows lie far out."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln, logsumexp, ndtr, ndtri, stdtr, stdtrit

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.datasets._glm import (
    HEAVY_TAILED,
    IDENTITY,
    ContinuousFamily,
    Expansion,
    Family,
    Forecast,
    log_beta_cdf,
    roots_by_row,
)

_NODE_COUNTS = (24, 48, 96, 384)
_FURTHEST = 4.0  # times as far from its cavity as y is, that a site's peak may lie
_TRUSTED = 3.0  # how far out a standardised y is believed, before anything is fitted


def _gamma_span(shape: Any, shrunk_by: Any = 1.0) -> tuple[Any, Any, Any]:
    """The ends of a grid on the log of a Gamma variable, and its longest step. The grid also covers
    that variable over `shrunk_by`."""
    low = np.log(shape / shrunk_by) - np.minimum(6.5 / np.sqrt(shape) + 6 / shape, 11)
    high = np.log(shape + 6.5 * np.sqrt(shape) + 17)
    return low, high, np.minimum(0.7, shape**-0.5)


def _gamma_grid(shape: Any, low: Any, high: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Values of that variable, and their log probabilities. The first stands for all below it."""
    logs = np.linspace(low, high, count)
    step = (high - low) / (count - 1)
    values = np.exp(logs)
    log_shares = shape * logs - values - gammaln(shape) + np.log(step)
    log_shares[0] -= np.log(-np.expm1(-shape * step))
    return values, log_shares


def _tilted(gap: Any, variance: Any, shape: Any, width: Any) -> np.ndarray:
    """Tilt (1 + r² / width)^-shape, which is a mixture of Gaussians in r over their precision."""
    low, high, step = _gamma_span(shape, 1 + (gap**2 + variance) / width)
    tiers = np.searchsorted(_NODE_COUNTS[:-1], (high - low) / step + 1)
    found = np.empty((3, len(gap)))
    for tier in np.unique(tiers):
        rows = tiers == tier
        values, logs = _gamma_grid(shape[rows], low[rows], high[rows], _NODE_COUNTS[tier])
        own = 2 * values / width[rows]
        widening = 1 + own * variance[rows]
        precision = own / widening
        slopes = precision * gap[rows]
        logs -= (slopes * gap[rows] + np.log(widening)) / 2
        top = logs.max(0)
        shares = np.exp(logs - top)
        mass = shares.sum(0)
        slope = (shares * slopes).sum(0) / mass
        curvature = (shares * (precision - (slopes - slope) ** 2)).sum(0) / mass
        found[:, rows] = top + np.log(mass), slope, curvature
    return found


class StudentT(ContinuousFamily):
    name = "student-t"
    title = "Robust linear"
    link = IDENTITY
    target_kind = HEAVY_TAILED
    has_noise = True
    is_log_concave = False
    # A few rows far out would rule the squared error.
    losses: ClassVar = dict(reversed(Family.losses.items()))
    field = "df"
    prior = "Gamma", 2.0, 0.1
    meaning = "how light the noise's tails are"
    parameter_title = "Degrees of freedom"
    first_value = 5.0
    differs_by_target = True

    def distribution(self, f: Array) -> Distribution:
        return dist.StudentT(self.parameter, f, self.noise)

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return stdtr(self.parameter, (y - f) / self.noise)

    def log_tail(self, y: EitherArray, f: EitherArray, above: bool) -> EitherArray:
        """2 asinh(t / √df) is the log odds of a Beta(df / 2, df / 2) variable."""
        log_odds = 2 * namespace(f).arcsinh((y - f) / (self.noise * self.parameter**0.5))
        half = self.parameter / 2
        return log_beta_cdf(half, half, -log_odds if above else log_odds)

    def tail_width(self, y: EitherArray) -> Any:
        return self.noise

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return f + self.noise * rng.standard_t(self.parameter, f.shape)

    def _log_peak(self, like: EitherArray) -> EitherArray:
        log_beta = special_functions(like).betaln(self.parameter / 2, 0.5)
        return -log_beta - namespace(like).log(self.parameter * self.noise**2) / 2

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        width = self.parameter * self.noise**2
        squares = (y - f) ** 2
        value = self._log_peak(f) - (self.parameter + 1) / 2 * namespace(f).log1p(squares / width)
        weight = (self.parameter + 1) / (width + squares)
        return Expansion(value, weight * (y - f), weight * (width - squares) / (width + squares))

    def working(self, y: EitherArray, f: EitherArray) -> Expansion:
        """Take Fisher's information, (df + 1) / (df + 3) / noise², for the curvature."""
        information = (self.parameter + 1) / (self.parameter + 3) / self.noise**2
        return self.expansion(y, f)._replace(curvature=information * namespace(f).ones_like(f))

    def least_curvature(self, gap: EitherArray, slope: EitherArray) -> EitherArray:
        """Bound an outlier's, which is negative. A site with none would pull on f without end."""
        return np.abs(slope) / (_FURTHEST * np.abs(gap) + 1e-300)

    def first_guess(self, y: EitherArray) -> EitherArray:
        return namespace(y).clip(y, -_TRUSTED, _TRUSTED)

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Expansion:
        return self.powered(y, mean, variance, 1.0)

    def powered(self, y: Any, mean: Any, variance: Any, power: Any) -> Expansion:
        df = self.parameter
        arrays = np.broadcast_arrays(y - mean, variance, power * (df + 1) / 2, df * self.noise**2)
        value, *rest = _tilted(*map(np.ravel, arrays)).reshape(3, *arrays[0].shape)
        return Expansion(value + power * self._log_peak(value), *rest)

    def _as_gaussians(self, forecast: Forecast) -> tuple[np.ndarray, np.ndarray]:
        """Return the sds of a Gaussian mixture about each row's mean, and the shares."""
        _, variance, noise = forecast.merged()
        shape = float(self.parameter) / 2
        low, high, _ = _gamma_span(shape)
        values, logs = _gamma_grid(shape, low - 4 / shape, high, _NODE_COUNTS[1])
        return np.sqrt(variance + noise**2 * shape / values), np.exp(logs - logsumexp(logs))

    def at_most(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        sds, shares = self._as_gaussians(forecast)
        return ndtr((y - self.predictive_mean(forecast))[:, None] / sds) @ shares

    def predictive_interval(self, forecast: Forecast, prob: float) -> np.ndarray:
        sds, shares = self._as_gaussians(forecast)
        tail = (1 - prob) / 2

        def excess(log_half: np.ndarray, row: np.ndarray) -> np.ndarray:
            return ndtr(-np.exp(log_half)[:, None] / sds[row]) @ shares - tail

        bracket = np.log(-ndtri(tail) * sds[:, -1]) - 0.1, np.log(-ndtri(tail) * sds[:, 0]) + 0.1
        halves = np.exp(roots_by_row(excess, *bracket))
        return self.predictive_mean(forecast)[:, None] + np.outer(halves, [-1, 1])

    @np.errstate(divide="ignore")
    def sd_of_unit_noise(self) -> Any:
        """Return √(df / (df - 2)), which is infinite for a df of 2 or less."""
        return np.sqrt(self.parameter / np.maximum(self.parameter - 2, 0))

    def residual_quantiles(self, levels: np.ndarray) -> np.ndarray:
        return stdtrit(self.parameter, levels)
