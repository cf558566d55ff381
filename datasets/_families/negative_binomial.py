"""Counts of mean μ = exp(f), and of variance μ + μ² / dispersion."""

from typing import Any

import numpy as np
from scipy.special import betainc, expit, polygamma

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.datasets._families.poisson import Poisson
from taskgrove.datasets._glm import LARGEST_COUNT, LOGIT, Expansion, range_of_log_ratio


class NegativeBinomial(Poisson):
    """A Poisson whose rate is multiplied, in each row, by a Gamma variable of mean 1."""

    name = "negative-binomial"
    field = "dispersion"
    prior = "LogNormal", 1.5, 1.5
    meaning = "how little extra scatter the counts have"
    first_value = 3.0
    differs_by_target = True
    parameter_title = "Dispersion (θ, where the variance is μ + μ² / θ)"

    def distribution(self, f: Array) -> Distribution:
        return dist.NegativeBinomial2(self.mean(f), self.parameter)

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.mean(f) + self.mean(f) ** 2 / self.parameter

    def latent_variance(self) -> Any:
        return polygamma(1, self.parameter)

    def _facts(self, y: EitherArray) -> tuple:
        return y, self.parameter, namespace(y).log(self.parameter)

    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion:
        y, dispersion, log_dispersion = facts
        return LOGIT.kernel(f - log_dispersion, y, dispersion)

    def _constant(self, y: EitherArray) -> EitherArray:
        log_beta = special_functions(y).betaln(self.parameter, y + 1)
        return -log_beta - namespace(y).log(y + self.parameter)

    def cdf(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return betainc(self.parameter, y + 1, expit(np.log(self.parameter) - f))

    def step(self, y: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> tuple[Any, Any]:
        return range_of_log_ratio(np.log(y + 1), y + 1, self.parameter)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rate = rng.gamma(self.parameter, self.mean(f) / self.parameter)
        return rng.poisson(np.minimum(rate, LARGEST_COUNT))
