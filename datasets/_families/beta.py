"""Proportions of mean μ = sigmoid(f), and of variance μ (1 − μ) / (1 + precision)."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import polygamma

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.datasets._glm import (
    LARGEST_LOG,
    LEAST_AMOUNT,
    LOGIT,
    PROPORTIONS,
    ContinuousFamily,
    Expansion,
    log_beta_cdf,
    of_beta_shapes,
    scaled_log_gamma,
)

_LARGEST = 1 - np.finfo(float).epsneg


def beta_shapes(f: EitherArray, precision: Any) -> tuple[Any, Any]:
    """Return precision · μ and precision · (1 − μ), which are never quite 0."""
    f = namespace(f).clip(f, -LARGEST_LOG, LARGEST_LOG)
    return precision * LOGIT.chance(1, f), precision * LOGIT.chance(0, f)


def _of_shape(log_shape: EitherArray, log_y: Any) -> Expansion:
    """Expand a log y − log Γ(a) in log a, where Γ(a) is Γ(1 + a) / a."""
    log_gamma = scaled_log_gamma(log_shape)
    linear = namespace(log_shape).exp(log_shape) * log_y
    return Expansion(
        linear + log_shape - log_gamma.value,
        linear + 1 - log_gamma.slope,
        -linear - log_gamma.curvature,
    )


class Beta(ContinuousFamily):
    """Far from y, the log density falls only as a line in f, so it is not concave."""

    name = "beta"
    link = LOGIT
    target_kind = PROPORTIONS
    is_log_concave = False
    is_bounded = True
    field = "precision"
    prior = "LogNormal", 3.0, 2.5
    meaning = "how little the proportions scatter"
    parameter_title = "Precision (φ, where the variance is μ (1 − μ) / (1 + φ))"
    first_value = 5.0
    sways_weights = True
    differs_by_target = True

    def distribution(self, f: Array) -> Distribution:
        return dist.Beta(*beta_shapes(f, self.parameter))

    def rough_parameter(self, y: np.ndarray) -> float:
        return max(y.mean() * (1 - y.mean()) / max(y.var(), 1e-300) - 1, 0.1)

    def first_guess(self, y: EitherArray) -> EitherArray:
        """Find the likelihood's peak, where ψ(a) − ψ(b) = logit y, roughly.

        A y at 0 does not put μ there: for a small a, ψ(a) is −1 / a.
        """
        log_odds = self.link.forward(y)
        if self.parameter is None:
            return log_odds
        xp = namespace(y)
        furthest = xp.log1p(self.parameter * xp.maximum(abs(log_odds), 1))
        return xp.clip(log_odds, -furthest, furthest)

    def expansion(self, y: EitherArray, f: EitherArray) -> Expansion:
        xp = namespace(f)
        logs = xp.log(y), xp.log1p(-y)
        sides = (partial(_of_shape, log_y=each) for each in logs)
        found = of_beta_shapes(f, self.parameter, *sides)
        constant = special_functions(f).gammaln(self.parameter) - sum(logs)
        return found._replace(value=found.value + constant)

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.expansion(y, f).value

    def log_tail(self, y: EitherArray, f: EitherArray, above: bool) -> EitherArray:
        a, b = beta_shapes(f, self.parameter)
        log_odds = self.link.forward(y) + namespace(f).zeros_like(f)
        return log_beta_cdf(b, a, -log_odds) if above else log_beta_cdf(a, b, log_odds)

    def tail_width(self, y: EitherArray) -> Any:
        return (1 + self.parameter * y * (1 - y)) ** -0.5

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.clip(rng.beta(*beta_shapes(f, self.parameter)), LEAST_AMOUNT, _LARGEST)

    def variance(self, f: np.ndarray) -> np.ndarray:
        return LOGIT.chance(1, f) * LOGIT.chance(0, f) / (1 + self.parameter)

    def latent_variance(self) -> Any:
        """Return the variance of logit y where μ is a half, which is 2 ψ'(precision / 2)."""
        return 2 * polygamma(1, self.parameter / 2)
