"""y ~ Binomial(trials, sigmoid(f)). EM fits it as the logistic, on the trials one by one."""

from typing import Any

import numpy as np
from scipy.special import betainc, expit

from taskgrove._core import (
    Array,
    Distribution,
    EitherArray,
    dist,
    jnp,
    namespace,
    special_functions,
)
from taskgrove.datasets._encoding import SUCCESSES
from taskgrove.models._likelihoods.base import Forecast
from taskgrove.models._likelihoods.counting import CountingLikelihood, Threshold, log_odds_kernel
from taskgrove.models._likelihoods.logistic import Logistic
from taskgrove.models._likelihoods.quadrature import Expansion

_ONE_TRIAL = Logistic()


class Binomial(CountingLikelihood):
    name = "binomial"
    title = "Binomial"
    is_bounded = True
    target_kind = SUCCESSES
    predictor_unit = Logistic.predictor_unit
    ratio_name = Logistic.ratio_name
    latent_noise = Logistic.latent_noise
    one_sided = "Tasks with no successes"
    one_trial = _ONE_TRIAL

    def distribution(self, f: Array, noise: Array) -> Distribution:
        return dist.BinomialLogits(f, jnp.asarray(self.trials).astype(int))

    def mean(self, f: EitherArray) -> EitherArray:
        return self.trials * special_functions(f).expit(f)

    def variance(self, f: np.ndarray) -> np.ndarray:
        return self.mean(f) * expit(-f)

    def first_guess(self, y: EitherArray) -> EitherArray:
        return namespace(y).log((y + 0.5) / (self.trials - y + 0.5))

    def _facts(self, y: EitherArray) -> tuple:
        return y, self.trials - y

    def _kernel(self, f: EitherArray, *facts: Any) -> Expansion:
        return log_odds_kernel(f, *facts)

    def _constant(self, y: EitherArray) -> EitherArray:
        log_beta = special_functions(y).betaln(y + 1, self.trials - y + 1)
        return -log_beta - namespace(y).log(self.trials + 1)

    def _failures(self, k: np.ndarray) -> np.ndarray:
        return np.maximum(self.trials - k, 1)

    def _cdf(self, k: np.ndarray, f: np.ndarray) -> np.ndarray:
        return betainc(self._failures(k), k + 1, expit(-f))

    def _threshold(self, k: np.ndarray) -> Threshold:
        return Threshold(np.log((k + 1) / self._failures(k)), k + 1, self._failures(k))

    def at_most(self, forecast: Forecast, y: np.ndarray) -> np.ndarray:
        return np.where(y >= np.ravel(self.trials), 1, super().at_most(forecast, y))

    def sample(self, f: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(np.asarray(self.trials).astype(int), expit(f))

    def predictive_mean(self, forecast: Forecast) -> np.ndarray:
        return np.ravel(self.trials) * _ONE_TRIAL.predictive_mean(forecast)
