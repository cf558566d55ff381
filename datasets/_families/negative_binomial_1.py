"""Counts of mean μ = exp(f), and of variance μ (1 + φ), as under a quasi-Poisson.

It is the negative binomial whose size is r = μ / φ.
"""

from typing import Any

import numpy as np
from scipy.special import betainc

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.datasets._families.poisson import Poisson
from taskgrove.datasets._glm import LARGEST_COUNT, LARGEST_LOG, Expansion, Family, log_rising


class NegativeBinomial1(Poisson):
    """Far below a count, the log probability falls only as a line in f, so it is not concave."""

    name = "negative-binomial-1"
    title = "Negative binomial (linear variance)"
    is_log_concave = False
    field = "phi"
    prior = "LogNormal", 0.0, 5.0  # wide, since φ depends on the target's unit
    meaning = "how much the target scatters"
    parameter_title = "Dispersion (φ, where the variance is μ (1 + φ))"
    sways_weights = True
    differs_by_target = True
    step = Family.step

    def _size(self, f: EitherArray) -> EitherArray:
        return self.mean(namespace(f).maximum(f, -LARGEST_LOG)) / self.parameter

    def distribution(self, f: Array) -> Distribution:
        return dist.GammaPoisson(self._size(f), 1 / self.parameter)

    def rough_parameter(self, y: np.ndarray) -> float:
        """Keep φ below a typical count. Far above, the rows tell only μ / φ, and a fit crawls."""
        typical = np.exp(np.log1p(y).mean())
        return float(np.clip(y.var() / max(y.mean(), 1e-300), 1, typical))

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.mean(f) * (1 + self.parameter)

    def residual_variance(self, sampling: float) -> Any:
        """Return log(1 + (1 + φ) / μ), at the target's mean."""
        return np.log1p((1 + self.parameter) * np.expm1(sampling))

    def _facts(self, y: EitherArray) -> tuple:
        xp = namespace(y)
        return y, xp.log(self.parameter), xp.log1p(self.parameter)

    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion:
        """Expand log Γ(y + r) − log Γ(r) − r log(1 + φ)."""
        y, log_phi, log_ratio = facts
        value, slope, curvature = log_rising(f - log_phi, y)
        cost = self.link.inverse(f - log_phi) * log_ratio
        return Expansion(value - cost, slope - cost, curvature + cost)

    def _constant(self, y: EitherArray) -> EitherArray:
        return -y * namespace(y).log1p(1 / self.parameter) - special_functions(y).gammaln(y + 1)

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return betainc(self._size(f), y + 1, 1 / (1 + self.parameter))

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(np.minimum(rng.gamma(self._size(f), self.parameter), LARGEST_COUNT))
