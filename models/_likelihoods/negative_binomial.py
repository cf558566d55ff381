"""Counts of mean μ = exp(f), and of variance μ + μ² / dispersion."""

from typing import Any

import numpy as np
from scipy.special import betainc, expit, polygamma

from taskgrove._core import Array, Distribution, EitherArray, dist, namespace, special_functions
from taskgrove.models._likelihoods.counting import LARGEST_COUNT, Threshold, log_odds_kernel
from taskgrove.models._likelihoods.poisson import Poisson
from taskgrove.models._likelihoods.quadrature import Expansion


class NegativeBinomial(Poisson):
    """A Poisson whose rate is multiplied, in each row, by a Gamma variable of mean 1."""

    name = "negative-binomial"
    title = "Negative binomial"
    field = site = "dispersion"
    differs_by_target = True
    parameter_title = "Dispersion (θ, where the variance is μ + μ² / θ)"

    def start(self, rating_shares: Any) -> EitherArray:
        return np.array(3.0)

    def distribution(self, f: Array, noise: Array) -> Distribution:
        return dist.NegativeBinomial2(self.mean(f), self.parameter)

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.mean(f) + self.mean(f) ** 2 / self.parameter

    def latent_variance(self) -> Any:
        return polygamma(1, self.parameter)

    def _facts(self, y: EitherArray) -> tuple:
        return y, self.parameter, namespace(y).log(self.parameter)

    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion:
        y, dispersion, log_dispersion = facts
        return log_odds_kernel(f - log_dispersion, y, dispersion)

    def _constant(self, y: EitherArray) -> EitherArray:
        log_beta = special_functions(y).betaln(self.parameter, y + 1)
        return -log_beta - namespace(y).log(y + self.parameter)

    def _cdf(self, k: np.ndarray, f: np.ndarray) -> np.ndarray:
        return betainc(self.parameter, k + 1, expit(np.log(self.parameter) - f))

    def _threshold(self, k: np.ndarray) -> Threshold:
        return Threshold(np.log(k + 1), k + 1, self.parameter)

    def sample(self, f: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rate = rng.gamma(self.parameter, self.mean(f) / self.parameter)
        return rng.poisson(np.minimum(rate, LARGEST_COUNT))
